package collect

import (
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

const webhookToShop = `{"metadata": {"name": "policy"}, "webhooks": [{"clientConfig": {"url": "https://SECRET"}},
	{"name": "SECRET", "clientConfig": {"caBundle": "SECRET", "service": {"namespace": "shop", "name": "hook", "path": "/SECRET"}}}]}]`

func TestRoutesAndWebhooksAreKeptWithoutSecretsAndSurviveMasking(t *testing.T) {
	s := cluster(1)
	s.lists["gateways"] = []any{`{"metadata": {"name": "edge", "namespace": "shop"}, "spec": {"listeners": [
		{"name": "tls", "port": 443, "protocol": "HTTPS", "tls": {"certificateRefs": [{"name": "SECRET"}]}}]}}]`}
	s.lists["httproutes"] = []any{`{"metadata": {"name": "web", "namespace": "shop"}, "spec": {"parentRefs": [{"name": "edge"}], "rules": [{
		"matches": [{"headers": [{"name": "SECRET", "value": "SECRET"}]}], "filters": [{"type": "SECRET"}],
		"backendRefs": [{"name": "cart", "port": 80, "filters": [{"type": "SECRET"}]}]}]}}]`}
	s.lists["tcproutes"] = []any{404}
	s.lists["validatingwebhookconfigurations"] = []any{webhookToShop}
	s.lists["apiservices"] = []any{`{"metadata": {"name": "v1.metrics"}, "spec": {"caBundle": "SECRET"}}]`}
	b, loaded := s.collect(t, Options{APIOnly: true, Warn: func(message string) { t.Error(message) }})
	o := loaded.Objects
	if all := contents(t, b); strings.Contains(all, "SECRET") || len(b.Gaps()) > 0 {
		t.Errorf("gaps %q in:\n%s", b.Gaps(), all)
	}
	if len(o.Gateways) != 1 || len(o.Registrations) != 2 || !o.Routes[0].Spec.Rules[0].Matches[0].NeedsMore() {
		t.Errorf("something is lost:\n%s", contents(t, b))
	}
	if err := b.Mask(t.Context()); err != nil {
		t.Fatal(err)
	}
	if found := outline(check(t, b.Input())); !strings.Contains(strings.Join(found, "\n"), "no-endpoints") {
		t.Errorf("the route's missing Service is not among %q", found)
	}
}

func TestForbiddenKindsAreMentionedOnlyWhereTheyMatter(t *testing.T) {
	for labels, wantWarning := range map[string]bool{"": false, `"gateway.networking.k8s.io/gateway-name": "edge"`: true} {
		s := cluster(1)
		s.lists["pods"] = []any{`{"metadata": {"name": "edge", "namespace": "shop", "labels": {` + labels + `}}}]`}
		for _, resource := range []string{"gateways", "httproutes", "mutatingwebhookconfigurations"} {
			s.lists[resource] = []any{403}
		}
		said := ""
		b, _ := s.collect(t, Options{APIOnly: true, Warn: func(message string) { said += message }})
		if strings.Contains(said, "Gateway and HTTPRoute") != wantWarning || strings.Contains(said, "Webhook") || len(b.Gaps()) > 0 {
			t.Errorf("with labels %q: warned %q, gaps %q", labels, said, b.Gaps())
		}
		snapshot, err := diag.Load(t.Context(), b.Input())
		if err != nil {
			t.Fatal(err)
		}
		for scope, want := range map[string]bool{"exposed": false, "cluster": true} {
			result, err := diag.Check(t.Context(), snapshot, diag.CheckOptions{Scope: scope})
			if err != nil {
				t.Fatal(err)
			}
			last := len(result.Unseen) - 1
			if got := last >= 0 && strings.Contains(result.Unseen[last].What, "webhooks"); got != want {
				t.Errorf("--scope %s has not seen %v", scope, result.Unseen)
			}
		}
	}
}

func TestAWideScopeReadsTheNodesOfDNSAndWebhooks(t *testing.T) {
	s := cluster(4)
	slice := func(namespace, service, node string) string {
		return `{"metadata": {"name": "a", "namespace": "` + namespace + `", "labels": {"kubernetes.io/service-name": "` + service + `"}},
			"endpoints": [{"addresses": ["10.0.0.1"], "nodeName": "` + node + `"}]}`
	}
	s.lists["services"] = []any{`{"metadata": {"name": "kube-dns", "namespace": "kube-system"}}]`}
	s.lists["endpointslices"] = []any{slice("kube-system", "kube-dns", "w1") + "," + slice("shop", "hook", "w2") + "]"}
	s.lists["validatingwebhookconfigurations"] = []any{webhookToShop}
	for scope, want := range map[string]string{"": "w0", "cluster": "w0 w1 w2"} {
		b, _ := s.collect(t, Options{Nodes: []string{"w0"}, Scope: scope})
		var read []string
		for _, n := range b.manifest.Nodes {
			read = append(read, n.Name)
		}
		if got := strings.Join(read, " "); got != want {
			t.Errorf("--scope %q read %s", scope, got)
		}
	}
}
