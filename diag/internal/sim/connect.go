package sim

import (
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// ClientPort stands for the client's ephemeral port. It is in Linux's range,
// and outside that of node ports.
const ClientPort = 50000

// party is one end of a connection.
type party = Client

// connect plays one run of the connection, and sets the path's outcome.
func (w *Walker) connect() {
	client := w.conn.From
	src := client.Addr
	if client.Pod != nil {
		src = client.Pod.Addr(w.conn.To.Addr())
	}
	w.sent = packet.Flow{Protocol: w.conn.Protocol, Src: netip.AddrPortFrom(src, ClientPort), Dst: w.conn.To}
	request := packet.Packet{Flow: w.sent, Kind: packet.Request}
	server, arrived := w.carry(client, &request)
	if !arrived {
		w.carryRefusal()
		return
	}
	seen := request.Flow
	if !w.listens(server, &request) {
		return
	}
	// A datagram and its answer are all there is to UDP.
	if w.exchange(server, client, seen.Reverse(), w.sent.Reverse(), packet.Reply) && (seen.Protocol == packet.UDP ||
		w.exchange(client, server, w.sent, seen, packet.Data) && w.exchange(server, client, seen.Reverse(), w.sent.Reverse(), packet.Data)) {
		w.path.Outcome = report.OK
	}
}

// exchange sends a later packet, which must reach the other end as the flow
// that its socket expects.
func (w *Walker) exchange(from, to party, flow, expected packet.Flow, kind packet.Kind) bool {
	p := packet.Packet{Flow: flow, Kind: kind}
	at, arrived := w.carry(from, &p)
	switch {
	case !arrived && flow == w.sent:
		w.carryRefusal()
	case !arrived && w.refuser != nil && w.refuser.RefusesWithReset() && w.path.Stop.Hook != packet.Output:
		// The reset goes to the server in the client's name. If it is rejected
		// in turn, the client hears of that; but not if the node itself is the server.
		w.returnRefusal(func(p *packet.Packet) (party, bool) {
			if _, arrived := w.sendRefusal(p); arrived || w.refuser == nil {
				return party{}, false
			}
			return w.sendRefusal(p)
		})
	case arrived && (!sameParty(at, to) || p.Flow != expected):
		w.stop(packet.Step{Action: Stray, Packet: p})
		if flow == w.sent { // TCP answers data for no socket with a reset
			w.returnRefusal(func(reset *packet.Packet) (party, bool) {
				*reset = packet.Packet{Flow: p.Reverse(), Kind: packet.Reset, Code: packet.BareReset}
				return w.carry(at, reset)
			})
		}
		return false
	}
	return arrived
}

func sameParty(a, b party) bool {
	if a.Pod != nil && b.Pod != nil {
		return a.Pod.Addrs[0] == b.Pod.Addrs[0]
	}
	return a == b
}

// carryRefusal takes the answer to a stopped packet back, if there is one.
func (w *Walker) carryRefusal() {
	if w.refuser != nil {
		w.returnRefusal(w.sendRefusal)
	}
}

// sendRefusal has the refuser answer, and says whom the answer reaches.
func (w *Walker) sendRefusal(p *packet.Packet) (party, bool) {
	s := w.refuser
	w.refuser = nil
	w.visit(s.node, p, "")
	fate := s.Refuse()
	if w.kind = fate.Packet.Kind; w.recording {
		hop := &w.path.Hops[len(w.path.Hops)-1]
		hop.Kind, hop.Packet = w.kind, fate.Packet
	}
	return w.relay(s, fate, p)
}

// returnRefusal turns a timeout into what the client hears, if the refusal
// reaches it. The path keeps the first stop: that is the cause.
func (w *Walker) returnRefusal(send func(*packet.Packet) (party, bool)) {
	cause := w.path.Stop
	w.kind = packet.Unreachable
	var p packet.Packet
	at, arrived := send(&p)
	w.path.Outcome, w.path.Stop = report.Timeout, cause
	switch {
	case w.path.Doubt != nil:
		w.path.Outcome = report.Unknown
	case !arrived || !sameParty(at, w.conn.From):
	case p.Kind == packet.Reset && p.Flow == w.sent.Reverse(), p.Kind == packet.PortUnreachable && p.About == w.sent:
		w.path.Outcome = report.Refused
	case p.Kind == packet.Unreachable && p.About == w.sent:
		w.path.Outcome = report.Unreachable
	}
}

// listens reports whether the server answers the request. If not, the path's
// outcome is set.
func (w *Walker) listens(server party, request *packet.Packet) bool {
	switch {
	case server.Pod != nil:
		w.path.Backend = server.Pod
		return w.podListens(server, request)
	case server.Node != nil:
		return w.nodeListens(server.Node, request)
	}
	w.assume("An endpoint outside the cluster answers.")
	return true
}

const podsListen = "Where a pod's sockets are not in the input, it listens on its target port."

func (w *Walker) podListens(server party, request *packet.Packet) bool {
	pod := server.Pod
	if w.ruleGaps(pod.Node)&cluster.FilterUnknown != 0 && !w.policyAllows(request, request.Flow, cluster.Ingress) {
		return false
	}
	switch {
	case pod.Relays != nil:
		w.assume("k3s's svclb pods pass connections on to their Service, inside the pod.")
		return true
	case pod.Sockets == nil || request.Protocol == packet.SCTP:
		w.assume(podsListen)
		return true
	case listener(pod.Sockets, request.Flow) != nil:
		return true
	}
	w.stop(closedPort(pod.Sockets, request))
	w.path.Stop.Pod = pod
	w.returnRefusal(func(p *packet.Packet) (party, bool) {
		*p = packet.Packet{Flow: request.Reverse(), Kind: packet.Reset}
		if request.Protocol == packet.UDP {
			*p = packet.ErrorAbout(request.Flow, packet.PortUnreachable, 0)
		}
		return w.carry(server, p)
	})
	return false
}

func (w *Walker) nodeListens(n *cluster.Node, request *packet.Packet) bool {
	c, frontend := w.Cluster, w.conn.Frontend
	sockets, listed := c.Host(n).Sockets()
	socket := listener(sockets, request.Flow)
	expected := c.IsEndpoint(request.Dst) || frontend.Kind == cluster.HealthCheck || frontend.Kind == cluster.HostPort && frontend.Pod.HostNetwork
	switch {
	case socket != nil && frontend.Proxied() && !expected && request.Dst == w.conn.To && platform.IsProxyProgram(socket.Program):
		return w.stop(packet.Step{Action: PortHeld, Hook: packet.Input, Source: socket.Source, Text: socket.Text, Packet: *request})
	case socket != nil:
	case expected && (!listed || request.Protocol == packet.SCTP):
		w.assume("Where a node's sockets are not in the input, its hostNetwork pods listen on their ports.")
	case !listed && !c.KnownPort(request.Dst.Port()):
		return w.undecided(packet.Doubt{Kind: packet.Sockets, Why: "whether anything listens on that port of the node is not in the input"})
	default:
		if !listed {
			w.assume("Where a node's sockets are not in the input, nothing else on it listens on a Service's port numbers.")
		}
		w.stop(closedPort(sockets, request))
		w.refuser = w.sessions[slices.IndexFunc(w.sessions, func(s *session) bool { return s.node == n })]
		w.carryRefusal()
		return false
	}
	w.path.Backend = c.Backend(n, request.Dst, frontend)
	return true
}

// closedPort quotes a socket that has the port on another address, if any.
func closedPort(sockets []rules.Socket, request *packet.Packet) packet.Step {
	step := packet.Step{Action: packet.PortClosed, Hook: packet.Input, Packet: *request}
	for _, s := range sockets {
		if s.Protocol == request.Protocol && s.Port == request.Dst.Port() {
			step.Source, step.Text = s.Source, s.Text
		}
	}
	return step
}

func listener(sockets []rules.Socket, flow packet.Flow) *rules.Socket {
	dst := flow.Dst.Addr()
	for i := range sockets {
		if s := &sockets[i]; s.Protocol == flow.Protocol && s.Port == flow.Dst.Port() &&
			(!s.Addr.IsValid() || s.Addr.Unmap() == dst || s.Addr.IsUnspecified() && s.Addr.Is4() == dst.Is4()) {
			return s
		}
	}
	return nil
}

// policyAllows judges by the NetworkPolicy objects, where the rules that
// enforce them are not shown.
func (w *Walker) policyAllows(request *packet.Packet, flow packet.Flow, direction cluster.Direction) bool {
	w.shortcuts.unfit = w.shortcuts.unfit || len(w.Cluster.Objects.NetworkPolicies) > 0
	policy := w.Cluster.Denies(flow, direction)
	if policy == nil {
		return true
	}
	step := packet.Step{Action: PolicyDenied, Hook: packet.Forward, Packet: *request,
		Source: w.Cluster.Objects.Sources[policy], Text: "NetworkPolicy " + policy.Namespace + "/" + policy.Name}
	return (*guide)(w).Lifted(step) || w.stop(step)
}
