package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// trustedProbeFails is the part of outside-the-nodes that --trust-probes adds: real connections that
// fail where the rules cannot decide, and those of the canary's pods. Its variant names the client.
var trustedProbeFails = analysis.Analyzer{
	ID:           "outside-the-nodes",
	CheckCluster: checkTrustedProbes,
	Describe: func(group *analysis.Group) (string, []string) {
		summary := fmt.Sprintf("real connections from %s fail: %s", group.Variant, group.ServiceList())
		return summary, []string{"Nothing that was read explains it. The cause is in what could not be read, or else outside the nodes."}
	},
}

func checkTrustedProbes(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, p := range scope.Probes {
		unforeseen := p.Observed.Failing() > 0 && p.Predicted.Failing() == 0
		if !scope.TrustProbes || !unforeseen || !p.Source.IsValid() {
			continue
		}
		d := probeDiagnostic(p, report.Error)
		switch {
		case p.ByCanary:
			d.Node = p.Client.Pod.Node
			found = append(found, d.As("the canary's pods"))
		case p.Predicted.OK < 1 && !p.MeetsNoBackend() && !mayBeKeptOut(p):
			found = append(found, d.As("this machine"))
		}
	}
	return found
}

func mayBeKeptOut(p *analysis.Probe) bool {
	return p.Frontend.Kind == cluster.LoadBalancer && len(p.Frontend.Port.Service.SourceRanges) > 0
}
