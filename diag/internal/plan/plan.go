package diag

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// plan says which connections a check makes: each target, at each entry node,
// from each client.
type plan struct {
	*cluster.Cluster
	targets []target
	entries []entry
	// dangling are the routes asked about that lead nowhere.
	dangling []cluster.IngressRoute
	// from replaces the default clients, if it is set.
	from []namedClient
}

// target is a Service's port, or a pod's hostPort.
type target struct {
	port     *cluster.Port
	pod      *cluster.Pod
	hostPort corev1.ContainerPort
	// controllers are the Ingress controllers that call the port.
	controllers []*cluster.Pod
}

type entry struct {
	*cluster.Node
	// externalAddrs has an outside client's address in each family.
	externalAddrs [2]netip.Addr
	// callers are the node's pods that can be clients, those least likely to be
	// restricted by a NetworkPolicy first.
	callers []*cluster.Pod
	// exemplary marks the first few nodes. What works as configured, and alike on
	// all nodes, is explained only for them.
	exemplary bool
}

type namedClient struct {
	name string
	sim.Client
}

func newPlan(c *cluster.Cluster, opts CheckOptions) (*plan, error) {
	p := &plan{Cluster: c}
	for _, spec := range opts.From {
		client, err := parseClient(c, spec)
		if err != nil {
			return nil, err
		}
		p.from = append(p.from, namedClient{spec, client})
	}
	nodes := entryNodes(c)
	if len(opts.Nodes) > 0 {
		nodes = nil
	}
	for _, name := range opts.Nodes {
		n, err := findNode(c, name)
		if err != nil {
			return nil, fmt.Errorf("--node: %w", err)
		}
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		e := entry{Node: n, exemplary: len(p.entries) < maxNodesNamed,
			callers: slices.DeleteFunc(slices.Clone(n.Pods), func(pod *cluster.Pod) bool { return pod.HostNetwork || pod.Terminating() })}
		for family, like := range cluster.ExternalAddrs {
			e.externalAddrs[family] = c.ExternalClientIP(n, like)
		}
		if len(c.Objects.NetworkPolicies) > 0 {
			slices.SortStableFunc(e.callers, func(a, b *cluster.Pod) int {
				return len(c.PoliciesOn(a, cluster.Egress)) - len(c.PoliciesOn(b, cluster.Egress))
			})
		}
		p.entries = append(p.entries, e)
	}
	return p, p.addTargets(opts)
}

func (p *plan) addTargets(opts CheckOptions) error {
	matched := map[string]bool{}
	wanted := func(namespace, name string) bool {
		for _, spec := range opts.Services {
			bare := strings.TrimPrefix(strings.TrimPrefix(spec, "svc/"), "service/")
			if spec == namespace+"/"+name || bare == name && (opts.Namespace == "" || opts.Namespace == namespace) {
				matched[spec] = true
				return true
			}
		}
		return len(opts.Services) == 0 && (opts.Namespace == "" || opts.Namespace == namespace)
	}
	calledBy, controllers := map[*cluster.Port][]*cluster.Pod{}, map[*cluster.Pod]bool{}
	for _, route := range p.IngressRoutes() {
		if route.Dangling && wanted(route.Ingress.Namespace, route.Service) {
			p.dangling = append(p.dangling, route)
		}
		calledBy[route.Port] = p.Controllers(route.Ingress)
		for _, pod := range calledBy[route.Port] {
			controllers[pod] = controllers[pod] || route.Port != nil && wanted(route.Ingress.Namespace, route.Service)
		}
	}
	for _, s := range p.Services {
		named := wanted(s.Namespace, s.Name)
		for _, port := range s.Ports {
			fronts := s.Exposed() && slices.ContainsFunc(port.Endpoints, func(e cluster.Endpoint) bool { return controllers[e.Pod] })
			if _, routed := calledBy[port]; fronts || named && (s.Exposed() || routed || len(opts.Services) > 0) {
				p.targets = append(p.targets, target{port: port, controllers: calledBy[port]})
			}
		}
	}
	for _, pod := range p.Pods {
		for _, port := range pod.HostPorts() {
			// A hostNetwork pod's ports are its own business, unless it is the way in.
			isDoor := controllers[pod] && (port.HostPort == 80 || port.HostPort == 443)
			if !pod.Terminating() && pod.Relays == nil && (isDoor || !pod.HostNetwork && wanted(pod.Namespace, pod.Name)) {
				p.targets = append(p.targets, target{pod: pod, hostPort: port})
			}
		}
	}
	for _, spec := range opts.Services {
		if !matched[spec] {
			return fmt.Errorf("%w Service %q that kube-proxy serves", ErrNotInInput, spec)
		}
	}
	return nil
}

