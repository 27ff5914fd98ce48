package rules

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ipvs"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Host is one host's configuration. It never changes: methods that edit it
// return a copy. It is safe for concurrent use.
type Host struct {
	tables   []*ruleset.Table
	ipsets   map[string]*ruleset.IPSet
	balancer map[virtualServer]*ipvs.Service
	network  iproute.Network
	settings map[string]Setting
	sockets  []Socket
	flows    []TrackedFlow
	shown    shown

	// Derived from the above.
	classes    func() *classes
	hooks      hooks
	router     *iproute.Router
	links      []*link
	byName     map[string]*link
	forward    bool // IPv6 has one switch; IPv4's are in each link
	hasAliases bool
}

type virtualServer struct {
	protocol packet.Protocol
	addr     netip.AddrPort
	mark     uint32
}

// Route is one route of one table.
type Route = iproute.Route

// NewHost joins a host's dumps. Of two that show the same table, the newer by its own
// date is used; with no such date, the rules that differ are unknown. The notes say so.
// With complete set, the caller knows that the host has no rules, ipsets or IPVS
// services beyond those in the dumps.
func NewHost(dumps []*Dump, complete bool) (h *Host, notes []string) {
	h = &Host{ipsets: mergeIPSets(dumps), balancer: map[virtualServer]*ipvs.Service{}, settings: map[string]Setting{}}
	h.tables, notes = mergeTables(dumps)
	h.shown = whatIsShown(dumps, h.tables, complete)
	h.network = mergeNetworks(dumps)
	for _, d := range dumps {
		for i, s := range d.balancer {
			h.balancer[virtualServer{s.Protocol, s.Addr, s.Mark}] = &d.balancer[i]
		}
		for _, s := range d.settings {
			h.settings[s.Name] = s
		}
		h.sockets = append(h.sockets, d.sockets...)
		h.flows = append(h.flows, d.flows...)
	}
	h.hooks = newHooks(h.tables)
	h.deriveNetwork()
	return h, notes
}

func (h *Host) deriveNetwork() {
	network := h.network.WithLinksOfRoutes()
	h.router = iproute.NewRouter(network)
	h.links, h.byName = nil, make(map[string]*link, len(network.Links))
	for _, l := range network.Links {
		derived := h.newLink(l)
		h.links = append(h.links, derived)
		h.byName[l.Name] = derived
		h.hasAliases = h.hasAliases || len(l.Aliases) > 0
	}
	h.learnNeighbours()
	h.classes = sync.OnceValue(h.findClasses)
	h.forward = h.number(1, "net.ipv6.conf.all.forwarding") != 0
}

// WithNetwork returns the host with more routes, and with links that are added
// or replace those of the same name. It fills in what no dump shows.
func (h *Host) WithNetwork(links []Link, routes []Route) *Host {
	edited := *h
	edited.network.Links = slices.Clone(h.network.Links)
	for _, l := range links {
		if i := slices.IndexFunc(edited.network.Links, func(old Link) bool { return old.Name == l.Name }); i >= 0 {
			edited.network.Links[i] = l
		} else {
			edited.network.Links = append(edited.network.Links, l)
		}
	}
	edited.network.Routes = slices.Clip(h.network.Routes)
	for _, r := range routes {
		edited.network.Routes = append(edited.network.Routes, iproute.NewListed(r))
	}
	edited.deriveNetwork()
	return &edited
}

// NewRoute returns a route of the main table. The gateway may be zero.
func NewRoute(dst netip.Prefix, gateway netip.Addr, link string) Route {
	return Route{Dst: dst, Type: iproute.Unicast, Table: iproute.MainTable, Hops: []iproute.Hop{{Gateway: gateway, Link: link, Weight: 1}}}
}

