package sim

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file decides whether anything answers a request that has arrived.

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
	if w.judgesByObjects(pod) && !w.policyAllows(request, w.asFiltered(server, request.Flow), cluster.Ingress) {
		w.rejectByPolicy(server, request)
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
	ofHostNetworkPod := frontend.Kind == cluster.HostPort && frontend.Pod.HostNetwork
	expected := c.IsEndpoint(request.Dst) || frontend.Kind == cluster.HealthCheck || ofHostNetworkPod
	missedNAT := frontend.Proxied() && !expected && request.Dst == w.conn.To
	switch {
	case socket != nil && missedNAT && platform.IsProxyProgram(socket.Program):
		return w.stop(packet.Step{Action: PortHeld, Hook: packet.Input, Source: socket.Source, Text: socket.Text, Packet: *request})
	case socket != nil:
	case expected && (!listed || request.Protocol == packet.SCTP):
		w.assume("Where a node's sockets are not in the input, its hostNetwork pods listen on their ports.")
	case !listed && !c.KnownPort(request.Dst.Port()):
		why := "the input does not show whether anything listens on that port of the node"
		return w.undecided(packet.Doubt{Kind: packet.Sockets, Why: why})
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

// Listens reports whether one of the sockets takes a flow.
func Listens(sockets []rules.Socket, flow packet.Flow) bool { return listener(sockets, flow) != nil }

// listener returns the socket that takes a flow, or nil.
func listener(sockets []rules.Socket, flow packet.Flow) *rules.Socket {
	dst := flow.Dst.Addr()
	for i := range sockets {
		s := &sockets[i]
		if s.Protocol != flow.Protocol || s.Port != flow.Dst.Port() {
			continue
		}
		inBothFamilies := !s.Addr.IsValid()
		onAnyAddr := s.Addr.IsUnspecified() && s.Addr.Is4() == dst.Is4()
		if inBothFamilies || onAnyAddr || s.Addr.Unmap() == dst {
			return s
		}
	}
	return nil
}
