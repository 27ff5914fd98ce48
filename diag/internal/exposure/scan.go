package exposure

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// scanner dials the ports of one node.
type scanner struct {
	cluster  *cluster.Cluster
	node     *cluster.Node
	clients  []sim.Client
	addrs    []netip.Addr
	walker   sim.Walker
	firewall *firewall
	// neighbours has the neighbour's address on the network of each of addrs.
	neighbours map[netip.Addr]netip.Addr
	// conn is the one in hand.
	conn sim.Connection

	sightings   []sighting
	connections int
	// rangesLeft says that rules translate more ports than were tried.
	rangesLeft bool
}

func newScanner(ctx context.Context, c *cluster.Cluster, n *cluster.Node, clients []sim.Client) *scanner {
	s := &scanner{
		cluster: c, node: n, clients: clients,
		addrs:      addressesOf(c, n, clients),
		walker:     sim.Walker{Cluster: c, TakeShortcuts: true, Done: ctx.Done()},
		firewall:   newFirewall(c, n),
		neighbours: map[netip.Addr]netip.Addr{},
	}
	for _, addr := range s.addrs {
		s.neighbours[addr] = c.ExternalClientIP(n, addr)
	}
	return s
}

func (s *scanner) scan(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	h := s.cluster.Host(s.node)
	list := targetList{addrs: s.addrs, listed: map[target]bool{}}
	list.addServices(s.cluster, s.node)
	list.addHostPorts(s.node)
	list.addSockets(h)
	if list.addMappings(h) || mayRedirect(h) {
		s.rangesLeft = !list.addRanges(h, s.translates)
	}
	for _, t := range list.targets {
		if ctx.Err() != nil {
			return
		}
		if best := s.try(t); best.state != closed {
			s.sightings = append(s.sightings, best)
		}
	}
	// Scanners are kept until all are done, so they let go of their caches.
	s.walker = sim.Walker{Assumptions: s.walker.Assumptions}
}

// aim sets the connection in hand, and reports whether the client can make it through this node.
func (s *scanner) aim(client sim.Client, t target) bool {
	if client == neighbour {
		client.Addr = cmp.Or(s.neighbours[t.addr], s.neighbours[s.node.Addr(t.addr)])
	}
	frontend := s.cluster.FrontendAt(s.node, t.addrPort(), t.protocol)
	s.conn = sim.Connection{From: client, To: t.addrPort(), Protocol: t.protocol, Frontend: frontend}
	switch {
	case !client.HasFamilyOf(t.addr):
		return false
	case s.cluster.AddrOwner(t.addr).Node != nil:
		return true
	case client.IsOutside():
		s.conn.Entry = s.node
		return true
	}
	// A client inside meets an address that is no one node's on its own node.
	return client.Node == s.node
}

func (s *scanner) walk() []sim.Path {
	s.connections++
	return s.walker.Walk(&s.conn)
}

// translates reports whether some client's connection to a target is sent elsewhere.
func (s *scanner) translates(t target) bool {
	return slices.ContainsFunc(s.clients, func(client sim.Client) bool {
		return s.aim(client, t) && slices.ContainsFunc(s.walk(), func(p sim.Path) bool { return p.Target != s.conn.To })
	})
}

// try dials a target from each client, and returns the most that one of them sees.
func (s *scanner) try(t target) (best sighting) {
	for _, client := range s.clients {
		if !s.aim(client, t) {
			continue
		}
		if best.state == open && s.seemsClosed() == nil {
			continue // this client can show nothing new
		}
		state, path := judge(s.walk())
		if state == closed || state < best.state {
			continue
		}
		seen := s.describe(t, state, path)
		if seen.bypass != nil || state > best.state {
			best = seen
		}
		if best.state == open && best.bypass != nil {
			break
		}
	}
	return best
}

// describe says what the connection in hand reaches on a path.
func (s *scanner) describe(t target, state state, path *sim.Path) sighting {
	frontend := s.conn.Frontend
	seen := sighting{node: s.node, addr: t.addr, port: t.port, state: state, kind: frontend.Kind, reason: path.Reason()}
	if frontend.Kind == cluster.ClusterIP {
		seen.kind = cluster.LoadBalancer // it is dialled only where a load balancer publishes it, as minikube's does
	}
	isTranslated := path.Target != s.conn.To
	// An unknown path may have ended before the DNAT.
	mayBeTranslated := isTranslated || path.TentativeOutcome != report.OK
	reachesService := mayBeTranslated || s.cluster.IsEndpoint(s.conn.To)
	switch {
	case frontend.Kind == cluster.HealthCheck, frontend.Proxied() && reachesService:
		seen.service = frontend.Port.Service
	case frontend.Kind == cluster.HostPort && !frontend.Pod.HostNetwork && mayBeTranslated:
		seen.reaches = frontend.Name()
	case isTranslated && path.Backend != nil && path.Backend.Name != "":
		seen.kind = natRule
		seen.reaches = path.Backend.String()
	case isTranslated:
		seen.kind = natRule
		seen.reaches = path.Target.String()
	default:
		seen.kind = program
		seen.reaches = s.programAt(t)
	}
	if isTranslated && path.TentativeOutcome == report.OK {
		seen.bypass = s.seemsClosed()
	}
	return seen
}

// programAt names what listens at a target on the node itself.
func (s *scanner) programAt(t target) string {
	if frontend := s.conn.Frontend; frontend.Kind == cluster.HostPort && frontend.Pod.HostNetwork {
		return frontend.Name()
	}
	h := s.cluster.Host(s.node)
	sockets, _ := h.Sockets()
	for i := range sockets {
		if sockets[i].Program != "" && takes(h, &sockets[i], t) {
			return sockets[i].Program
		}
	}
	return "the node itself"
}

// seemsClosed returns what seems to stop the connection in hand, or nil.
func (s *scanner) seemsClosed() *bypass {
	if !s.conn.From.IsOutside() {
		return nil
	}
	if ranges := outsideSourceRanges(s.cluster, &s.conn); ranges != nil {
		return &bypass{ranges, s.conn.From.Addr}
	}
	if rule := s.firewall.stops(&s.conn); rule != nil {
		return &bypass{rule, s.conn.From.Addr}
	}
	return nil
}
