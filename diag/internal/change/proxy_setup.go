package change

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/rulegen"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file learns from a node's rules how its kube-proxy is set up.

const (
	errIPVS    = unpredictable("kube-proxy's rules cannot be predicted for IPVS mode.")
	errListing = unpredictable("kube-proxy's settings can be read only from iptables-save, and the input has another listing of its rules.")
)

// newestMinor stands for a version that the input does not show.
const newestMinor = 34

var (
	minorVersion = regexp.MustCompile(`(?:^|:)v?1\.(\d+)\.`)
	// fromPods is the part of a rule by which kube-proxy tells pods' traffic from other.
	fromPods = regexp.MustCompile(`(?:-s|saddr(?: !=)?) (\S+/\d+)|(?:-i|iifname(?: !=)?) "?([-\w.]+[+*]?)`)
	// toNetwork is a rule's match on the destination, with the "!" that negates it.
	toNetwork = regexp.MustCompile(`(! )?(?:-d|daddr) (\S+/\d+)`)
)

// proxySetup is how a node's kube-proxy runs, in one IP family.
type proxySetup struct {
	rulegen.ProxyConfig
	// like is any address of the family.
	like netip.Addr
	// backend is NFTables in nftables mode.
	backend packet.Backend
	// showsPods says that the rules have a Service's, which show how pods' traffic is told from other.
	showsPods bool
	// hasWrongNodeName says that it takes no endpoint for a local one.
	hasWrongNodeName bool
}

// findSetup fails with errNotFollowing unless kube-proxy starts, or its rules are up to date.
func (r *proxyRun) findSetup(host *rules.Host, like netip.Addr) (*proxySetup, error) {
	setups, err := readSetups(r.after, r.node, host, like)
	if err != nil {
		return nil, err
	}
	// Of rules in several backends, those that are out of date are leftovers.
	n := r.before.Node(r.node.Name)
	current := slices.IndexFunc(setups, func(s *proxySetup) bool { return s.isUpToDate(r.before, n) })
	if current < 0 && !r.starts {
		return nil, errNotFollowing
	}
	if len(setups) == 0 {
		return r.borrowSetup(host, like)
	}
	setup := setups[max(current, 0)]
	setup.hasWrongNodeName = current >= 0 && setup.ignoresLocalEndpoints(r.before, n)
	if !setup.showsPods {
		setup.ClusterCIDR = podRange(r.after, like)
		r.assume("Where its rules do not show kube-proxy's clusterCIDR, that is the pods' network.")
	}
	return setup, nil
}

// borrowSetup is for a node that has no rules. It takes kube-proxy to be set up as on the first node that has some.
func (r *proxyRun) borrowSetup(host *rules.Host, like netip.Addr) (*proxySetup, error) {
	for _, peer := range r.after.Nodes {
		setups, err := readSetups(r.after, peer, r.after.State(peer).Own, like)
		if err != nil {
			return nil, err
		}
		if len(setups) == 0 || !setups[0].showsPods {
			continue
		}
		r.assume("On a node that has none of its rules, kube-proxy is set up as on the others.")
		setup := setups[0]
		setup.NodePortAddrs = r.addressesLike(setup, host)
		setup.NodeIP = r.node.Addr(like)
		if setup.backend != packet.NFTables {
			setup.backend = usualIPTables(host)
		}
		return setup, nil
	}
	r.assume("No node shows how kube-proxy is set up, so it runs in iptables mode, on all addresses, and knows the pods' network.")
	setup := newSetup(r.after, r.node, like, usualIPTables(host))
	setup.ClusterCIDR = podRange(r.after, like)
	setup.OnAllAddrs, setup.NotOnLoopback = true, like.Is6()
	return setup, nil
}

// addressesLike returns the node's addresses that correspond to those on which another node serves node ports.
func (r *proxyRun) addressesLike(peer *proxySetup, host *rules.Host) (addrs []netip.Addr) {
	if peer.backend == packet.NFTables && peer.isOnPrimaryOnly() {
		return []netip.Addr{r.node.Addr(peer.like)}
	}
	for _, own := range addressesOf(host, peer.IPv6) {
		if slices.ContainsFunc(peer.NodePortAddrs, own.Contains) {
			addrs = append(addrs, own.Addr())
		}
	}
	return addrs
}

func (s *proxySetup) isOnPrimaryOnly() bool {
	return !s.OnAllAddrs && slices.Equal(s.NodePortAddrs, []netip.Addr{s.NodeIP})
}

func newSetup(c *cluster.Cluster, n *cluster.Node, like netip.Addr, backend packet.Backend) *proxySetup {
	config := rulegen.ProxyConfig{IPv6: like.Is6(), Minor: proxyVersion(c, n), NodeIP: n.Addr(like)}
	return &proxySetup{ProxyConfig: config, like: like, backend: backend}
}

