package exposure

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file says what was not read, and may open ports that nothing suggests trying.

const readByPod = "kubectl nodeport exposure --via pod"

// unseenOnNodes has a test for each such thing on a node.
var unseenOnNodes = []struct {
	what, get string
	lacks     func(*scanner) bool
}{
	{"rules", readByPod, (*scanner).lacksRules},
	{"listening sockets", readByPod, func(s *scanner) bool {
		_, listed := s.cluster.Host(s.node).Sockets()
		return !listed
	}},
	{"addresses", readByPod, func(s *scanner) bool { return !s.cluster.Host(s.node).Shows(false).Addresses }},
	{"the data plane that works beside netfilter", "", func(s *scanner) bool { return s.cluster.State(s.node).Dataplane != nil }},
	{"all the ports of NAT rules for wide ranges", "", func(s *scanner) bool { return s.rangesLeft }},
}

func unseen(c *cluster.Cluster, scanners []*scanner) (all []report.Unseen) {
	for _, thing := range unseenOnNodes {
		var nodes []string
		for _, s := range scanners {
			if thing.lacks(s) {
				nodes = append(nodes, s.node.Name)
			}
		}
		if len(nodes) > 0 {
			all = append(all, report.Unseen{What: thing.what, Nodes: nodes, Get: thing.get})
		}
	}
	for _, kind := range []string{"Node", "Service"} {
		if !c.Objects.Listed[kind] {
			all = append(all, report.Unseen{What: "the list of all " + kind + "s", Nodes: []string{}, Get: readByPod})
		}
	}
	if len(c.Problems) > 0 {
		all = append(all, report.Unseen{What: "the parts of the input that could not be read", Nodes: []string{}})
	}
	return all
}

// lacksRules reports whether some of the node's rules are unknown, in an IP family that a client dials.
func (s *scanner) lacksRules() bool {
	return slices.ContainsFunc(s.addrs, func(addr netip.Addr) bool {
		isDialled := slices.ContainsFunc(s.clients, func(client sim.Client) bool { return client == neighbour || client.HasFamilyOf(addr) })
		return isDialled && s.cluster.RuleGaps(s.node, addr)&^cluster.RoutingRulesUnknown != 0
	})
}
