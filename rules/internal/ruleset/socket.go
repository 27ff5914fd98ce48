package ruleset

import "github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"

// This file has the matches on things that no dump shows, but that some packets are known to lack or have.

// Origin says where the packet in hand was made.
type Origin uint8

// The origins.
const (
	// ByKernel is a refusal, or a tunnel's packet around one of the host's own.
	ByKernel Origin = iota
	// BySocket is a packet of one of the host's programs.
	BySocket
	// Elsewhere is a packet that came in by a link, or a tunnel's packet around one.
	Elsewhere
)

// SocketMatch tests the socket that sends the packet, as "-m owner" and "meta skuid" do.
type SocketMatch struct {
	// WithoutSocket is the answer for a packet that has none.
	WithoutSocket bool
	// OnlyExistence says that it asks nothing else of the socket.
	OnlyExistence bool
}

func (m SocketMatch) holds(r *Run) truth {
	hook := r.base.Base.Hook
	leaving := hook == packet.Forward || hook == packet.Output || hook == packet.Postrouting
	switch {
	case leaving && r.Origin == Elsewhere:
		return truthOf(m.WithoutSocket)
	case leaving && r.Origin == BySocket && m.OnlyExistence:
		return truthOf(!m.WithoutSocket)
	}
	return r.unsure(packet.OpaqueRule, "which user owns the packet's socket is not known")
}

// MaxLabel is the highest conntrack label that is modelled.
const MaxLabel = 63

// HasLabel tests one of the connection's labels. One that no rule has set stays
// unknown, as a program behind a queue rule may set labels too.
type HasLabel uint8

func (l HasLabel) holds(r *Run) truth {
	if entry := r.Tracking.Entry; entry != nil && entry.Labels&(1<<l) != 0 {
		return yes
	}
	return r.unsure(packet.OpaqueRule, "whether a program has set that conntrack label is not known")
}

// SetLabel adds a label to the connection.
type SetLabel uint8

func (l SetLabel) act(r *Run) Verdict {
	if entry := r.Tracking.Entry; entry != nil {
		entry.Labels |= 1 << l
	}
	return Verdict{Kind: nextStatement}
}

func (SocketMatch) statement() {}
func (HasLabel) statement()    {}
func (SetLabel) statement()    {}
