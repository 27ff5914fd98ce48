package cause

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// verdict is a claim, and the cause that made it.
type verdict struct {
	cause *Analyzer
	*Diagnostic
}

// judge finds the causes of one path.
func judge(pass *Pass) (verdicts []verdict) {
	try := func(causes ...*Analyzer) *Diagnostic {
		for _, analyzer := range causes {
			if diagnostic := analyzer.CheckPath(pass); diagnostic != nil {
				if diagnostic.Pass = pass; pass.Path.Outcome == report.Unknown && !diagnostic.Certain {
					diagnostic.AsSuspicion()
				}
				verdicts = append(verdicts, verdict{analyzer, diagnostic})
				return diagnostic
			}
		}
		return nil
	}
	// A connection that went astray ends as it must. Only if it was translated,
	// and then met an obstacle, is there a second fault.
	astray := try(natChecks...)
	secondFault := astray != nil && !astray.ExplainsEnd && pass.Translated() && pass.MetObstacle()
	if (astray == nil || secondFault) && !pass.endedByHiddenRule() {
		try(dropChecks...)
	}
	if len(verdicts) == 0 {
		try(&unexplained)
	}
	accountedFor := slices.ContainsFunc(verdicts, func(v verdict) bool { return v.Undecided || v.Severity == report.Error })
	if pass.lacksInput() || pass.Path.Outcome == report.Unknown && !accountedFor {
		try(&incompleteInput)
	}
	return verdicts
}

// service returns what the claim is about, as NAMESPACE/NAME, or "".
func (v verdict) service() string {
	switch {
	case v.Service != "":
		return v.Service
	case v.Port != nil:
		return v.Port.Service.String()
	case v.Pass != nil:
		return v.Pass.Conn.Frontend.Name()
	}
	return ""
}

// allowForChange weakens a comparison of rules and API objects that were not
// read at the same moment of a rollout.
func (v verdict) allowForChange(c *cluster.Cluster) {
	if v.cause.Transient && v.Severity != report.Info && !v.changing && c.Objects.Changing[v.service()] {
		v.changing = true
		v.AsSuspicion()
	}
}
