package plan

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Column is one kind of client at one kind of address, as in a report's table.
type Column struct {
	Address cluster.FrontendKind
	IPv6    bool
	Client  string
	// Where is set for a node port on another address than those in the Node's status.
	Where string
}

// Connections calls try with each connection to a target that enters at a node.
// A check makes millions, so each is written to conn, and is valid only during the call.
func (p *Plan) Connections(t *Target, e *Entry, conn *sim.Connection, try func(Column)) {
	d := dialer{p, t, e, conn, try}
	switch {
	case t.Pod != nil:
		d.dialHostPort()
		return
	case t.Port == nil:
		d.dialPodsOfOtherNodes()
		return
	}
	s := t.Port.Service
	d.dialNodePort()
	d.dialOtherAddrs()
	d.dialNodePortFromOtherNodes()
	d.dialServiceAddrs(cluster.LoadBalancer, s.LoadBalancerIPs)
	d.dialServiceAddrs(cluster.ExternalIP, s.ExternalIPs)
	d.dialServiceAddrs(cluster.ClusterIP, s.ClusterIPs)
	d.dialNodeLocalDNS()
	if len(p.From) == 0 {
		d.dialFromControllers()
	}
}

// dialer lists the connections to one target at one entry node.
type dialer struct {
	plan   *Plan
	target *Target
	entry  *Entry
	conn   *sim.Connection
	try    func(Column)
}

// address is one place at which the target should answer.
type address struct {
	frontend cluster.Frontend
	to       netip.AddrPort
	protocol packet.Protocol
	// where and workedBefore are as in Column and sim.Connection.
	where        string
	workedBefore bool
}

func newAddress(frontend cluster.Frontend, addr netip.Addr, port uint16, protocol packet.Protocol) address {
	return address{frontend: frontend, to: netip.AddrPortFrom(addr, port), protocol: protocol}
}

func (d *dialer) dialHostPort() {
	pod, port, n := d.target.Pod, d.target.hostPort, d.entry.Node
	if pod.Node != n {
		return
	}
	frontend := cluster.Frontend{Kind: cluster.HostPort, Pod: pod, Target: uint16(port.ContainerPort), Node: n}
	hostIP, err := netip.ParseAddr(port.HostIP)
	onAnyAddr := err != nil || hostIP.IsUnspecified()
	for _, addr := range n.Addrs {
		if pod.Addr(addr).IsValid() && (onAnyAddr || hostIP == addr) {
			d.dial(new(newAddress(frontend, addr, uint16(port.HostPort), cluster.ProtocolOf(port.Protocol))))
		}
	}
}

func (d *dialer) dialNodePort() {
	port, n := d.target.Port, d.entry.Node
	s := port.Service
	for _, addr := range n.Addrs {
		if !s.Serves(addr) {
			continue
		}
		if port.NodePort != 0 {
			frontend := cluster.Frontend{Kind: cluster.NodePort, Port: port, Node: n}
			d.dial(new(newAddress(frontend, addr, port.NodePort, port.Protocol)))
		}
		// A Service has one health check for all its ports, which matters only where a backend runs.
		// Only a load balancer outside the cluster asks it.
		if s.HealthCheckPort != 0 && s.LoadBalancer == nil && port == s.Ports[0] && port.RunsOn(n) {
			frontend := cluster.Frontend{Kind: cluster.HealthCheck, Port: port, Node: n}
			d.dial(new(newAddress(frontend, addr, s.HealthCheckPort, packet.TCP)))
		}
	}
}

func (d *dialer) dialServiceAddrs(kind cluster.FrontendKind, addrs []netip.Addr) {
	port, n := d.target.Port, d.entry.Node
	for _, addr := range addrs {
		if port.Service.LoadBalancer == platform.ServiceLB && d.plan.Cluster.NATedTo(addr) != nil {
			continue // clients arrive at the node's own address, where ServiceLB's hostPort is a target of its own
		}
		frontend := cluster.Frontend{Kind: kind, Port: port}
		if kind != cluster.ClusterIP {
			frontend.Node = d.plan.Cluster.AddrOwner(addr).Node // a node may hold the address, as with k3s or kube-vip
		}
		arrivesHere := frontend.Node == nil || frontend.Node == n
		if arrivesHere && n.Addr(addr).IsValid() {
			d.dial(new(newAddress(frontend, addr, port.Port, port.Protocol)))
		}
	}
}

