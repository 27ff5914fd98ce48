package rules

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Class stands for all the destinations that a host cannot tell apart. If two
// connections differ only in destinations of one class, the host treats all
// their packets alike, so simulating one is enough.
type Class uint64

// ClassAfterNAT returns the class of a destination, before or after its
// translation, for what the host does once it has translated a connection. It
// reports false if the host's rules have no classes.
func (h *Host) ClassAfterNAT(to netip.AddrPort) (Class, bool) {
	always := &h.classes().always
	return classIn(always, to), !always.Unbounded
}

// Class returns a destination's class for a connection that arrives untranslated.
func (h *Host) Class(to netip.AddrPort) (Class, bool) {
	c := h.classes()
	return classIn(&c.always, to) + classIn(&c.arriving, to), !c.always.Unbounded && !c.arriving.Unbounded
}

func classIn(d *ruleset.Distinctions, to netip.AddrPort) Class {
	return Class(d.Addr.Class(ruleset.Address(to.Addr())) + d.Port.Class(ruleset.Number(to.Port())))
}

// classes keeps destination NAT apart from the rest: it names every Service and
// endpoint, but sees only a first packet, and only as its destination.
type classes struct{ always, arriving ruleset.Distinctions }

func (h *Host) findClasses() *classes {
	c := &classes{}
	for i, d := range []*ruleset.Distinctions{&c.always, &c.arriving} {
		d.Addr.Salt, d.Port.Salt = uint64(2*i+1), uint64(2*i+2)
		d.IPSet = func(name string) *ruleset.IPSet { return h.ipsets[name] }
	}
	for _, t := range h.tables {
		for chain := range t.EveryPacketChains() {
			c.always.AddChain(t, chain)
			c.always.BridgePorts = c.always.BridgePorts || (t.Family == packet.Bridge || t.Family == packet.Netdev) && len(chain.Rules) > 0
		}
	}
	c.arriving.SkipSources = !c.always.Untracks // else a reply may be the first packet that conntrack sees
	for _, t := range h.tables {
		for chain := range t.Chains.All() {
			c.arriving.AddChain(t, chain)
		}
	}
	h.distinguishNetwork(&c.always, c.always.BridgePorts || c.arriving.BridgePorts)
	for _, d := range []*ruleset.Distinctions{&c.always, &c.arriving} {
		d.Addr.Finish()
		d.Port.Finish()
	}
	return c
}

// distinguishNetwork adds what tells destinations apart outside the rules.
func (h *Host) distinguishNetwork(d *ruleset.Distinctions, portsMatter bool) {
	network := func(p netip.Prefix) {
		if p.IsValid() {
			d.Addr.Add(ruleset.Prefix(p))
		}
	}
	for r := range h.router.Routes() {
		network(r.Dst)
	}
	for _, r := range h.network.Rules {
		network(r.Src)
		network(r.Dst)
		for _, ports := range [][2]uint16{r.SrcPort, r.DstPort} {
			d.Port.Add(ruleset.Range{From: ruleset.Number(ports[0]), To: ruleset.Number(ports[1])})
		}
	}
	for server := range h.balancer {
		network(netip.PrefixFrom(server.addr.Addr(), server.addr.Addr().BitLen()))
		d.Port.Add(ruleset.Exactly(ruleset.Number(server.addr.Port())))
	}
	for _, l := range h.links {
		for _, a := range l.Addresses {
			network(a.Prefix)
		}
		for addr := range l.neighbours {
			if port := h.BridgePort(l.Name, addr); l.Kind != "bridge" || portsMatter || port != nil && port.HairpinOff {
				network(netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
	}
}
