package cluster

import (
	"cmp"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// podNetworkStyle is how the cluster's network plugin connects pods.
type podNetworkStyle struct {
	// podLink starts the name of each pod's own link. It is empty if pods share a bridge.
	podLink string
	// tunnel is the name of the link between nodes, or "" for plain routes.
	tunnel, kind string
	setup        rules.Tunnel
	// routedOutside says that nodes have no routes to each other's pods, because a cloud has.
	routedOutside bool
}

// routed reports whether each pod has a link and a route, instead of a bridge port.
func (s podNetworkStyle) routed() bool { return s.podLink != "" }

func (s podNetworkStyle) String() string {
	pods, between := "pods on a bridge", "plain routes between nodes"
	if s.routed() {
		pods = "a link for each pod"
	}
	if s.tunnel != "" {
		between = "the tunnel " + s.tunnel + " between nodes"
	}
	if s.routedOutside {
		between = "the cloud's routes between nodes"
	}
	return pods + ", with " + between
}

// withLinkKinds fills in the kinds and tunnel settings that a listing omits.
func withLinkKinds(h *rules.Host) *rules.Host {
	var refined []rules.Link
	for _, shown := range h.Links() {
		l := *shown
		usual := platform.UsualLink(l.Name)
		if l.Kind == "" && l.Name != "lo" {
			l.Kind = usual.Kind
		}
		if l.Kind == "vxlan" && l.Tunnel.Port == 0 {
			l.Tunnel = usual.Setup
		}
		if l.Kind != shown.Kind || l.Tunnel != shown.Tunnel {
			refined = append(refined, l)
		}
	}
	if refined == nil {
		return h
	}
	return h.WithNetwork(refined, nil)
}

// podNetworkStyle takes the best evidence there is: a node's links, the Nodes'
// annotations, and last the names of chains and pods.
func (c *Cluster) podNetworkStyle() (style podNetworkStyle) {
	plugins := c.PodNetworks
	for _, plugin := range plugins {
		style.podLink = cmp.Or(style.podLink, plugin.PodLink)
	}
	if l := c.shownTunnel(); l != nil {
		style.tunnel, style.kind = l.Name, l.Kind
		style.setup = rules.Tunnel{VNI: l.Tunnel.VNI, Port: l.Tunnel.Port}
		return style
	}
	routesShown := slices.ContainsFunc(c.Nodes, func(n *Node) bool { return c.Host(n).Shows(false).Routes })
	if !routesShown {
		style.tunnel = c.configuredTunnel(plugins)
		usual := platform.UsualLink(style.tunnel)
		style.kind, style.setup = usual.Kind, usual.Setup
	}
	return style
}

// shownTunnel returns a network plugin's tunnel that is up on some node, or nil.
func (c *Cluster) shownTunnel() *rules.Link {
	for _, n := range c.Nodes {
		var found *rules.Link
		for _, plugin := range platform.PodNetworks {
			for _, tunnel := range plugin.Tunnels {
				l := c.Host(n).Link(tunnel.Link)
				// The kernel creates tunl0 as soon as its module is loaded, so any other tunnel says more.
				if l != nil && !l.Down && (found == nil || found.Kind == "ipip") {
					found = l
				}
			}
		}
		if found != nil {
			return found
		}
	}
	return nil
}

// configuredTunnel names the tunnel that the Nodes' annotations ask for, or else the plugins' default.
func (c *Cluster) configuredTunnel(plugins []*platform.Component) (byDefault string) {
	for _, plugin := range platform.PodNetworks {
		for _, tunnel := range plugin.Tunnels {
			value := c.nodeAnnotation(tunnel.Annotation)
			if value != "" && cmp.Or(tunnel.Value, value) == value {
				return tunnel.Link
			}
			if value == "" && tunnel.Default && slices.Contains(plugins, plugin) {
				byDefault = tunnel.Link
			}
		}
	}
	return byDefault
}

// nodeAnnotation returns an annotation's value on the first Node that has it.
func (m *Model) nodeAnnotation(key string) string {
	for _, n := range m.Nodes {
		if value := n.Annotation(key); value != "" {
			return value
		}
	}
	return ""
}

// Agent returns the agent of one of the components, on a node or, if that is nil, anywhere.
func (m *Model) Agent(on *Node, components ...*platform.Component) *Pod {
	pods := m.Pods
	if on != nil {
		pods = on.Pods
	}
	for _, p := range pods {
		if p.HostNetwork && slices.ContainsFunc(components, func(c *platform.Component) bool { return c.IsAgent(p.Name) }) {
			return p
		}
	}
	return nil
}
