package change

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/rulegen"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file puts kube-proxy's generated rules on a host.

// applyFlags changes the setup as the command's flags say. The default of nodePortAddresses depends on the mode.
func (r *proxyRun) applyFlags(setup *proxySetup, host *rules.Host) {
	toNFTables := r.mode == nftablesMode && setup.backend != packet.NFTables
	toIPTables := r.mode == iptablesMode && setup.backend == packet.NFTables
	switch {
	case toNFTables:
		setup.backend = packet.NFTables
	case toIPTables:
		setup.backend = usualIPTables(host)
	}
	switch {
	case r.nodePortAddresses != nil:
		setup.serveNodePortsOn(r.nodePortAddresses, host)
	case toNFTables && setup.OnAllAddrs:
		r.assume("kube-proxy's nodePortAddresses is not set, so in nftables mode it serves node ports only on a node's primary address.")
		setup.serveNodePortsOn([]string{primaryAddress}, host)
	case toIPTables && setup.isOnPrimaryOnly():
		r.assume("kube-proxy's nodePortAddresses is not set, so in iptables mode it serves node ports on all of a node's addresses.")
		setup.OnAllAddrs, setup.NodePortAddrs = true, nil
	}
	if toIPTables {
		setup.NotOnLoopback = setup.IPv6
	}
	if setup.backend == packet.NFTables || setup.IPv6 {
		setup.NodePortAddrs = slices.DeleteFunc(setup.NodePortAddrs, netip.Addr.IsLoopback)
	}
}

// serveNodePortsOn takes the values of --nodeport-addresses. A family that they leave out is served on all addresses.
func (s *proxySetup) serveNodePortsOn(values []string, host *rules.Host) {
	var networks []netip.Prefix
	for _, value := range values {
		network, _ := netip.ParsePrefix(value)
		if value == primaryAddress {
			network = netip.PrefixFrom(s.NodeIP, s.NodeIP.BitLen())
		}
		if network.IsValid() && network.Addr().Is6() == s.IPv6 {
			networks = append(networks, network)
		}
	}
	s.OnAllAddrs = len(networks) == 0 || slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Bits() == 0 })
	s.NodePortAddrs = nil
	for _, own := range addressesOf(host, s.IPv6) {
		if !s.OnAllAddrs && slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(own.Addr()) }) {
			s.NodePortAddrs = append(s.NodePortAddrs, own.Addr())
		}
	}
}

// writeRules replaces the rules of one family. A kube-proxy that starts also removes those of its other mode.
func (r *proxyRun) writeRules(host *rules.Host, setup *proxySetup, ports []rulegen.ServicePort) (*rules.Host, error) {
	family := familyOfAddr(setup.like)
	if setup.backend != packet.NFTables {
		if r.starts {
			host = host.WithoutTables(func(p packet.Place) bool { return p.Family == family && p.Table == platform.ProxyTable })
		}
		return r.writeIPTables(host, packet.Place{Backend: setup.backend, Family: family}, setup, ports)
	}
	if r.starts {
		backend := usualIPTables(host)
		host = host.WithoutChains(func(p packet.Place) bool {
			return p.Backend == backend && p.Family == family && rulegen.IsProxyChain(p.Chain)
		})
	}
	dump, err := readGenerated(r.reader, rulegen.ProxyNFTables(setup.ProxyConfig, ports), "")
	if err != nil {
		return nil, err
	}
	return host.WithTables(dump), nil
}

func (r *proxyRun) writeIPTables(host *rules.Host, at packet.Place, setup *proxySetup, ports []rulegen.ServicePort) (*rules.Host, error) {
	nat, filter := rulegen.ProxyIPTables(setup.ProxyConfig, ports)
	at.Table = "nat"
	host = host.WithoutChains(func(p packet.Place) bool { return platform.SameTable(p, at) && rulegen.IsPortChain(p.Chain) })
	host, err := loadTable(r.reader, host, at, nat, r.starts)
	if err != nil {
		return nil, err
	}
	// A filter table that is not shown has the usual jumps.
	at.Table = "filter"
	host, err = loadTable(r.reader, host, at, filter, r.starts || !host.Shows(setup.IPv6).Filter)
	if err != nil || !r.starts || !setup.ServesLoopback() {
		return host, err
	}
	return host.Apply([]string{"sysctl", "-w", "net.ipv4.conf.all.route_localnet=1"})
}

