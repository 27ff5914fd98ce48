package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var incompleteInput = analysis.Analyzer{
	ID: "incomplete-input",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		doubted := pass.Path.Outcome == report.Unknown && pass.Path.Doubt != nil && !pass.Path.Doubt.Step.Place.Assumed
		switch {
		case doubted:
		case len(pass.Path.NodesWithGaps) > 0:
			return ruleGap(pass.Cluster, pass.Path.NodesWithGaps[0], cluster.Family(pass.Conn.To.Addr()))
		default:
			return unplacedPods()
		}
		variant := cannotTell
		switch pass.Path.Doubt.Kind {
		case packet.MissingRules:
			variant = needRules
		case packet.LinkName:
			variant = needNetwork
		case packet.Sockets:
			variant = needSockets
		}
		diagnostic := gap(pass.Path.Doubt.Node, variant, sim.Quote(pass.Path.Doubt.Step))
		if diagnostic.Note = analysis.Sentence(pass.Path.Doubt.Why); pass.Path.Doubt.Node == nil && variant != cannotTell {
			diagnostic.Variant = cannotTell
		}
		diagnostic.Vague = diagnostic.Variant == cannotTell
		return diagnostic
	},
	CheckCluster: func(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
		for _, p := range scope.Cluster.Problems {
			diagnostic := gap(nil, unreadable)
			diagnostic.Note = p.Error()
			claims = append(claims, diagnostic)
		}
		for _, p := range scope.Ports {
			if !p.Service.EndpointsKnown && len(p.Endpoints) == 0 && !p.Service.FromRules {
				diagnostic := gap(nil, needObjects)
				diagnostic.Port, diagnostic.Note = p, "The endpoints of "+p.Service.String()+" are not shown."
				claims = append(claims, diagnostic)
			}
		}
		for _, n := range scope.Entries {
			if scope.Cluster.State(n).Dataplane == nil && scope.Cluster.RuleGaps(n, n.Addrs[0])&^cluster.RoutingRulesUnknown != 0 {
				claims = append(claims, ruleGap(scope.Cluster, n, cluster.Family(n.Addrs[0])))
			}
		}
		claims = append(claims, hiddenControllers(scope)...)
		claims = append(claims, missingNodes(scope)...)
		if scope.AsIfNATed {
			claims = append(claims, gap(nil, unknownAddress))
		}
		if scope.Empty && scope.Cluster.Lists("Service", scope.Namespace) {
			claims = append(claims, gapInOwnWords(emptyScope, nothingExposed(scope.Namespace)))
		} else if scope.Empty {
			diagnostic := gap(nil, needObjects)
			diagnostic.Note = "It shows no Service to check."
			claims = append(claims, diagnostic)
		}
		return claims
	},
	Describe: func(group *analysis.Group) (string, []string) {
		headline, hasHeadline := incompleteInputHeadlines[group.Variant]
		if !hasHeadline {
			return group.First().Note, nil
		}
		return strings.Replace(headline, "NODES", group.NodeList(), 1), group.Notes()
	},
	Next: func(group *analysis.Group) (commands []report.Command) {
		command := settles[group.Variant]
		if command == "" || strings.HasPrefix(command, "kubectl") {
			return onKubectl(command)
		}
		for _, n := range group.Nodes[:min(len(group.Nodes), analysis.MaxEvidence)] {
			commands = append(commands, report.Command{Node: n.Name, Run: command})
		}
		return commands
	},
}

// The variants of incompleteInput.
const (
	needRules      = "need-rules"
	needLegacy     = "need-legacy"
	needPolicy     = "need-policy"
	needNetwork    = "need-network"
	needSockets    = "need-sockets"
	needObjects    = "need-objects"
	unknownAddress = "unknown-address"
	unreadable     = "unreadable"
	cannotTell     = "cannot-tell"
	emptyScope     = "empty-scope"
	tooFewNodes    = "too-few-nodes"
)

