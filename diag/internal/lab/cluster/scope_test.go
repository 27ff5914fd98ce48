//go:build lab && linux

package cluster

import (
	"encoding/xml"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Real connections to what testdata/essentials.yaml runs. The first is made by a pod of node-1, and the second by node-1.
const (
	askDNS      = "kubectl exec -n acme storefront-1 -- busybox timeout 1 busybox nslookup -type=a lab.test 10.96.0.10 | grep -q 192.0.2.1"
	callWebhook = "timeout 1 busybox wget -O /dev/null http://10.96.0.20:443/ 2>&1 | grep -q 404"
)

// listRules has the command that shows kube-proxy's rules on each node.
var listRules = map[string]string{"node-1": "iptables-nft-save", "node-2": "iptables-legacy-save", "node-3": "nft list table ip kube-proxy"}

// awaitEndpoints waits until every kube-proxy has that many endpoints on a port.
func awaitEndpoints(t *testing.T, port, count int) {
	t.Helper()
	for node, list := range listRules {
		eventually(t, node, fmt.Sprintf(`test $(%s | grep -ci 'dnat.*:%d\b') = %d`, list, port, count))
	}
}

// masqueradePods does as flannel does. Without it pods cannot reach the API server, which has no route back to them.
func masqueradePods(t *testing.T) {
	const rule = " POSTROUTING -t nat -s 10.244.0.0/16 ! -d 10.244.0.0/16 -j MASQUERADE"
	for node, tool := range map[string]string{"node-1": "iptables-nft", "node-2": "iptables-legacy", "node-3": "iptables-nft"} {
		plant(t, node, tool+" -A"+rule, tool+" -D"+rule)
	}
}

// addEssentials gives the cluster DNS and a webhook, and calls node-1 its control plane.
func addEssentials(t *testing.T) {
	masqueradePods(t)
	must(t, "node-2", "ctr -n k8s.io images import dns.tar")
	const label = "kubectl label node node-1 node-role.kubernetes.io/control-plane"
	plant(t, "", label+"=", label+"-")
	t.Cleanup(func() {
		awaitEndpoints(t, 53, 0)
		awaitEndpoints(t, 8443, 0)
	})
	plant(t, "", "kubectl create -f "+script("essentials.yaml"), "kubectl delete -f "+script("essentials.yaml"))
	awaitEndpoints(t, 53, 2)
	awaitEndpoints(t, 8443, 1)
}

// documentedGate returns the arguments of the first command in docs/ci.md.
func documentedGate(t *testing.T) []string {
	page := readFile(t, os.Getenv("REPOSITORY"), "docs/ci.md")
	match := regexp.MustCompile(`(?m)^kubectl nodeport (check .*) > nodeport\.xml$`).FindStringSubmatch(page)
	if match == nil {
		t.Fatal("docs/ci.md shows no gate")
	}
	return strings.Fields(match[1])
}

// failedFindings returns "ID: summary" for each finding that fails in a JUnit report.
func (r result) failedFindings(t *testing.T) (failed []string) {
	var junit struct {
		Cases []struct {
			Class   string    `xml:"classname,attr"`
			Name    string    `xml:"name,attr"`
			Failure *struct{} `xml:"failure"`
		} `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal([]byte(r.stdout), &junit); err != nil {
		t.Fatal(err)
	}
	for _, c := range junit.Cases {
		id, isFinding := strings.CutPrefix(c.Class, "findings.")
		if isFinding && c.Failure != nil {
			failed = append(failed, id+": "+c.Name)
		}
	}
	return failed
}

func TestTheDocumentedGate(t *testing.T) {
	addLaptop(t)
	addEssentials(t)
	t.Cleanup(func() { must(t, "", "rm -f bundle.tar.gz") })
	gate := append(documentedGate(t), "--canary-image=lab.test/busybox:1")
	// wantOnly runs the gate, without its minutes of waiting, and expects one finding that matches the pattern.
	wantOnly := func(t *testing.T, pattern string) {
		t.Helper()
		r := nodeport(t, "laptop", slices.Concat(gate, []string{"--wait=1s"})...).expect(t, 1)
		failed := r.failedFindings(t)
		if len(failed) != 1 || !regexp.MustCompile(pattern).MatchString(failed[0]) {
			t.Errorf("got %q, want only %s\n%s", failed, pattern, r.stdout)
		}
	}

	t.Run("passes a sound cluster", func(t *testing.T) {
		eventually(t, "", askDNS)
		eventually(t, "node-1", callWebhook)
		nodeport(t, "laptop", slices.Concat(gate, []string{"--wait=20s"})...).
			expect(t, 0, `failures="0" errors="0"`, "kube-system/kube-dns", "default/kubernetes", "acme/webhook", "pod to pod")
	})
	t.Run("fails DNS with no endpoints", func(t *testing.T) {
		const label = "kubectl label pod -n kube-system dns k8s-app"
		t.Cleanup(func() { awaitEndpoints(t, 53, 2) })
		plant(t, "", label+"-", label+"=kube-dns")
		awaitEndpoints(t, 53, 0)
		must(t, "", "! "+askDNS)
		wantOnly(t, "^no-endpoints: .*kube-system/kube-dns")
	})
	t.Run("fails a blocked webhook", func(t *testing.T) {
		const rule = " OUTPUT -p tcp --dport 8443 -j DROP"
		plant(t, "node-1", "iptables-nft -I"+rule, "iptables-nft -D"+rule)
		must(t, "node-1", "! "+callWebhook)
		wantOnly(t, "^rule-blocks: .*node-1")
	})
	t.Run("fails a closed tunnel", func(t *testing.T) {
		const rule = " INPUT -p udp --dport 8472 -j DROP"
		plant(t, "node-2", "iptables-legacy -I"+rule, "iptables-legacy -D"+rule)
		must(t, "", "! "+askDNS)
		wantOnly(t, "^overlay-blocked: .*node-2")
	})
}
