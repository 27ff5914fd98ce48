package iproute

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const macPattern = `[\da-f]{2}(?::[\da-f]{2}){5}`

var (
	// linkLine starts a link in "ip addr", "ip link" or "bridge link".
	linkLine = regexp.MustCompile(`^\d+: +([^\s@:]+)(?:@[^\s:]+)?(?: state \w+ )?(?:@[^\s:]+)?: +<([A-Z_,-]*)>`)
	// briefLine is a link in "ip -br addr" or "ip -br link".
	briefLine = regexp.MustCompile(`^([^\s@:]+)(?:@\S+)?\s+(UP|DOWN|UNKNOWN|LOWERLAYERDOWN|DORMANT)` +
		`(?:$|\s+(?:[\da-f]*[.:][\da-f.:]+(?:[/ ]|$)|<))`)
	// oneLineAddress is an address in "ip -o addr".
	oneLineAddress = regexp.MustCompile(`^\d+: +(\S+)\s+inet6? `)
	addressLine    = regexp.MustCompile(`^(?:inet6? +[\da-f.:]+(?:/\d+| peer)|\d+: +\S+\s+inet6? |\S+\s+[A-Z]+\s+[\da-f.:]+/\d+)`)
	neighbourLine  = regexp.MustCompile(`^[\da-f]*[.:][\da-f.:]+ +dev +\S+ +(?:lladdr |(?:router +)?(?:FAILED|INCOMPLETE))`)
	fdbLine        = regexp.MustCompile(`^` + macPattern + ` +(?:dev|dst) `)
	wholeMAC       = regexp.MustCompile(`^` + macPattern + `$`)
)

// IsLinkLine reports whether a line starts a link in a listing of links or addresses.
func IsLinkLine(line string) bool {
	return linkLine.MatchString(line) || briefLine.MatchString(line) || oneLineAddress.MatchString(line)
}

// IsAddressLine reports whether a line of such a listing has an address.
func IsAddressLine(line string) bool { return addressLine.MatchString(line) }

// IsNeighbourLine reports whether a line is one of "ip neigh".
func IsNeighbourLine(line string) bool { return neighbourLine.MatchString(line) }

// IsFDBLine reports whether a line is one of "bridge fdb".
func IsFDBLine(line string) bool { return fdbLine.MatchString(line) }

func macOrNone(text string) string {
	if wholeMAC.MatchString(text) {
		return text
	}
	return ""
}

func isTunnelKind(kind string) bool { return kind == "vxlan" || kind == "ipip" }

// isGlobalScope goes by the address where the listing shows no scope.
func isGlobalScope(scope string, a netip.Addr) bool {
	if scope == "" {
		linkLocalIPv6 := a.Is6() && a.IsLinkLocalUnicast()
		return !a.IsLoopback() && !linkLocalIPv6
	}
	return scope != "host" && scope != "link"
}

func (l *Link) setFlags(flags []string, state string) {
	switchedOff := len(flags) > 0 && !slices.Contains(flags, "UP")
	l.Down = switchedOff || slices.Contains(flags, "NO-CARRIER") || strings.HasSuffix(state, "DOWN")
	l.Promiscuous = slices.Contains(flags, "PROMISC")
	if slices.Contains(flags, "LOOPBACK") || l.Name == "lo" {
		l.Kind = "loopback"
	}
}

