//go:build lab && linux

package cluster

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var record = flag.Bool("record", false, "rewrite the sample bundle of the current format version")

const noCollectors = `test -z "$(kubectl get pods -A -l app.kubernetes.io/managed-by=kubectl-nodeport -o name)"`

func TestHealthyClusterPasses(t *testing.T) {
	for name, way := range map[string][]string{"auto": nil, "exec": byExec, "pod": byPod, "ssh": bySSH} {
		t.Run(name, func(t *testing.T) {
			r := check(t, way...).expect(t, 0)
			r.expectFindings(t, noMasquerading)
			if r.stderr != "" {
				t.Error(r.stderr)
			}
		})
	}
	nodeport(t, "", "trace", "node-3:30080", "--from", "me").expect(t, 0, "This machine is 192.168.77.1.")
}

func TestTheWarningOfMasqueradingIsTrue(t *testing.T) {
	// The API server answers plain HTTP with status 400.
	callAPI := func(pod string) string {
		return "kubectl exec -n acme " + pod + " -- busybox timeout 1 busybox wget -O /dev/null http://10.96.0.1:443/ 2>&1 | grep -q 400"
	}
	pods := []string{"storefront-1", "storefront-2"}
	for _, pod := range pods {
		if _, err := sh("", callAPI(pod)); err == nil {
			t.Errorf("%s reaches the API Service", pod)
		}
	}
	masqueradePods(t)
	for _, pod := range pods {
		eventually(t, "", callAPI(pod))
	}
	check(t, byExec...).expect(t, 0).expectFindings(t)
}

func TestEveryWayFindsAForwardDrop(t *testing.T) {
	plant(t, "node-2", "iptables-nft -P FORWARD DROP", "iptables-nft -P FORWARD ACCEPT")
	if _, err := sh("", probe("192.168.77.12")); err == nil {
		t.Fatal("real connections still work")
	}
	rules := func() (all string) {
		for _, node := range []string{"node-1", "node-2", "node-3"} {
			all += must(t, node, `{ nft -s list ruleset; iptables-legacy-save; ip6tables-legacy-save; ipset save; } 2>&1 |
				sed '/^#/d; s/\[.*\]//'`)
		}
		return all
	}
	before, dir := rules(), t.TempDir()
	want := check(t, byExec...).expect(t, 1).expectFindings(t, "error forward-drop [node-2] [acme/storefront]", noMasquerading)
	same := func(t *testing.T, r result) {
		t.Helper()
		if got := r.expect(t, 1).findings(); got != want {
			t.Errorf("findings:\n%swant:\n%s", got, want)
		}
	}
	noSecret := func(t *testing.T, archive string) {
		t.Helper()
		if all := must(t, "", "tar -xzOf "+archive); strings.Contains(all, "planted-secret") || !strings.Contains(all, "storefront") {
			t.Errorf("%s has the secret, or lacks the objects", archive)
		}
	}
	for name, way := range map[string][]string{"exec": byExec, "pod": byPod, "ssh": bySSH} {
		t.Run(name, func(t *testing.T) {
			saved := filepath.Join(dir, name+".tar.gz")
			live := check(t, slices.Concat(way, []string{"--save", saved})...)
			same(t, live)
			if diff := cmp.Diff(live.stdout, check(t, "-f", saved).stdout); diff != "" {
				t.Errorf("live and offline differ:\n%s", diff)
			}
			noSecret(t, saved)
			must(t, "", noCollectors)
		})
	}
	t.Run("local", func(t *testing.T) {
		inputs := []string{"-f", dir + "/api"}
		nodeport(t, "", "collect", "--api-only", "--kubeconfig=reader.kubeconfig", "-o", dir+"/api").expect(t, 0)
		for node := range nodes {
			nodeport(t, node, "collect", "--local", "--kubeconfig=/dev/null", "-o", dir+"/"+node).expect(t, 0)
			inputs = append(inputs, "-f", dir+"/"+node)
		}
		same(t, check(t, inputs...))
	})
	t.Run("script", func(t *testing.T) {
		var inputs []string
		for node := range nodes {
			saved := dir + "/" + node + ".tar.gz"
			must(t, node, "kubectl nodeport collect --print-script | sh -s "+saved)
			noSecret(t, saved)
			inputs = append(inputs, "-f", saved)
		}
		same(t, check(t, inputs...))
	})
	t.Run("masked", func(t *testing.T) {
		nodeport(t, "", "collect", "--mask", "-o", dir+"/masked.tgz").expect(t, 0)
		all := must(t, "", "tar -xzvOf "+dir+"/masked.tgz")
		for _, private := range []string{"acme", "storefront", "203.0.113.80"} {
			if i := strings.Index(all, private); i >= 0 {
				t.Errorf("the masked bundle has %.200q", all[max(i-100, 0):])
			}
		}
		// The masked nodes are told by their rules: only node-1 has kube-proxy's in iptables-nft.
		must(t, "", "mkdir "+dir+"/masked; tar -xzf "+dir+"/masked.tgz -C "+dir+"/masked")
		nodeWith := func(text, file string) string {
			path := must(t, "", "cd "+dir+"/masked; grep -rl --include="+file+" '"+text+"'")
			return filepath.Base(filepath.Dir(path))
		}
		first, second := nodeWith("KUBE-SERVICES", "iptables-nft-save.txt"), nodeWith(":FORWARD DROP", "iptables-nft-save.txt")
		check(t, "-f", dir+"/masked.tgz").expect(t, 1).expectFindings(t,
			"error forward-drop ["+second+"] ", "warning masquerade-missing ["+first+" "+second+"] [default/kubernetes] ")
	})
	if diff := cmp.Diff(before, rules()); diff != "" {
		t.Errorf("collection changed the rules:\n%s", diff)
	}
	if *record {
		for _, way := range []string{"exec", "pod"} {
			sample := fmt.Sprintf("$REPOSITORY/testdata/bundles/v%d-%s.tar.gz", bundle.Version, way)
			must(t, "", fmt.Sprintf(`install -D -m 644 %s/%s.tar.gz "%s"`, dir, way, sample))
		}
	}
}

