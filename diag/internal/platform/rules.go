// Package owner tells whose a rule is, from the names around it. That decides
// how a finding is worded and mended; outcomes never depend on it.
package platform

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Owner is a program that writes rules.
type Owner string

// The owners that matter. Nobody stands for the administrator and all others.
const (
	Nobody        Owner = ""
	KubeProxy     Owner = "kube-proxy"
	HostPorts     Owner = "the portmap plugin"
	NetworkPolicy Owner = "the network policy engine"
	Calico        Owner = "Calico"
	Flannel       Owner = "flannel"
	Docker        Owner = "Docker"
	Firewalld     Owner = "firewalld"
	UFW           Owner = "ufw"
)

var tables = map[string]Owner{
	"kube-proxy": KubeProxy, "firewalld": Firewalld, "docker-bridges": Docker, "cni_hostport": HostPorts,
	"flannel-ipv4": Flannel, "flannel-ipv6": Flannel,
	"kindnet-network-policies": NetworkPolicy, "kube-network-policies": NetworkPolicy,
}

// chains is in order: the first prefix that fits wins.
var chains = []struct {
	owner    Owner
	prefixes []string
}{
	{NetworkPolicy, []string{"cali-tw-", "cali-fw-", "cali-pi-", "cali-po-", "cali-pri-", "cali-pro-", "cali-gi-", "cali-go-",
		"KUBE-POD-FW-", "KUBE-NWPLCY-", "KUBE-ROUTER-", "AZURE-NPM", "WEAVE-NPC", "KUBE-NETWORK-POLICIES"}},
	{Calico, []string{"cali-"}},
	{HostPorts, []string{"CNI-HOSTPORT-", "CNI-DN-", "KUBE-HOSTPORTS", "KUBE-HP-", "CRIO-HOSTPORTS"}},
	{KubeProxy, []string{"KUBE-"}},
	{Flannel, []string{"FLANNEL-"}},
	{Docker, []string{"DOCKER"}},
	{UFW, []string{"ufw-", "ufw6-"}},
	{Firewalld, []string{"IN_", "FWD_", "FWDI_", "FWDO_", "PRE_", "POST_", "OUT_", "INPUT_ZONES", "INPUT_POLICIES", "INPUT_direct",
		"FORWARD_ZONES", "FORWARD_IN_ZONES", "FORWARD_OUT_ZONES", "FORWARD_POLICIES", "FORWARD_direct", "OUTPUT_direct", "OUTPUT_POLICIES"}},
}

// OfChain returns the owner of a chain, by its name and its table's.
func OfChain(p packet.Place) Owner {
	if o, ok := tables[p.Table]; ok {
		return o
	}
	name := p.Chain
	if p.Table == "calico" { // its chains are named TABLE-cali-…
		_, name, _ = strings.Cut(name, "-")
	}
	for _, c := range chains {
		if slices.ContainsFunc(c.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return c.owner
		}
	}
	return Nobody
}

// Of returns the owner of a rule or policy. A firewall also owns the closing
// rule and the policy of the built-in chains that it manages.
func Of(h *rules.Host, s packet.Step) Owner {
	if s.Action == packet.DNAT && s.Place.Table == "" {
		return KubeProxy // IPVS
	}
	if o := OfChain(s.Place); o != Nobody || !s.CatchAll || s.Place != s.Entered || s.Place.Table != "filter" {
		return o
	}
	switch {
	case s.Place.Position == 0 && InTable(h, s.Place, UFW):
		return UFW
	case s.Action == packet.Rejected && InTable(h, s.Place, Firewalld):
		return Firewalld
	}
	return Nobody
}

// InTable reports whether the owner has chains in the table of that place.
func InTable(h *rules.Host, at packet.Place, o Owner) bool {
	return len(h.ChainsBeside(at, func(p packet.Place) bool { return OfChain(p) == o })) > 0
}

// OnHost reports whether the owner has chains anywhere on the host.
func OnHost(h *rules.Host, o Owner) bool {
	return len(h.Chains(func(p packet.Place) bool { return OfChain(p) == o })) > 0
}

// SameTable reports whether two places are in one table.
func SameTable(a, b packet.Place) bool {
	return a.Backend == b.Backend && a.Family == b.Family && a.Table == b.Table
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

// OfMapping returns the owner of a mapping.
func OfMapping(m *rules.Mapping) Owner {
	if m.Rule.Place.Table == "" {
		return KubeProxy // IPVS
	}
	return OfChain(m.Rule.Place)
}
