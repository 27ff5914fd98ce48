package platform

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// IngressController describes a controller. Each serves only the Ingresses of its
// own class, and connects to the backends' pods, not to their cluster IP.
type IngressController struct {
	// Class is its usual class, and Controller the spec.controller of its IngressClass.
	Class, Controller string
	// Apps are its pods' values of the label app.kubernetes.io/name or app, and start
	// their names. It is empty if the controller's proxy is not in the cluster.
	Apps []string
	// ParentLabels is set if each Ingress or Gateway has pods of its own. They name it, and its
	// namespace, in these two labels. Without the second, they are in its namespace.
	ParentLabels [2]string
	// MatchesTargetPort says that an Ingress may name a Service port by its targetPort too.
	MatchesTargetPort bool
	// ServesGateways says that the same pods serve the Gateways of a class of that name.
	ServesGateways bool
	// ListensOnPodPorts says that a Gateway's listeners give the pods' ports, and not the Service's.
	ListensOnPodPorts bool
}

// IngressControllers are the well-known ones.
var IngressControllers = []*Component{
	{ // kubernetes/ingress-nginx internal/ingress/controller/controller.go
		Name: "ingress-nginx",
		Ingress: &IngressController{
			Class: "nginx", Controller: "k8s.io/ingress-nginx", MatchesTargetPort: true,
			Apps: []string{"ingress-nginx", "rke2-ingress-nginx", "nginx-ingress"},
		},
	},
	{ // traefik/traefik pkg/provider/kubernetes/ingress/kubernetes.go
		Name: "Traefik",
		Ingress: &IngressController{
			Class: "traefik", Controller: "traefik.io/ingress-controller", Apps: []string{"traefik"},
			ServesGateways: true, ListensOnPodPorts: true,
		},
	},
	{ // haproxytech/kubernetes-ingress pkg/service/service.go
		Name: "HAProxy",
		Ingress: &IngressController{
			Class: "haproxy", Controller: "haproxy.org/ingress-controller",
			Apps: []string{"kubernetes-ingress", "haproxy-ingress", "haproxy-kubernetes-ingress"},
		},
	},
	// The next two share their usual class with one above, so only an IngressClass tells them.
	{ // nginx/kubernetes-ingress, getServicePortForIngressPort
		Name:    "F5 NGINX",
		Ingress: &IngressController{Controller: "nginx.org/ingress-controller", Apps: []string{"nginx-ingress"}},
	},
	{ // jcmoraisjr/haproxy-ingress, FindServicePort
		Name: "HAProxy Ingress",
		Ingress: &IngressController{
			Controller: "haproxy-ingress.github.io/controller", Apps: []string{"haproxy-ingress"}, MatchesTargetPort: true,
		},
	},
	{
		Name: "Kong",
		Ingress: &IngressController{
			Class: "kong", Controller: "ingress-controllers.konghq.com/kong", Apps: []string{"kong"}, ServesGateways: true,
		},
	},
	{
		Name:    "Contour",
		Ingress: &IngressController{Class: "contour", Controller: "projectcontour.io", Apps: []string{"contour-envoy", "envoy"}},
	},
	{ // tailscale/tailscale cmd/k8s-operator/ingress.go
		Name: "Tailscale's operator",
		Ingress: &IngressController{
			Class: "tailscale", Controller: "tailscale.com/ts-ingress",
			ParentLabels: [2]string{"tailscale.com/parent-resource", "tailscale.com/parent-resource-ns"},
		},
	},
	{
		Name:    "AWS Load Balancer Controller",
		Ingress: &IngressController{Class: "alb", Controller: "ingress.k8s.aws/alb"},
	},
}

// GatewayControllers are those that make pods for each Gateway.
var GatewayControllers = []*Component{
	{
		Name: "Envoy Gateway",
		Ingress: &IngressController{
			ParentLabels: [2]string{"gateway.envoyproxy.io/owning-gateway-name", "gateway.envoyproxy.io/owning-gateway-namespace"},
		},
	},
	{
		Name:    "a controller that sets the Gateway API's own label",
		Ingress: &IngressController{ParentLabels: [2]string{"gateway.networking.k8s.io/gateway-name"}},
	},
}

// IsOfAGateway reports whether a pod's or a Service's labels say that it was made for a Gateway.
func IsOfAGateway(labels map[string]string) bool {
	return slices.ContainsFunc(GatewayControllers, func(c *Component) bool { return labels[c.Ingress.ParentLabels[0]] != "" })
}

var (
	appLabels = []string{"app.kubernetes.io/name", "app"}
	// controllersHelpers are in the names of pods that carry a controller's labels or name, and take no requests.
	controllersHelpers = []string{"admission", "default-backend", "defaultbackend", "operator", "cilium-envoy"}
)

// ControllerOfClass returns the controller that serves a class, or nil. controller
// is from the IngressClass, and may be empty. Without it, a class such as
// "nginx-internal" is taken for the controller whose usual class is part of its name.
func ControllerOfClass(class, controller string) *Component {
	for _, c := range IngressControllers {
		byName := controller == "" && c.Ingress.Class != "" && slices.Contains(strings.Split(class, "-"), c.Ingress.Class)
		if byName || strings.HasPrefix(controller, c.Ingress.Controller) {
			return c
		}
	}
	return nil
}

// IsLabelled reports whether a pod's labels say that it takes this controller's requests for an Ingress or a Gateway.
func (c *IngressController) IsLabelled(pod *corev1.Pod, namespace, name string) bool {
	if c.ParentLabels[0] != "" {
		return pod.Labels[c.ParentLabels[0]] == name && cmp.Or(pod.Labels[c.ParentLabels[1]], pod.Namespace) == namespace
	}
	namesApp := func(label string) bool { return slices.Contains(c.Apps, pod.Labels[label]) }
	return slices.ContainsFunc(appLabels, namesApp) && !containsAny(pod.Name, controllersHelpers)
}

// IsNamed reports whether a pod is named like the controller's, after a Helm release's name or not.
func (c *IngressController) IsNamed(podName string) bool {
	hasApp := func(app string) bool { return strings.Contains("-"+podName, "-"+app+"-") }
	return slices.ContainsFunc(c.Apps, hasApp) && !containsAny(podName, controllersHelpers) && !strings.HasPrefix(podName, serviceLBPod)
}
