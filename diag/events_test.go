package diag

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analyzers"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/rulegen"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/synth"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// event is a cluster as it was before a real event, and what was measured after it: see testdata/README.md.
type event struct {
	WhatIf      []string `json:"what_if"`
	IDs         []string
	BreaksLater *bool `json:"breaks_later"`
	Probes      []recordedProbe
}

// beforeEvent names such a cluster as if it were one of the recordings.
func beforeEvent(name string) string { return "../events/" + name }

func TestPredictionsMatchWhatTheEventDid(t *testing.T) {
	files, err := filepath.Glob("../testdata/events/*.json")
	if err != nil || len(files) == 0 {
		t.Fatalf("no events: %v", err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var e event
			text, err := os.ReadFile(file)
			if err == nil {
				err = json.Unmarshal(text, &e)
			}
			if err != nil {
				t.Fatal(err)
			}
			s := load(t, recorded(beforeEvent(name)))
			warns := slices.Contains(ids(check(t, s, CheckOptions{}).Findings), "breaks-later")
			if e.BreaksLater != nil && warns != *e.BreaksLater {
				t.Errorf("breaks-later is given: %t", warns)
			}
			after := check(t, s, CheckOptions{WhatIf: e.WhatIf})
			faults := slices.DeleteFunc(after.Findings, func(f report.Finding) bool { return f.Severity == report.Info })
			if got := slices.Compact(ids(faults)); !slices.Equal(got, e.IDs) {
				t.Errorf("got %q, want %q", got, e.IDs)
			}
			if !slices.ContainsFunc(after.Assumptions, func(a string) bool { return strings.HasPrefix(a, "Prediction: ") }) {
				t.Errorf("it is not marked as a prediction: %q", after.Assumptions)
			}
			for _, p := range e.Probes {
				got := trace(t, s, TraceOptions{To: p.To, From: p.From, Protocol: p.Protocol, Entry: p.Via, WhatIf: e.WhatIf})
				if got.Outcomes.Unknown > 0 || new(recording).disagreement(p, got, false) != "" {
					t.Errorf("%s → %s: said %+v, measured %v", p.From, p.To, got.Outcomes, p.Outcomes)
				}
			}
		})
	}
}

func whatIf(commands ...string) CheckOptions { return CheckOptions{WhatIf: commands} }

var (
	// runtimeTunnel has firewalld on k8s-cp, k8s-w1 and k8s-w2, and 8472/udp opened without --permanent.
	runtimeTunnel = beforeEvent("firewalld-reload-runtime-vxlan")
	// savedTunnel has it on atlas, boreas and castor, with everything permanent.
	savedTunnel = beforeEvent("firewalld-reload-permanent-vxlan")
	// savedZones is the same with the iptables backend, on oak, elm and ash.
	savedZones = beforeEvent("firewalld-restart-permanent-trusted")
	// ufwOff has ufw on k8s-cp, k8s-w1 and k8s-w2, not enabled, with only SSH allowed.
	ufwOff = beforeEvent("ufw-enable-defaults")
	// nftablesConf has a file that lacks the typed rule for the tunnel, on srv10 to srv12.lab.example.
	nftablesConf = beforeEvent("reboot-nftables-conf-drops")
	// hostPorts has firewalld 1.3.3 with its nftables backend, and hostPorts on pool-m9q4 and pool-x7f2.
	hostPorts = beforeEvent("firewalld-reload-nft-hostports")
)

func inZones(line, with string) func(*fixture) {
	return func(f *fixture) { f.replace("nodes/boreas/firewalld-permanent.txt", line, with) }
}

func withRelease(version string) func(*fixture) {
	return func(f *fixture) { f.replace("nodes/*/firewalld-version.txt", `1\.3\.3`, version) }
}

// withSavedDropPolicy has every node boot with a FORWARD policy of DROP, and all else as it should be.
func withSavedDropPolicy(f *fixture) {
	for _, file := range f.glob("nodes/*/sysctl.txt") {
		node := path.Dir(file)
		f.write(node+"/units.txt", "netfilter-persistent.service enabled active\n")
		f.write(node+"/etc/iptables/rules.v4", "*filter\n:FORWARD DROP [0:0]\nCOMMIT\n")
		f.write(node+"/etc/sysctl.conf", "net.ipv4.ip_forward=1\n")
		f.write(node+"/etc/modules", "br_netfilter\n")
	}
}

