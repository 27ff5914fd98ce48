package rules

import (
	"hash/maphash"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Class stands for all the destinations that a host cannot tell apart. If two
// connections differ only in destinations of one class, the host treats all
// their packets alike, so simulating one is enough. What it sends to one of its
// own addresses has that address as its source, whatever the class. No class holds for a
// destination that is also the packet's source.
type Class uint64

// PeerClass returns the class of a connection's other end, for all that the host does
// but destination NAT. Unlike the other classes, it leaves out which neighbour the packets
// are handed to: see RouteLike. It reports false if the host's rules have no classes.
func (h *Host) PeerClass(peer netip.AddrPort) (Class, bool) {
	always := &h.classes().always
	return classIn(always, peer), !always.Unbounded
}

// ClassAfterNAT returns the class of a destination, before or after its
// translation, for what the host does once it has translated a connection. It
// reports false if the host's rules have no classes.
func (h *Host) ClassAfterNAT(to netip.AddrPort) (Class, bool) {
	c := h.classes()
	class := classIn(&c.always, to) + Class(c.neighbours.Class(ruleset.Address(to.Addr())))
	for _, table := range c.gatewayTables {
		if r := h.router.InTable(table, to.Addr()); r != nil && r.Type == iproute.Unicast {
			class += Class(maphash.Comparable(routeSeed, r.Route))
		}
	}
	return class, !c.always.Unbounded
}

var routeSeed = maphash.MakeSeed()

// Class returns a destination's class for a connection that arrives untranslated.
func (h *Host) Class(to netip.AddrPort) (Class, bool) {
	arriving := &h.classes().arriving
	class, hasClasses := h.ClassAfterNAT(to)
	return class + classIn(arriving, to), hasClasses && !arriving.Unbounded
}

// RouteLike returns the route to an address, given the table that routed a packet to
// another of its PeerClass. The route has no Source.
func (h *Host) RouteLike(table string, peer netip.Addr) *Route {
	if listed := h.router.InTable(table, peer); listed != nil {
		return listed.Route
	}
	return nil
}

func classIn(d *ruleset.Distinctions, to netip.AddrPort) Class {
	return Class(d.Addr.Class(ruleset.Address(to.Addr())) + d.Port.Class(ruleset.Number(to.Port())))
}

// classes keeps destination NAT apart from the rest: it names every Service and
// endpoint, but sees only a first packet, and only as its destination.
type classes struct {
	always, arriving ruleset.Distinctions
	// neighbours sets apart each address that has an entry in the neighbour table.
	neighbours ruleset.Partition
	// gatewayTables are the routing tables in which routes of one shape may have different gateways.
	gatewayTables []string
}

func (h *Host) findClasses() *classes {
	c := &classes{neighbours: ruleset.Partition{Salt: 5}}
	for i, d := range []*ruleset.Distinctions{&c.always, &c.arriving} {
		d.Addr.Salt, d.Port.Salt = uint64(2*i+1), uint64(2*i+2)
		d.IPSet = func(name string) *ruleset.IPSet { return h.ipsets[name] }
	}
	for _, t := range h.tables {
		for chain := range t.EveryPacketChains() {
			c.always.AddChain(t, chain)
			mayStop := len(chain.Rules) > 0 || chain.Base != nil && chain.Base.Policy != packet.Accepted
			if mayStop && (t.Family == packet.Bridge || t.Family == packet.Netdev) {
				c.always.BridgePorts = true
			}
		}
	}
	c.arriving.SkipSources = !c.always.Untracks // else a reply may be the first packet that conntrack sees
	for _, t := range h.tables {
		for chain := range t.Chains.All() {
			c.arriving.AddChain(t, chain)
		}
	}
	h.distinguishRoutes(c)
	h.distinguishNetwork(c)
	c.neighbours.Finish()
	for _, d := range []*ruleset.Distinctions{&c.always, &c.arriving} {
		d.Addr.Finish()
		d.Port.Finish()
	}
	return c
}

// routeShape is all of a route that bears on what the host itself does with a packet.
type routeShape struct {
	table, link       string
	local             bool
	bits, metric, mtu int
	// source is the preferred one, and masqueradesAs the one that the link has for the gateway.
	source, masqueradesAs netip.Addr
}

// shapeOf reports false unless the route is a plain one through one gateway, or to one of the host's own addresses.
func (h *Host) shapeOf(r *Route) (routeShape, bool) {
	isToOwnAddress := r.Type == iproute.Local && r.Dst.IsSingleIP() && r.Src == r.Dst.Addr() && len(r.Hops) == 1
	if isToOwnAddress && r.Unsupported == "" && !h.router.HasAlternative(r) {
		return routeShape{table: r.Table, link: r.Hops[0].Link, local: true, bits: r.Dst.Bits(), metric: r.Metric}, true
	}
	if r.Type != iproute.Unicast || r.Unsupported != "" || len(r.Hops) != 1 || !r.Hops[0].Gateway.IsValid() {
		return routeShape{}, false
	}
	l := h.byName[r.Hops[0].Link]
	// On a bridge, the gateway decides the port. Of two routes to one network, their order decides.
	if l == nil || l.Kind == "bridge" || h.router.HasAlternative(r) {
		return routeShape{}, false
	}
	shape := routeShape{table: r.Table, link: l.Name, bits: r.Dst.Bits(), metric: r.Metric, mtu: r.MTU, source: r.Src}
	if r.Dst.Addr().Is4() {
		shape.masqueradesAs = h.selectAddress(l, r.Hops[0].Gateway)
	} else {
		shape.masqueradesAs = h.selectAddress6(l, r.Dst.Addr())
	}
	return shape, true
}

// distinguishRoutes makes one condition of the routes of one shape, such as a node has to the pods of all others.
func (h *Host) distinguishRoutes(c *classes) {
	var alike [][]ruleset.Range
	position := map[routeShape]int{}
	for r := range h.router.Routes() {
		if !r.Dst.IsValid() {
			continue
		}
		network := ruleset.Prefix(r.Dst)
		shape, hasShape := h.shapeOf(r.Route)
		if !hasShape {
			c.always.Addr.Add(network)
			continue
		}
		if _, known := position[shape]; !known {
			position[shape] = len(alike)
			alike = append(alike, nil)
		}
		alike[position[shape]] = ruleset.AppendRange(alike[position[shape]], network)
		if !shape.local && !slices.Contains(c.gatewayTables, r.Table) {
			c.gatewayTables = append(c.gatewayTables, r.Table)
		}
	}
	for _, networks := range alike {
		c.always.Addr.Add(networks...)
	}
}

// distinguishNetwork adds what tells destinations apart outside the rules and routes.
func (h *Host) distinguishNetwork(c *classes) {
	d, portsMatter := &c.always, c.always.BridgePorts || c.arriving.BridgePorts
	network := func(p netip.Prefix) {
		if p.IsValid() {
			d.Addr.Add(ruleset.Prefix(p))
		}
	}
	for _, r := range h.network.Rules {
		network(r.Src)
		network(r.Dst)
		for _, ports := range [][2]uint16{r.SrcPort, r.DstPort} {
			d.Port.Add(ruleset.Range{From: ruleset.Number(ports[0]), To: ruleset.Number(ports[1])})
		}
	}
	for server := range h.balancer {
		if !server.addr.IsValid() {
			continue // it goes by a mark
		}
		// Like destination NAT, IPVS looks only at a first packet. But a NAT rule may have sent that to an address elsewhere.
		distinctions := d
		if h.Holds(server.addr.Addr()) {
			distinctions = &c.arriving
		}
		distinctions.Addr.Add(ruleset.Exactly(ruleset.Address(server.addr.Addr())))
		distinctions.Port.Add(ruleset.Exactly(ruleset.Number(server.addr.Port())))
	}
	for _, l := range h.links {
		// The single addresses of one link are alike. Under IPVS, one has all cluster IPs.
		var single []ruleset.Range
		for _, a := range l.Addresses {
			if a.IsSingleIP() {
				single = append(single, ruleset.Prefix(a.Prefix))
			} else {
				network(a.Prefix)
			}
		}
		d.Addr.Add(single...)
		for addr := range l.neighbours {
			port := h.BridgePort(l.Name, addr)
			switch hairpinOff := port != nil && port.HairpinOff; {
			case l.Kind != "bridge":
				c.neighbours.Add(ruleset.Exactly(ruleset.Address(addr)))
			case portsMatter || hairpinOff:
				d.Addr.Add(ruleset.Exactly(ruleset.Address(addr)))
			}
		}
	}
}
