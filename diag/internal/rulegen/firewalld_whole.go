package rulegen

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
)

// This file writes all the rules of a firewalld, 1.0 or later, for either backend.
// Those for ICMP and for logging are left out: they decide no connection.

// FirewalldNFT writes the table of the nftables backend.
func FirewalldNFT(config *boot.Firewalld) (string, error) {
	chains, err := chainsOfZones(config)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	text.WriteString("table inet firewalld {\n")
	if config.FiltersIPv6Paths {
		text.WriteString(firewalldPathFilter)
	}
	for _, hook := range []string{"INPUT", "FORWARD"} {
		fmt.Fprintf(&text, firewalldFilterChain, hook, strings.ToLower(hook))
	}
	text.WriteString(firewalldNATChain)
	for _, chain := range chains {
		fmt.Fprintf(&text, "chain %s_%s {\n", chain.table, chain.name)
		for _, rule := range chain.rules {
			text.WriteString(rule.nft(chain.table) + "\n")
		}
		text.WriteString("}\n")
	}
	return text.String() + "}\n", nil
}

const (
	firewalldPathFilter = `chain filter_PREROUTING {
type filter hook prerouting priority filter + 10; policy accept;
meta nfproto ipv6 fib saddr . mark . iif oif missing drop
}
`
	firewalldFilterChain = `chain filter_%[1]s {
type filter hook %[2]s priority filter + 10; policy accept;
ct state { established, related } accept
ct status dnat accept
iifname "lo" accept
ct state invalid drop
jump filter_%[1]s_ZONES
reject with icmpx admin-prohibited
}
`
	firewalldNATChain = `chain nat_POSTROUTING {
type nat hook postrouting priority srcnat + 10; policy accept;
jump nat_POSTROUTING_ZONES
}
`
)

// words collects the parts of a rule.
type words []string

func (w *words) addIf(condition bool, parts ...string) {
	if condition {
		*w = append(*w, parts...)
	}
}

func (r zoneRule) nft(table string) string {
	var w words
	address := func(field string, not bool, network netip.Prefix) {
		w.addIf(network.IsValid(), ipKeyword(network.Addr().Is6()), field)
		w.addIf(not, "!=")
		w.addIf(network.IsValid(), network.String())
	}
	w.addIf(r.ipv4Only, "meta nfproto ipv4")
	w.addIf(r.ipv6Only, "meta nfproto ipv6")
	w.addIf(r.in != "", "iifname", `"`+strings.Replace(r.in, "+", "*", 1)+`"`)
	w.addIf(r.out != "", "oifname", `"`+strings.Replace(r.out, "+", "*", 1)+`"`)
	address("saddr", r.notSrc, r.src)
	address("daddr", r.notDst, r.dst)
	w.addIf(r.protocol != 0 && r.ports+r.srcPorts == "", "meta l4proto", r.protocol.String())
	w.addIf(r.ports != "", r.protocol.String(), "dport", r.ports)
	w.addIf(r.srcPorts != "", r.protocol.String(), "sport", r.srcPorts)
	w.addIf(r.verdict == "masquerade", `oifname != "lo"`)
	w = append(w, strings.Replace(r.verdict, "prohibit", "reject with icmpx admin-prohibited", 1))
	w.addIf(r.target != "", table+"_"+r.target)
	return strings.Join(w, " ")
}

// FirewalldIPTables returns the tables of the iptables backend, for one IP family, without direct rules.
func FirewalldIPTables(config *boot.Firewalld, ipv6 bool) ([]boot.Table, error) {
	chains, err := chainsOfZones(config)
	if err != nil {
		return nil, err
	}
	prohibit := "REJECT --reject-with icmp-host-prohibited"
	if ipv6 {
		prohibit = "REJECT --reject-with icmp6-adm-prohibited"
	}
	filter := &boot.Table{Name: "filter", Rules: []string{
		"-A OUTPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT", "-A OUTPUT -o lo -j ACCEPT", "-A OUTPUT -j OUTPUT_direct",
	}}
	filter.Chains = []string{":INPUT_direct - [0:0]", ":FORWARD_direct - [0:0]", ":OUTPUT_direct - [0:0]"}
	for _, hook := range []string{"INPUT", "FORWARD"} {
		for _, rule := range []string{
			"-m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT", "-i lo -j ACCEPT", "-m conntrack --ctstate INVALID -j DROP",
			"-j " + hook + "_direct", "-j " + hook + "_ZONES", "-j " + prohibit,
		} {
			filter.Rules = append(filter.Rules, "-A "+hook+" "+rule)
		}
	}
	nat := &boot.Table{Name: "nat", Rules: []string{"-A POSTROUTING -j POSTROUTING_ZONES"}}
	for _, chain := range chains {
		table := filter
		if chain.table == "nat" {
			table = nat
		}
		table.Chains = append(table.Chains, ":"+chain.name+" - [0:0]")
		for _, rule := range chain.rules {
			if rule.isFor(ipv6) {
				table.Rules = append(table.Rules, "-A "+chain.name+" "+rule.iptables(prohibit))
			}
		}
	}
	tables := []boot.Table{*filter, *nat}
	if ipv6 && config.FiltersIPv6Paths {
		tables = append(tables, boot.Table{Name: "mangle", Rules: []string{"-A PREROUTING -m rpfilter --validmark --invert -j DROP"}})
	}
	return tables, nil
}

func (r zoneRule) isFor(ipv6 bool) bool {
	inOtherFamily := func(network netip.Prefix) bool { return network.IsValid() && network.Addr().Is6() != ipv6 }
	if slices.ContainsFunc([]netip.Prefix{r.src, r.dst}, inOtherFamily) {
		return false
	}
	if ipv6 {
		return !r.ipv4Only
	}
	return !r.ipv6Only
}

// iptables takes the target that stands for the verdict prohibit.
func (r zoneRule) iptables(prohibit string) string {
	var w words
	w.addIf(r.notSrc, "!")
	w.addIf(r.src.IsValid(), "-s", r.src.String())
	w.addIf(r.notDst, "!")
	w.addIf(r.dst.IsValid(), "-d", r.dst.String())
	w.addIf(r.in != "", "-i", strings.Replace(r.in, "*", "+", 1))
	w.addIf(r.out != "", "-o", strings.Replace(r.out, "*", "+", 1))
	w.addIf(r.verdict == "masquerade", "! -o lo")
	w.addIf(r.protocol != 0, "-p", r.protocol.String())
	w.addIf(r.ports != "", "--dport", strings.Replace(r.ports, "-", ":", 1))
	w.addIf(r.srcPorts != "", "--sport", strings.Replace(r.srcPorts, "-", ":", 1))
	w.addIf(r.verdict == "goto", "-g", r.target)
	w.addIf(r.verdict == "jump", "-j", r.target)
	w.addIf(r.target == "", "-j", strings.Replace(strings.ToUpper(r.verdict), "PROHIBIT", prohibit, 1))
	return strings.Join(w, " ")
}
