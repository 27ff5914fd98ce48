// Package sim follows one connection across a cluster: the request, the reply
// and the data after them, or the refusal that comes back, through every host
// on the way and down every branch.
package sim

import (
	"cmp"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Client is who connects: a pod, a node, or a host outside, which has neither.
type Client struct {
	Node *cluster.Node
	Pod  *cluster.Pod
	// Addr is an outside host's address.
	Addr netip.Addr
}

// PodClient returns a pod as a client. One on the host's network is its node.
func PodClient(p *cluster.Pod) Client {
	if p.HostNetwork {
		return Client{Node: p.Node}
	}
	return Client{Node: p.Node, Pod: p}
}

// IsOutside reports whether the client is outside the cluster.
func (c Client) IsOutside() bool { return c.Node == nil }

// HasFamilyOf reports whether the client has an address in the IP family of another.
func (c Client) HasFamilyOf(addr netip.Addr) bool {
	switch {
	case c.Pod != nil:
		return c.Pod.Addr(addr).IsValid()
	case c.Node != nil:
		return c.Node.Addr(addr).IsValid() || addr.IsLoopback()
	}
	return c.Addr.Is4() == addr.Is4()
}

// String spells the client as --from does.
func (c Client) String() string {
	switch {
	case c.Pod != nil:
		return "pod:" + c.Pod.String()
	case c.Node != nil:
		return "node:" + c.Node.Name
	}
	return "external:" + c.Addr.String()
}

// Connection is one attempt to connect.
type Connection struct {
	From     Client
	To       netip.AddrPort
	Protocol packet.Protocol
	// Entry is the node at which an outside client's packets arrive, if To is
	// no node's address.
	Entry *cluster.Node
	// Frontend is what is meant to answer.
	Frontend cluster.Frontend
	// ForOutside says that the client acts for outside ones, as an Ingress controller or the API server does.
	ForOutside bool
	// WorkedBefore says that the address, which Kubernetes does not promise, worked in an earlier state of the cluster.
	WorkedBefore bool
}

// NewConnection returns a connection, with what is meant to answer it.
func NewConnection(c *cluster.Cluster, from Client, to netip.AddrPort, protocol packet.Protocol) Connection {
	host := from.Node
	if from.Pod != nil && to.Addr().IsLoopback() {
		host = nil // a pod's loopback is its own
	}
	return Connection{From: from, To: to, Protocol: protocol, Frontend: c.FrontendAt(host, to, protocol)}
}

// Path is one way that a connection can go.
type Path struct {
	Share   float64
	Outcome report.Outcome
	// TentativeOutcome is how the path ends if every guess on it is right, and the
	// missing rules change nothing. It equals the Outcome if that is known.
	TentativeOutcome report.Outcome
	// Stop is where it fails, if TentativeOutcome is a failure.
	Stop *Stop
	// Doubt is the open question that makes the outcome unknown. If there is
	// none, the reason is in the next two fields, or that no policy engine is known.
	Doubt *Doubt
	// NodesWithGaps are the nodes on the way whose rules are not all known.
	NodesWithGaps []*cluster.Node
	// PodNodeGuessed says that a pod on the way may be on another node.
	PodNodeGuessed bool

	// Target is the request's destination after all NAT, as far as it got.
	Target netip.AddrPort
	// Source is the client's address as the request was last seen to have it.
	Source netip.Addr
	// SourceUnsure says that another guess gives another Source.
	SourceUnsure bool
	// Backend is the pod that the request reached, if it is known.
	Backend *cluster.Pod

	// Bypassed are the bypassed obstacles that would have stopped it.
	Bypassed []Stop
	// Hops are kept only by a recording walker.
	Hops []Hop
	// Class is set by a walker that takes shortcuts, if it can tell which paths go alike.
	Class *PathClass
}

// BackendName names who answered: the pod, or else its address.
func (p *Path) BackendName() string {
	if p.Backend != nil {
		return p.Backend.String()
	}
	return p.Target.Addr().String()
}

// MayHandshake reports whether a handshake may succeed on the path, even if later packets are lost.
func (p *Path) MayHandshake() bool {
	if !p.Outcome.Fails() {
		return true
	}
	return p.Stop != nil && (p.Stop.Kind == packet.Data || p.Stop.Action == PortHeld)
}

// Stop is where a packet's way ended.
type Stop struct {
	// Node is nil if the packet met no node.
	Node *cluster.Node
	// Pod is set if a pod refused it.
	Pod *cluster.Pod
	packet.Step
	// Kind is the connection's packet. If Tunnel is set, Step is about the
	// outer packet that carried it.
	Kind   packet.Kind
	Tunnel string
}

// The ways that a packet is stopped outside a host's own kernel.
const (
	Lost            packet.Action = "lost"             // sent to a gateway that has no route for it
	Stray           packet.Action = "stray"            // arrived where, or as what, nobody expects it
	PortHeld        packet.Action = "port-held"        // accepted by a socket that never answers
	NoTunnelPeer    packet.Action = "no-tunnel-peer"   // the tunnel has no entry for the next hop
	TunnelUnclaimed packet.Action = "tunnel-unclaimed" // no tunnel at the far end takes the outer packet
	PolicyDenied    packet.Action = "policy-denied"    // by the NetworkPolicy objects
)

// Doubt is an open question, and the node at which it came up.
type Doubt struct {
	Node *cluster.Node
	packet.Doubt
}

// Hop is one packet's passage through one node.
type Hop struct {
	Node *cluster.Node
	// Packet is the packet as it arrives or is sent; for a Tunnel, the outer one.
	Packet  packet.Packet
	Kind    packet.Kind
	Tunnel  string
	In, Out string
	// NextHop and Route are set if the packet left.
	NextHop netip.Addr
	Route   *rules.Route
	Steps   []packet.Step
}

// Obstacle identifies a thing that stops packets, so that it can be bypassed.
type Obstacle struct {
	node   *cluster.Node
	action packet.Action
	place  packet.Place
	text   string
}

// Obstacle returns what stopped the packet. It reports false if that cannot be
// bypassed, because the packet would have nowhere to go.
func (s *Stop) Obstacle() (Obstacle, bool) {
	o := Obstacle{s.Node, s.Action, s.Place, s.Text}
	switch s.Action {
	case packet.Dropped, packet.Rejected, packet.ForwardingOff, packet.ReversePath, PolicyDenied:
		return o, true
	case packet.HairpinOff:
		o.text = s.Out
		return o, true
	}
	return o, false
}

// Translation returns the request's first DNAT, and the node that made it.
func (p *Path) Translation() (*cluster.Node, *packet.Step) {
	return p.Find(func(h *Hop, s *packet.Step) bool { return h.Tunnel == "" && s.Action == packet.DNAT })
}

// Find returns the first step of the request's way that fits, and its node.
func (p *Path) Find(fits func(*Hop, *packet.Step) bool) (*cluster.Node, *packet.Step) {
	for i := range p.Hops {
		for j := 0; p.Hops[i].Kind == packet.Request && j < len(p.Hops[i].Steps); j++ {
			if fits(&p.Hops[i], &p.Hops[i].Steps[j]) {
				return p.Hops[i].Node, &p.Hops[i].Steps[j]
			}
		}
	}
	return nil, nil
}

// Intends reports whether an address is one at which the connection is meant to end.
func (conn *Connection) Intends(c *cluster.Cluster, target netip.AddrPort) bool {
	frontend := conn.Frontend
	switch {
	case frontend.Proxied():
		if e := frontend.Port.Endpoint(target); e != nil {
			return !e.Gone
		}
		pod := c.PodAt(target.Addr())
		return pod != nil && pod.Relays == frontend.Port.Service
	case frontend.Kind == cluster.HostPort && !frontend.Pod.HostNetwork:
		if pod := c.PodAt(target.Addr()); pod == frontend.Pod {
			return target.Port() == frontend.Target
		}
		return frontend.Pod.Relays != nil && c.IsEndpoint(target)
	}
	return target == conn.To
}

// Surprises reports whether a path that works needs explaining all the same:
// it ends at the wrong address, or leaves a node despite a Local policy.
func (conn *Connection) Surprises(c *cluster.Cluster, p *Path) bool {
	if !conn.Intends(c, p.Target) {
		return true
	}
	return conn.staysLocal() && p.Backend != nil && p.Backend.Node != cmp.Or(conn.Frontend.Node, conn.From.Node, conn.Entry)
}

// PlainlyWorks reports whether a path works as far as is known, past no obstacle and with no surprise.
func (conn *Connection) PlainlyWorks(c *cluster.Cluster, p *Path) bool {
	return p.TentativeOutcome == report.OK && len(p.Bypassed) == 0 && !conn.Surprises(c, p)
}

func (conn *Connection) staysLocal() bool {
	return conn.Frontend.Proxied() && conn.Frontend.Port.Service.ExternalPolicyLocal && conn.Frontend.Kind != cluster.ClusterIP
}
