package diag

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// traceTarget is what a trace's target stands for: one connection, or several that are
// equally likely.
type traceTarget struct {
	cluster  *cluster.Cluster
	from     sim.Client
	entry    *cluster.Node
	protocol packet.Protocol

	connections []sim.Connection
	// name is the target as given, if that is not the connections' one address.
	name string
	// route is set if the target is an Ingress's URL.
	route       *cluster.IngressRoute
	asIfNATed   bool
	assumptions []string
}

func resolve(c *cluster.Cluster, opts TraceOptions) (d *traceTarget, err error) {
	d = &traceTarget{cluster: c}
	if d.protocol, _ = packet.ParseProtocol(cmp.Or(opts.Protocol, "tcp")); !d.protocol.HasPorts() {
		return nil, fmt.Errorf("--protocol %q: expected tcp, udp or sctp", opts.Protocol)
	}
	if d.from, err = parseClient(c, opts.From); err != nil {
		return nil, err
	}
	if opts.Entry != "" {
		if d.entry, err = findNode(c, opts.Entry); err != nil {
			return nil, fmt.Errorf("--entry: %w", err)
		}
	}
	host, port, urlPath, err := splitTarget(opts.To)
	if err != nil {
		return nil, err
	}
	if err := d.addHost(host, port, urlPath); err != nil {
		return nil, err
	}
	if len(d.connections) == 0 {
		return nil, fmt.Errorf("%s cannot dial %s: they have no IP family in common", cmp.Or(opts.From, "the client"), opts.To)
	}
	if d.route != nil || d.connections[0].To.Addr().String() != host && (d.asIfNATed || len(d.connections) > 1) {
		d.name = opts.To
	}
	return d, nil
}

func splitTarget(target string) (host string, port uint16, urlPath string, err error) {
	host, portText, err := net.SplitHostPort(target)
	if strings.Contains(target, "://") {
		var u *url.URL
		if u, err = url.Parse(target); err == nil {
			host, portText, urlPath = u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]), u.Path
		}
	}
	number, badPort := strconv.ParseUint(portText, 10, 16)
	if err != nil || badPort != nil || number == 0 || host == "" {
		return "", 0, "", fmt.Errorf("%q: expected ADDRESS:PORT, [IPV6]:PORT, NODE:PORT or a URL", target)
	}
	return host, uint16(number), urlPath, nil
}

// addHost resolves a name by the input alone, never by DNS.
func (d *traceTarget) addHost(host string, port uint16, urlPath string) error {
	c := d.cluster
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return d.addAddress(addr.Unmap().WithZone(""), port)
	}
	if n := c.Node(host); n != nil {
		d.add(cmp.Or(n.Addr(cmp.Or(d.from.Addr, n.Addrs[0])), n.Addrs[0]), port, nil)
		return nil
	}
	if route, found := c.RouteFor(strings.ToLower(host), urlPath); found {
		return d.addIngress(route, port)
	}
	if s := c.BehindHostname(host); s != nil {
		return d.addRelayed(s, port)
	}
	if s := serviceNamed(c, host); s != nil && len(s.ClusterIPs) > 0 {
		return d.addAddress(s.ClusterIPs[0], port)
	}
	if c.OnNodes(port, d.protocol).Kind == cluster.NodePort {
		d.addEveryNode(port, true)
		return nil
	}
	return fmt.Errorf("%q is no address, node, Service, Ingress host or load balancer of this cluster; names are not looked up in DNS", host)
}

// serviceNamed resolves NAME.NAMESPACE, with or without the cluster's domain.
func serviceNamed(c *cluster.Cluster, host string) *cluster.Service {
	labels := strings.Split(host, ".")
	if len(labels) < 2 || len(labels) > 2 && labels[2] != "svc" {
		return nil
	}
	return c.Service(labels[1], labels[0])
}

func (d *traceTarget) addAddress(addr netip.Addr, port uint16) error {
	c := d.cluster
	for _, n := range c.Nodes {
		if slices.Contains(n.Public, addr) && c.FrontendAt(nil, netip.AddrPortFrom(addr, port), d.protocol).Kind == cluster.NoFrontend {
			d.add(n.Addr(addr), port, nil)
			return nil
		}
	}
	service := c.ServiceAt(addr)
	isNodePort := c.OnNodes(port, d.protocol).Kind == cluster.NodePort
	onHost := c.AddrOwner(addr).Node != nil || addr.IsLoopback() || d.from.Node != nil && c.Host(d.from.Node).Holds(addr)
	unknown := service.Port == nil && !c.PodRange(addr).IsValid() && !c.IsEndpoint(netip.AddrPortFrom(addr, port))
	switch {
	case addr.IsLoopback() && d.from.IsOutside() && isNodePort && c.Nodes[0].NestedIn() != nil:
		d.addEveryNode(port, true)
	case addr.IsLoopback() && d.from.IsOutside():
		return fmt.Errorf("%s is the client's own address: say which node dials it, with --from node:NAME", addr)
	case onHost || c.PodAt(addr) != nil:
		d.add(addr, port, nil)
	case unknown && (isNodePort || c.Nodes[0].AddrsArePlaceholders && c.KnownPort(port)):
		d.addEveryNode(port, true)
	case service.Port != nil && slices.Contains(service.Port.Service.ProxiedIPs, addr) && c.FrontendAt(nil, netip.AddrPortFrom(addr, port), d.protocol).Port != nil:
		return d.addRelayed(service.Port.Service, port)
	case !d.from.IsOutside() || d.entry != nil || service.Port == nil || service.Kind == cluster.ClusterIP:
		d.add(addr, port, d.entry)
	default:
		d.assumptions = append(d.assumptions, "Packets for "+addr.String()+" arrive at each node equally often; --entry names one.")
		for _, n := range entryNodes(c) {
			d.add(addr, port, n)
		}
	}
	return nil
}

