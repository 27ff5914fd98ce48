package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kind is a kind of object that bears on traffic.
type Kind struct {
	Name string
	// Changes says that a rollout changes it, so that it is listed twice.
	Changes       bool
	ClusterScoped bool
	// Optional says that a check can do without it, so that its absence is no gap.
	Optional bool
	// MayBeAbsent says that a cluster need not serve it, and then has no such objects.
	MayBeAbsent bool
	// resources are where it is served, the newest first.
	resources []resource
}

type resource struct{ apiVersion, plural, kind string }

// Kinds are all that is listed.
var Kinds = []Kind{
	{Name: "Node", ClusterScoped: true, resources: []resource{{"v1", "nodes", "Node"}}},
	{Name: "Namespace", ClusterScoped: true, resources: []resource{{"v1", "namespaces", "Namespace"}}},
	{Name: "Service", Changes: true, resources: []resource{{"v1", "services", "Service"}}},
	{Name: "EndpointSlice", Changes: true, resources: []resource{
		{"discovery.k8s.io/v1", "endpointslices", "EndpointSlice"}, {"v1", "endpoints", "Endpoints"},
	}},
	{Name: "Pod", Changes: true, resources: []resource{{"v1", "pods", "Pod"}}},
	{Name: "Ingress", resources: []resource{
		{"networking.k8s.io/v1", "ingresses", "Ingress"}, {"networking.k8s.io/v1beta1", "ingresses", "Ingress"},
	}},
	{Name: "IngressClass", ClusterScoped: true, Optional: true, resources: []resource{
		{"networking.k8s.io/v1", "ingressclasses", "IngressClass"},
	}},
	{Name: "NetworkPolicy", resources: []resource{{"networking.k8s.io/v1", "networkpolicies", "NetworkPolicy"}}},
	{Name: "Deployment", resources: []resource{{"apps/v1", "deployments", "Deployment"}}},
	{Name: "StatefulSet", resources: []resource{{"apps/v1", "statefulsets", "StatefulSet"}}},
	gatewayKind("Gateway", "gateways", "v1", "v1beta1"),
	gatewayKind("HTTPRoute", "httproutes", "v1", "v1beta1"),
	gatewayKind("GRPCRoute", "grpcroutes", "v1", "v1alpha2"),
	gatewayKind("TCPRoute", "tcproutes", "v1", "v1alpha2"),
	gatewayKind("ReferenceGrant", "referencegrants", "v1", "v1beta1"),
	registrationKind("ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"),
	registrationKind("MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations"),
	registrationKind("APIService", "apiregistration.k8s.io/v1", "apiservices"),
}

const gatewayGroup = "gateway.networking.k8s.io/"

func gatewayKind(name, plural string, versions ...string) Kind {
	kind := Kind{Name: name, Optional: true, MayBeAbsent: true}
	for _, version := range versions {
		kind.resources = append(kind.resources, resource{gatewayGroup + version, plural, name})
	}
	return kind
}

func registrationKind(name, apiVersion, plural string) Kind {
	return Kind{Name: name, ClusterScoped: true, Optional: true, MayBeAbsent: true, resources: []resource{{apiVersion, plural, name}}}
}

// IsOfGatewayAPI reports whether the kind belongs to the Gateway API.
func (k Kind) IsOfGatewayAPI() bool {
	return len(k.resources) > 0 && strings.HasPrefix(k.resources[0].apiVersion, gatewayGroup)
}

// List returns the trimmed objects of a kind in a namespace, or in all. Where the
// server lacks the kind's newest resource, or forbids it, an older one is tried.
func (c *Client) List(ctx context.Context, kind Kind, namespace string) ([]json.RawMessage, error) {
	var failure error
	for _, r := range kind.resources {
		objects, err := c.list(ctx, r, namespace)
		if apierrors.IsResourceExpired(err) { // the pages took too long
			objects, err = c.list(ctx, r, namespace)
		}
		if err == nil {
			return objects, nil
		}
		if failure == nil || apierrors.IsNotFound(failure) {
			failure = err
		}
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			break
		}
	}
	if kind.MayBeAbsent && apierrors.IsNotFound(failure) {
		return nil, nil
	}
	return nil, failure
}

func (r resource) path(namespace string) string {
	group := "/apis/" + r.apiVersion
	if r.apiVersion == "v1" {
		group = "/api/v1"
	}
	if namespace == "" {
		return path.Join(group, r.plural)
	}
	return path.Join(group, "namespaces", namespace, r.plural)
}

// page is a part of a list.
type page struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Continue string `json:"continue"`
	} `json:"metadata"`
	Items []map[string]any `json:"items"`
}

// isListOf tells a list from whatever else a proxy may answer. Taken for an empty list, that could pass a check.
func (p *page) isListOf(kind string) bool {
	if p.Kind == "" || p.Kind == "List" {
		return p.Items != nil
	}
	return p.Kind == kind+"List"
}

func (c *Client) list(ctx context.Context, r resource, namespace string) (objects []json.RawMessage, err error) {
	tokens := map[string]bool{}
	request := c.rest.Get()
	for {
		var page page
		if err := c.get(ctx, request.AbsPath(r.path(namespace)).Param("limit", "500"), &page); err != nil {
			return nil, err
		}
		if !page.isListOf(r.kind) {
			return nil, fmt.Errorf("the answer is not a list of %s", r.plural)
		}
		for _, object := range page.Items {
			if object == nil {
				continue
			}
			data, err := c.keep(r, object)
			if err != nil {
				return nil, err
			}
			objects = append(objects, data)
		}
		token := page.Metadata.Continue
		if token == "" {
			return objects, nil
		}
		if tokens[token] {
			return nil, errors.New("the list would never end: the server repeats a continue token")
		}
		tokens[token] = true
		request = c.rest.Get().Param("continue", token)
	}
}

// ConfigMap returns a trimmed ConfigMap of kube-system, or nil if there is none of that name.
func (c *Client) ConfigMap(ctx context.Context, name string) (json.RawMessage, error) {
	var object map[string]any
	err := c.get(ctx, c.rest.Get().AbsPath(corePath(metav1.NamespaceSystem, "configmaps", name)), &object)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	kept := Trim(object)
	if object["kind"] != "ConfigMap" || kept == nil {
		return nil, errors.New("the answer is not that ConfigMap")
	}
	return json.Marshal(kept)
}

// keep returns what goes into a bundle of an object that the server sent.
func (c *Client) keep(r resource, object map[string]any) (json.RawMessage, error) {
	object["apiVersion"], object["kind"] = r.apiVersion, r.kind
	if r.kind == "Pod" {
		c.noteImages(object)
	}
	return json.Marshal(Trim(object))
}