var incompleteInputHeadlines = map[string]string{
	needRules:      "the rules of NODES are not all in the input, so no connection through there can be called working",
	needLegacy:     "the dumps of NODES warn that iptables-legacy holds more rules",
	needPolicy:     "rules on NODES set marks for policy routing, and the routing rules are not in the input",
	needNetwork:    "the links and routes of NODES are not in the input, and they matter",
	needSockets:    "the sockets of NODES are not in the input",
	needObjects:    "the input lacks some of the cluster's API objects",
	unknownAddress: "the address dialled is none of the cluster's, so it was traced as if NATed to each node",
	unreadable:     "some of the input could not be read",
	cannotTell:     "some connections cannot be decided",
}

func nothingExposed(namespace string) string {
	if namespace != "" {
		namespace = " in namespace " + namespace
	}
	return "there is nothing to check: no Service" + namespace + " has a node port, a load balancer or an external IP"
}

var settles = map[string]string{
	needRules:   "iptables-save; iptables-legacy-save; ip6tables-save; ipset save; nft list ruleset",
	needLegacy:  "iptables-legacy-save",
	needPolicy:  "ip rule; ip route show table all",
	needNetwork: "ip -d address; ip route show table all",
	needSockets: "ss -lntup",
	needObjects: "kubectl get nodes,services,endpointslices,pods,ingresses,networkpolicies -A -o json",
}

func gap(n *cluster.Node, variant string, evidence ...report.Evidence) *analysis.Diagnostic {
	diagnostic := analysis.New(report.Warning, n, evidence...).As(variant)
	diagnostic.Undecided = true
	return diagnostic
}

// gapInOwnWords returns a gap whose note is its headline.
func gapInOwnWords(variant, headline string) *analysis.Diagnostic {
	diagnostic := gap(nil, variant)
	diagnostic.Note = headline
	return diagnostic
}

// hiddenControllers notes the Ingresses whose first leg cannot be followed for want of pods.
func hiddenControllers(scope *analysis.Scope) (claims []*analysis.Diagnostic) {
	if scope.Cluster.Objects.Listed["Pod"] {
		return nil
	}
	for _, route := range scope.Cluster.IngressRoutes() {
		if ing := route.Ingress; slices.Contains(scope.Ports, route.Port) && len(scope.Cluster.Controllers(ing)) == 0 {
			diagnostic := gap(nil, needObjects)
			diagnostic.Note = fmt.Sprintf("The controller of Ingress %s/%s is not shown. If it is reached by hostPorts, look for its rules in the chain "+
				"CNI-HOSTPORT-DNAT: a restart of firewalld flushes them, and they return only when the pod is recreated.", ing.Namespace, ing.Name)
			claims = append(claims, diagnostic)
		}
	}
	return claims
}

func missingNodes(scope *analysis.Scope) []*analysis.Diagnostic {
	ready := 0
	for _, n := range scope.Cluster.Nodes {
		if n.ExcludedReason == "" && !n.Placeholder {
			ready++
		}
	}
	if ready >= scope.ExpectNodes {
		return nil
	}
	return []*analysis.Diagnostic{gapInOwnWords(tooFewNodes, fmt.Sprintf("too few nodes are ready: %d of the %d expected", ready, scope.ExpectNodes))}
}

func unplacedPods() *analysis.Diagnostic {
	diagnostic := gap(nil, needObjects)
	diagnostic.Note = "It does not say which nodes there are, or which runs which pod."
	return diagnostic
}

func ruleGap(c *cluster.Cluster, n *cluster.Node, family int) *analysis.Diagnostic {
	switch shown := c.Host(n).Shows(family == 1); {
	case n.Placeholder:
		return unplacedPods()
	case c.State(n).RuleGaps[family]&(cluster.FilterUnknown|cluster.NATUnknown) != 0:
		diagnostic := gap(n, needRules)
		if file := c.State(n).LostRules(n); file != "" {
			diagnostic.Note = fmt.Sprintf("%s, %s: %s", n.Name, file, n.Saved.Failed[file])
		}
		return diagnostic
	case shown.LegacyHint.File != "":
		return gap(n, needLegacy, quoteSource(shown.LegacyHint, "Warning: "+[2]string{"ip", "ip6"}[family]+"tables-legacy tables present"))
	default:
		return gap(n, needPolicy, sim.Quote(c.State(n).ForeignMarks[family][0].Rule))
	}
}
