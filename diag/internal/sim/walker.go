package sim

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Walker walks connections, one at a time.
type Walker struct {
	Cluster *cluster.Cluster
	// Bypass has the obstacles to pass, to see what lies behind them.
	Bypass map[Obstacle]bool
	// KeepHops records each path's hops and steps, which is slower.
	KeepHops bool
	// TakeShortcuts skips what follows a DNAT if its like has worked before. The
	// paths are the same, except that those that plainly work have no hops. The
	// fields above must not change between walks then.
	TakeShortcuts bool
	// Done, once closed, leaves the branches that are not yet walked unknown.
	Done <-chan struct{}
	// Assumptions collects what the walks have taken for granted.
	Assumptions []string

	brancher
	shortcuts shortcuts
	recording bool
	steps     int // recorded in this walk
	// recorded has the steps of all hops of this run, until its path gets a copy.
	recorded []packet.Step
	conn     *Connection
	path     Path
	// sessions are the nodes met in this run; those past the length are spares.
	sessions []*session
	at       *cluster.Node
	kind     packet.Kind
	tunnel   tunnel
	// sent is the client's own view of the connection.
	sent packet.Flow
	// refuser is the node that answers the packet that was stopped, if any.
	refuser *session
}

type session struct {
	node *cluster.Node
	// wrapped are the flows that it has sent into a VXLAN tunnel.
	wrapped []packet.Flow
	rules.Session
}

// Walk returns all the paths of a connection. Their shares sum to 1. The slice
// is valid until the next call.
func (w *Walker) Walk(conn *Connection) []Path {
	w.conn, w.steps, w.shortcuts.spread = conn, 0, w.shortcuts.spread[:0]
	w.reset()
	for more := true; more; more = w.finishRun(&w.path) {
		w.run(w.KeepHops && !w.TakeShortcuts)
		if w.KeepHops && w.TakeShortcuts && !w.plainlyWorks() {
			w.run(true)
		}
		select {
		case <-w.Done:
			w.giveUp()
		default:
		}
	}
	for i := range w.paths {
		if p := &w.paths[i]; !w.outcomeIsCertain(p) {
			p.Outcome = report.Unknown
		}
	}
	return w.paths
}

// First returns a connection's first path alone, with its hops. Its outcome is
// that of one reading of the input.
func (w *Walker) First(conn *Connection) Path {
	w.conn, w.steps = conn, 0
	w.reset()
	w.run(true)
	return w.path
}

// run plays the connection once, along the brancher's current branch.
func (w *Walker) run(recording bool) {
	w.startRun()
	w.path, w.sessions, w.at, w.recording = Path{Target: w.conn.To}, w.sessions[:0], nil, recording
	w.connect()
	for _, s := range w.sessions {
		w.work += s.Work()
	}
	w.keepSteps()
	w.finishShortcut()
	w.path.PodNodeGuessed = w.path.PodNodeGuessed || w.Cluster.NodeIsGuessed(w.path.Target.Addr())
	if w.path.TentativeOutcome = w.path.Outcome; w.path.Stop != nil && w.path.Outcome == report.Unknown {
		w.path.TentativeOutcome = report.Timeout // it fails; whether the refusal gets back is open
	}
}

// keepSteps gives the hops their own copy of the steps.
func (w *Walker) keepSteps() {
	kept := slices.Clone(w.recorded)
	for i := range w.path.Hops {
		if hop := &w.path.Hops[i]; hop.Steps != nil {
			n := len(hop.Steps)
			hop.Steps, kept = kept[:n:n], kept[n:]
		}
	}
	w.recorded = w.recorded[:0]
}

func (w *Walker) plainlyWorks() bool {
	return w.path.Outcome == report.OK && len(w.path.Bypassed) == 0 && !w.conn.Surprises(w.Cluster, &w.path)
}

// outcomeIsCertain reports whether a path's outcome holds whatever the missing input is.
// Rules that are not shown may stop anything, but cannot undo a drop that is.
func (w *Walker) outcomeIsCertain(p *Path) bool {
	if p.Stop == nil {
		return len(p.NodesWithGaps) == 0 && !p.PodNodeGuessed
	}
	if p.PodNodeGuessed && !w.Cluster.NodesAlike {
		return false
	}
	standIn := slices.ContainsFunc(p.NodesWithGaps, func(n *cluster.Node) bool { return w.ruleGaps(n)&cluster.NATUnknown != 0 })
	switch s := p.Stop; s.Action {
	case packet.Dropped, packet.Rejected:
		if s.Place.Assumed { // a stand-in's: sure only as far as the API goes
			return platform.OwnerOfChain(s.Place) == platform.KubeProxy
		}
		return !standIn // which may mark or masquerade otherwise than the real rules
	case PolicyDenied:
		return w.Cluster.PolicyEngine() != nil
	case packet.ForwardingOff, packet.HairpinOff:
		return true
	case packet.PortClosed:
		return s.Pod != nil || w.conn.Frontend.Kind == cluster.NoFrontend || !standIn || w.Cluster.Host(s.Node).Shows(false).IPVS
	case Lost:
		if w.conn.Frontend.Kind == cluster.NoFrontend || s.Node == nil {
			return true
		}
	}
	return !standIn && !slices.ContainsFunc(p.NodesWithGaps, func(n *cluster.Node) bool { return w.ruleGaps(n)&cluster.RoutingRulesUnknown != 0 })
}

