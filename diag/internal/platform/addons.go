package platform

import "net/netip"

// addOns are the programs beside Kubernetes and its pod network that bear on a connection.
var addOns = []*Component{
	Portmap, Docker, Firewalld, UFW, Windows,
	{
		Name:           "Azure NPM",
		Agents:         []string{"azure-npm"},
		PolicyChains:   []string{"AZURE-NPM"},
		EnforcesPolicy: true,
	},
	{
		Name:           "kube-network-policies",
		Agents:         []string{"kube-network-policies"},
		PolicyTables:   []string{"kube-network-policies"},
		PolicyChains:   []string{"KUBE-NETWORK-POLICIES"},
		EnforcesPolicy: true,
	},
	{
		Name:     "Istio",
		Measured: true,
		Chains:   []string{"ISTIO_"},
		Sidecars: []string{"istio-proxy"},
	},
	{
		Name:     "Linkerd",
		Sidecars: []string{"linkerd-proxy"},
	},
	{ // kubevirt/kubevirt pkg/network/setup/netpod/masquerade/masquerade.go
		Name:           "KubeVirt",
		Measured:       true,
		SocketlessPods: map[string]string{"kubevirt.io": "virt-launcher"},
	},
	{
		Name:  "NodeLocal DNSCache",
		Links: []Link{{Prefix: NodeLocalDNSLink, Kind: "dummy"}},
	},
	{
		Name:  "VirtualBox NAT",
		Nodes: NodeSigns{Address: netip.MustParseAddr("10.0.2.15")},
		WayIn: "Forward the port in VirtualBox, or add a host-only network and give the kubelet that address with --node-ip.",
	},
	{
		Name: "Linux",
		Links: []Link{
			{Prefix: "lo", Kind: "loopback"}, {Prefix: "veth", Kind: "veth"}, {Prefix: "vlan", Kind: "vlan"},
			{Prefix: "tunl0", Kind: "ipip"}, {Prefix: "tun", Kind: "tun"}, {Prefix: "wg", Kind: "wireguard"},
			{Prefix: "cni", Kind: "bridge"}, {Prefix: "virbr", Kind: "bridge"}, {Prefix: "podman", Kind: "bridge"},
			{Prefix: "lxdbr", Kind: "bridge"},
		},
	},
}

// Portmap writes the rules for hostPorts. Old kubelets and CRI-O do the same under other names.
var Portmap = &Component{
	Name:     "the portmap plugin",
	Measured: true,
	Tables:   []string{"cni_hostport"},
	Chains:   []string{"CNI-HOSTPORT-", "CNI-DN-", "KUBE-HOSTPORTS", "KUBE-HP-", "CRIO-HOSTPORTS"},
}

// PortmapChainsNFT have a rule for each hostPort in portmap's nftables backend, where pods have no chains of their own.
var PortmapChainsNFT = []string{"hostports", "hostip_hostports"}

// Docker is the container engine.
var Docker = &Component{
	Name:     "Docker",
	Measured: true,
	Tables:   []string{"docker-bridges"},
	Chains:   []string{"DOCKER"},
	Links:    []Link{{Prefix: "docker", Kind: "bridge"}, {Prefix: "br-", Kind: "bridge"}},
}

// Firewalld is the host firewall. The chains are those of its iptables backend.
var Firewalld = &Component{
	Name:     "firewalld",
	Measured: true,
	Tables:   []string{"firewalld"},
	Chains: []string{
		"IN_", "FWD_", "FWDI_", "FWDO_", "PRE_", "POST_", "OUT_", "INPUT_ZONES", "INPUT_POLICIES", "INPUT_direct",
		"FORWARD_ZONES", "FORWARD_IN_ZONES", "FORWARD_OUT_ZONES", "FORWARD_POLICIES", "FORWARD_direct",
		"OUTPUT_direct", "OUTPUT_POLICIES",
	},
}

// StrictForwardPortsChain ends the names of the chains that firewalld has only under StrictForwardPorts=yes.
const StrictForwardPortsChain = "_dnat"

// UFW is the host firewall.
var UFW = &Component{Name: "ufw", Measured: true, Chains: []string{"ufw-", "ufw6-"}}

// Windows has no netfilter at all.
var Windows = &Component{
	Name:      "Windows",
	Dataplane: &Dataplane{Name: "Windows", Command: []string{"hnsdiag", "list", "loadbalancers"}},
}
