package diag

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file simulates the connections that the input shows someone making, with curl or the like.

// maxAttempts bounds how many different attempts are simulated.
const maxAttempts = 200

// followedAttempt is an attempt, and the connections that it stands for.
type followedAttempt struct {
	*analysis.Attempt
	connections []sim.Connection
}

// addAttempts puts the attempts that a check is about in its scope and its result.
// It returns the connections that the analyzers should explain.
func addAttempts(ctx context.Context, saved []snapshot.Attempt, scope *analysis.Scope, result *report.Check) []sim.Connection {
	saved = distinct(saved)
	if len(saved) > maxAttempts {
		result.Notes = append(slices.Clip(result.Notes), fmt.Sprintf("Only %d of %d attempts are simulated.", maxAttempts, len(saved)))
		slices.SortStableFunc(saved, func(a, b snapshot.Attempt) int {
			return analysis.TrueFirst(a.Outcome != report.OK, b.Outcome != report.OK)
		})
		saved = saved[:maxAttempts]
	}
	var attempts []followedAttempt
	for _, one := range saved {
		a := followAttempt(ctx, scope.Cluster, one, saved)
		if isAskedAbout(scope, a.Attempt) {
			attempts = append(attempts, a)
			scope.Attempts = append(scope.Attempts, a.Attempt)
			result.Attempts = append(result.Attempts, a.Attempt.Attempt)
		}
	}
	for _, a := range attempts {
		if a.Observed.Fails() {
			addPortsDialled(scope, a.Frontend)
		}
	}
	return connectionsToExplain(attempts)
}

// addPortsDialled widens a check of all Services by those at or behind a frontend, which need not be exposed.
func addPortsDialled(scope *analysis.Scope, dialled cluster.Frontend) {
	if !scope.AllServices || scope.Namespace != "" {
		return
	}
	for _, service := range scope.Cluster.Services {
		for _, port := range service.Ports {
			isDialled := port == dialled.Port || (dialled.Pod != nil && port.HasBackend(dialled.Pod))
			if isDialled && !slices.Contains(scope.Ports, port) {
				scope.Ports = append(scope.Ports, port)
			}
		}
	}
}

// distinct leaves out the attempts that repeat an earlier one.
func distinct(attempts []snapshot.Attempt) (kept []snapshot.Attempt) {
	seen := map[snapshot.Attempt]bool{}
	for _, a := range attempts {
		key := a
		key.Source, key.Text = packet.Source{}, ""
		if !seen[key] {
			seen[key] = true
			kept = append(kept, a)
		}
	}
	return kept
}

// isAskedAbout reports whether an attempt bears on the Services of a check.
func isAskedAbout(scope *analysis.Scope, a *analysis.Attempt) bool {
	if a.Host.IsLoopback() && !scope.Cluster.KnownPort(a.Port) {
		return false // it is some other program on the client, such as kubectl port-forward
	}
	asksAboutAll := scope.AllServices && scope.Namespace == ""
	if asksAboutAll || a.To == "" {
		return true
	}
	return slices.ContainsFunc(scope.Ports, func(port *cluster.Port) bool {
		switch {
		case a.Frontend.Port != nil:
			return a.Frontend.Port == port
		case a.Frontend.Pod != nil:
			return port.HasBackend(a.Frontend.Pod)
		}
		return port.UsesNumber(a.Port)
	})
}

// connectionsToExplain returns those of the attempts that failed. If a right
// address failed too, a wrong one is not the answer, and is left out.
func connectionsToExplain(attempts []followedAttempt) (connections []sim.Connection) {
	rightOneFailed := slices.ContainsFunc(attempts, func(a followedAttempt) bool {
		return a.Observed.Fails() && a.Simulated && a.Frontend.Proxied() && a.Frontend.Kind != cluster.ClusterIP
	})
	for _, a := range attempts {
		besideThePoint := rightOneFailed && a.Frontend.Kind == cluster.NoFrontend
		if a.Observed.Fails() && !besideThePoint {
			connections = append(connections, a.connections...)
		}
	}
	return connections
}

