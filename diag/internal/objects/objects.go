// Package objects reads Kubernetes API objects from what kubectl prints (JSON,
// YAML, tables and descriptions) and merges the readings into one Set.
package objects

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Set is a cluster's API objects, each kind sorted by namespace and name. The
// API server's defaults (protocol, targetPort, type, policy) are filled in,
// except in rows of tables.
type Set struct {
	Nodes           []*corev1.Node
	Namespaces      []*corev1.Namespace
	Services        []*corev1.Service
	EndpointSlices  []*discoveryv1.EndpointSlice // Endpoints are converted, for Services with no slice
	Pods            []*corev1.Pod
	Ingresses       []*networkingv1.Ingress
	IngressClasses  []*networkingv1.IngressClass
	Gateways        []*Gateway
	Routes          []*Route
	ReferenceGrants []*ReferenceGrant
	NetworkPolicies []*networkingv1.NetworkPolicy
	ConfigMaps      []*corev1.ConfigMap
	Workloads       []*Workload
	Registrations   []*Registration

	// Listed has the kinds ("Pod", "Service", "Node", "EndpointSlice",
	// "NetworkPolicy"…) of which the input shows every object in every
	// namespace. Only for these does an absence prove anything.
	Listed map[string]bool
	// ListedIn has, for other kinds, the single namespaces that are listed whole.
	ListedIn map[string]map[string]bool
	// Partial marks the objects known only from a table or a shortened manifest, whose
	// empty fields are unknown. A map that a table does show, such as labels, is never
	// nil, and a load balancer's redacted address becomes a Hostname.
	// For an EndpointSlice it means that endpoints ("+ 3 more..."), their addresses
	// or their ports may be missing.
	Partial map[any]bool
	// Unapplied marks the Services and Pods known only from a manifest as its
	// author wrote it. Their status, and all that the cluster assigns, is unknown.
	Unapplied map[any]bool
	// NotApplied lists the manifests that the cluster's objects contradict. The
	// lists above have the cluster's object in place of each, or none if it is new.
	NotApplied []NotApplied
	// Changing marks the Services, as NAMESPACE/NAME, whose ports or endpoints
	// changed while the nodes were read. A node's rules may show either state.
	Changing map[string]bool
	// Sources says where each object above was read, by its pointer.
	Sources map[any]packet.Source
}

// NotApplied is a manifest that is not in force in the cluster.
type NotApplied struct {
	Kind, Namespace, Name string
	// Source is where the manifest was read.
	Source packet.Source
	// New says that the cluster has no such object. Otherwise it has one that differs.
	New bool
}

// Workload is a Deployment, StatefulSet, DaemonSet or the like.
type Workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		// Replicas is nil for a DaemonSet.
		Replicas *int32                 `json:"replicas"`
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

// Origin is what is known of a text besides its content.
type Origin struct {
	// Source is where the text starts.
	Source packet.Source
	// Command is the command line that printed it, if known.
	Command string
	// Fragment says that lines may be missing, as after grep.
	Fragment bool
}

// Batch is what one text holds.
type Batch struct {
	// Problems are the objects and rows that could not be read.
	Problems []packet.Problem
	// Ignored counts the objects of kinds that have no bearing on traffic.
	Ignored int

	items []item
	whole []scope
}

// Len returns the number of objects read.
func (b *Batch) Len() int { return len(b.items) }

// Usable reports whether the batch says anything, if only that a list is empty.
func (b *Batch) Usable() bool { return len(b.items) > 0 || len(b.whole) > 0 }

func (b *Batch) problem(at packet.Source, format string, args ...any) {
	b.Problems = append(b.Problems, packet.Problem{Source: at, Cause: fmt.Sprintf(format, args...)})
}

// scope is all objects of a kind in a namespace, or in every one if that is empty.
type scope struct{ kind, namespace string }

// item is one sighting of an object: what one place in the input says of it.
// Its namespace is empty if the text does not tell.
type item struct {
	kind   string
	object metav1.Object
	source packet.Source
	detail detail
	// truncated says that a list of endpoints is cut short.
	truncated bool
	// inList says that it is among the items of a list. inWholeList adds that
	// its text shows all of the cluster's objects of some kind.
	inList, inWholeList bool
}

// detail ranks sightings of one object: the highest is believed, and the
// others only fill its gaps.
type detail uint8

const (
	row       detail = iota // a row of a table
	excerpt                 // a manifest with lines left out
	manifest                // as written, before the cluster added to it
	described               // kubectl describe
	stored                  // as the API server holds it
)
