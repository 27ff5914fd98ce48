package rules

import (
	"cmp"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// routeInput delivers or forwards a packet that has passed PREROUTING.
func (s *Session) routeInput() {
	if s.findInputRoute() {
		s.followRoute()
	}
}

// followRoute delivers or forwards a packet that has its route.
func (s *Session) followRoute() {
	p := &s.run.Packet
	switch {
	case s.out == nil:
		s.deliver()
	case p.Dst.Addr().Is6() && !s.host.forward && !s.obstacle(packet.ForwardingOff, "net.ipv6.conf.all.forwarding"):
	case p.Routers == packet.MaxRouters:
		s.stop(s.step(packet.Looped), refusal{packet.Unreachable, packet.TimeExceeded})
	default:
		if p.Routers++; s.pass(packet.Forward, s.in, s.out) {
			s.transmit()
		}
	}
}

// findInputRoute sets s.out, or leaves it nil for a packet to the host itself.
func (s *Session) findInputRoute() bool {
	p := &s.run.Packet
	ipv4 := p.Dst.Addr().Is4()
	if p.Dst.Addr() == netip.IPv6Loopback() && p.Kind == packet.Request {
		why := "where the kernel sends a packet after DNAT to ::1 is not modelled"
		return s.undecided(packet.Doubt{Kind: packet.Unmodelled, Step: s.step(packet.Undecided), Why: why})
	}
	if (p.Dst.Addr().IsLoopback() || p.Src.Addr().IsLoopback()) && (!ipv4 || !s.in.routesLocalnet) {
		return s.obstacle(packet.Martian, LinkSetting("all", "route_localnet"))
	}
	route := s.host.router.Lookup(&iproute.Query{Flow: p.Flow, Mark: p.Mark, In: s.in.Name})
	if route != nil && route.Type == iproute.Local {
		return !ipv4 || s.validateSource(iproute.Loopback)
	}
	if ipv4 && !s.in.forwards && !s.obstacle(packet.ForwardingOff, s.forwardingSwitch()...) {
		return false
	}
	return s.take(route) && (!ipv4 || s.validateSource(s.out.Name))
}

// forwardingSwitch names the setting to blame: the main switch, if that is off.
func (s *Session) forwardingSwitch() []string {
	names := forwardingSettings(s.in.Name)
	if s.host.number(1, names[1:]...) == 0 {
		return names[1:]
	}
	return names
}

// take sets the packet's way out from a route, which may be nil.
func (s *Session) take(route *iproute.Listed) bool {
	step := func(action packet.Action) packet.Step {
		step := s.step(action)
		if route != nil {
			step.Source, step.Text = route.Source, route.Text
		}
		return step
	}
	switch {
	case route == nil:
		return s.stop(step(packet.NoRoute), refusal{kind: packet.Unreachable})
	case route.Unsupported != "":
		why := "routing by " + route.Unsupported + " is not modelled"
		return s.undecided(packet.Doubt{Kind: packet.Unmodelled, Step: step(packet.Undecided), Why: why})
	case route.Type == iproute.Prohibit:
		return s.stop(step(packet.NoRoute), refusal{packet.Unreachable, [2]uint8{13, 1}[s.family()]})
	case route.Type == iproute.Unreachable && !route.Dst.Addr().Is4(): // IPv6's, or a policy rule's
		return s.stop(step(packet.NoRoute), refusal{kind: packet.Unreachable})
	case route.Type == iproute.Unreachable:
		return s.stop(step(packet.NoRoute), s.hostUnreachable())
	case route.Type != iproute.Unicast || len(route.Hops) == 0:
		return s.stop(step(packet.NoRoute), noAnswer)
	}
	hop := route.Hops[0]
	if len(route.Hops) > 1 {
		hop = route.Hops[s.run.Guide.Guess(len(route.Hops), packet.Doubt{Kind: packet.Unmodelled, Step: step(packet.Undecided),
			Why: "the kernel picks one of the route's next hops by a secret hash"})]
	}
	s.route, s.out, s.nextHop = route, s.host.byName[hop.Link], hop.Gateway
	if !hop.Gateway.IsValid() {
		s.nextHop = s.run.Packet.Dst.Addr()
	}
	return true
}

// routeForFate returns the packet's route with this host's Source. Only for a guide
// that records does the result outlive the fate.
func (s *Session) routeForFate() *Route {
	switch {
	case s.route == nil:
		return nil
	case s.run.Guide.Recording():
		return new(s.route.Whole())
	}
	s.fatesRoute = s.route.Whole()
	return &s.fatesRoute
}

// validateSource is the kernel's fib_validate_source: the source must not be
// the host's own, and rp_filter wants a way back to it.
func (s *Session) validateSource(onward string) bool {
	p := &s.run.Packet
	if s.host.Holds(p.Src.Addr()) && !s.in.acceptsLocal {
		return s.obstacle(packet.Martian, LinkSetting(s.in.Name, "accept_local"))
	}
	if s.in.rpFilter == 0 {
		return true
	}
	back := iproute.Query{Flow: p.Reverse(), In: onward}
	if s.in.validatesMark {
		back.Mark = p.Mark
	}
	route := s.host.router.Lookup(&back)
	if route != nil && route.Unsupported != "" {
		return s.take(route)
	}
	usable := route != nil && (route.Type == iproute.Unicast || route.Type == iproute.Local)
	// Even loose mode insists on the same link, for a link without an address.
	if usable && (route.Uses(s.in.Name) || s.in.rpFilter == 2 && s.in.hasIPv4()) {
		return true
	}
	own, all := LinkSetting(s.in.Name, "rp_filter"), LinkSetting("all", "rp_filter")
	if s.host.number(0, own) == s.in.rpFilter {
		return s.obstacle(packet.ReversePath, own)
	}
	return s.obstacle(packet.ReversePath, all)
}

func (l *link) hasIPv4() bool {
	for _, a := range l.Addresses {
		if a.Addr().Is4() {
			return true
		}
	}
	return false
}

// routeOutput routes a packet of the host's own, and gives it a source address.
func (s *Session) routeOutput() bool {
	p := &s.run.Packet
	dst := p.Dst.Addr()
	query := iproute.Query{Flow: p.Flow, Mark: p.Mark, In: iproute.Loopback}
	if s.tunnel != nil { // it insists on its own underlying link
		query.Out = s.tunnel.Tunnel.Link
	}
	if s.out != nil {
		query.Flow = s.host.router.Rerouted(p.Flow)
	} else if p.Flow == s.routedUnbound {
		query.Src = netip.AddrPortFrom(netip.Addr{}, p.Src.Port())
	}
	route := s.host.router.Lookup(&query)
	if dst.Is6() && !p.Src.Addr().IsValid() && (route == nil || route.Type >= iproute.Blackhole) {
		// IPv6 then picks a source all the same, and tries again.
		if src := s.host.selectAddress6(nil, dst); src.IsValid() {
			p.Src = netip.AddrPortFrom(src, p.Src.Port())
			return s.routeOutput()
		}
	}
	switch {
	case route != nil && route.Type == iproute.Local:
		s.route, s.out, s.nextHop = route, s.host.byName[iproute.Loopback], dst
	case route == nil && s.host.byName[query.Out] != nil: // the kernel then takes the destination to be on that link
		s.route, s.out, s.nextHop = nil, s.host.byName[query.Out], dst
	case !s.take(route):
		s.fate.Refuses = false
		return false
	}
	if !p.Src.Addr().IsValid() {
		src := s.sourceAddress()
		if !src.IsValid() {
			return s.stop(s.step(packet.NoRoute), noAnswer)
		}
		// With its source known, the packet may fall under another policy rule.
		// Only IPv4's connect looks again; an IPv6 socket keeps its route.
		if p.Src = netip.AddrPortFrom(src, p.Src.Port()); dst.Is4() && !p.Kind.IsICMP() {
			s.out = nil
			return s.routeOutput()
		}
		if !p.Kind.IsICMP() {
			s.routedUnbound = p.Flow
		}
	}
	if dst.Is4() && p.Src.Addr().IsLoopback() && s.out.Name != iproute.Loopback && !s.out.routesLocalnet {
		return s.obstacle(packet.Martian, LinkSetting("all", "route_localnet"))
	}
	return true
}

func (s *Session) sourceAddress() netip.Addr {
	switch {
	case s.route != nil && s.route.Src.IsValid():
		return s.route.Src
	case s.out.Name == iproute.Loopback:
		return s.run.Packet.Dst.Addr()
	}
	return s.sourceFor()
}

// reroute routes a packet again inside OUTPUT, after its destination or mark
// changed. TCP takes a failure here for a lost packet; UDP reports it.
func (s *Session) reroute() bool {
	if s.routeOutput() {
		return true
	}
	s.fate.SendFails = s.fate.End == Stopped && s.run.Packet.Protocol == packet.UDP
	return false
}

// ruleHost is the session as rules see it.
type ruleHost Session

func (h *ruleHost) IPSet(name string) *ruleset.IPSet { return h.host.ipsets[name] }

func (h *ruleHost) GuessesLinkNames() bool { return h.host.hasAliases }

// LinkName has the guide pick a name for a link whose own is a guess.
func (h *ruleHost) LinkName(name string) string {
	if !h.host.hasAliases {
		return name
	}
	l := h.host.byName[name]
	if l == nil || len(l.Aliases) == 0 {
		return name
	}
	for _, a := range h.aliases {
		if a.link == name {
			return a.name
		}
	}
	chosen := l.Aliases[h.run.Guide.Guess(len(l.Aliases), packet.Doubt{Kind: packet.LinkName,
		Why: "rules tell links apart by name, and the names of this node's links are not in the input"})]
	h.aliases = append(h.aliases, alias{name, chosen})
	return chosen
}

func (h *ruleHost) Fib(f ruleset.Fib) (ruleset.Value, bool) {
	p, via := &h.run.Packet, ""
	ipv6 := p.Dst.Addr().Is6()
	query := iproute.Query{In: iproute.Loopback, StopsAtThrow: ipv6 && !f.OfIPTables,
		Flow: packet.Flow{Protocol: p.Protocol, Src: netip.AddrPortFrom(p.Src.Addr(), 0), Dst: netip.AddrPortFrom(p.Dst.Addr(), 0)}}
	if f.OfSource {
		query.Flow = query.Reverse()
	}
	if f.Result == ruleset.FibLink && f.OfSource && f.ViaIn && h.hook == packet.Forward { // as an answer would come
		query.In = h.run.Out
	}
	if f.OfIPTables && !ipv6 {
		query.Protocol = 0
	}
	if f.WithMark {
		query.Mark = h.run.Packet.Mark
	}
	if f.ViaIn {
		via = h.run.In
	} else if f.ViaOut {
		via = h.run.Out
	}
	if f.Result == ruleset.FibType {
		return h.addressType(f, &query, via)
	}
	if h.run.In == iproute.Loopback {
		return ruleset.Name(iproute.Loopback), true
	}
	out, known := h.fibLink(f, &query, via)
	if ipv6 && !f.OfIPTables {
		query.KeepsSuppressed = true
		other, otherKnown := h.fibLink(f, &query, via)
		known = known && otherKnown && other == out
	}
	if !known || out == "" {
		return ruleset.Value{}, known
	}
	return ruleset.Name(h.LinkName(out)), true
}

// fibLink returns the link of a route, or "" if there is none or it is not via.
func (h *ruleHost) fibLink(f ruleset.Fib, query *iproute.Query, via string) (link string, known bool) {
	switch route := h.host.router.Lookup(query); {
	case route != nil && (route.Unsupported != "" || route.Type == iproute.Throw):
		return "", false
	case route == nil || len(route.Hops) == 0, via != "" && !route.Uses(via),
		route.Type != iproute.Unicast && (route.Type != iproute.Local || !f.AcceptLocal):
		return "", true
	default:
		return cmp.Or(via, route.Hops[0].Link), true
	}
}

// addressType asks only the local table, except in nft's IPv6 code, which also
// tells why there is no route.
func (h *ruleHost) addressType(f ruleset.Fib, query *iproute.Query, via string) (ruleset.Value, bool) {
	kind := h.host.router.TypeOf(query.Dst.Addr(), via)
	switch {
	case query.Dst.Addr().Is4():
	case f.AnyUnicast && kind != iproute.Multicast:
		kind = iproute.Unicast
	case !f.OfIPTables && kind == iproute.Unicast:
		switch route := h.host.router.Lookup(query); {
		case route == nil:
			kind = iproute.Unreachable
		case route.Unsupported != "" || route.Type == iproute.Throw:
			return ruleset.Value{}, false
		case route.Type >= iproute.Blackhole:
			kind = route.Type
		}
	}
	return ruleset.Number(kind), true
}
