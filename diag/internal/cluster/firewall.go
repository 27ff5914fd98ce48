package cluster

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// firewallStandIns turns the summaries that firewalld and ufw print into the
// rules they stand for, as far as connections to the node itself go. What they
// do with forwarded packets depends on more than a summary shows.
func firewallStandIns(h *rules.Host, saved *snapshot.Node) (tables []string) {
	if saved.Firewalld != nil && !platform.Firewalld.OnHost(h) {
		tables = append(tables, firewalldStandIn(saved.Firewalld.Zones))
	}
	if saved.UFW != nil && saved.UFW.Active && saved.UFW.Incoming != "allow" && !platform.UFW.OnHost(h) {
		tables = append(tables, ufwStandIn(saved.UFW))
	}
	return tables
}

var (
	plainName = regexp.MustCompile(`^[A-Za-z0-9_][-A-Za-z0-9_.]*$`)
	portSpec  = regexp.MustCompile(`^(\d+(?:[-:]\d+)?(?:,\d+(?::\d+)?)*)(?:/(tcp|udp|sctp))?$`)
)

// unreadable stands for an entry that may accept anything.
const unreadable = "goto entry-that-the-summary-does-not-spell-out\n"

// firewalldServices are the stock services that tend to be open on a node.
var firewalldServices = map[string]string{
	"ssh": "22/tcp", "cockpit": "9090/tcp", "dhcpv6-client": "546/udp", "mdns": "5353/udp", "http": "80/tcp", "https": "443/tcp",
	"samba-client": "137-138/udp", "dns": "53", "ntp": "123/udp", "bgp": "179/tcp", "kube-apiserver": "6443/tcp", "kubelet": "10250/tcp",
	"etcd-client": "2379/tcp", "etcd-server": "2380/tcp", "kube-nodeport-services": "30000-32767/tcp", "wireguard": "51820/udp",
}

func firewalldStandIn(zones []snapshot.Zone) string {
	var bySource, byLink, chains strings.Builder
	fallback := unreadable
	for _, z := range zones {
		if !plainName.MatchString(z.Name) {
			continue
		}
		enter := "goto filter_IN_" + z.Name + "\n"
		for _, source := range z.Sources {
			bySource.WriteString(fromSource(source, enter))
		}
		for _, link := range z.Interfaces {
			if plainName.MatchString(link) {
				fmt.Fprintf(&byLink, "iifname %q %s", link, enter)
			}
		}
		if z.Default {
			fallback = enter
		}
		end := map[string]string{"ACCEPT": "accept", "DROP": "drop"}[z.Target]
		if end == "" {
			end = "reject with icmpx admin-prohibited"
		}
		if len(z.RichRules)+len(z.Protocols) > 0 {
			end = unreadable + end
		}
		fmt.Fprintf(&chains, "chain filter_IN_%s {\njump filter_IN_%[1]s_allow\n%s\n}\nchain filter_IN_%[1]s_allow {\n", z.Name, end)
		for _, port := range z.Ports {
			chains.WriteString(toPorts(port, "accept\n"))
		}
		for _, service := range moveToFront(z.Services, func(name string) bool { return firewalldServices[name] != "" }) {
			chains.WriteString(toPorts(firewalldServices[service], "accept\n"))
		}
		chains.WriteString("}\n")
	}
	return "table inet firewalld {\nchain filter_INPUT {\ntype filter hook input priority 10; policy accept;\n" +
		"ct state established,related accept\nct status dnat accept\niifname \"lo\" accept\njump filter_INPUT_ZONES\n}\n" +
		"chain filter_INPUT_ZONES {\n" + bySource.String() + byLink.String() + fallback + "}\n" + chains.String() + "}\n"
}

func ufwStandIn(ufw *snapshot.UFW) string {
	var entries strings.Builder
	for _, r := range ufw.Rules {
		action, direction, _ := strings.Cut(r.Action, " ")
		if direction == "OUT" || direction == "FWD" || strings.Contains(r.To+r.From, "(v6)") {
			continue
		}
		rule := map[string]string{"ALLOW": "accept\n", "LIMIT": "accept\n", "DENY": "drop\n", "REJECT": "reject\n"}[action]
		to, link, onLink := strings.Cut(r.To, " on ")
		if to != "Anywhere" {
			rule = toPorts(strings.Replace(to, "OpenSSH", "22/tcp", 1), rule)
		}
		if onLink && plainName.MatchString(link) {
			rule = fmt.Sprintf("iifname %q %s", link, rule)
		}
		if r.From != "Anywhere" {
			rule = fromSource(r.From, rule)
		}
		entries.WriteString(rule)
	}
	return "table ip ufw {\nchain input {\ntype filter hook input priority 1; policy accept;\njump ufw-before-input\n}\n" +
		"chain ufw-before-input {\niifname \"lo\" accept\nct state established,related accept\njump ufw-user-input\ndrop\n}\n" +
		"chain ufw-user-input {\n" + entries.String() + "}\n}\n"
}

func toPorts(spec, then string) string {
	found := portSpec.FindStringSubmatch(spec)
	switch {
	case found == nil:
		return unreadable
	case found[2] == "":
		return fmt.Sprintf("th dport { %s } %s", strings.ReplaceAll(found[1], ":", "-"), then)
	}
	return fmt.Sprintf("%s dport { %s } %s", found[2], strings.ReplaceAll(found[1], ":", "-"), then)
}

func fromSource(source, then string) string {
	networks := parsePrefixes(source)
	for _, addr := range parseAddrs(source) {
		networks = parsePrefixes(fmt.Sprintf("%s/%d", addr, addr.BitLen()))
	}
	if len(networks) == 0 {
		return unreadable
	}
	return fmt.Sprintf("%s saddr %s %s", [2]string{"ip", "ip6"}[Family(networks[0].Addr())], networks[0], then)
}
