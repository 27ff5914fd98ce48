package analysis

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/synth"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file has the made-up analyzers and clusters that the driver is tested with.

// The nodes of a test's cluster.
var node0, node1, node2 = synth.NodeName(0), synth.NodeName(1), synth.NodeName(2)

// The Services of a test's cluster. The first has its only pod on node0, and the second on node1.
const (
	service0 = "ns0/svc-0"
	service1 = "ns1/svc-1"
)

// policyChain stands for the chains of a NetworkPolicy engine.
const policyChain = "POLICY"

// harness runs a made-up suite on a small cluster that is sound until a test changes it.
type harness struct {
	t       *testing.T
	cluster *cluster.Cluster
	suite   *Suite
	ignore  Ignored
	// drop is the suite's analyzer of all rules that are not in policyChain. Its variant is the table.
	drop *Analyzer
}

func newHarness(t *testing.T) *harness {
	t.Helper()
	files := synth.Cluster{Nodes: 3, Services: 2, Endpoints: 1}.Snapshot()
	saved, err := snapshot.Load(t.Context(), snapshot.Input{Path: "snapshot", FS: files})
	if err != nil {
		t.Fatal(err)
	}
	c, err := cluster.New(saved, 0)
	if err != nil {
		t.Fatal(err)
	}
	policy := pathAnalyzer("policy", func(pass *Pass) *Diagnostic {
		if !pass.EndedByRule() || pass.Path.Stop.Place.Chain != policyChain {
			return nil
		}
		return pass.BlameStop()
	})
	drop := pathAnalyzer("drop", func(pass *Pass) *Diagnostic {
		if !pass.EndedByRule() {
			return nil
		}
		return pass.BlameStop().As(pass.Path.Stop.Place.Table)
	})
	unexplained := pathAnalyzer("unexplained", func(pass *Pass) *Diagnostic {
		if !pass.Path.Outcome.Fails() {
			return nil
		}
		return pass.BlameStop()
	})
	incomplete := pathAnalyzer("incomplete", func(*Pass) *Diagnostic { return New(report.Warning, nil).AsSuspicion() })
	suite := &Suite{
		DropChecks:      []*Analyzer{policy, drop},
		OtherChecks:     []*Analyzer{unexplained, incomplete},
		Unexplained:     unexplained,
		IncompleteInput: incomplete,
		NetworkPolicy:   policy,
	}
	return &harness{t: t, cluster: c, suite: suite, drop: drop}
}

// pathAnalyzer returns an analyzer whose findings have their variant as the summary.
func pathAnalyzer(id string, check func(*Pass) *Diagnostic) *Analyzer {
	return &Analyzer{ID: id, CheckPath: check, Describe: describeByVariant}
}

func describeByVariant(group *Group) (string, []string) { return group.Variant, nil }

// run applies commands to a node.
func (h *harness) run(node string, lines ...string) {
	h.t.Helper()
	for _, line := range lines {
		changed, err := change.Apply(h.cluster, h.cluster.Node(node), line)
		if err != nil {
			h.t.Fatalf("%s: %v", line, err)
		}
		h.cluster = changed
	}
}

// report adds an analyzer that finds these diagnostics in any cluster.
func (h *harness) report(id string, diagnostics ...*Diagnostic) *Analyzer {
	analyzer := &Analyzer{ID: id, CheckCluster: func(*Scope) []*Diagnostic { return diagnostics }, Describe: describeByVariant}
	h.suite.OtherChecks = append(h.suite.OtherChecks, analyzer)
	return analyzer
}

// diagnostic returns one about a Service on a node.
func (h *harness) diagnostic(severity report.Severity, node, service string) *Diagnostic {
	d := New(severity, h.cluster.Node(node))
	d.Service = service
	return d
}

// suggest makes the drop analyzer propose these fixes, in order.
func (h *harness) suggest(fixes ...SuggestedFix) {
	h.drop.SuggestFixes = func(*Group) []SuggestedFix { return fixes }
}

// fix returns a fix that runs lines on a node, or with kubectl if node is "".
func (h *harness) fix(node string, lines ...string) (fix SuggestedFix) {
	for _, line := range lines {
		fix.Commands = append(fix.Commands, Command{Node: h.cluster.Node(node), Run: line})
	}
	return fix
}

// diagnose explains the connections from outside to each Service's node port on node2, in the Services' order.
func (h *harness) diagnose() *Diagnosis {
	h.t.Helper()
	c := h.cluster
	entry := c.Node(node2)
	client := sim.Client{Addr: c.ExternalClientIP(entry, entry.Addrs[0])}
	scope := &Scope{Cluster: c, Entries: []*cluster.Node{entry}}
	var connections []sim.Connection
	for _, service := range c.Services {
		port := service.Ports[0]
		scope.Ports = append(scope.Ports, port)
		connections = append(connections, sim.NewConnection(c, client, netip.AddrPortFrom(entry.Addrs[0], port.NodePort), packet.TCP))
	}
	diagnosis, err := Diagnose(h.t.Context(), h.suite, scope, connections, h.ignore)
	if err != nil {
		h.t.Fatal(err)
	}
	return diagnosis
}

// expect compares the findings with lines of the form "SEVERITY ID(VARIANT) [NODES] [SERVICES]",
// followed by "undecided" and "ignored" where those hold.
func (h *harness) expect(want ...string) *Diagnosis {
	h.t.Helper()
	diagnosis := h.diagnose()
	var got []string
	for _, f := range diagnosis.Findings {
		line := fmt.Sprintf("%s %s(%s) %v %v", f.Severity, f.ID, f.Summary, f.Nodes, f.Services)
		if f.Undecided {
			line += " undecided"
		}
		if f.Ignored {
			line += " ignored"
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		h.t.Fatalf("got findings:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return diagnosis
}
