package diag

import (
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestWhatIfKeepsWhatWasThereInView(t *testing.T) { runScenarios(t, editedServices) }

const newNodePort = patchBilling + "--type json -p '[{op: replace, path: /spec/ports/0/nodePort, value: 31000}]'"

func withPendingBalancer(f *fixture) { f.patch("Service/billing", "spec: {type: LoadBalancer}") }

var editedServices = listed([]scenario{
	{
		name: "another node port", check: CheckOptions{WhatIf: []string{newNodePort}}, want: only("warning address-not-served"),
		says: []string{"node port 31906/tcp would no longer lead to default/billing", "reached at node port 31000/tcp"},
	},
	{
		name: "the only exposed Service is deleted", check: CheckOptions{WhatIf: []string{"kubectl delete service billing"}},
		want: []string{"warning incomplete-input", "warning address-not-served"}, status: report.Undecided,
	},
	{name: "that Service was not asked about", check: CheckOptions{WhatIf: []string{newNodePort}, Services: []string{"kube-system/kube-dns"}}},
	{
		name: "a load balancer becomes a node port", edit: func(f *fixture) { withLoadBalancer(f, "10.156.0.200") },
		check: CheckOptions{WhatIf: []string{patchBilling + "-p 'spec: {type: NodePort}'"}},
		want:  only("warning address-not-served"), says: []string{"10.156.0.200:80/tcp would no longer lead"},
	},
	{
		name: "a pending load balancer is edited twice", edit: withPendingBalancer, want: only("warning load-balancer-pending"),
		check: CheckOptions{WhatIf: []string{
			patchBilling + "-p 'spec: {publishNotReadyAddresses: true}'", patchBilling + "-p 'spec: {sessionAffinity: ClientIP}'",
		}},
	},
	{name: "a new load balancer is not pending", check: CheckOptions{WhatIf: []string{patchBilling + "-p 'spec: {type: LoadBalancer}'"}}},
})

func TestAServiceThatAwaitsItsPodsAsksForNoInput(t *testing.T) {
	manifests := serviceNamed("shop", "type: NodePort, selector: {app: shop}, ports: [{port: 80}]") + "---\n" + deployment
	whatIf := withFiles(t, map[string]string{"m.yaml": manifests}, "kubectl apply -f DIR")
	s := load(t, recorded(plain))
	checked := check(t, s, CheckOptions{WhatIf: whatIf}).Findings
	traced := trace(t, s, TraceOptions{To: "kube1:30086", WhatIf: whatIf}).Findings
	for _, got := range [][]report.Finding{checked, traced} {
		if len(got) != 1 || !got[0].Undecided || got[0].Next != nil || !strings.Contains(got[0].Summary, "pods of default/shop do not run yet") {
			t.Errorf("got %s", wording(got))
		}
	}
}