// followAttempt simulates one of all the attempts, if the input tells what it dialled.
func followAttempt(ctx context.Context, c *cluster.Cluster, saved snapshot.Attempt, all []snapshot.Attempt) followedAttempt {
	_, port, _, _ := plan.SplitTarget(saved.To)
	a := &analysis.Attempt{Host: addressDialled(saved), Port: port}
	a.Attempt = report.Attempt{
		Command: report.Evidence{File: saved.Source.File, Line: saved.Source.Line, Text: saved.Text},
		To:      saved.To, Observed: saved.Outcome, Predicted: report.Outcomes{Unknown: 1},
	}
	a.From, a.ClientKnown = clientOfAttempt(c, saved, a.Host)
	a.ClientAssumed = !a.ClientKnown
	if pod := c.Pod(saved.Pod); pod != nil {
		a.Client = sim.PodClient(pod)
	}
	target := resolveAttempt(c, saved, a)
	isStranger := target != nil && target.AsIfNATed && !mayBeANode(c, saved, all)
	if target == nil || isStranger {
		if !a.ClientKnown {
			a.From = "external"
		}
		return followedAttempt{Attempt: a}
	}
	t := followTarget(ctx, c, target)
	first := target.Connections[0]
	a.Simulated = true
	a.Client = first.From
	a.From = first.From.String()
	a.Frontend = first.Frontend
	if target.AsIfNATed || len(target.Connections) > 1 {
		a.Frontend.Node = nil
	}
	a.Predicted = t.outcomes()
	a.Tentative = t.tentativeOutcomes()
	a.Nodes = t.scope.Entries
	if saved.OrUnreachable && a.Tentative.Unreachable > a.Tentative.Refused {
		a.Observed = report.Unreachable
	}
	return followedAttempt{a, t.connections}
}

// addressDialled returns zero for a name that the output does not resolve.
func addressDialled(saved snapshot.Attempt) netip.Addr {
	if host, _, _ := net.SplitHostPort(saved.To); host == "localhost" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return saved.Addr
}

// clientOfAttempt spells the client as --from does, and reports whether the input shows it.
// One that it does not show is taken to be where the address can be reached from.
func clientOfAttempt(c *cluster.Cluster, saved snapshot.Attempt, to netip.Addr) (from string, known bool) {
	switch {
	case c.Node(saved.Node) != nil:
		return "node:" + saved.Node, true
	case c.Pod(saved.Pod) != nil:
		return "pod:" + saved.Pod, true
	case saved.InPod:
		return "node:" + c.Nodes[0].Name, false
	case saved.Host != "" && c.Objects.Listed["Node"]:
		return "external", true
	}
	isInternal := to.IsLoopback() || c.ServiceAt(to).Kind == cluster.ClusterIP || c.PodAt(to) != nil
	if isInternal {
		return "node:" + c.Nodes[0].Name, false
	}
	return "external", false
}

// resolveAttempt returns nil if the input does not tell what was dialled.
func resolveAttempt(c *cluster.Cluster, saved snapshot.Attempt, a *analysis.Attempt) *plan.TraceTarget {
	// A pod has its own loopback, and so has the computer on which a nested node runs.
	onNodesLoopback := !saved.InPod && (saved.Node != "" || c.Nodes[0].NestedIn() == nil)
	onOtherLoopback := a.Host.IsLoopback() && !onNodesLoopback
	if onOtherLoopback || saved.To == "" {
		return nil
	}
	opts := plan.TraceOptions{To: saved.To, From: a.From, Protocol: saved.Protocol.String()}
	host, port, urlPath, _ := plan.SplitTarget(saved.URL)
	isIngress := c.RoutesFor(strings.ToLower(host), port, urlPath) != nil
	switch {
	case a.Host.IsValid():
		opts.To = netip.AddrPortFrom(a.Host, a.Port).String()
	case isIngress && strings.HasPrefix(saved.To, host+":"):
		opts.To = saved.URL
	case !a.ClientKnown && !saved.InPod:
		opts.From = "" // so that a Service's name implies a pod
	}
	target, err := plan.Resolve(c, opts)
	if err != nil {
		return nil
	}
	first := target.Connections[0]
	isOurs := first.Frontend.Kind != cluster.NoFrontend || first.Frontend.Node != nil || c.ServiceAt(first.To.Addr()).Port != nil
	if !isOurs {
		return nil
	}
	return target
}

// mayBeANode reports whether an unknown host that was dialled is likely a node: some attempt dials a node port on it.
func mayBeANode(c *cluster.Cluster, saved snapshot.Attempt, all []snapshot.Attempt) bool {
	host, _, _, _ := plan.SplitTarget(saved.To)
	return slices.ContainsFunc(all, func(other snapshot.Attempt) bool {
		otherHost, port, _, _ := plan.SplitTarget(other.To)
		return otherHost == host && c.OnNodes(port, other.Protocol).Kind == cluster.NodePort
	})
}
