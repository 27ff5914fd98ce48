package diag

import (
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestAnnouncements(t *testing.T) { runScenarios(t, announcements) }

// In metalLB, a speaker runs on each of three nodes. apps/whoami has the policy Local, and pods on the two pool-* nodes.
const metalLB = platformsDir + "metallb-health-port-closed"

// What is said of its Local policy in any case.
const (
	localDrops   = "info local-policy cp-0 fixed"
	localSpreads = "info local-policy cp-0,pool-m9q4,pool-x7f2"
)

func excludeWorkers(f *fixture) {
	f.patch("Node/pool-*", `metadata: {labels: {node.kubernetes.io/exclude-from-external-load-balancers: ""}}`)
}

var announcements = listed([]scenario{
	{
		name: "no speaker runs beside a backend", from: metalLB,
		edit: func(f *fixture) {
			f.patch("Pod/speaker-jwh7r", "null")
			f.patch("Pod/speaker-5csgm", "null")
		},
		want: []string{"error address-not-announced", localDrops, localSpreads}, status: report.Failed,
		says: []string{"only from a node with a backend"},
	},
	{
		name: "one speaker does", from: metalLB, edit: func(f *fixture) { f.patch("Pod/speaker-jwh7r", "null") },
		want: []string{localDrops, localSpreads}, status: report.Passed,
	},
	{
		name: "no speaker is ready", from: metalLB,
		edit: func(f *fixture) { f.patch("Pod/speaker-*", `status: {conditions: [{type: Ready, status: "False"}]}`) },
		want: []string{"warning address-not-announced", localDrops, localSpreads}, status: report.Undecided,
	},
	{
		name: "the speakers beside the backends are down", from: metalLB,
		edit: func(f *fixture) {
			f.patch("Pod/speaker-jwh7r", failsReadiness)
			f.patch("Pod/speaker-5csgm", `status: {phase: Failed, conditions: []}`)
		},
		want: []string{"warning address-not-announced", localDrops, localSpreads}, status: report.Undecided,
		says: []string{"none of its pods on those nodes is ready"},
	},
	{
		name: "there is no speaker", from: metalLB, edit: func(f *fixture) { f.patch("Pod/speaker-*", "null") },
		want: []string{"warning address-not-announced", localDrops, localSpreads}, status: report.Undecided,
		says: []string{"no pod on any node"},
	},
	{
		name: "Helm has named the speakers", from: metalLB,
		edit: func(f *fixture) {
			f.patch("Pod/speaker-*", failsReadiness)
			f.replace("cluster.json", `"speaker-`, `"lb-metallb-speaker-`)
		},
		want: []string{"warning address-not-announced", localDrops, localSpreads}, status: report.Undecided,
		says: []string{"None of MetalLB's pods on the nodes is ready"},
	},
	{
		name: "the backends' nodes are excluded", from: metalLB, edit: excludeWorkers,
		want: []string{"warning address-not-announced pool-m9q4", localDrops, localSpreads}, status: report.Undecided,
		says: []string{"kubectl label node pool-m9q4 node.kubernetes.io/exclude-from-external-load-balancers-"},
	},
	{
		name: "the speakers ignore that label", from: metalLB,
		edit: func(f *fixture) {
			excludeWorkers(f)
			f.patch("Pod/speaker-*", `spec: {containers: [{name: speaker, args: [--ignore-exclude-lb]}]}`)
		},
		want: []string{localDrops, localSpreads}, status: report.Passed,
	},
})
