package analysis

import (
	"context"
	"slices"
	"sync"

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
	passes      []Pass
	diagnostics []*Diagnostic
}

// judgeConnection walks a connection, and finds the causes of each of its paths.
func (s *Suite) judgeConnection(walker *sim.Walker, conn *sim.Connection) (j judgement) {
	paths := slices.Clone(walker.Walk(conn))
	j.passes = make([]Pass, len(paths))
	for i := range paths {
		j.passes[i] = Pass{Cluster: walker.Cluster, Conn: conn, Path: &paths[i]}
		plainlyWorks := paths[i].Hops == nil && paths[i].Outcome == report.OK
		if !plainlyWorks {
			j.diagnostics = append(j.diagnostics, s.judge(&j.passes[i])...)
		}
	}
	saysWhy := func(d *Diagnostic) bool {
		provenFault := d.Certain && d.Severity == report.Error
		namesDoubt := d.Undecided && d.analyzer != s.IncompleteInput
		return provenFault || namesDoubt
	}
	if slices.ContainsFunc(j.diagnostics, saysWhy) {
		j.diagnostics = slices.DeleteFunc(j.diagnostics, func(d *Diagnostic) bool { return d.Vague })
	}
	return j
}

// batchSize is how many connections' recorded paths are held at once.
const batchSize = 256

// judgeAll walks and judges some of the connections on all cores, and visits them in order.
func (d *driver) judgeAll(ctx context.Context, c *cluster.Cluster, which []int, bypass obstacles, visit func(conn int, j judgement)) {
	walkers := make([]sim.Walker, parallel.Cores())
	for i := range walkers {
		walkers[i] = sim.Walker{Cluster: c, Bypass: bypass, KeepHops: true, TakeShortcuts: true, Done: ctx.Done()}
	}
	// One batch is visited while the next is walked.
	var visiting sync.WaitGroup
	defer visiting.Wait()
	for batch := range slices.Chunk(which, batchSize) {
		if ctx.Err() != nil {
			return
		}
		judgements := make([]judgement, len(batch))
		parallel.Spread(len(batch), func(core, i int) {
			judgements[i] = d.suite.judgeConnection(&walkers[core], &d.connections[batch[i]])
		})
		visiting.Wait()
		visiting.Go(func() {
			for i, conn := range batch {
				visit(conn, judgements[i])
			}
		})
	}
}
