package analysis

import (
	"context"
	"maps"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// maxLayers bounds how many drops are found one behind the other.
const maxLayers = 12

// Diagnosis is the findings, the gravest first.
type Diagnosis struct {
	Findings []report.Finding
	// Variants has, for each finding, the key that tells it from others with its ID.
	Variants []string
	// Explains has, for each connection, the indexes of the findings about it.
	Explains [][]int
}

// Ignored lists the findings that are expected, each as ID or ID:NAMESPACE/SERVICE.
type Ignored []string

// Has reports whether a finding is expected for a Service.
func (list Ignored) Has(id, service string) bool {
	return len(list) > 0 && (slices.Contains(list, id) || slices.Contains(list, id+":"+service))
}

// obstacles is a set of things that stop packets.
type obstacles = map[sim.Obstacle]bool

// driver is the state of one run of a suite.
type driver struct {
	suite       *Suite
	scope       *Scope
	connections []sim.Connection
	ignore      Ignored
	groups      []*Group
	byKey       map[groupKey]*Group
}

// Diagnose explains the connections, which should be all that do not plainly work.
func Diagnose(ctx context.Context, suite *Suite, scope *Scope, connections []sim.Connection, ignore Ignored) (*Diagnosis, error) {
	d := &driver{suite: suite, scope: scope, connections: connections, ignore: ignore, byKey: map[groupKey]*Group{}}
	d.checkPaths(ctx)
	d.checkCluster()
	slices.SortStableFunc(d.groups, d.gravestFirst)
	result := &Diagnosis{Findings: []report.Finding{}, Explains: make([][]int, len(connections))}
	related := map[*Analyzer][]*Group{}
	for i, group := range d.groups {
		related[group.analyzer] = append(related[group.analyzer], group)
		slices.Sort(group.connections)
		group.connections = slices.Compact(group.connections)
		for _, conn := range group.connections {
			result.Explains[conn] = append(result.Explains[conn], i)
		}
	}
	for _, group := range d.groups {
		group.Related = related[group.analyzer]
		result.Findings = append(result.Findings, d.finding(ctx, group))
		result.Variants = append(result.Variants, group.Variant)
	}
	return result, ctx.Err()
}

// checkPaths judges every connection. When a rule drops one, we report it, skip
// that rule and simulate again. One run thus finds a second firewall behind the first.
func (d *driver) checkPaths(ctx context.Context) {
	pending := make([]int, len(d.connections))
	for i := range pending {
		pending[i] = i
	}
	bypass := obstacles{}
	for layer := 0; layer < maxLayers && len(pending) > 0 && ctx.Err() == nil; layer++ {
		var met obstacles
		pending, met = d.checkLayer(ctx, pending, bypass)
		maps.Copy(bypass, met)
	}
}

// checkLayer judges connections with the known obstacles bypassed. It returns
// the new obstacles, and the connections that met one.
func (d *driver) checkLayer(ctx context.Context, pending []int, bypass obstacles) (again []int, met obstacles) {
	met = obstacles{}
	d.judgeAll(ctx, d.scope.Cluster, pending, bypass, func(conn int, j *judgement) {
		for _, diagnostic := range j.diagnostics {
			group := d.add(diagnostic)
			group.explains(conn)
			if d.isDrop(diagnostic) && diagnostic.Pass.MetObstacle() {
				obstacle, _ := diagnostic.Pass.Path.Stop.Obstacle()
				met[obstacle], group.obstacles[obstacle] = true, true
				again = append(again, conn)
			}
		}
		for _, p := range j.repeated {
			repeat := *p.diagnostic
			repeat.Service = d.connections[conn].Frontend.Name()
			group := d.groupOf(&repeat)
			group.count(&repeat)
			group.explains(conn)
			if d.isDrop(&repeat) && p.metObstacle {
				again = append(again, conn)
			}
		}
		for _, pass := range j.bypassing {
			d.noteBypassed(pass)
		}
	})
	return slices.Compact(again), met
}

func (d *driver) isDrop(diagnostic *Diagnostic) bool {
	return diagnostic.Severity != report.Info && slices.Contains(d.suite.DropChecks, diagnostic.analyzer)
}

// noteBypassed shows each group the later packets that its obstacles would stop,
// such as replies, so that its fix covers them too.
func (d *driver) noteBypassed(pass *Pass) {
	for i := range pass.Path.Bypassed {
		stop := &pass.Path.Bypassed[i]
		obstacle, _ := stop.Obstacle()
		for _, group := range d.groups {
			if group.obstacles[obstacle] {
				stopped := *pass.Path
				stopped.Stop = stop
				group.keep(&Diagnostic{Node: stop.Node, Pass: &Pass{Cluster: pass.Cluster, Conn: pass.Conn, Path: &stopped}})
			}
		}
	}
}

func (d *driver) checkCluster() {
	for _, analyzer := range d.suite.All() {
		if analyzer.CheckCluster == nil {
			continue
		}
		for _, diagnostic := range analyzer.CheckCluster(d.scope) {
			diagnostic.analyzer = analyzer
			if !diagnostic.Fallback || !d.hasCauseFor(diagnostic.service()) {
				d.add(diagnostic)
			}
		}
	}
}

// hasCauseFor reports whether the input shows something, if only a suspicion, that would break a Service.
func (d *driver) hasCauseFor(service string) bool {
	return slices.ContainsFunc(d.groups, func(g *Group) bool {
		isCause := g.Severity != report.Info && g.analyzer != d.suite.IncompleteInput && !g.First().Fallback
		mayBreakIt := len(g.Services) == 0 || slices.Contains(g.Services, service)
		return isCause && mayBreakIt
	})
}
