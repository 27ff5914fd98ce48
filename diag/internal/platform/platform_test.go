package platform

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

func TestAgentsAreToldFromTheirNamesakes(t *testing.T) {
	for pod, want := range map[string]string{
		"kube-proxy-x7k2p":                   "kube-proxy",
		"kube-proxy-worker-1":                "kube-proxy",
		"rke2-canal-4hq9d":                   "Canal",
		"canal-4hq9d":                        "Canal",
		"kube-flannel-ds-amd64-b2c4d":        "flannel",
		"cilium-w4tq8":                       "Cilium",
		"anetd-w4tq8":                        "Cilium",
		"aws-node-hmmjh":                     "VPC CNI",
		"cilium-envoy-w4tq8":                 "",
		"cilium-operator-6b9d7c5f48-h2x9l":   "",
		"aws-node-termination-handler-hmmjh": "",
		"canalyzer-0":                        "",
	} {
		got := ""
		for _, c := range Select(func(c *Component) bool { return c.IsAgent(pod) }) {
			got += c.Name
		}
		if got != want {
			t.Errorf("%s is the agent of %q, want %q", pod, got, want)
		}
	}
}

func TestKubeProxyIsTheBestPodToReadANodeIn(t *testing.T) {
	proxy, calico, other := AgentRank("kube-proxy-a"), AgentRank("calico-node-a"), AgentRank("web-0")
	if proxy != 0 || calico <= proxy || other != -1 {
		t.Errorf("ranks %d, %d and %d", proxy, calico, other)
	}
}

func TestTheLongestPrefixOwnsAChain(t *testing.T) {
	for _, c := range []struct {
		table, chain string
		want         *Component
	}{
		{"nat", "KUBE-SVC-ABC", KubeProxy},
		{"nat", "KUBE-HOSTPORTS", Portmap},
		{"filter", "KUBE-POD-FW-ABC", NetworkPolicy},
		{"filter", "cali-FORWARD", Calico},
		{"filter", "cali-tw-cali1234", NetworkPolicy},
		{"calico", "filter-cali-tw-cali1234", NetworkPolicy},
		{"firewalld", "filter_INPUT", Firewalld},
		{"filter", "DOCKER-USER", Docker},
		{"filter", "FORWARD", nil},
		{"calico", "", nil},
	} {
		if got := OwnerOfChain(packet.Place{Table: c.table, Chain: c.chain}); got != c.want {
			t.Errorf("%s %s belongs to %q, want %q", c.table, c.chain, got, c.want)
		}
	}
}

func TestTheLongestPrefixGivesALinksKind(t *testing.T) {
	for name, want := range map[string]string{
		"flannel.1": "vxlan", "flannel-wg": "wireguard", "tunl0": "ipip", "tun0": "tun",
		"cilium_host": "veth", "cilium_vxlan": "vxlan", "cni0": "bridge", "eth0": "",
	} {
		if got := UsualLink(name).Kind; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestOnlyACloudsProviderIDMeansACloud(t *testing.T) {
	for id, want := range map[string]bool{"aws:///eu-north-1a/i-0": true, "k3s://a": false, "kind://docker/kind/a": false, "": false} {
		if got := InCloud(&corev1.Node{Spec: corev1.NodeSpec{ProviderID: id}}); got != want {
			t.Errorf("%q: got %v", id, got)
		}
	}
}

func TestWordsHaveWhatRecognitionNeeds(t *testing.T) {
	for _, word := range []string{"k3d-*", "azure-npm", "rke2-canal", FlannelBackendData, "vxlan.calico"} {
		if !slices.Contains(Words(), word) {
			t.Errorf("%q is missing", word)
		}
	}
}

func TestAnIngressClassTellsControllersThatShareAClass(t *testing.T) {
	for controller, want := range map[string]string{
		"": "HAProxy", "haproxy.org/ingress-controller/haproxy": "HAProxy", "haproxy-ingress.github.io/controller": "HAProxy Ingress",
	} {
		if got := ControllerOfClass("haproxy", controller); got.String() != want {
			t.Errorf("%q: got %q, want %q", controller, got, want)
		}
	}
}
