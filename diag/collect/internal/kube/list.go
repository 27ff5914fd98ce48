package kube

import (
	"context"
	"encoding/json"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Kind is a kind of object that bears on traffic.
type Kind struct {
	Name string
	// Changes says that a rollout changes it, so that it is listed twice.
	Changes       bool
	ClusterScoped bool
	// resources are where it is served, the newest first.
	resources []resource
}

type resource struct{ apiVersion, plural, kind string }

// Kinds are all that is listed.
var Kinds = []Kind{
	{Name: "Node", ClusterScoped: true, resources: []resource{{"v1", "nodes", "Node"}}},
	{Name: "Namespace", ClusterScoped: true, resources: []resource{{"v1", "namespaces", "Namespace"}}},
	{Name: "Service", Changes: true, resources: []resource{{"v1", "services", "Service"}}},
	{Name: "EndpointSlice", Changes: true, resources: []resource{{"discovery.k8s.io/v1", "endpointslices", "EndpointSlice"}, {"v1", "endpoints", "Endpoints"}}},
	{Name: "Pod", Changes: true, resources: []resource{{"v1", "pods", "Pod"}}},
	{Name: "Ingress", resources: []resource{{"networking.k8s.io/v1", "ingresses", "Ingress"}, {"networking.k8s.io/v1beta1", "ingresses", "Ingress"}}},
	{Name: "NetworkPolicy", resources: []resource{{"networking.k8s.io/v1", "networkpolicies", "NetworkPolicy"}}},
	{Name: "Deployment", resources: []resource{{"apps/v1", "deployments", "Deployment"}}},
	{Name: "StatefulSet", resources: []resource{{"apps/v1", "statefulsets", "StatefulSet"}}},
}

// List returns the trimmed objects of a kind in a namespace, or in all.
func (c *Client) List(ctx context.Context, kind Kind, namespace string) (objects []json.RawMessage, err error) {
	for _, r := range kind.resources {
		objects, other := c.list(ctx, r, namespace)
		if apierrors.IsResourceExpired(other) { // the pages took too long
			objects, other = c.list(ctx, r, namespace)
		}
		if other == nil {
			return objects, nil
		}
		if err == nil || apierrors.IsNotFound(err) {
			err = other
		}
		if !apierrors.IsNotFound(other) && !apierrors.IsForbidden(other) {
			break
		}
	}
	return nil, err
}

func (c *Client) list(ctx context.Context, r resource, namespace string) (objects []json.RawMessage, err error) {
	url := "/apis/" + r.apiVersion
	if r.apiVersion == "v1" {
		url = "/api/v1"
	}
	if namespace != "" {
		url = path.Join(url, "namespaces", namespace)
	}
	for next := ""; ; {
		var page struct {
			Metadata struct {
				Continue string `json:"continue"`
			} `json:"metadata"`
			Items []map[string]any `json:"items"`
		}
		request := c.rest.Get().AbsPath(url, r.plural).Param("limit", "500")
		if next != "" {
			request.Param("continue", next)
		}
		if err := c.do(ctx, request, nil, &page); err != nil {
			return nil, err
		}
		for _, object := range page.Items {
			if object == nil {
				continue
			}
			object["apiVersion"], object["kind"] = r.apiVersion, r.kind
			data, err := json.Marshal(Trim(object))
			if err != nil {
				return nil, err
			}
			objects = append(objects, data)
		}
		if next = page.Metadata.Continue; next == "" {
			return objects, nil
		}
	}
}
