package analysis

import (
	"slices"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestASoundClusterHasNoFindings(t *testing.T) {
	newHarness(t).expect()
}

func TestOneCauseOnSeveralNodesIsOneFinding(t *testing.T) {
	h := newHarness(t)
	h.run(node0, "iptables-nft -P FORWARD DROP")
	h.run(node1, "iptables-nft -P FORWARD DROP")
	diagnosis := h.expect("error drop(filter) [node-0000 node-0001] [ns0/svc-0 ns1/svc-1]")
	expectExplains(t, diagnosis, [][]int{{0}, {0}})
}

func TestEachVariantIsAFinding(t *testing.T) {
	h := newHarness(t)
	h.run(node0, "iptables-nft -P FORWARD DROP")
	h.run(node1, "iptables-nft -t mangle -A FORWARD -j DROP")
	diagnosis := h.expect(
		"error drop(filter) [node-0000] [ns0/svc-0]",
		"error drop(mangle) [node-0001] [ns1/svc-1]")
	expectExplains(t, diagnosis, [][]int{{0}, {1}})
}

func TestAFindingNamesOnlyItsGravestInstances(t *testing.T) {
	h := newHarness(t)
	h.report("mixed",
		h.diagnostic(report.Warning, node0, service0).AsSuspicion(),
		h.diagnostic(report.Error, node1, service1),
		h.diagnostic(report.Info, node2, service0))
	h.expect("error mixed() [node-0001] [ns1/svc-1]")
}

func TestFindingsAreOrderedGravestFirst(t *testing.T) {
	h := newHarness(t)
	h.suite.IncompleteInput.CheckCluster = func(*Scope) []*Diagnostic { return []*Diagnostic{New(report.Warning, nil)} }
	h.report("a", New(report.Info, nil))
	h.report("b", New(report.Error, nil).AsSuspicion())
	h.report("c", New(report.Warning, nil))
	h.report("d", New(report.Error, nil))
	h.expect("error d() [] []", "warning c() [] []", "warning b() [] [] undecided", "info a() [] []", "warning incomplete() [] []")
}

func TestAnIgnoredServiceIsSplitOffItsFinding(t *testing.T) {
	h := newHarness(t)
	h.run(node2, "iptables-nft -I FORWARD -j DROP")
	h.ignore = Ignored{"drop:" + service0}
	h.expect(
		"error drop(filter) [node-0002] [ns0/svc-0] ignored",
		"error drop(filter) [node-0002] [ns1/svc-1]")
}

func TestATransientCauseIsOnlySuspectedWhileItsServiceChanges(t *testing.T) {
	h := newHarness(t)
	h.cluster.Objects.Changing = map[string]bool{service0: true}
	h.report("transient", h.diagnostic(report.Error, node0, service0), h.diagnostic(report.Error, node0, service1)).Transient = true
	h.report("lasting", h.diagnostic(report.Error, node0, service0))
	h.expect(
		"error transient() [node-0000] [ns1/svc-1]",
		"error lasting() [node-0000] [ns0/svc-0]",
		"warning transient() [node-0000] [ns0/svc-0] undecided")
}

func TestADropBehindAnotherIsFoundInTheSameRun(t *testing.T) {
	h := newHarness(t)
	h.run(node2, "iptables-nft -t raw -A PREROUTING -p tcp --dport 30000 -j DROP")
	h.run(node0, "iptables-nft -P FORWARD DROP")
	diagnosis := h.expect(
		"error drop(raw) [node-0002] [ns0/svc-0]",
		"error drop(filter) [node-0000] [ns0/svc-0]")
	expectExplains(t, diagnosis, [][]int{{0, 1}, nil})
}

func TestNothingIsLookedForBehindAnIntendedDrop(t *testing.T) {
	h := newHarness(t)
	h.run(node2, "iptables-nft -t raw -A PREROUTING -p tcp --dport 30000 -j DROP")
	h.run(node0, "iptables-nft -P FORWARD DROP")
	h.drop.CheckPath = func(pass *Pass) *Diagnostic { return New(report.Info, pass.Path.Stop.Node) }
	h.expect("info drop() [node-0002] [ns0/svc-0]")
}

func TestTheDropOfARequestThatMissedNATIsOnlyASymptom(t *testing.T) {
	h := newHarness(t)
	h.run(node2, "iptables-nft -t nat -F KUBE-NODEPORTS", "iptables-nft -P INPUT DROP")
	h.suite.NATChecks = []*Analyzer{pathAnalyzer("no-nat", func(pass *Pass) *Diagnostic {
		if !pass.MissedNAT() {
			return nil
		}
		return New(report.Error, pass.ProxyNode())
	})}
	h.expect("error no-nat() [node-0002] [ns0/svc-0 ns1/svc-1]")
}

func TestAFailureThatNoAnalyzerExplainsIsStillReported(t *testing.T) {
	h := newHarness(t)
	h.run(node1, "sysctl -w net.ipv4.ip_forward=0")
	h.expect("error unexplained() [node-0001] [ns1/svc-1]")
}

// expectExplains compares, for each connection, the indexes of the findings about it.
func expectExplains(t *testing.T, diagnosis *Diagnosis, want [][]int) {
	t.Helper()
	if !slices.EqualFunc(diagnosis.Explains, want, slices.Equal) {
		t.Errorf("the connections are explained by findings %v, want %v", diagnosis.Explains, want)
	}
}
