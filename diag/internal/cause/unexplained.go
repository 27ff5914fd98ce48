package cause

import (
	"fmt"
)

var unexplained = Analyzer{
	ID: "unexplained",

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.Path.Outcome.Fails() {
			return nil
		}
		return pass.BlameStop().As(string(pass.Path.Stop.Action))
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("connections to %s fail: %s", group.ServiceList(), group.First().Pass.Path.Stop), nil
	},
}
