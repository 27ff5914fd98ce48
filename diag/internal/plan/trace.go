package plan

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// TraceOptions say which connection to follow. They are as in diag.TraceOptions.
type TraceOptions struct {
	To, From, Protocol, Entry, Namespace string
}

// TraceTarget is what a trace's target stands for: one connection, or several
// that are equally likely.
type TraceTarget struct {
	Connections []sim.Connection
	// Name is the target as given, if that is not the connections' one address.
	Name string
	// Routes are set if the target is the URL of an Ingress or a Gateway. They share its requests by weight.
	Routes []cluster.IngressRoute
	// AsIfNATed says that the address is not the cluster's, and was replaced by the nodes'.
	AsIfNATed   bool
	Assumptions []string

	cluster  *cluster.Cluster
	options  TraceOptions
	from     sim.Client
	entry    *cluster.Node
	protocol packet.Protocol
}

// Resolve plans a trace.
func Resolve(c *cluster.Cluster, opts TraceOptions) (t *TraceTarget, err error) {
	t = &TraceTarget{cluster: c, options: opts}
	t.protocol, _ = packet.ParseProtocol(cmp.Or(opts.Protocol, "tcp"))
	if !t.protocol.HasPorts() {
		return nil, fmt.Errorf("--protocol %q: expected tcp, udp or sctp", opts.Protocol)
	}
	if t.from, err = parseClient(c, opts.From); err != nil {
		return nil, err
	}
	if opts.Entry != "" {
		if t.entry, err = findNode(c, opts.Entry); err != nil {
			return nil, fmt.Errorf("--entry: %w", err)
		}
	}
	host, port, urlPath, err := SplitTarget(opts.To)
	if err != nil {
		return nil, err
	}
	if err := t.addHost(host, port, urlPath); err != nil {
		return nil, err
	}
	if len(t.Connections) == 0 {
		return nil, fmt.Errorf("%s cannot dial %s: they have no IP family in common", cmp.Or(opts.From, "the client"), opts.To)
	}
	replaced := t.Connections[0].To.Addr().String() != host && (t.AsIfNATed || len(t.Connections) > 1)
	if t.Routes != nil || replaced {
		t.Name = opts.To
	}
	return t, nil
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// SplitTarget reads HOST:PORT or a URL.
func SplitTarget(target string) (host string, port uint16, urlPath string, err error) {
	host, portText, err := net.SplitHostPort(target)
	if strings.Contains(target, "://") {
		var u *url.URL
		if u, err = url.Parse(target); err == nil {
			host, urlPath = u.Hostname(), u.Path
			portText = cmp.Or(u.Port(), defaultPorts[u.Scheme])
		}
	}
	number, badPort := strconv.ParseUint(portText, 10, 16)
	if err != nil || badPort != nil || number == 0 || host == "" {
		return "", 0, "", fmt.Errorf("%q: expected ADDRESS:PORT, [IPV6]:PORT, NODE:PORT or a URL", target)
	}
	return host, uint16(number), urlPath, nil
}

func (t *TraceTarget) assume(assumption string) { t.Assumptions = append(t.Assumptions, assumption) }

// addHost resolves a name by the input alone, never by DNS.
func (t *TraceTarget) addHost(host string, port uint16, urlPath string) error {
	c := t.cluster
	if host == "localhost" {
		host = "127.0.0.1"
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return t.addAddress(addr.Unmap().WithZone(""), port)
	}
	if n := c.Node(host); n != nil {
		inClientsFamily := n.Addr(cmp.Or(t.from.Addr, n.Addrs[0]))
		t.add(cmp.Or(inClientsFamily, n.Addrs[0]), port, nil)
		return nil
	}
	if routes := c.RoutesFor(strings.ToLower(host), port, urlPath); routes != nil {
		return t.addRoutes(routes, port)
	}
	if s := c.BehindHostname(host); s != nil {
		return t.addRelayed(s, port)
	}
	if s := t.serviceNamed(host); s != nil && len(s.ClusterIPs) > 0 {
		if t.options.From == "" {
			t.from = clientOfService(c, s)
			t.assume("A Service's name is dialled from within the cluster; --from names another client.")
		}
		return t.addAddress(s.ClusterIPs[0], port)
	}
	mayBeOutsideName := strings.Contains(host, ".") && !strings.Contains(host+".", ".svc.")
	if routes := c.RoutesFor("", port, urlPath); routes != nil && mayBeOutsideName {
		t.assume(host + " leads to " + routes[0].Gateway.String() + ", where " + routes[0].Name() + " takes any host.")
		return t.addRoutes(routes, port)
	}
	if c.OnNodes(port, t.protocol).Kind == cluster.NodePort {
		t.addAsIfNATed(port)
		return nil
	}
	return fmt.Errorf("%q is no address, node, Service, Ingress host or load balancer of this cluster; names are not looked up in DNS", host)
}

// serviceNamed resolves NAME, NAMESPACE/NAME, or NAME.NAMESPACE with or without the cluster's domain.
func (t *TraceTarget) serviceNamed(host string) *cluster.Service {
	if namespace, name, found := strings.Cut(host, "/"); found {
		return t.cluster.Service(namespace, name)
	}
	parts := strings.Split(host, ".")
	if len(parts) == 1 {
		return t.serviceInNamespace(host)
	}
	if inOtherDomain := len(parts) > 2 && parts[2] != "svc"; inOtherDomain {
		return nil
	}
	return t.cluster.Service(parts[1], parts[0])
}

// serviceInNamespace looks in the client pod's namespace, or else in the current one. Saved
// input has no current namespace, so there a name that only one Service has will do.
func (t *TraceTarget) serviceInNamespace(name string) *cluster.Service {
	if t.from.Pod != nil {
		return t.cluster.Service(t.from.Pod.Namespace, name)
	}
	found := t.cluster.Service(cmp.Or(t.options.Namespace, metav1.NamespaceDefault), name)
	if found != nil || t.options.Namespace != "" {
		return found
	}
	named := slices.DeleteFunc(slices.Clone(t.cluster.Services), func(s *cluster.Service) bool { return s.Name != name })
	if len(named) != 1 {
		return nil
	}
	return named[0]
}

func (t *TraceTarget) addAddress(addr netip.Addr, port uint16) error {
	c, to := t.cluster, netip.AddrPortFrom(addr, port)
	frontend := c.FrontendAt(nil, to, t.protocol)
	byServiceLB := frontend.Port != nil && frontend.Port.Service.LoadBalancer == platform.ServiceLB && t.from.IsOutside()
	if n := c.NATedTo(addr); n != nil && (frontend.Kind == cluster.NoFrontend || byServiceLB) {
		t.add(n.Addr(addr), port, nil)
		return nil
	}
	service := c.ServiceAt(addr)
	isNodePort := c.OnNodes(port, t.protocol).Kind == cluster.NodePort
	onClientsNode := t.from.Node != nil && c.Host(t.from.Node).Holds(addr)
	onHost := c.AddrOwner(addr).Node != nil || addr.IsLoopback() || onClientsNode
	isForeign := service.Port == nil && !c.PodRange(addr).IsValid() && !c.IsEndpoint(to)
	mayBeANodes := c.Nodes[0].AddrsArePlaceholders && c.KnownPort(port)
	switch {
	case addr.IsLoopback() && t.from.IsOutside() && isNodePort && c.Nodes[0].NestedIn() != nil:
		t.addAsIfNATed(port)
	case addr.IsLoopback() && t.from.IsOutside():
		return fmt.Errorf("%s is the client's own address: say which node dials it, with --from node:NAME", addr)
	case onHost || c.PodAt(addr) != nil:
		t.add(addr, port, nil)
	case isForeign && (isNodePort || mayBeANodes):
		t.addAsIfNATed(port)
	case service.Port != nil && slices.Contains(service.Port.Service.ProxiedIPs, addr) && frontend.Port != nil:
		return t.addRelayed(service.Port.Service, port)
	case !t.from.IsOutside() || t.entry != nil || service.Port == nil || service.Kind == cluster.ClusterIP:
		t.add(addr, port, t.entry)
	default:
		t.assume("Packets for " + addr.String() + " arrive at each node equally often; --entry names one.")
		for _, n := range entryNodes(c) {
			t.add(addr, port, n)
		}
	}
	return nil
}

// whyNotFollowed fails for a route whose second leg cannot be traced.
func whyNotFollowed(route *cluster.IngressRoute) error {
	switch {
	case route.Fault == cluster.NoListener:
		return fmt.Errorf("that URL is one of %s, which no listener of %s takes", route.Name(), route.Gateway)
	case route.Service == "":
		return fmt.Errorf("%s sends that URL to no Service, as with a redirect", route.Name())
	case route.Port == nil:
		return fmt.Errorf("that URL leads through %s to a port of Service %s that is not in the input", route.Name(), route.Service)
	}
	return nil
}

func (t *TraceTarget) addRoutes(routes []cluster.IngressRoute, port uint16) error {
	for i := range routes {
		if err := whyNotFollowed(&routes[i]); err != nil {
			return err
		}
	}
	t.Routes = routes
	gateway := routes[0].Gateway
	t.assume("The controller of " + gateway.String() + " passes the request to its Service; HTTP and TLS are not judged.")
	addresses := t.cluster.IngressAddresses(gateway, port)
	if len(addresses) == 0 {
		return fmt.Errorf("the input shows no controller that serves %s on port %d", gateway, port)
	}
	for _, address := range addresses {
		if t.entry != nil && address.Node != nil && address.Node != t.entry {
			continue
		}
		if err := t.addAddress(address.To.Addr(), address.To.Port()); err != nil {
			return err
		}
	}
	return nil
}

// addRelayed follows a load balancer that makes connections of its own, to the
// node port or, if there is none, straight to the pods.
func (t *TraceTarget) addRelayed(s *cluster.Service, number uint16) error {
	i := slices.IndexFunc(s.Ports, func(p *cluster.Port) bool { return p.Port == number && p.Protocol == t.protocol })
	if i < 0 {
		return fmt.Errorf("the load balancer of %s has no %s port %d", s, t.protocol, number)
	}
	port := s.Ports[i]
	if s.LoadBalancer != nil && s.LoadBalancer.LoadBalancer.ToClusterIP && len(s.ClusterIPs) > 0 {
		t.from = clientOfService(t.cluster, s)
		t.assume("The proxy of " + s.LoadBalancer.Name + " is up, and reaches the cluster IP of " + s.String() + " as any pod does.")
		return t.addAddress(s.ClusterIPs[0], number)
	}
	t.from = sim.Client{}
	t.assume("The load balancer of " + s.String() + " is up, and connects from the nodes' network.")
	if port.NodePort == 0 {
		for _, e := range port.Endpoints {
			if e.Ready {
				t.add(e.Addr.Addr(), e.Addr.Port(), e.Node)
			}
		}
		return nil
	}
	t.addEveryNode(port.NodePort)
	// With a Local policy, its health check leaves out the nodes that run no backend.
	unhealthy := func(conn sim.Connection) bool { return !port.RunsOn(conn.Frontend.Node) }
	if healthy := slices.DeleteFunc(slices.Clone(t.Connections), unhealthy); s.ExternalPolicyLocal && len(healthy) > 0 {
		t.Connections = healthy
	}
	return nil
}

func (t *TraceTarget) addAsIfNATed(port uint16) {
	t.AsIfNATed = true
	t.addEveryNode(port)
}

func (t *TraceTarget) addEveryNode(port uint16) {
	for _, n := range entryNodes(t.cluster) {
		if t.entry == nil || n == t.entry {
			t.add(n.Addrs[0], port, nil)
		}
	}
}

func (t *TraceTarget) add(addr netip.Addr, port uint16, entry *cluster.Node) {
	c := t.cluster
	conn := sim.NewConnection(c, t.from, netip.AddrPortFrom(addr, port), t.protocol)
	if conn.From.IsOutside() {
		conn.Entry = entry
	}
	if conn.From == (sim.Client{}) {
		conn.From.Addr = c.ExternalClientIP(cmp.Or(entry, conn.Frontend.Node, c.Nodes[0]), addr)
		t.assume(ExternalClientAssumption)
	}
	if addr.IsValid() && conn.From.HasFamilyOf(addr) {
		t.Connections = append(t.Connections, conn)
	}
}
