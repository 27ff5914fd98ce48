package diag

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// platformsDir is testdata/platforms, as a scenario's from names it.
const platformsDir = "../platforms/"

func TestPlatforms(t *testing.T) {
	scenarios := slices.Clone(platforms)
	for i := range scenarios {
		scenarios[i].from = platformsDir + scenarios[i].name
	}
	runScenarios(t, scenarios)
}

func TestEveryPlatformFixtureHasExpectations(t *testing.T) {
	paths, _ := filepath.Glob(recordedDir + platformsDir + "*.tar.gz")
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".tar.gz")
		if !slices.ContainsFunc(platforms, func(s scenario) bool { return s.name == name }) {
			t.Errorf("nothing is expected of %s", name)
		}
	}
}

func TestFixesFitTheDistribution(t *testing.T) { runScenarios(t, distributionFixes) }

var distributionFixes = listed([]scenario{
	{
		name: "a k3s server has another service than an agent", from: platformsDir + "k3s-no-proxy-rules",
		edit: func(f *fixture) {
			f.patch("Node/vps-2", `metadata: {labels: {node-role.kubernetes.io/control-plane: "true"}}`)
		},
		want: []string{"error proxy-rules-missing vps-2", "info local-policy vps-1"}, status: report.Failed,
		says: []string{"journalctl -u k3s -n", "part of the service k3s."},
	},
	{
		name: "a Talos node gets no shell command", from: platformsDir + "talos-healthy",
		edit: func(f *fixture) { f.replace("nodes/talos-w-1/sysctl.txt", `(forward|forwarding) = 1`, "$1 = 0") },
		want: []string{"error forwarding-off talos-w-1"}, status: report.Failed, says: []string{"Talos has no shell"},
	},
	{
		name: "nft's handles are not shown", from: platformsDir + "portmap-nftables-stale",
		edit: func(f *fixture) { f.replace("nodes/*/nft-ruleset.json", `, "handle": \d+`, "") },
		want: []string{"error hostport-stale app01"}, status: report.Failed, says: []string{"nft -a list table ip cni_hostport"},
	},
})

func TestPlatformsWithoutAController(t *testing.T) { runScenarios(t, absentControllers) }

// In traefikIngress, the Ingress store/catalog has the class traefik, and one pod serves it by hostPorts.
const traefikIngress = platformsDir + "ingress-strict-healthy"

const failsReadiness = `status: {conditions: [{type: Ready, status: "False"}]}`

var absentControllers = listed([]scenario{
	{
		name: "the controller has no pod", from: traefikIngress, edit: func(f *fixture) { f.patch("Pod/traefik-*", "null") },
		want: []string{"warning agent-down"}, status: report.Undecided, says: []string{"Traefik, of which no namespace has a pod"},
	},
	{
		name: "its only pod is not ready", from: traefikIngress, edit: func(f *fixture) { f.patch("Pod/traefik-*", failsReadiness) },
		want: []string{"warning agent-down"}, status: report.Undecided, says: []string{"traefik/traefik-vgl9x is not ready"},
	},
	{
		name: "only another class's controller runs", from: traefikIngress,
		edit: func(f *fixture) { f.patch("Ingress/catalog", `spec: {ingressClassName: nginx}`) },
		want: []string{"warning agent-down"}, status: report.Undecided, says: []string{"ingress-nginx has no ready pod"},
	},
	{
		name: "the class is served from outside the cluster", from: traefikIngress, status: report.Passed,
		edit: func(f *fixture) { f.patch("Ingress/catalog", `spec: {ingressClassName: alb}`) },
	},
	{
		name: "a pod that we do not recognise has the Ingress's address", from: traefikIngress, status: report.Passed,
		edit: func(f *fixture) {
			f.patch("Pod/traefik-*", `metadata: {name: edge-vgl9x, labels: {app.kubernetes.io/name: edge}}`)
		},
	},
	{
		name: "kube-proxy's rules take the connections before ServiceLB's pods", from: platformsDir + "k3s-healthy",
		edit: func(f *fixture) { f.patch("Pod/svclb-*", failsReadiness) }, status: report.Passed,
	},
})

