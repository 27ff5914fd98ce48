package diag

import (
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestServiceFaults(t *testing.T) { runScenarios(t, serviceFaults) }
func TestAPIOnly(t *testing.T)       { runScenarios(t, apiOnlyCases) }

const (
	jupyter       = "https://jupyterhub.example.org"
	toBilling     = " -j KUBE-EXT-2ES4HDZ6IZOIFRUK"
	blindEveryone = "warning incomplete-input kube1,kube2,kube3"
)

// withHealthCheck makes default/gitea, which is Local, a load balancer's.
func withHealthCheck(f *fixture) {
	f.patch("Service/gitea", `{spec: {type: LoadBalancer, healthCheckNodePort: 30999}, status: {loadBalancer: {ingress: [{hostname: lb.example.org}]}}}`)
	f.append("nodes/*/ss.txt", `tcp LISTEN 0 4096 *:30999 *:* users:(("kube-proxy",pid=7,fd=12))`)
}

// withIngress puts default/billing, as the controller, in front of cluster DNS's metrics.
func withIngress(status string) func(*fixture) {
	return func(f *fixture) {
		f.replace("cluster.json", `"billing-(6zm5p|pbss4)"`, `"ingress-nginx-$1"`)
		f.remove("pods")
		f.add(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop, namespace: kube-system}, status: {loadBalancer: {ingress: [` + status + `]}},
			spec: {rules: [{host: shop.example.org, http: {paths: [{path: /, backend: {service: {name: kube-dns, port: {number: 53}}}}]}}]}}`)
	}
}

func withLoadBalancer(f *fixture, addr string) {
	f.patch("Service/billing", `{spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{ip: `+addr+`}]}}}`)
	f.rules("*", "nat", "-A KUBE-SERVICES -d "+addr+"/32 -p tcp -m tcp --dport 80"+toBilling)
}

var serviceFaults = listed([]scenario{
	{name: "kube-proxy never ran", from: "kube-proxy-never-ran", want: only("error proxy-rules-missing ash"), status: report.Failed},
	{name: "a node lacks a new Service", edit: func(f *fixture) {
		f.replace("nodes/kube3/iptables-nft-save.txt", `^-A KUBE-(SERVICES|NODEPORTS) .*billing.*\n`, "")
	},
		want: only("error proxy-rules-missing kube3 fixed"), status: report.Failed},
	{name: "a node has the old node port", edit: func(f *fixture) { f.replace("nodes/kube3/iptables-nft-save.txt", "31906", "31907") },
		want: only("error proxy-rules-missing kube3 fixed"), status: report.Failed},
	{name: "the jump to kube-proxy's rules is gone", edit: func(f *fixture) {
		f.replace("nodes/kube1/iptables-nft-save.txt", `^-A PREROUTING .*KUBE-SERVICES\n`, "")
	},
		want: only("error proxy-rules-missing kube1 fixed"), status: report.Failed},
	{name: "a second port is missing", edit: func(f *fixture) {
		f.replace("cluster.json", `(\{"nodePort":31906,)`, `{"name":"admin","nodePort":31907,"port":81,"protocol":"TCP","targetPort":80},$1`)
		f.patch("EndpointSlice/billing-*", `ports: [{name: "", port: 80}, {name: admin, port: 80}]`)
		f.rules("kube[12]", "nat", "-A KUBE-NODEPORTS -p tcp -m tcp --dport 31907"+toBilling, "-A KUBE-SERVICES -d 10.254.160.127/32 -p tcp -m tcp --dport 81"+toBilling)
	}, want: only("error proxy-rules-missing kube3 fixed"), status: report.Failed},
	{name: "an external IP is missing", edit: func(f *fixture) {
		f.patch("Service/billing", `spec: {externalIPs: [203.0.113.7]}`)
		f.rules("kube[12]", "nat", "-A KUBE-SERVICES -d 203.0.113.7/32 -p tcp -m tcp --dport 80"+toBilling)
	}, want: only("error proxy-rules-missing kube3 fixed"), status: report.Failed},
	{name: "a dead endpoint", edit: func(f *fixture) { f.replace("nodes/kube1/iptables-nft-save.txt", `10\.42\.2\.2\b`, "10.42.2.9") },
		want: only("error stale-endpoints kube1 fixed"), status: report.Failed},
	{name: "a dead endpoint under IPVS", from: "ipvs-forward-drop.fixed", edit: func(f *fixture) { f.replace("nodes/oak/ipvsadm-save.txt", `(:32699 -r \d+\.\d+\.\d+)\.\d+`, "$1.99") },
		want: only("error stale-endpoints oak"), status: report.Failed},
	{name: "an old target port", edit: func(f *fixture) { f.replace("nodes/kube1/iptables-nft-save.txt", `(10\.42\.[12]\.2):80$`, "$1:8080") },
		want: only("error stale-endpoints kube1 fixed"), status: report.Failed},
	{name: "rules still send to a pod that is not ready", edit: func(f *fixture) {
		f.replace("cluster.json", `("addresses":\["10.42.2.2"\],"conditions":\{"ready":)true,"serving":true`, `${1}false,"serving":false`)
		f.write("pods/default/billing-pbss4/ss.txt", noSockets)
	}, want: only("error stale-endpoints kube1,kube2,kube3 fixed"), status: report.Failed},
	{name: "leftover rules in the other backend", from: "leftover-legacy-rules-loaded-later", want: only("warning split-backends k8s-cp fixed"), status: report.Undecided},
	{name: "kube-proxy's node name", from: "proxy-wrong-node-name", want: []string{"error proxy-node-name worker1", "info local-policy master,worker1,worker2"}, status: report.Failed},
	{name: "the wrong target port", from: "wrong-target-port", want: only("error target-port-closed pool-m9q4,pool-x7f2 fixed"), status: report.Failed},
	{name: "a hostNetwork backend does not listen", from: "healthy-hostnetwork-forward-drop-1.34", edit: func(f *fixture) { f.write("nodes/elm/ss.txt", noSockets) },
		want: only("error target-port-closed elm"), status: report.Failed},
	{name: "a leftover hostPort", from: "hostport-stale", want: only("error hostport-stale elm fixed"), status: report.Failed},
	{name: "loopback under IPVS", from: "ipvs-healthy", trace: TraceOptions{To: "localhost:31832", From: "node:k8s-cp"},
		want: only("info address-not-served k8s-cp"), status: report.Failed},
	{name: "source ranges", from: "source-ranges-iptables", want: only("info source-not-allowed")},
	{name: "the health check is firewalled", from: "healthy-local-pod-on-every-node", check: CheckOptions{From: []string{"external"}}, edit: func(f *fixture) {
		withHealthCheck(f)
		f.rules("boreas", "filter", "-A INPUT -p tcp -m tcp --dport 30000:32767 -j DROP")
	}, want: only("error health-check-blocked boreas fixed"), status: report.Failed},
	{name: "the health check is closed", from: "healthy-local-pod-on-every-node", check: CheckOptions{From: []string{"external"}}, edit: func(f *fixture) {
		withHealthCheck(f)
		f.replace("nodes/castor/ss.txt", `^.*:30999.*\n`, "")
	}, want: only("error health-check-blocked castor fixed"), status: report.Failed},

	{name: "Ingress on hostPorts", from: "healthy-ingress-hostport", trace: TraceOptions{To: jupyter}, says: []string{"⇒"}},
	{name: "Ingress whose hostPorts are lost", from: "firewalld-restart-hostports-lost", trace: TraceOptions{To: jupyter},
		want: only("error hostport-rules-missing app01 fixed"), status: report.Failed, says: []string{"portmap", "recreated", "firewalld", "jupyterhub.example.org"}},
	{name: "Ingress on the host's network", trace: TraceOptions{To: "http://shop.example.org/cart"}, edit: func(f *fixture) {
		withIngress("{ip: 10.156.0.42}")(f)
		f.add(`{apiVersion: v1, kind: Pod, metadata: {name: edge, namespace: default}, status: {phase: Running, podIP: 10.156.0.42},
			spec: {nodeName: kube3, hostNetwork: true, containers: [{name: edge, ports: [{containerPort: 80}]}]}}`)
		f.append("nodes/kube3/ss.txt", "tcp LISTEN 0 511 0.0.0.0:80 0.0.0.0:*")
	}, says: []string{"kube3:80", "⇒"}},
	{name: "Ingress behind a node port", trace: TraceOptions{To: "http://shop.example.org"}, edit: withIngress(""), says: []string{"kube1:31906", "⇒"}},
	{name: "Ingress behind a load balancer", trace: TraceOptions{To: "http://shop.example.org"}, edit: func(f *fixture) {
		withIngress("{ip: 203.0.113.7}")(f)
		withLoadBalancer(f, "203.0.113.7")
	}, says: []string{"203.0.113.7:80", "⇒"}},
	{name: "Ingress behind a load balancer's name", trace: TraceOptions{To: "http://shop.example.org"}, edit: func(f *fixture) {
		withIngress("{hostname: lb.example.org}")(f)
		f.replace("cluster.json", "ingress-nginx-", "edge-")
		f.patch("Service/billing", `{spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: lb.example.org}]}}}`)
	}, says: []string{"kube1:31906", "⇒"}},
	{name: "Ingress to a Service that does not exist", edit: func(f *fixture) {
		withIngress("")(f)
		f.replace("cluster.json", `"service":\{"name":"kube-dns"`, `"service":{"name":"cart"`)
	}, want: only("error no-endpoints"), status: report.Failed, says: []string{"kube-system/cart"}},
})

// withoutEndpoints is API-only input in which default/billing has no endpoint.
func withoutEndpoints(pattern, patch string) func(*fixture) {
	return func(f *fixture) {
		f.apiOnly()
		f.patch("EndpointSlice/billing-*", `{endpoints: [], ports: []}`)
		f.patch(pattern, patch)
	}
}

func apiOnlyWith(pattern, patch string) func(*fixture) {
	return func(f *fixture) {
		f.apiOnly()
		f.patch(pattern, patch)
	}
}

var noEndpointsBlind = []string{"error no-endpoints", blindEveryone}

var apiOnlyCases = listed([]scenario{
	{name: "sound", edit: (*fixture).apiOnly, want: only(blindEveryone), status: report.Undecided},
	{name: "selector typo", edit: withoutEndpoints("Service/billing", `spec: {selector: {app: biling}}`),
		want: noEndpointsBlind, status: report.Failed, says: []string{"app=billing, not biling", `{"spec":{"selector":{"app":"billing"}}}`}},
	{name: "a label too many", edit: withoutEndpoints("Service/billing", `spec: {selector: {tier: web}}`),
		want: noEndpointsBlind, status: report.Failed, says: []string{"no label tier"}},
	{name: "pods in another namespace", edit: withoutEndpoints("Pod/billing-*", `metadata: {namespace: shop}`),
		want: noEndpointsBlind, status: report.Failed, says: []string{"only in its own namespace"}},
	{name: "pods not ready", edit: withoutEndpoints("Pod/billing-*", `status: {conditions: [], containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}}]}`),
		want: noEndpointsBlind, status: report.Failed, says: []string{"not ready: CrashLoopBackOff"}},
	{name: "no such named port", edit: withoutEndpoints("Service/billing", `spec: {ports: [{port: 80, nodePort: 31906, targetPort: http}]}`),
		want: noEndpointsBlind, status: report.Failed, says: []string{`port named "http"`}},
	{name: "no selector", edit: withoutEndpoints("Service/billing", `spec: {selector: null}`), want: noEndpointsBlind, status: report.Failed, says: []string{"no selector"}},
	{name: "no pods", edit: withoutEndpoints("Pod/billing-*", "null"), want: noEndpointsBlind, status: report.Failed, says: []string{"No pod in the input"}},
	{name: "scaled to zero", edit: func(f *fixture) {
		withoutEndpoints("Pod/billing-*", "null")(f)
		f.add(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: billing, namespace: default}, spec: {replicas: 0, template: {metadata: {labels: {app: billing}}}}}`)
	}, want: []string{"info no-endpoints", blindEveryone}, status: report.Undecided, says: []string{"scaled to zero"}},
	{name: "a node with the Service's port", edit: (*fixture).apiOnly, trace: TraceOptions{To: "kube1:80"},
		want: []string{"error wrong-address", "warning incomplete-input kube1"}, status: report.Failed, says: []string{"10.156.0.40:31906", "node:31906 → pod:80"}},
	{name: "the cluster IP with the node port", from: "healthy-hostnetwork", trace: TraceOptions{To: "whoami.default:31161", From: "node:kube1"},
		want: only("error wrong-address"), status: report.Failed, says: []string{"hostNetwork changes none of this"}},
	{name: "Local with no backend", edit: apiOnlyWith("Service/billing", `spec: {externalTrafficPolicy: Local}`), check: CheckOptions{From: []string{"external"}},
		want: []string{"info local-policy kube1", blindEveryone}, status: report.Undecided},
	{name: "pending load balancer", edit: apiOnlyWith("Service/billing", `spec: {type: LoadBalancer}`),
		want: []string{"warning load-balancer-pending", blindEveryone}, status: report.Undecided},
	{name: "kind", edit: apiOnlyWith("Node/*", `spec: {providerID: "kind://docker/kind/node"}`),
		want: []string{"info nested-node kube1,kube2,kube3", blindEveryone}, status: report.Undecided, says: []string{"extraPortMappings"}},
	{name: "kind at localhost", edit: apiOnlyWith("Node/*", `spec: {providerID: "kind://docker/kind/node"}`), trace: TraceOptions{To: "http://localhost:31906"},
		want: []string{"info nested-node kube1,kube2,kube3", blindEveryone, "warning incomplete-input"}, status: report.Undecided},
	{name: "NetworkPolicy", from: "calico-real-network-policy", edit: (*fixture).apiOnly,
		want: []string{"error network-policy-blocks app01,app02", "warning incomplete-input app01,app02,ctl01"}, status: report.Failed},
	{name: "NetworkPolicy that admits the nodes", from: "calico-real-policy-allows-lan", edit: (*fixture).apiOnly, check: CheckOptions{From: []string{"external"}},
		want: only("warning incomplete-input master,worker1,worker2"), status: report.Undecided},
	{name: "an empty namespace", check: CheckOptions{Namespace: "empty"}, want: only("warning incomplete-input"), status: report.Undecided, says: []string{"namespace empty"}},
})

func TestARolloutDuringCollectionIsNoError(t *testing.T) {
	for name, want := range map[string]string{"stale-endpoints": "stale-endpoints", "no-endpoints-selector-typo": "no-endpoints", "kube-proxy-never-ran": "proxy-rules-missing"} {
		s := load(t, recorded(name))
		s.saved.Objects.Changing = map[string]bool{}
		for _, service := range s.saved.Objects.Services {
			s.saved.Objects.Changing[service.Namespace+"/"+service.Name] = true
		}
		got := check(t, s, CheckOptions{})
		if f := got.Findings[0]; f.ID != want || f.Severity != report.Warning || f.Fix != nil || got.Status(report.Error) != report.Undecided {
			t.Errorf("%s: got\n%s", name, wording(got.Findings))
		}
	}
}

func TestRulesThatTwoDumpsShowCountOnce(t *testing.T) {
	for _, in := range load(t, recorded(plain)).inputs {
		if repeated := in.RepeatedRules > 0; repeated != strings.HasPrefix(in.Kind, "nft") || in.OpaqueRules != in.RepeatedOpaqueRules {
			t.Errorf("%+v", in)
		}
	}
}