// readSetups returns one for each backend in which kube-proxy has rules, the likeliest to be in use first.
func readSetups(c *cluster.Cluster, n *cluster.Node, host *rules.Host, like netip.Addr) (setups []*proxySetup, err error) {
	isServicesChain := func(p packet.Place) bool {
		inIPTables := p.Table == "nat" && p.Chain == platform.ServicesChain
		inNFTables := p.Table == platform.ProxyTable && p.Chain == platform.ServicesChainNFT
		return p.Family == familyOfAddr(like) && (inIPTables || inNFTables)
	}
	if usesIPVS(host) {
		return nil, errIPVS
	}
	for _, chain := range host.Chains(isServicesChain) {
		place, listed := chain.Policy.Place, chain.Rules()
		if place.Assumed || len(listed) == 0 {
			continue
		}
		setup := newSetup(c, n, like, place.Backend)
		switch {
		case place.Table == platform.ProxyTable:
			setup.readNFTables(host, place, listed)
		case strings.HasPrefix(listed[0].Text, "-A "):
			setup.readIPTables(host, place, listed)
		default:
			return nil, errListing
		}
		setups = append(setups, setup)
	}
	likeliest := []packet.Backend{packet.NFTables, usualIPTables(host), packet.IPTablesNFT, packet.IPTablesLegacy, packet.IPTables}
	slices.SortFunc(setups, func(a, b *proxySetup) int {
		return slices.Index(likeliest, a.backend) - slices.Index(likeliest, b.backend)
	})
	return setups, nil
}

// usesIPVS goes by the link or by the table, as the input may show only one. The link outlasts a switch to another mode.
func usesIPVS(host *rules.Host) bool {
	for m := range host.EachMapping(0) {
		switch {
		case m.Rule.Place.Table == "":
			return true
		case m.To.IsValid() && !m.Detached && !m.Rule.Place.Assumed && platform.OwnerOfMapping(m) == platform.KubeProxy:
			return false
		}
	}
	return host.Link(platform.IPVSLink) != nil
}

func (s *proxySetup) readIPTables(host *rules.Host, at packet.Place, services []packet.Step) {
	for _, rule := range services {
		if !endsInJump(rule.Text, platform.NodePortsChain) {
			continue
		}
		network, negated := destinationOf(rule)
		if network.IsValid() && !negated {
			s.NodePortAddrs = append(s.NodePortAddrs, network.Addr())
		} else {
			s.OnAllAddrs, s.NotOnLoopback = true, negated
		}
	}
	// Old versions masquerade for cluster IPs in the first chain, and new ones in the port's.
	picksEndpoints := func(p packet.Place) bool { return strings.HasPrefix(p.Chain, platform.ServiceChain) }
	ports := rulesBeside(host, at, picksEndpoints)
	s.showsPods = len(ports) > 0
	s.readMasquerading(slices.Concat(services, ports), func(text string) bool {
		return endsInJump(text, platform.MasqueradeChain) && !strings.Contains(text, platform.ExternalIPComment)
	})
	s.readPodsOfLocalPolicy(host, at, platform.ExternalChain, platform.OldLocalChain)

	// The rules are better proof of the version than a name is.
	filter := at
	filter.Table = "filter"
	switch {
	case hasChain(host, filter, platform.SourceRangesChain):
		s.Minor = max(s.Minor, rulegen.DropsInFilter)
	case hasChain(host, filter, platform.ExternalServicesChain) && hasChain(host, at, platform.DropChain):
		s.Minor = min(s.Minor, rulegen.DropsInFilter-1)
	}
}

func (s *proxySetup) readNFTables(host *rules.Host, at packet.Place, services []packet.Step) {
	s.OnAllAddrs = slices.ContainsFunc(services, func(rule packet.Step) bool { return strings.Contains(rule.Text, "fib daddr type local") })
	s.NotOnLoopback = true
	for _, own := range addressesOf(host, s.IPv6) {
		// Only an element that the set has can be deleted.
		element := "{ " + own.Addr().String() + " }"
		_, err := host.Apply([]string{"nft", "delete", "element", string(at.Family), at.Table, platform.NodePortAddressesSetNFT, element})
		if err == nil {
			s.NodePortAddrs = append(s.NodePortAddrs, own.Addr())
		}
	}
	for _, rule := range rulesIn(host, at, platform.ClusterIPsChainNFT) {
		if network, _ := destinationOf(rule); network.IsValid() {
			s.ServiceRanges = append(s.ServiceRanges, network)
		}
	}
	// Chains of ports are named after their Services, with a "/".
	ports := rulesBeside(host, at, func(p packet.Place) bool {
		return strings.HasPrefix(p.Chain, platform.ServiceChainNFT) && strings.Contains(p.Chain, "/")
	})
	s.showsPods = len(ports) > 0
	s.readMasquerading(ports, func(text string) bool {
		return strings.HasSuffix(text, "jump "+platform.MasqueradeChainNFT) || strings.Contains(text, "meta mark set")
	})
	s.readPodsOfLocalPolicy(host, at, platform.ExternalChainNFT)
}