func (d *traceTarget) addIngress(route cluster.IngressRoute, port uint16) error {
	name := route.Ingress.Namespace + "/" + route.Ingress.Name
	if route.Port == nil {
		return fmt.Errorf("Ingress %s sends that URL to a port of Service %s that is not in the input", name, route.Service) //nolint:staticcheck // a kind's name
	}
	d.route, d.assumptions = &route, append(d.assumptions, "The controller of Ingress "+name+" passes the request to its Service; HTTP and TLS are not judged.")
	doors := d.cluster.IngressAddresses(route.Ingress, port)
	if len(doors) == 0 {
		return fmt.Errorf("the input shows no controller that serves Ingress %s on port %d", name, port)
	}
	for _, door := range doors {
		if d.entry == nil || door.Node == nil || door.Node == d.entry {
			if err := d.addAddress(door.To.Addr(), door.To.Port()); err != nil {
				return err
			}
		}
	}
	return nil
}

// addRelayed follows a load balancer that makes connections of its own, to the
// node port or, if there is none, straight to the pods.
func (d *traceTarget) addRelayed(s *cluster.Service, port uint16) error {
	i := slices.IndexFunc(s.Ports, func(p *cluster.Port) bool { return p.Port == port && p.Protocol == d.protocol })
	if i < 0 {
		return fmt.Errorf("the load balancer of %s has no %s port %d", s, d.protocol, port)
	}
	d.from, d.assumptions = sim.Client{}, append(d.assumptions, "The load balancer of "+s.String()+" is up, and connects from the nodes' network.")
	if p := s.Ports[i]; p.NodePort != 0 {
		d.addEveryNode(p.NodePort, false)
		if s.ExternalPolicyLocal && slices.ContainsFunc(d.connections, func(conn sim.Connection) bool { return p.RunsOn(conn.Frontend.Node) }) { // its health check leaves the others out
			d.connections = slices.DeleteFunc(d.connections, func(conn sim.Connection) bool { return !p.RunsOn(conn.Frontend.Node) })
		}
		return nil
	}
	for _, e := range s.Ports[i].Endpoints {
		if e.Ready {
			d.add(e.Addr.Addr(), e.Addr.Port(), e.Node)
		}
	}
	return nil
}

func (d *traceTarget) addEveryNode(port uint16, asIfNATed bool) {
	d.asIfNATed = asIfNATed
	for _, n := range entryNodes(d.cluster) {
		if d.entry == nil || n == d.entry {
			d.add(n.Addrs[0], port, nil)
		}
	}
}

func (d *traceTarget) add(addr netip.Addr, port uint16, entry *cluster.Node) {
	c := d.cluster
	conn := connection(c, d.from, addr, port, d.protocol)
	if conn.From.IsOutside() {
		conn.Entry = entry
	}
	if conn.From == (sim.Client{}) {
		conn.From.Addr = c.ExternalClientIP(cmp.Or(entry, conn.Frontend.Node, c.Nodes[0]), addr)
		d.assumptions = append(d.assumptions, externalClientAssumption)
	}
	if addr.IsValid() && speaks(conn.From, addr) {
		d.connections = append(d.connections, conn)
	}
}

func connection(c *cluster.Cluster, from sim.Client, addr netip.Addr, port uint16, protocol packet.Protocol) sim.Connection {
	to, host := netip.AddrPortFrom(addr, port), from.Node
	if from.Pod != nil && addr.IsLoopback() {
		host = nil
	}
	return sim.Connection{From: from, To: to, Protocol: protocol, Frontend: c.FrontendAt(host, to, protocol)}
}

// entryNodes returns the nodes that take traffic, or all if none does.
func entryNodes(c *cluster.Cluster) []*cluster.Node {
	if ready := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return n.ExcludedReason != "" }); len(ready) > 0 {
		return ready
	}
	return c.Nodes
}
