package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file adds what a cluster needs to be of any use: DNS, the API Service, the
// Services that the API server calls, and the way from pod to pod.

// Scope says how much of a cluster is checked.
type Scope uint8

// The scopes. Each includes those before it.
const (
	// ScopeExposed is what outside clients are meant to reach.
	ScopeExposed Scope = iota
	// ScopeCluster adds what the cluster itself depends on.
	ScopeCluster
	// ScopeAll adds every other Service.
	ScopeAll
)

var scopeNames = []string{"exposed", "cluster", "all"}

// ParseScope reads a scope's name. "" is the default.
func ParseScope(name string) (Scope, error) {
	i := slices.Index(scopeNames, cmp.Or(name, scopeNames[0]))
	if i < 0 {
		return 0, fmt.Errorf("--scope %q: expected one of %s", name, strings.Join(scopeNames, ", "))
	}
	return Scope(i), nil
}

// MissingService is a Service port that a webhook configuration or an APIService names in vain.
type MissingService struct {
	Registration *objects.Registration
	Service      objects.ServiceReference
}

// Essentials returns a plan for DNS and the API Service alone, from the same nodes.
// It leaves out the ports that this plan has already.
func (p *Plan) Essentials() *Plan {
	essentials := &Plan{Cluster: p.Cluster, Entries: p.Entries}
	for _, port := range EssentialPorts(p.Cluster) {
		if p.targetOf(port) == nil {
			essentials.Targets = append(essentials.Targets, Target{Port: port, callers: onlyPods})
		}
	}
	return essentials
}

const dnsPort = 53

// EssentialPorts returns the ports of DNS and of the API Service.
func EssentialPorts(c *cluster.Cluster) (ports []*cluster.Port) {
	dns := dnsServices(c)
	for _, s := range c.Services {
		for _, port := range s.Ports {
			servesDNS := port.Port == dnsPort && slices.Contains(dns, s)
			if servesDNS || s.IsAPIServer() {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// dnsServices returns the Services with one of cluster DNS's usual names, or else those in kube-system with its port.
func dnsServices(c *cluster.Cluster) []*cluster.Service {
	var named, likely []*cluster.Service
	for _, s := range c.Services {
		switch {
		case !slices.ContainsFunc(s.Ports, func(port *cluster.Port) bool { return port.Port == dnsPort }):
		case platform.IsClusterDNS(s.String()):
			named = append(named, s)
		case s.Namespace == metav1.NamespaceSystem:
			likely = append(likely, s)
		}
	}
	if len(named) > 0 {
		return named
	}
	return likely
}

func (p *Plan) targetOf(port *cluster.Port) *Target {
	for i := range p.Targets {
		if p.Targets[i].Port == port {
			return &p.Targets[i]
		}
	}
	return nil
}

func (p *Plan) addClusterTargets() {
	p.Targets = append(p.Targets, p.Essentials().Targets...)
	p.LacksDNS = len(dnsServices(p.Cluster)) == 0
	if upstream := p.Cluster.Service(metav1.NamespaceSystem, platform.NodeLocalDNSUpstream); upstream != nil {
		for _, port := range upstream.Ports {
			if p.targetOf(port) == nil {
				p.Targets = append(p.Targets, Target{Port: port, callers: onlyNodes})
			}
		}
	}
	p.addRegisteredServices()
	if len(p.From) == 0 && len(p.Entries) > 1 {
		p.addPairsOfNodes()
	}
}

func isControlPlane(n *cluster.Node) bool {
	return n.Object != nil && platform.IsControlPlane(n.Object)
}

// addRegisteredServices adds admission webhooks and aggregated APIs.
func (p *Plan) addRegisteredServices() {
	c := p.Cluster
	if slices.ContainsFunc(objects.RegistrationKinds, func(kind string) bool { return !c.Objects.Listed[kind] }) {
		p.Unseen = append(p.Unseen, report.Unseen{
			What: "the list of webhooks and aggregated APIs", Nodes: []string{},
			Get: "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations,apiservices -o yaml",
		})
	}
	var called []*cluster.Port
	for _, registration := range c.Objects.Registrations {
		for _, ref := range registration.Services() {
			port := registeredPort(c, ref)
			if port != nil && !slices.Contains(called, port) {
				called = append(called, port)
			}
			if port == nil && c.LacksPort(ref.Namespace, ref.Name) {
				p.MissingServices = append(p.MissingServices, MissingService{registration, ref})
			}
		}
	}
	for _, port := range called {
		p.Targets = append(p.Targets, Target{Port: port, callers: onlyControlPlane})
	}
	if len(called) > 0 && !slices.ContainsFunc(c.Nodes, isControlPlane) {
		p.Notes = append(p.Notes, "The control plane is not a node, so its path to webhooks and aggregated APIs is not seen. "+
			"Only their endpoints were checked.")
	}
}

func registeredPort(c *cluster.Cluster, ref objects.ServiceReference) *cluster.Port {
	if s := c.Service(ref.Namespace, ref.Name); s != nil {
		for _, port := range s.Ports {
			if port.Port == ref.Port && port.Protocol == packet.TCP {
				return port
			}
		}
	}
	return nil
}

// dialNodeLocalDNS tries the link-local address that pods are given where NodeLocal
// DNSCache runs beside IPVS. Its hold on DNS's cluster IP is followed like any other address.
func (d *dialer) dialNodeLocalDNS() {
	port, n := d.target.Port, d.entry.Node
	if d.target.callers != onlyPods || port.Port != dnsPort {
		return
	}
	host := d.plan.Cluster.Host(n)
	link := host.Link(platform.NodeLocalDNSLink)
	if _, socketsShown := host.Sockets(); link == nil || !socketsShown {
		return
	}
	for _, held := range link.Addresses {
		if held.Addr().Is4() && held.Addr().IsLinkLocalUnicast() {
			frontend := cluster.Frontend{Kind: cluster.PodPort, Port: port, Node: n}
			d.dial(new(newAddress(frontend, held.Addr(), dnsPort, port.Protocol)))
		}
	}
}
