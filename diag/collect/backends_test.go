package collect

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheBackendsNodesAreReadHoweverTheyAreNamed(t *testing.T) {
	s := cluster(5)
	var services, slices []string
	for i, service := range []struct {
		name, kind string
		port       int
	}{{"web", "NodePort", 8080}, {"cart", "ClusterIP", 8080}, {"controller", "LoadBalancer", 443}, {"db", "ClusterIP", 5432}} {
		metadata := fmt.Sprintf(`"metadata": {"name": %q, "namespace": "shop", "labels": {"kubernetes.io/service-name": %[1]q}}`,
			service.name)
		spec := fmt.Sprintf(`"spec": {"type": %q, "ports": [{"port": %d}]}`, service.kind, service.port)
		services = append(services, "{"+metadata+", "+spec+"}")
		slices = append(slices, fmt.Sprintf(`{%s, "endpoints": [{"addresses": ["10.0.0.1"], "nodeName": "w%d"}]}`, metadata, i+1))
	}
	s.lists["services"] = []any{strings.Join(services, ",") + "]"}
	s.lists["endpointslices"] = []any{strings.Join(slices, ",") + "]"}
	s.lists["ingresses"] = []any{`{"metadata": {"name": "front", "namespace": "shop"},
		"spec": {"defaultBackend": {"service": {"name": "cart", "port": {"number": 8080}}}}}]`}
	options := s.start(t, Options{Nodes: []string{"w0"}})
	for _, tc := range []struct{ service, namespace, want string }{
		{"", "", "w0 w1 w2 w3"},
		{"", "other", "w0"},
		{"web", "", "w0 w1"},
		{"shop/web", "other", "w0 w1"},
		{"svc/web", "", "w0 w1"},
		{"service/db", "shop", "w0 w4"},
		{"svc/web", "other", "w0"},
		{"cart", "", "w0 w2 w3"},
		{"ingress/front", "", "w0 w2 w3"},
		{"ing/front", "shop", "w0 w2 w3"},
		{"ing/web", "", "w0"},
	} {
		options.Services, options.Namespace = strings.Fields(tc.service), tc.namespace
		b, err := Cluster(t.Context(), options)
		if err != nil {
			t.Fatal(err)
		}
		b.Close()
		var read []string
		for _, n := range b.manifest.Nodes {
			read = append(read, n.Name)
		}
		if got := strings.Join(read, " "); got != tc.want {
			t.Errorf("%+v: read %s", tc, got)
		}
	}
}
