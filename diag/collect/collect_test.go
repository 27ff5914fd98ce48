package collect

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

const oneNode = `{"metadata": {"name": "w1"}}]`

func slice(service, address string) string {
	return fmt.Sprintf(`{"metadata": {"name": "%s-%s", "namespace": "shop", "labels": {"kubernetes.io/service-name": %[1]q}},
		"addressType": "IPv4", "endpoints": [{"addresses": [%[2]q]}]}`, service, address)
}

func TestRolloutIsMarkedAsChanging(t *testing.T) {
	_, s := api{"nodes": {oneNode}, "endpointslices": {
		slice("cart", "10.0.0.1") + "," + slice("web", "10.0.0.2") + "]",
		slice("cart", "10.0.0.1") + "," + slice("web", "10.0.0.3") + "]",
	}}.collect(t, Options{})
	if diff := cmp.Diff(map[string]bool{"shop/web": true}, s.Objects.Changing); diff != "" {
		t.Error(diff)
	}
	if got := s.Objects.EndpointSlices; len(got) != 2 || got[1].Endpoints[0].Addresses[0] != "10.0.0.3" {
		t.Errorf("the slices are not those of the later listing: %v", got)
	}
}

func TestGapsAreStated(t *testing.T) {
	b, s := api{
		"nodes":           {`{"metadata": {"name": "w0"}}], "metadata": {"continue": "2"}`},
		"nodes2":          {410, oneNode},
		"networkpolicies": {403},
		"endpointslices":  {404},
		"endpoints": {`{"metadata": {"name": "web", "namespace": "shop"},
			"subsets": [{"addresses": [{"ip": "10.0.0.2"}], "ports": [{"port": 80}]}]}]`},
		"pods": {"]", 400},
	}.collect(t, Options{Via: Exec})
	want := []string{
		"the collection is partial: objects of kind Pod could not be listed after the nodes were read: no pods",
		"objects of kind NetworkPolicy could not be listed: " + forbidden,
		"w0 and w1 could not be read: " + errNoAgent.Error(),
	}
	if diff := cmp.Diff(want, b.Gaps()); diff != "" {
		t.Error(diff)
	}
	o := s.Objects
	if len(o.Nodes) != 2 || len(o.EndpointSlices) != 1 || o.Listed["NetworkPolicy"] || !o.Listed["Ingress"] || len(s.Problems) != 2 {
		t.Errorf("%d nodes, %d slices, listed %v, problems %v", len(o.Nodes), len(o.EndpointSlices), o.Listed, s.Problems)
	}
	if n := s.Nodes[1]; n.Whole || n.Failed["iptables-nft-save.txt"] != errNoAgent.Error() {
		t.Errorf("the unread node is %+v", n)
	}
}

