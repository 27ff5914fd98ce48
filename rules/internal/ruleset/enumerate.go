package ruleset

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file lists the branches of an lbChain.

// enumerate runs a chain down each of its branches, on a copy of the run. That
// counts as work of the connection, but not against the packet's limit.
func (r *Run) enumerate(c *Chain) (branches []packet.Branch) {
	trial, entry := *r, *r.Tracking.Entry
	guide := &branchEnumerator{run: &trial, chain: c}
	guide.start = checkpoint{mark: r.Packet.Mark, connMark: entry.Mark, share: 1}
	trial.Guide, trial.Shortcut, trial.Tracking.Entry = guide, nil, &entry
	trial.limit = r.Work + maxEnumeration
	defer func() { r.limit, r.Work = r.limit+trial.Work-r.Work, trial.Work }()
	for len(branches) < maxBranches {
		start := guide.start
		trial.Packet.Mark, entry.Mark = start.mark, start.connMark
		guide.taken, guide.asked, guide.share = len(branches), start.asked, start.share
		end := trial.rules(c, &candidates{from: start.rule, to: len(c.Rules)}, 1, false)
		translated := end == decided && trial.result.Action == packet.DNAT && trial.result.To.Addr.IsValid()
		if forkedAgain := guide.asked > guide.taken+1; forkedAgain || !translated {
			return nil
		}
		branches = append(branches, trial.branch(trial.result.To, guide.share))
		if guide.asked == guide.taken {
			return branches
		}
	}
	return nil
}

// checkpoint is the state before one of the chain's rules, if every chance so far has said "no".
type checkpoint struct {
	rule, asked    int
	mark, connMark uint32
	share          float64
}

// branchEnumerator is a guide that says "yes" to one chance, and "no" to those before it.
// An lbChain's statements ask it nothing else but whether a drop is bypassed.
type branchEnumerator struct {
	packet.Guide
	run   *Run
	chain *Chain
	// start is where the next branch starts, so that it need not pass the rules of all before it.
	start        checkpoint
	taken, asked int
	share        float64
}

func (g *branchEnumerator) Recording() bool         { return false }
func (g *branchEnumerator) Lifted(packet.Step) bool { return false }

func (g *branchEnumerator) Chance(probability float64) bool {
	if probability <= 0 || probability >= 1 {
		return probability >= 1
	}
	yes := g.asked == g.taken
	if at := g.run.at; yes && at.chain == g.chain && isOneChance(at.chain.Rules[at.position-1].Rule) {
		g.start = checkpoint{at.position - 1, g.asked, g.run.Packet.Mark, g.run.Tracking.Entry.Mark, g.share}
	}
	g.asked++
	if !yes {
		probability = 1 - probability
	}
	g.share *= probability
	return yes
}

// isOneChance reports whether a rule is a chance and then a verdict, after plain conditions at most.
func isOneChance(rule *Rule) bool {
	first := slices.IndexFunc(rule.Statements, func(s Statement) bool {
		compare, compares := s.(*Compare)
		if !compares {
			return true
		}
		_, plain := compare.Expr.(Field)
		return !plain
	})
	if first < 0 || first != len(rule.Statements)-2 {
		return false
	}
	_, isChance := rule.Statements[first].(Chance)
	_, isVerdict := rule.Statements[first+1].(Verdict)
	return isChance && isVerdict
}
