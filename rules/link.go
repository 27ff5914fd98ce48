package rules

import (
	"math/bits"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// link is a Link with the settings that apply to it worked out.
type link struct {
	Link
	forwards, routesLocalnet, acceptsLocal, validatesMark bool
	// rpFilter is 0 for off, 1 for strict and 2 for loose.
	rpFilter int64
	// filtersFrames says, for a bridge and each family, that its frames meet the IP hooks.
	filtersFrames [2]bool
	neighbours    map[netip.Addr]string       // to a MAC
	peers         map[string]iproute.FDBEntry // by MAC, of a bridge or a VXLAN link
}

// LinkSetting returns the name of one of a link's IPv4 sysctls.
func LinkSetting(link, setting string) string {
	return "net.ipv4.conf." + strings.ReplaceAll(link, ".", "/") + "." + setting
}

// number returns the first of the settings that is shown, or else usual.
func (h *Host) number(usual int64, names ...string) int64 {
	for _, name := range names {
		if s, ok := h.settings[name]; ok {
			return s.Value
		}
	}
	return usual
}

func (h *Host) newLink(l Link) *link {
	larger := func(setting string) int64 {
		return max(h.number(0, LinkSetting("all", setting)), h.number(0, LinkSetting(l.Name, setting)))
	}
	return &link{
		Link:           l,
		forwards:       h.number(1, forwardingSettings(l.Name)...) != 0,
		routesLocalnet: larger("route_localnet") != 0 || !h.showsSetting(LinkSetting("all", "route_localnet")),
		acceptsLocal:   larger("accept_local") != 0,
		validatesMark:  larger("src_valid_mark") != 0,
		rpFilter:       larger("rp_filter"),
		filtersFrames: [2]bool{
			l.FiltersFrames || h.number(h.bridgeNetfilterLoaded(), "net.bridge.bridge-nf-call-iptables") != 0,
			l.FiltersFrames || h.number(h.bridgeNetfilterLoaded(), "net.bridge.bridge-nf-call-ip6tables") != 0,
		},
	}
}

// bridgeNetfilterLoaded is 0 if a listing of all kinds of network sysctls has
// none of br_netfilter's, which exist only while that module is loaded.
func (h *Host) bridgeNetfilterLoaded() int64 {
	if h.showsSetting(LinkSetting("lo", "rp_filter")) && h.showsSetting("net.ipv4.ip_forward") &&
		h.showsSetting("net.ipv6.conf.all.forwarding") &&
		!h.showsSetting("net.bridge.bridge-nf-call-iptables") && !h.showsSetting("net.bridge.bridge-nf-call-ip6tables") {
		return 0
	}
	return 1
}

// FiltersFrames reports whether a bridge's frames meet the IP hooks of a family.
func (h *Host) FiltersFrames(bridge string, ipv6 bool) bool {
	l := h.byName[bridge]
	return l != nil && l.filtersFrames[familyIndex(ipv6)]
}

func (h *Host) showsSetting(name string) bool {
	_, ok := h.settings[name]
	return ok
}

// forwardingSettings lists what tells whether a link forwards IPv4, best first.
func forwardingSettings(link string) []string {
	return []string{LinkSetting(link, "forwarding"), "net.ipv4.ip_forward", LinkSetting("all", "forwarding")}
}

func (h *Host) learnNeighbours() {
	for _, n := range h.network.Neighbours {
		if l := h.byName[n.Link]; l != nil && n.MAC != "" {
			if l.neighbours == nil {
				l.neighbours = map[netip.Addr]string{}
			}
			l.neighbours[n.Addr] = n.MAC
		}
	}
	for _, e := range h.network.FDB {
		l := h.byName[e.Master]
		if e.Remote.IsValid() {
			l = h.byName[e.Link]
		}
		if l != nil {
			if l.peers == nil {
				l.peers = map[string]iproute.FDBEntry{}
			}
			l.peers[e.MAC] = e
		}
	}
}

// BridgePort returns the port of a bridge behind which an address is, or nil
// if the neighbour table and the FDB do not tell.
func (h *Host) BridgePort(bridge string, addr netip.Addr) *Link {
	if l := h.byName[bridge]; l != nil {
		if e, ok := l.peers[l.neighbours[addr]]; ok {
			return h.Link(e.Link)
		}
	}
	return nil
}

// HasNeighbour reports whether the neighbour table shows that something on one
// of the host's links answers for the address.
func (h *Host) HasNeighbour(addr netip.Addr) bool {
	return slices.ContainsFunc(h.links, func(l *link) bool { return l.neighbours[addr] != "" })
}

// TunnelPeer is where a VXLAN link sends the frames for a next hop.
type TunnelPeer struct {
	// MAC is the inner destination. It is empty if there is no neighbour entry.
	MAC string
	// Remote is the outer destination. It is zero if there is no FDB entry.
	Remote netip.Addr
	Source packet.Source
}

// TunnelPeer looks a next hop up. It reports false if the neighbour table or
// the FDB is not shown.
func (h *Host) TunnelPeer(tunnel string, hop netip.Addr) (TunnelPeer, bool) {
	l := h.byName[tunnel]
	if l == nil || !h.shown.subjects[neighbours] || !h.shown.subjects[forwardingDatabase] {
		return TunnelPeer{}, false
	}
	mac := l.neighbours[hop]
	e, ok := l.peers[mac]
	if !ok {
		e = l.peers["00:00:00:00:00:00"]
	}
	return TunnelPeer{mac, e.Remote, e.Source}, true
}

// TunnelFor returns the link that takes an outer packet in, or nil.
func (h *Host) TunnelFor(outer packet.Flow, vni uint32) (found *Link) {
	for _, l := range h.links {
		switch t := l.Tunnel; {
		case l.Down:
		case l.Kind == "vxlan" && outer.Protocol == packet.UDP && t.Port == outer.Dst.Port() && t.VNI == vni,
			l.Kind == "ipip" && outer.Protocol == packet.IPIP && t.Remote == outer.Src.Addr():
			return &l.Link
		case l.Kind == "ipip" && outer.Protocol == packet.IPIP && !t.Remote.IsValid():
			found = &l.Link
		}
	}
	return found
}

// onLink reports whether an address is in one of the link's networks.
func (l *link) onLink(addr netip.Addr) bool {
	for _, a := range l.Addresses {
		if a.Contains(addr) {
			return true
		}
	}
	return false
}

// sourceFor picks a source address for the packet in hand, which has its route.
func (s *Session) sourceFor() netip.Addr {
	if dst := s.run.Packet.Dst.Addr(); dst.Is6() {
		return s.host.selectAddress6(s.out, dst)
	}
	return s.host.selectAddress(s.out, s.nextHop)
}

// selectAddress6 follows RFC 6724: the destination itself, else an address of
// the link, and of those that are left the one most like the destination.
func (h *Host) selectAddress6(out *link, dst netip.Addr) (best netip.Addr) {
	bestScore := -1
	for _, l := range h.links {
		for _, a := range l.Addresses {
			if a.Addr() == dst {
				return dst
			}
			if !a.Global || a.Addr().Is4() {
				continue
			}
			score := min(commonBits(a.Addr(), dst), a.Bits())
			if l == out {
				score += dst.BitLen() + 1
			}
			if score > bestScore {
				best, bestScore = a.Addr(), score
			}
		}
	}
	return best
}

func commonBits(a, b netip.Addr) int {
	x, y := a.As16(), b.As16()
	for i := range x {
		if x[i] != y[i] {
			return 8*i + bits.LeadingZeros8(x[i]^y[i])
		}
	}
	return 8 * len(x)
}

// selectAddress picks an IPv4 source address for packets that leave by a link toward
// a next hop, as the kernel's inet_select_addr does: the link's address in that
// network, else its first, else the first of any link.
func (h *Host) selectAddress(out *link, toward netip.Addr) (first netip.Addr) {
	usable := func(a Address) bool { return a.Global && !a.Secondary && a.Addr().Is4() }
	for _, a := range out.Addresses {
		if usable(a) && a.Contains(toward) {
			return a.Addr()
		}
		if usable(a) && !first.IsValid() {
			first = a.Addr()
		}
	}
	for _, l := range h.links {
		for _, a := range l.Addresses {
			if usable(a) && !first.IsValid() {
				return a.Addr()
			}
		}
	}
	return first
}
