package snapshot

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

const block = "# node w2\n# iptables-nft-save\n" + filter + "# iptables-legacy-save\n# nft list ruleset\n# ipset save\n" +
	"# ipvsadm -Sn\nsh: 1: ipvsadm: not found\n# ip route show table all\n" + routes + "# end\n"

func TestBlocks(t *testing.T) {
	const (
		dumps    = " iptables-save iptables-save nft-text ipset-save ip-route"
		noIPVS   = " (ipvsadm-save.txt the tool is not installed)"
		fragment = "iptables -S | grep 80\n-A INPUT -p tcp --dport 80 -j DROP\n\nThen KUBE-X -j DROP follows.\n"
	)
	prints := func(command, output string) string {
		return strings.Replace(block, "# "+command+"\n", "# "+command+"\n"+output+"\n", 1)
	}
	noLegacy := prints("iptables-legacy-save", "bash: line 1: iptables-legacy-save: command not found")
	warning := "# Warning: iptables-legacy tables present, use iptables-legacy-save to see them\n"
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"whole":                     {block, []string{"w2 whole:" + dumps + noIPVS}},
		"after a fragment":          {"root@w2:~# " + fragment + block, []string{"w2 whole:" + dumps + noIPVS}},
		"after an unnamed fragment": {"$ " + fragment + block, []string{"w2 whole:" + dumps + noIPVS}},
		"of every node": {nodes + "\n$ " + fragment + block + strings.Replace(block, "w2", "w1", 1),
			[]string{"w1.example.org whole:" + dumps + noIPVS, "w2 whole:" + dumps + noIPVS}},
		"after another node's rule": {"root@w1:~# iptables-save\n" + filter + block,
			[]string{"w1: iptables-save", "w2 whole:" + dumps + noIPVS}},
		"cut off": {strings.TrimSuffix(block, "# end\n"),
			[]string{"w2:" + dumps + noIPVS, `stdin:13: the output of node w2 is cut off: its last line, "# end", is missing`}},
		"no legacy iptables": {noLegacy, []string{"w2 whole: iptables-save nft-text ipset-save ip-route" + noIPVS}},
		"no legacy iptables, but legacy tables": {strings.Replace(noLegacy, filter, filter+warning, 1),
			[]string{"w2: iptables-save nft-text ipset-save ip-route" + noIPVS}},
		"no nft": {prints("nft list ruleset", "sh: nft: not found"),
			[]string{"w2: iptables-save iptables-save ipset-save ip-route" + noIPVS}},
		"not root": {prints("iptables-legacy-save", "Permission denied"), []string{
			"w2: iptables-save nft-text ipset-save ip-route (iptables-legacy-save.txt Permission denied)" + noIPVS,
			"stdin:8: iptables-legacy-save failed: Permission denied"}},
	} {
		if diff := cmp.Diff(test.want, outline(load(t, piped("-", test.text)))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestBootFilesAreNotInForce(t *testing.T) {
	boot := map[string]string{
		"etc/iptables/rules.v4": filter, "etc/sysctl.d/k8s.conf": "net.ipv4.ip_forward = 0\n", "etc/nftables.conf": "",
		"units.txt": "firewalld.service enabled active\n", "firewalld-permanent.txt": zone, "firewalld-version.txt": "1.3.3\n",
	}
	folder := files{"nodes/w1/ip-route.txt": routes}
	for name, text := range boot {
		folder["nodes/w1/"+name] = text
	}
	s := load(t, folder.folder())
	if diff := cmp.Diff([]string{"w1: ip-route"}, outline(s)) + cmp.Diff(boot, s.Nodes[0].Boot); diff != "" || s.Nodes[0].Firewalld != nil {
		t.Errorf("firewalld is %v (-want +got):\n%s", s.Nodes[0].Firewalld, diff)
	}
}

func TestTwoSnapshotsAreReported(t *testing.T) {
	saved := func(name string, nodeNames ...string) Input {
		folder := files{"cluster.json": nodes}
		for _, node := range nodeNames {
			folder["nodes/"+node+"/iptables-nft-save.txt"] = filter
		}
		input := folder.folder()
		input.Path = name
		return input
	}
	const want = "tuesday: is a second snapshot of the nodes in monday, and the two were merged; check one at a time"
	if got := load(t, saved("monday", "w1", "w2"), saved("tuesday", "w1", "w2")).Problems; len(got) != 1 || got[0].Error() != want {
		t.Errorf("got %v", got)
	}
	if got := load(t, saved("all", "w1", "w2"), saved("closer", "w2")).Problems; got != nil {
		t.Errorf("a closer look at one node gave %v", got)
	}
}

func TestManifestGivesTheTime(t *testing.T) {
	s := load(t, files{"cluster.json": nodes, "manifest.json": `{"bundleFormatVersion": 1, "started": "2026-03-10T08:00:00Z"}`}.folder())
	if !s.FromBundle || !s.Collected.Equal(time.Date(2026, 3, 10, 8, 0, 0, 0, time.UTC)) {
		t.Errorf("got %v, %v", s.FromBundle, s.Collected)
	}
	if s := load(t, piped("-", nodes)); s.FromBundle || !s.Collected.IsZero() {
		t.Errorf("a lone file gave %v, %v", s.FromBundle, s.Collected)
	}
}

func TestNodesNamesAreResolved(t *testing.T) {
	const table = "Kernel IP routing table\nDestination Gateway Genmask Flags Metric Ref Use Iface\n" +
		"10.1.0.0 w2 255.255.255.0 UG 0 0 0 eth0\n"
	host, _ := rules.NewHost(load(t, piped("-", table+nodes)).Nodes[0].Dumps, false)
	if got := fmt.Sprint(host.Routes()); !strings.Contains(got, "10.0.0.2") {
		t.Errorf("no route leads to the address of w2: %s", got)
	}
}

func TestBugtoolCommand(t *testing.T) {
	for _, command := range []string{"ip -4 route show table 2004", "iptables-legacy-save -c", "cilium-dbg status --verbose"} {
		if got := bugtoolCommand(strings.ReplaceAll(command, " ", "-") + ".md"); got != command {
			t.Errorf("got %q, want %q", got, command)
		}
	}
}

// BenchmarkPassOver reads a large file that holds nothing of use, beside a small one that does.
func BenchmarkPassOver(b *testing.B) {
	for _, unit := range []struct{ name, text string }{
		{"klog", `I0311 10:02:41.123456       1 proxier.go:1494] "Reloading service iptables data" numServices=12 err=<nil>` + "\n"},
		{"journal", "Mar 11 10:02:41 w1 systemd[1]: Started user@1000.service - User Manager for UID 1000 → done.\r\n"},
		{"colours", "\x1b[32mINFO\x1b[0m[0042] request served \x1b[36mpath\x1b[0m=/healthz status=200 took=1.2ms client=10.0.0.9\n"},
		{"json-log", `{"level":"info","ts":"2026-03-11T10:02:41Z","msg":"request served","status":200}` + "\n"},
		{"stacks", "goroutine 1 [running]:\nmain.main()\n\t/src/main.go:12 +0x1d\n\n"},
		{"metrics", "# HELP requests_total Requests.\n# TYPE requests_total counter\nrequests_total{code=\"200\"} 12\n"},
	} {
		text := strings.Repeat(unit.text, 32<<20/len(unit.text))
		b.Run(unit.name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				s := load(b, files{"big.txt": text, "rules.txt": filter}.folder())
				if !slices.Equal(outline(s), []string{"saved unnamed: iptables-save"}) {
					b.Fatal(outline(s))
				}
			}
		})
	}
}