// Without ip, exec has less to go by than the other ways. A reply takes the
// tunnel only if the tunnel's own address is known.
func TestExecFollowsRepliesThroughTheTunnel(t *testing.T) {
	const rule = " INPUT -p udp --dport 8472 -j DROP"
	plant(t, "node-1", "iptables-nft -I"+rule, "iptables-nft -D"+rule)
	reachability := func(way []string) []report.Reachability {
		var parsed report.Check
		if err := json.Unmarshal([]byte(check(t, way...).expect(t, 1, "overlay-blocked").stdout), &parsed); err != nil {
			t.Fatal(err)
		}
		return parsed.Reachability
	}
	if diff := cmp.Diff(reachability(bySSH), reachability(byExec)); diff != "" {
		t.Errorf("-ssh +exec:\n%s", diff)
	}
}

func TestAWrongTargetPort(t *testing.T) {
	plant(t, "", "kubectl expose -n acme pod/storefront-1 --name wrong --type NodePort --port 81 --target-port 8081",
		"kubectl delete -n acme service/wrong")
	eventually(t, "node-1", "iptables-nft-save | grep -q DNAT.*:8081")
	eventually(t, "node-2", "iptables-legacy-save | grep -q DNAT.*:8081")
	eventually(t, "node-3", "nft list ruleset | grep -q dnat.*:8081")
	t.Run("is seen from inside the host", func(t *testing.T) {
		for _, way := range [][]string{byPod, bySSH} {
			check(t, way...).expect(t, 1, `"target-port-closed"`, "pod-sockets.txt")
		}
	})
	t.Run("is doubted by a plain check", func(t *testing.T) {
		r := nodeport(t, "", "check").expect(t, 0, "target-port-closed")
		lines := strings.Split(r.stdout, "\n")
		head := strings.Join(lines[:min(len(lines), 10)], "\n")
		if !strings.Contains(head, "8081") || strings.Contains(head, "Works everywhere") {
			t.Errorf("the first lines do not name the doubt:\n%s", r.stdout)
		}
	})
	t.Run("is found with consent", func(t *testing.T) {
		dir := t.TempDir() + "/bundle"
		check(t, "--yes", "--image=lab.test/busybox:1", "--save", dir).expect(t, 1).
			expectFindings(t, "error target-port-closed [node-1 node-2] [acme/wrong]", noMasquerading)
		got := must(t, "", "cd "+dir+"; ls nodes/*/pod-sockets.txt")
		if got != "nodes/node-1/pod-sockets.txt\nnodes/node-2/pod-sockets.txt\n" {
			t.Errorf("pods should have read just the backends' nodes:\n%s", got)
		}
		must(t, "", noCollectors)
	})
}

