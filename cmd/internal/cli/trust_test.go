package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"testing"
)

// oneNodeAPI serves on loopback a cluster of one node, with a Service at node port 30080.
// It returns the flags that lead there.
func oneNodeAPI(t *testing.T) string {
	items := map[string]string{
		"nodes": `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "solo"}, "spec": {"podCIDR": "10.244.0.0/24"},
			"status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.5"}], "conditions": [{"type": "Ready", "status": "True"}]}}`,
		"services": `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "default"},
			"spec": {"type": "NodePort", "clusterIP": "10.96.0.20", "selector": {"app": "web"},
			"ports": [{"port": 80, "nodePort": 30080}]}}`,
		"pods": `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "default", "labels": {"app": "web"}},
			"spec": {"nodeName": "solo", "containers": [{"name": "web"}]},
			"status": {"phase": "Running", "podIP": "10.244.0.2", "conditions": [{"type": "Ready", "status": "True"}]}}`,
		"endpointslices": `{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
			"metadata": {"name": "web", "namespace": "default", "labels": {"kubernetes.io/service-name": "web"}},
			"ports": [{"port": 80}], "endpoints": [{"addresses": ["10.244.0.2"], "nodeName": "solo"}]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if strings.Contains(r.URL.Path, "/configmaps/") {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		fmt.Fprintf(w, `{"items": [%s]}`, items[path.Base(r.URL.Path)])
	}))
	t.Cleanup(server.Close)
	return " --kubeconfig " + os.DevNull + " --server " + server.URL + " "
}

func TestTrustProbesLetsRealConnectionsDecide(t *testing.T) {
	// The kernel completes handshakes for a listener that accepts none.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	// A Node's loopback address does not count, so the listener stands in for whatever is dialled.
	dial := dialProbe
	defer func() { dialProbe = dial }()
	dialProbe = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != "10.0.0.5:30080" {
			t.Errorf("%s is dialled", address)
		}
		return dial(ctx, network, listener.Addr().String())
	}
	check := "check --api-only" + oneNodeAPI(t)
	expect := func(flag string, wantStatus int, phrase string) {
		t.Helper()
		stdout, stderr, status := run(t.Context(), nil, strings.Fields(check+flag)...)
		if status != wantStatus || !strings.Contains(stdout, phrase) {
			t.Errorf("%s: status %d, want %d and %q\n%s%s", flag, status, wantStatus, phrase, stderr, stdout)
		}
	}
	expect("--probe", 3, "Not everything could be decided")
	expect("--trust-probes", 0, "A pass that rests on real connections")
	listener.Close()
	expect("--trust-probes", 1, "outside-the-nodes")
}
