package sim

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Report gives a recorded path as plain data.
func (p *Path) Report(conn *Connection) report.Path {
	r := report.Path{Share: p.Share, Outcome: p.Outcome, Summary: p.Summary(conn), Reason: p.Reason(), Hops: []report.Hop{}}
	if p.TentativeOutcome == report.OK {
		r.Backend = p.BackendName()
		if !p.SourceUnsure {
			r.SeenSource = p.Source.String()
		}
	}
	for _, h := range p.Hops {
		hop := report.Hop{Packet: h.Kind.String(), Tunnel: h.Tunnel, Node: h.Node.Name, In: h.In, Out: h.Out,
			Flow: h.Packet.String(), Steps: []report.Step{}}
		for _, s := range h.Steps {
			hop.Steps = append(hop.Steps, reportStep(s))
		}
		r.Hops = append(r.Hops, hop)
	}
	return r
}

func reportStep(s packet.Step) report.Step {
	step := report.Step{Action: string(s.Action), Where: Where(s), Evidence: Quote(s)}
	switch s.Action {
	case packet.Jumped, packet.Returned, packet.Accepted, packet.Untracked:
	case packet.Marked:
		step.Detail = fmt.Sprintf("mark %#x", s.Packet.Mark)
	case packet.DNAT:
		step.Deciding, step.Detail = true, "to "+s.Packet.Dst.String()
	case packet.SNAT:
		step.Deciding, step.Detail = true, "from "+s.Packet.Src.Addr().String()
	default:
		step.Deciding = true
	}
	return step
}

// Quote returns a step's text and source as evidence.
func Quote(s packet.Step) report.Evidence {
	if s.Place.Assumed { // a generated rule is evidence of nothing
		return report.Evidence{}
	}
	return report.Evidence{File: s.Source.File, Line: s.Source.Line, Text: s.Text}
}

// Where names the backend, table and chain of a rule, or is "".
func Where(s packet.Step) string {
	at := s.Place
	switch {
	case at.Table == "" && s.Action == packet.DNAT:
		return "IPVS"
	case at.Table == "":
		return ""
	case at.Assumed:
		return at.Table + "'s assumed rules"
	case at.Backend == packet.NFTables:
		return fmt.Sprintf("nft %s %s %s", at.Family, at.Table, at.Chain)
	}
	return fmt.Sprintf("%s %s %s", Tool(at), at.Table, at.Chain)
}

// Tool returns the iptables program that edits a place.
func Tool(at packet.Place) string {
	if at.Family == packet.IPv6 {
		return strings.Replace(string(at.Backend), "iptables", "ip6tables", 1)
	}
	return string(at.Backend)
}

// Summary gives a recorded path in one line.
func (p *Path) Summary(conn *Connection) string {
	way, last := p.way(conn)
	return way + p.ending(last)
}

// Sketch is a Summary that also says why the path is unknown, if it is.
// The evidence is what stops the path or leaves it open.
func (p *Path) Sketch(conn *Connection) (string, report.Evidence) {
	way, last := p.way(conn)
	switch {
	case p.Outcome == report.Unknown && p.Doubt != nil:
		return way + " ? " + p.whyUnknown(), Quote(p.Doubt.Step)
	case p.Outcome == report.Unknown:
		return way + " ? " + p.whyUnknown(), report.Evidence{}
	case p.Stop != nil:
		return way + p.ending(last), Quote(p.Stop.Step)
	default:
		return way, report.Evidence{}
	}
}

// way lists where the request went, and returns the last node that it names.
func (p *Path) way(conn *Connection) (string, *cluster.Node) {
	words := []string{"client"}
	if from := conn.From; from.Pod != nil {
		words[0] = "pod " + from.Pod.String()
	} else if from.Node != nil {
		words[0] = from.Node.Name + " itself"
	}
	dialled, last := conn.To.String(), conn.From.Node
	if n := conn.Frontend.Node; n != nil && !conn.To.Addr().IsLoopback() {
		dialled, last = fmt.Sprintf("%s:%d", n.Name, conn.To.Port()), n
	}
	words = append(words, dialled)
	// Nodes before the one dialled, such as the client's own, are not named.
	reached := last == nil || last == conn.From.Node
	for _, h := range p.Hops {
		if h.Kind != packet.Request {
			break
		}
		if h.Tunnel != "" && h.In == "" {
			words = append(words, h.Tunnel)
		}
		if reached && h.Node != last {
			words = append(words, h.Node.Name)
			last = h.Node
		}
		reached = reached || h.Node == last
		for _, s := range h.Steps {
			if s.Action == packet.DNAT && h.Tunnel == "" {
				words = append(words, "DNAT "+s.Packet.Dst.String())
			}
		}
	}
	if p.Backend != nil && p.Backend.Name != "" {
		words = append(words, "pod "+p.Backend.String())
	}
	return strings.Join(words, " → "), last
}

