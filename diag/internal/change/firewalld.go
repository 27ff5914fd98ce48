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

// This file adds single rules to those of a running firewalld, in either backend.
// That needs no boot configuration, and works for every release.

// errNeedsZones says that an option is more than one rule added.
var errNeedsZones = errors.New("the option needs firewalld's zones")

// addToZone carries out one --add-… option.
func addToZone(h *rules.Host, zone string, action firewalldOption) (*rules.Host, error) {
	var traffic Traffic
	var err error
	switch {
	case action.name == "--add-source" && zone == "trusted":
		return trustSource(h, action.value)
	case action.name == "--add-port":
		ports, protocol, _ := strings.Cut(action.value, "/")
		err = traffic.setPorts(ports, protocol)
	case action.name == "--add-protocol":
		err = traffic.setProtocol(action.value)
	case action.name == "--add-rich-rule" && richRule.MatchString(action.value):
		traffic, err = parseRichRule(action.value)
	default:
		return nil, errNeedsZones
	}
	if err != nil {
		return nil, fmt.Errorf("firewall-cmd: %w", err)
	}
	allowChain := "IN_" + zone + "_allow"
	h, added, err := addToChains(h, traffic, "accept", atEnd, allowChain, "filter_"+allowChain)
	if err == nil && !added {
		return nil, fmt.Errorf("firewall-cmd: the node has no rules for zone %q", zone)
	}
	return h, err
}

// richRule matches the rich rules that can be simulated: a source, and a port or a protocol.
var richRule = regexp.MustCompile(`^rule family="?ipv[46]"? source address="?([^" ]+)"? ` +
	`(?:port port="?([^" ]+)"? protocol="?(\w+)"?|protocol value="?([-\w]+)"?) accept$`)

// parseRichRule returns the traffic that a rule accepts. The rule must match richRule.
func parseRichRule(rule string) (traffic Traffic, err error) {
	match := richRule.FindStringSubmatch(rule)
	source, ports, portProtocol, wholeProtocol := match[1], match[2], match[3], match[4]
	traffic.Src, err = parseNetwork(source)
	if err != nil {
		return Traffic{}, err
	}
	if wholeProtocol != "" {
		err = traffic.setProtocol(wholeProtocol)
	} else {
		err = traffic.setPorts(ports, portProtocol)
	}
	return traffic, err
}

// trustSource binds a source to the zone that accepts everything. firewalld
// tries sources before interfaces, so the rules go first in their chains.
func trustSource(h *rules.Host, source string) (*rules.Host, error) {
	network, err := parseNetwork(source)
	if err != nil {
		return nil, fmt.Errorf("firewall-cmd: %w", err)
	}
	h, added, err := addToChains(h, Traffic{Src: network}, "accept", atStart, zoneDispatchChains("INPUT", "FORWARD", "FORWARD_IN")...)
	if err != nil {
		return nil, err
	}
	if !added {
		return nil, errors.New("firewall-cmd: the node has no firewalld rules")
	}
	// Packets to that source now leave by the trusted zone too, which does not masquerade.
	dispatch := []string{"POSTROUTING_ZONES", "nat_POSTROUTING_ZONES", "nat_POSTROUTING_dispatch"}
	h, _, err = addToChains(h, Traffic{Dst: network}, "return", atStart, dispatch...)
	return h, err
}

// zoneDispatchChains names the chains that pick a packet's zone. The names differ between backends and releases.
func zoneDispatchChains(hooks ...string) (names []string) {
	for _, hook := range hooks {
		names = append(names, hook+"_ZONES", "filter_"+hook+"_ZONES", hook+"_POLICIES", "filter_"+hook+"_POLICIES", "filter_"+hook+"_dispatch")
	}
	return names
}

// zoneInputChain matches the name of a zone's input chain, or of a policy's, which has the same form.
// firewalld 2.5 leads to it through a chain that ends in "_to_HOST".
var zoneInputChain = regexp.MustCompile(`(?:^|\s)(?:filter_)?IN_([-\w]+?)(?:_(?:pre|log|deny|allow|post|to_HOST))?(?:$|[\s,}])`)

// ZoneIn returns the firewalld zone whose input chain a text names, or "".
func ZoneIn(text string) string {
	match := zoneInputChain.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	name := match[1]
	isPolicy := name == "allow-host-ipv6" || strings.HasPrefix(name, "policy_")
	if isPolicy {
		return ""
	}
	return name
}

// DefaultZone returns the zone for packets whose source and interface are bound to none.
// It is the last that the dispatch chains name.
func DefaultZone(h *rules.Host) string {
	zone := "public"
	names := zoneDispatchChains("INPUT")
	for _, chain := range h.Chains(func(p packet.Place) bool { return slices.Contains(names, p.Chain) }) {
		for _, rule := range chain.Rules() {
			zone = cmp.Or(ZoneIn(rule.Text), zone)
		}
	}
	return zone
}

// addDirectRule handles "--add-rule FAMILY TABLE CHAIN PRIORITY ARGS". With the
// iptables backend such rules go into CHAIN_direct, ahead of the zones.
func addDirectRule(h *rules.Host, args []string) (*rules.Host, error) {
	if len(args) < 6 || args[0] != "--add-rule" {
		return nil, errFirewallCmd
	}
	family, table, chain, rule := args[1], args[2], args[3], args[5:]
	if family != "ipv4" && family != "ipv6" {
		return nil, errFirewallCmd
	}
	chains := h.Chains(func(p packet.Place) bool {
		sameFamily := (p.Family == packet.IPv6) == (family == "ipv6")
		return sameFamily && p.Table == table && p.Chain == chain+"_direct" && p.Backend != packet.NFTables
	})
	if len(chains) == 0 {
		return nil, errors.New("firewall-cmd: direct rules override zones only with the iptables backend")
	}
	at := chains[0].Policy.Place
	return h.Apply(append([]string{sim.Tool(at), "-t", at.Table, "-I", at.Chain}, rule...))
}
