package sim

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// tunnel is the packet inside the outer packet that is being carried.
type tunnel struct {
	// name is "" while no packet is in a tunnel.
	name  string
	inner packet.Packet
	vni   uint32
	mac   string
}

var tunnelNames = map[string]string{"vxlan": "VXLAN", "ipip": "IP-in-IP"}

// tunnelPort stands for the source port that VXLAN derives from the inner flow.
const tunnelPort = 55000

// encapsulate has the node send the outer packet, which keeps the inner one's mark.
func (w *Walker) encapsulate(s *session, fate *rules.Fate) *rules.Fate {
	link := fate.Link
	step := packet.Step{Source: link.Source, Packet: fate.Packet, Out: link.Name}
	if tunnelNames[link.Kind] == "" || link.Tunnel.External || w.tunnel.name != "" {
		why := "the tunnel " + link.Name + " (" + link.Kind + ") is not modelled"
		w.undecided(packet.Doubt{Kind: packet.Unmodelled, Step: step, Why: why})
		return nil
	}
	remote, mac := link.Tunnel.Remote, ""
	outer := packet.Packet{Flow: packet.Flow{Protocol: packet.IPIP}, Mark: fate.Packet.Mark}
	var srcPort uint16
	peer, listed := w.Cluster.Host(s.node).TunnelPeer(link.Name, fate.NextHop)
	switch {
	case link.Kind == "ipip":
		remote = cmp.Or(remote, fate.NextHop)
	case listed && peer.MAC != "" && peer.Remote.IsValid():
		remote, mac = peer.Remote, peer.MAC
	case listed && peer.MAC != "", listed && !peer.Remote.IsValid():
		step.Action, step.Text = NoTunnelPeer, ""
		w.answerFrom(s, peer.MAC == "") // ARP fails; a frame without an FDB entry just vanishes
		w.stop(step)
		return nil
	default:
		remote = w.usualRemote(fate)
		if !remote.IsValid() {
			why := "the input does not tell where " + link.Name + " sends this packet"
			w.undecided(packet.Doubt{Kind: packet.LinkName, Step: step, Why: why})
			return nil
		}
	}
	if link.Kind == "vxlan" {
		// The kernel hashes the inner flow, so each has a port of its own.
		if !slices.Contains(s.wrapped, fate.Packet.Flow) {
			s.wrapped = append(s.wrapped, fate.Packet.Flow)
		}
		outer.Protocol = packet.UDP
		srcPort = tunnelPort + uint16(slices.Index(s.wrapped, fate.Packet.Flow))
	}
	outer.Src, outer.Dst = netip.AddrPortFrom(link.Tunnel.Local, srcPort), netip.AddrPortFrom(remote, link.Tunnel.Port)
	w.tunnel = tunnel{tunnelNames[link.Kind], fate.Packet, link.Tunnel.VNI, mac}
	w.visit(s.node, &outer, "")
	fate = s.SendOuter(outer)
	if w.recording {
		w.path.Hops[len(w.path.Hops)-1].Packet.Src = s.Source()
	}
	return fate
}

// usualRemote returns the address of the node that the packet is for.
func (w *Walker) usualRemote(fate *rules.Fate) netip.Addr {
	w.assume("Where the FDB is not in the input, a tunnel sends to the address of the node that the packet is for.")
	peer := w.Cluster.AddrOwner(fate.NextHop).Node
	if peer == nil {
		peer = w.Cluster.BlockOwner(fate.Packet.Dst.Addr())
	}
	if peer == nil {
		return netip.Addr{}
	}
	return peer.Addr(cmp.Or(fate.Link.Tunnel.Local, fate.NextHop))
}

// decapsulate hands the inner packet to the tunnel link that takes the outer one.
func (w *Walker) decapsulate(s *session, fate *rules.Fate) *rules.Fate {
	outer, t := &fate.Packet, w.tunnel
	link := w.Cluster.Host(s.node).TunnelFor(outer.Flow, t.vni)
	wrongMAC := link != nil && t.mac != "" && link.MAC != "" && link.MAC != t.mac
	if link == nil || wrongMAC {
		step := packet.Step{Action: TunnelUnclaimed, Hook: packet.Input, Packet: *outer}
		if link != nil {
			step.Source, step.In = link.Source, link.Name
		}
		w.stop(step)
		return nil
	}
	t.inner.Mark = outer.Mark
	w.tunnel = tunnel{}
	_, fate = w.enter(s.node, &t.inner, link.Name)
	return fate
}