func (p *Path) ending(last *cluster.Node) string {
	s := p.Stop
	switch {
	case s != nil:
		what := cmp.Or(Where(s.Step), strings.ReplaceAll(string(s.Action), "-", " "))
		if s.Node != nil && (s.Node != last || s.Kind != packet.Request) {
			what += " on " + s.Node.Name
		}
		if s.Kind != packet.Request {
			what = s.Kind.String() + ": " + what
		}
		return " ✗ " + what
	case p.TentativeOutcome == report.Unknown:
		return " ? " + cmp.Or(Where(p.Doubt.Step), "undecided")
	}
	return ""
}

// Reason says in words why a path fails or is unknown.
func (p *Path) Reason() string {
	switch {
	case p.Outcome.Fails():
		return p.Stop.String()
	case p.Outcome == report.OK:
		return ""
	}
	why := p.whyUnknown()
	switch {
	case p.Stop != nil:
		return "it may be that " + p.Stop.String() + "; but " + why
	case p.TentativeOutcome == report.OK:
		return "it may work; but " + why
	}
	return why
}

func (p *Path) whyUnknown() string {
	switch {
	case p.Doubt != nil:
		return p.Doubt.Why
	case len(p.NodesWithGaps) > 0:
		return "the rules of " + p.NodesWithGaps[0].Name + " are not all in the input"
	case p.PodNodeGuessed:
		return "the input does not say which node runs the pod"
	case p.Stop != nil && p.Stop.Place.Assumed:
		return "the real rules are not in the input"
	}
	return "whether a policy engine enforces it is not known"
}

func (s *Stop) String() string {
	node, what := "the network", "the "+s.Kind.String()
	if s.Node != nil {
		node = s.Node.Name
	}
	if s.Tunnel != "" {
		what = "the " + s.Tunnel + " packet that carries " + what
	}
	dst := s.Packet.Dst.Addr()
	switch s.Action {
	case packet.Dropped:
		return fmt.Sprintf("%s drops %s in %s", node, what, cmp.Or(Where(s.Step), s.Hook.String()))
	case packet.Rejected:
		return fmt.Sprintf("%s rejects %s in %s", node, what, Where(s.Step))
	case packet.NoRoute:
		return fmt.Sprintf("%s has no usable route for %s to %s", node, what, dst)
	case packet.ForwardingOff:
		return fmt.Sprintf("%s does not forward %s: forwarding is off", node, what)
	case packet.ReversePath:
		return fmt.Sprintf("rp_filter on %s discards %s: the way back to %s is not through %s", node, what, s.Packet.Src.Addr(), s.In)
	case packet.Martian:
		return fmt.Sprintf("%s discards %s (%s): a loopback or own address is not allowed there", node, what, s.Packet.Flow)
	case packet.HairpinOff:
		return fmt.Sprintf("the bridge on %s does not send %s back out of %s", node, what, s.Out)
	case packet.LinkDown:
		return fmt.Sprintf("link %s on %s is down", s.Out, node)
	case packet.NoRealServer:
		return fmt.Sprintf("IPVS on %s has no server for %s", node, s.Packet.Dst)
	case packet.PortClosed:
		return fmt.Sprintf("nothing listens on %s", s.Packet.Dst)
	case packet.NoNeighbour:
		return fmt.Sprintf("nothing answers %s on the way to %s", node, dst)
	case Lost:
		return fmt.Sprintf("%s for %s goes to the default gateway, which does not know that address", what, dst)
	case packet.Looped:
		return fmt.Sprintf("%s for %s goes round in a loop", what, dst)
	case Stray:
		return fmt.Sprintf("%s arrives as %s, which no socket expects", what, s.Packet.Flow)
	case PortHeld:
		return fmt.Sprintf("only kube-proxy's own socket holds %s, and it never answers", s.Packet.Dst)
	case NoTunnelPeer:
		return fmt.Sprintf("%s on %s has no peer for %s", s.Out, node, dst)
	case TunnelUnclaimed:
		return fmt.Sprintf("no tunnel at %s takes %s", dst, what)
	}
	return fmt.Sprintf("%s does not admit %s", s.Text, s.Packet.Flow)
}