// dial tries an address from each client. By default those are an outside host,
// the node, a pod that is a backend, and one that is not.
func (d *dialer) dial(a *address) {
	if len(d.plan.From) > 0 {
		for _, named := range d.plan.From {
			d.dialFrom(a, named.Name, named.Client)
		}
		return
	}
	n := d.entry.Node
	switch d.target.callers {
	case everyone:
		d.dialFrom(a, "external", sim.Client{})
		d.dialFrom(a, "node", sim.Client{Node: n})
	case onlyNodes:
		d.dialFrom(a, "node", sim.Client{Node: n})
		return
	case onlyControlPlane:
		if isControlPlane(n) {
			d.dialFrom(a, "control plane", sim.Client{Node: n})
		}
		return
	}
	backend := d.localBackend()
	if backend != nil {
		d.dialFrom(a, "pod", sim.PodClient(backend))
	}
	if other := d.otherPod(backend != nil); other != nil {
		d.dialFrom(a, "pod", sim.PodClient(other))
	}
}

// dialFromControllers tries each endpoint from the Ingress controllers on the entry node.
func (d *dialer) dialFromControllers() {
	for _, controller := range d.target.controllers {
		if controller.Node != d.entry.Node {
			continue
		}
		for _, conn := range ToBackends(controller, d.target.Port) {
			*d.conn = conn
			d.try(Column{Address: cluster.PodPort, IPv6: conn.To.Addr().Is6(), Client: "pod"})
		}
	}
}

// ToBackends returns the connections that an Ingress controller makes for a port.
// It reads the EndpointSlices itself, and dials the pods, not the cluster IP.
func ToBackends(controller *cluster.Pod, port *cluster.Port) (connections []sim.Connection) {
	for _, like := range controller.Addrs {
		for _, e := range port.Usable(like, nil) {
			connections = append(connections, sim.Connection{
				From: sim.PodClient(controller), To: e.Addr, Protocol: port.Protocol, ForOutside: true,
				Frontend: cluster.Frontend{Kind: cluster.PodPort, Port: port, Pod: e.Pod},
			})
		}
		if len(connections) > 0 {
			break // one IP family is enough for it
		}
	}
	return connections
}

// localBackend returns a ready backend of the target on the entry node, or nil.
func (d *dialer) localBackend() *cluster.Pod {
	if d.target.Port == nil {
		return nil
	}
	for i := range d.target.Port.Endpoints {
		e := &d.target.Port.Endpoints[i]
		if e.Node == d.entry.Node && e.Ready && e.Pod != nil && !e.Pod.HostNetwork {
			return e.Pod
		}
	}
	return nil
}

// otherPod returns a pod on the entry node that is not the target's, or nil.
func (d *dialer) otherPod(nodeRunsBackend bool) *cluster.Pod {
	for _, pod := range d.entry.clientPods {
		isBackend := nodeRunsBackend && d.target.Port.HasBackend(pod)
		if pod != d.target.Pod && !isBackend {
			return pod
		}
	}
	return nil
}

func (d *dialer) dialFrom(a *address, name string, client sim.Client) {
	addr := a.to.Addr()
	if client == (sim.Client{}) {
		client.Addr = d.entry.externalAddrFor(addr)
	}
	if !client.HasFamilyOf(addr) || !d.isPromised(&a.frontend, client) {
		return
	}
	*d.conn = sim.Connection{From: client, To: a.to, Protocol: a.protocol, Frontend: a.frontend}
	d.conn.ForOutside = d.target.callers == onlyControlPlane
	d.conn.WorkedBefore = a.workedBefore
	if client.IsOutside() && a.frontend.Node == nil {
		d.conn.Entry = d.entry.Node
	}
	d.try(Column{Address: a.frontend.Kind, IPv6: addr.Is6(), Client: name, Where: a.where})
}

// isPromised reports whether a client should get an answer from a frontend through the entry node.
func (d *dialer) isPromised(frontend *cluster.Frontend, client sim.Client) bool {
	switch {
	case client.IsOutside():
		return frontend.Kind != cluster.ClusterIP
	case frontend.Kind == cluster.HealthCheck:
		return false
	}
	// A client inside meets an address that no node holds on its own node.
	return frontend.Node != nil || client.Node == d.entry.Node
}
