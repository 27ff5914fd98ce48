package analysis

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file lets connections that fail in one way be judged once. The first path is
// recorded and offered to the analyzers. Each later one only adds its Service to the finding.

// Paths says for which paths an analyzer's diagnostic holds. With any but OwnPath, a
// group keeps the hops only of its first diagnostic, and of those that end at an obstacle.
type Paths int

const (
	// OwnPath is for a diagnostic that may depend on anything.
	OwnPath Paths = iota
	// SameClass is for one that depends only on what follows the DNAT, and not on the
	// Service or the very pod: see sim.PathClass.
	SameClass
	// SameDNAT is for one that depends only on the node, the Service port and the address
	// that a DNAT leads to. The analyzer's fixes may depend on nothing but the group's nodes.
	SameDNAT
)

// precedent is the verdict on an earlier path.
type precedent struct {
	// diagnostic is a copy without its Pass. It is nil if the path works, past obstacles that are known.
	diagnostic *Diagnostic
	// ignored and outside are about its Service and its client.
	ignored, outside bool
	metObstacle      bool
}

// precedents are those of the paths that one node has translated.
type precedents struct {
	entry   *cluster.Node
	byClass map[*sim.PathClass]*precedent
	byDNAT  map[dnatKey]*precedent
}

// startAt forgets the precedents of any other entry node.
func (p *precedents) startAt(entry *cluster.Node) {
	if p.entry != entry {
		*p = precedents{entry, map[*sim.PathClass]*precedent{}, map[dnatKey]*precedent{}}
	}
}

type dnatKey struct {
	port *cluster.Port
	to   netip.AddrPort
}

// precedentFor returns the verdict that holds for a path, or nil if it must be judged itself.
func (e *examiner) precedentFor(conn *sim.Connection, path *sim.Path) *precedent {
	if path.Class == nil {
		return nil
	}
	e.precedents.startAt(path.Class.Entry)
	var found *precedent
	if conn.Surprises(e.walker.Cluster, path) {
		found = e.precedentByDNAT(conn, path)
	} else {
		found = e.precedentByClass(conn, path)
	}
	if found != nil && found.diagnostic != nil && e.ignores(found.diagnostic, conn) != found.ignored {
		return nil // it belongs to another finding
	}
	return found
}

func (e *examiner) precedentByClass(conn *sim.Connection, path *sim.Path) *precedent {
	byClass := e.precedents.byClass
	if byClass[path.Class] == nil && e.worksPastKnownObstacles(&Pass{Cluster: e.walker.Cluster, Conn: conn, Path: path}) {
		byClass[path.Class] = &precedent{}
	}
	return byClass[path.Class]
}

func (e *examiner) precedentByDNAT(conn *sim.Connection, path *sim.Path) *precedent {
	found := e.precedents.byDNAT[dnatKey{conn.Frontend.Port, path.Target}]
	if found == nil || !meetsNoObstacle(path) {
		return nil
	}
	if conn.From.IsOutside() && !found.outside {
		return nil // an outside client is the better example, so its path is always judged once
	}
	return found
}

func (e *examiner) ignores(d *Diagnostic, conn *sim.Connection) bool {
	return len(e.ignore) > 0 && e.ignore.Has(d.analyzer.ID, conn.Frontend.Name())
}

// bypassKey is equal for two packets that one obstacle would stop, and one fix lets through.
type bypassKey struct {
	obstacle sim.Obstacle
	stoppedKind
}

// bypassKeys has a key for each obstacle that a path has passed.
func (p *Pass) bypassKeys(yield func(bypassKey) bool) {
	stopped := *p.Path
	at := Pass{Cluster: p.Cluster, Conn: p.Conn, Path: &stopped}
	for i := range p.Path.Bypassed {
		stopped.Stop = &p.Path.Bypassed[i]
		obstacle, _ := stopped.Stop.Obstacle()
		if !yield(bypassKey{obstacle, at.stoppedKind()}) {
			return
		}
	}
}

// worksPastKnownObstacles reports whether a path works, and shows the fixes no packet that an earlier one has not.
func (e *examiner) worksPastKnownObstacles(pass *Pass) bool {
	if pass.Path.Outcome != report.OK || len(pass.Path.NodesWithGaps) > 0 || pass.Path.PodNodeGuessed {
		return false
	}
	for key := range pass.bypassKeys {
		if !e.bypassed[key] || key.namesPort() {
			return false
		}
	}
	return true
}

// meetsNoObstacle reports whether all of a path's rules are known, and it neither passed an obstacle nor ended at one.
func meetsNoObstacle(path *sim.Path) bool {
	return len(path.Bypassed) == 0 && len(path.NodesWithGaps) == 0 && !(&Pass{Path: path}).MetObstacle()
}

// setPrecedent keeps the verdict on a path, if it holds for others.
func (e *examiner) setPrecedent(pass *Pass, found []*Diagnostic) {
	conn, path := pass.Conn, pass.Path
	if path.Class == nil || path.Outcome == report.Unknown || len(found) > 1 {
		return
	}
	e.precedents.startAt(path.Class.Entry)
	p := &precedent{outside: conn.From.IsOutside(), metObstacle: pass.MetObstacle()}
	holdsFor := SameClass
	if len(found) == 1 {
		copied := *found[0]
		copied.Pass = nil
		p.diagnostic, p.ignored = &copied, e.ignores(&copied, conn)
		holdsFor = copied.analyzer.HoldsFor
	}
	switch surprises := conn.Surprises(pass.Cluster, path); {
	case holdsFor == SameClass && !surprises && !pass.stopsByPort():
		e.precedents.byClass[path.Class] = p
	case holdsFor == SameDNAT && surprises && meetsNoObstacle(path):
		e.precedents.byDNAT[dnatKey{conn.Frontend.Port, path.Target}] = p
	}
}

// stopsByPort reports whether a fix for one of the path's obstacles would name a port
// of the connection. The paths of a class may differ in that.
func (p *Pass) stopsByPort() bool {
	for key := range p.bypassKeys {
		if key.namesPort() {
			return true
		}
	}
	return p.MetObstacle() && p.stoppedKind().namesPort()
}