var eventScenarios = listed([]scenario{
	{name: "a port that is open only at run time", from: runtimeTunnel, want: only("info breaks-later k8s-cp,k8s-w1,k8s-w2 fixed"),
		says: []string{"until the next reload of firewalld", "k8s-w1$ firewall-cmd --permanent --zone=public --add-port=8472/udp"}},
	{name: "the same on a later release", from: runtimeTunnel, edit: withRelease("2.1.1"),
		want: only("info breaks-later k8s-cp,k8s-w1,k8s-w2 fixed")},
	{name: "no warning without the boot configuration", from: runtimeTunnel, edit: func(f *fixture) { f.remove("nodes/*/units.txt") }},
	{name: "the permanent half", from: runtimeTunnel,
		check: whatIf("firewall-cmd --permanent --add-port=8472/udp && firewall-cmd --reload")},
	{name: "runtime to permanent", from: runtimeTunnel, check: whatIf("firewall-cmd --runtime-to-permanent", "reboot")},
	{name: "the runtime half", from: savedTunnel, want: only("info breaks-later boreas fixed"), check: whatIf(
		"boreas: firewall-cmd --permanent --remove-port=8472/udp; firewall-cmd --reload; firewall-cmd --add-port=8472/udp")},
	{name: "a port removed", from: savedTunnel, check: whatIf("boreas: firewall-cmd --remove-port=8472/udp"),
		want: only("error firewalld-blocks boreas fixed"), status: report.Failed},
	{name: "a port removed, with the iptables backend", from: savedZones, check: whatIf("elm: firewall-cmd --remove-port=8472/udp"),
		want: only("error firewalld-blocks elm fixed"), status: report.Failed},
	{name: "a service of one's own", from: savedTunnel,
		edit: func(f *fixture) {
			f.write("nodes/boreas/etc/firewalld/services/vxlan.xml",
				`<service><short>VXLAN</short><port port="8472" protocol="udp"/></service>`)
		},
		check: whatIf("boreas: firewall-cmd --permanent --remove-port=8472/udp --add-service=vxlan; firewall-cmd --reload")},
	{name: "firewalld stopped for good", from: runtimeTunnel, check: whatIf("systemctl disable --now firewalld", "reboot")},
	{name: "firewalld only stopped", from: runtimeTunnel, check: whatIf("systemctl stop firewalld"),
		want: only("info breaks-later k8s-cp,k8s-w1,k8s-w2 fixed"), says: []string{"k8s-w1$ systemctl disable firewalld"}},

	{name: "a rich rule that is not modelled", from: savedTunnel, check: whatIf("boreas: firewall-cmd --reload"),
		edit: inZones(`^  rich rules: $`, "  rich rules:\n\trule service name=\"ssh\" accept limit value=\"1/m\""),
		want: only("warning incomplete-input boreas"), status: report.Undecided, says: []string{"a rich rule that is not modelled"}},
	{name: "a service that is not known", from: savedTunnel, check: whatIf("boreas: reboot"), edit: inZones(` ssh$`, " gopher"),
		want: only("warning incomplete-input boreas"), status: report.Undecided, says: []string{`"gopher"`}},
	{name: "a reboot without the boot configuration", check: whatIf("kube2: reboot"),
		want: only("warning incomplete-input kube2"), status: report.Undecided, says: []string{"boot configuration was not read"}},
	{name: "a release that may spare hostPorts", from: hostPorts, edit: withRelease("1.3.4"),
		check: whatIf("pool-m9q4: firewall-cmd --reload"),
		want:  only("warning incomplete-input pool-m9q4"), status: report.Undecided, says: []string{"this release of firewalld"}},
	{name: "a release that spares hostPorts", from: hostPorts, edit: withRelease("2.1.1"), check: whatIf("firewall-cmd --reload")},
	{name: "no warning of what a release may do", from: hostPorts, edit: withRelease("1.3.4")},

	{name: "ufw given its rule first", from: ufwOff,
		check: whatIf("ufw allow 8472/udp && ufw allow 6443/tcp && ufw --force enable", "reboot")},
	{name: "ufw's rule deleted", from: ufwOff,
		check: whatIf("ufw allow 8472/udp; ufw allow 6443; ufw enable", "k8s-w1: ufw delete allow 8472/udp; reboot"),
		want:  only("error ufw-blocks k8s-w1 fixed"), status: report.Failed},
	{name: "ufw's rule turned round", from: ufwOff,
		check: whatIf("ufw allow 8472/udp; ufw allow 6443; ufw enable", "k8s-w1: ufw deny 8472/udp"),
		want:  only("error ufw-blocks k8s-w1 fixed"), status: report.Failed},
	{name: "ufw disabled again", from: ufwOff, check: whatIf("ufw enable", "ufw disable")},
	{name: "ufw allowing by default", from: ufwOff, check: whatIf("ufw enable", "ufw default allow incoming")},

	{name: "a typed nft rule", from: nftablesConf,
		want: only("info breaks-later srv10.lab.example,srv11.lab.example,srv12.lab.example fixed"),
		says: []string{"udp dport 8472 accept", ">> /etc/nftables.conf"}},
	{name: "variables and includes", from: nftablesConf, check: whatIf("nft -f /etc/nftables.conf"), edit: func(f *fixture) {
		f.append("nodes/*/etc/nftables.conf", "define TUNNELS = { 4789,\n 8472 }\ninclude \"/etc/nftables.d/*.nft\"")
		for _, node := range []string{"srv10", "srv11", "srv12"} {
			f.write("nodes/"+node+".lab.example/etc/nftables.d/k8s.nft",
				"table inet filter {\nchain input { udp dport $TUNNELS accept; }\n}\n")
		}
	}},
	{name: "an include that was not read", from: nftablesConf, check: whatIf("srv11.lab.example: systemctl restart nftables"),
		edit: func(f *fixture) { f.append("nodes/*/etc/nftables.conf", `include "/opt/rules.nft"`) },
		want: only("warning incomplete-input srv11.lab.example"), status: report.Undecided, says: []string{"/opt/rules.nft"}},
	{name: "an old flannel's rules come back", from: "local-1.17-cluster-cidr.fixed", edit: withSavedDropPolicy},
	{name: "a file that turns bridge netfilter off", from: beforeEvent("reboot-br-netfilter-not-loaded"),
		edit: func(f *fixture) {
			f.append("nodes/*/etc/modules-load.d/k8s.conf", "br_netfilter")
			f.write("nodes/nuc-2/etc/sysctl.d/off.conf", "net/bridge/bridge-nf-call-iptables=0\n")
		},
		want: only("info breaks-later nuc-2 fixed"), says: []string{"echo 'net.bridge.bridge-nf-call-iptables = 1' >> /etc/sysctl.d/zz-"}},
})

