//go:build lab && linux

package cluster

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const noCanary = `test -z "$(kubectl get services,pods -A -l kubectl-nodeport/canary -o name)"`

var canary = []string{"check", "--canary", "--canary-image=lab.test/busybox:1"}

// addLaptop makes a host "laptop", at 192.168.88.2, with the nodes' gateway as its router.
func addLaptop(t *testing.T) {
	cmd := command("", "sleep", "3600")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	nodes["laptop"] = cmd.Process.Pid
	t.Cleanup(func() {
		delete(nodes, "laptop")
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	plant(t, "", fmt.Sprintf(`ip link add laptop up type veth peer name eth0 netns %d
		ip addr add 192.168.88.1/24 dev laptop; ip route add 203.0.113.80 via 192.168.77.11
		sysctl -qw net.ipv4.ip_forward=1`, cmd.Process.Pid),
		"sysctl -qw net.ipv4.ip_forward=0; ip route del 203.0.113.80; ip link del laptop")
	must(t, "laptop", "ip addr add 192.168.88.2/24 dev eth0; ip link set eth0 up; ip route add default via 192.168.88.1")
}

// meanwhile runs the plugin, and calls act once it has said that on stderr.
func meanwhile(t *testing.T, node string, args []string, says string, act func(*os.Process)) result {
	var stdout, stderr bytes.Buffer
	cmd := command(node, append([]string{"kubectl", "nodeport"}, args...)...)
	cmd.Stdout = &stdout
	pipe, err := cmd.StderrPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("kubectl does not start: ", err)
	}
	for lines := bufio.NewScanner(io.TeeReader(pipe, &stderr)); lines.Scan(); {
		if act != nil && strings.Contains(lines.Text(), says) {
			act(cmd.Process)
			act = nil
		}
	}
	if _ = cmd.Wait(); act != nil {
		t.Errorf("it never said %q\n%s", says, &stderr)
	}
	t.Log(stderr.String())
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func TestGate(t *testing.T) {
	addLaptop(t)
	gate := slices.Concat(canary, []string{"--probe", "--expect-nodes=3", "-o", "junit"})
	run := func(t *testing.T, more ...string) result {
		defer must(t, "", noCanary)
		r := nodeport(t, "laptop", slices.Concat(gate, more)...)
		t.Log(r.stderr, r.stdout)
		return r
	}

	t.Run("passes once kube-proxy runs", func(t *testing.T) {
		must(t, "", `kubectl get pods -n kube-system -o json >proxies.json; kubectl delete -f proxies.json --grace-period=1`)
		meanwhile(t, "laptop", append(slices.Clip(gate), "--wait=90s"), "are not all in the input", func(*os.Process) {
			must(t, "", "kubectl create -f proxies.json")
		}).expect(t, 0, `failures="0" errors="0"`, "default/nodeport-canary-", "Real connections from 192.168.88.2")
		must(t, "", noCanary)
		if err := awaitHealth(); err != nil {
			t.Fatal(err)
		}
	})
	t.Run("names a broken node", func(t *testing.T) {
		plant(t, "node-2", "iptables-nft -P FORWARD DROP", "iptables-nft -P FORWARD ACCEPT")
		saved := filepath.Join(t.TempDir(), "last")
		r := run(t, "--wait=1s", "--save", saved).expect(t, 1, "Gave up", `classname="findings.forward-drop" name="node-2 `)
		if strings.Contains(r.stdout, "outside-the-nodes") || strings.Contains(r.stdout, "model-wrong") {
			t.Error("the probes contradict the model")
		}
		check(t, "-f", saved).expect(t, 1, "forward-drop", "nodeport-canary-")
	})
	t.Run("blames the router", func(t *testing.T) {
		const rule = " FORWARD -i laptop -p tcp --dport 30000:32767 -j DROP"
		plant(t, "", "iptables-nft -A"+rule, "iptables-nft -D"+rule)
		run(t).expect(t, 1, "findings.outside-the-nodes", "Allow TCP port 30080 from 192.168.88.2.")
	})
	t.Run("admits that the model is wrong", func(t *testing.T) {
		// The router hides the laptop, which the node would drop.
		const nat, drop = " POSTROUTING -t nat -s 192.168.88.2 -j MASQUERADE", " PREROUTING -t raw -s 192.168.88.2 -j DROP"
		plant(t, "", "iptables-nft -A"+nat, "iptables-nft -D"+nat)
		plant(t, "node-1", "iptables-nft -A"+drop, "iptables-nft -D"+drop)
		nodeport(t, "laptop", "check", "--probe").expect(t, 1, "the model is wrong")
		nodeport(t, "laptop", "check", "--probe", "--from=external:192.168.77.1").expect(t, 0)
	})
}

func TestCanary(t *testing.T) {
	t.Run("a failed pull is no network fault", func(t *testing.T) {
		// The nodes have no resolver, and no route out of the lab.
		nodeport(t, "", "check", "--canary", "--canary-image=lab.test/missing:1").expect(t, 2, "image lab.test/missing:1 cannot be pulled")
		must(t, "", noCanary)
	})
	t.Run("Ctrl-C removes it", func(t *testing.T) {
		meanwhile(t, "", slices.Concat(canary, []string{"--wait=90s", "--expect-nodes=4"}), "3 of the 4 expected", func(p *os.Process) {
			if _, err := sh("", noCanary); err == nil {
				t.Error("there is no canary")
			}
			_ = p.Signal(os.Interrupt)
		}).expect(t, 130)
		must(t, "", noCanary)
	})
	t.Run("the Job's account may run the Job's command, and sweeps up", func(t *testing.T) {
		addEssentials(t)
		const job = ` -f "$REPOSITORY/docs/ci/job.yaml"`
		plant(t, "", "kubectl apply --warnings-as-errors"+job, "kubectl delete --wait=false"+job)
		must(t, "", `kubectl create -n nodeport-check service nodeport killed --tcp=80
			kubectl label -n nodeport-check service killed app.kubernetes.io/managed-by=kubectl-nodeport \
				kubectl-nodeport/canary=killed kubectl-nodeport/expires=1`)
		args := must(t, "", `kubectl get job -n nodeport-check nodeport-check -o 'jsonpath={.spec.template.spec.containers[0].args[*]}'`)
		token := strings.TrimSpace(must(t, "", "kubectl create token -n nodeport-check nodeport-check"))
		nodeport(t, "", append(strings.Fields(args), canary[2], "--wait=1m", "--token", token)...).
			expect(t, 0, "nodeport-check/nodeport-canary-")
		must(t, "", noCanary)
	})
}

func TestCompletionThroughKubectl(t *testing.T) {
	plant(t, "", "ln -s kubectl-nodeport bin/kubectl_complete-nodeport", "rm bin/kubectl_complete-nodeport")
	for typed, want := range map[string]string{
		"check acme/":        "acme/storefront\n:4\n",
		"check -n acme ''":   "storefront\n:4\n",
		"check --node node-": "node-1\nnode-2\nnode-3\n:4\n",
	} {
		if got := must(t, "", "kubectl __complete nodeport "+typed+" 2>/dev/null"); got != want {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
}
