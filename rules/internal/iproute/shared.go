package iproute

import (
	"strings"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Listed is a route at its place in one host's listing. Each node has a route to every
// other, and they mostly read the same, so hosts share the Route. That has no Source.
type Listed struct {
	*Route
	Source packet.Source
}

// NewListed returns a route that is shared with no other host.
func NewListed(r Route) Listed {
	source := r.Source
	r.Source = packet.Source{}
	return Listed{&r, source}
}

// Whole returns the route with its Source.
func (l *Listed) Whole() Route {
	r := *l.Route
	r.Source = l.Source
	return r
}

// RouteCache holds the routes that have been read. Its zero value is ready, and it is safe for concurrent use.
type RouteCache struct {
	mutex  sync.Mutex
	routes map[routeContext]map[string]*Route
}

// routeContext is all that a route's meaning depends on, beside its text.
type routeContext struct {
	ipv6, json  bool
	table, link string
}

// lockRoutes returns the known routes of listings like this one, by their text. They are the caller's until it unlocks them.
func (in Input) lockRoutes(json bool) (known map[string]*Route, unlock func()) {
	c := in.Cache
	if c == nil {
		c = new(RouteCache)
	}
	c.mutex.Lock()
	context := routeContext{in.IPv6, json, strings.Clone(in.Table), strings.Clone(in.Link)}
	if c.routes == nil {
		c.routes = map[routeContext]map[string]*Route{}
	}
	if c.routes[context] == nil {
		c.routes[context] = map[string]*Route{}
	}
	return c.routes[context], c.mutex.Unlock
}
