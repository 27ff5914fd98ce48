package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

func hostToEdit(t *testing.T) *Host {
	var dumps []*Dump
	for _, listing := range []Listing{
		{Command: "iptables-nft-save", Text: "*filter\n:INPUT ACCEPT [0:0]\nCOMMIT\n"},
		{Command: "iptables-legacy-save", Text: "*filter\n:INPUT ACCEPT [0:0]\nCOMMIT\n"},
		{Command: "nft list ruleset", Text: "table inet own {\n\tchain guard {\n\t\ttype filter hook input priority 0;\n\t}\n}\n"},
		{Command: "ipset save", Text: "create blocked hash:ip\n"},
		{Command: "ip addr", Text: "2: eth0.1: <UP,LOWER_UP> mtu 1500\n    inet 10.0.0.2/24 scope global eth0.1\n"},
		{Command: "sysctl -a", Text: "net.ipv4.ip_forward = 0\nnet.ipv4.conf.eth0/1.forwarding = 0\n"},
		{Command: "conntrack -L", Text: "udp 17 29 src=10.0.0.9 dst=10.96.0.10 sport=5 dport=53 src=10.42.0.2 dst=10.0.0.9 sport=53 dport=5 mark=0 use=1\n"},
	} {
		listing.Source.File = listing.Command
		d, err := new(Reader).Read(listing)
		if err != nil {
			t.Fatal(err)
		}
		dumps = append(dumps, d)
	}
	h, _ := NewHost(dumps, true)
	return h
}

// editable lists what commands can change, a fact a line.
func editable(h *Host) string {
	var facts strings.Builder
	for _, chain := range h.Chains(func(packet.Place) bool { return true }) {
		for _, rule := range chain.Rules() {
			fmt.Fprintln(&facts, rule.Place.Backend, rule.Place.Family, rule.Place.Table, rule.Text)
		}
	}
	for name, setting := range h.settings {
		fmt.Fprintln(&facts, name, setting.Value)
	}
	fmt.Fprintln(&facts, "mtu", h.Link("eth0.1").MTU)
	fmt.Fprintln(&facts, "flows", len(h.TrackedFlows()))
	return facts.String()
}

func TestApplyEditsACopy(t *testing.T) {
	h := hostToEdit(t)
	for command, want := range map[string]string{
		"iptables-legacy -A INPUT -j DROP":                                "iptables-legacy ip filter -A INPUT -j DROP",
		"iptables-nft -t raw -A OUTPUT -j DROP":                           "iptables-nft ip raw -A OUTPUT -j DROP",
		"ip6tables-nft -A INPUT -j DROP":                                  "iptables-nft ip6 filter -A INPUT -j DROP",
		"nft add rule inet own guard drop":                                "inet own drop",
		"ip link set dev eth0.1 mtu 1400":                                 "mtu 1400",
		"sysctl -w net.ipv4.ip_forward=1":                                 "net.ipv4.conf.eth0/1.forwarding 1",
		"sysctl net.ipv4.conf.eth0/1.rp_filter=2":                         "net.ipv4.conf.eth0/1.rp_filter 2",
		"modprobe br_netfilter":                                           "net.bridge.bridge-nf-call-iptables 1",
		"ethtool -K eth0.1 tx-checksum-ip-generic off":                    "ethtool.eth0/1.tx-checksum-ip-generic 0",
		"conntrack -D -p udp --orig-dst 10.96.0.10 --reply-src 10.42.0.2": "flows 0",
	} {
		edited, err := h.Apply(strings.Fields(command))
		if err != nil {
			t.Errorf("%s: %v", command, err)
		} else if !strings.Contains(editable(edited), want+"\n") || strings.Contains(editable(h), want+"\n") {
			t.Errorf("%s: want %q in the copy only, which has:\n%s", command, want, editable(edited))
		}
	}
}

func TestApplyRefuses(t *testing.T) {
	h := hostToEdit(t)
	for command, want := range map[string]string{
		"":                                    "not a program",
		"systemctl restart docker":            "not a program",
		"modprobe ip_vs":                      "not a program",
		"iptables -A INPUT -j DROP":           "say iptables-nft or iptables-legacy",
		"nft -f rules.nft":                    "only these nft commands",
		"ipset add other 10.0.0.1":            `no set "other"`,
		"ipset flush blocked":                 "can be simulated",
		"sysctl -w":                           "NAME=VALUE",
		"sysctl -w kernel.panic=1":            "modelled setting",
		"sysctl -w net.ipv4.ip_forward=on":    "to a number",
		"sysctl net.ipv4.conf.*.rp_filter=2":  "modelled setting",
		"sysctl net.ipv4.conf.//.rp_filter=2": "modelled setting",
		"ethtool -K eth9 rx off":              "a link of the node",
		"conntrack -F":                        "can be simulated",
	} {
		if _, err := h.Apply(strings.Fields(command)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", command, err, want)
		}
	}
}
