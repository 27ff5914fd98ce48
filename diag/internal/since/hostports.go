package since

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

func (p *nodePair) compareHostPorts() {
	p.told[platform.Portmap] = true
	if !p.bothShow(cluster.NATUnknown) {
		return
	}
	podsKnown := p.before.cluster.Objects.Listed["Pod"] && p.now.cluster.Objects.Listed["Pod"]
	before, now := p.before.hostPortUpkeep(podsKnown), p.now.hostPortUpkeep(podsKnown)
	// Ports that fared alike are one change.
	type transition struct{ from, to upkeepState }
	var order []transition
	ports := map[transition][]string{}
	for _, port := range keysOfBoth(before, now) {
		t := transition{before[port].state, now[port].state}
		if ports[t] == nil {
			order = append(order, t)
		}
		ports[t] = append(ports[t], port)
	}
	for _, t := range order {
		first := ports[t][0]
		p.tell(hostPortRules, "The rules for hostPort "+analysis.List(ports[t]), before[first], now[first])
	}
}

// hostPortUpkeep has the ports under names such as "80/tcp".
func (s side) hostPortUpkeep(podsKnown bool) map[string]upkeep {
	found := map[string]upkeep{}
	for m := range s.host.EachMapping(0) {
		if m.Detached || !m.To.IsValid() || platform.OwnerOfMapping(m) != platform.Portmap {
			continue
		}
		port := fmt.Sprintf("%d/%s", m.Port, m.Protocol)
		if found[port].state == stale {
			continue
		}
		state := upToDate
		pod := s.cluster.PodAt(m.To.Addr())
		published := pod != nil && pod.HasHostPort(m.Port)
		if podsKnown && !published {
			state = stale
		}
		found[port] = upkeep{state, m.Rule}
	}
	return found
}
