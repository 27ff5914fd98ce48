//go:build lab && linux

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// bothReadings returns the cluster twice: with node-3 as its tools show it, and
// as netlink does.
func bothReadings(t *testing.T) (byTools, byNetlink *diag.Snapshot) {
	dir := t.TempDir()
	nodeport(t, "", append([]string{"collect", "-o", dir + "/tools"}, bySSH...)...).expect(t, 0)
	must(t, "node-3", `unshare --mount sh -ec 'for tool in nft ip bridge; do mount --bind /bin/false $(command -v $tool); done
		kubectl-nodeport collect --local -o `+dir+`/local'`)
	must(t, "", "cd "+dir+"; cp -r tools netlink; rm -r netlink/nodes/node-3; "+
		"mv local/nodes/node-3 netlink/nodes; test -s netlink/nodes/node-3/nft-ruleset.json")
	if manifest := readFile(t, dir, "local/manifest.json"); strings.Count(manifest, "over netlink") != 8 {
		t.Fatalf("not everything was read over netlink:\n%s", manifest)
	}
	load := func(name string) *diag.Snapshot {
		s, err := diag.Load(t.Context(), diag.Input{Path: dir + "/" + name})
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	return load("tools"), load("netlink")
}

func trace(t *testing.T, s *diag.Snapshot, options diag.TraceOptions) *report.Trace {
	result, err := diag.Trace(t.Context(), s, options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func compareReadings(t *testing.T) {
	byTools, byNetlink := bothReadings(t)
	var targets []string
	for _, port := range []int{22, 80, 6999, 7000, 7010, 7011, 7100, 7200, 7300, 7301, 7302, 7303, 7304, 7305, 10250, 10256, 30080, 30081} {
		targets = append(targets, fmt.Sprint("node-3:", port))
	}
	clusterIP := must(t, "", "kubectl get -n acme service/storefront -o jsonpath={.spec.clusterIP}")
	clients := []string{
		"external:192.168.77.1", "external:192.168.77.70", "external:192.168.77.200",
		"node:node-1", "node:node-3", "pod:acme/storefront-1",
	}
	seen := map[string]int{}
	for _, to := range append(targets, "node-1:30080", "203.0.113.80:80", clusterIP+":80", clusterIP+":81") {
		for _, from := range clients {
			for _, protocol := range []string{"tcp", "udp"} {
				options := diag.TraceOptions{To: to, From: from, Protocol: protocol}
				want, got := trace(t, byTools, options), trace(t, byNetlink, options)
				if diff := cmp.Diff([]any{want.Outcomes, want.Backends}, []any{got.Outcomes, got.Backends}); diff != "" {
					t.Errorf("%+v (-nft +netlink):\n%s", options, diff)
				}
				seen[fmt.Sprintf("%+v", want.Outcomes)]++
			}
		}
	}
	if t.Log(seen); len(seen) < 3 {
		t.Error("the probes hardly differ, so their agreement proves little")
	}
	var opaque [2]int
	for i, s := range []*diag.Snapshot{byTools, byNetlink} {
		result, err := diag.Check(t.Context(), s, diag.CheckOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for _, input := range result.Inputs {
			opaque[i] += input.OpaqueRules
		}
	}
	if opaque[1] > opaque[0] {
		t.Errorf("%d rules are opaque over netlink, and only %d through nft", opaque[1], opaque[0])
	}
}

func plantTable(t *testing.T, body string) {
	plant(t, "node-3", "nft -f - <<'END'\ntable inet own {\n"+body+"\n}\nEND", "nft delete table inet own")
}

func TestNetlinkAgreesWithNFT(t *testing.T) {
	t.Run("kube-proxy", compareReadings)
	t.Run("own rules", func(t *testing.T) {
		plantTable(t, `
			set near { type ipv4_addr; flags interval; elements = { 192.168.77.64/26, 192.168.77.128-192.168.77.199 } }
			set pairs { type ipv4_addr . inet_service; flags interval; elements = { 10.244.0.0/16 . 7301-7302 } }
			chain input {
				type filter hook input priority -5
				ip saddr @near tcp dport 7300 drop
				ip saddr . tcp dport @pairs reject with icmp type host-prohibited
				ip saddr 192.168.77.1 ip daddr 192.168.77.13 udp dport != 7303 udp dport 7300-7304 drop
				iifname "flan*" ip saddr 10.244.0.0/16 tcp dport 7303 drop
				tcp dport 7304 ct mark set 7
				ct mark 7 meta mark set meta mark | 0x10
				meta mark & 0x10 != 0 tcp flags syn drop
				ct original ip daddr 192.168.77.13 th dport 7305 drop
			}`)
		compareReadings(t)
	})
	t.Run("what it cannot read is unknown", func(t *testing.T) {
		plantTable(t, "chain input { type filter hook input priority 0; tcp dport 22 socket transparent 1 drop; }")
		_, byNetlink := bothReadings(t)
		if got := trace(t, byNetlink, diag.TraceOptions{To: "node-3:22"}).Outcomes; got.Unknown != 1 {
			t.Errorf("port 22: %+v, want unknown", got)
		}
		if got := trace(t, byNetlink, diag.TraceOptions{To: "node-3:30080"}).Outcomes; got.OK != 1 {
			t.Errorf("the node port: %+v, want ok", got)
		}
	})
	t.Run("firewalld", func(t *testing.T) {
		plant(t, "node-3", ". "+script("firewalld.sh")+"; . "+script("start-firewalld.sh"),
			"kill -KILL $(cat /run/firewalld.pid /run/dbus.pid); nft delete table inet firewalld; rm /etc/firewalld/firewalld.conf")
		eventually(t, "node-3", "firewall-cmd --state")
		compareReadings(t)
		check(t, byPod...).expect(t, 1, "firewalld-blocks", "nodes/node-3/firewalld.txt", "nodes/node-3/ip-addr.json")
		wantBootConfiguration(t, "", byPod...)
	})
}
