package analysis

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file tries fixes of kubectl commands. They may give the cluster a new model, in
// which rules have moved, so the analysis runs again there and its groups are compared.

// maxKubectlWork bounds the rules that one diagnosis predicts for kubectl fixes, so
// that a large cluster is checked quickly. See change.KubectlWork.
const maxKubectlWork = 15_000

// tryKubectlFix marks the fix as simulated if it removes the group's cause and brings no other.
// It reports false only if the fix is shown to help none of the group's connections.
func (d *driver) tryKubectlFix(ctx context.Context, g *Group, fix *report.Fix) bool {
	before := d.scope.Cluster
	var lines []string
	for _, command := range fix.Commands {
		lines = append(lines, command.Run)
	}
	if change.KubectlWork(before, lines...)*d.groupsWithFixes() > maxKubectlWork {
		return true
	}
	fixed, err := change.Kubectl(before, lines...)
	if err != nil {
		return true
	}
	trial := d.trialOn(ctx, fixed, g.connections)
	tried := len(trial.connections)
	if g.analyzer.CheckCluster != nil {
		for _, left := range g.analyzer.CheckCluster(trial.scope) {
			if left.Variant == g.Variant {
				left.analyzer = g.analyzer
				trial.add(left)
			}
		}
	}
	if i := slices.IndexFunc(trial.groups, func(left *Group) bool { return left.is(g.analyzer, g.Variant) }); i >= 0 {
		left := trial.groups[i]
		slices.Sort(left.connections)
		allStillFail := tried > 0 && len(slices.Compact(left.connections)) == tried
		return !allStillFail || trial.isUndecided()
	}
	nothingTried := tried == 0 && g.analyzer.CheckCluster == nil
	if nothingTried || trial.isUndecided() || slices.ContainsFunc(trial.groups, d.isNewGroup) || !d.keepsPoliciesIn(ctx, fixed) {
		return true
	}
	fix.Simulated = true
	fix.Assumes = strings.Join(fixed.Predictions[len(before.Predictions):], " ")
	return true
}

func (d *driver) groupsWithFixes() (count int) {
	for _, g := range d.groups {
		if g.analyzer.SuggestFixes != nil {
			count++
		}
	}
	return count
}

// trialOn judges some of the connections in another model of the cluster.
func (d *driver) trialOn(ctx context.Context, c *cluster.Cluster, which []int) *driver {
	m := newLookup(c)
	trial := &driver{suite: d.suite, scope: m.scope(d.scope), ignore: d.ignore, byKey: map[groupKey]*Group{}}
	for _, i := range which {
		if conn, exists := m.connection(d.connections[i]); exists {
			trial.connections = append(trial.connections, conn)
		}
	}
	trial.checkPaths(ctx)
	return trial
}

func (d *driver) isUndecided() bool {
	return slices.ContainsFunc(d.groups, func(g *Group) bool { return g.undecided || g.analyzer == d.suite.IncompleteInput })
}

// isNewGroup reports whether a trial's group tells of a failure that no finding has.
func (d *driver) isNewGroup(found *Group) bool {
	isKnown := slices.ContainsFunc(d.groups, func(known *Group) bool { return known.is(found.analyzer, found.Variant) })
	return found.Severity != report.Info && !isKnown
}

// keepsPoliciesIn is keepsPolicies for another model of the cluster.
func (d *driver) keepsPoliciesIn(ctx context.Context, fixed *cluster.Cluster) bool {
	isPolicy := func(g *Group) bool { return g.analyzer == d.suite.NetworkPolicy }
	for _, denied := range d.groups {
		if !isPolicy(denied) {
			continue
		}
		trial := d.trialOn(ctx, fixed, denied.connections)
		all := make([]int, len(trial.connections))
		for i := range all {
			all[i] = i
		}
		before := d.workingShare(ctx, d.scope.Cluster, denied.connections, d.obstaclesExcept(isPolicy))
		if trial.workingShare(ctx, fixed, all, trial.obstaclesExcept(isPolicy)) > before+1e-6 {
			return false
		}
	}
	return true
}

// lookup finds the nodes, pods and ports of one model in another, by their names.
type lookup struct {
	*cluster.Cluster
	services map[string]*cluster.Service
}

func newLookup(c *cluster.Cluster) lookup {
	m := lookup{Cluster: c, services: map[string]*cluster.Service{}}
	for _, service := range c.Services {
		m.services[service.String()] = service
	}
	return m
}

func (m lookup) node(old *cluster.Node) *cluster.Node {
	if old == nil {
		return nil
	}
	return m.Node(old.Name)
}

func (m lookup) pod(old *cluster.Pod) *cluster.Pod {
	switch {
	case old == nil:
		return nil
	case old.Name == "":
		return m.PodAt(old.Addrs[0])
	}
	return m.Pod(old.String())
}

func (m lookup) port(old *cluster.Port) *cluster.Port {
	if old == nil || m.services[old.Service.String()] == nil {
		return nil
	}
	for _, port := range m.services[old.Service.String()].Ports {
		if port.Port == old.Port && port.Protocol == old.Protocol {
			return port
		}
	}
	return nil
}

// connection reports false if nobody would make the connection any longer.
func (m lookup) connection(old sim.Connection) (sim.Connection, bool) {
	conn := old
	conn.Entry = m.node(old.Entry)
	conn.From.Node = m.node(old.From.Node)
	conn.From.Pod = m.pod(old.From.Pod)
	conn.Frontend.Node = m.node(old.Frontend.Node)
	conn.Frontend.Pod = m.pod(old.Frontend.Pod)
	conn.Frontend.Port = m.port(old.Frontend.Port)
	port := conn.Frontend.Port
	switch {
	case partsOf(&conn) != partsOf(&old):
		return conn, false
	case conn.Frontend.Kind == cluster.HealthCheck:
		return conn, port.Service.HealthCheckPort == conn.To.Port()
	case conn.Frontend.Kind == cluster.PodPort && port != nil:
		// An Ingress controller dials the endpoint, at whichever port that has now.
		addr := conn.To.Addr()
		i := slices.IndexFunc(port.Endpoints, func(e cluster.Endpoint) bool { return e.Addr.Addr() == addr })
		if i < 0 {
			return conn, false
		}
		conn.To = netip.AddrPortFrom(addr, port.Endpoints[i].Addr.Port())
	}
	return conn, true
}

// partsOf says which of the model's things a connection refers to.
func partsOf(conn *sim.Connection) [6]bool {
	to := conn.Frontend
	return [...]bool{conn.Entry != nil, conn.From.Node != nil, conn.From.Pod != nil, to.Node != nil, to.Pod != nil, to.Port != nil}
}

// scope leaves out what was observed, as that was before the change.
func (m lookup) scope(old *Scope) *Scope {
	scope := &Scope{Cluster: m.Cluster, Namespace: old.Namespace, OwnClients: old.OwnClients, AsIfNATed: old.AsIfNATed}
	for _, port := range old.Ports {
		if found := m.port(port); found != nil {
			scope.Ports = append(scope.Ports, found)
		}
	}
	for _, n := range old.Entries {
		if found := m.node(n); found != nil {
			scope.Entries = append(scope.Entries, found)
		}
	}
	return scope
}
