package cause

import (
	"fmt"
)

var unexplained = Analyzer{
	ID:    "unexplained",
	Title: "The path fails, and no other cause claims it",
	Explanation: `The simulation shows where the connection ends, but that fits none of the known causes. The finding says where; ´trace -v´ shows every rule on the way.

Please report such a case with a masked bundle, so that it gets a name and a fix.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.Outcome.Fails() {
			return nil
		}
		return pass.blameStop().as(string(pass.Stop.Action))
	},
	Describe: func(group *Group) (string, []string) {
		return fmt.Sprintf("connections to %s fail: %s", group.services(), group.First().Stop), nil
	},
}
