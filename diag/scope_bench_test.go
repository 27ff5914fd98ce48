//go:build unix

package diag

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/synth"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// essentialServices are in kube-system. Each has one pod, on the node whose number is its index.
var essentialServices = []struct {
	name      string
	port      int
	protocols []string
}{
	{"kube-dns", 53, []string{"UDP", "TCP"}},
	{"guard", 443, []string{"TCP"}},
}

// withEssentials returns a cluster's files with DNS, a webhook, and the last node as the control plane.
// It needs nodes that each have a /24 with fewer than 198 pods.
func withEssentials(b *testing.B, c synth.Cluster) fstest.MapFS {
	var objects, rules strings.Builder
	objects.WriteString(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard},
  webhooks: [{name: guard.example.org, clientConfig: {service: {namespace: kube-system, name: guard, port: 443}}}]}`)
	for i, s := range essentialServices {
		clusterIP, podIP := fmt.Sprint("10.96.0.", 2+i), fmt.Sprintf("10.128.%d.200", i)
		var ports []string
		for _, protocol := range s.protocols {
			name := strings.ToLower(protocol)
			ports = append(ports, fmt.Sprintf("{name: %s, protocol: %s, port: %d}", name, protocol, s.port))
			match := fmt.Sprintf("-A KUBE-SERVICES -d %s/32 -p %s -m %[2]s --dport %d", clusterIP, name, s.port)
			fmt.Fprintf(&rules, "%s ! -s 10.128.0.0/9 -j KUBE-MARK-MASQ\n", match)
			fmt.Fprintf(&rules, "%s -s %s/32 -j KUBE-MARK-MASQ\n", match, podIP)
			fmt.Fprintf(&rules, "%s -j DNAT --to-destination %s:%d\n", match, podIP, s.port)
		}
		fmt.Fprintf(&objects, `
---
{apiVersion: v1, kind: Service, metadata: {name: %[1]s, namespace: kube-system},
  spec: {clusterIP: %[2]s, selector: {app: %[1]s}, ports: [%[3]s]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, namespace: kube-system, labels: {app: %[1]s}},
  spec: {nodeName: %[4]s, containers: [{name: app}]}, status: {phase: Running, podIP: %[5]s, conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [%[3]s],
  metadata: {name: %[1]s, namespace: kube-system, labels: {kubernetes.io/service-name: %[1]s}},
  endpoints: [{addresses: [%[5]s], nodeName: %[4]s, targetRef: {kind: Pod, name: %[1]s}}]}
`, s.name, clusterIP, strings.Join(ports, ", "), synth.NodeName(i), podIP)
	}
	files := c.Snapshot()
	insertBefore := func(file, place, text string) {
		files[file].Data = bytes.Replace(files[file].Data, []byte(place), []byte(text+place), 1)
	}
	for node := range c.Nodes {
		insertBefore("nodes/"+synth.NodeName(node)+"/iptables-nft-save.txt", "-A KUBE-SERVICES -m addrtype", rules.String())
	}
	insertBefore("cluster.json", `"name":"`+synth.NodeName(c.Nodes-1), `"labels":{"node-role.kubernetes.io/control-plane":""},`)
	for manifest := range strings.SplitSeq(objects.String(), "---") {
		item, err := yaml.YAMLToJSON([]byte(manifest))
		if err != nil {
			b.Fatal(err)
		}
		insertBefore("cluster.json", `{"apiVersion":"v1","kind":"Node"`, string(item)+",")
	}
	return files
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkScope shows what --scope cluster adds to loading and checking a cluster with one broken node.
func BenchmarkScope(b *testing.B) {
	c := sized(synth.Cluster{}, 100, 1000, 5)
	files := withEssentials(b, c)
	for _, scope := range []string{"exposed", "cluster"} {
		b.Run(scope, func(b *testing.B) {
			runtime.GC()
			var got *report.Check
			before := cpuTime(b)
			for b.Loop() {
				got = check(b, load(b, Input{FS: files}), CheckOptions{Scope: scope})
			}
			b.ReportMetric((cpuTime(b)-before).Seconds()/float64(b.N), "cpu-s/op")
			b.ReportMetric(float64(got.Connections), "connections")
			requireOnlyTheBrokenNode(b, got, c.Broken)
			checked := map[string]bool{}
			for _, group := range got.Reachability {
				for _, port := range group.Ports {
					checked[port.Service] = true
				}
			}
			for _, service := range []string{"kube-system/kube-dns", "kube-system/guard", "pod to pod"} {
				if checked[service] != (scope == "cluster") {
					b.Errorf("%s checked: %t", service, checked[service])
				}
			}
		})
	}
}
