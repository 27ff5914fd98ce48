package rules

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// unknownPort names a bridge port that the neighbour table and the FDB do not show.
const unknownPort = "veth"

func (s *Session) portName(bridge *link, addr netip.Addr) string {
	if port := s.host.BridgePort(bridge.Name, addr); port != nil {
		return port.Name
	}
	return unknownPort
}

// receiveFrame takes in a packet from a port of the bridge s.in. With bridge
// netfilter on, the frame meets the IP hooks even if it is only bridged.
func (s *Session) receiveFrame() {
	bridge, p := s.in, &s.run.Packet
	sender, dst := p.Src.Addr(), p.Dst.Addr()
	port := s.portName(bridge, sender)
	// A sender on the bridge reaches its own network directly.
	direct := bridge.onLink(dst) && !s.host.Holds(dst)
	early, late := s.host.hooks.bridge[packet.Prerouting].split(0)
	if !s.passDevice(packet.Ingress, port) || !s.followFrame(early, packet.Prerouting, port, "") {
		return
	}
	if !s.filtersFrames(bridge) {
		if !s.followFrame(late, packet.Prerouting, port, "") {
			return
		}
		if direct {
			s.bridgeFrame(sender, port, false)
		} else if s.passFrame(packet.Input, port, "") && s.passDevice(packet.Ingress, bridge.Name) && s.pass(packet.Prerouting, bridge, nil) {
			s.routeInput()
		}
		return
	}
	s.run.InPort, s.arrival = port, nil
	if !s.pass(packet.Prerouting, bridge, nil) {
		return
	}
	s.nextHop = dst
	routed := false
	if p.Dst.Addr() != dst {
		// After DNAT, the frame stays a frame if its new route leads back to the bridge.
		// Without a route, IPv6 drops it here, and IPv4 hands it up to be refused.
		if routed = s.findInputRoute(); !routed && (dst.Is6() || !s.fate.Refuses) {
			s.fate.Refuses = false
			return
		}
		direct = s.out == bridge
	}
	if !s.followFrame(late, packet.Prerouting, port, "") {
		return
	}
	if direct {
		s.bridgeFrame(sender, port, true)
	} else if s.passFrame(packet.Input, port, "") && s.passDevice(packet.Ingress, bridge.Name) {
		if s.arrival = bridge; routed {
			s.arrival = s.out // IPv6 takes it from the route that the frame already has
		}
		if routed || s.findInputRoute() {
			s.followRoute()
		}
	}
}

func (s *Session) filtersFrames(bridge *link) bool { return bridge.filtersFrames[s.family()] }

// bridgeFrame passes a frame from one port to another, or back to the same.
func (s *Session) bridgeFrame(sender netip.Addr, inPort string, filtered bool) {
	bridge := s.in
	if !filtered {
		s.nextHop = s.run.Packet.Dst.Addr()
	}
	outPort := s.portName(bridge, s.nextHop)
	s.out, s.route = bridge, nil
	// A promiscuous bridge hands the frame up to be routed, which needs no hairpin.
	if port := s.host.byName[outPort]; port != nil && port.HairpinOff && !bridge.Promiscuous && (outPort == inPort || s.nextHop == sender) {
		step := s.step(packet.HairpinOff)
		step.Out, step.Source = outPort, port.Source
		if !s.run.Guide.Lifted(step) {
			s.stop(step, noAnswer)
			return
		}
	}
	early, late := s.host.hooks.bridge[packet.Forward].split(-1)
	if !s.followFrame(early, packet.Forward, inPort, outPort) {
		return
	}
	if s.run.OutPort = outPort; filtered && !s.pass(packet.Forward, bridge, bridge) || !s.followFrame(late, packet.Forward, inPort, outPort) {
		return
	}
	if !s.passFrame(packet.Postrouting, "", outPort) || filtered && !s.pass(packet.Postrouting, nil, bridge) {
		return
	}
	s.flows.Confirm(s.run.Tracking, &s.run.Packet)
	if s.passDevice(packet.Egress, outPort) {
		s.finish(Left)
		s.fate.Link, s.fate.NextHop, s.fate.Route = &bridge.Link, s.nextHop, nil
	}
}

// resetFrame answers a frame that met the IP hooks. The kernel puts the reset
// straight on the port, so no chain sees it and no NAT is undone. It still needs a route.
func (s *Session) resetFrame(reset packet.Packet) *Fate {
	bridge, port := s.in, s.run.InPort
	s.begin(reset, conntrack.Tracking{})
	s.enter(packet.Output, "", "")
	if s.routeOutput() && s.passDevice(packet.Egress, port) {
		s.finish(Left)
		s.fate.Link, s.fate.NextHop, s.fate.Route = &bridge.Link, reset.Dst.Addr(), nil
	}
	return &s.fate
}

// sendFrame hands a routed packet to the bridge s.out.
func (s *Session) sendFrame() bool {
	if len(s.host.hooks.bridge[packet.Output])+len(s.host.hooks.bridge[packet.Postrouting])+len(s.host.hooks.device) == 0 {
		return true
	}
	port := s.portName(s.out, s.nextHop)
	return s.passFrame(packet.Output, "", port) && s.passFrame(packet.Postrouting, "", port) && s.passDevice(packet.Egress, port)
}

// passFrame runs the chains of the bridge family, whose links are the ports.
func (s *Session) passFrame(hook packet.Hook, inPort, outPort string) bool {
	return s.followFrame(s.host.hooks.bridge[hook], hook, inPort, outPort)
}

func (s *Session) followFrame(stages schedule, hook packet.Hook, inPort, outPort string) bool {
	s.enter(hook, inPort, outPort)
	return s.follow(stages)
}

// split divides a bridge hook's chains at the priority where bridge netfilter
// runs the IP hook.
func (s schedule) split(priority int) (early, late schedule) {
	i := 0
	for i < len(s) && s[i][0].priority <= priority {
		i++
	}
	return s[:i], s[i:]
}
