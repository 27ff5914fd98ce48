package cause

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var modelWrong = Analyzer{
	ID:    "model-wrong",
	Title: "A real connection works that fails in simulation",
	Explanation: `With ´--probe´, a real connection got through where the simulation lets none. Do not trust the other findings about that address.

There are three innocent reasons: the rules changed after they were read, a NAT gives this machine another address than the one simulated (name it with ´--from external:ADDRESS´), or a proxy on the way answers the handshake itself. Otherwise it is a bug in this tool. Please report it, with the bundle from ´collect --mask´.`,

	CheckCluster: func(s *Scope) (claims []*Diagnostic) {
		for _, p := range s.Probes {
			if p.Observed.OK > 0 && !p.MayConnect {
				claims = append(claims, p.diagnostic(report.Warning).doubt())
			}
		}
		return claims
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("the model is wrong: real connections to %s work where they fail in simulation", group.services()),
			[]string{"Do not trust the other findings about these addresses. Unless the rules have just changed, or a NAT or proxy lies on the way, " +
				"this is a bug: please report it, with the bundle from `collect --mask`."}
	},
}
