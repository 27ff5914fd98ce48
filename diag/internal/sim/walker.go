package sim

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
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
	cache     dnatCache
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
	// arrival is the link on which an outside client's packets reach the first node.
	arrival string
	// sent is the client's own view of the connection.
	sent packet.Flow
	// entered is the source with which the request came to the last node. It is zero if the node sent it.
	entered netip.AddrPort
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
	w.conn, w.steps = conn, 0
	w.cache.partlyCached = w.cache.partlyCached[:0]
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
// tentative: gaps in the input are not taken into account.
func (w *Walker) First(conn *Connection) Path {
	w.conn, w.steps = conn, 0
	w.reset()
	w.run(true)
	return w.path
}

// run plays the connection once, along the brancher's current branch.
func (w *Walker) run(recording bool) {
	w.startRun()
	w.path = Path{Target: w.conn.To}
	w.sessions, w.at = w.sessions[:0], nil
	w.recording = recording
	w.connect()
	for _, s := range w.sessions {
		w.work += s.Work()
		if w.ruleGaps(s.node) == cluster.RoutingRulesUnknown && w.hasForeignMark(s) {
			w.path.NodesWithGaps = append(w.path.NodesWithGaps, s.node)
		}
	}
	w.keepSteps()
	w.finishWithCache()
	w.path.PodNodeGuessed = w.path.PodNodeGuessed || w.Cluster.NodeIsGuessed(w.path.Target.Addr())
	w.path.TentativeOutcome = w.path.Outcome
	if w.path.Stop != nil && w.path.Outcome == report.Unknown {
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
	if w.ruleGaps(n)&^cluster.RoutingRulesUnknown != 0 {
		w.path.NodesWithGaps = append(w.path.NodesWithGaps, n)
	}
	w.sessions = slices.Grow(w.sessions, 1)[:len(w.sessions)+1]
	slot := &w.sessions[len(w.sessions)-1]
	if *slot == nil {
		*slot = &session{}
	}
	s := *slot
	s.node, s.wrapped = n, s.wrapped[:0]
	s.Start(w.Cluster.Host(n), (*guide)(w))
	return s
}

// stop ends a packet's way with a failure. Like undecided it returns false, for "did not arrive".
func (w *Walker) stop(step packet.Step) bool {
	w.path.Outcome, w.path.Stop = report.Timeout, w.stopAt(step)
	(*guide)(w).Record(step)
	return false
}

func (w *Walker) stopAt(step packet.Step) *Stop {
	return &Stop{Node: w.at, Step: step, Kind: w.kind, Tunnel: w.tunnel.name}
}

func (w *Walker) undecided(d packet.Doubt) bool {
	w.path.Outcome = report.Unknown
	w.path.Stop, w.path.Doubt = nil, &Doubt{w.at, d}
	d.Step.Action = packet.Undecided
	(*guide)(w).Record(d.Step)
	return false
}

func (w *Walker) assume(assumption string) {
	if !slices.Contains(w.Assumptions, assumption) {
		w.Assumptions = append(w.Assumptions, assumption)
	}
}
