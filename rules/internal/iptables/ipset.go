package iptables

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	ipsetSaveLine = regexp.MustCompile(`^create \S+ (hash|bitmap|list):`)
	ipsetListLine = regexp.MustCompile(`^Type: (hash|bitmap|list):`)
)

// IsIPSetSaveLine reports whether only "ipset save" prints such a line.
func IsIPSetSaveLine(line string) bool { return ipsetSaveLine.MatchString(line) }

// IsIPSetListLine reports whether only "ipset list" prints such a line.
func IsIPSetListLine(line string) bool { return ipsetListLine.MatchString(line) }

// ipset is a set that is being read.
type ipset struct {
	*ruleset.IPSet
	// netmask is the length of the network that each address stands for, if any.
	netmask string
	// entries is how many members "ipset list" says there are, or -1.
	entries int
	// listed says that the members are shown, which "ipset list -t" does not do.
	listed bool
	count  int
}

type ipsetReading struct {
	*reading
	sets   []*ipset
	byName map[string]*ipset
}

// ParseIPSets reads the output of "ipset save" or "ipset list".
func ParseIPSets(in Input) ([]*ruleset.IPSet, []packet.Problem) {
	r := ipsetReading{reading: newReading(in), byName: map[string]*ipset{}}
	for line := range r.lines() {
		if err := r.read(strings.Clone(line)); err != nil {
			r.problem(r.line, "%v", err)
			if len(r.sets) > 0 {
				r.sets[len(r.sets)-1].incomplete()
			}
		}
	}
	var sets []*ruleset.IPSet
	for _, s := range r.sets {
		if in.Fragment || !s.listed || s.entries > s.count {
			s.incomplete()
		}
		s.hideWiderNetworks()
		narrowestFirst(s.Set.Elements)
		sets = append(sets, s.IPSet)
	}
	return sets, r.Problems
}

// CutOff returns a copy of a set, in which members may be missing.
func CutOff(set *ruleset.IPSet) *ruleset.IPSet {
	s := ipset{IPSet: new(*set)}
	s.Set = &ruleset.Set{Elements: set.Set.Elements}
	s.incomplete()
	return s.IPSet
}

func (s *ipset) incomplete() {
	s.Set.Incomplete = "the input does not show all of ipset " + s.Name
	if len(s.Dimensions) == 0 && s.Unsupported == "" {
		s.Unsupported = "list:set with members missing"
	}
}

func (r *ipsetReading) read(line string) error {
	words, err := appendWords(nil, line)
	switch {
	case isEllipsis(line):
		return errors.New("lines are left out here")
	case err != nil:
		return err
	case line[0] == '#':
		return nil
	case words[0] == "create" && len(words) > 2:
		s := r.create(words[1])
		s.listed = true
		s.setType(words[2])
		s.setHeader(words[3:])
		return nil
	case words[0] == "add" && len(words) > 2:
		if s := r.byName[words[1]]; s != nil {
			return r.addTo(s, words[2:])
		}
		return fmt.Errorf("set %.40q is not created above", words[1])
	case words[0] == "Name:" && len(words) == 2:
		r.create(words[1])
		return nil
	case len(r.sets) == 0:
		return fmt.Errorf("%.60q belongs to no set", line)
	}
	switch s := r.sets[len(r.sets)-1]; {
	case s.listed:
		return r.addTo(s, words)
	case words[0] == "Type:" && len(words) == 2:
		s.setType(words[1])
	case words[0] == "Header:":
		s.setHeader(words[1:])
	case words[0] == "Number":
		s.entries, _ = strconv.Atoi(words[len(words)-1])
	case words[0] == "Members:":
		s.listed = true
	}
	return nil
}

func (r *ipsetReading) create(name string) *ipset {
	s := &ipset{IPSet: &ruleset.IPSet{Name: name, Source: r.at(r.line), Set: &ruleset.Set{}, Unsupported: "(not shown)"}}
	r.sets, r.byName[name] = append(r.sets, s), s
	return s
}

func (r *ipsetReading) addTo(s *ipset, words []string) error {
	s.count++
	switch {
	case s.Unsupported != "":
		return nil
	case len(s.Dimensions) == 0:
		s.Members = append(s.Members, words[0])
		return nil
	}
	e, err := parseElement(s.IPSet, words, s.netmask)
	if err != nil {
		s.incomplete()
		return err
	}
	s.Set.Elements = append(s.Set.Elements, e)
	return nil
}

