package objects

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// builtInGroups are the API groups that are read, besides the core one.
var builtInGroups = []string{
	"apps", "extensions", "discovery.k8s.io", "networking.k8s.io", "admissionregistration.k8s.io", "apiregistration.k8s.io", gatewayGroup,
}

// newObject returns an empty object of a kind, or nil if that kind is not read.
// The group keeps out other kinds of the same name, such as Calico's
// NetworkPolicy and Knative's Service.
func newObject(apiVersion, kind string) metav1.Object {
	group, _, hasGroup := strings.Cut(apiVersion, "/")
	if hasGroup && !slices.Contains(builtInGroups, group) {
		return nil
	}
	switch kind {
	case "Node":
		return &corev1.Node{}
	case "Namespace":
		return &corev1.Namespace{}
	case "Service":
		return &corev1.Service{}
	case "Endpoints":
		return &endpoints{}
	case "EndpointSlice":
		return &discoveryv1.EndpointSlice{}
	case "Pod":
		return &corev1.Pod{}
	case "Ingress":
		return &networkingv1.Ingress{}
	case "IngressClass":
		return &networkingv1.IngressClass{}
	case "Gateway":
		return &Gateway{}
	case "HTTPRoute", "GRPCRoute", "TCPRoute":
		return &Route{}
	case "ReferenceGrant":
		return &ReferenceGrant{}
	case "NetworkPolicy":
		return &networkingv1.NetworkPolicy{}
	case "ConfigMap":
		return &corev1.ConfigMap{}
	case "Deployment", "StatefulSet", "DaemonSet", "ReplicationController":
		return &Workload{}
	}
	if slices.Contains(RegistrationKinds, kind) {
		return &Registration{}
	}
	return nil
}

// decode reads one object from JSON. It returns a nil object for a kind that is not read.
func decode(apiVersion, kind string, data []byte) (item, error) {
	object := newObject(apiVersion, kind)
	if object == nil {
		return item{}, nil
	}
	if err := json.Unmarshal(data, object); err != nil {
		return item{}, err
	}
	if strings.Contains(apiVersion, "beta") {
		if err := upgrade(object, data); err != nil {
			return item{}, err
		}
	}
	it := item{kind: kind, object: object, detail: stored}
	if asWritten(object) {
		it.detail = manifest
	}
	tidy(object)
	return it, nil
}

// asWritten reports whether a Service or Pod is a manifest: it lacks what the cluster gives to each.
func asWritten(object metav1.Object) bool {
	if hasServerFields(object) {
		return false
	}
	switch o := object.(type) {
	case *corev1.Service:
		return o.Spec.ClusterIP == "" && len(o.Spec.ClusterIPs) == 0
	case *corev1.Pod:
		return o.Status.Phase == "" && o.Status.PodIP == ""
	}
	return false
}

// upgrade fills in the fields that beta versions spelled differently.
func upgrade(object metav1.Object, data []byte) error {
	switch o := object.(type) {
	case *discoveryv1.EndpointSlice:
		return upgradeSlice(o, data)
	case *networkingv1.Ingress:
		return upgradeIngress(o, data)
	}
	return nil
}

func upgradeSlice(slice *discoveryv1.EndpointSlice, data []byte) error {
	var old struct {
		Endpoints []struct{ Topology map[string]string }
	}
	if err := json.Unmarshal(data, &old); err != nil {
		return err
	}
	for i, e := range old.Endpoints {
		node := e.Topology[corev1.LabelHostname]
		if node != "" && slice.Endpoints[i].NodeName == nil {
			slice.Endpoints[i].NodeName = &node
		}
	}
	return nil
}

func upgradeIngress(ingress *networkingv1.Ingress, data []byte) error {
	var old struct {
		Spec struct {
			Backend *betaBackend
			Rules   []struct {
				HTTP *struct {
					Paths []struct{ Backend betaBackend }
				}
			}
		}
	}
	if err := json.Unmarshal(data, &old); err != nil {
		return err
	}
	if b := old.Spec.Backend; b != nil {
		ingress.Spec.DefaultBackend = &networkingv1.IngressBackend{Service: serviceBackend(b.ServiceName, b.ServicePort)}
	}
	for i, rule := range old.Spec.Rules {
		if rule.HTTP == nil {
			continue
		}
		for j, path := range rule.HTTP.Paths {
			if b := path.Backend; b.ServiceName != "" {
				ingress.Spec.Rules[i].HTTP.Paths[j].Backend.Service = serviceBackend(b.ServiceName, b.ServicePort)
			}
		}
	}
	return nil
}

type betaBackend struct {
	ServiceName string
	ServicePort intstr.IntOrString
}

func serviceBackend(name string, port intstr.IntOrString) *networkingv1.IngressServiceBackend {
	return &networkingv1.IngressServiceBackend{Name: name, Port: networkingv1.ServiceBackendPort{Name: port.StrVal, Number: port.IntVal}}
}

// tidy fills in the API server's defaults, and drops the bulk that has no
// bearing on traffic.
func tidy(object metav1.Object) {
	object.SetManagedFields(nil)
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	switch o := object.(type) {
	case *corev1.Node:
		o.Status.Images, o.Status.VolumesAttached, o.Status.VolumesInUse = nil, nil, nil
		o.Status.Capacity, o.Status.Allocatable = nil, nil
	case *corev1.Service:
		if len(o.Spec.ClusterIPs) == 0 && o.Spec.ClusterIP != "" {
			o.Spec.ClusterIPs = []string{o.Spec.ClusterIP}
		}
		for i := range o.Spec.Ports {
			o.Spec.Ports[i].Protocol = protocol(string(o.Spec.Ports[i].Protocol))
		}
	case *corev1.Pod:
		tidyPod(&o.Spec)
		o.Status.InitContainerStatuses = nil
		for i := range o.Status.ContainerStatuses {
			s := &o.Status.ContainerStatuses[i]
			s.VolumeMounts, s.Resources, s.AllocatedResources, s.User = nil, nil, nil, nil
		}
	case *Workload:
		tidyPod(&o.Spec.Template.Spec)
	case *discoveryv1.EndpointSlice:
		for i := range o.Ports {
			if o.Ports[i].Protocol == nil {
				o.Ports[i].Protocol = new(corev1.ProtocolTCP)
			}
			if o.Ports[i].Name == nil {
				o.Ports[i].Name = new("")
			}
		}
	case *corev1.ConfigMap:
		o.BinaryData = nil
	}
}

// defaultService fills in the API server's defaults. It is only for a Service
// that is shown whole, in which an empty field is one that was not set.
func defaultService(spec *corev1.ServiceSpec) {
	if spec.Type == "" {
		spec.Type = corev1.ServiceTypeClusterIP
	}
	if hasNodePorts(spec) && spec.ExternalTrafficPolicy == "" {
		spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyCluster
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.TargetPort == (intstr.IntOrString{}) {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
}

// tidyPod keeps little of each container. Above all it drops the environment, which is large and may be secret.
func tidyPod(spec *corev1.PodSpec) {
	spec.Volumes, spec.Affinity, spec.Tolerations, spec.EphemeralContainers = nil, nil, nil, nil
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i, c := range containers {
			for j := range c.Ports {
				c.Ports[j].Protocol = protocol(string(c.Ports[j].Protocol))
			}
			containers[i] = corev1.Container{
				Name: c.Name, Image: c.Image, Command: c.Command, Args: c.Args, Ports: c.Ports,
				ReadinessProbe: c.ReadinessProbe, RestartPolicy: c.RestartPolicy,
			}
		}
	}
}
