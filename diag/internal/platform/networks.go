package platform

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// PodNetworks are the network plugins. Those whose agents have the best tools
// for reading a node come first.
var PodNetworks = []*Component{
	{
		Name:           "kube-router",
		Measured:       true,
		Agents:         []string{"kube-router"},
		HasTools:       true,
		PolicyChains:   []string{"KUBE-POD-FW-", "KUBE-NWPLCY-", "KUBE-ROUTER-"},
		Links:          []Link{{Prefix: "kube-bridge", Kind: "bridge"}, {Prefix: "tun-", Kind: "ipip"}},
		OwnRoutes:      true,
		EnforcesPolicy: true,

		PolicyRejects:       true,
		PolicyAdmitsHairpin: true,
	},
	Calico,
	{
		Name:           "Canal",
		Measured:       true,
		Agents:         []string{"canal", "rke2-canal"},
		HasTools:       true,
		PodLink:        "cali",
		Tunnels:        Flannel.Tunnels,
		SetsUpRoutes:   true,
		OwnRoutes:      true,
		EnforcesPolicy: true,
	},
	Flannel,
	Cilium,
	{
		Name:   "OVN-Kubernetes",
		Agents: []string{"ovnkube-node"},
		Dataplane: &Dataplane{
			Name: "OVN-Kubernetes (Open vSwitch)", Link: "ovn-k8s-mp0",
			Command: []string{"ovn-nbctl", "lb-list"},
		},
	},
	{
		Name:   "Kube-OVN",
		Agents: []string{"kube-ovn-cni", "ovs-ovn"},
		Dataplane: &Dataplane{
			Name: "Kube-OVN (Open vSwitch)", Link: "ovn0",
			Command: []string{"ovs-vsctl", "show"},
		},
	},
	{
		Name:           "Weave Net",
		Agents:         []string{"weave-net"},
		HasTools:       true,
		PolicyChains:   []string{"WEAVE-NPC"},
		Links:          []Link{{Prefix: "weave", Kind: "bridge"}},
		OwnRoutes:      true,
		EnforcesPolicy: true,
	},
	{ // antrea-io/antrea docs/antrea-proxy.md
		Name:           "Antrea",
		Agents:         []string{"antrea-agent"},
		HasTools:       true,
		EnforcesPolicy: true,
		Dataplane: &Dataplane{
			Name: "Antrea (Open vSwitch)", Link: "antrea-gw0",
			Command:       []string{"antctl", "get", "ovsflows"},
			ReplacesProxy: []Setting{{ConfigMap: "antrea-config", Key: "antrea-agent.conf", Field: "proxyAll"}},
		},
	},
	{ // kubernetes-sigs/kind images/kindnetd/cmd/kindnetd
		Name:         "kindnet",
		Agents:       []string{"kindnet"},
		HasTools:     true,
		PolicyTables: []string{"kindnet-network-policies"},
		Chains:       []string{"KIND-MASQ-AGENT"},
		PodLink:      "veth",
		OwnRoutes:    true,
	},
	{ // aws/amazon-vpc-cni-k8s pkg/networkutils/network.go and config/master/aws-k8s-cni.yaml
		Name:           "VPC CNI",
		Measured:       true,
		Agents:         []string{"aws-node"},
		NotAgents:      []string{"aws-node-termination-handler"},
		HasTools:       true,
		Links:          []Link{{Prefix: "eni", Kind: "veth"}},
		Chains:         []string{"AWS-SNAT-", "AWS-CONNMARK-"},
		PodLink:        "eni",
		RoutesByMark:   []string{"AWS, primary ENI", "AWS, CONNMARK"},
		EnforcesPolicy: true,
		PolicyFlag:     &Flag{Container: "aws-eks-nodeagent", Name: "--enable-network-policy"},
	},
	{ // GoogleCloudPlatform/netd pkg/config/config_policy_routing.go
		Name:         "netd",
		Measured:     true,
		Agents:       []string{"netd"},
		Chains:       []string{"GCP-PREROUTING", "GCP-POSTROUTING"},
		Links:        []Link{{Prefix: "gke", Kind: "veth"}},
		PodLink:      "gke",
		RoutesByMark: []string{"GCP-PREROUTING"},
	},
	{
		Name:   "Azure CNI",
		Agents: []string{"azure-cns"},
		Links:  []Link{{Prefix: "azv", Kind: "veth"}},
	},
	{
		Name:     "kubenet",
		Measured: true,
		Links:    []Link{{Prefix: "cbr", Kind: "bridge"}},
	},
}

