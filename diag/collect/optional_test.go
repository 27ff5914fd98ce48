package collect

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func configMap(name, data string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q, "namespace": "kube-system"},
		"data": {%s}}`, name, data)
}

func TestOnlyWhatDecidesAVerdictIsKeptOfSettings(t *testing.T) {
	s := cluster(1)
	s.objects = map[string]any{
		"kube-system/configmaps/cilium-config": configMap("cilium-config", `"kube-proxy-replacement": "true", "kvstore-opt": "SECRET"`),
		"kube-system/configmaps/antrea-config": configMap("antrea-config",
			`"antrea-agent.conf": "token: SECRET\nantreaProxy:\n  proxyAll: true # SECRET\n", "other": "SECRET"`),
	}
	s.lists["ingressclasses"] = []any{`{"metadata": {"name": "nginx", "annotations": {"a": "SECRET",
		"ingressclass.kubernetes.io/is-default-class": "true"}},
		"spec": {"controller": "k8s.io/ingress-nginx", "parameters": {"name": "SECRET"}}}]`}
	s.lists["pods"] = []any{`{"metadata": {"name": "aws-node-a", "namespace": "kube-system", "creationTimestamp": "2026-01-02T03:04:05Z",
		"ownerReferences": [{"kind": "DaemonSet", "name": "SECRET"}], "annotations": {"kubernetes.io/config.mirror": "1", "a": "SECRET"}},
		"spec": {"hostNetwork": true, "containers": [
			{"name": "a", "command": ["SECRET", "--enable-network-policy=true", "SECRET"], "args": ["--enable-network-policy-SECRET"]},
			{"name": "b", "command": ["SECRET", "--enable-network-policy"], "args": ["false", "SECRET"]},
			{"name": "c", "args": ["--enable-network-policy", "--token=SECRET", "SECRET"]},
			{"name": "d", "args": ["--token", "SECRET"]},
			{"name": "e"}]}}]`}
	b, loaded := s.collect(t, Options{APIOnly: true})
	all := contents(t, b)
	if strings.Contains(all, "SECRET") || loaded.Objects.Listed["ConfigMap"] {
		t.Errorf("the bundle has a secret, or claims to have every ConfigMap:\n%s", all)
	}
	for _, want := range []string{
		`{"args":["--enable-network-policy=true"],"name":"a"},{"args":["--enable-network-policy","false"],"name":"b"},` +
			`{"args":["--enable-network-policy"],"name":"c"},{"args":["..."],"name":"d"},{"name":"e"}`,
		`"data":{"kube-proxy-replacement":"true"}`, `"data":{"antrea-agent.conf":"proxyAll: true\n"}`,
		`"ingressclass.kubernetes.io/is-default-class":"true"`, `"spec":{"controller":"k8s.io/ingress-nginx"}`,
		`"ownerReferences":[{"kind":"DaemonSet"}]`, `"creationTimestamp":"2026-01-02T03:04:05Z"`, `"kubernetes.io/config.mirror":"1"`,
	} {
		if !strings.Contains(all, want) {
			t.Errorf("the bundle lacks %s:\n%s", want, all)
		}
	}
}

func TestAnOlderRoleLosesOnlyThatKnowledge(t *testing.T) {
	for name, tc := range map[string]struct {
		agent, ingresses string
		want             []string
	}{
		"where it is of no use": {"kube-proxy-w0", "]", nil},
		"where it is": {"cilium-w0", `{"metadata": {"name": "web", "namespace": "shop"}}]`, []string{
			"going on without the objects of kind IngressClass and the ConfigMap kube-system/cilium-config; " +
				"the roles in docs/rbac/read.yaml allow reading them",
		}},
	} {
		s := cluster(1)
		s.lists["pods"] = []any{agentPod(tc.agent, "w0", "agent", "agent:1") + "]"}
		s.lists["ingresses"] = []any{tc.ingresses}
		s.lists["ingressclasses"] = []any{403}
		s.objects = map[string]any{}
		for _, name := range configMapNames() {
			s.objects["kube-system/configmaps/"+name] = 403
		}
		var said []string
		b, loaded := s.collect(t, Options{APIOnly: true, Warn: func(message string) { said = append(said, message) }})
		if diff := cmp.Diff(tc.want, said); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if len(b.Gaps()) > 0 || len(loaded.Problems) > 0 || loaded.Objects.Listed["IngressClass"] {
			t.Errorf("%s: gaps %q, problems %v, listed %v", name, b.Gaps(), loaded.Problems, loaded.Objects.Listed)
		}
	}
}

func TestTheRolesNameEveryConfigMap(t *testing.T) {
	want := "resourceNames: [" + strings.Join(configMapNames(), ", ") + "]"
	for _, name := range []string{"rbac/read.yaml", "ci/job.yaml"} {
		if roles, err := os.ReadFile("../../docs/" + name); err != nil || !strings.Contains(string(roles), want) {
			t.Errorf("docs/%s should have %s: %v", name, want, err)
		}
	}
}
