package since

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file compares what kube-proxy's rules do, and not their text, which follows every pod's address.

func (p *nodePair) compareProxy() {
	if !p.before.host.Shows(false).NAT || !p.now.host.Shows(false).NAT {
		return
	}
	before, now := p.before.readProxy(), p.now.readProxy()
	was, is := slices.Sorted(maps.Keys(before.modes)), slices.Sorted(maps.Keys(now.modes))
	if slices.Equal(was, is) {
		p.compareServiceRules(before, now)
		return
	}
	p.told[platform.KubeProxy] = true
	var evidence []report.Evidence
	for _, mode := range without(was, is) {
		evidence = append(evidence, older(sim.Quote(before.modes[mode])))
	}
	for _, mode := range without(is, was) {
		evidence = append(evidence, sim.Quote(now.modes[mode]))
	}
	name := platform.KubeProxy.Name
	switch {
	case !p.bothShow(cluster.NATUnknown):
		p.partly = true
	case len(is) == 0:
		p.add(proxyRules, name+"'s rules are gone", evidence...)
	case len(was) == 0:
		p.add(proxyRules, name+"'s rules have appeared", evidence...)
	case len(is) > 1:
		p.add(proxyRules, name+" now has rules of "+analysis.List(is)+" mode side by side", evidence...)
	default:
		p.add(proxyRules, fmt.Sprintf("%s went from %s to %s mode", name, analysis.List(was), is[0]), evidence...)
	}
}

// proxyView is what kube-proxy's rules on a node do. Each entry has a rule that shows it.
type proxyView struct {
	modes    map[string]packet.Step
	services map[*cluster.Service]upkeep
}

func (s side) readProxy() proxyView {
	view := proxyView{map[string]packet.Step{}, map[*cluster.Service]upkeep{}}
	for m := range s.host.EachMapping(0) {
		if m.Detached || platform.OwnerOfMapping(m) != platform.KubeProxy {
			continue
		}
		if mode := platform.ProxyModeOfMapping(m); mode != "" {
			view.modes[mode] = m.Rule
		}
		port := s.portOf(m)
		if port == nil || view.services[port.Service].state == stale {
			continue
		}
		state := upToDate
		if m.To.IsValid() && port.Service.EndpointsKnown && port.Endpoint(m.To) == nil {
			state = stale
		}
		view.services[port.Service] = upkeep{state, m.Rule}
	}
	return view
}

// upkeep says how well a node's rules for a Service or a hostPort agree with the API objects.
type upkeep struct {
	state upkeepState
	rule  packet.Step
}

type upkeepState int

const (
	missing upkeepState = iota
	upToDate
	stale
)

// tell adds a change if the upkeep of some rules differs. It returns nil if it does not.
func (p *nodePair) tell(s subject, whose string, before, now upkeep) *change {
	var verb string
	switch {
	case before.state == now.state:
		return nil
	case now.state == missing:
		verb = "are gone"
	case now.state == stale:
		verb = "now lead to an outdated address"
	case before.state == missing:
		verb = "have appeared"
	default:
		verb = "are up to date again"
	}
	return p.add(s, whose+" "+verb, older(sim.Quote(before.rule)), sim.Quote(now.rule))
}

// compareServiceRules tells where kube-proxy has stopped or resumed following a Service.
func (p *nodePair) compareServiceRules(before, now proxyView) {
	for _, pair := range p.services {
		was, is := before.services[pair.before], now.services[pair.now]
		if was.state == is.state || pair.before.EndpointsKnown != pair.now.EndpointsKnown {
			continue
		}
		// Rules rightly come and go with a Service's endpoints.
		followsEndpoints := was.state != stale && is.state != stale && hasEndpoints(pair.before) != hasEndpoints(pair.now)
		if !followsEndpoints {
			c := p.tell(proxyRules, platform.KubeProxy.Name+"'s rules for "+theServices, was, is)
			c.services = []string{pair.now.String()}
		}
	}
}

func hasEndpoints(s *cluster.Service) bool { return len(endpointNodes(s)) > 0 }

// portOf returns the Service port that a mapping of a cluster IP or a node port is for, or nil.
func (s side) portOf(m *rules.Mapping) *cluster.Port {
	if m.Addr.IsValid() {
		return s.cluster.FrontendAt(s.Node, netip.AddrPortFrom(m.Addr, m.Port), m.Protocol).Port
	}
	return s.cluster.OnNodes(m.Port, m.Protocol).Port
}
