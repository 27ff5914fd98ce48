package change

import (
	"fmt"
	"hash/crc32"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Traffic describes packets to let through. A zero field matches everything.
type Traffic struct {
	Src, Dst netip.Prefix
	Protocol packet.Protocol
	// Ports is a destination port, or a range written "first-last".
	Ports   string
	SrcPort uint16
	State   State
}

// State is a condition on a packet's connection.
type State uint8

// The states.
const (
	AnyState State = iota
	Established
	Translated // its destination has been changed by NAT
)

// Tag is the comment on the rules that fixes add, by which they can be found.
const Tag = "kubectl-nodeport"

func (t Traffic) String() string {
	words := []string{map[State]string{AnyState: "all traffic", Established: "established connections", Translated: "connections that a DNAT rule translated"}[t.State]}
	if t.Protocol != 0 {
		words[0] = map[bool]string{true: strings.ToUpper(t.Protocol.String()), false: "IP protocol " + t.Protocol.String()}[t.Protocol.HasPorts()]
	}
	if t.Ports != "" {
		words = append(words, "port "+t.Ports)
	}
	if t.SrcPort != 0 {
		words = append(words, fmt.Sprint("from port ", t.SrcPort))
	}
	if t.Src.IsValid() {
		words = append(words, "from "+t.Src.String())
	}
	if t.Dst.IsValid() {
		words = append(words, "to "+t.Dst.String())
	}
	return strings.Join(words, " ")
}

// option appends a flag and its value if the condition holds.
func option(args []string, present bool, words ...string) []string {
	if present {
		return append(args, words...)
	}
	return args
}

// IPTables returns the traffic as iptables matches.
func (t Traffic) IPTables() (args []string) {
	args = option(args, t.Src.IsValid(), "-s", t.Src.String())
	args = option(args, t.Dst.IsValid(), "-d", t.Dst.String())
	args = option(args, t.Protocol != 0, "-p", t.Protocol.String())
	args = option(args, t.SrcPort != 0, "--sport", fmt.Sprint(t.SrcPort))
	args = option(args, t.Ports != "", "--dport", strings.Replace(t.Ports, "-", ":", 1))
	args = option(args, t.State == Established, "-m", "conntrack", "--ctstate", "RELATED,ESTABLISHED")
	return option(args, t.State == Translated, "-m", "conntrack", "--ctstate", "DNAT")
}

func (t Traffic) nft() (args []string) {
	header := map[bool]string{false: "ip", true: "ip6"}[t.ipv6()]
	args = option(args, t.Src.IsValid(), header, "saddr", t.Src.String())
	args = option(args, t.Dst.IsValid(), header, "daddr", t.Dst.String())
	args = option(args, t.Protocol != 0 && t.Ports == "" && t.SrcPort == 0, "meta", "l4proto", t.Protocol.String())
	args = option(args, t.SrcPort != 0, t.Protocol.String(), "sport", fmt.Sprint(t.SrcPort))
	args = option(args, t.Ports != "", t.Protocol.String(), "dport", t.Ports)
	args = option(args, t.State == Established, "ct", "state", "established,related")
	return option(args, t.State == Translated, "ct", "status", "dnat")
}

func (t Traffic) ipv6() bool { return t.Src.Addr().Is6() || t.Dst.Addr().Is6() }

// safeName is a table or chain name that neither nft's parser nor an option
// parser can take for anything else.
var safeName = regexp.MustCompile(`^[A-Za-z_][-A-Za-z0-9_./:]*$`)

// Accept returns the command that accepts traffic just before the rule at a
// place, or at the end of the chain if the place is its policy, and its undo.
func Accept(at packet.Place, t Traffic) (run, undo string, err error) {
	args, err := ruleCommand(at, t, "accept", true)
	if err != nil {
		return "", "", err
	}
	if run, err = Line(args...); err != nil {
		return "", "", err
	}
	if at.Backend == packet.NFTables { // nft deletes by a handle, which the rule does not have yet
		chain := fmt.Sprintf("%s %s %s", at.Family, at.Table, at.Chain)
		return run, fmt.Sprintf(`nft delete rule %s handle "$(nft -a list chain %[1]s | sed -n 's/.*"%s" # handle //p' | head -n 1)"`, chain, t.nftTag()), nil
	}
	undo, err = Line(slices.Concat(iptablesIn(at), []string{"-D", at.Chain}, t.IPTables(), taggedAccept)...)
	return run, undo, err
}

// nftTag tells the rule from those of other fixes, so that an undo finds its own.
func (t Traffic) nftTag() string {
	return fmt.Sprintf("%s-%04x", Tag, crc32.ChecksumIEEE([]byte(t.String()))&0xffff)
}

var taggedAccept = []string{"-m", "comment", "--comment", Tag, "-j", "ACCEPT"}

func iptablesIn(at packet.Place) []string {
	return option([]string{sim.Tool(at)}, at.Table != "filter", "-t", at.Table)
}

func ruleCommand(at packet.Place, t Traffic, verdict string, tagged bool) ([]string, error) {
	if !safeName.MatchString(at.Table) || !safeName.MatchString(at.Chain) || at.Backend == packet.NFTables && strings.Contains(at.Table+at.Chain, ":") {
		return nil, fmt.Errorf("the name of chain %q in table %q is not safe in a command", at.Chain, at.Table)
	}
	if at.Backend == packet.NFTables {
		args := []string{"nft", "add", "rule", string(at.Family), at.Table, at.Chain}
		if at.Position > 0 {
			args[1] = "insert"
		}
		args = option(args, at.Position > 1, "index", strconv.Itoa(at.Position-1))
		return option(append(append(args, t.nft()...), verdict), tagged, "comment", t.nftTag()), nil
	}
	where, target := []string{"-A", at.Chain}, []string{"-j", strings.ToUpper(verdict)}
	if at.Position > 0 {
		where = []string{"-I", at.Chain, strconv.Itoa(at.Position)}
	}
	if tagged {
		target = taggedAccept
	}
	return slices.Concat(iptablesIn(at), where, t.IPTables(), target), nil
}

// addTo adds a rule to each chain that has one of the names and can hold it, as
// a firewall does for both families. It reports how many it found.
func addTo(h *rules.Host, t Traffic, verdict string, first bool, names ...string) (*rules.Host, int, error) {
	chains := h.Chains(func(p packet.Place) bool {
		return slices.Contains(names, p.Chain) && (p.Family == packet.Inet || !t.Src.IsValid() && !t.Dst.IsValid() || t.ipv6() == (p.Family == packet.IPv6))
	})
	for _, chain := range chains {
		at := chain.Policy.Place
		if first {
			at.Position = 1
		}
		args, err := ruleCommand(at, t, verdict, false)
		if err == nil {
			h, err = h.Apply(args)
		}
		if err != nil {
			return nil, 0, err
		}
	}
	return h, len(chains), nil
}

func parseNetwork(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	p, err := netip.ParsePrefix(text)
	return p.Masked(), err
}

var portsPattern = regexp.MustCompile(`^\d{1,5}([-:]\d{1,5})?$`)

func (t *Traffic) setPorts(ports, protocol string) error {
	var known bool
	if t.Protocol, known = packet.ParseProtocol(protocol); !known || !t.Protocol.HasPorts() || !portsPattern.MatchString(ports) {
		return fmt.Errorf("%q is no port and protocol", ports+"/"+protocol)
	}
	t.Ports = strings.Replace(ports, ":", "-", 1)
	return nil
}
