package change

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var errFirewallCmd = errors.New("firewall-cmd: only --add-port, --add-protocol, --add-rich-rule for a source and a port or protocol, " +
	"--zone=trusted --add-source, and --direct --add-rule can be simulated")

// firewallCmd makes the edit to the rules that firewalld would, in either backend.
func firewallCmd(h *rules.Host, args []string) (*rules.Host, error) {
	if len(args) > 0 && args[0] == "--direct" {
		return directRule(h, args[1:])
	}
	if slices.Contains(args, "--permanent") {
		return nil, errors.New("firewall-cmd: --permanent changes no rule until a reload; leave it out")
	}
	zone := DefaultZone(h)
	var actions [][2]string
	for len(args) > 0 {
		flag, value, joined := strings.Cut(args[0], "=")
		if args = args[1:]; !joined && len(args) > 0 {
			value, args = args[0], args[1:]
		}
		if flag == "--zone" {
			zone = value
		} else {
			actions = append(actions, [2]string{flag, value})
		}
	}
	err := errFirewallCmd
	for _, action := range actions {
		if h, err = zoneAction(h, zone, action[0], action[1]); err != nil {
			break
		}
	}
	return h, err
}

var richRule = regexp.MustCompile(`^rule family="?ipv[46]"? source address="?([^" ]+)"? (?:port port="?([^" ]+)"? protocol="?(\w+)"?|protocol value="?([-\w]+)"?) accept$`)

func zoneAction(h *rules.Host, zone, flag, value string) (*rules.Host, error) {
	var t Traffic
	var err error
	protocol := ""
	switch rich := richRule.FindStringSubmatch(value); {
	case flag == "--add-source" && zone == "trusted":
		return trustSource(h, value)
	case flag == "--add-port":
		ports, name, _ := strings.Cut(value, "/")
		err = t.setPorts(ports, name)
	case flag == "--add-protocol":
		protocol = value
	case flag == "--add-rich-rule" && rich != nil:
		if t.Src, err = parseNetwork(rich[1]); err == nil && rich[4] == "" {
			err = t.setPorts(rich[2], rich[3])
		}
		protocol = rich[4]
	default:
		return nil, errFirewallCmd
	}
	if protocol != "" {
		if t.Protocol, _ = packet.ParseProtocol(protocol); t.Protocol == 0 {
			err = fmt.Errorf("%q is no protocol", protocol)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("firewall-cmd: %w", err)
	}
	h, found, err := addTo(h, t, "accept", false, "IN_"+zone+"_allow", "filter_IN_"+zone+"_allow")
	if err == nil && found == 0 {
		err = fmt.Errorf("firewall-cmd: the node has no rules for zone %q", zone)
	}
	return h, err
}

// trustSource binds a source to the zone that accepts everything. Sources are
// tried before interfaces, in chains whose names have changed with releases.
func trustSource(h *rules.Host, source string) (*rules.Host, error) {
	network, err := parseNetwork(source)
	if err != nil {
		return nil, fmt.Errorf("firewall-cmd: %w", err)
	}
	h, found, err := addTo(h, Traffic{Src: network}, "accept", true, zoneChains("INPUT", "FORWARD", "FORWARD_IN")...)
	if err == nil && found == 0 {
		err = errors.New("firewall-cmd: the node has no firewalld rules")
	}
	if err != nil {
		return nil, err
	}
	// Packets to that source now leave by the trusted zone too, which does not masquerade.
	h, _, err = addTo(h, Traffic{Dst: network}, "return", true, "POSTROUTING_ZONES", "nat_POSTROUTING_ZONES")
	return h, err
}

func zoneChains(hooks ...string) (names []string) {
	for _, hook := range hooks {
		names = append(names, hook+"_ZONES", "filter_"+hook+"_ZONES", hook+"_POLICIES", "filter_"+hook+"_POLICIES")
	}
	return names
}

var zoneChain = regexp.MustCompile(`(?:^|\s)(?:filter_)?IN_([-\w]+?)(?:_(?:pre|log|deny|allow|post))?(?:$|[\s,}])`)

// ZoneIn returns the firewalld zone whose input chain a text names, or "".
func ZoneIn(text string) string {
	if found := zoneChain.FindStringSubmatch(text); found != nil && found[1] != "allow-host-ipv6" && !strings.HasPrefix(found[1], "policy_") {
		return found[1]
	}
	return ""
}

// DefaultZone returns the zone that takes what no source or interface claims.
func DefaultZone(h *rules.Host) string {
	zone := "public"
	for _, chain := range h.Chains(func(p packet.Place) bool { return slices.Contains(zoneChains("INPUT"), p.Chain) }) {
		for _, rule := range chain.Rules() {
			zone = cmp.Or(ZoneIn(rule.Text), zone)
		}
	}
	return zone
}

// directRule handles "--add-rule ipv4 filter CHAIN PRIORITY ARGS". With the
// iptables backend such rules go into CHAIN_direct, ahead of the zones.
func directRule(h *rules.Host, args []string) (*rules.Host, error) {
	if len(args) < 6 || args[0] != "--add-rule" || args[1] != "ipv4" && args[1] != "ipv6" {
		return nil, errFirewallCmd
	}
	chains := h.Chains(func(p packet.Place) bool {
		return p.Table == args[2] && p.Chain == args[3]+"_direct" && p.Backend != packet.NFTables && (p.Family == packet.IPv6) == (args[1] == "ipv6")
	})
	if len(chains) == 0 {
		return nil, errors.New("firewall-cmd: direct rules override zones only with the iptables backend")
	}
	at := chains[0].Policy.Place
	return h.Apply(append([]string{sim.Tool(at), "-t", at.Table, "-I", at.Chain}, args[5:]...))
}
