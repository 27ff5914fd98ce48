package rules

import (
	"cmp"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ipvs"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Session is a host's part in one connection: it takes packets through the
// host, and remembers them as conntrack does. It must not be copied.
type Session struct {
	host    *Host
	flows   conntrack.Table
	memory  ruleset.Memory
	orders  map[*stage][]stage
	aliases []alias
	// routedUnbound is the flow of a socket that got its route before its source.
	routedUnbound packet.Flow
	nat           NATUse

	// The packet in hand.
	run      ruleset.Run
	hook     packet.Hook
	in, out  *link
	arrival  *link // the link that IPv6 takes it to have come by
	nextHop  netip.Addr
	route    *iproute.Listed
	tunnel   *link // the one that made the packet
	balanced bool  // IPVS has dealt with it
	origin   netip.AddrPort
	fate     Fate
	// fatesRoute is what fate.Route may point to.
	fatesRoute Route
	// liveServers and offered only lend their memory to IPVS.
	liveServers []*ipvs.Server
	offered     []packet.Branch
}

type alias struct{ link, name string }

// End is what became of a packet.
type End uint8

// The ends.
const (
	Left      End = iota // by Fate.Link, for Fate.NextHop
	Delivered            // to the host itself, whether or not anything listens
	Stopped              // by Fate.Stop
	Undecided            // because of Fate.Doubt
	Known                // to the guide, which stopped it
)

// Fate is the result of taking a packet through a host.
type Fate struct {
	End End
	// Packet is the packet as it then is.
	Packet packet.Packet
	// Link is the link that it left by, or that it was delivered from.
	Link    *Link
	NextHop netip.Addr
	// Route is nil for a frame that was only bridged.
	Route *Route

	Stop packet.Step
	// Refuses says that the host answers with a refusal: see Session.Refuse.
	Refuses bool
	// SendFails says that the sender's own system call returns an error.
	SendFails bool
	Doubt     packet.Doubt

	answer refusal
}

type refusal struct {
	kind packet.Kind
	code uint8
}

var noAnswer refusal

// Start begins a new connection on a host. It reuses the session's memory.
func (s *Session) Start(h *Host, guide packet.Guide) {
	s.flows.Reset()
	s.host, s.memory, s.orders, s.aliases = h, s.memory[:0], nil, s.aliases[:0]
	s.routedUnbound, s.nat = packet.Flow{}, NATUse{senders: ruleset.Everything()}
	s.run.Host, s.run.Guide, s.run.Memory = (*ruleHost)(s), guide, &s.memory
	s.run.Shortcut, _ = guide.(packet.Shortcut)
	s.run.Work = 0
}

// Work says how many rules have been tried since Start. A jump counts as several.
func (s *Session) Work() int { return s.run.Work }

// ConnectionMarks returns all the bits that rules have left set in a conntrack mark since Start.
func (s *Session) ConnectionMarks() uint32 { return s.flows.Marks() }

func (s *Session) begin(p packet.Packet, t conntrack.Tracking) {
	s.run.Packet, s.run.Tracking, s.run.InPort, s.run.OutPort = p, t, "", ""
	s.run.Origin = ruleset.ByKernel
	s.in, s.out, s.arrival, s.route, s.tunnel, s.balanced = nil, nil, nil, nil, nil, false
	s.fate.Refuses, s.fate.SendFails, s.fate.answer = false, false, noAnswer
}

// Receive takes in a packet that arrives on a link. For a bridge, that is from
// the port behind which the packet's source is. The fate is valid until the
// session's next call.
func (s *Session) Receive(p packet.Packet, link string) *Fate {
	s.begin(p, conntrack.Tracking{})
	s.run.Origin = ruleset.Elsewhere
	s.in = s.host.byName[link]
	switch s.arrival = s.in; {
	case s.in == nil:
		s.undecided(packet.Doubt{Kind: packet.LinkName, Why: "link " + link + " is not in the input"})
	case s.in.Kind == "bridge":
		s.receiveFrame()
	case s.passDevice(packet.Ingress, link) && s.pass(packet.Prerouting, s.in, nil):
		s.routeInput()
	}
	return &s.fate
}

// Send takes out a packet that the host makes itself, and picks its source
// address if that is zero.
func (s *Session) Send(p packet.Packet) *Fate {
	s.begin(p, conntrack.Tracking{})
	if !p.Kind.IsRefusal() {
		s.run.Origin = ruleset.BySocket
	}
	return s.send()
}

// SendOuter sends the outer packet of the tunnel by which the last packet left.
func (s *Session) SendOuter(p packet.Packet) *Fate {
	tunnel, inner := s.out, s.run.Origin
	s.begin(p, conntrack.Tracking{})
	if inner == ruleset.Elsewhere {
		s.run.Origin = inner
	}
	s.tunnel = tunnel
	return s.send()
}

func (s *Session) send() *Fate {
	s.enter(packet.Output, "", "")
	if !s.routeOutput() {
		s.fate.SendFails = s.fate.End == Stopped
		return &s.fate
	}
	s.origin = s.run.Packet.Src
	s.output()
	return &s.fate
}

// Source returns the address and port that the last packet sent started out with.
func (s *Session) Source() netip.AddrPort { return s.origin }

// RefusesWithReset reports whether the last packet was rejected with a TCP reset.
func (s *Session) RefusesWithReset() bool { return s.fate.answer.kind == packet.Reset }

// Refuse sends the host's answer to the last packet. For one that was stopped,
// that is the refusal that the fate announces; for one that was delivered, that
// nothing listens; for one that left, that its next hop does not answer.
func (s *Session) Refuse() *Fate {
	p, answer := s.run.Packet, s.fate.answer
	switch {
	case s.fate.End == Left:
		answer = s.hostUnreachable()
	case s.fate.End == Delivered && p.Protocol == packet.UDP:
		answer = refusal{kind: packet.PortUnreachable}
	case s.fate.End == Delivered:
		answer = refusal{kind: packet.Reset}
	}
	reply := packet.Packet{Flow: p.Reverse(), Kind: answer.kind}
	if answer.kind == packet.Reset && p.Kind != packet.Request {
		reply.Code = packet.BareReset
	}
	if answer.kind.IsICMP() {
		unrouted := s.hook == packet.Prerouting && s.family() == 0 && s.in.Name != iproute.Loopback
		if reply = packet.ErrorAbout(p.Flow, answer.kind, answer.code); unrouted || !s.host.Holds(p.Dst.Addr()) {
			reply.Src = netip.AddrPortFrom(s.errorSource(), 0)
		}
	}
	if answer.kind == packet.Reset && s.fate.End == Stopped && s.run.InPort != "" {
		return s.resetFrame(reply)
	}
	if s.fate.End == Stopped && s.fate.Stop.Action == packet.Rejected && s.hook == packet.Prerouting && s.in.Name != iproute.Loopback {
		// The packet has no route yet, so the kernel first asks for one to its sender.
		back := s.host.router.Lookup(&iproute.Query{In: iproute.Loopback, Flow: packet.Flow{Dst: netip.AddrPortFrom(p.Src.Addr(), 0)}})
		if back == nil || back.Type >= iproute.Blackhole {
			s.begin(reply, conntrack.Tracking{})
			s.take(back)
			s.fate.Refuses = false
			return &s.fate
		}
	}
	tracking := s.run.Tracking.Answer()
	if s.fate.End == Delivered { // TCP and UDP answer afresh, so raw chains see no entry
		tracking = conntrack.Tracking{}
	}
	s.begin(reply, tracking)
	return s.send()
}

// errorSource is the address from which a router answers the packet in hand. It
// is zero where the answer's route decides, as it always does in IPv4.
func (s *Session) errorSource() netip.Addr {
	sender := s.run.Packet.Src.Addr()
	if sender.Is4() || s.arrival == nil {
		return netip.Addr{}
	}
	if back := s.host.RouteTo(sender, netip.Addr{}); back != nil && back.Src.IsValid() {
		return netip.Addr{}
	}
	return s.host.selectAddress6(s.arrival, sender)
}

func (s *Session) hostUnreachable() refusal {
	return refusal{packet.Unreachable, [2]uint8{1, 3}[s.family()]}
}

func (s *Session) family() int { return familyIndex(s.run.Packet.Dst.Addr().Is6()) }

// output takes a routed packet of the host's own through its last two hooks.
func (s *Session) output() {
	// OUTPUT's chains go on seeing the first link when a stage routes anew.
	if s.pass(packet.Output, nil, s.out) {
		s.transmit()
	}
}

func (s *Session) transmit() {
	// To POSTROUTING, an outer packet comes in by its tunnel.
	if !s.pass(packet.Postrouting, cmp.Or(s.in, s.tunnel), s.out) {
		return
	}
	s.flows.Confirm(s.run.Tracking, &s.run.Packet)
	switch {
	case s.out.Name == iproute.Loopback: // keeps its route, mark and tracking
		s.in, s.out = s.out, nil
		if s.passDevice(packet.Egress, s.in.Name) && s.passDevice(packet.Ingress, s.in.Name) && s.pass(packet.Prerouting, s.in, nil) {
			s.deliver()
		}
	case s.run.Packet.Src.Addr() == netip.IPv6Loopback(): // it leaves, but no host takes it in
		s.stop(s.step(packet.Martian), noAnswer)
	case s.out.Down:
		step := s.step(packet.LinkDown)
		step.Source = s.out.Source
		s.stop(step, s.hostUnreachable())
	case s.out.Kind != "bridge" || s.sendFrame():
		s.leave()
	}
}

func (s *Session) leave() {
	if s.passDevice(packet.Egress, s.out.Name) {
		s.finish(Left)
		s.fate.Link, s.fate.NextHop, s.fate.Route = &s.out.Link, s.nextHop, s.routeForFate()
	}
}

func (s *Session) deliver() {
	if s.pass(packet.Input, s.in, nil) {
		s.flows.Confirm(s.run.Tracking, &s.run.Packet)
		s.finish(Delivered)
		s.fate.Link = &s.in.Link
	}
}

// The functions that end a packet's way return false: it does not go on.

func (s *Session) finish(end End) bool {
	s.fate.End, s.fate.Packet = end, s.run.Packet
	return false
}

func (s *Session) stop(step packet.Step, answer refusal) bool {
	// Nothing answers an ICMP error, and no reset answers a reset.
	kind := s.run.Packet.Kind
	s.fate.Refuses = answer != noAnswer && !kind.IsICMP() && (kind != packet.Reset || answer.kind != packet.Reset)
	s.fate.Stop, s.fate.answer = step, answer
	return s.finish(Stopped)
}

func (s *Session) undecided(doubt packet.Doubt) bool {
	s.fate.Doubt = doubt
	return s.finish(Undecided)
}

func (s *Session) endByRule(result ruleset.Result) bool {
	switch result.Action {
	case packet.Dropped:
		return s.stop(s.run.Step(), noAnswer)
	case packet.Rejected:
		if result.Reject.With == packet.Reset && s.run.Packet.Protocol != packet.TCP {
			return s.stop(s.run.Step(), noAnswer)
		}
		return s.stop(s.run.Step(), refusal{result.Reject.With, [2]uint8{result.Reject.Code4, result.Reject.Code6}[s.family()]})
	case packet.Undecided:
		return s.undecided(s.run.Doubt())
	}
	return s.undecided(packet.Doubt{Kind: packet.OpaqueRule, Step: s.run.Step(), Why: "the kernel allows NAT only in a NAT chain"})
}

// step describes something other than a rule acting on the packet.
func (s *Session) step(action packet.Action) packet.Step {
	return packet.Step{Action: action, Hook: s.hook, Packet: s.run.Packet, In: s.in.name(), Out: s.out.name()}
}

// obstacle stops the packet because of the first of the settings that a dump
// shows, unless the guide has lifted that. It reports whether the packet goes on.
func (s *Session) obstacle(action packet.Action, settings ...string) bool {
	step := s.step(action)
	for _, name := range settings {
		if setting, ok := s.host.settings[name]; ok {
			step.Source, step.Text = setting.Source, setting.Text
			break
		}
	}
	return s.run.Guide.Lifted(step) || s.stop(step, noAnswer)
}

func (l *link) name() string {
	if l == nil {
		return ""
	}
	return l.Name
}
