package diag

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestWhatIsLeftOutGivesNoPassAndNoError(t *testing.T) { runScenarios(t, leftOut) }

func withoutObjects(drop func(kind, namespace, name string) bool) func(*fixture) {
	return func(f *fixture) {
		f.editObjects(func(all []object) []object {
			return slices.DeleteFunc(all, func(o object) bool {
				metadata := o["metadata"].(map[string]any)
				namespace, _ := metadata["namespace"].(string)
				return drop(o["kind"].(string), namespace, metadata["name"].(string))
			})
		})
	}
}

const denyAllManifest = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all, namespace: default}
spec: {podSelector: {}, policyTypes: [Ingress]}
`

// noSockets is what ss prints if nothing listens.
const noSockets = "Netid State Recv-Q Send-Q Local Address:Port Peer Address:Port\n"

var kindPolicyInDoubt = []string{
	"warning network-policy-blocks kind-worker,kind-worker2", "info nested-node kind-control-plane,kind-worker,kind-worker2",
}

var leftOut = listed([]scenario{
	{
		name: "EKS's agent, whose flag turns policies on", from: platformsDir + "eks-policy-agent-denies",
		edit:   withoutObjects(func(kind, namespace, _ string) bool { return kind == "Pod" && namespace == "kube-system" }),
		want:   only("warning network-policy-blocks ip-192-168-64-23.ec2.internal,ip-192-168-64-24.ec2.internal,ip-192-168-64-25.ec2.internal"),
		status: report.Undecided,
	},
	{
		name: "a node of EKS", from: platformsDir + "eks-full-healthy",
		edit: func(f *fixture) { f.remove("nodes/ip-192-168-64-25*/*") },
		want: only("warning incomplete-input ip-192-168-64-25.ec2.internal"), status: report.Undecided,
	},
	{
		name: "the ruleset that has firewalld's rules", from: platformsDir + "firewalld-2.5-vxlan-closed",
		edit: func(f *fixture) { f.remove("nodes/*/nft-ruleset.*") },
		want: only("warning firewalld-blocks rocky1,rocky2 fixed"), status: report.Undecided,
		says: []string{"the real rules are not in the input"},
	},
	{
		name: "one node's ruleset, in nftables mode", from: platformsDir + "talos-healthy",
		edit: func(f *fixture) { f.remove("nodes/talos-w-2/nft-ruleset.*") },
		want: []string{"warning proxy-rules-missing talos-w-2", "warning incomplete-input talos-w-2"}, status: report.Undecided,
	},
	{
		name: "every ruleset, in nftables mode", from: platformsDir + "talos-healthy",
		edit:   func(f *fixture) { f.remove("nodes/*/nft-ruleset.*") },
		want:   []string{"warning proxy-rules-missing talos-cp-1,talos-w-1,talos-w-2", "warning incomplete-input talos-cp-1,talos-w-1,talos-w-2"},
		status: report.Undecided,
	},
	{
		name: "every ruleset, where no kube-proxy runs", from: platformsDir + "talos-healthy",
		edit: func(f *fixture) {
			f.remove("nodes/*/nft-ruleset.*")
			withoutObjects(func(_, _, name string) bool { return strings.HasPrefix(name, "kube-proxy") })(f)
		},
		want: only("error proxy-rules-missing talos-cp-1,talos-w-1,talos-w-2"), status: report.Failed,
	},
	{
		name: "every ruleset, under kindnet", from: platformsDir + "kind-policy-denies",
		edit: func(f *fixture) { f.remove("nodes/*/nft-ruleset.*") },
		want: kindPolicyInDoubt, status: report.Undecided,
	},
	{
		name: "all that the rulesets held, under kindnet", from: platformsDir + "kind-policy-denies",
		edit: func(f *fixture) { f.replace("nodes/*/nft-ruleset.txt", `(?s).+`, "") },
		want: kindPolicyInDoubt, status: report.Undecided,
	},
	{
		name: "all that a pod's list of sockets held", edit: func(f *fixture) { f.write("pods/default/billing-pbss4/ss.txt", "") },
		want: only("warning target-port-closed kube3"), status: report.Undecided, says: []string{"is an empty file"},
	},
	{
		name: "nothing of a pod's list of sockets, which has none",
		edit: func(f *fixture) { f.write("pods/default/billing-pbss4/ss.txt", noSockets) },
		want: only("error target-port-closed kube3"), status: report.Failed,
	},
	{
		name: "the Service of DNS", check: CheckOptions{Scope: "cluster"},
		edit: withoutObjects(func(kind, _, name string) bool { return kind == "Service" && name == "kube-dns" }),
		want: only("warning no-endpoints"), status: report.Undecided, says: []string{"DNS was not checked"},
	},
	{
		name: "a new NetworkPolicy, from the cluster", edit: func(f *fixture) { f.write("policy.yaml", denyAllManifest) },
		want: only("warning manifest-not-applied"), status: report.Undecided,
	},
})