func TestRightsInOneNamespace(t *testing.T) {
	const pod = `{"metadata": {"name": "web-1", "namespace": "acme"}, "spec": {"nodeName": "w1"}}]`
	for name, o := range map[string]Options{
		"-n acme":  {Namespace: "acme", Services: []string{"svc/web"}},
		"acme/web": {Services: []string{"svc/other", "acme/web"}},
		"a client": {Pods: []string{"acme/web-1"}},
	} {
		lists := api{"nodes": {403}, "namespaces": {403}, "endpoints": {403}, "ingressclasses": {403}}
		for resource := range strings.FieldsSeq("services endpointslices pods ingresses networkpolicies deployments statefulsets") {
			lists[resource] = []any{403}
			lists["acme/"+resource] = []any{"]"}
		}
		lists["acme/pods"] = []any{pod}
		o.Via = Exec
		o.Warn = func(message string) { t.Errorf("%s: %s", name, message) }
		b, _ := lists.collect(t, o)
		want := []string{
			"objects of kind Node and Namespace could not be listed: " + forbidden,
			"objects of kind Service, EndpointSlice, Pod, Ingress, NetworkPolicy, Deployment and StatefulSet " +
				"could be listed only in namespace acme: " + forbidden,
			"w1 could not be read: " + errAgentsHidden.Error(),
		}
		if diff := cmp.Diff(want, b.Gaps()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestOnlyTheKindAndPortOfAReadinessProbeAreKept(t *testing.T) {
	var containers []string
	for _, probe := range []string{
		`"httpGet": {"port": "web", "path": "/SECRET", "httpHeaders": [{"name": "SECRET", "value": "SECRET"}]}, "periodSeconds": 5`,
		`"tcpSocket": {"port": 81}`,
		`"grpc": {"port": 82, "service": "SECRET"}`,
		`"exec": {"command": ["SECRET"]}`,
		`"httpGet": {"port": 83, "host": "SECRET"}`,
	} {
		containers = append(containers, `{"name": "c", "readinessProbe": {`+probe+`}}`)
	}
	pod := `{"metadata": {"name": "web", "namespace": "shop"}, "spec": {"containers": [` + strings.Join(containers, ",") + `]}}]`
	b, _ := api{"pods": {pod}}.collect(t, Options{APIOnly: true})
	const want = `[{"name":"c","readinessProbe":{"httpGet":{"port":"web"}}},{"name":"c","readinessProbe":{"tcpSocket":{"port":81}}},` +
		`{"name":"c","readinessProbe":{"grpc":{"port":82}}},{"name":"c"},{"name":"c"}]`
	if all := contents(t, b); !strings.Contains(all, want) {
		t.Errorf("the bundle lacks %s:\n%s", want, all)
	}
}

func TestOnlyAllowedFieldsAreKept(t *testing.T) {
	const spec = `{"nodeName": "w1", "volumes": [{"name": "SECRET"}], "containers": [{"name": "web", "ports": [{"containerPort": 80}],
		"image": "SECRET", "command": ["SECRET"], "args": ["SECRET"], "env": [{"value": "SECRET"}]}]}`
	const metadata = `"metadata": {"name": "web", "namespace": "shop", "labels": {"app": "web"}, "annotations": {"a": "SECRET"}}`
	b, s := api{
		"pods":        {`{` + metadata + `, "spec": ` + spec + `, "status": {"message": "SECRET"}}]`},
		"deployments": {`{` + metadata + `, "spec": {"replicas": 0, "template": {` + metadata + `, "spec": ` + spec + `}}}]`},
	}.collect(t, Options{APIOnly: true})
	if all := contents(t, b); strings.Contains(all, "SECRET") {
		t.Errorf("the bundle has a secret:\n%s", all)
	}
	w := s.Objects.Workloads[0]
	ports := s.Objects.Pods[0].Spec.Containers[0].Ports
	if *w.Spec.Replicas != 0 || w.Spec.Template.Labels["app"] != "web" || ports[0].ContainerPort != 80 {
		t.Errorf("something that is needed is lost:\n%s", contents(t, b))
	}
}

func TestTheAnnotationsThatTheAnalysisReadsAreKept(t *testing.T) {
	want := map[string]string{"flannel.alpha.coreos.com/backend-data": `{"VtepMAC":"02:00:00:00:00:01"}`}
	for _, key := range platform.NodeAnnotations() {
		want[key] = "kept"
	}
	sent := maps.Clone(want)
	sent["other"] = "SECRET"
	annotations, _ := json.Marshal(sent) // strings always do
	nodes := `{"metadata": {"name": "w1", "annotations": ` + string(annotations) + `}}]`
	_, s := api{"nodes": {nodes}}.collect(t, Options{APIOnly: true})
	if diff := cmp.Diff(want, s.Objects.Nodes[0].Annotations); diff != "" {
		t.Error(diff)
	}
}

// contents returns all of a bundle's names and texts.
func contents(t *testing.T, b *Bundle) string {
	var all strings.Builder
	if err := eachFile(b.folder.FS(), func(name string) error {
		data, err := fs.ReadFile(b.folder.FS(), name)
		fmt.Fprintf(&all, "%s\n%s\n", name, data)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return all.String()
}

func TestNoKubeconfig(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBERNETES_MASTER", "")
	if _, err := Cluster(t.Context(), Options{}); !errors.Is(err, ErrNoCluster) {
		t.Errorf("got %v", err)
	}
}

func TestDocsListEveryCommand(t *testing.T) {
	doc, err := os.ReadFile("../../docs/collect.md")
	if err != nil {
		t.Fatal(err)
	}
	want := slices.Concat([]string{"```sh"}, host.Commands(), []string{"```"})
	if block := strings.Join(want, "\n"); !strings.Contains(string(doc), block) {
		t.Errorf("docs/collect.md should have:\n%s", block)
	}
}
