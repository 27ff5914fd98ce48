package cause

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

const (
	// maxLayers bounds how many obstacles are lifted one behind the other.
	maxLayers = 12
	// batchSize is how many connections' recorded paths are handled at once.
	batchSize = 256
)

// Diagnosis is the findings, the gravest first.
type Diagnosis struct {
	Findings []report.Finding
	// Explains has, for each connection, the indexes of the findings about it.
	Explains [][]int
}

// Ignorer reports whether a finding is expected for a Service.
type Ignorer func(id, service string) bool

type diagnosis struct {
	*Scope
	connections []sim.Connection
	ignore      Ignorer
	groups      []*Group
	byKey       map[groupKey]*Group
}

type groupKey struct {
	analyzer *Analyzer
	variant  string
	changing bool
	ignored  bool
}

// Diagnose explains the connections, which should be all that are not plainly fine.
func Diagnose(ctx context.Context, scope *Scope, connections []sim.Connection, ignore Ignorer) (*Diagnosis, error) {
	d := &diagnosis{Scope: scope, connections: connections, ignore: ignore, byKey: map[groupKey]*Group{}}
	pending := make([]int, len(connections))
	for i := range pending {
		pending[i] = i
	}
	lifted := map[sim.Obstacle]bool{}
	for layer := 0; layer < maxLayers && len(pending) > 0 && ctx.Err() == nil; layer++ {
		pending = d.lookBehind(ctx, pending, lifted)
	}
	for _, analyzer := range catalogue() {
		if analyzer.CheckCluster != nil {
			for _, diagnostic := range analyzer.CheckCluster(scope) {
				d.file(verdict{analyzer, diagnostic}, -1)
			}
		}
	}
	slices.SortStableFunc(d.groups, gravestFirst)
	result := &Diagnosis{Findings: []report.Finding{}, Explains: make([][]int, len(connections))}
	for i, group := range d.groups {
		slices.Sort(group.connections)
		group.connections = slices.Compact(group.connections)
		for _, conn := range group.connections {
			result.Explains[conn] = append(result.Explains[conn], i)
		}
	}
	for _, group := range d.groups {
		result.Findings = append(result.Findings, d.finding(ctx, group))
	}
	return result, ctx.Err()
}

// lookBehind walks the connections with the known obstacles lifted, and files
// what it finds. It lifts the new obstacles, and returns the connections that met one.
func (d *diagnosis) lookBehind(ctx context.Context, pending []int, lifted map[sim.Obstacle]bool) (again []int) {
	met := map[sim.Obstacle]bool{}
	d.judgeAll(ctx, d.Scope.Cluster, pending, lifted, func(conn int, attempts []Pass, verdicts []verdict) {
		for _, v := range verdicts {
			group := d.file(v, conn)
			if stop := v.Pass.Path.Stop; stop != nil && v.Severity != report.Info && slices.Contains(dropChecks, v.cause) {
				if obstacle, liftable := stop.Obstacle(); liftable {
					met[obstacle], group.obstacles[obstacle] = true, true
					again = append(again, conn)
				}
			}
		}
		for _, pass := range attempts {
			d.notePassed(&pass)
		}
	})
	maps.Copy(lifted, met)
	return slices.Compact(again)
}

// notePassed shows each case the later packets that its obstacles would stop,
// such as replies, so that its fix covers them too.
func (d *diagnosis) notePassed(pass *Pass) {
	for i := range pass.Path.Bypassed {
		obstacle, _ := pass.Path.Bypassed[i].Obstacle()
		for _, group := range d.groups {
			if group.obstacles[obstacle] {
				stopped := *pass.Path
				stopped.Stop = &pass.Path.Bypassed[i]
				group.keep(&Diagnostic{Node: stopped.Stop.Node, Pass: &Pass{Cluster: pass.Cluster, Conn: pass.Conn, Path: &stopped}})
			}
		}
	}
}

// judgeAll walks and judges connections on all cores, and visits them in order.
func (d *diagnosis) judgeAll(ctx context.Context, c *cluster.Cluster, which []int, lifted map[sim.Obstacle]bool, visit func(int, []Pass, []verdict)) {
	walkers := make([]sim.Walker, parallel.Cores())
	for i := range walkers {
		walkers[i] = sim.Walker{Cluster: c, Bypass: lifted, KeepHops: true, TakeShortcuts: true, Done: ctx.Done()}
	}
	var visiting sync.WaitGroup // one batch, while the next is walked
	defer visiting.Wait()
	for batch := range slices.Chunk(which, batchSize) {
		if ctx.Err() != nil {
			return
		}
		attempts, verdicts := make([][]Pass, len(batch)), make([][]verdict, len(batch))
		parallel.Spread(len(batch), func(core, i int) {
			conn := &d.connections[batch[i]]
			paths := slices.Clone(walkers[core].Walk(conn))
			attempts[i] = make([]Pass, len(paths))
			for j := range paths {
				// Only a path that plainly works has no hops; it needs no judging.
				if attempts[i][j] = (Pass{Cluster: c, Conn: conn, Path: &paths[j]}); paths[j].Hops != nil || paths[j].Outcome != report.OK {
					verdicts[i] = append(verdicts[i], judge(&attempts[i][j])...)
				}
			}
			// A cause that names the open question says more than "cannot tell".
			if slices.ContainsFunc(verdicts[i], func(v verdict) bool { return v.Undecided && v.cause != &incompleteInput }) {
				verdicts[i] = slices.DeleteFunc(verdicts[i], func(v verdict) bool { return v.Variant == cannotTell })
			}
		})
		visiting.Wait()
		visiting.Go(func() {
			for i, conn := range batch {
				visit(conn, attempts[i], verdicts[i])
			}
		})
	}
}
