package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
)

var unexplained = analysis.Analyzer{
	ID:        "unexplained",
	CheckPath: checkUnexplained,
	Describe:  describeUnexplained,
}

// checkUnexplained reports any path that fails. The variant is the way in which it was stopped.
func checkUnexplained(pass *analysis.Pass) *analysis.Diagnostic {
	if !pass.Path.Outcome.Fails() {
		return nil
	}
	return pass.BlameStop().As(string(pass.Path.Stop.Action))
}

func describeUnexplained(group *analysis.Group) (string, []string) {
	return fmt.Sprintf("connections to %s fail: %s", group.ServiceList(), group.First().Pass.Path.Stop), nil
}
