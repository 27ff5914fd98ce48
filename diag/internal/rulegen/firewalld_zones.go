package rulegen

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file works out the chains of firewalld's zones, in terms that both backends have.

// zoneRule is one rule. A zero field matches everything.
type zoneRule struct {
	ipv4Only, ipv6Only bool
	in, out            string
	src, dst           netip.Prefix
	notSrc, notDst     bool
	protocol           packet.Protocol
	// ports and srcPorts are one port, or "first-last".
	ports, srcPorts string
	// verdict is accept, drop, reject (as a closed port), prohibit (reject as prohibited), masquerade,
	// jump or goto. The last two have a target.
	verdict, target string
	priority        int
}

// zoneChain is named as with the iptables backend.
type zoneChain struct {
	table, name string
	rules       []zoneRule
}

// chainsOfZones returns the chains that pick a packet's zone, and those of each zone that is in use.
func chainsOfZones(config *boot.Firewalld) ([]zoneChain, error) {
	var chains []zoneChain
	var bySource, byLink []zoneRule
	for _, name := range slices.Sorted(maps.Keys(config.Zones)) {
		zone := config.Zones[name]
		if len(zone["sources"])+len(zone["interfaces"]) == 0 && name != config.DefaultZone {
			continue
		}
		members, err := membersOf(name, zone)
		if err != nil {
			return nil, err
		}
		own, err := chainsOfZone(config, name, members)
		if err != nil {
			return nil, fmt.Errorf("firewalld's zone %s has %w", name, err)
		}
		chains = append(chains, own...)
		sources := len(zone["sources"])
		bySource = append(bySource, members[:sources]...)
		byLink = append(byLink, members[sources:]...)
	}
	input := zoneChain{table: "filter", name: "INPUT_ZONES"}
	forward := zoneChain{table: "filter", name: "FORWARD_ZONES"}
	postrouting := zoneChain{table: "nat", name: "POSTROUTING_ZONES"}
	for _, member := range slices.Concat(bySource, byLink, []zoneRule{{target: config.DefaultZone}}) {
		input.rules = append(input.rules, member.then("goto", "IN_"+member.target))
		forward.rules = append(forward.rules, member.then("goto", "FWD_"+member.target))
		postrouting.rules = append(postrouting.rules, member.reversed().then("goto", "POST_"+member.target))
	}
	return append(chains, input, forward, postrouting), nil
}

func (r zoneRule) then(verdict, target string) zoneRule {
	r.verdict = verdict
	r.target = target
	return r
}

// reversed matches what goes to a zone's member, and not what comes from it.
func (r zoneRule) reversed() zoneRule { return zoneRule{out: r.in, dst: r.src} }

// membersOf returns a match for each of a zone's sources and then for each of its interfaces, with the zone as their target.
func membersOf(name string, zone boot.Zone) (members []zoneRule, err error) {
	if !plainName.MatchString(name) {
		return nil, fmt.Errorf("firewalld has a zone named %q, which is not modelled", name)
	}
	for _, source := range zone["sources"] {
		network, isNetwork := networkOf(source)
		if !isNetwork {
			return nil, fmt.Errorf("firewalld's zone %s has the source %q, and only addresses are modelled", name, source)
		}
		members = append(members, zoneRule{src: network, target: name})
	}
	for _, link := range zone["interfaces"] {
		if !plainName.MatchString(strings.TrimRight(link, "+*")) {
			return nil, fmt.Errorf("firewalld's zone %s has the interface %q, which is not modelled", name, link)
		}
		members = append(members, zoneRule{in: link, target: name})
	}
	return members, nil
}

func networkOf(text string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	network, err := netip.ParsePrefix(text)
	return network.Masked(), err == nil
}

var zoneTargets = map[string]string{
	"default": "prohibit", "%%REJECT%%": "prohibit", "REJECT": "prohibit", "DROP": "drop", "ACCEPT": "accept",
}

// chainsOfZone returns an error that completes "the zone has".
func chainsOfZone(config *boot.Firewalld, name string, members []zoneRule) ([]zoneChain, error) {
	zone := config.Zones[name]
	for _, setting := range []string{"forward-ports", "ingress-priority", "egress-priority"} {
		if len(zone[setting]) > 0 && !zone.Has(setting, "0") {
			return nil, fmt.Errorf("%s, which is not modelled", setting)
		}
	}
	target := strings.Join(zone["target"], " ")
	end := zoneRule{verdict: zoneTargets[target]}
	if end.verdict == "" {
		return nil, fmt.Errorf("the target %q, which is not modelled", target)
	}
	if target == "default" && !config.UsesNFT {
		end.verdict = "reject"
	}
	stages, err := inputStages(config, zone)
	if err != nil {
		return nil, err
	}
	var chains []zoneChain
	input := zoneChain{table: "filter", name: "IN_" + name}
	for _, stage := range []string{"pre", "deny", "allow", "post"} {
		chains = append(chains, zoneChain{"filter", input.name + "_" + stage, stages[stage]})
		input.rules = append(input.rules, zoneRule{verdict: "jump", target: input.name + "_" + stage})
	}
	input.rules = append(input.rules, end)

	var forwarded, masqueraded []zoneRule
	if zone.Has("forward", "yes") {
		for _, member := range members {
			forwarded = append(forwarded, member.reversed().then("accept", ""))
		}
	}
	if zone.Has("masquerade", "yes") {
		masqueraded = []zoneRule{{ipv4Only: true, verdict: "masquerade"}}
	}
	return append(chains, input,
		zoneChain{"filter", "FWD_" + name + "_allow", forwarded},
		zoneChain{"filter", "FWD_" + name, []zoneRule{{verdict: "jump", target: "FWD_" + name + "_allow"}, end}},
		zoneChain{"nat", "POST_" + name + "_allow", masqueraded},
		zoneChain{"nat", "POST_" + name, []zoneRule{{verdict: "jump", target: "POST_" + name + "_allow"}}},
	), nil
}

