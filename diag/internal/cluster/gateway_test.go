package cluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestAURLGoesByListenerHostAndMatch(t *testing.T) {
	object := func(kind, name, spec string) string {
		return fmt.Sprintf("{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: %s, namespace: shop}, spec: {%s}}",
			kind, name, spec)
	}
	c := newCluster(t, nil,
		object("Gateway", "edge", `listeners: [{name: plain, port: 80, protocol: HTTP},
			{name: tls, port: 443, protocol: HTTPS, hostname: "*.example"}, {name: db, port: 5432, protocol: TCP}]`),
		object("HTTPRoute", "redirect", `parentRefs: [{name: edge, sectionName: plain}], hostnames: [shop.example], rules: [{}]`),
		object("HTTPRoute", "any", `parentRefs: [{name: edge, port: 443}], rules: [{backendRefs: [{name: fallback}]}]`),
		object("HTTPRoute", "shop", `parentRefs: [{name: edge, sectionName: tls}], hostnames: [shop.example, shop.test], rules: [
			{matches: [{headers: [{name: canary}]}], backendRefs: [{name: canary}]},
			{backendRefs: [{name: blue, weight: 3}, {name: green}, {name: old, weight: 0}]},
			{matches: [{path: {value: /api}}], backendRefs: [{name: api}]},
			{matches: [{path: {type: RegularExpression, value: "/v[0-9]+"}}], backendRefs: [{name: versioned}]}]`),
		object("HTTPRoute", "mesh", `parentRefs: [{kind: Service, group: "", name: edge}], rules: [{backendRefs: [{name: mesh}]}]`),
		object("GRPCRoute", "rpc", `parentRefs: [{name: edge}], hostnames: [rpc.example],
			rules: [{matches: [{method: {service: a.B}}], backendRefs: [{name: rpc}]}]`),
		object("TCPRoute", "db", `parentRefs: [{name: edge}], rules: [{backendRefs: [{name: db}]}]`),
	)
	for _, test := range []struct {
		host       string
		port       uint16
		path, want string
	}{
		{"shop.example", 80, "/", "×0"},
		{"shop.example", 443, "/apiary", "blue×3 green×1"},
		{"shop.example", 443, "/api/v1", "api×1"},
		{"shop.example", 443, "/v12", "versioned×1"},
		{"a.b.example", 443, "", "fallback×1"},
		{"rpc.example", 443, "", "rpc×1"},
		{"shop.test", 443, "", ""},
		{"", 5432, "", "db×1"},
		{"", 80, "", ""},
	} {
		var got []string
		for _, route := range c.RoutesFor(test.host, test.port, test.path) {
			got = append(got, fmt.Sprintf("%s×%d", route.Service, route.Weight))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