// WithStandIn returns the host with the dump's tables beside its own, and
// without its fragments of NAT tables, which they stand in for. What Shows
// reports stays the same.
func (h *Host) WithStandIn(d *Dump) *Host {
	tables := slices.DeleteFunc(slices.Clone(h.tables), func(t *ruleset.Table) bool {
		return translates(t) && hasGaps(t) && slices.ContainsFunc(d.tables, func(standIn *ruleset.Table) bool {
			return standIn.Family == t.Family && translates(standIn)
		})
	})
	for _, t := range d.tables {
		assumed := *t
		assumed.Assumed = true
		tables = append(tables, &assumed)
	}
	return h.withOnly(tables)
}

// WithTables returns the host with the dump's tables in place of those of the same
// backend, family and name, as after iptables-restore. What Shows reports stays the same.
func (h *Host) WithTables(d *Dump) *Host {
	kept := slices.DeleteFunc(slices.Clone(h.tables), func(t *ruleset.Table) bool {
		return slices.ContainsFunc(d.tables, func(loaded *ruleset.Table) bool { return sameTable(t, loaded) })
	})
	return h.withOnly(append(kept, d.tables...))
}

// WithoutTables returns the host without the tables for which remove is true. The places that it gets name no chain.
func (h *Host) WithoutTables(remove func(packet.Place) bool) *Host {
	return h.withOnly(slices.DeleteFunc(slices.Clone(h.tables), func(t *ruleset.Table) bool {
		return remove(packet.Place{Backend: t.Backend, Family: t.Family, Table: t.Name, Assumed: t.Assumed})
	}))
}

func (h *Host) withOnly(tables []*ruleset.Table) *Host {
	edited := *h
	edited.tables = tables
	edited.hooks = newHooks(tables)
	edited.classes = sync.OnceValue(edited.findClasses)
	return &edited
}

// Links returns the host's links.
func (h *Host) Links() []*Link {
	links := make([]*Link, len(h.links))
	for i, l := range h.links {
		links[i] = &l.Link
	}
	return links
}

// Link returns the link of that name, or nil.
func (h *Host) Link(name string) *Link {
	if l := h.byName[name]; l != nil {
		return &l.Link
	}
	return nil
}

// Routes returns the routes of all tables that lead out of the host or discard.
func (h *Host) Routes() []Route {
	routes := make([]Route, 0, len(h.network.Routes))
	for r := range h.router.Routes() {
		if r.Table != iproute.LocalTable {
			routes = append(routes, r.Whole())
		}
	}
	return routes
}

// RouteTo returns the route that the host takes to send a packet, or nil if
// that is no route out of the host. The source may be zero.
func (h *Host) RouteTo(dst, src netip.Addr) *Route {
	// This much is inlined, so a caller that does not keep the route allocates nothing.
	var route Route
	if !h.findRouteTo(dst, src, &route) {
		return nil
	}
	return &route
}

func (h *Host) findRouteTo(dst, src netip.Addr, route *Route) bool {
	r := h.router.Lookup(&iproute.Query{In: iproute.Loopback,
		Flow: packet.Flow{Src: netip.AddrPortFrom(src, 0), Dst: netip.AddrPortFrom(dst, 0)}})
	if r == nil || r.Type != iproute.Unicast || len(r.Hops) == 0 {
		return false
	}
	*route = r.Whole()
	return true
}

// Holds reports whether the address is one of the host's own.
func (h *Host) Holds(addr netip.Addr) bool { return h.router.TypeOf(addr, "") == iproute.Local }

// Setting returns a sysctl or offload feature, if a dump shows it.
func (h *Host) Setting(name string) (Setting, bool) {
	s, ok := h.settings[name]
	return s, ok
}

// Sockets returns the listening sockets, and whether that is all of them.
func (h *Host) Sockets() ([]Socket, bool) { return h.sockets, h.shown.subjects[sockets] }

// TrackedFlows returns the entries of the host's real conntrack table. They
// take no part in a simulation, which is always of a new connection.
func (h *Host) TrackedFlows() []TrackedFlow { return h.flows }
