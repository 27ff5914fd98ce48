package cause

import (
	"fmt"
)

var unexplained = Cause{
	ID:    "unexplained",
	Title: "The path fails, and no other cause claims it",
	Explanation: `The simulation shows where the connection ends, but that fits none of the known causes. The finding says where; ´trace -v´ shows every rule on the way.

Please report such a case with a masked bundle, so that it gets a name and a fix.`,

	Claim: func(a *Attempt) *Claim {
		if !a.Outcome.Fails() {
			return nil
		}
		return a.blameStop().as(string(a.Stop.Action))
	},
	Tell: func(c *Case) (string, []string) {
		return fmt.Sprintf("connections to %s fail: %s", c.services(), c.First().Stop), nil
	},
}