// readMasquerading goes by the first rule that marks connections to a cluster IP.
func (s *proxySetup) readMasquerading(listed []packet.Step, marks func(text string) bool) {
	if i := slices.IndexFunc(listed, func(rule packet.Step) bool { return marks(rule.Text) }); i >= 0 {
		s.MasqueradeAll = !s.readPods(listed[i].Text)
	}
}

// readPodsOfLocalPolicy is for masqueradeAll, with which only a Local policy's rules tell pods apart.
func (s *proxySetup) readPodsOfLocalPolicy(host *rules.Host, at packet.Place, chains ...string) {
	if !s.MasqueradeAll {
		return
	}
	external := rulesBeside(host, at, func(p packet.Place) bool {
		return slices.ContainsFunc(chains, func(prefix string) bool { return strings.HasPrefix(p.Chain, prefix) })
	})
	hasLocalPolicy := false
	for _, rule := range external {
		s.readPods(rule.Text)
		hasLocalPolicy = hasLocalPolicy || strings.Contains(rule.Text, "--src-type LOCAL") || strings.Contains(rule.Text, "fib saddr")
	}
	s.showsPods = hasLocalPolicy
}

// readPods reports whether a rule tells pods' traffic from other, and notes how.
func (s *proxySetup) readPods(text string) bool {
	found := fromPods.FindStringSubmatch(text)
	if found != nil {
		s.ClusterCIDR, _ = netip.ParsePrefix(found[1])
		s.PodLink = strings.Replace(found[2], "*", "+", 1)
	}
	return found != nil
}

func destinationOf(rule packet.Step) (network netip.Prefix, negated bool) {
	found := toNetwork.FindStringSubmatch(rule.Text)
	if found == nil {
		return netip.Prefix{}, false
	}
	network, _ = netip.ParsePrefix(found[2])
	return network, found[1] != ""
}

func rulesBeside(host *rules.Host, at packet.Place, in func(packet.Place) bool) (listed []packet.Step) {
	for _, chain := range host.ChainsBeside(at, in) {
		listed = append(listed, chain.Rules()...)
	}
	return listed
}

// proxyVersion returns kube-proxy's minor version, by its image or else by the kubelet's.
func proxyVersion(c *cluster.Cluster, n *cluster.Node) int {
	var names []string
	if pod := c.Agent(n, platform.KubeProxy); pod != nil && pod.Object != nil {
		for _, container := range pod.Object.Spec.Containers {
			names = append(names, container.Image)
		}
	}
	if n.Object != nil {
		names = append(names, n.Object.Status.NodeInfo.KubeletVersion)
	}
	for _, name := range names {
		if found := minorVersion.FindStringSubmatch(name); found != nil {
			minor, _ := strconv.Atoi(found[1])
			return cmp.Or(minor, newestMinor)
		}
	}
	return newestMinor
}

// usualIPTables returns the iptables backend that the kubelet has marked, or else one that has any chain.
func usualIPTables(host *rules.Host) packet.Backend {
	for _, name := range []string{platform.BackendHintChain, "KUBE-KUBELET-CANARY", platform.CanaryChain, "FORWARD"} {
		chains := host.Chains(func(p packet.Place) bool { return p.Backend != packet.NFTables && p.Chain == name })
		if len(chains) > 0 {
			return chains[0].Policy.Place.Backend
		}
	}
	return packet.IPTablesNFT
}

// addressesOf returns the addresses of a host's links in one family, each with its network's length.
func addressesOf(host *rules.Host, ipv6 bool) (addrs []netip.Prefix) {
	for _, link := range host.Links() {
		for _, own := range link.Addresses {
			if own.Addr().Is6() == ipv6 && !own.Addr().IsLinkLocalUnicast() {
				addrs = append(addrs, own.Prefix)
			}
		}
	}
	return addrs
}

// podRange returns the cluster's pod network in the family of like, or zero.
func podRange(c *cluster.Cluster, like netip.Addr) netip.Prefix {
	for _, pod := range c.Pods {
		if !pod.HostNetwork && pod.Addr(like).IsValid() {
			return c.PodRange(pod.Addr(like))
		}
	}
	return netip.Prefix{}
}

func familyOfAddr(addr netip.Addr) packet.Family {
	if addr.Is6() {
		return packet.IPv6
	}
	return packet.IPv4
}

// endsInJump reports whether a line of iptables-save jumps to a chain, however its words are spaced.
func endsInJump(text, chain string) bool {
	return strings.HasSuffix(strings.Join(strings.Fields(text), " "), "-j "+chain)
}
