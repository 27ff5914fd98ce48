//go:build lab && linux

package proxy

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// The recording, and the node of it on which kube-proxy is real.
const (
	recording   = "../../../../testdata/recorded/dual-stack-healthy.tar.gz"
	node        = "pool-m9q4"
	clusterCIDR = "10.244.0.0/16,fde1:95ae:244::/56"
)

var nodeAddrs = []string{"172.31.16.152", "fde1:95ae:1::98"}

type object = map[string]any

// TestMain runs the tests again in new namespaces, so that no packet can leave and no process outlives them.
func TestMain(m *testing.M) {
	flag.Parse()
	if os.Getenv("LAB_SEALED") != "" {
		os.Exit(m.Run())
	}
	if os.Getenv("LAB_BIN") == "" || os.Geteuid() != 0 {
		log.Fatal(`the lab needs root, and: eval "$(.ci/lab-tools)"`)
	}
	cmd := exec.Command(os.Args[0], os.Args[1:]...)
	cmd.Env = append(os.Environ(), "LAB_SEALED=1", "PATH=/usr/sbin:/usr/bin:/sbin:/bin")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID}
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sh(t *testing.T, script string, args ...string) {
	t.Helper()
	if out, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func writeList(t *testing.T, file string, items []object) {
	t.Helper()
	text, err := json.Marshal(object{"apiVersion": "v1", "kind": "List", "items": items})
	must(t, err)
	must(t, os.WriteFile(file, text, 0o600))
}

// unpack returns a folder with the recording, and its objects.
func unpack(t *testing.T) (dir string, items []object) {
	dir = t.TempDir()
	sh(t, `tar -xzf "$1" -C "$2"`, recording, dir)
	text, err := os.ReadFile(filepath.Join(dir, "cluster.json"))
	must(t, err)
	var list struct{ Items []object }
	must(t, json.Unmarshal(text, &list))
	return dir, list.Items
}

// addCard gives this namespace the node's addresses.
func addCard(t *testing.T) {
	sh(t, `ip link set lo up; ip link add eth0 up type bridge
		ip addr add "$1/24" dev eth0; ip addr add "$2/64" dev eth0 nodad`, nodeAddrs...)
}

// serve answers kube-proxy's lists. Its watches stay silent.
func serve(items []object) http.HandlerFunc {
	lists := map[string][2]string{
		"services": {"v1", "Service"}, "nodes": {"v1", "Node"},
		"endpointslices": {"discovery.k8s.io/v1", "EndpointSlice"}, "servicecidrs": {"networking.k8s.io/v1", "ServiceCIDR"},
	}
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		list, known := lists[path.Base(r.URL.Path)]
		switch {
		case !known:
			http.NotFound(w, r)
		case r.URL.Query().Has("watch"):
			<-r.Context().Done()
		default:
			found := []object{}
			for _, item := range items {
				isOtherNode := item["kind"] == "Node" && item["metadata"].(object)["name"] != node
				if item["kind"] == list[1] && !isOtherNode {
					found = append(found, item)
				}
			}
			_ = json.NewEncoder(w).Encode(object{"apiVersion": list[0], "kind": list[1] + "List", "items": found})
		}
	}
}

const kubeconfig = `{apiVersion: v1, kind: Config, current-context: lab,
  clusters: [{name: lab, cluster: {server: %q}}], contexts: [{name: lab, context: {cluster: lab}}]}`

// runProxy runs the real kube-proxy until it has written its rules in both families.
func runProxy(t *testing.T, items []object, flags ...string) {
	server := httptest.NewServer(serve(items))
	defer server.Close()
	config := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(config, fmt.Appendf(nil, kubeconfig, server.URL), 0o600))
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	flags = append(flags, "--kubeconfig="+config, "--hostname-override="+node, "--cluster-cidr="+clusterCIDR, "-v=2",
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0")
	cmd := exec.CommandContext(ctx, filepath.Join(os.Getenv("LAB_BIN"), "kube-proxy"), flags...)
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	defer func() {
		stop()
		_ = cmd.Wait() // it reports the kill
	}()
	var logged strings.Builder
	synced := map[bool]bool{}
	for lines := bufio.NewScanner(stderr); len(synced) < 2; {
		if !lines.Scan() {
			t.Fatalf("kube-proxy wrote no rules:\n%s", &logged)
		}
		fmt.Fprintln(&logged, lines.Text())
		if strings.Contains(lines.Text(), "SyncProxyRules complete") {
			synced[strings.Contains(lines.Text(), "IPv6")] = true
		}
	}
}

// record returns a folder with the recorded cluster, these objects, and the rules that the real kube-proxy writes for them.
func record(t *testing.T, items []object, flags ...string) string {
	runProxy(t, items, flags...)
	dir, _ := unpack(t)
	writeList(t, filepath.Join(dir, "cluster.json"), items)
	sh(t, `cd "$1"; rm ss.txt *tables*
		for program in iptables-nft-save ip6tables-nft-save iptables-legacy-save ip6tables-legacy-save; do $program >$program.txt; done
		nft list ruleset >nft-ruleset.txt`, filepath.Join(dir, "nodes", node))
	return dir
}
