package sim

import (
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Limits on the forks of one connection. Past one, the rest is unknown, so
// forty unknown matches in a row cost no more than a few hundred walks.
const (
	maxGuesses = 500
	maxForks   = 20000
	maxWork    = 100_000_000 // rules tried, on all branches together
)

var tooManyBranches = &Doubt{Doubt: packet.Doubt{Kind: packet.TooComplex, Why: "the rules have too many branches to follow"}}

// fork is a point at which the walk could go more than one way.
type fork struct {
	ways, taken int
	// share is that of the branch which leads to it.
	share float64
	// probability is that of way 0, for a chance. doubt is set for a guess.
	probability float64
	doubt       *Doubt
	// starts has, for each way taken so far of a guess, the index of its first path.
	starts []int
}

// brancher visits every branch of a walk by replaying it: each run follows the
// forks taken before up to the last open one, and there takes the next way.
type brancher struct {
	forks []fork
	next  int // the fork that the current run meets next
	share float64
	paths []Path

	forksMade, guessesMade int
	work                   int
	exhausted              bool // the current run went past a limit
}

func (b *brancher) reset() {
	b.forks, b.paths = b.forks[:0], b.paths[:0]
	b.forksMade, b.guessesMade, b.work = 0, 0, 0
}

// giveUp opens no more forks, and replays none.
func (b *brancher) giveUp() { b.work = maxWork + 1 }

func (b *brancher) startRun() { b.next, b.share, b.exhausted = 0, 1, false }

// replaying reports whether the run's next fork is one that an earlier run opened.
func (b *brancher) replaying() bool { return b.next < len(b.forks) }

func (b *brancher) chance(probability float64) bool {
	if probability <= 0 || probability >= 1 {
		return probability >= 1
	}
	if !b.replaying() && !b.open(fork{ways: 2, probability: probability}) {
		return true
	}
	b.next++
	if b.forks[b.next-1].taken == 0 {
		b.share *= probability
		return true
	}
	b.share *= 1 - probability
	return false
}

func (b *brancher) guess(ways int, doubt Doubt) int {
	if ways < 2 {
		return 0
	}
	if !b.replaying() {
		b.guessesMade++
		if !b.open(fork{ways: ways, doubt: &doubt, starts: []int{len(b.paths)}}) {
			return 0
		}
	}
	b.next++
	return b.forks[b.next-1].taken
}

// open adds a fork, and reports false if that is past a limit.
func (b *brancher) open(f fork) bool {
	b.forksMade++
	tooManyGuesses := f.doubt != nil && b.guessesMade > maxGuesses
	b.exhausted = b.exhausted || b.forksMade > maxForks || b.work > maxWork || tooManyGuesses
	f.share = b.share
	if !b.exhausted {
		b.forks = append(b.forks, f)
	}
	return !b.exhausted
}

// finishRun keeps the run's path, and reports whether a branch is left.
func (b *brancher) finishRun(p *Path) bool {
	p.Share = b.share
	if b.exhausted {
		p.Outcome, p.TentativeOutcome = report.Unknown, report.Unknown
		p.Stop, p.Doubt = nil, tooManyBranches
	}
	b.paths = append(b.paths, *p)
	for len(b.forks) > 0 {
		f := &b.forks[len(b.forks)-1]
		f.taken++
		if f.taken < f.ways {
			if f.doubt != nil {
				f.starts = append(f.starts, len(b.paths))
			}
			if b.work <= maxWork {
				return true
			}
			// The work is used up, so this way is unknown. A guess has probability 0, which
			// gives each of its ways the fork's whole share until they are reconciled.
			b.paths = append(b.paths, Path{Share: f.share * (1 - f.probability), Target: p.Target,
				Outcome: report.Unknown, TentativeOutcome: report.Unknown, Doubt: tooManyBranches})
			continue
		}
		if f.doubt != nil {
			b.reconcile(f)
		}
		b.forks = b.forks[:len(b.forks)-1]
	}
	return false
}
