package since

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file compares a Service's backends by where they run and listen. Their names and addresses make no difference.

// outsideTheCluster stands for the node of an endpoint that has none.
const outsideTheCluster = "outside the cluster"

// endpointNodes returns where a Service has ready endpoints.
func endpointNodes(s *cluster.Service) []string {
	var nodes []string
	for _, port := range s.Ports {
		for _, e := range port.Endpoints {
			switch {
			case !e.Ready:
			case e.Node == nil:
				nodes = append(nodes, outsideTheCluster)
			default:
				nodes = append(nodes, e.Node.Name)
			}
		}
	}
	return sortedSet(nodes)
}

func (c *comparer) compareEndpoints(before, now *cluster.Service) []*change {
	was, is := endpointNodes(before), endpointNodes(now)
	left, reached := without(was, is), without(is, was)
	var words string
	switch {
	case len(left) == 0 && len(reached) == 0:
		return nil
	case len(is) == 0:
		words = "No endpoint of " + theServices + " is ready any more"
	case len(reached) == 0:
		words = "No endpoint of " + theServices + " is ready on " + analysis.List(left) + " any more"
	case len(left) == 0:
		words = "Endpoints of " + theServices + " are now ready on " + analysis.List(reached)
	default:
		words = "Endpoints of " + theServices + " moved from " + analysis.List(left) + " to " + analysis.List(reached)
	}
	return []*change{{
		subject: endpoints, words: words, nodes: without(slices.Concat(left, reached), []string{outsideTheCluster}),
		evidence: []report.Evidence{
			older(quoteObject(c.before, before.Object, "ready endpoints of "+before.String()+": "+analysis.List(was))),
			quoteObject(c.now, now.Object, "ready endpoints of "+now.String()+": "+analysis.List(is)),
		},
	}}
}

// compareListeners tells of pods that listen on other TCP ports, or only on loopback.
func compareListeners(before, now *cluster.Service) []*change {
	was, is := listeners(before), listeners(now)
	if len(was) == 0 || len(is) == 0 {
		return nil
	}
	old, current := slices.Sorted(maps.Keys(was)), slices.Sorted(maps.Keys(is))
	if slices.Equal(old, current) {
		return nil
	}
	words := fmt.Sprintf("The pods of %s listened on %s, and now listen on %s", theServices, analysis.List(old), analysis.List(current))
	found := &change{subject: endpoints, words: words}
	for _, port := range without(old, current) {
		found.evidence = append(found.evidence, older(quote(was[port].Source, was[port].Text)))
	}
	for _, port := range without(current, old) {
		found.evidence = append(found.evidence, quote(is[port].Source, is[port].Text))
	}
	return []*change{found}
}

func listeners(s *cluster.Service) map[string]rules.Socket {
	byPort := map[string]rules.Socket{}
	for _, port := range s.Ports {
		for _, e := range port.Endpoints {
			if e.Pod == nil || e.Pod.HostNetwork {
				continue
			}
			for _, socket := range e.Pod.Sockets {
				switch {
				case socket.Protocol != packet.TCP:
				case socket.Addr.IsLoopback():
					byPort[netip.AddrPortFrom(socket.Addr, socket.Port).String()] = socket
				default:
					byPort[portText(socket.Port)] = socket
				}
			}
		}
	}
	return byPort
}