func (t *target) describe() report.Port {
	if t.port == nil {
		return report.Port{Service: t.pod.String(), Type: "hostPort", Protocol: strings.ToUpper(cluster.ProtocolOf(t.hostPort.Protocol).String()),
			Port: uint16(t.hostPort.ContainerPort), NodePort: uint16(t.hostPort.HostPort)}
	}
	s := t.port.Service
	described := report.Port{Service: s.String(), Type: string(s.Type), Protocol: strings.ToUpper(t.port.Protocol.String()), Port: t.port.Port, NodePort: t.port.NodePort}
	if s.ExternalPolicyLocal {
		described.Policy = string(corev1.ServiceExternalTrafficPolicyLocal)
	} else if s.Object != nil {
		described.Policy = string(s.Object.Spec.ExternalTrafficPolicy)
	}
	return described
}

// column is one kind of client at one kind of address.
type column struct {
	address cluster.FrontendKind
	ipv6    bool
	client  string
}

// connections calls try with each connection to a target that enters at a node.
// The connection is valid only during the call.
func (p *plan) connections(t *target, e *entry, conn *sim.Connection, try func(column)) {
	dial := func(frontend cluster.Frontend, addr netip.Addr, port uint16, protocol packet.Protocol) {
		from := func(name string, client sim.Client, forOutside bool) {
			if client == (sim.Client{}) {
				client.Addr = e.externalAddrs[cluster.Family(addr)]
			}
			outside := client.IsOutside()
			// Other clients meet a Service's own addresses on their own node.
			if !speaks(client, addr) || outside && frontend.Kind == cluster.ClusterIP || !outside && (frontend.Kind == cluster.HealthCheck || frontend.Node == nil && client.Node != e.Node) {
				return
			}
			*conn = sim.Connection{From: client, To: netip.AddrPortFrom(addr, port), Protocol: protocol, Frontend: frontend, ForOutside: forOutside}
			if outside && frontend.Node == nil {
				conn.Entry = e.Node
			}
			try(column{frontend.Kind, addr.Is6(), name})
		}
		p.clients(t, e, from)
	}
	if t.port == nil {
		for _, addr := range e.Addrs {
			own, err := netip.ParseAddr(t.hostPort.HostIP)
			if t.pod.Node == e.Node && t.pod.Addr(addr).IsValid() && (err != nil || own.IsUnspecified() || own == addr) {
				dial(cluster.Frontend{Kind: cluster.HostPort, Pod: t.pod, Target: uint16(t.hostPort.ContainerPort), Node: e.Node},
					addr, uint16(t.hostPort.HostPort), cluster.ProtocolOf(t.hostPort.Protocol))
			}
		}
		return
	}
	port, s := t.port, t.port.Service
	for _, addr := range e.Addrs {
		if port.NodePort != 0 && s.Serves(addr) {
			dial(cluster.Frontend{Kind: cluster.NodePort, Port: port, Node: e.Node}, addr, port.NodePort, port.Protocol)
		}
		if s.HealthCheckPort != 0 && port == s.Ports[0] && s.Serves(addr) && port.RunsOn(e.Node) {
			dial(cluster.Frontend{Kind: cluster.HealthCheck, Port: port, Node: e.Node}, addr, s.HealthCheckPort, packet.TCP)
		}
	}
	for i, addrs := range [...][]netip.Addr{s.LoadBalancerIPs, s.ExternalIPs, s.ClusterIPs} {
		for _, addr := range addrs {
			frontend := cluster.Frontend{Kind: [...]cluster.FrontendKind{cluster.LoadBalancer, cluster.ExternalIP, cluster.ClusterIP}[i], Port: port}
			if frontend.Kind != cluster.ClusterIP {
				frontend.Node = p.AddrOwner(addr).Node // as in k3s, or where an address is announced from a node
			}
			if (frontend.Node == nil || frontend.Node == e.Node) && e.Addr(addr).IsValid() {
				dial(frontend, addr, port.Port, port.Protocol)
			}
		}
	}
}

// clients calls from with the clients for a target at a node: an outside host,
// the node, a pod that is a backend, one that is not, and Ingress controllers.
func (p *plan) clients(t *target, e *entry, from func(name string, client sim.Client, forOutside bool)) {
	for _, named := range p.from {
		from(named.name, named.Client, false)
	}
	if len(p.from) > 0 {
		return
	}
	from("external", sim.Client{}, false)
	from("node", sim.Client{Node: e.Node}, false)
	var backend *cluster.Pod
	for i := 0; t.port != nil && i < len(t.port.Endpoints); i++ {
		if pod := t.port.Endpoints[i].Pod; pod != nil && pod.Node == e.Node && !pod.HostNetwork && t.port.Endpoints[i].Ready && backend == nil {
			backend = pod
			from("pod", sim.PodClient(pod), false)
		}
	}
	for _, pod := range e.callers {
		if pod != t.pod && (backend == nil || !slices.ContainsFunc(t.port.Endpoints, func(e cluster.Endpoint) bool { return e.Pod == pod })) {
			from("pod", sim.PodClient(pod), false)
			break
		}
	}
	for _, pod := range t.controllers {
		if pod.Node == e.Node {
			from("pod", sim.PodClient(pod), true)
		}
	}
}
