package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
)

func TestEveryIngressControllerCallsASharedBackend(t *testing.T) {
	objects := []string{`{"kind": "Service", "apiVersion": "v1", "metadata": {"name": "web", "namespace": "shop"},
		"spec": {"clusterIP": "10.96.0.5", "ports": [{"port": 80}]}}`}
	for i, name := range []string{"a", "b"} {
		objects = append(objects, strings.NewReplacer("NAME", name, "NUMBER", fmt.Sprint(i+1)).Replace(`
			{"kind": "Node", "apiVersion": "v1", "metadata": {"name": "NAME"},
				"status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.NUMBER"}]}},
			{"kind": "Pod", "apiVersion": "v1", "metadata": {"name": "edge-NAME", "namespace": "shop"},
				"spec": {"nodeName": "NAME", "containers": [{"ports": [{"containerPort": 80, "hostPort": 80}]}]},
				"status": {"podIP": "10.244.NUMBER.7"}},
			{"kind": "Ingress", "apiVersion": "networking.k8s.io/v1", "metadata": {"name": "NAME", "namespace": "shop"},
				"spec": {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}},
				"status": {"loadBalancer": {"ingress": [{"ip": "10.0.0.NUMBER"}]}}}`))
	}
	list := `{"kind": "List", "apiVersion": "v1", "items": [` + strings.Join(objects, ",") + `]}`
	saved, err := snapshot.Load(t.Context(), snapshot.Input{Path: "cluster.json", Reader: strings.NewReader(list)})
	if err != nil {
		t.Fatal(err)
	}
	c, err := cluster.New(saved, 0)
	if err != nil {
		t.Fatal(err)
	}
	p, err := New(c, Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(p.Targets[0].controllers); got != "[shop/edge-a shop/edge-b]" {
		t.Errorf("shop/web is called by %s", got)
	}
}