func TestEvents(t *testing.T) { runScenarios(t, eventScenarios) }

func TestWhatIsNotPutBackAfterACommand(t *testing.T) {
	for _, tc := range []struct{ from, command, want string }{
		{hostPorts, "pool-m9q4: nft flush ruleset", "hostport-rules-missing"},
		{hostPorts, "pool-m9q4: systemctl stop firewalld", "hostport-rules-missing"},
		{beforeEvent("reboot-saved-kube-chains"), "nuc-2: iptables-restore < /etc/iptables/rules.v4", "stale-endpoints"},
	} {
		got := check(t, load(t, recorded(tc.from)), whatIf(tc.command)).Findings
		if len(got) == 0 || got[0].ID != tc.want || got[0].Severity != report.Error {
			t.Errorf("%s gives %q", tc.command, headlines(got))
		}
	}
}

func TestRulesFromAFileOnThisMachine(t *testing.T) {
	file := filepath.Join(t.TempDir(), "rules")
	for command, text := range map[string]string{
		"iptables-restore --noflush ": "*filter\n-A INPUT -p udp --dport 8472 -j DROP\nCOMMIT\n",
		"nft -f ": "add table inet own\nadd chain inet own in { type filter hook input priority 0; }\n" +
			"add rule inet own in udp dport 8472 drop # the tunnel\n",
	} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got := check(t, load(t, recorded(plain)), whatIf("kube2: "+command+file))
		if lines := headlines(got.Findings); !slices.Equal(lines, only("error overlay-blocked kube2 fixed")) {
			t.Errorf("%s gives %q", command, lines)
		}
	}
}

// likeNodesWithFirewalld gives every node a running firewalld whose settings are all permanent.
func likeNodesWithFirewalld(b *testing.B, c synth.Cluster) fstest.MapFS {
	const zones = "public (active)\n  target: default\n  interfaces: eth0\n  ports: 30000-32767/tcp\n  forward: yes\n" +
		"trusted (active)\n  target: ACCEPT\n  sources: 10.128.0.0/9 172.20.0.0/16\n  ports:\n"
	node := boot.Files{
		"units.txt": "firewalld.service enabled active\n", "firewalld-version.txt": "1.3.3\n",
		"firewalld.txt": zones, boot.PermanentZones: zones, boot.FirewalldConf: "DefaultZone=public\n",
		"etc/sysctl.d/k8s.conf": "net.ipv4.ip_forward = 1\n", "etc/modules-load.d/k8s.conf": "br_netfilter\n",
	}
	config, err := node.Firewalld()
	if err == nil {
		node["nft-ruleset.txt"], err = rulegen.FirewalldNFT(config)
	}
	if err != nil {
		b.Fatal(err)
	}
	files := c.Snapshot()
	for i := range c.Nodes {
		for name, text := range node {
			files["nodes/"+synth.NodeName(i)+"/"+name] = &fstest.MapFile{Data: []byte(text)}
		}
	}
	return files
}

// BenchmarkBreaksLater reports what looking ahead adds to the rest of a check of 100 like nodes, in per cent.
func BenchmarkBreaksLater(b *testing.B) {
	files := likeNodesWithFirewalld(b, synth.Cluster{Nodes: 100, Services: 1000, Endpoints: 5})
	all := analyzers.Suite.All()
	analyzer := all[slices.IndexFunc(all, func(a *analysis.Analyzer) bool { return a.ID == "breaks-later" })]
	var whole, ahead time.Duration
	for b.Loop() {
		start := time.Now()
		s := load(b, Input{FS: files})
		if got := check(b, s, CheckOptions{}); len(got.Findings) > 0 {
			b.Fatal(wording(got.Findings))
		}
		whole += time.Since(start)

		c, _ := s.cluster()
		p, err := plan.New(c, plan.Options{})
		if err != nil {
			b.Fatal(err)
		}
		scope := scopeOf(p, CheckOptions{})
		scope.Plan = p
		start = time.Now()
		analyzer.CheckCluster(scope)
		ahead += time.Since(start)
	}
	b.ReportMetric(100*ahead.Seconds()/(whole-ahead).Seconds(), "%added")
	b.ReportMetric(ahead.Seconds()*1000/float64(b.N), "ms-ahead/op")
}
