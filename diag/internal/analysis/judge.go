package analysis

import (
	"cmp"
	"context"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// judge finds the causes of one path.
func (s *Suite) judge(pass *Pass) (found []*Diagnostic) {
	unknown := pass.Path.Outcome == report.Unknown
	// try keeps and returns the diagnostic of the first analyzer that has one.
	try := func(analyzers ...*Analyzer) *Diagnostic {
		for _, analyzer := range analyzers {
			d := analyzer.CheckPath(pass)
			if d == nil {
				continue
			}
			d.analyzer, d.Pass = analyzer, pass
			if unknown && !d.Certain {
				d.AsSuspicion()
			}
			found = append(found, d)
			return d
		}
		return nil
	}
	// If the request was not DNATed, its drop is only a symptom, so do not report
	// the drop as a second fault.
	natFault := try(s.NATChecks...)
	secondFault := natFault != nil && !natFault.ExplainsEnd && pass.Translated() && pass.MetObstacle()
	lookForDrop := natFault == nil || secondFault
	if lookForDrop && !pass.endedByHiddenRule() {
		try(s.DropChecks...)
	}
	if len(found) == 0 {
		try(s.Unexplained)
	}
	explained := slices.ContainsFunc(found, func(d *Diagnostic) bool { return d.Undecided || d.Severity == report.Error })
	unknownForNoReason := unknown && !explained
	if pass.lacksInput() || unknownForNoReason {
		try(s.IncompleteInput)
	}
	return found
}

// judgement is what the analyzers make of all the paths of one connection.
type judgement struct {
	diagnostics []*Diagnostic
	// repeated are the diagnostics of earlier connections that hold for this one too.
	repeated []*precedent
	// bypassing are the paths that have passed an obstacle.
	bypassing []*Pass
	// workingShare sums the shares of the paths that get through.
	workingShare float64
}

// examiner walks and judges connections on one core.
type examiner struct {
	*driver
	walker     sim.Walker
	precedents precedents
	// bypassed has the kinds of packet that the recorded paths have taken past obstacles.
	bypassed map[bypassKey]bool
}

func (d *driver) newExaminer(ctx context.Context, c *cluster.Cluster, bypass obstacles) *examiner {
	e := &examiner{driver: d, bypassed: map[bypassKey]bool{}}
	e.walker = sim.Walker{Cluster: c, Bypass: bypass, TakeShortcuts: true, Done: ctx.Done()}
	e.walker.NeedsHops = func(conn *sim.Connection, path *sim.Path) bool {
		return !conn.PlainlyWorks(c, path) && e.precedentFor(conn, path) == nil
	}
	return e
}

// judgeConnection walks a connection, and finds the causes of each of its paths.
func (e *examiner) judgeConnection(conn *sim.Connection) (j judgement) {
	c, paths := e.walker.Cluster, e.walker.Walk(conn)
	for i := range paths {
		path := &paths[i]
		if path.TentativeOutcome == report.OK {
			j.workingShare += path.Share
		}
		if path.Hops == nil && path.Class != nil && !conn.PlainlyWorks(c, path) {
			j.repeat(e.precedentFor(conn, path))
			continue
		}
		if path.Hops == nil && path.Outcome == report.OK {
			continue
		}
		pass := &Pass{Cluster: c, Conn: conn, Path: new(*path)}
		found := e.suite.judge(pass)
		e.setPrecedent(pass, found)
		j.diagnostics = append(j.diagnostics, found...)
		if len(path.Bypassed) > 0 {
			j.bypassing = append(j.bypassing, pass)
		}
		for key := range pass.bypassKeys {
			e.bypassed[key] = true
		}
	}
	saysWhy := func(d *Diagnostic) bool {
		provenFault := d.Certain && d.Severity == report.Error
		namesDoubt := d.Undecided && d.analyzer != e.suite.IncompleteInput
		return provenFault || namesDoubt
	}
	if j.has(saysWhy) {
		j.diagnostics = slices.DeleteFunc(j.diagnostics, func(d *Diagnostic) bool { return d.Vague })
	}
	return j
}

func (j *judgement) repeat(p *precedent) {
	if p.diagnostic != nil && !slices.Contains(j.repeated, p) {
		j.repeated = append(j.repeated, p)
	}
}

// has reports whether one of the diagnostics fits. Those that are repeated have no Pass.
func (j *judgement) has(fits func(*Diagnostic) bool) bool {
	return slices.ContainsFunc(j.diagnostics, fits) || slices.ContainsFunc(j.repeated, func(p *precedent) bool { return fits(p.diagnostic) })
}

// pathsInBatch bounds how many recorded paths one core holds at once.
const pathsInBatch = 8192

// batches cuts a list of connections wherever the first node changes, since
// those that start at one node have the most in common.
func (d *driver) batches(which []int) (batches [][]int) {
	var node *cluster.Node
	paths := 0
	for _, index := range which {
		conn := &d.connections[index]
		first := cmp.Or(conn.From.Node, conn.Entry, conn.Frontend.Node)
		if batches == nil || first != node || paths >= pathsInBatch {
			batches = append(batches, nil)
			node, paths = first, 0
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], index)
		paths++
		if port := conn.Frontend.Port; port != nil {
			paths += len(port.Endpoints)
		}
	}
	return batches
}

// judgeAll walks and judges some of the connections on all cores, and visits them in order.
func (d *driver) judgeAll(ctx context.Context, c *cluster.Cluster, which []int, bypass obstacles, visit func(conn int, j *judgement)) {
	examiners := make([]*examiner, parallel.Cores())
	for core := range examiners {
		examiners[core] = d.newExaminer(ctx, c, bypass)
	}
	batches := d.batches(which)
	judgeBatch := func(core, i int) []judgement {
		judgements := make([]judgement, len(batches[i]))
		for k := 0; k < len(judgements) && ctx.Err() == nil; k++ {
			judgements[k] = examiners[core].judgeConnection(&d.connections[batches[i][k]])
		}
		return judgements
	}
	visited := 0
	parallel.Ordered(len(batches), judgeBatch, func(judgements []judgement) {
		for i := range judgements {
			visit(which[visited], &judgements[i])
			visited++
		}
	})
}
