package sim

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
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
	if !w.exchange(server, client, seen.Reverse(), w.sent.Reverse(), packet.Reply) {
		return
	}
	// A datagram and its answer are all there is to UDP. The others send data each way.
	if seen.Protocol != packet.UDP {
		if !w.exchange(client, server, w.sent, seen, packet.Data) {
			return
		}
		if !w.exchange(server, client, seen.Reverse(), w.sent.Reverse(), packet.Data) {
			return
		}
	}
	w.path.Outcome = report.OK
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

// sendRefusal has the node that refused a packet send its answer, and says whom the answer reaches.
func (w *Walker) sendRefusal(p *packet.Packet) (party, bool) {
	s := w.refuser
	w.refuser = nil
	w.visit(s.node, p, "")
	fate := s.Refuse()
	w.kind = fate.Packet.Kind
	if w.recording {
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
