package analysis

import (
	"fmt"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file describes a stopped packet as traffic that a fix can let through.

// StoppedTraffic describes the stopped packet widely enough to outlast a pod's
// restart, and no wider.
func (p *Pass) StoppedTraffic() change.Traffic {
	stop := p.Path.Stop
	if stop.Tunnel != "" {
		return p.stoppedTunnel()
	}
	flow := stop.Packet.Flow
	srcPods, dstPods := p.Cluster.PodRange(flow.Src.Addr()), p.Cluster.PodRange(flow.Dst.Addr())
	switch {
	case stop.Hook != packet.Input && dstPods.IsValid():
		return change.Traffic{Dst: dstPods}
	case stop.Hook != packet.Input && srcPods.IsValid():
		return change.Traffic{Src: srcPods}
	case stop.Hook == packet.Forward:
		return change.Traffic{State: change.Translated}
	case flow.Dst.Port() != sim.ClientPort && flow.Protocol.HasPorts():
		return change.Traffic{Protocol: flow.Protocol, Ports: fmt.Sprint(flow.Dst.Port())}
	case stop.Place.Table == "raw" && flow.Protocol.HasPorts(): // conntrack has not seen it yet
		return change.Traffic{Protocol: flow.Protocol, SrcPort: flow.Src.Port()}
	}
	return change.Traffic{State: change.Established}
}

// stoppedTunnel describes a tunnel's outer packets, to or from the nodes' network.
func (p *Pass) stoppedTunnel() change.Traffic {
	hook, outer := p.Path.Stop.Hook, p.Path.Stop.Packet
	traffic := change.Traffic{Protocol: outer.Protocol}
	if outer.Protocol.HasPorts() {
		traffic.Ports = fmt.Sprint(outer.Dst.Port())
	}
	if hook == packet.Input || hook == packet.Prerouting || hook == packet.Ingress {
		traffic.Src = p.NetworkOf(outer.Src.Addr())
	} else {
		traffic.Dst = p.NetworkOf(outer.Dst.Addr())
	}
	return traffic
}

// stoppedKind is all that a fix, or its wording, takes from a packet that met an obstacle.
type stoppedKind struct {
	place                      packet.Place
	traffic                    change.Traffic
	frontend                   cluster.FrontendKind
	outside, fromPod, inTunnel bool
}

func (p *Pass) stoppedKind() stoppedKind {
	return stoppedKind{
		place: p.Path.Stop.Place, traffic: p.StoppedTraffic(), frontend: p.Conn.Frontend.Kind,
		outside: p.Conn.From.IsOutside(), fromPod: p.StoppedFromPod(), inTunnel: p.Path.Stop.Tunnel != "",
	}
}

// namesPort reports whether the traffic has one of the connection's own ports.
func (k stoppedKind) namesPort() bool {
	return !k.inTunnel && (k.traffic.Ports != "" || k.traffic.SrcPort != 0)
}

// StoppedFromPod reports whether the stopped packet has a source in the pod network.
func (p *Pass) StoppedFromPod() bool {
	return p.Cluster.PodRange(p.Path.Stop.Packet.Src.Addr()).IsValid()
}

// NetworkOf returns the network of the node that has an address, or else the
// address alone. For a placeholder it returns the zero value, which means any source.
func (p *Pass) NetworkOf(addr netip.Addr) netip.Prefix {
	if n := p.Cluster.AddrOwner(addr).Node; n != nil {
		if n.AddrsArePlaceholders {
			return netip.Prefix{}
		}
		if _, network := p.Cluster.Uplink(n, addr); network.Contains(addr) {
			return network
		}
	}
	return netip.PrefixFrom(addr, addr.BitLen())
}
