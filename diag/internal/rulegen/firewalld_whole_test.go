package rulegen

import (
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
)

func withRichRule(rule string) *boot.Firewalld {
	return &boot.Firewalld{DefaultZone: "public", Zones: boot.Zones{"public": {"target": {"%%REJECT%%"}, boot.RichRules: {rule}}}}
}

func TestRichRulesInBothBackends(t *testing.T) {
	for _, tc := range []struct{ rule, nft, iptables string }{
		{`rule family="ipv4" source NOT address="10.0.0.1" port port="80-81" protocol="tcp" reject`,
			"filter_IN_public_deny {\nmeta nfproto ipv4 ip saddr != 10.0.0.1/32 tcp dport 80-81 reject\n",
			"-A IN_public_deny ! -s 10.0.0.1/32 -p tcp --dport 80:81 -j REJECT\n"},
		{`rule priority="-1" service name="ssh" log prefix="a b" level="info" limit value="1/m" accept`,
			"filter_IN_public_pre {\ntcp dport 22 accept\n", "-A IN_public_pre -p tcp --dport 22 -j ACCEPT\n"},
		{`rule family="ipv6" protocol value="udp" drop`, "meta nfproto ipv6 meta l4proto udp drop\n",
			"-A IN_public -j REJECT --reject-with icmp-host-prohibited\n"},
	} {
		text, err := FirewalldNFT(withRichRule(tc.rule))
		if err != nil || !strings.Contains(text, tc.nft) {
			t.Errorf("%s: %v\n%s", tc.rule, err, text)
		}
		tables, err := FirewalldIPTables(withRichRule(tc.rule), false)
		if err != nil || !strings.Contains(tables[0].String(), tc.iptables) || strings.Contains(tables[0].String(), "-p udp") {
			t.Errorf("%s: %v\n%s", tc.rule, err, tables)
		}
	}
}

func TestRichRulesThatAreNotModelled(t *testing.T) {
	for _, rule := range []string{
		`rule source ipset="nodes" accept`, `rule family="ipv4" masquerade`, `rule service name="ssh" accept limit value="1/m"`,
		`rule service name="gopher" accept`, `rule port port="80 accept" protocol="tcp" drop`, `rule source address="x;y" accept`,
	} {
		if text, err := FirewalldNFT(withRichRule(rule)); err == nil {
			t.Errorf("%s gives:\n%s", rule, text)
		}
	}
}
