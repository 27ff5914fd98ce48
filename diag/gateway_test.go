package diag

import (
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

const gatewayAPI = "apiVersion: gateway.networking.k8s.io/v1"

// withGateway makes default/billing's pods those of the Gateway default/edge, and adds objects.
func withGateway(manifests ...string) func(*fixture) {
	return func(f *fixture) {
		f.remove("pods")
		f.patch("Pod/billing-*", `metadata: {labels: {gateway.networking.k8s.io/gateway-name: edge}}`)
		f.add(`{` + gatewayAPI + `, kind: Gateway, metadata: {name: edge, namespace: default},
			spec: {gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP, hostname: "*.example.org"}]}}`)
		f.add(manifests...)
	}
}

func httpRoute(namespace, backends string) string {
	return `{` + gatewayAPI + `, kind: HTTPRoute, metadata: {name: shop, namespace: ` + namespace + `},
		spec: {parentRefs: [{name: edge, namespace: default}], hostnames: [shop.example.org], rules: [{backendRefs: [` + backends + `]}]}}`
}

func grantFrom(namespace string) string {
	return `{` + gatewayAPI + `, kind: ReferenceGrant, metadata: {name: dns, namespace: kube-system},
		spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: ` + namespace + `}],
			to: [{group: "", kind: Service}]}}`
}

const (
	toDNS   = "{name: kube-dns, namespace: kube-system, port: 53}"
	shopURL = "http://shop.example.org/cart"
)

var gatewayCases = listed([]scenario{
	{name: "a sound route", edit: withGateway(httpRoute("default", toDNS), grantFrom("default"))},
	{
		name: "both legs", edit: withGateway(httpRoute("default", toDNS), grantFrom("default")),
		trace: TraceOptions{To: shopURL}, says: []string{"kube1:31906", "⇒"},
	},
	{
		name: "a missing Service", edit: withGateway(httpRoute("default", "{name: cart, port: 80}")),
		want: only("error no-endpoints"), status: report.Failed, says: []string{"default/cart", "HTTPRoute default/shop"},
	},
	{
		name: "a missing Service, and no Gateway", edit: func(f *fixture) { f.add(httpRoute("default", "{name: cart, port: 80}")) },
		check: CheckOptions{Services: []string{"httproute/shop"}},
		want:  []string{"error no-endpoints", "warning incomplete-input"}, status: report.Failed,
	},
	{name: "a missing Service with no weight", edit: withGateway(httpRoute("default", "{name: cart, port: 80, weight: 0}"))},
	{
		name: "a grant for another namespace", edit: withGateway(httpRoute("default", toDNS), grantFrom("other")),
		check: CheckOptions{Namespace: "default"},
		want:  only("error no-endpoints"), status: report.Failed, says: []string{"ReferenceGrant in kube-system"},
	},
	{
		name: "half of the requests lack a grant", trace: TraceOptions{To: shopURL},
		edit: withGateway(httpRoute("default", toDNS+", {name: billing, port: 80}"), grantFrom("other")),
		want: only("error no-endpoints"), status: report.Failed, says: []string{"refused", "⇒"},
	},
	{
		name: "grants are not listed", edit: withGateway(httpRoute("default", toDNS)),
		want: only("warning no-endpoints"), status: report.Undecided, says: []string{"kubectl get referencegrants"},
	},
	{
		name: "the listener takes only its own namespace", edit: withGateway(httpRoute("kube-system", toDNS)),
		want: only("warning no-endpoints"), says: []string{"no listener of Gateway default/edge takes HTTPRoute kube-system/shop"},
	},
})

func TestGateways(t *testing.T) { runScenarios(t, gatewayCases) }