func (w *Walker) ruleGaps(n *cluster.Node) cluster.RuleGaps {
	return w.Cluster.RuleGaps(n, w.conn.To.Addr())
}

// visit returns a node's session, and starts a hop there.
func (w *Walker) visit(n *cluster.Node, p *packet.Packet, in string) *session {
	w.at = n
	if w.recording {
		w.path.Hops = append(w.path.Hops, Hop{Node: n, Packet: *p, Kind: w.kind, Tunnel: w.tunnel.name, In: in})
	}
	for _, s := range w.sessions {
		if s.node == n {
			return s
		}
	}
	if w.ruleGaps(n) != 0 {
		w.path.NodesWithGaps = append(w.path.NodesWithGaps, n)
	}
	w.sessions = slices.Grow(w.sessions, 1)[:len(w.sessions)+1]
	s := &w.sessions[len(w.sessions)-1]
	if *s == nil {
		*s = &session{}
	}
	(*s).node, (*s).wrapped = n, (*s).wrapped[:0]
	(*s).Start(w.Cluster.Host(n), (*guide)(w))
	return *s
}

// The functions that end a packet's way return false.

func (w *Walker) stop(step packet.Step) bool {
	w.path.Outcome, w.path.Stop = report.Timeout, w.stopAt(step)
	(*guide)(w).Record(step)
	return false
}

func (w *Walker) stopAt(step packet.Step) *Stop {
	return &Stop{Node: w.at, Step: step, Kind: w.kind, Tunnel: w.tunnel.name}
}

func (w *Walker) undecided(d packet.Doubt) bool {
	w.path.Outcome, w.path.Stop, w.path.Doubt = report.Unknown, nil, &Doubt{w.at, d}
	d.Step.Action = packet.Undecided
	(*guide)(w).Record(d.Step)
	return false
}

func (w *Walker) assume(assumption string) {
	if !slices.Contains(w.Assumptions, assumption) {
		w.Assumptions = append(w.Assumptions, assumption)
	}
}

// guide is the walker as hosts see it.
type guide Walker

func (g *guide) Guess(n int, d packet.Doubt) int {
	g.shortcuts.unfit = true
	return g.guess(n, Doubt{g.at, d})
}

func (g *guide) Assume(assumption string) { (*Walker)(g).assume(assumption) }
func (g *guide) Recording() bool          { return g.recording }

// Chains that fan out take more jumps than memory holds. A hop keeps those of
// its first steps only, and fewer the more steps the walk has in all.
func (w *Walker) roomInHop() int {
	switch {
	case w.steps < 20_000:
		return 1000
	case w.steps < 100_000:
		return 32
	}
	return 0
}

func (g *guide) Record(step packet.Step) {
	if len(g.path.Hops) == 0 {
		return
	}
	hop := &g.path.Hops[len(g.path.Hops)-1]
	full := len(hop.Steps) >= (*Walker)(g).roomInHop()
	if full && (step.Action == packet.Jumped || step.Action == packet.Marked || step.Action == packet.Untracked ||
		step.Action == packet.Returned && step.Place != step.Entered) {
		g.Assume("Some paths take too many jumps and marks to list them all.")
		return
	}
	g.recorded = append(g.recorded, step)
	hop.Steps = g.recorded[len(g.recorded)-len(hop.Steps)-1:]
	g.steps++
}

func (g *guide) Lifted(step packet.Step) bool {
	if len(g.Bypass) == 0 {
		return false
	}
	stop := (*Walker)(g).stopAt(step)
	obstacle, liftable := stop.Obstacle()
	if !liftable || !g.Bypass[obstacle] {
		return false
	}
	g.path.Bypassed = append(g.path.Bypassed, *stop)
	g.shortcuts.unfit = g.shortcuts.unfit || g.shortcuts.learning.endpoint == nil
	return true
}

// Queue answers for a policy engine that runs as a program, as kind's does.
func (g *guide) Queue(rule packet.Step) packet.Action {
	if platform.OwnerOfChain(rule.Place) != platform.NetworkPolicy || !g.Cluster.Objects.Listed["NetworkPolicy"] {
		return packet.Undecided
	}
	g.shortcuts.unfit = g.shortcuts.unfit || len(g.Cluster.Objects.NetworkPolicies) > 0
	g.Assume("The policy engine behind a queue rule does what the NetworkPolicy objects say.")
	for direction, addr := range map[cluster.Direction]netip.Addr{cluster.Ingress: rule.Packet.Dst.Addr(), cluster.Egress: rule.Packet.Src.Addr()} {
		if pod := g.Cluster.PodAt(addr); rule.Packet.Kind == packet.Request && pod != nil && pod.Node == g.at &&
			g.Cluster.Denies(rule.Packet.Flow, direction) != nil {
			return packet.Dropped
		}
	}
	return packet.Accepted
}
