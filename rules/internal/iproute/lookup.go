package iproute

import (
	"cmp"
	"encoding/binary"
	"iter"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Router looks up routes as the kernel does: policy rules in order, and in
// each table the longest prefix, then the lowest metric.
type Router struct {
	rules4, rules6 []boundRule
	local          *table
	tables         map[string]*table
	all            *routeList
}

type boundRule struct {
	Rule
	table *table
}

// table finds routes by their positions, which count from 1. It is small, as each node has a route to every other.
type table struct {
	all        *routeList
	ipv4, ipv6 []networks // longest first
}

// networks gives the position of the best route to each network of one length.
type networks struct {
	bits int
	// IPv4 has a map of its own for the sake of its short keys.
	best4 map[uint32]int32
	best6 map[netip.Prefix]int32
}

func key4(addr netip.Addr, bits int) uint32 {
	b := addr.As4()
	return binary.BigEndian.Uint32(b[:]) >> (32 - bits)
}

// best returns 0 if there is no route to the network around an address.
func (n *networks) best(addr netip.Addr) int32 {
	if addr.Is4() {
		return n.best4[key4(addr, n.bits)]
	}
	network, _ := addr.Prefix(n.bits)
	return n.best6[network]
}

// routeList is the routes of all tables.
type routeList struct {
	listed, implied []Listed
	// following has, for each, the position of the next best route to the same network, or 0.
	following []int32
}

func (l *routeList) at(position int32) *Listed {
	if i := int(position) - 1 - len(l.listed); i >= 0 {
		return &l.implied[i]
	}
	return &l.listed[position-1]
}

// NewRouter indexes the routes, and those that the kernel derives from the addresses of
// the links. A family without rules gets the default ones.
func NewRouter(n Network) *Router {
	all := &routeList{listed: n.Routes, implied: n.impliedRoutes()}
	all.following = make([]int32, len(all.listed)+len(all.implied))
	tables := map[string]*table{}
	named := func(name string) *table {
		if tables[name] == nil {
			tables[name] = &table{all: all}
		}
		return tables[name]
	}
	for position := int32(1); int(position) <= len(all.following); position++ {
		named(all.at(position).Table).add(position)
	}
	family := func(ipv6 bool) (bound []boundRule) {
		own := slices.DeleteFunc(slices.Clone(n.Rules), func(r Rule) bool { return r.IPv6 != ipv6 })
		if len(own) == 0 {
			own = DefaultRules(ipv6)
		}
		slices.SortStableFunc(own, func(a, b Rule) int { return cmp.Compare(a.Priority, b.Priority) })
		for _, rule := range own {
			bound = append(bound, boundRule{rule, named(rule.Table)})
		}
		return bound
	}
	return &Router{family(false), family(true), named(LocalTable), tables, all}
}

// Routes yields the routes of all tables.
func (r *Router) Routes() iter.Seq[*Listed] {
	return func(yield func(*Listed) bool) {
		for i := range r.all.following {
			if !yield(r.all.at(int32(i + 1))) {
				return
			}
		}
	}
}

// DefaultRules are the policy rules of a host on which nobody has added any.
func DefaultRules(ipv6 bool) []Rule {
	return []Rule{{IPv6: ipv6, Table: LocalTable}, {IPv6: ipv6, Priority: 32766, Table: MainTable},
		{IPv6: ipv6, Priority: 32767, Table: DefaultTable}}
}

func (t *table) add(position int32) {
	r := t.all.at(position)
	addr, bits := r.Dst.Addr(), r.Dst.Bits()
	lengths := &t.ipv4
	if addr.Is6() {
		lengths = &t.ipv6
	}
	i, found := slices.BinarySearchFunc(*lengths, bits, func(n networks, bits int) int { return bits - n.bits })
	if !found {
		*lengths = slices.Insert(*lengths, i, networks{bits, map[uint32]int32{}, map[netip.Prefix]int32{}})
	}
	same := &(*lengths)[i]
	best := same.best(addr)
	next := &best
	for *next != 0 && t.all.at(*next).Metric <= r.Metric {
		next = &t.all.following[*next-1]
	}
	t.all.following[position-1] = *next
	*next = position
	if addr.Is4() {
		same.best4[key4(addr, bits)] = best
	} else {
		same.best6[r.Dst.Masked()] = best
	}
}

func (t *table) lookup(dst netip.Addr, link string) *Listed {
	lengths := t.ipv4
	if dst.Is6() {
		lengths = t.ipv6
	}
	for i := range lengths {
		for position := lengths[i].best(dst); position != 0; position = t.all.following[position-1] {
			r := t.all.at(position)
			if link == "" || r.Type != Unicast || r.Uses(link) {
				return r
			}
		}
	}
	return nil
}

// InTable returns the route that one table has for an address, or nil. The table must have routes.
func (r *Router) InTable(name string, dst netip.Addr) *Listed { return r.tables[name].lookup(dst, "") }

// HasAlternative reports whether a route's table has another route to the same network.
func (r *Router) HasAlternative(route *Route) bool {
	lengths := r.tables[route.Table].ipv4
	if route.Dst.Addr().Is6() {
		lengths = r.tables[route.Table].ipv6
	}
	i := slices.IndexFunc(lengths, func(n networks) bool { return n.bits == route.Dst.Bits() })
	return r.all.following[lengths[i].best(route.Dst.Addr())-1] != 0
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
func (r *Router) Lookup(q *Query) *Listed {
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
		var route *Listed
		switch {
		case rule.Fail != Unspecified:
			route = &Listed{&Route{Type: rule.Fail, Text: rule.Text}, rule.Source}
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
			return &Listed{&Route{Unsupported: rule.Unsupported, Text: rule.Text}, rule.Source}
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
