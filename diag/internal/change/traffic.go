package change

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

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

// String describes the traffic in words.
func (t Traffic) String() string {
	words := []string{t.kind()}
	words = appendIf(words, t.Ports != "", "port", t.Ports)
	words = appendIf(words, t.SrcPort != 0, "from port", fmt.Sprint(t.SrcPort))
	words = appendIf(words, t.Src.IsValid(), "from", t.Src.String())
	words = appendIf(words, t.Dst.IsValid(), "to", t.Dst.String())
	return strings.Join(words, " ")
}

// kind names the traffic by its protocol, or else by its state.
func (t Traffic) kind() string {
	switch {
	case t.Protocol.HasPorts():
		return strings.ToUpper(t.Protocol.String())
	case t.Protocol != 0:
		return "IP protocol " + t.Protocol.String()
	case t.State == Established:
		return "established connections"
	case t.State == Translated:
		return "connections that a DNAT rule translated"
	}
	return "all traffic"
}

// IPTables returns the traffic as iptables matches.
func (t Traffic) IPTables() (args []string) {
	args = appendIf(args, t.Src.IsValid(), "-s", t.Src.String())
	args = appendIf(args, t.Dst.IsValid(), "-d", t.Dst.String())
	args = appendIf(args, t.Protocol != 0, "-p", t.Protocol.String())
	args = appendIf(args, t.SrcPort != 0, "--sport", fmt.Sprint(t.SrcPort))
	args = appendIf(args, t.Ports != "", "--dport", strings.Replace(t.Ports, "-", ":", 1))
	args = appendIf(args, t.State == Established, "-m", "conntrack", "--ctstate", "RELATED,ESTABLISHED")
	return appendIf(args, t.State == Translated, "-m", "conntrack", "--ctstate", "DNAT")
}

// nft returns the traffic as nft matches.
func (t Traffic) nft() (args []string) {
	header := "ip"
	if t.isIPv6() {
		header = "ip6"
	}
	onlyProtocol := t.Protocol != 0 && t.Ports == "" && t.SrcPort == 0
	args = appendIf(args, t.Src.IsValid(), header, "saddr", t.Src.String())
	args = appendIf(args, t.Dst.IsValid(), header, "daddr", t.Dst.String())
	args = appendIf(args, onlyProtocol, "meta", "l4proto", t.Protocol.String())
	args = appendIf(args, t.SrcPort != 0, t.Protocol.String(), "sport", fmt.Sprint(t.SrcPort))
	args = appendIf(args, t.Ports != "", t.Protocol.String(), "dport", t.Ports)
	args = appendIf(args, t.State == Established, "ct", "state", "established,related")
	return appendIf(args, t.State == Translated, "ct", "status", "dnat")
}

func (t Traffic) isIPv6() bool { return t.Src.Addr().Is6() || t.Dst.Addr().Is6() }

// fitsTableOf reports whether a rule for the traffic can go in a place's table, given their IP families.
func (t Traffic) fitsTableOf(p packet.Place) bool {
	hasAddress := t.Src.IsValid() || t.Dst.IsValid()
	return !hasAddress || p.Family == packet.Inet || t.isIPv6() == (p.Family == packet.IPv6)
}

// parseNetwork reads a network, or a single address.
func parseNetwork(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	network, err := netip.ParsePrefix(text)
	return network.Masked(), err
}

// portsPattern matches a port, or a range as firewalld or ufw writes it.
var portsPattern = regexp.MustCompile(`^\d{1,5}([-:]\d{1,5})?$`)

// setPorts reads a user's destination ports and their protocol.
func (t *Traffic) setPorts(ports, protocolName string) error {
	protocol, known := packet.ParseProtocol(protocolName)
	if !known || !protocol.HasPorts() || !portsPattern.MatchString(ports) {
		return fmt.Errorf("%q is no port and protocol", ports+"/"+protocolName)
	}
	t.Protocol = protocol
	t.Ports = strings.Replace(ports, ":", "-", 1)
	return nil
}

// setProtocol reads a user's protocol. "" stands for any.
func (t *Traffic) setProtocol(name string) error {
	if name == "" {
		return nil
	}
	t.Protocol, _ = packet.ParseProtocol(name)
	if t.Protocol == 0 {
		return fmt.Errorf("%q is no protocol", name)
	}
	return nil
}
