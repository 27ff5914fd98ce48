package rules

import (
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ipvs"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// balance is IPVS's stage in INPUT and OUTPUT. It sends a request on through
// OUTPUT and POSTROUTING, never FORWARD. Its connections are kept in conntrack,
// as with net.ipv4.vs.conntrack=1, which kube-proxy sets.
func (s *Session) balance() bool {
	t, p := s.run.Tracking, &s.run.Packet
	if len(s.host.balancer) == 0 || s.balanced || t.Entry == nil {
		return true
	}
	if t.IsReply {
		return s.unbalance()
	}
	if !t.Entry.Balanced {
		service := s.host.balancer[virtualServer{mark: p.Mark}]
		if service == nil {
			service = s.host.balancer[virtualServer{protocol: p.Protocol, addr: p.Dst}]
		}
		if service == nil || p.Kind != packet.Request {
			return true
		}
		if !s.chooseServer(service) {
			return false
		}
	}
	s.balanced = true
	t.Rewrite(p, conntrack.Destination)
	if s.host.Holds(p.Dst.Addr()) && s.hook == packet.Input {
		return true
	}
	s.in, s.run.InPort = nil, ""
	if s.reroute() {
		s.output()
	}
	return false
}

// unbalance gives a reply the virtual server's address again.
func (s *Session) unbalance() bool {
	if t := s.run.Tracking; t.Entry != nil && t.Entry.Balanced && t.IsReply {
		t.Rewrite(&s.run.Packet, conntrack.Source)
	}
	return true
}

func (s *Session) chooseServer(service *ipvs.Service) bool {
	live := s.liveServers[:0]
	for i := range service.Servers {
		if service.Servers[i].Weight > 0 {
			live = append(live, &service.Servers[i])
		}
	}
	s.liveServers = live
	step := s.step(packet.NoRealServer)
	step.Source, step.Text = service.Source, service.Text
	if len(live) == 0 {
		return s.stop(step, refusal{packet.PortUnreachable, 0})
	}
	weight := weightUnder(service.Scheduler)
	if len(live) > 1 && weight != nil && s.serversAreKnown(live, weight) {
		return s.finish(Known)
	}
	var server *ipvs.Server
	if weight != nil {
		server = s.schedule(live, weight)
	} else {
		server = live[s.run.Guide.Guess(len(live), packet.Doubt{Kind: packet.Unmodelled, Step: step,
			Why: "IPVS scheduler " + service.Scheduler + " picks a server by a hash or by load"})]
	}
	if s.serversAreKnown([]*ipvs.Server{server}, equalWeight) {
		return s.finish(Known)
	}
	step.Action, step.Source, step.Text = packet.DNAT, server.Source, server.Text
	if !server.Masquerade {
		return s.undecided(packet.Doubt{Kind: packet.Unmodelled, Step: step, Why: "IPVS direct routing and tunnelling are not modelled"})
	}
	s.nat.SetDestination = true
	entry := s.run.Tracking.Entry
	entry.Balanced, entry.Reply.Src, step.Packet.Dst = true, server.Addr, server.Addr
	if s.run.Guide.Recording() {
		s.run.Guide.Record(step)
	}
	return true
}

func equalWeight(*ipvs.Server) float64 { return 1 }

// weightUnder returns how a scheduler weighs servers in the long run, or nil if that cannot be told.
func weightUnder(scheduler string) func(*ipvs.Server) float64 {
	switch scheduler {
	case "rr", "lc":
		return equalWeight
	case "wrr", "wlc", "sed", "nq":
		return func(server *ipvs.Server) float64 { return float64(server.Weight) }
	}
	return nil
}

func (s *Session) schedule(live []*ipvs.Server, weight func(*ipvs.Server) float64) *ipvs.Server {
	var left float64
	for _, server := range live {
		left += weight(server)
	}
	for _, server := range live[:len(live)-1] {
		if s.run.Guide.Chance(weight(server) / left) {
			return server
		}
		left -= weight(server)
	}
	return live[len(live)-1]
}
