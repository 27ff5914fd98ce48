package boot

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSysctlsAreInTheOrderOfABoot(t *testing.T) {
	files := Files{
		"etc/sysctl.d/99-sysctl.conf": "net.ipv4.ip_forward=0\n",
		"etc/sysctl.conf":             "net.ipv4.ip_forward=0\n",
		"etc/sysctl.d/k8s.conf":       "; a comment\n-net/ipv4/conf/flannel.1/rp_filter = 2\nnet.ipv4.ip_forward = 1\nnet.x = text\n",
	}
	want := []Sysctl{{"net.ipv4.ip_forward", 0}, {"net.ipv4.conf.flannel/1.rp_filter", 2}, {"net.ipv4.ip_forward", 1}}
	if diff := cmp.Diff(want, files.Sysctls()); diff != "" {
		t.Error(diff)
	}
}

func TestEditsLeaveTheOriginal(t *testing.T) {
	files := Files{UnitsFile: "ufw.service enabled active\ndocker.service not-found inactive\n", UFWConf: "ENABLED=no\n"}
	edited := files.WithUnit("ufw", Unit{Installed: true, Masked: true}).WithVariable(UFWConf, "ENABLED", "yes")
	if got := edited.Unit("ufw"); got != (Unit{Installed: true, Masked: true}) || !edited.UFWIsEnabled() {
		t.Errorf("got %q", edited)
	}
	if !files.Unit("ufw").Enabled || files.UFWIsEnabled() || files.Unit("docker").Installed {
		t.Errorf("got %q", files)
	}
}

func TestZonesAreReadBackAsWritten(t *testing.T) {
	zones := ParseZones("public (default, active)\n  target: default\n  sources: fd00::/8\n  forward-ports: \n" +
		"\tport=80:proto=tcp:toport=8080:toaddr=\n  rich rules: \n\trule family=\"ipv6\" source address=\"fd00::1\" drop\n")
	want := Zones{"public": {
		"target": {"default"}, "sources": {"fd00::/8"}, "forward-ports": {"port=80:proto=tcp:toport=8080:toaddr="},
		RichRules: {`rule family="ipv6" source address="fd00::1" drop`},
	}}
	if diff := cmp.Diff(want, zones) + cmp.Diff(want, ParseZones(zones.String())); diff != "" {
		t.Error(diff)
	}
}

func TestFirewalldSaysWhatItCannotExpress(t *testing.T) {
	sound := Files{FirewalldConf: "DefaultZone=public\n", PermanentZones: "public\n  target: default\n", firewalldVersion: "1.3.3\n"}
	if _, err := sound.Firewalld(); err != nil {
		t.Fatal(err)
	}
	for want, files := range map[string]Files{
		"configuration was not read": sound.With(PermanentZones, ""),
		"version was not read":       sound.With(firewalldVersion, "none"),
		"before 1.0":                 sound.With(firewalldVersion, "0.9.11"),
		"policies/out.xml":           sound.With("etc/firewalld/policies/out.xml", "<policy/>"),
		`"home"`:                     sound.WithVariable(FirewalldConf, "DefaultZone", "home"),
		"has a passthrough":          sound.With(directRules, "<direct><passthrough/></direct>"),
		"direct.xml cannot be read":  sound.With(directRules, "<direct>"),
	} {
		if _, err := files.Firewalld(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestNFTCommands(t *testing.T) {
	files := Files{"etc/nftables/a.nft": "add rule t c tcp dport $WEB accept\n",
		"etc/nftables/loop.nft": `include "/etc/nftables/loop.nft"`}
	got, err := files.NFTCommands("#!/usr/sbin/nft -f\nflush ruleset;\ndefine WEB = { 80,\n443 }\n" +
		"table t { # ours\n chain c { log prefix \"}#\"; }\n}\ninclude \"/etc/nftables/a.nft\"\n")
	want := []string{"flush ruleset", "table t { \nchain c { log prefix \"}#\"; }\n}", "add rule t c tcp dport { 80, 443 } accept"}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
	for _, text := range []string{"table t {", "}", `include "/opt/a.nft"`, `include "/etc/nftables/loop.nft"`} {
		if got, err := files.NFTCommands(text); err == nil {
			t.Errorf("%s is read as %q", text, got)
		}
	}
}

func TestParseTablesRefusesAFileThatIsCut(t *testing.T) {
	for _, text := range []string{"*filter\n-A INPUT -j DROP\n", "-A INPUT -j DROP\nCOMMIT\n"} {
		if got, err := ParseTables(text); err == nil {
			t.Errorf("%q is read as %v", text, got)
		}
	}
}