func (s *ipset) setType(name string) {
	s.Unsupported, s.Dimensions = "", nil
	method, parts, _ := strings.Cut(name, ":")
	if name == "list:set" {
		return
	}
	for part := range strings.SplitSeq(parts, ",") {
		switch {
		case len(s.Dimensions) == 3:
			s.Unsupported = name
		case part == "ip" || part == "net":
			s.Dimensions, s.Family = append(s.Dimensions, ruleset.AddressDimension), packet.IPv4
		case part == "port" && method == "bitmap":
			s.Dimensions = append(s.Dimensions, ruleset.PortDimension)
		case part == "port":
			s.Dimensions = append(s.Dimensions, ruleset.ProtocolPortDimension)
		case part == "iface":
			s.Dimensions = append(s.Dimensions, ruleset.LinkDimension)
		default:
			s.Unsupported = name
		}
	}
}

func (s *ipset) setHeader(words []string) {
	for i := 1; i < len(words); i++ {
		switch {
		case words[i-1] == "family" && words[i] == "inet6":
			s.Family = packet.IPv6
		case words[i-1] == "netmask":
			s.netmask = "/" + words[i]
		case words[i-1] == "bitmask":
			s.Unsupported = "with a bitmask"
		}
	}
}

// parseElement reads a member and its options.
func parseElement(set *ruleset.IPSet, words []string, netmask string) (ruleset.Element, error) {
	var e ruleset.Element
	parts := strings.Split(words[0], ",")
	if len(parts) != len(set.Dimensions) {
		return e, fmt.Errorf("%.60q does not fit the type of set %s", words[0], set.Name)
	}
	b := builder{facts: facts{family: set.Family}}
	for i, part := range parts {
		if i == 0 && !strings.Contains(part, "/") {
			part += netmask
		}
		e.Key = append(e.Key, b.dimension(set.Dimensions[i], part, slices.Contains(words, "wildcard"))...)
	}
	for i := 1; i < len(words); i++ {
		if words[i] == "comment" && i+1 < len(words) {
			i++
			e.Comment = words[i]
		} else if words[i] == "nomatch" {
			e.Excluded = true
		}
	}
	if b.problem != "" || b.masked != "" {
		return e, fmt.Errorf("%.60q is no member that set %s can have", words[0], set.Name)
	}
	return e, nil
}

func (b *builder) dimension(d ruleset.Dimension, text string, wildcard bool) []ruleset.Range {
	switch d {
	case ruleset.AddressDimension:
		if host, length, isNetwork := strings.Cut(text, "/"); isNetwork {
			network, err := b.addr(host).Prefix(int(b.number(length, 8)))
			if err != nil {
				b.invalid("a network", text)
				return nil
			}
			return []ruleset.Range{ruleset.Prefix(network)}
		}
		return []ruleset.Range{b.addrRange(text)}
	case ruleset.LinkDimension:
		if strings.HasPrefix(text, "physdev:") {
			b.fail("bridge ports in sets are not modelled")
		} else if wildcard {
			text += "+"
		}
		return []ruleset.Range{b.link(text)}
	}
	name, ports, named := strings.Cut(text, ":")
	if !named {
		name, ports = "tcp", text
	}
	switch protocol := b.protocol(name); {
	case d == ruleset.PortDimension:
		return []ruleset.Range{b.portRange(ports, "-")}
	case protocol.HasPorts():
		return []ruleset.Range{exactly(protocol), b.portRange(ports, "-")}
	default: // a packet without ports is never looked up
		return []ruleset.Range{exactly(protocol), {}}
	}
}

// hideWiderNetworks adds the exceptions that hash:net,iface implies: it looks
// for the link only among the members of the narrowest network that fits.
func (s *ipset) hideWiderNetworks() {
	if !slices.Equal(s.Dimensions, []ruleset.Dimension{ruleset.AddressDimension, ruleset.LinkDimension}) {
		return
	}
	for _, e := range s.Set.Elements {
		s.Set.Elements = append(s.Set.Elements, ruleset.Element{Key: []ruleset.Range{e.Key[0], ruleset.Everything()}, Excluded: true})
	}
}

// narrowestFirst orders networks as the kernel tries them, which matters only
// where one of them is an exception.
func narrowestFirst(elements []ruleset.Element) {
	if !slices.ContainsFunc(elements, func(e ruleset.Element) bool { return e.Excluded }) {
		return
	}
	width := func(r ruleset.Range) int { return bits.Len64(r.From.Hi^r.To.Hi) + bits.Len64(r.From.Lo^r.To.Lo) }
	slices.SortStableFunc(elements, func(a, b ruleset.Element) int {
		return slices.CompareFunc(a.Key, b.Key, func(x, y ruleset.Range) int { return cmp.Compare(width(x), width(y)) })
	})
}