// loadTable writes a program's chains into an iptables table, and leaves the rest of it alone.
// A new chain gets its jumps. With fromScratch, all fixed chains and jumps that are missing are added.
func loadTable(reader *rules.Reader, host *rules.Host, at packet.Place, table *rulegen.Table, fromScratch bool) (*rules.Host, error) {
	var jumps []rulegen.Jump
	for _, jump := range table.Jumps {
		_, isRewritten := table.Chains[jump.To]
		isNew := isRewritten && !hasChain(host, at, jump.To)
		leadsThere := func(rule packet.Step) bool { return slices.Contains(strings.Fields(rule.Text), jump.To) }
		if (fromScratch || isNew) && !slices.ContainsFunc(rulesIn(host, at, jump.From), leadsThere) {
			jumps = append(jumps, jump)
		}
	}
	chains := maps.Clone(table.Chains)
	for name, fixed := range table.Fixed {
		chains[name] = nil
		if fromScratch && len(rulesIn(host, at, name)) == 0 {
			chains[name] = fixed
		}
	}
	dump, err := readGenerated(reader, saveText(at.Table, chains), programOf(at)+"-save")
	if err != nil {
		return nil, err
	}
	generated, _ := rules.NewHost([]*rules.Dump{dump}, false)
	generated = generated.WithoutChains(platform.IsShared)
	if !hasChain(host, at, "OUTPUT") {
		// Any command brings the table into being, with its built-in chains.
		host, err = applyInTable(host, at, "-P OUTPUT ACCEPT")
		if err != nil {
			return nil, err
		}
	}
	isRewritten := func(p packet.Place) bool {
		_, found := table.Chains[p.Chain]
		return found && platform.SameTable(p, at)
	}
	host = host.WithoutRules(isRewritten, func(packet.Step) bool { return true })
	host = host.WithRulesOf(generated, func(packet.Step) bool { return false })
	for _, jump := range jumps {
		verb := "-I"
		if jump.Last {
			verb = "-A"
		}
		host, err = applyInTable(host, at, fmt.Sprintf("%s %s %s -j %s", verb, jump.From, jump.Match, jump.To))
		if err != nil {
			return nil, err
		}
	}
	return host, nil
}

// applyInTable runs an iptables command, which can fail only if the table is a fragment.
func applyInTable(host *rules.Host, at packet.Place, command string) (*rules.Host, error) {
	args, err := rules.RuleArguments(command)
	if err == nil {
		host, err = host.Apply(append([]string{programOf(at), "-t", at.Table}, args...))
	}
	if err != nil {
		return nil, unpredictable("The input shows too little of table " + at.Table + " to predict it.")
	}
	return host, nil
}

// programOf names the iptables of a place's backend and family, such as ip6tables-nft.
func programOf(at packet.Place) string {
	return strings.Replace(string(at.Backend), "ip", string(at.Family), 1)
}

func hasChain(host *rules.Host, at packet.Place, chain string) bool {
	return len(host.ChainsBeside(at, func(p packet.Place) bool { return p.Chain == chain })) > 0
}

func rulesIn(host *rules.Host, at packet.Place, chain string) []packet.Step {
	return rulesBeside(host, at, func(p packet.Place) bool { return p.Chain == chain })
}

// saveText writes chains as iptables-save does.
func saveText(table string, chains map[string][]string) string {
	var declarations, listing strings.Builder
	for _, name := range slices.Sorted(maps.Keys(chains)) {
		declarations.WriteString(":" + name + " - [0:0]\n")
		for _, rule := range chains[name] {
			listing.WriteString("-A " + name + " " + rule + "\n")
		}
	}
	return "*" + table + "\n" + declarations.String() + listing.String() + "COMMIT\n"
}

// readGenerated takes the command that would print the text. A line that cannot be read is a generator's fault.
func readGenerated(reader *rules.Reader, text, command string) (*rules.Dump, error) {
	dump, err := reader.Read(rules.Listing{Text: text, Command: command})
	if err == nil && len(dump.Problems) > 0 {
		err = dump.Problems[0]
	}
	return dump, err
}
