package cluster

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/fstest"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// twoNodes has the Service shop/web, with a pod on node a.
const twoNodes = `
{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {podCIDR: 10.244.0.0/24},
  status: {addresses: [{type: InternalIP, address: 10.0.0.1}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: b}, spec: {podCIDR: 10.244.1.0/24},
  status: {addresses: [{type: InternalIP, address: 10.0.0.2}, {type: ExternalIP, address: 203.0.113.2}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, uid: "1"},
  spec: {type: NodePort, clusterIP: 10.96.0.5, selector: {app: web}, ports: [{port: 80, targetPort: 8080, nodePort: 30080}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web-0, namespace: shop, labels: {app: web}}, spec: {nodeName: a},
  status: {phase: Running, podIP: 10.244.0.7, conditions: [{type: Ready, status: "True"}]}}
`

// newCluster makes a cluster of twoNodes and more objects, with dumps by their path.
func newCluster(t *testing.T, dumps map[string]string, more ...string) *Cluster {
	t.Helper()
	var items []any
	for _, text := range append(strings.Split(twoNodes, "---"), more...) {
		var item any
		if err := yaml.Unmarshal([]byte(text), &item); err != nil {
			t.Fatal(err)
		}
		items = append(items, item)
	}
	list, _ := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
	files := fstest.MapFS{"cluster.json": {Data: list}}
	for name, text := range dumps {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	saved, err := snapshot.Load(t.Context(), snapshot.Input{Path: "test", FS: files})
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(saved, 0)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func agentOnA(name string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {name: ` + name + `, namespace: kube-system},
		spec: {nodeName: a, hostNetwork: true}, status: {phase: Running, podIP: 10.0.0.1}}`
}

func TestEachAddressHasItsFrontend(t *testing.T) {
	c := newCluster(t, nil)
	for to, want := range map[string]FrontendKind{
		"10.0.0.2:30080": NodePort, "10.96.0.5:80": ClusterIP, "10.244.0.7:8080": PodPort,
		"10.0.0.2:80": NoFrontend, "10.96.0.5:30080": NoFrontend,
	} {
		if got := c.FrontendAt(nil, netip.MustParseAddrPort(to), packet.TCP).Kind; got != want {
			t.Errorf("%s is %q, want %q", to, got, want)
		}
	}
}

func TestEndpointsAreSelectedWhereNoSliceIsShown(t *testing.T) {
	c := newCluster(t, nil)
	endpoints := c.Service("shop", "web").Ports[0].Endpoints
	if len(endpoints) != 1 || endpoints[0].Addr.String() != "10.244.0.7:8080" || endpoints[0].Node != c.Node("a") {
		t.Errorf("got %+v", endpoints)
	}
}

func TestASecondAddressOfANodeIsTakenForANATedOne(t *testing.T) {
	b := newCluster(t, nil).Node("b")
	if got := fmt.Sprint(b.Addrs, b.Public); got != "[10.0.0.2] [203.0.113.2]" {
		t.Errorf("got %s", got)
	}
}

func TestANodeWithoutDumpsGetsGeneratedRules(t *testing.T) {
	c := newCluster(t, nil)
	s := c.State(c.Node("a"))
	if s.RuleGaps[0] != FilterUnknown|NATUnknown || len(s.Mappings()) != 0 || len(s.Host.Mappings()) == 0 {
		t.Errorf("gaps %b, %d own mappings and %d in all", s.RuleGaps[0], len(s.Mappings()), len(s.Host.Mappings()))
	}
}

func TestCanalOfRKE2IsRecognised(t *testing.T) {
	c := newCluster(t, nil, agentOnA("rke2-canal-4hq9d"))
	if c.PolicyEngine() == nil {
		t.Error("it enforces no policy")
	}
	if link := c.Pod("shop/web-0").Link; !strings.HasPrefix(link, "cali") || c.Host(c.Node("a")).Link("flannel.1") == nil {
		t.Errorf("the pod is behind %s; want Calico's links and flannel's tunnel", link)
	}
}

func TestCiliumsEnvoyIsNotItsAgent(t *testing.T) {
	c := newCluster(t, nil, agentOnA("cilium-envoy-b2c4d"), agentOnA("cilium-w4tq8"))
	if got := c.State(c.Node("a")).Dataplane.Agent.Name; got != "cilium-w4tq8" {
		t.Errorf("the agent is %s", got)
	}
}

func TestOtherObjectsKeepEditedHostsAndMarkChangedPolicies(t *testing.T) {
	c := newCluster(t, map[string]string{"nodes/a/iptables-nft-save.txt": "*filter\n:FORWARD ACCEPT [0:0]\nCOMMIT\n"})
	a := c.Node("a")
	host, err := c.State(a).Own.Apply([]string{"iptables-nft", "-N", "TYPED"})
	if err != nil {
		t.Fatal(err)
	}
	if c, err = c.WithHost(a, host); err != nil {
		t.Fatal(err)
	}
	objects := *c.Objects
	objects.NetworkPolicies = []*networkingv1.NetworkPolicy{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "deny"}}}
	edited, err := c.WithBoot(a, map[string]string{"units.txt": "x"}).WithObjects(&objects)
	if err != nil {
		t.Fatal(err)
	}
	state := edited.State(edited.Node("a"))
	if typed := state.Own.Chains(func(p packet.Place) bool { return p.Chain == "TYPED" }); len(typed) != 1 || state.Boot["units.txt"] != "x" {
		t.Errorf("the node lost an edit: %d chains, boot files %v", len(typed), state.Boot)
	}
	if !edited.Pod("shop/web-0").PolicyChanged || c.Pod("shop/web-0").PolicyChanged {
		t.Error("only the new model's pod should have a changed policy")
	}
}
