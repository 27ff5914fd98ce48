// Package platform is what we know of the products that clusters are made of:
// distributions, network plugins, firewalls and the like. Each is one Component,
// which says what the product is called in a cluster and what it does. All other
// packages ask here, and keep no such names of their own.
//
// Rules are evaluated whatever their chains are called. Names are used to word
// findings and fixes, to detect what runs in a cluster, and to stand in for
// what no dump shows.
package platform

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// Component is one product. A field that does not apply to it is left empty.
type Component struct {
	Name string
	// Measured says that real connections were compared with our verdicts, on a real kernel with the
	// product or an imitation of its agents. Otherwise its facts were only read from its source.
	Measured bool

	// Agents are the names of its DaemonSets or static pods on the nodes' own network.
	Agents []string
	// NotAgents are its other pods whose names start like an agent's.
	NotAgents []string
	// Chart is set if its Helm chart puts the release's name before an agent's. The pods' names then contain it.
	Chart string
	// Namespace is where its agents usually are, if not in kube-system.
	Namespace string
	// HasTools says that a node's rules can be read by exec in its agent.
	HasTools bool

	// Tables are its nftables tables, and Chains the prefixes of its chains.
	Tables, Chains []string
	// PolicyTables and PolicyChains are the same for the rules that enforce NetworkPolicy.
	PolicyTables, PolicyChains []string
	// Links are the network interfaces that it creates.
	Links []Link
	// NodeAnnotations are set on every Node that runs it.
	NodeAnnotations []string

	// PodLink starts the name of the link that each pod gets. It is empty if pods share a bridge.
	PodLink string
	// Tunnels are the links by which it may carry pod traffic between nodes.
	Tunnels []Tunnel
	// SetsUpRoutes says that its agent sets up the tunnel and the routes anew when it starts.
	SetsUpRoutes bool
	// OwnRoutes says that it routes pod traffic between nodes itself, also in a cloud.
	OwnRoutes bool
	// RoutesByMark are parts of its rules that restore marks for its own routing rules.
	// Those only pick a network card, so where they are not shown the main table stands in.
	RoutesByMark []string
	// EnforcesPolicy says that NetworkPolicies take effect where its agent runs.
	EnforcesPolicy bool
	// PolicyRejects says that it refuses what a policy denies. Others drop it.
	PolicyRejects bool
	// PolicyAdmitsHairpin says that it lets a pod reach itself through a Service, whatever its ingress policies say.
	PolicyAdmitsHairpin bool
	// PolicyFlag is set if only a flag turns that on. It then writes no netfilter rules for them.
	PolicyFlag *Flag
	// Dataplane is set if it handles packets outside netfilter.
	Dataplane *Dataplane

	// Nodes tells a distribution from the Node objects.
	Nodes NodeSigns
	// WayIn is set if its nodes are containers or NATed machines, and says how to reach their ports.
	WayIn string
	// NodeSuffixes end the names of its nodes. Other nodes may be named so too, so they prove nothing.
	NodeSuffixes []string
	// ForwardsLocalhost says that it publishes node ports on the localhost of the user's computer.
	ForwardsLocalhost bool
	// CloudRoutes says that the cloud's network carries pod traffic, unless a plugin does.
	CloudRoutes bool
	// ProxyUnits is set if kube-proxy has no pod, and names the service that it is a part of.
	// If there are two, the first is a control-plane node's and the second any other's.
	ProxyUnits []string
	// UnitsPlugin is the network plugin that runs in those services too, unless another is installed.
	UnitsPlugin *Component
	// Crictl is how crictl is called on its nodes, if not just by that name.
	Crictl []string
	// NoShell is set if its nodes have none, and says how they are changed instead.
	NoShell string
	// RulesAdvice says how to keep its own rules from stopping a cluster's traffic.
	RulesAdvice string

	// LoadBalancer is set if it serves LoadBalancer Services from within the cluster.
	LoadBalancer *LoadBalancer
	// Ingress is set if it is an Ingress controller.
	Ingress *IngressController
	// Sidecars name the containers that it adds to other pods. Their ports say nothing of the application's.
	Sidecars []string
	// SocketlessPods labels its pods that pass connections on, and show no socket for them.
	SocketlessPods map[string]string
}

// Flag is a boolean flag of one of an agent's containers.
type Flag struct{ Container, Name string }

func (c *Component) String() string {
	if c == nil {
		return ""
	}
	return c.Name
}

// Link describes the interfaces whose names have a prefix, for listings that show no details.
type Link struct {
	Prefix string
	// Kind is as "ip -d link" has it.
	Kind  string
	Setup rules.Tunnel
}

// Tunnel is a link between nodes, and the Node annotation that says it is in use.
type Tunnel struct {
	Link string
	// Value is empty if any value of the annotation will do.
	Annotation, Value string
	// Default says that it is in use where the annotation is not shown.
	Default bool
}

// Dataplane is a way of handling packets that no firewall dump shows.
type Dataplane struct {
	Name string
	// Link exists on a node only while it is in use. So do Chains, if there are any.
	Link   string
	Chains []string
	// Optional says that the agent also runs without it, beside kube-proxy.
	Optional bool
	// Command shows its view of Services, when run in the agent or on the node.
	Command []string
	// ReplacesProxy are the settings that make it serve node ports. With all of them
	// off, kube-proxy's rules do. It is empty if kube-proxy never does.
	ReplacesProxy []Setting
	// Exemptions are annotations of a Service with which its agents rightly list other frontends or backends than the API.
	Exemptions []string
	// Tunnels are its links that wrap pod traffic in UDP, and Encrypts those that wrap that again.
	Tunnels, Encrypts []string
}

// Setting is a switch in a ConfigMap. It is off if it is absent.
type Setting struct {
	ConfigMap, Key string
	// Field is set if the key holds a YAML file, and names the field in it.
	Field string
}

// All lists every component. Where several fit, the first one counts. A comment
// on a row names the upstream file that its facts are from.
var All = slices.Concat([]*Component{KubeProxy}, PodNetworks, Distributions, LoadBalancers, IngressControllers, GatewayControllers, addOns)

// Select returns the components for which keep is true.
func Select(keep func(*Component) bool) []*Component {
	return slices.DeleteFunc(slices.Clone(All), func(c *Component) bool { return !keep(c) })
}
