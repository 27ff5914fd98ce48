package sim

import "github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"

// guide is the walker as hosts see it: it implements packet.Guide.
type guide Walker

func (g *guide) Guess(n int, d packet.Doubt) int {
	g.shortcut.uncacheable = true
	return g.guess(n, Doubt{g.at, d})
}

func (g *guide) Assume(assumption string) { (*Walker)(g).assume(assumption) }
func (g *guide) Recording() bool          { return g.recording }

// roomInHop is how many steps a hop may have before minor ones are left out. Chains
// that fan out take more jumps than memory holds, so it shrinks as the walk grows.
func (w *Walker) roomInHop() int {
	switch {
	case w.steps < 20_000:
		return 1000
	case w.steps < 100_000:
		return 32
	}
	return 0
}

// isMinor reports whether a step neither ends a base chain nor changes an address.
func isMinor(step *packet.Step) bool {
	switch step.Action {
	case packet.Jumped, packet.Marked, packet.Untracked:
		return true
	case packet.Returned:
		return step.Place != step.Entered
	}
	return false
}

func (g *guide) Record(step packet.Step) {
	if len(g.path.Hops) == 0 {
		return
	}
	hop := &g.path.Hops[len(g.path.Hops)-1]
	full := len(hop.Steps) >= (*Walker)(g).roomInHop()
	if full && isMinor(&step) {
		g.Assume("Some paths take too many jumps and marks to list them all.")
		return
	}
	g.recorded = append(g.recorded, step)
	hop.Steps = g.recorded[len(g.recorded)-len(hop.Steps)-1:]
	g.steps++
}

func (g *guide) Lifted(step packet.Step) bool {
	if (*Walker)(g).isOutdatedPolicyRule(&step) {
		return true
	}
	if len(g.Bypass) == 0 {
		return false
	}
	stop := (*Walker)(g).stopAt(step)
	obstacle, canBypass := stop.Obstacle()
	if !canBypass || !g.Bypass[obstacle] {
		return false
	}
	g.path.Bypassed = append(g.path.Bypassed, stop)
	// What is bypassed after the DNAT is the same for every connection with the same keys.
	if g.shortcut.miss.destination == nil {
		g.shortcut.uncacheable = true
	}
	return true
}
