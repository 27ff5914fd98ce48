package rulegen

import (
	"crypto/sha256"
	"encoding/base32"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// This file has what kube-proxy's real rules have in common in its iptables and nftables modes.

// ProxyConfig is how one node's kube-proxy is set up, in one IP family.
type ProxyConfig struct {
	IPv6 bool
	// Minor is its version: 34 for 1.34.
	Minor  int
	NodeIP netip.Addr
	// ClusterCIDR or else PodLink, in which a final "+" is a wildcard, tells pods' traffic from other. Both may be zero.
	ClusterCIDR   netip.Prefix
	PodLink       string
	MasqueradeAll bool
	// Node ports are on NodePortAddrs, unless OnAllAddrs is set. NotOnLoopback then leaves out 127.0.0.0/8.
	NodePortAddrs             []netip.Addr
	OnAllAddrs, NotOnLoopback bool
	// ServiceRanges are the networks of cluster IPs. Only nftables mode uses them.
	ServiceRanges []netip.Prefix
}

// ServesLoopback reports whether node ports are on 127.0.0.1, which only iptables mode can do.
func (c *ProxyConfig) ServesLoopback() bool {
	if c.OnAllAddrs {
		return !c.IPv6 && !c.NotOnLoopback
	}
	return slices.ContainsFunc(c.NodePortAddrs, netip.Addr.IsLoopback)
}

// KnowsPods reports whether kube-proxy can tell pods' traffic from other.
func (c *ProxyConfig) KnowsPods() bool { return c.ClusterCIDR.IsValid() || c.PodLink != "" }

func (c *ProxyConfig) ofFamily(addrs []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool { return addr.Is6() != c.IPv6 })
}

// allowedSources returns who may use a port's load-balancer addresses, or nil for everyone.
// A node that dials such an address may do so from it, so that is allowed if the node is.
func (c *ProxyConfig) allowedSources(p *ServicePort) []netip.Prefix {
	allowed := p.sourceRanges(c.IPv6)
	if slices.ContainsFunc(allowed, func(r netip.Prefix) bool { return r.Contains(c.NodeIP) }) {
		for _, addr := range c.ofFamily(p.LoadBalancerIPs) {
			allowed = append(allowed, single(addr))
		}
	}
	if len(allowed) == 0 {
		return nil
	}
	return allowed
}

// sourceRanges returns those of one family. kube-proxy applies them by family, so a family with none is open to all.
func (p *ServicePort) sourceRanges(ipv6 bool) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(p.SourceRanges), func(r netip.Prefix) bool { return r.Addr().Is6() != ipv6 })
}

// isExposed reports whether the port has an address to which externalTrafficPolicy applies.
func (c *ProxyConfig) isExposed(p *ServicePort) bool {
	return p.NodePort != 0 || len(c.ofFamily(p.ExternalIPs)) > 0 || len(c.ofFamily(p.LoadBalancerIPs)) > 0
}

// endpointsInUse returns the endpoints of the chain for all of them, and of the chain
// for the local ones. A chain with none is not written.
func (c *ProxyConfig) endpointsInUse(p *ServicePort) (all, local []netip.AddrPort) {
	if !p.InternalPolicyLocal || c.isExposed(p) {
		all = p.Endpoints
	}
	localForOutside := p.ExternalPolicyLocal && c.isExposed(p)
	if p.InternalPolicyLocal || localForOutside {
		local = p.LocalEndpoints
	}
	return all, local
}

// hasEndpoints reports whether a connection under a traffic policy has somewhere to go.
func (p *ServicePort) hasEndpoints(policyLocal bool) bool {
	if policyLocal {
		return len(p.LocalEndpoints) > 0
	}
	return len(p.Endpoints) > 0
}

// union returns the endpoints that are in either list.
func union(a, b []netip.AddrPort) []netip.AddrPort {
	both := slices.Concat(a, b)
	slices.SortFunc(both, netip.AddrPort.Compare)
	return slices.Compact(both)
}

var notInNames = regexp.MustCompile(`[^-a-z0-9]`)

// safeInRule keeps a name from a damaged input from being read as part of a rule.
func safeInRule(name string) string { return notInNames.ReplaceAllString(name, "-") }

// title is how kube-proxy names the port in comments.
func (p *ServicePort) title() string {
	return strings.TrimSuffix(safeInRule(p.Namespace)+"/"+safeInRule(p.Service)+":"+safeInRule(p.Name), ":")
}

// hash returns the letters by which kube-proxy tells chains apart.
func hash(text string, length int) string {
	sum := sha256.Sum256([]byte(text))
	return base32.StdEncoding.EncodeToString(sum[:])[:length]
}

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }
