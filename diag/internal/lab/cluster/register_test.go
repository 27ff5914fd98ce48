//go:build lab && linux

package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// startAPIServer starts one with an empty etcd, until the benchmark is over. It
// logs the requests of the user "exec" in auditLog.
func startAPIServer(b *testing.B) {
	cmd := command("", "sh", "-ec", ". "+script("api-server.sh")+"; wait", "sh",
		"--audit-policy-file", script("audit.yaml"), "--audit-log-path", auditLog, "--audit-log-maxsize", "10000")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID} // its children end with it
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait() // it reports the kill
		must(b, "", "rm -r etcd tokens.csv *.kubeconfig "+auditLog)
	})
	eventually(b, "", "test -e tenant.kubeconfig; kubectl get --raw /readyz")
	eventually(b, "", `kubectl apply -f "$REPOSITORY/docs/rbac"`)
}

type object = map[string]any

// register creates the objects of a List, their namespaces, and a kube-proxy pod for each Node.
func register(b *testing.B, list []byte) {
	var objects unstructured.UnstructuredList
	if err := json.Unmarshal(list, &objects); err != nil {
		b.Fatal(err)
	}
	var namespaces []unstructured.Unstructured
	seen := map[string]bool{"": true}
	for _, o := range objects.Items {
		if name := o.GetNamespace(); !seen[name] {
			seen[name] = true
			namespace := object{"apiVersion": "v1", "kind": "Namespace", "metadata": object{"name": name}}
			namespaces = append(namespaces, unstructured.Unstructured{Object: namespace})
		}
		if o.GetKind() == "Node" {
			objects.Items = append(objects.Items, proxyPod(o.GetName()))
		}
	}
	client := adminClient(b)
	for _, batch := range [][]unstructured.Unstructured{namespaces, objects.Items} {
		var workers errgroup.Group
		workers.SetLimit(8)
		for _, o := range batch {
			workers.Go(func() error { return create(b, client, o) })
		}
		if err := workers.Wait(); err != nil {
			b.Fatal(err)
		}
	}
}

func proxyPod(node string) unstructured.Unstructured {
	return unstructured.Unstructured{Object: object{
		"apiVersion": "v1", "kind": "Pod", "metadata": object{"name": "kube-proxy-" + node, "namespace": "kube-system"},
		"spec": object{
			"nodeName": node, "hostNetwork": true, "containers": []object{{"name": "kube-proxy", "image": "lab.test/proxy:1"}},
		},
		"status": object{"phase": "Running", "conditions": []object{{"type": "Ready", "status": "True"}}},
	}}
}

func adminClient(b *testing.B) *rest.RESTClient {
	config, err := clientcmd.BuildConfigFromFlags("", work+"/admin.kubeconfig")
	if err != nil {
		b.Fatal(err)
	}
	config.QPS = -1
	config.NegotiatedSerializer = serializer.NewCodecFactory(runtime.NewScheme()).WithoutConversion()
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		b.Fatal(err)
	}
	return client
}

// create also sets a pod's status, which the API server drops from a new one.
func create(b *testing.B, client *rest.RESTClient, o unstructured.Unstructured) error {
	url := "/apis/" + o.GetAPIVersion()
	if o.GetAPIVersion() == "v1" {
		url = "/api/v1"
	}
	if o.GetNamespace() != "" {
		url = path.Join(url, "namespaces", o.GetNamespace())
	}
	url = path.Join(url, strings.ToLower(o.GetKind())+"s")
	data, err := json.Marshal(o.Object)
	if err != nil {
		return err
	}
	send := func(method, url string) error {
		answer, err := client.Verb(method).AbsPath(url).SetHeader("Content-Type", "application/json").Body(data).DoRaw(b.Context())
		if err != nil {
			return fmt.Errorf("%s %s: %w\n%s", method, url, err, answer)
		}
		return nil
	}
	if err := send(http.MethodPost, url); err != nil || o.GetKind() != "Pod" {
		return err
	}
	return send(http.MethodPut, path.Join(url, o.GetName(), "status"))
}
