package analyzers

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file turns all the gaps of an input into one next step.

const (
	appendAndCheckAgain = "Append the output of the next step to the input, and check again. " +
		"It holds names and addresses, but no passwords."
	// unnamedNodes stands for a node's name where the input has none.
	unnamedNodes = "the node dialled and the pod's node"
)

// isAskedFor reports whether the next step would fill a gap.
func isAskedFor(group *analysis.Group) bool {
	return slices.Contains([]string{needRules, needLegacy, needPolicy, needNetwork, needSockets, needObjects}, group.Variant)
}

// askOnce gives the first gap the step that fills them all, and the others none.
func askOnce(group *analysis.Group) []report.Command {
	gaps := slices.DeleteFunc(slices.Clone(group.Related), func(g *analysis.Group) bool { return !isAskedFor(g) })
	if len(gaps) == 0 || gaps[0] != group {
		return nil
	}
	var step []report.Command
	var nodes []*cluster.Node
	for _, g := range gaps {
		nodes = append(nodes, g.Nodes...)
		if g.Variant == needObjects {
			step = onKubectl(paste.ObjectsStep)
		}
	}
	if len(nodes) == 0 && group.Cluster.FromBundle {
		return step
	}
	return append(step, readNodes(group.Scope, nodes)...)
}

// readNodes returns the commands that show all of some nodes, and of any others in
// the scope that are shown only in part, so that there is no need to ask again.
func readNodes(scope *analysis.Scope, nodes []*cluster.Node) (commands []report.Command) {
	c := scope.Cluster
	if c.FromBundle {
		return onKubectl(cluster.ReadByPod)
	}
	lacking := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool {
		partlyShown := slices.Contains(scope.Entries, n) && !isShownWhole(c, n)
		return !partlyShown && !slices.Contains(nodes, n)
	})
	unasked := slices.DeleteFunc(slices.Clone(lacking), ranNextStep)
	named := slices.DeleteFunc(slices.Clone(unasked), hasNoName)
	switch {
	case len(lacking) == 0:
		return nil
	case len(unasked) == 0:
		return onKubectl(cluster.ReadByPod) // a pod brings the programs that these nodes lack
	case len(named) == 0 || slices.ContainsFunc(unasked, isPlaceholder):
		return []report.Command{{Node: unnamedNodes, Run: paste.NodeStep}}
	}
	for _, n := range mostTellingNodes(scope, named) {
		commands = append(commands, report.Command{Node: n.Name, Run: paste.NodeStep})
	}
	return commands
}

func ranNextStep(n *cluster.Node) bool { return n.Saved != nil && n.Saved.RanNextStep }

func isPlaceholder(n *cluster.Node) bool { return n.Placeholder }

// hasNoName reports whether a node is only named after its file.
func hasNoName(n *cluster.Node) bool {
	return n.Saved != nil && n.Saved.Unnamed && n.Saved.Name == n.Name
}

// isShownWhole reports whether the next step would add nothing of weight to what is known of a node.
func isShownWhole(c *cluster.Cluster, n *cluster.Node) bool {
	shown := c.Host(n).Shows(n.Addrs[0].Is6())
	showsAll := shown.AllBackends && shown.Routes && shown.Settings
	return showsAll || ranNextStep(n)
}

// mostTellingNodes picks a few of many nodes: those that failed attempts dialled,
// then one that runs a backend and one that runs none, then the others.
func mostTellingNodes(scope *analysis.Scope, nodes []*cluster.Node) []*cluster.Node {
	if len(nodes) <= analysis.MaxNamed {
		return nodes
	}
	var picked []*cluster.Node
	pickFirst := func(fits func(*cluster.Node) bool) {
		i := slices.IndexFunc(nodes, func(n *cluster.Node) bool { return fits(n) && !slices.Contains(picked, n) })
		if i >= 0 && len(picked) < analysis.MaxNamed {
			picked = append(picked, nodes[i])
		}
	}
	ports := scope.Ports
	failed := slices.IndexFunc(scope.Attempts, func(a *analysis.Attempt) bool { return a.Observed.Fails() && a.Frontend.Port != nil })
	if failed >= 0 {
		a := scope.Attempts[failed]
		ports = []*cluster.Port{a.Frontend.Port}
		pickFirst(func(n *cluster.Node) bool { return n == a.Frontend.Node || n == a.Client.Node })
	}
	runsBackend := func(n *cluster.Node) bool {
		return slices.ContainsFunc(ports, func(port *cluster.Port) bool { return port.RunsOn(n) })
	}
	pickFirst(runsBackend)
	pickFirst(func(n *cluster.Node) bool { return !runsBackend(n) })
	for range analysis.MaxNamed {
		pickFirst(runsBackend)
	}
	return picked
}