// platforms has all that a check must find in each archive of testdata/platforms.
var platforms = listed([]scenario{
	{
		name: "antrea-kube-proxy-missing", status: report.Failed,
		want: []string{"error proxy-rules-missing node-b", "warning other-dataplane node-a,node-b,node-c"},
	},
	{
		name: "antrea-with-kube-proxy-healthy", status: report.Undecided,
		want: []string{"warning other-dataplane node-a,node-b,node-c"},
	},
	{
		name: "balancer-not-announced", status: report.Undecided,
		want: []string{"warning address-not-announced cupboard", "warning incomplete-input cupboard"},
		says: []string{"exclude-from-external-load-balancers-"},
	},
	{name: "calico-ebpf-real-thing", status: report.Undecided, want: []string{"warning other-dataplane pi-a,pi-b,pi-c"}},
	{
		name: "cilium-agent-among-namesakes", status: report.Undecided,
		want: []string{"warning other-dataplane larch-1"},
		says: []string{"exec cilium-w4tq8 --"},
	},
	{
		name: "cilium-healthy", status: report.Undecided,
		want: []string{"warning other-dataplane larch-1,larch-2"},
		says: []string{"programmed correctly"},
	},
	{
		name: "cilium-kube-proxy-missing", status: report.Failed,
		want: []string{
			"error proxy-rules-missing srv11.lab.example",
			"warning other-dataplane srv10.lab.example,srv11.lab.example,srv12.lab.example",
		},
		says: []string{"Cilium is set to leave node ports to kube-proxy"},
	},
	{name: "cilium-leftover-chain-broken", status: report.Failed, want: []string{"error proxy-rules-missing nuc-2 fixed"}},
	{name: "cilium-leftover-chain-healthy", status: report.Passed},
	{
		name: "cilium-nobody-serves-node-ports", status: report.Failed,
		want: []string{"error proxy-rules-missing larch-1", "warning other-dataplane larch-1,larch-2"},
		says: []string{"turn on kube-proxy-replacement"},
	},
	{
		name: "cilium-replaces-kube-proxy", status: report.Undecided,
		want: []string{"warning other-dataplane srv10.lab.example,srv11.lab.example,srv12.lab.example"},
	},
	{
		name: "cilium-stale-backend", status: report.Failed,
		want: []string{"error stale-endpoints larch-2", "warning other-dataplane larch-1"},
		says: []string{"10.71.1.19:8080", "delete pod cilium-k9s3d"},
	},
	{
		name: "cilium-with-kube-proxy-healthy", status: report.Undecided,
		want: []string{"warning other-dataplane srv10.lab.example,srv11.lab.example,srv12.lab.example"},
	},
	{
		name: "cloud-lb-health-port-closed", status: report.Failed,
		want: []string{
			"error health-check-blocked pool-m9q4,pool-x7f2 fixed",
			"info local-policy cp-0 fixed",
			"info local-policy cp-0,pool-m9q4,pool-x7f2",
		},
	},
	{
		name: "cloud-nodes-own-routes-missing", status: report.Failed,
		want: []string{"error route-missing cp-0 fixed", "warning incomplete-input pool-x7f2"},
	},
	{name: "cloud-routes-healthy", status: report.Passed},
	{
		name: "cloud-routes-node-unread", status: report.Undecided,
		want: []string{"warning incomplete-input aks-nodepool1-31742086-vmss000002"},
	},
	{
		name: "cloud-routes-unread-and-broken", status: report.Failed,
		want: []string{
			"error forwarding-off aks-nodepool1-31742086-vmss000001 fixed",
			"warning incomplete-input aks-nodepool1-31742086-vmss000002",
		},
	},
	{name: "eks-exec-broken", status: report.Failed, want: []string{"error forwarding-off ip-192-168-64-24.ec2.internal fixed"}},
	{name: "eks-exec-healthy", status: report.Passed},
	{name: "eks-exec-no-shell-healthy", status: report.Passed},
	{name: "eks-full-healthy", status: report.Passed},
	{name: "eks-policy-agent-admits", status: report.Passed},
	{
		name: "eks-policy-agent-denies", status: report.Failed,
		want: []string{
			"error network-policy-blocks ip-192-168-64-23.ec2.internal,ip-192-168-64-24.ec2.internal,ip-192-168-64-25.ec2.internal",
		},
	},
	{name: "eks-policy-agent-off", status: report.Passed},
	{name: "firewalld-2.5-healthy", status: report.Passed},
	{
		name: "firewalld-2.5-vxlan-closed", status: report.Failed,
		want: []string{"error firewalld-blocks rocky1,rocky2 fixed"},
		says: []string{"firewall-cmd --zone=public "},
	},
	{
		name: "firewalld-strict-forward-ports", status: report.Failed,
		want: []string{"error firewalld-blocks rocky1,rocky2"},
		says: []string{"StrictForwardPorts=no"},
	},
	{name: "gke-exec-healthy", status: report.Passed},
	{name: "gke-exec-no-shell-healthy", status: report.Passed},
	{name: "gke-full-healthy", status: report.Passed},
	{
		name: "gke-static-proxy-down", status: report.Failed,
		want: []string{"error proxy-rules-missing gke-prod-default-pool-7c1e44b0-h8mz"},
		says: []string{"h8mz$ crictl ps -q --name kube-proxy | xargs -r crictl stop"},
	},
	{
		name: "hostport-twice-in-fragment", status: report.Undecided,
		want: []string{"warning hostport-stale fen-1", "warning incomplete-input fen-1", "warning incomplete-input"},
		says: []string{"sends to 10.42.0.15:9411"},
	},
	{
		name: "ingress-controller-shut-out", status: report.Failed,
		want: []string{"error network-policy-blocks boreas,castor"},
		says: []string{"keeps the Ingress controller kong/kong-gateway-vgl9x from store/catalog"},
	},
	{name: "ingress-headless-no-endpoints", status: report.Failed, want: []string{"error no-endpoints"}},
	{name: "ingress-internal-policy-local", status: report.Passed, want: []string{"info local-policy atlas"}},
	{name: "ingress-lookalike-pod", status: report.Passed, want: []string{"info network-policy-blocks boreas,castor"}},
	{name: "ingress-nginx-no-such-port", status: report.Failed, want: []string{"error no-endpoints"}},
	{name: "ingress-nginx-target-port", status: report.Passed},
	{name: "ingress-other-class", status: report.Passed, want: []string{"info network-policy-blocks boreas,castor"}},
	{name: "ingress-strict-healthy", status: report.Passed},
	{name: "ingress-strict-target-port", status: report.Failed, want: []string{"error no-endpoints"}},
	{name: "ipvs-table-not-asked", status: report.Undecided, want: []string{"warning incomplete-input reef"}},
	{name: "istio-ambient-broken", status: report.Failed, want: []string{"error forwarding-off boreas fixed"}},
	{name: "istio-ambient-healthy", status: report.Passed},
	{name: "k0s-healthy", status: report.Passed},
	{name: "k0s-route-missing", status: report.Failed, want: []string{"error route-missing cp-0 fixed"}},
	{name: "k3s-embedded-policy-denies", status: report.Failed, want: []string{"error network-policy-blocks kube2,kube3"}},
	{name: "k3s-health-port-closed", status: report.Passed, want: []string{"info local-policy vps-1,vps-2"}},
	{name: "k3s-healthy", status: report.Passed},
	{
		name: "k3s-no-proxy-rules", status: report.Failed,
		want: []string{"error proxy-rules-missing vps-2", "info local-policy vps-1"},
		says: []string{"vps-2$ systemctl restart k3s-agent"},
	},
	{
		name: "k3s-port-taken", status: report.Undecided,
		want: []string{"warning load-balancer-pending", "warning incomplete-input"},
		says: []string{"Service kube-system/traefik already has port 80"},
	},
	{name: "k3s-public-address-healthy", status: report.Passed},
	{
		name: "k3s-svclb-hostport-lost", status: report.Failed,
		want: []string{"error hostport-rules-missing vps-2 fixed"},
		says: []string{"ServiceLB"},
	},
	{
		name: "k3s-svclb-port-taken", status: report.Passed,
		want: []string{"warning load-balancer-pending"},
		says: []string{"Pod default/landing-page-hkpmz already has port 80"},
	},
	{
		name: "kind-exec-healthy", status: report.Passed,
		want: []string{"info nested-node kind-control-plane,kind-worker,kind-worker2"},
	},
	{name: "kind-healthy", status: report.Passed, want: []string{"info nested-node kind-control-plane,kind-worker,kind-worker2"}},
	{
		name: "kind-policy-admits", status: report.Passed,
		want: []string{"info nested-node kind-control-plane,kind-worker,kind-worker2"},
	},
	{
		name: "kind-policy-denies", status: report.Failed,
		want: []string{
			"error network-policy-blocks kind-worker,kind-worker2",
			"info nested-node kind-control-plane,kind-worker,kind-worker2",
		},
	},
	{
		name: "kube-vip-address-dropped", status: report.Failed,
		want: []string{"error rule-blocks pool-m9q4 fixed", "info local-policy cp-0 fixed", "info local-policy cp-0,pool-m9q4,pool-x7f2"},
	},
	{
		name: "kube-vip-health-port-closed", status: report.Passed,
		want: []string{"info local-policy cp-0 fixed", "info local-policy cp-0,pool-m9q4,pool-x7f2"},
	},
	{name: "kubevirt-beside-closed-port", status: report.Failed, want: []string{"error target-port-closed atlas fixed"}},
	{name: "kubevirt-healthy", status: report.Passed},
	{name: "legacy-warning-explains-empty-nat", status: report.Undecided, want: []string{"warning incomplete-input larch-1"}},
	{
		name: "metallb-address-dropped", status: report.Failed,
		want: []string{"error rule-blocks pool-m9q4 fixed", "info local-policy cp-0 fixed", "info local-policy cp-0,pool-m9q4,pool-x7f2"},
	},
	{
		name: "metallb-health-port-closed", status: report.Passed,
		want: []string{"info local-policy cp-0 fixed", "info local-policy cp-0,pool-m9q4,pool-x7f2"},
	},
	{name: "microk8s-healthy", status: report.Passed},
	{
		name: "microk8s-no-proxy-rules", status: report.Failed,
		want: []string{"error proxy-rules-missing pi-c"},
		says: []string{"systemctl restart snap.microk8s.daemon-kubelite"},
	},
	{
		name: "minikube-bridge-netfilter-off", status: report.Failed,
		want: []string{"error bridge-netfilter-off minikube fixed", "info nested-node minikube"},
	},
	{name: "minikube-tunnel-loopback", status: report.Passed, want: []string{"info nested-node minikube"}},
	{name: "minikube-tunnel-routed", status: report.Passed, want: []string{"info nested-node minikube"}},
	{name: "own-policy-routing-exec", status: report.Undecided, want: []string{"warning incomplete-input atlas,boreas,castor"}},
	{name: "portmap-nftables-healthy", status: report.Passed},
	{
		name: "portmap-nftables-stale", status: report.Failed,
		want: []string{"error hostport-stale app01 fixed"},
		says: []string{"nft delete rule ip cni_hostport hostports handle 11"},
	},
	{
		name: "rke2-canal-tunnel-gone", status: report.Failed,
		want: []string{"error route-missing rke-agent-1"},
		says: []string{"delete pod rke2-canal-"},
	},
	{name: "rke2-healthy", status: report.Passed},
	{
		name: "rke2-static-proxy-down", status: report.Failed,
		want: []string{"error proxy-rules-missing rke-agent-2"},
		says: []string{"/var/lib/rancher/rke2/bin/crictl", "static pod"},
	},
	{
		name: "tailscale-drops-pod-range", status: report.Failed,
		want: []string{"error rule-blocks pool-x7f2"},
		says: []string{"100.64.0.0/10"},
	},
	{name: "tailscale-host-exec-healthy", status: report.Passed},
	{name: "tailscale-host-healthy", status: report.Passed},
	{
		name: "tailscale-lb-health-port-closed", status: report.Passed,
		want: []string{"info local-policy cp-0 fixed", "info local-policy cp-0,pool-m9q4,pool-x7f2"},
	},
	{name: "talos-healthy", status: report.Passed},
	{
		name: "talos-node-ports-closed", status: report.Failed,
		want: []string{"error rule-blocks talos-cp-1,talos-w-1,talos-w-2"},
		says: []string{"talosctl -n 10.10.0.174 patch", "\"ports\":[30912]"},
	},
})