// inputStages returns a zone's rules for packets to the node itself, by the last part of their chain's name.
func inputStages(config *boot.Firewalld, zone boot.Zone) (map[string][]zoneRule, error) {
	var all []zoneRule
	for _, setting := range []string{"services", "ports", "source-ports", "protocols"} {
		for _, value := range zone[setting] {
			matches := matchesOf(config, strings.TrimSuffix(setting, "s"), value, zoneRule{verdict: "accept"})
			if matches == nil {
				return nil, fmt.Errorf("%q among its %s, which is not known", value, setting)
			}
			all = append(all, matches...)
		}
	}
	for _, text := range zone[boot.RichRules] {
		matches := richRules(config, text)
		if matches == nil {
			return nil, fmt.Errorf("a rich rule that is not modelled: %s", text)
		}
		all = append(all, matches...)
	}
	slices.SortStableFunc(all, func(a, b zoneRule) int { return a.priority - b.priority })
	stages := map[string][]zoneRule{}
	for _, rule := range all {
		stage := "deny"
		switch {
		case rule.priority < 0:
			stage = "pre"
		case rule.priority > 0:
			stage = "post"
		case rule.verdict == "accept":
			stage = "allow"
		}
		stages[stage] = append(stages[stage], rule)
	}
	return stages, nil
}

// ServicePorts returns the ports of a service of firewalld's, each as in "137-138/udp", or nil if it is not known.
// own has the administrator's services.
func ServicePorts(own map[string][]string, service string) (ports []string) {
	if ports, isOwn := own[service]; isOwn {
		return ports
	}
	numbers, protocols, _ := strings.Cut(firewalldServices[service], "/")
	for _, protocol := range strings.Fields(cmp.Or(protocols, "tcp udp")) {
		for _, port := range strings.FieldsFunc(numbers, func(r rune) bool { return r == ',' }) {
			ports = append(ports, strings.Replace(port, ":", "-", 1)+"/"+protocol)
		}
	}
	return ports
}

var zonePort = regexp.MustCompile(`^(\d{1,5}(?:-\d{1,5})?)/(tcp|udp|sctp)$`)

// matchesOf narrows a rule to a service, a port, a source-port or a protocol. It returns nil if the value is not known.
func matchesOf(config *boot.Firewalld, kind, value string, rule zoneRule) (rules []zoneRule) {
	switch kind {
	case "service":
		for _, port := range ServicePorts(config.Services, value) {
			matches := matchesOf(config, "port", port, rule)
			if matches == nil {
				return nil
			}
			rules = append(rules, matches...)
		}
		return rules
	case "protocol":
		rule.protocol, _ = packet.ParseProtocol(value)
	default:
		port := zonePort.FindStringSubmatch(value)
		if port == nil {
			return nil
		}
		rule.protocol, _ = packet.ParseProtocol(port[2])
		if kind == "port" {
			rule.ports = port[1]
		} else {
			rule.srcPorts = port[1]
		}
	}
	if rule.protocol == 0 {
		return nil
	}
	return []zoneRule{rule}
}

var (
	richLog  = regexp.MustCompile(` log(?: prefix=(?:"[^"]*"|\S+))?(?: level=\S+)?(?: limit value=\S+)?`)
	richRule = regexp.MustCompile(`^rule(?: priority=(?P<priority>-?\d{1,5}))?(?: family=(?P<family>ipv[46]))?` +
		`(?: source(?P<notSrc> (?i:not))? address=(?P<src>\S+))?(?: destination(?P<notDst> (?i:not))? address=(?P<dst>\S+))?` +
		`(?: (?P<kind>service|protocol|port|source-port) (?:name|value|port)=(?P<value>\S+)(?: protocol=(?P<protocol>\w+))?)?` +
		` (?P<verdict>accept|drop|reject)(?: type=(?:(?P<prohibited>\S+-prohibited)|\S+-port-unreachable|tcp-reset))?$`)
)

// richRules returns nil for a rich rule that does more than accept, drop or reject by address, port and protocol.
func richRules(config *boot.Firewalld, text string) []zoneRule {
	found := richRule.FindStringSubmatch(strings.ReplaceAll(richLog.ReplaceAllString(text, ""), `"`, ""))
	if found == nil {
		return nil
	}
	part := func(name string) string { return found[richRule.SubexpIndex(name)] }
	rule := zoneRule{
		ipv4Only: part("family") == "ipv4", ipv6Only: part("family") == "ipv6",
		notSrc: part("notSrc") != "", notDst: part("notDst") != "",
		verdict: part("verdict"),
	}
	if part("prohibited") != "" {
		rule.verdict = "prohibit"
	}
	rule.priority, _ = strconv.Atoi(part("priority")) // it is 0 if absent
	for name, network := range map[string]*netip.Prefix{"src": &rule.src, "dst": &rule.dst} {
		var isNetwork bool
		*network, isNetwork = networkOf(part(name))
		if !isNetwork && part(name) != "" {
			return nil
		}
	}
	if part("kind") == "" {
		return []zoneRule{rule}
	}
	return matchesOf(config, part("kind"), strings.TrimSuffix(part("value")+"/"+part("protocol"), "/"), rule)
}
