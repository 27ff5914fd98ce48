package analyzers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var breaksLater = analysis.Analyzer{
	ID:           "breaks-later",
	Describe:     describeBreaksLater,
	SuggestFixes: suggestOwnCommands(""),
}

// The check runs the Suite that it is a part of, so it cannot be named in the declaration.
func init() { breaksLater.CheckCluster = checkBreaksLater }

// checkBreaksLater plays the events that lie ahead, on one node of each kind, and reports the connections that they break.
func checkBreaksLater(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	nodes := slices.DeleteFunc(slices.Clone(scope.Entries), func(n *cluster.Node) bool { return change.EventsAhead(c, n) == nil })
	if scope.Plan == nil || len(nodes) == 0 {
		return nil
	}
	samples := sampleTargets(scope.Plan)
	for _, alike := range likeNodes(c, nodes, samples) {
		n := alike[0]
		var working []sim.Connection
		// A cause that several events share is told once, for the first.
		firstEvent := map[string]change.Event{}
		for _, event := range change.EventsAhead(c, n) {
			after := change.AtBest(c, n, event)
			if after == nil {
				continue
			}
			if working == nil {
				working = connectionsThat(c, samples.connections(scope.Plan, n), func(o report.Outcomes) bool { return o.OK > 1-1e-6 })
			}
			for _, f := range faultsAfter(after, working) {
				firstEvent[f.ID] = cmp.Or(firstEvent[f.ID], event)
				if firstEvent[f.ID] == event {
					found = append(found, laterDiagnostics(c, after, alike, event, f)...)
				}
			}
		}
	}
	return found
}

func eventAndCause(variant string) (event, cause string) {
	event, cause, _ = strings.Cut(variant, ":")
	return event, cause
}

// faultsAfter explains those of the connections that fail in a predicted cluster.
func faultsAfter(after *cluster.Cluster, connections []sim.Connection) []report.Finding {
	broken := connectionsThat(after, connections, func(o report.Outcomes) bool { return o.Failing() > 0 })
	if len(broken) == 0 {
		return nil
	}
	onPaths := *Suite
	onPaths.OtherChecks = nil
	// It fails only if it is cancelled.
	diagnosis, _ := analysis.Diagnose(context.Background(), &onPaths, &analysis.Scope{Cluster: after}, broken, nil)
	return slices.DeleteFunc(diagnosis.Findings, func(f report.Finding) bool { return f.Severity == report.Info || f.Undecided })
}

func connectionsThat(c *cluster.Cluster, connections []sim.Connection, fare func(report.Outcomes) bool) []sim.Connection {
	walker := sim.Walker{Cluster: c}
	return slices.DeleteFunc(slices.Clone(connections), func(conn sim.Connection) bool { return !fare(sim.Tally(walker.Walk(&conn))) })
}

// laterDiagnostics reports, for each of the nodes, a finding that an event brings on the first.
func laterDiagnostics(c, after *cluster.Cluster, nodes []*cluster.Node, event change.Event, f report.Finding) []*analysis.Diagnostic {
	var found []*analysis.Diagnostic
	lasting := lastingFix(c, nodes[0], event, f)
	for i, n := range nodes {
		d := analysis.New(report.Info, n).As(event.Name + ":" + f.ID)
		for _, line := range lasting.lines {
			d.Commands = append(d.Commands, analysis.Command{Node: n, Run: line})
		}
		if i == 0 {
			d.Evidence = slices.DeleteFunc(slices.Clone(f.Evidence), func(e report.Evidence) bool { return e.File == "" })
			d.Note = fmt.Sprintf("After `%s`, %s (%s).\n%s%s", event.Command, f.Summary, f.ID, lasting.why, whatFailsToLoad(after))
		}
		found = append(found, d)
	}
	return found
}

// whatFailsToLoad repeats the prediction that a file is not loaded, if there is one.
func whatFailsToLoad(after *cluster.Cluster) string {
	for _, prediction := range after.Predictions {
		if strings.Contains(prediction, "fails to load") {
			return strings.TrimPrefix(prediction, "Prediction:")
		}
	}
	return ""
}

