package iproute

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Router looks up routes as the kernel does: policy rules in order, and in
// each table the longest prefix, then the lowest metric.
type Router struct {
	rules4, rules6 []boundRule
	local          *table
}

type boundRule struct {
	Rule
	table *table
}

type table struct {
	lengths4, lengths6 []int // longest first
	// IPv4 has a map of its own for the sake of its short keys.
	routes4 map[uint64][]*Route
	routes6 map[netip.Prefix][]*Route
}

func key4(addr netip.Addr, bits int) uint64 {
	b := addr.As4()
	return uint64(binary.BigEndian.Uint32(b[:]))>>(32-bits)<<8 | uint64(bits)
}

// exactly returns the routes to the network of that length around an address.
func (t *table) exactly(addr netip.Addr, bits int) []*Route {
	if addr.Is4() {
		return t.routes4[key4(addr, bits)]
	}
	network, _ := addr.Prefix(bits)
	return t.routes6[network]
}

// NewRouter indexes the routes. A family without rules gets the default ones.
func NewRouter(routes []Route, rules []Rule) *Router {
	tables := map[string]*table{}
	named := func(name string) *table {
		if tables[name] == nil {
			tables[name] = &table{routes4: map[uint64][]*Route{}, routes6: map[netip.Prefix][]*Route{}}
		}
		return tables[name]
	}
	for i := range routes {
		named(routes[i].Table).add(&routes[i])
	}
	family := func(ipv6 bool) (bound []boundRule) {
		own := slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.IPv6 != ipv6 })
		if len(own) == 0 {
			own = DefaultRules(ipv6)
		}
		slices.SortStableFunc(own, func(a, b Rule) int { return cmp.Compare(a.Priority, b.Priority) })
		for _, rule := range own {
			bound = append(bound, boundRule{rule, named(rule.Table)})
		}
		return bound
	}
	return &Router{family(false), family(true), named(LocalTable)}
}

// DefaultRules are the policy rules of a host on which nobody has added any.
func DefaultRules(ipv6 bool) []Rule {
	return []Rule{{IPv6: ipv6, Table: LocalTable}, {IPv6: ipv6, Priority: 32766, Table: MainTable},
		{IPv6: ipv6, Priority: 32767, Table: DefaultTable}}
}

func (t *table) add(r *Route) {
	lengths := &t.lengths4
	if r.Dst.Addr().Is6() {
		lengths = &t.lengths6
	}
	if i, found := slices.BinarySearchFunc(*lengths, r.Dst.Bits(), func(a, b int) int { return b - a }); !found {
		*lengths = slices.Insert(*lengths, i, r.Dst.Bits())
	}
	same := append(t.exactly(r.Dst.Addr(), r.Dst.Bits()), r)
	slices.SortStableFunc(same, func(a, b *Route) int { return cmp.Compare(a.Metric, b.Metric) })
	if r.Dst.Addr().Is4() {
		t.routes4[key4(r.Dst.Addr(), r.Dst.Bits())] = same
	} else {
		t.routes6[r.Dst.Masked()] = same
	}
}

func (t *table) lookup(dst netip.Addr, link string) *Route {
	lengths := t.lengths4
	if dst.Is6() {
		lengths = t.lengths6
	}
	for _, bits := range lengths {
		for _, r := range t.exactly(dst, bits) {
			if link == "" || r.Type != Unicast || r.Uses(link) {
				return r
			}
		}
	}
	return nil
}

// Uses reports whether one of the route's hops is on the link.
func (r *Route) Uses(link string) bool {
	return slices.ContainsFunc(r.Hops, func(h Hop) bool { return h.Link == link })
}

// Rerouted returns a flow as netfilter routes it anew: without its protocol and
// ports, unless some rule asks for those of packets that come from outside.
func (r *Router) Rerouted(f packet.Flow) packet.Flow {
	rules := r.rules4
	if f.Dst.Addr().Is6() {
		rules = r.rules6
	}
	for i := range rules {
		if rule := &rules[i]; rule.In != Loopback && (rule.Protocol != 0 || rule.SrcPort[1] != 0 || rule.DstPort[1] != 0) {
			return f
		}
	}
	return packet.Flow{Src: netip.AddrPortFrom(f.Src.Addr(), 0), Dst: netip.AddrPortFrom(f.Dst.Addr(), 0)}
}

// Query is a question to the routing tables.
type Query struct {
	packet.Flow
	Mark uint32
	// In is "lo" for a packet that the host sends. Out, if set, admits only
	// routes over that link.
	In, Out string
	// StopsAtThrow returns a throw route instead of trying the next rule. What
	// nft's fib makes of one in IPv6 depends on the kernel's version.
	StopsAtThrow bool
	// KeepsSuppressed ignores suppress_prefixlength, as some versions of that fib do.
	KeepsSuppressed bool
}

// Lookup finds the route for a packet, or nil if there is none. A policy rule
// that refuses the packet, or that is not modelled, comes back as a route of
// that type, or with Unsupported set.
func (r *Router) Lookup(q *Query) *Route {
	rules := r.rules4
	if q.Dst.Addr().Is6() {
		rules = r.rules6
	}
	skipTo := 0
	for i := range rules {
		rule := &rules[i]
		if rule.Priority < skipTo {
			continue
		}
		// A selector that is not modelled may fail, and so satisfy a "not".
		matches := rule.selects(q)
		if matches == rule.Not && (rule.Unsupported == "" || !matches) {
			continue
		}
		var route *Route
		switch {
		case rule.Fail != Unspecified:
			route = &Route{Type: rule.Fail, Source: rule.Source, Text: rule.Text}
		case rule.Goto != 0 && rule.Unsupported == "":
			skipTo = rule.Goto
			continue
		case rule.Goto == 0:
			route = rule.table.lookup(q.Dst.Addr(), q.Out)
			if route == nil || route.Type == Throw && !q.StopsAtThrow ||
				route.Type <= Multicast && route.Dst.Bits() < rule.MinPrefix && !q.KeepsSuppressed {
				continue
			}
		}
		if rule.Unsupported != "" && matches {
			return &Route{Unsupported: rule.Unsupported, Source: rule.Source, Text: rule.Text}
		}
		return route
	}
	return nil
}

func (r *Rule) selects(q *Query) bool {
	inRange := func(ports [2]uint16, port uint16) bool { return ports[1] == 0 || ports[0] <= port && port <= ports[1] }
	inNetwork := func(p netip.Prefix, a netip.Addr) bool { return p.Bits() <= 0 || p.Contains(a) }
	return inNetwork(r.Src, q.Src.Addr()) && inNetwork(r.Dst, q.Dst.Addr()) && q.Mark&r.Mask == r.Mark&r.Mask &&
		(r.In == "" || r.In == q.In) && (r.Out == "" || r.Out == q.Out) &&
		(r.Protocol == 0 || r.Protocol == q.Protocol) && inRange(r.SrcPort, q.Src.Port()) && inRange(r.DstPort, q.Dst.Port())
}

// TypeOf classifies an address by the local table alone, as addrtype and
// "fib … type" do. If link is set, the address must be that link's.
func (r *Router) TypeOf(addr netip.Addr, link string) RouteType {
	switch {
	case addr.IsMulticast():
		return Multicast
	case addr.Is4() && (addr.IsUnspecified() || addr.As4() == [4]byte{255, 255, 255, 255}):
		return Broadcast
	}
	if route := r.local.lookup(addr, ""); route != nil && (link == "" || route.Uses(link)) {
		return route.Type
	}
	return Unicast
}