func TestAStrictCheckLooksCloser(t *testing.T) {
	check(t, "--strict").expect(t, 3, `"unseen"`)
	check(t, "--strict", "--yes", "--image=lab.test/busybox:1").expect(t, 0)
	must(t, "", noCollectors)
}

func TestInClusterConfiguration(t *testing.T) {
	plant(t, "", ". "+script("in-cluster.sh"), "kubectl delete --wait=false -f in-cluster.yaml")
	const pod = " -n acme pod/in-cluster"
	eventually(t, "", "kubectl get"+pod+" -o jsonpath={.status.phase} | grep -E 'Succeeded|Failed'")
	logs := must(t, "", "kubectl logs"+pod)
	phase := must(t, "", "kubectl get"+pod+" -o jsonpath={.status.phase}")
	if phase != "Succeeded" || !strings.Contains(logs, "acme/storefront") {
		t.Errorf("%s:\n%s", phase, logs)
	}
}

func TestRefusalsSayWhatIsMissing(t *testing.T) {
	for _, tc := range []struct {
		args    string
		status  int
		phrases []string
	}{
		{"--kubeconfig=reader.kubeconfig", 3, []string{
			"permission to create pods/exec in namespace kube-system", "--via ssh", "permission to create pods in",
		}},
		{"--kubeconfig=reader.kubeconfig --api-only", 3, []string{"incomplete-input"}},
		{"--kubeconfig=tenant.kubeconfig", 2, []string{"nothing can be listed"}},
		{"--kubeconfig=tenant.kubeconfig -n acme", 3, []string{"listed only in namespace acme", "acme/storefront"}},
		{"--kubeconfig=tenant.kubeconfig acme/storefront", 3, []string{"only in namespace acme", "in which to exec, cannot be listed"}},
		{"--via=pod", 3, []string{"--yes allows"}},
		{"--via=pod --yes --pod-namespace=guarded", 3, []string{"Pod Security", "--via exec"}},
		{"--via=pod --yes --image=127.0.0.1:1/absent:1", 3, []string{"--image names another"}},
		{"--via=pod --yes --dry-run", 0, []string{"node-2: in a temporary pod", "privileged: true", "iptables-legacy-save"}},
		{"--node=node-9", 2, []string{`no node "node-9"`}},
	} {
		t.Run(tc.args, func(t *testing.T) {
			r := check(t, strings.Fields(tc.args)...).expect(t, tc.status, tc.phrases...)
			if r.status == 3 && r.stderr != "" {
				t.Errorf("the report names the gaps, and so does stderr:\n%s", r.stderr)
			}
			must(t, "", noCollectors)
		})
	}
}

