package plan

import (
	"fmt"
	"iter"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file has the connections between two nodes. To keep their number in line
// with the cluster's size, each pair of nodes gets one connection of each kind.

// PodToPod stands in a report where a Service's name would.
const PodToPod = "pod to pod"

// maxPeers bounds the other nodes that each node is paired with.
const maxPeers = 32

// peersOf returns the entries that one is paired with: all others, or as many as follow it in order of name.
func (p *Plan) peersOf(e *Entry) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for i := 1; i < len(p.Entries) && i <= maxPeers; i++ {
			if !yield(&p.Entries[(e.index+i)%len(p.Entries)]) {
				return
			}
		}
	}
}

func (p *Plan) addPairsOfNodes() {
	p.chooseServers()
	p.Targets = append(p.Targets, Target{})
	// What a pod meets at another node's node port depends on the policy and the protocol, not on the Service.
	type kind struct {
		local    bool
		protocol packet.Protocol
	}
	chosen := map[kind]bool{}
	for i := range p.Targets {
		port := p.Targets[i].Port
		if port == nil || port.NodePort == 0 || len(port.ServingPods()) == 0 {
			continue
		}
		its := kind{port.Service.ExternalPolicyLocal, port.Protocol}
		p.Targets[i].fromOtherNodes = !chosen[its]
		chosen[its] = true
	}
	nodes := len(p.Entries)
	p.Notes = append(p.Notes, fmt.Sprintf("Between nodes, %d of %d ordered pairs were tried, where both run pods: "+
		"one connection from pod to pod, and one to each kind of node port.", nodes*min(nodes-1, maxPeers), nodes*(nodes-1)))
}

// chooseServers gives each entry an endpoint on its node to be dialled by pods: one
// that no NetworkPolicy guards, if there is such a one.
func (p *Plan) chooseServers() {
	c := p.Cluster
	servers := map[*cluster.Node]*cluster.Endpoint{}
	unguarded := map[*cluster.Node]bool{}
	for _, s := range c.Services {
		for _, port := range s.Ports {
			for i := range port.Endpoints {
				e := &port.Endpoints[i]
				if unguarded[e.Node] || !e.Ready || e.Pod == nil || e.Pod.HostNetwork || !listens(e) {
					continue
				}
				servers[e.Node] = e
				unguarded[e.Node] = len(c.PoliciesOn(e.Pod, cluster.Ingress)) == 0
			}
		}
	}
	for i := range p.Entries {
		p.Entries[i].server = servers[p.Entries[i].Node]
	}
}

// listens reports whether an endpoint is TCP's, and not known to be closed. A closed
// port is its own Service's fault, and says nothing of the way between pods.
func listens(e *cluster.Endpoint) bool {
	flow := packet.Flow{Protocol: e.Port.Protocol, Dst: e.Addr}
	return flow.Protocol == packet.TCP && (e.Pod.Sockets == nil || sim.Listens(e.Pod.Sockets, flow))
}

// dialPodsOfOtherNodes tries, from a pod on the entry node, a pod on each of its peers.
func (d *dialer) dialPodsOfOtherNodes() {
	if len(d.entry.clientPods) == 0 {
		return
	}
	client := sim.PodClient(d.entry.clientPods[0])
	for peer := range d.plan.peersOf(d.entry) {
		if server := peer.server; server != nil && client.HasFamilyOf(server.Addr.Addr()) {
			frontend := cluster.Frontend{Kind: cluster.PodPort, Pod: server.Pod}
			*d.conn = sim.Connection{From: client, To: server.Addr, Protocol: packet.TCP, Frontend: frontend}
			d.try(Column{Address: cluster.PodPort, Client: "pod"})
		}
	}
}

// dialNodePortFromOtherNodes tries the entry node's node port from a pod on each of its peers.
func (d *dialer) dialNodePortFromOtherNodes() {
	port, n := d.target.Port, d.entry.Node
	if !d.target.fromOtherNodes || !port.Service.Serves(n.Addrs[0]) {
		return
	}
	a := newAddress(cluster.Frontend{Kind: cluster.NodePort, Port: port, Node: n}, n.Addrs[0], port.NodePort, port.Protocol)
	for peer := range d.plan.peersOf(d.entry) {
		if len(peer.clientPods) > 0 {
			d.dialFrom(&a, "pods elsewhere", sim.PodClient(peer.clientPods[0]))
		}
	}
}