// ParseLinks reads the text of "ip addr", "ip link" or "bridge link", also with -d, -o or -br.
func ParseLinks(in Input) (Network, []packet.Problem) {
	n := Network{Links: []Link{}}
	problems := kernel.ReadLines(in.Text, in.Start, func(line string, at packet.Source) error {
		start := func(name string, flags []string, state string) *Link {
			n.Links = append(n.Links, Link{Name: name, Source: at})
			n.Links[len(n.Links)-1].setFlags(flags, state)
			return &n.Links[len(n.Links)-1]
		}
		if m := linkLine.FindStringSubmatch(line); m != nil {
			start(m[1], strings.Split(m[2], ","), "")
			line = line[len(m[0]):]
		} else if m := briefLine.FindStringSubmatch(line); m != nil {
			return start(m[1], nil, m[2]).readBrief(strings.Fields(line)[2:])
		} else if m := oneLineAddress.FindStringSubmatch(line); m != nil {
			if len(n.Links) == 0 || n.Links[len(n.Links)-1].Name != m[1] {
				start(m[1], nil, "")
			}
			line = line[strings.LastIndex(m[0], "inet"):]
		} else if len(n.Links) == 0 || line[0] == '.' || strings.HasPrefix(line, "…") {
			return fmt.Errorf("%.60q belongs to no link", line)
		}
		for part := range strings.SplitSeq(line, `\`) { // -o has these for line ends
			if err := n.Links[len(n.Links)-1].readDetails(strings.Fields(part)); err != nil {
				return err
			}
		}
		return nil
	})
	return n, problems
}

func (l *Link) readBrief(fields []string) error {
	for w := (words{rest: fields}); w.more(); {
		word := w.rest[0]
		hasPeer := len(w.rest) > 1 && w.rest[1] == "peer"
		switch {
		case word[0] == '<':
			l.setFlags(strings.Split(strings.Trim(w.next(), "<>"), ","), "")
		case word == "metric" || word == "peer":
			w.rest = w.rest[min(2, len(w.rest)):]
		case !strings.Contains(word, "/") && !hasPeer:
			l.MAC = macOrNone(w.next())
		default:
			p := w.prefix()
			if w.err != nil {
				return w.err
			}
			l.Addresses = append(l.Addresses, Address{Prefix: p, Global: isGlobalScope("", p.Addr())})
		}
	}
	return nil
}

// linkKinds are the first words of the lines that -d adds.
var linkKinds = strings.Fields("bond bridge dummy geneve gre gretap ip6gre ip6tnl ipip ipvlan macvlan macvtap netkit " +
	"openvswitch sit team tun veth vlan vrf vti vxlan wireguard xfrm")

func (l *Link) readDetails(fields []string) error {
	if len(fields) == 0 {
		return nil
	}
	w := words{rest: fields}
	if w.skip("inet") || w.skip("inet6") {
		p := w.prefix()
		if w.err != nil || !p.IsValid() {
			return cmp.Or(w.err, fmt.Errorf("%.60q is not an address", fields[1%len(fields)]))
		}
		scope := ""
		if i := slices.Index(fields, "scope") + 1; i > 0 && i < len(fields) {
			scope = fields[i]
		}
		l.Addresses = append(l.Addresses, Address{p, isGlobalScope(scope, p.Addr()), slices.Contains(fields, "secondary")})
		return nil
	}
	if slices.Contains(linkKinds, fields[0]) {
		l.Kind = fields[0]
	}
	if isTunnelKind(fields[0]) {
		return l.Tunnel.read(&w)
	}
	for len(w.rest) > 1 && w.err == nil {
		switch w.next() {
		case "mtu":
			l.MTU = w.number()
		case "master":
			l.Master = w.next()
		case "link/ether", "link/loopback":
			l.MAC = macOrNone(w.next())
		case "promiscuity":
			l.Promiscuous = w.number() > 0 || l.Promiscuous
		case "hairpin":
			l.HairpinOff = w.next() == "off"
		case "nf_call_iptables":
			l.FiltersFrames = w.next() == "1"
		}
	}
	return w.err
}

func (t *Tunnel) read(w *words) error {
	for w.more() {
		switch w.next() {
		case "id":
			t.VNI = w.toNumber(w.next(), 24)
		case "dstport":
			t.Port = uint16(w.toNumber(w.next(), 16))
		case "local":
			t.Local, _ = netip.ParseAddr(w.next()) // or "any"
		case "remote":
			t.Remote, _ = netip.ParseAddr(w.next())
		case "dev":
			t.Link = w.next()
		case "external":
			t.External = true
		case "udpcsum":
			t.Checksummed = true
		}
	}
	return w.err
}

// ParseNeighbours reads the text of "ip neigh".
func ParseNeighbours(in Input) (Network, []packet.Problem) {
	n := Network{Neighbours: []Neighbour{}}
	problems := kernel.ReadLines(in.Text, in.Start, func(line string, _ packet.Source) error {
		w := words{rest: strings.Fields(line)}
		entry := Neighbour{Addr: w.addr()}
		for w.more() {
			switch w.next() {
			case "dev":
				entry.Link = w.next()
			case "lladdr":
				entry.MAC = w.next()
			}
		}
		if w.err == nil {
			n.Neighbours = append(n.Neighbours, entry)
		}
		return w.err
	})
	return n, problems
}

// ParseFDB reads the text of "bridge fdb".
func ParseFDB(in Input) (Network, []packet.Problem) {
	n := Network{FDB: []FDBEntry{}}
	problems := kernel.ReadLines(in.Text, in.Start, func(line string, at packet.Source) error {
		w := words{rest: strings.Fields(line)}
		entry, _ := w.fdbEntry()
		entry.Source = at
		entry.Link = cmp.Or(entry.Link, in.Link)
		if w.err == nil {
			n.FDB = append(n.FDB, entry)
		}
		return w.err
	})
	return n, problems
}

// fdbEntry reads an entry. It also gives the first word that it does not know.
func (w *words) fdbEntry() (e FDBEntry, foreign string) {
	e.MAC = strings.ToLower(w.next())
	if macOrNone(e.MAC) == "" {
		w.failf("%.40q is not a MAC address", e.MAC)
	}
	for w.more() {
		switch key := w.next(); key {
		case "dev":
			e.Link = w.next()
		case "master":
			e.Master = w.next()
		case "dst":
			e.Remote = w.addr()
		case "self", "permanent", "static", "dynamic":
		default:
			foreign = cmp.Or(foreign, key)
		}
	}
	return e, foreign
}
