package plan

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Target is a Service's port, or else a pod's hostPort. With neither, it is the pods of other nodes.
type Target struct {
	Port     *cluster.Port
	Pod      *cluster.Pod
	hostPort corev1.ContainerPort
	// controllers are the pods of the Ingress controllers that call the port.
	controllers []*cluster.Pod
	callers     callers
	// fromOtherNodes adds pods on other nodes as clients of the node port.
	fromOtherNodes bool
}

// callers says who is meant to reach a Service's port.
type callers uint8

const (
	// everyone is outside clients, nodes and pods.
	everyone callers = iota
	onlyPods
	onlyNodes
	onlyControlPlane
)

// Describe names the target as reports do.
func (t *Target) Describe() report.Port {
	if t.Port == nil && t.Pod == nil {
		return report.Port{Service: PodToPod, Type: "pods", Protocol: "TCP"}
	}
	if t.Port == nil {
		return report.Port{
			Service: t.Pod.String(), Type: "hostPort",
			Protocol: strings.ToUpper(cluster.ProtocolOf(t.hostPort.Protocol).String()),
			Port:     uint16(t.hostPort.ContainerPort), NodePort: uint16(t.hostPort.HostPort),
		}
	}
	s := t.Port.Service
	described := report.Port{
		Service: s.String(), Type: string(s.Type),
		Protocol: strings.ToUpper(t.Port.Protocol.String()),
		Port:     t.Port.Port, NodePort: t.Port.NodePort,
	}
	if s.ExternalPolicyLocal {
		described.Policy = string(corev1.ServiceExternalTrafficPolicyLocal)
	} else if s.Object != nil {
		described.Policy = string(s.Object.Spec.ExternalTrafficPolicy)
	}
	return described
}

func (p *Plan) addTargets(opts Options) error {
	selected := newSelection(p.Cluster, opts)
	calledBy, controllers := p.followIngresses(selected)
	p.addServicePorts(selected, calledBy, controllers)
	p.addHostPorts(selected, controllers)
	for _, spec := range opts.Services {
		if !selected.matched[spec] {
			return notFound(p.Cluster, spec)
		}
	}
	return nil
}

// followIngresses returns the controllers that call each port behind an Ingress or a Gateway.
// It also returns those through which a selected Service is reached, with the ports at which they are entered.
func (p *Plan) followIngresses(selected *selection) (calledBy map[*cluster.Port][]*cluster.Pod, controllers map[*cluster.Pod][]uint16) {
	calledBy, controllers = map[*cluster.Port][]*cluster.Pod{}, map[*cluster.Pod][]uint16{}
	podsOf := map[*cluster.Gateway][]*cluster.Pod{}
	for _, route := range p.Cluster.IngressRoutes() {
		included := route.Service != "" && selected.includes(route.Namespace, route.Service)
		if included && route.Fault != cluster.NoFault {
			p.Dangling = append(p.Dangling, route)
		}
		if route.Port == nil || route.Fault == cluster.NoListener {
			continue
		}
		pods, found := podsOf[route.Gateway]
		if !found {
			pods = p.Cluster.Controllers(route.Gateway)
			podsOf[route.Gateway] = pods
		}
		calledBy[route.Port] = union(calledBy[route.Port], pods)
		for _, pod := range pods {
			if included {
				controllers[pod] = union(controllers[pod], route.Gateway.Ports())
			}
		}
	}
	return calledBy, controllers
}

func union[T comparable](all, more []T) []T {
	for _, element := range more {
		if !slices.Contains(all, element) {
			all = append(all, element)
		}
	}
	return all
}

func (p *Plan) addServicePorts(selected *selection, calledBy map[*cluster.Port][]*cluster.Pod, controllers map[*cluster.Pod][]uint16) {
	isController := func(e cluster.Endpoint) bool { return controllers[e.Pod] != nil }
	for _, s := range p.Cluster.Services {
		included := selected.includes(s.Namespace, s.Name)
		for _, port := range s.Ports {
			_, behindIngress := calledBy[port]
			worthChecking := s.Exposed() || behindIngress || len(selected.Services) > 0 || selected.Scope == ScopeAll
			wanted := included && worthChecking
			exposesController := s.Exposed() && slices.ContainsFunc(port.Endpoints, isController)
			if wanted || exposesController {
				p.Targets = append(p.Targets, Target{Port: port, controllers: calledBy[port]})
			}
		}
	}
}

func (p *Plan) addHostPorts(selected *selection, controllers map[*cluster.Pod][]uint16) {
	for _, pod := range p.Cluster.Pods {
		if pod.Terminating() {
			continue
		}
		for _, port := range pod.HostPorts() {
			// A hostNetwork pod's ports are not Kubernetes' concern, unless an Ingress is entered there.
			servesIngress := slices.Contains(controllers[pod], uint16(port.HostPort))
			wanted := !pod.HostNetwork && pod.Relays == nil && selected.includes(pod.Namespace, pod.Name)
			if servesIngress || wanted || p.isOnlyWayIn(pod) {
				p.Targets = append(p.Targets, Target{Pod: pod, hostPort: port})
			}
		}
	}
}

// isOnlyWayIn reports whether a pod of k3s's ServiceLB alone serves a target's public
// address. Behind NAT, kube-proxy's rule for that address matches no packet.
func (p *Plan) isOnlyWayIn(pod *cluster.Pod) bool {
	if pod.Relays == nil {
		return false
	}
	natedHere := func(addr netip.Addr) bool { return p.Cluster.NATedTo(addr) == pod.Node }
	isTarget := func(t Target) bool { return t.Port != nil && t.Port.Service == pod.Relays }
	return slices.ContainsFunc(pod.Relays.LoadBalancerIPs, natedHere) && slices.ContainsFunc(p.Targets, isTarget)
}

// Backends returns the pods that are meant to answer the plan's connections. A pod may be listed twice.
func (p *Plan) Backends() (pods []*cluster.Pod) {
	for _, t := range p.Targets {
		if t.Port != nil {
			pods = append(pods, t.Port.ServingPods()...)
		} else if t.Pod != nil {
			pods = append(pods, t.Pod)
		}
	}
	return pods
}
