package cause

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var incompleteInput = Cause{
	ID:    "incomplete-input",
	Title: "Something that matters is missing from the input, or cannot be evaluated",
	Explanation: `A connection is called working only if every rule on its way is known and understood. This finding says what is not: a node without dumps, a fragment, a second backend that a dump warns of, a file that could not be read, or a match that is not modelled. It names the command whose output would settle the question, and makes the exit status 3 at best.

Missing routes, addresses, sysctls and sockets are filled in with the usual values instead, and listed as assumptions.`,

	Claim: func(a *Attempt) *Claim {
		doubted := a.Outcome == report.Unknown && a.Doubt != nil && !a.Doubt.Step.Place.Assumed
		switch {
		case doubted:
		case len(a.Blind) > 0:
			return blindSpot(a.Cluster, a.Blind[0], cluster.Family(a.Conn.To.Addr()))
		default:
			return unplacedPods()
		}
		variant := cannotTell
		switch a.Doubt.Kind {
		case packet.MissingRules:
			variant = needRules
		case packet.LinkName:
			variant = needNetwork
		case packet.Sockets:
			variant = needSockets
		}
		found := gap(a.Doubt.Node, variant, sim.Quote(a.Doubt.Step))
		if found.Note = sentence(a.Doubt.Why); a.Doubt.Node == nil && variant != cannotTell {
			found.Variant = cannotTell
		}
		return found
	},
	Inspect: func(s *Scope) (claims []*Claim) {
		for _, p := range s.Problems {
			found := gap(nil, unreadable)
			found.Note = p.Error()
			claims = append(claims, found)
		}
		for _, p := range s.Ports {
			if !p.Service.EndpointsKnown && len(p.Endpoints) == 0 && !p.Service.FromRules {
				found := gap(nil, needObjects)
				found.Port, found.Note = p, "The endpoints of "+p.Service.String()+" are not shown."
				claims = append(claims, found)
			}
		}
		for _, n := range s.Entries {
			if n.Dataplane == nil && n.Blind[cluster.Family(n.Addrs[0])] != 0 {
				claims = append(claims, blindSpot(s.Cluster, n, cluster.Family(n.Addrs[0])))
			}
		}
		claims = append(claims, hiddenControllers(s)...)
		claims = append(claims, missingNodes(s)...)
		if s.AsIfNATed {
			claims = append(claims, gap(nil, unknownAddress))
		}
		if s.Empty && s.Lists("Service", s.Namespace) {
			claims = append(claims, gap(nil, nothingExposed(s.Namespace)))
		} else if s.Empty {
			found := gap(nil, needObjects)
			found.Note = "It shows no Service to check."
			claims = append(claims, found)
		}
		return claims
	},
	Tell: func(c *Case) (string, []string) {
		return strings.Replace(c.Variant, "NODES", c.nodes(), 1), c.notes()
	},
	Next: func(c *Case) (commands []report.Command) {
		command := settles[c.Variant]
		if command == "" || strings.HasPrefix(command, "kubectl") {
			return onKubectl(command)
		}
		for _, n := range c.Nodes[:min(len(c.Nodes), maxEvidence)] {
			commands = append(commands, report.Command{Node: n.Name, Run: command})
		}
		return commands
	},
}

// The variants are their own headlines.
const (
	needRules      = "the rules of NODES are not all in the input, so no connection through there can be called working"
	needLegacy     = "the dumps of NODES warn that iptables-legacy holds more rules"
	needPolicy     = "rules on NODES set marks for policy routing, and the routing rules are not in the input"
	needNetwork    = "the links and routes of NODES are not in the input, and they matter"
	needSockets    = "the sockets of NODES are not in the input"
	needObjects    = "the input lacks some of the cluster's API objects"
	unknownAddress = "the address dialled is none of the cluster's, so it was traced as if NATed to each node"
	unreadable     = "some of the input could not be read"
	cannotTell     = "some connections cannot be decided"
)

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

func gap(n *cluster.Node, variant string, evidence ...report.Evidence) *Claim {
	found := claim(report.Warning, n, evidence...).as(variant)
	found.Undecided = true
	return found
}

// hiddenControllers notes the Ingresses whose first leg cannot be followed for want of pods.
func hiddenControllers(s *Scope) (claims []*Claim) {
	if s.Objects.Listed["Pod"] {
		return nil
	}
	for _, route := range s.Routes() {
		if ing := route.Ingress; slices.Contains(s.Ports, route.Port) && len(s.Controllers(ing)) == 0 {
			found := gap(nil, needObjects)
			found.Note = fmt.Sprintf("The controller of Ingress %s/%s is not shown. If it is reached by hostPorts, look for its rules in the chain "+
				"CNI-HOSTPORT-DNAT: a restart of firewalld flushes them, and they return only when the pod is recreated.", ing.Namespace, ing.Name)
			claims = append(claims, found)
		}
	}
	return claims
}

func missingNodes(s *Scope) []*Claim {
	ready := 0
	for _, n := range s.Nodes {
		if n.Apart == "" && !n.Invented {
			ready++
		}
	}
	if ready >= s.ExpectNodes {
		return nil
	}
	return []*Claim{gap(nil, fmt.Sprintf("too few nodes are ready: %d of the %d expected", ready, s.ExpectNodes))}
}

func unplacedPods() *Claim {
	found := gap(nil, needObjects)
	found.Note = "It does not say which nodes there are, or which runs which pod."
	return found
}

func blindSpot(c *cluster.Cluster, n *cluster.Node, family int) *Claim {
	switch shown := c.Host(n).Shows(family == 1); {
	case n.Invented:
		return unplacedPods()
	case n.Blind[family]&(cluster.NoFilter|cluster.NoNAT) != 0:
		found := gap(n, needRules)
		if file := n.LostRules(); file != "" {
			found.Note = fmt.Sprintf("%s, %s: %s", n.Name, file, n.Saved.Failed[file])
		}
		return found
	case shown.LegacyHint.File != "":
		return gap(n, needLegacy, quoteSource(shown.LegacyHint, "Warning: "+[2]string{"ip", "ip6"}[family]+"tables-legacy tables present"))
	default:
		return gap(n, needPolicy, sim.Quote(shown.MarkHint))
	}
}
