package cluster

import (
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// This file says what a pass rests on: what was not read, was given its usual
// value, and could turn the pass into a failure.

// The commands that read what is unseen.
const (
	ReadByPod = "kubectl nodeport check --via pod"
	// No kernel shows the sockets in a virtual machine or a sandbox, so only a real connection can tell.
	readByProbe = "kubectl nodeport check --probe"
)

const otherBackends = "rules in other backends"

// MayDrop reports whether something unseen could make a connection time out. A closed socket cannot.
func MayDrop(unseen report.Unseen) bool { return !strings.Contains(unseen.What, "sockets") }

// MayRefuse reports whether something unseen could refuse a connection.
func MayRefuse(unseen report.Unseen) bool { return !MayDrop(unseen) || unseen.What == otherBackends }

// unseenOnNodes has a test for each thing that a node's dumps may lack.
var unseenOnNodes = []struct {
	what  string
	lacks func(*Cluster, *Node) bool
}{
	{"sysctls", func(c *Cluster, n *Node) bool { return !c.Host(n).Shows(false).Settings }},
	{"routes", func(c *Cluster, n *Node) bool { return !c.Host(n).Shows(n.Addrs[0].Is6()).Routes }},
	{"routing rules", func(c *Cluster, n *Node) bool { return !c.Host(n).Shows(false).PolicyRules }},
	{"tunnels' peers", (*Cluster).lacksTunnelPeers},
	{otherBackends, func(c *Cluster, n *Node) bool {
		return c.RuleGaps(n, n.Addrs[0])&^RoutingRulesUnknown == 0 && !c.Host(n).Shows(n.Addrs[0].Is6()).AllBackends
	}},
}

// Unseen lists what is unseen of connections that enter at some nodes and end at some pods.
func (c *Cluster) Unseen(entries []*Node, backends []*Pod) (unseen []report.Unseen) {
	add := func(what, get string, nodes map[*Node]bool) {
		var names []string
		for n := range nodes {
			names = append(names, n.Name)
		}
		if len(names) > 0 {
			slices.Sort(names)
			unseen = append(unseen, report.Unseen{What: what, Nodes: names, Get: get})
		}
	}
	crossed, socketsUnread, socketsHidden := map[*Node]bool{}, map[*Node]bool{}, map[*Node]bool{}
	for _, n := range entries {
		crossed[n] = true
	}
	for _, pod := range backends {
		crossed[pod.Node] = true
		switch {
		case c.ShowsSocketsOf(pod) || pod.Relays != nil:
		case pod.Object != nil && (pod.Object.Spec.RuntimeClassName != nil || platform.HidesSockets(pod.Object)):
			socketsHidden[pod.Node] = true
		default:
			socketsUnread[pod.Node] = true
		}
	}
	add("pods' listening sockets", ReadByPod, socketsUnread)
	for _, thing := range unseenOnNodes {
		lacking := map[*Node]bool{}
		for n := range crossed {
			if !n.Placeholder && c.State(n).Dataplane == nil && thing.lacks(c, n) {
				lacking[n] = true
			}
		}
		add(thing.what, ReadByPod, lacking)
	}
	add("listening sockets in virtual machines or sandboxes", readByProbe, socketsHidden)
	return unseen
}

// ShowsSocketsOf reports whether the input has all that a pod listens on.
func (c *Cluster) ShowsSocketsOf(pod *Pod) bool {
	if pod.HostNetwork {
		_, listed := c.Host(pod.Node).Sockets()
		return listed
	}
	return pod.Sockets != nil
}

// lacksTunnelPeers reports whether a node routes through a VXLAN tunnel whose FDB is not shown.
func (c *Cluster) lacksTunnelPeers(n *Node) bool {
	h := c.Host(n)
	if !slices.ContainsFunc(h.Links(), func(l *rules.Link) bool { return l.Kind == "vxlan" }) {
		return false
	}
	for _, r := range h.Routes() {
		if len(r.Hops) > 0 && r.Hops[0].Gateway.IsValid() {
			if l := h.Link(r.Hops[0].Link); l != nil && l.Kind == "vxlan" {
				peer, listed := h.TunnelPeer(l.Name, r.Hops[0].Gateway)
				return !listed || !peer.Remote.IsValid()
			}
		}
	}
	return false
}
