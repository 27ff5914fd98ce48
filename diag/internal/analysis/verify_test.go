package analysis

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

const (
	dropForwarded   = "iptables-nft -P FORWARD DROP"
	acceptForwarded = "iptables-nft -A FORWARD -j ACCEPT"
)

// expectFix compares the lines of a finding's fix. With none, it must have no fix.
func expectFix(t *testing.T, finding report.Finding, simulated bool, want ...string) {
	t.Helper()
	var got []string
	if finding.Fix != nil {
		for _, command := range finding.Fix.Commands {
			got = append(got, command.Run)
		}
		if finding.Fix.Simulated != simulated {
			t.Errorf("Simulated is %t, want %t", finding.Fix.Simulated, simulated)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the fix is %q, want %q", got, want)
	}
}

func TestTheFirstFixThatWorksIsPrinted(t *testing.T) {
	h := newHarness(t)
	h.run(node0, dropForwarded)
	h.suggest(
		h.fix(node0, "iptables-nft -A INPUT -j ACCEPT"),
		h.fix(node0, acceptForwarded, acceptForwarded), // a repeated command is printed once
		h.fix(node0, "iptables-nft -P FORWARD ACCEPT"))
	diagnosis := h.expect("error drop(filter) [node-0000] [ns0/svc-0]")
	expectFix(t, diagnosis.Findings[0], true, acceptForwarded)
}

func TestAFixThatDoesNotHelpIsRefused(t *testing.T) {
	tests := []struct {
		name, node string
		lines      []string
	}{
		{"no command", node0, nil},
		{"a command that could not be written", node0, []string{acceptForwarded, ""}},
		{"a command that fails", node0, []string{acceptForwarded, "iptables-nft -D FORWARD 99"}},
		{"the wrong node", node1, []string{acceptForwarded}},
		{"the wrong port", node0, []string{"iptables-nft -A FORWARD -p tcp --dport 30000 -j ACCEPT"}},
		{"a new fault", node0, []string{acceptForwarded, "iptables-nft -t mangle -A FORWARD -j DROP"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			h := newHarness(t)
			h.run(node0, dropForwarded)
			h.suggest(h.fix(test.node, test.lines...))
			diagnosis := h.expect("error drop(filter) [node-0000] [ns0/svc-0]")
			expectFix(t, diagnosis.Findings[0], false)
		})
	}
}

func TestAFixNeedNotRemoveAnotherFinding(t *testing.T) {
	const acceptInMangle = "iptables-nft -t mangle -I FORWARD -j ACCEPT"
	h := newHarness(t)
	h.run(node0, "iptables-nft -t mangle -A FORWARD -j DROP", dropForwarded)
	h.suggest(h.fix(node0, acceptForwarded), h.fix(node0, acceptInMangle))
	diagnosis := h.expect(
		"error drop(mangle) [node-0000] [ns0/svc-0]",
		"error drop(filter) [node-0000] [ns0/svc-0]")
	expectFix(t, diagnosis.Findings[0], true, acceptInMangle)
	expectFix(t, diagnosis.Findings[1], true, acceptForwarded)
}

func TestAFixThatUndoesAPolicyIsRefused(t *testing.T) {
	const (
		deleteDrop   = "iptables-nft -D FORWARD -m conntrack --ctorigdstport 30000 -j DROP"
		acceptAtOnce = "iptables-nft -I FORWARD -j ACCEPT"
	)
	// A stray rule stops the first Service. If denied is set, a policy stops the second.
	diagnose := func(denied bool) report.Finding {
		h := newHarness(t)
		if denied {
			h.run(node2,
				"iptables-nft -N "+policyChain,
				"iptables-nft -A "+policyChain+" -m conntrack --ctorigdstport 30001 -j DROP",
				"iptables-nft -I FORWARD -j "+policyChain)
		}
		h.run(node2, strings.Replace(deleteDrop, "-D", "-I", 1))
		h.suggest(h.fix(node2, acceptAtOnce), h.fix(node2, deleteDrop))
		return h.diagnose().Findings[0]
	}
	expectFix(t, diagnose(false), true, acceptAtOnce)
	expectFix(t, diagnose(true), true, deleteDrop)
}

func TestAKubectlFixThatDoesNotHelpIsRefused(t *testing.T) {
	h := newHarness(t)
	h.run(node0, dropForwarded)
	h.suggest(h.fix("", `kubectl -n ns0 patch service svc-0 -p '{"spec":{"sessionAffinity":"ClientIP"}}'`), h.fix(node0, acceptForwarded))
	diagnosis := h.expect("error drop(filter) [node-0000] [ns0/svc-0]")
	expectFix(t, diagnosis.Findings[0], true, acceptForwarded)
}

func TestAKubectlFixThatCannotBeTriedIsPrintedAsNotSimulated(t *testing.T) {
	const deletePod = "kubectl -n kube-system delete pod kube-proxy-abcde"
	h := newHarness(t)
	h.run(node0, dropForwarded)
	h.suggest(h.fix("", deletePod), h.fix(node0, acceptForwarded))
	diagnosis := h.expect("error drop(filter) [node-0000] [ns0/svc-0]")
	expectFix(t, diagnosis.Findings[0], false, deletePod)
}

func TestAFixOfAFindingWithNoPathMustSatisfyItsCheck(t *testing.T) {
	const setting = "net.ipv4.conf.all.rp_filter"
	h := newHarness(t)
	analyzer := h.report("setting")
	analyzer.CheckCluster = func(scope *Scope) []*Diagnostic {
		n := scope.Cluster.Node(node0)
		current, _ := scope.Cluster.Host(n).Setting(setting)
		if current.Value == 0 {
			return nil
		}
		return []*Diagnostic{New(report.Warning, n)}
	}
	analyzer.SuggestFixes = func(*Group) []SuggestedFix {
		return []SuggestedFix{h.fix(node0, "sysctl -w "+setting+"=1"), h.fix(node0, "sysctl -w "+setting+"=0")}
	}
	diagnosis := h.expect("warning setting() [node-0000] []")
	expectFix(t, diagnosis.Findings[0], true, "sysctl -w "+setting+"=0")
}
