package exposure

import (
	"math"
	"net/netip"
	"regexp"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file lists what is worth dialling on a node.

// port is a port number of one protocol.
type port struct {
	number   uint16
	protocol packet.Protocol
}

// target is a port at an address.
type target struct {
	addr netip.Addr
	port
}

func (t target) addrPort() netip.AddrPort { return netip.AddrPortFrom(t.addr, t.number) }

// addressesOf returns a node's addresses. Those of pods' and containers' bridges, tunnels
// and the like count only if the link's network has one of the clients.
func addressesOf(c *cluster.Cluster, n *cluster.Node, clients []sim.Client) []netip.Addr {
	addrs := slices.Clone(n.Addrs)
	for _, l := range c.Host(n).Links() {
		hasClient := slices.ContainsFunc(clients, func(client sim.Client) bool { return cluster.OnLinksNetwork(l, client.Addr) })
		for _, held := range l.Addresses {
			addr := held.Addr()
			isInternal := platform.IsVirtualLink(l.Name) || c.PodRange(addr).IsValid()
			isReachable := c.IsOnCard(n, addr) || !isInternal || hasClient
			if held.Global && isReachable && !slices.Contains(addrs, addr) {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

// targetList gathers targets, each once.
type targetList struct {
	// addrs are the node's.
	addrs   []netip.Addr
	targets []target
	listed  map[target]bool
}

func (l *targetList) add(addr netip.Addr, p port) {
	t := target{addr, p}
	if p.number != 0 && !l.listed[t] {
		l.listed[t] = true
		l.targets = append(l.targets, t)
	}
}

func (l *targetList) addOnNode(p port) {
	for _, addr := range l.addrs {
		l.add(addr, p)
	}
}

// addServices adds the node ports, and the addresses whose packets arrive at the node unchanged.
func (l *targetList) addServices(c *cluster.Cluster, n *cluster.Node) {
	for _, s := range c.Services {
		l.addOnNode(port{s.HealthCheckPort, packet.TCP})
		for _, p := range s.Ports {
			l.addOnNode(port{p.NodePort, p.Protocol})
			for _, addr := range slices.Concat(s.LoadBalancerIPs, s.ExternalIPs) {
				holder := c.AddrOwner(addr).Node
				arrivesHere := holder == nil || holder == n
				// Packets for a node's public address arrive with its own, where they meet a hostPort.
				if arrivesHere && c.NATedTo(addr) == nil && n.Addr(addr).IsValid() {
					l.add(addr, port{p.Port, p.Protocol})
				}
			}
		}
	}
}

func (l *targetList) addHostPorts(n *cluster.Node) {
	for _, pod := range n.Pods {
		for _, p := range pod.HostPorts() {
			l.addOnNode(port{uint16(p.HostPort), cluster.ProtocolOf(p.Protocol)})
		}
	}
}

func (l *targetList) addSockets(h *rules.Host) {
	sockets, _ := h.Sockets()
	for i := range sockets {
		for _, addr := range l.addrs {
			p := port{sockets[i].Port, sockets[i].Protocol}
			if takes(h, &sockets[i], target{addr, p}) {
				l.add(addr, p)
			}
		}
	}
}

// takes reports whether a socket takes connections to a target on its host.
func takes(h *rules.Host, s *rules.Socket, t target) bool {
	// A socket that is bound to a device, as a DHCP server's is, hears only that link.
	device := h.Link(s.Link)
	if device != nil && device.Kind != "vrf" && !cluster.OnLinksNetwork(device, t.addr) {
		return false
	}
	return sim.Listens([]rules.Socket{*s}, packet.Flow{Protocol: t.protocol, Dst: t.addrPort()})
}

// addMappings adds the ports that DNAT rules name. It reports whether another
// program than kube-proxy has a rule that may be for a range of ports.
func (l *targetList) addMappings(h *rules.Host) (hasRanges bool) {
	for m := range h.EachMapping(0) {
		isForOtherAddr := m.Addr.IsValid() && !slices.Contains(l.addrs, m.Addr)
		if m.Detached || !m.To.IsValid() || isForOtherAddr {
			continue
		}
		if m.Port == 0 {
			hasRanges = hasRanges || platform.OwnerOfMapping(m) != platform.KubeProxy
			continue
		}
		for _, protocol := range protocols {
			if m.Protocol == 0 || m.Protocol == protocol {
				l.addOnNode(port{m.Port, protocol})
			}
		}
	}
	return hasRanges
}

var protocols = []packet.Protocol{packet.TCP, packet.UDP, packet.SCTP}

// mayRedirect reports whether a rule may send connections elsewhere without showing as a Mapping.
func mayRedirect(h *rules.Host) bool {
	mayNAT := func(at packet.Place) bool {
		inNATTable := at.Table == "nat" || at.Backend == packet.NFTables
		return inNATTable && platform.OwnerOfChain(at) != platform.KubeProxy
	}
	for _, chain := range h.Chains(mayNAT) {
		if slices.ContainsFunc(chain.Rules(), func(rule packet.Step) bool { return redirection.MatchString(rule.Text) }) {
			return true
		}
	}
	return false
}

var redirection = regexp.MustCompile(`(?i)\b(redirect|netmap)\b`)

// maxRange is the most ports that are listed one by one for a single rule.
const maxRange = 2000

// addRanges finds the ports that rules translate without naming each. The host treats all
// ports of a class alike, so translates is asked about one. It reports whether it added all.
func (l *targetList) addRanges(h *rules.Host, translates func(target) bool) (complete bool) {
	complete = true
	for _, addr := range l.addrs {
		classes, ok := portClasses(h, addr)
		complete = complete && ok
		for _, class := range classes {
			for _, protocol := range protocols {
				if !translates(target{addr, port{class[0], protocol}}) {
					continue
				}
				numbers := class
				if len(numbers) > maxRange {
					numbers = numbers[:1]
					complete = false
				}
				for _, number := range numbers {
					l.add(addr, port{number, protocol})
				}
			}
		}
	}
	return complete
}

// portClasses sorts all ports of an address into those that a host cannot tell apart.
func portClasses(h *rules.Host, addr netip.Addr) (classes [][]uint16, ok bool) {
	index := map[rules.Class]int{}
	for number := 1; number <= math.MaxUint16; number++ {
		class, ok := h.Class(netip.AddrPortFrom(addr, uint16(number)))
		if !ok {
			return nil, false
		}
		if _, seen := index[class]; !seen {
			index[class] = len(classes)
			classes = append(classes, nil)
		}
		classes[index[class]] = append(classes[index[class]], uint16(number))
	}
	return classes, true
}
