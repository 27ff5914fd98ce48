package host_test

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
)

const objectsWithSecrets = `{"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": [
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w1", "labels": {"kind": "Pod", "items": "a,"},
	"annotations": {"flannel.alpha.coreos.com/backend-data": "{\"VNI\":1}", "note": "SECRET {"}},
	"spec": {"podCIDRs": ["10.0.0.0/24"], "taints": [{"key": "a", "value": "SECRET", "effect": "NoSchedule"}]},
	"status": {"conditions": [{"type": "Ready", "status": "True", "message": "SECRET"}], "images": [{"names": ["SECRET"]}]}},
{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop", "ownerReferences": [{"kind": "Service"}]},
	"spec": {"nodeName": "w1", "imagePullSecrets": [{"name": "SECRET"}], "containers": [
		{"name": "web", "image": "SECRET", "args": ["SECRET", "]"], "env": [{"name": "A", "value": "SECRET"}],
			"ports": [{"containerPort": 80}],
			"readinessProbe": {"httpGet": {"port": 80, "path": "/SECRET", "httpHeaders": [{"name": "A", "value": "SECRET"}]}},
			"lifecycle": {"preStop": {"exec": {"command": ["SECRET"]}}}},
		{"name": "second", "command": ["SECRET"], "ports": [], "resources": {}}]},
	"status": {"phase": "Running", "message": "SECRET", "conditions": [],
		"containerStatuses": [{"name": "web", "state": {"waiting": {"reason": "CrashLoopBackOff", "message": "SECRET"}}}]}},
{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": {"name": "web-1"}, "addressType": "IPv4",
	"endpoints": [{"addresses": ["10.0.0.5"], "conditions": {}}], "ports": [{"port": 80}]},
{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}], "selector": {"app": "web"}},
	"status": {"loadBalancer": {}, "conditions": [{"message": "SECRET"}]}},
{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"},
	"spec": {"tls": [{"hosts": ["a.example"], "secretName": "SECRET"}], "rules": [{"host": "a.example"}]}},
{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "web"}, "spec": {"podSelector": {}, "ingress": [{}]}}
]}`

func TestScriptKeepsWhatACollectionKeeps(t *testing.T) {
	if _, err := exec.LookPath("awk"); err != nil {
		t.Skip("the script needs awk")
	}
	var list map[string]any
	if err := json.Unmarshal([]byte(objectsWithSecrets), &list); err != nil {
		t.Fatal(err)
	}
	asKubectlPrints, _ := json.MarshalIndent(list, "", "    ") // it came from JSON
	var want []any
	for _, item := range list["items"].([]any) {
		want = append(want, kube.Trim(item.(map[string]any)))
	}

	_, fromTheList, _ := strings.Cut(host.Script(), "\nallowed=")
	definitions, _, _ := strings.Cut(fromTheList, "\n# API objects")
	trim := exec.CommandContext(t.Context(), "sh", "-c", "allowed="+definitions+"\ntrim")
	trim.Stdin = bytes.NewReader(asKubectlPrints)
	output, err := trim.CombinedOutput()
	var got struct{ Items []any }
	if err != nil || json.Unmarshal(output, &got) != nil || bytes.Contains(output, []byte("SECRET")) {
		t.Fatalf("%v\n%s", err, output)
	}
	if diff := cmp.Diff(want, got.Items); diff != "" {
		t.Error(diff)
	}
}