// Calico is the network plugin, in its iptables, nftables or eBPF mode.
var Calico = &Component{
	Name:         "Calico",
	Measured:     true,
	Agents:       []string{"calico-node"},
	HasTools:     true,
	Chains:       []string{"cali-"},
	PolicyChains: []string{"cali-tw-", "cali-fw-", "cali-pi-", "cali-po-", "cali-pri-", "cali-pro-", "cali-gi-", "cali-go-"},
	Links: []Link{
		{Prefix: "cali", Kind: "veth"},
		{Prefix: "vxlan.calico", Kind: "vxlan", Setup: rules.Tunnel{VNI: 4096, Port: 4789}},
		{Prefix: "vxlan-v6.calico", Kind: "vxlan", Setup: rules.Tunnel{VNI: 4096, Port: 4789}},
		{Prefix: "wireguard.cali", Kind: "wireguard"},
	},
	NodeAnnotations: []string{"projectcalico.org/IPv4Address"},
	PodLink:         "cali",
	Tunnels: []Tunnel{
		{Link: "vxlan.calico", Annotation: "projectcalico.org/IPv4VXLANTunnelAddr"},
		{Link: "tunl0", Annotation: "projectcalico.org/IPv4IPIPTunnelAddr"},
	},
	SetsUpRoutes:   true,
	EnforcesPolicy: true,
	Dataplane: &Dataplane{
		Name: "Calico (eBPF)", Link: "bpfin.cali", Optional: true,
		Command: []string{"calico-node", "-bpf", "nat", "dump"},
	},
}

// calicoTable holds Calico's chains in its nftables mode, named as in "filter-cali-INPUT".
const calicoTable = "calico"

// CalicoComment starts the comment on each of Calico's rules.
const CalicoComment = "cali:"

const (
	// FlannelBackendData is the Node annotation in which flannel publishes its tunnel's MAC address.
	FlannelBackendData = "flannel.alpha.coreos.com/backend-data"
	flannelBackendType = "flannel.alpha.coreos.com/backend-type"
)

// Flannel is the network plugin. In k3s it runs without a pod.
var Flannel = &Component{
	Name:     "flannel",
	Measured: true,
	Agents:   []string{"kube-flannel"},
	HasTools: true,
	Tables:   []string{"flannel-ipv4", "flannel-ipv6"},
	Chains:   []string{"FLANNEL-"},
	Links: []Link{
		{Prefix: "flannel", Kind: "vxlan", Setup: rules.Tunnel{VNI: 1, Port: 8472}},
		{Prefix: "flannel-wg", Kind: "wireguard"},
		{Prefix: "flannel.ipip", Kind: "ipip"},
	},
	NodeAnnotations: []string{"flannel.alpha.coreos.com/public-ip", FlannelBackendData},
	Tunnels: []Tunnel{
		{Link: "flannel.1", Annotation: flannelBackendType, Value: "vxlan", Default: true},
		{Link: "flannel-wg", Annotation: flannelBackendType, Value: "wireguard"},
	},
	SetsUpRoutes: true,
	OwnRoutes:    true,
}

// Cilium is the network plugin. GKE calls its agent anetd.
var Cilium = &Component{
	Name:      "Cilium",
	Agents:    []string{"cilium", "anetd"},
	NotAgents: []string{"cilium-operator", "cilium-envoy", "cilium-node-init"},
	HasTools:  true,
	Links: []Link{
		{Prefix: "lxc", Kind: "veth"},
		{Prefix: "cilium_", Kind: "veth"},
		{Prefix: "cilium_vxlan", Kind: "vxlan", Setup: rules.Tunnel{Port: 8472, External: true}},
		{Prefix: "cilium_geneve", Kind: "geneve", Setup: rules.Tunnel{Port: 6081, External: true}},
		{Prefix: "cilium_wg", Kind: "wireguard"},
	},
	EnforcesPolicy: true,
	Dataplane: &Dataplane{
		Name: "Cilium (eBPF)", Link: "cilium_host", Chains: []string{"CILIUM_INPUT", "CILIUM_PRE_nat"},
		Command: []string{"cilium-dbg", "service", "list"},
		// cilium/cilium Documentation/network/kubernetes/kubeproxy-free.rst
		ReplacesProxy: []Setting{
			{ConfigMap: "cilium-config", Key: "kube-proxy-replacement"},
			{ConfigMap: "cilium-config", Key: "enable-node-port"},
		},
		Exemptions: []string{
			"service.cilium.io/node", "service.cilium.io/node-selector", "service.cilium.io/type",
			"service.cilium.io/proxy-delegation", "service.cilium.io/global", "io.cilium/global-service",
		},
		Tunnels:  []string{"cilium_vxlan", "cilium_geneve"},
		Encrypts: []string{"cilium_wg0"},
	},
}

// CiliumEnvoyEndpoint is the made-up endpoint of the Services of Cilium's own Ingress and Gateway.
var CiliumEnvoyEndpoint = netip.MustParseAddrPort("192.192.192.192:9999")

// ForwardChains are where network plugins put the rules that accept pod traffic.
var ForwardChains = []string{"FORWARD", "FLANNEL-FWD", "filter-FORWARD"}
