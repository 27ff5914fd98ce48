package platform

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// KubeProxy turns Services into rules.
var KubeProxy = &Component{
	Name:     "kube-proxy",
	Measured: true,
	Agents:   []string{"kube-proxy"},
	HasTools: true,
	Tables:   []string{ProxyTable},
	Chains:   []string{"KUBE-"},
	Links:    []Link{{Prefix: "kube-ipvs", Kind: "dummy"}},
}

// Names in kube-proxy's rules. Where there are two, the second is that of its nftables mode.
const (
	ProxyTable       = "kube-proxy"
	ServicesChain    = "KUBE-SERVICES"
	ServicesChainNFT = "services"
	ForwardChain     = "KUBE-FORWARD"
	NodePortsChain   = "KUBE-NODEPORTS"
	NodePortsMapNFT  = "@service-nodeports"
	// ServiceChain starts the name of the chain that picks one of all a port's endpoints.
	ServiceChain    = "KUBE-SVC-"
	ServiceChainNFT = "service-"
	// ExternalChainNFT starts the name of the chain for a port's addresses other than its cluster IP.
	ExternalChainNFT = "external-"
	// NodePortAddressesSetNFT holds the addresses on which node ports are served.
	NodePortAddressesSetNFT = "nodeport-ips"
	// IPVSLink holds the address of every Service in IPVS mode.
	IPVSLink = "kube-ipvs0"
	// IPVSNodePortChain exists only in IPVS mode.
	IPVSNodePortChain = "KUBE-NODE-PORT"
)

// The chains that show how kube-proxy is set up.
const (
	// ExternalChain starts the name of a port's chain as ExternalChainNFT does. Before 1.24, only a Local policy had one.
	ExternalChain         = "KUBE-EXT-"
	OldLocalChain         = "KUBE-XLB-"
	MasqueradeChain       = "KUBE-MARK-MASQ"
	MasqueradeChainNFT    = "mark-for-masquerade"
	DropChain             = "KUBE-MARK-DROP"
	ExternalServicesChain = "KUBE-EXTERNAL-SERVICES"
	SourceRangesChain     = "KUBE-PROXY-FIREWALL"
	ClusterIPsChainNFT    = "cluster-ips-check"
	// BackendHintChain is the kubelet's sign of the iptables backend that kube-proxy is to use.
	BackendHintChain = "KUBE-IPTABLES-HINT"
)

// Parts of the comments on kube-proxy's rules.
const (
	NoEndpointsComment      = "has no endpoints"
	NoLocalEndpointsComment = "has no local endpoints"
	LoadBalancerComment     = "loadbalancer IP"
	ExternalIPComment       = "external IP"
	SourceRangesComment     = "not accepted by KUBE-FW"
)

// localPolicyLabels start the chain names and comments that only a Local traffic policy brings.
var localPolicyLabels = []string{"KUBE-SVL-", "KUBE-XLB-", "short-circuit"}

// proxyPrograms are the programs that kube-proxy is, or is a part of.
var proxyPrograms = []string{"kube-proxy", "hyperkube", "kubelite", "k3s", "k3s-server", "k3s-agent"}

var proxyWords = append([]string{
	ServicesChain, ServicesChainNFT, NodePortsChain, NodePortsMapNFT, ServiceChain, ServiceChainNFT, ExternalChainNFT, IPVSLink,
	NoEndpointsComment, NoLocalEndpointsComment, LoadBalancerComment, ExternalIPComment, SourceRangesComment,
	NodePortAddressesSetNFT, ExternalChain, OldLocalChain, MasqueradeChain, MasqueradeChainNFT, DropChain,
	ExternalServicesChain, SourceRangesChain, ClusterIPsChainNFT, BackendHintChain,
}, localPolicyLabels...)

// IsProxyProgram reports whether a socket's program may be kube-proxy. Its old
// releases hold each node port open, and never answer on it.
func IsProxyProgram(name string) bool { return name == "" || slices.Contains(proxyPrograms, name) }

// ProxyModeOfMapping returns the mode of kube-proxy that a mapping shows, or "".
func ProxyModeOfMapping(m *rules.Mapping) string {
	switch {
	case m.Detached || OwnerOfMapping(m) != KubeProxy:
	case m.Rule.Place.Table == "":
		return "IPVS"
	case m.Rule.Place.Table == ProxyTable:
		return "nftables"
	case m.To.IsValid(): // IPVS mode has iptables rules too, but none that DNAT
		return "iptables"
	}
	return ""
}

// HasLocalPolicy reports whether kube-proxy wrote a mapping for a Local traffic policy.
func HasLocalPolicy(m *rules.Mapping) bool {
	return slices.ContainsFunc(m.Labels, func(label string) bool {
		return hasAnyPrefix(label, localPolicyLabels) || strings.HasSuffix(label, NoLocalEndpointsComment)
	})
}

var (
	// kube-proxy's comments start "namespace/name" or "namespace/name:port".
	serviceComment = regexp.MustCompile(`^([a-z0-9][-a-z0-9]*)/([a-z0-9][-a-z0-9]*)(?::([-a-z0-9]*))?(?: |$)`)
	// Its nftables chains are named KIND-HASH-namespace/name/protocol/port.
	serviceChain = regexp.MustCompile(`^(?:service|external|firewall|endpoint)-[A-Z0-9]{8}-([-a-z0-9]+)/([-a-z0-9]+)/[a-z]+/([-a-z0-9]*)`)
)

// ServicePort is a Service's port, as kube-proxy names it in its rules.
type ServicePort struct{ Namespace, Name, Port string }

// ServiceOf returns the Service that a mapping's comments or chains name.
func ServiceOf(m *rules.Mapping) (ServicePort, bool) {
	for _, label := range m.Labels {
		if !strings.Contains(label, "/") {
			continue
		}
		for _, pattern := range []*regexp.Regexp{serviceComment, serviceChain} {
			if found := pattern.FindStringSubmatch(label); found != nil {
				return ServicePort{found[1], found[2], found[3]}, true
			}
		}
	}
	return ServicePort{}, false
}