func describeBreaksLater(group *analysis.Group) (string, []string) {
	event, _ := eventAndCause(group.Variant)
	// One node stands for all in saying what would happen. The reasons may differ.
	var details []string
	for _, note := range group.AllNotes() {
		what, why, _ := strings.Cut(note, "\n")
		if details == nil {
			details = []string{what}
		}
		details = appendNew(details, why)
	}
	return fmt.Sprintf("connections through %s work only until the next %s", group.NodeList(), event), details
}

// samples has, for each node, one target of each kind that the node has a backend of. Under nil it has one of every kind.
type samples map[*cluster.Node]map[targetKind]*plan.Target

// targetKind is equal for targets that a firewall or a sysctl treats alike.
type targetKind struct {
	protocol string
	// hostPort is set where a connection ends at a port of the node itself, or is translated by portmap.
	hostPort                                     uint16
	nodePort, balanced, externalIP, local, toPod bool
}

func sampleTargets(p *plan.Plan) samples {
	all := samples{}
	add := func(n *cluster.Node, kind targetKind, t *plan.Target) {
		if all[n] == nil {
			all[n] = map[targetKind]*plan.Target{}
		}
		if all[n][kind] == nil {
			all[n][kind] = t
		}
	}
	for i := range p.Targets {
		t := &p.Targets[i]
		if t.Port == nil && t.Pod == nil {
			add(nil, targetKind{toPod: true}, t)
			continue
		}
		if t.Port == nil {
			port := t.Describe()
			add(t.Pod.Node, targetKind{protocol: port.Protocol, hostPort: port.Port, toPod: !t.Pod.HostNetwork}, t)
			continue
		}
		s := t.Port.Service
		for _, e := range t.Port.Endpoints {
			kind := targetKind{
				protocol: t.Port.Protocol.String(), nodePort: t.Port.NodePort != 0, local: s.ExternalPolicyLocal,
				balanced: len(s.LoadBalancerIPs) > 0, externalIP: len(s.ExternalIPs) > 0,
			}
			if e.Pod == nil || e.Pod.HostNetwork {
				kind.hostPort = e.Addr.Port()
			}
			if e.Ready {
				add(e.Node, kind, t)
				add(nil, kind, t)
			}
		}
	}
	return all
}

// kindsOn names the kinds of target that a node has, sorted.
func (s samples) kindsOn(n *cluster.Node) []targetKind {
	return slices.SortedFunc(maps.Keys(s[n]), func(a, b targetKind) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
}

// connections returns a few that enter at a node, and a few that come to its pods through another.
func (s samples) connections(p *plan.Plan, n *cluster.Node) (connections []sim.Connection) {
	own := slices.IndexFunc(p.Entries, func(e plan.Entry) bool { return e.Node == n })
	if own < 0 {
		return nil
	}
	var conn sim.Connection
	dial := func(of *cluster.Node, entry int) {
		for _, kind := range s.kindsOn(of) {
			p.Connections(s[of][kind], &p.Entries[entry], &conn, func(plan.Column) { connections = append(connections, conn) })
		}
	}
	dial(nil, own)
	dial(n, own)
	dial(n, (own+1)%len(p.Entries))
	return connections
}

// likeNodes groups the nodes for which one prediction will do.
func likeNodes(c *cluster.Cluster, nodes []*cluster.Node, s samples) (groups [][]*cluster.Node) {
	index := map[string]int{}
	for _, n := range nodes {
		// With one pod the node forwards, and with two they can meet on its bridge.
		pods := slices.DeleteFunc(slices.Clone(n.Pods), func(pod *cluster.Pod) bool { return pod.HostNetwork })
		key := fmt.Sprint(change.Likeness(c, n), min(len(pods), 2), s.kindsOn(n))
		if _, known := index[key]; !known {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], n)
	}
	return groups
}
