package sim

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file decides which outcomes hold although some of the input is missing.

// outcomeIsCertain reports whether a path ends the same whatever the missing input
// is. Rules that are not shown may stop anything, but cannot undo a drop that is shown.
func (w *Walker) outcomeIsCertain(p *Path) bool {
	if p.Stop == nil {
		return len(p.NodesWithGaps) == 0 && !p.PodNodeGuessed
	}
	if p.PodNodeGuessed && !w.Cluster.NodesAlike {
		return false
	}
	// Generated NAT rules may mark or masquerade otherwise than the real ones.
	natGenerated := w.crossesGap(p, cluster.NATUnknown)
	stop, isFrontend := p.Stop, w.conn.Frontend.Kind != cluster.NoFrontend
	switch stop.Action {
	case packet.Dropped, packet.Rejected:
		if stop.Place.Assumed {
			// kube-proxy's generated rules say only what the API says. A firewall's come from a mere summary.
			return platform.OwnerOfChain(stop.Place) == platform.KubeProxy
		}
		return !natGenerated
	case PolicyDenied:
		return w.Cluster.PolicyEngine() != nil
	case packet.ForwardingOff, packet.HairpinOff:
		return true
	case packet.PortClosed:
		return stop.Pod != nil || !isFrontend || !natGenerated || w.Cluster.Host(stop.Node).Shows(false).IPVS
	case Lost:
		if !isFrontend || stop.Node == nil {
			return true
		}
	}
	return !natGenerated && !w.crossesGap(p, cluster.RoutingRulesUnknown)
}

// crossesGap reports whether a node on the path has that gap in its rules.
func (w *Walker) crossesGap(p *Path, gap cluster.RuleGaps) bool {
	return slices.ContainsFunc(p.NodesWithGaps, func(n *cluster.Node) bool { return w.ruleGaps(n)&gap != 0 })
}

func (w *Walker) ruleGaps(n *cluster.Node) cluster.RuleGaps {
	return w.Cluster.RuleGaps(n, w.conn.To.Addr())
}

// hasForeignMark reports whether the connection got a mark on a node by which unseen routing rules may steer it.
func (w *Walker) hasForeignMark(s *session) bool {
	marks := w.Cluster.State(s.node).ForeignMarks[cluster.Family(w.conn.To.Addr())]
	return slices.ContainsFunc(marks, func(mark rules.RestoredMark) bool { return s.ConnectionMarks()&mark.Mask != 0 })
}
