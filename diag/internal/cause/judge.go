package cause

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// verdict is a claim, and the cause that made it.
type verdict struct {
	cause *Cause
	*Claim
}

// judge finds the causes of one path.
func judge(a *Attempt) (verdicts []verdict) {
	try := func(causes ...*Cause) *Claim {
		for _, cause := range causes {
			if found := cause.Claim(a); found != nil {
				if found.Attempt = a; a.Outcome == report.Unknown && !found.Certain {
					found.doubt()
				}
				verdicts = append(verdicts, verdict{cause, found})
				return found
			}
		}
		return nil
	}
	// A connection that went astray ends as it must. Only if it was translated,
	// and then met an obstacle, is there a second fault.
	astray := try(steering...)
	secondFault := astray != nil && !astray.ExplainsEnd && a.translated() && a.metObstacle()
	if (astray == nil || secondFault) && !a.endedByHiddenRule() {
		try(stopping...)
	}
	if len(verdicts) == 0 {
		try(&unexplained)
	}
	accountedFor := slices.ContainsFunc(verdicts, func(v verdict) bool { return v.Undecided || v.Severity == report.Error })
	if a.lacksInput() || a.Outcome == report.Unknown && !accountedFor {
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
	case v.Attempt != nil:
		return v.Conn.Offer.Name()
	}
	return ""
}

// allowForChange weakens a comparison of rules and API objects that were not
// read at the same moment of a rollout.
func (v verdict) allowForChange(c *cluster.Cluster) {
	if v.cause.Transient && v.Severity != report.Info && !v.changing && c.Objects.Changing[v.service()] {
		v.changing = true
		v.doubt()
	}
}
