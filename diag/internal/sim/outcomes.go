package sim

import (
	"math"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file adds up and orders the outcomes of paths.

// Tally sums the shares of the paths by outcome.
func Tally(paths []Path) (o report.Outcomes) {
	for i := range paths {
		switch share := paths[i].Share; paths[i].Outcome {
		case report.OK:
			o.OK += share
		case report.Timeout:
			o.Timeout += share
		case report.Refused:
			o.Refused += share
		case report.Unreachable:
			o.Unreachable += share
		default:
			o.Unknown += share
		}
	}
	return o
}

// Round hides the error of kube-proxy's probabilities, but never a real share.
func Round(share float64) float64 {
	if share < 1e-6 {
		return share
	}
	return math.Round(share*1e6) / 1e6
}

// Rounded applies Round to each share.
func Rounded(o report.Outcomes) report.Outcomes {
	return report.Outcomes{
		OK: Round(o.OK), Timeout: Round(o.Timeout), Refused: Round(o.Refused),
		Unreachable: Round(o.Unreachable), Unknown: Round(o.Unknown),
	}
}

// Gravity orders outcomes: a failure is graver than unknown, and that than success.
func Gravity(o report.Outcome) int {
	switch o {
	case report.OK:
		return 0
	case report.Unknown:
		return 1
	}
	return 2
}
