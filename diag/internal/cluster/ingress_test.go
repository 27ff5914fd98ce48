package cluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestAURLGoesByTheIngressPathType(t *testing.T) {
	route := func(path, pathType, service string) string {
		return fmt.Sprintf("{path: %s, pathType: %s, backend: {service: {name: %s, port: {number: 80}}}}", path, pathType, service)
	}
	paths := []string{
		route("/", "Prefix", "home"), route("/api", "Prefix", "api"), route("/api", "Exact", "index"),
		route("/img", "ImplementationSpecific", "images"),
	}
	c := newCluster(t, nil, `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop, namespace: shop},
		spec: {rules: [{host: shop.example, http: {paths: [`+strings.Join(paths, ", ")+`]}}]}}`)
	for path, want := range map[string]string{"": "home", "/api": "index", "/api/": "api", "/api/v1": "api", "/apiary": "home", "/imgs": "images"} {
		if got := c.RoutesFor("shop.example", 80, path)[0]; got.Service != want {
			t.Errorf("%q goes to %q, want %q", path, got.Service, want)
		}
	}
}