func TestNodeFlagAddsOnlyTheBackendsNodes(t *testing.T) {
	dir := t.TempDir() + "/bundle"
	check(t, "--node", "node-1", "--save", dir).expect(t, 0)
	if got := must(t, "", "ls "+dir+"/nodes"); got != "node-1\nnode-2\n" {
		t.Errorf("collected:\n%s", got)
	}
}

func TestSSHNeedsNoAPIServer(t *testing.T) {
	check(t, slices.Concat(bySSH, []string{"--server=https://127.0.0.1:1", "--node=node-1,node-2,node-3"})...).
		expect(t, 3, "there are no API objects", "nodes/node-3/nft-ruleset.txt", "acme/storefront")
}

// hang stops a node's kubelet until the test is over.
func hang(t *testing.T, node string) {
	plant(t, node, "kill -STOP $(cat /run/kubelet.pid)", "kill -CONT $(cat /run/kubelet.pid)")
}

func TestHungNodeCostsOnlyItself(t *testing.T) {
	hang(t, "node-3")
	r := check(t, slices.Concat(byExec, []string{"--node-timeout=8s"})...)
	r.expect(t, 3, "the node does not answer within 8s", "nodes/node-1/iptables-nft-save.txt", "nodes/node-2/iptables-legacy-save.txt")
}

// interrupt signals a collection by pods while it waits for node-3's.
func interrupt(t *testing.T, signal os.Signal, args ...string) int {
	hang(t, "node-3")
	cmd := command("", slices.Concat([]string{"kubectl", "nodeport", "collect"}, byPod, args)...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "", "kubectl get pods -n kubectl-nodeport -o wide | grep -q node-3")
	if err := cmd.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait() // the status says it
	return cmd.ProcessState.ExitCode()
}

func TestInterruptLeavesNoPodAndKeepsWhatItHas(t *testing.T) {
	saved := t.TempDir() + "/partial.tar.gz"
	if status := interrupt(t, os.Interrupt, "-o", saved); status != 130 {
		t.Errorf("exit status %d, want 130", status)
	}
	must(t, "", noCollectors)
	check(t, "-f", saved).expect(t, 3, "the collection is partial: it was interrupted")
}

func TestPodsOfAKilledRunExpireAndAreSwept(t *testing.T) {
	t.Run("kill", func(t *testing.T) { interrupt(t, syscall.SIGKILL, "--node-timeout=10s", "-o", t.TempDir()+"/never") })
	eventually(t, "", "! kubectl get pods -n kubectl-nodeport | grep -E 'Running|Pending|Creating'")
	check(t, byExec...).expect(t, 0, "an earlier run left a pod behind")
	check(t, byPod...).expect(t, 0)
	must(t, "", noCollectors)
}

func TestLargeDumpArrivesWholeThroughExec(t *testing.T) {
	const rules = 110_000
	for _, node := range []string{"node-1", "node-3"} { // with a shell, and without
		plant(t, node, fmt.Sprintf(`{ echo '*raw'; echo ':BULK -'; seq -f '-A BULK -m comment --comment %%0250g' %d; echo COMMIT; } |
			iptables-legacy-restore`, rules),
			"iptables-legacy -t raw -F BULK; iptables-legacy -t raw -X BULK")
	}
	dir := t.TempDir() + "/bundle"
	nodeport(t, "", slices.Concat([]string{"collect", "-o", dir}, byExec)...).expect(t, 0)
	for _, node := range []string{"node-1", "node-3"} {
		dump := readFile(t, dir, "nodes", node, "iptables-legacy-save.txt")
		got := strings.Count(dump, "\n-A BULK")
		if len(dump) < 30e6 || got != rules || !strings.Contains(dump[len(dump)-80:], "COMMIT\n# Completed") {
			t.Errorf("%s: %d bytes and %d rules, want 30 MB and %d", node, len(dump), got, rules)
		}
	}
}

func BenchmarkCheckByExec(b *testing.B) {
	for b.Loop() {
		check(b, byExec...).expect(b, 0)
	}
}
