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
	// TakeShortcuts skips what follows a DNAT if its like has been walked before. The paths
	// are the same, except that a Stop, Bypassed ones too, may be that of another path of the
	// same PathClass. The fields above must not change between walks then.
	TakeShortcuts bool
	// NeedsHops, if set, picks the paths whose hops are kept although KeepHops is not set.
	NeedsHops func(*Connection, *Path) bool
	// Done, once closed, leaves the branches that are not yet walked unknown.
	Done <-chan struct{}
	// Assumptions collects what the walks have taken for granted.
	Assumptions []string

	brancher
	runs      int
	cache     cache
	shortcut  shortcut
	crossings []crossing
	scout     *scout
	// preview is a path as NeedsHops is shown it.
	preview Path

	recording bool
	steps     int // recorded in this walk
	// recorded has the steps of all hops of this run, until its path gets a copy. The
	// next two lend the path their memory for as long.
	recorded []packet.Step
	hops     []Hop
	bypassed []Stop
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
	w.reset()
	for more := true; more; more = w.finishRun(&w.path) {
		w.run(w.KeepHops)
		if w.NeedsHops != nil && w.NeedsHops(conn, &w.path) {
			class := w.path.Class
			w.run(true)
			w.path.Class = class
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
	w.path = Path{Target: w.conn.To, Hops: w.hops[:0], Bypassed: w.bypassed[:0]}
	w.runs++
	w.sessions, w.crossings, w.at = w.sessions[:0], w.crossings[:0], nil
	w.recording = recording
	w.connect()
	for _, s := range w.sessions {
		w.work += s.Work()
		if w.ruleGaps(s.node) == cluster.RoutingRulesUnknown && w.hasForeignMark(s) {
			w.path.NodesWithGaps = append(w.path.NodesWithGaps, s.node)
		}
	}
	w.copyRecords()
	w.finishShortcut()
	w.path.PodNodeGuessed = w.path.PodNodeGuessed || w.Cluster.NodeIsGuessed(w.path.Target.Addr())
	w.path.TentativeOutcome = w.path.Outcome
	if w.path.Stop != nil && w.path.Outcome == report.Unknown {
		w.path.TentativeOutcome = report.Timeout // it fails; whether the refusal gets back is open
	}
}

// copyRecords gives the path its own copy of its hops, their steps, and what it has bypassed.
func (w *Walker) copyRecords() {
	w.hops, w.bypassed = w.path.Hops, w.path.Bypassed
	w.path.Hops = append([]Hop(nil), w.hops...)
	w.path.Bypassed = append([]Stop(nil), w.bypassed...)
	kept := slices.Clone(w.recorded)
	for i := range w.path.Hops {
		if hop := &w.path.Hops[i]; hop.Steps != nil {
			n := len(hop.Steps)
			hop.Steps, kept = kept[:n:n], kept[n:]
		}
	}
	w.recorded = w.recorded[:0]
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
	w.path.Outcome, w.path.Stop = report.Timeout, new(w.stopAt(step))
	(*guide)(w).Record(step)
	return false
}

func (w *Walker) stopAt(step packet.Step) Stop {
	return Stop{Node: w.at, Step: step, Kind: w.kind, Tunnel: w.tunnel.name}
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
