package change

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file has the two steps that events are made of: a flush, and the loading of
// rules. The rules that their writers would put back are never taken away.

// The writers whose rules come back.
const (
	afterFlush  = platform.ByProxy | platform.ByAgent
	afterReboot = afterFlush | platform.ByProxyInNFT | platform.ByCNI | platform.ByDocker
)

const healsAfterFlush = "Prediction: kube-proxy in iptables or IPVS mode and the pod network have put their rules back. " +
	"Until then Services fail on the node: kube-proxy looks for a flush every 30 s, " +
	"and flannel every 5 s; other plugins may take many minutes. " +
	"kube-proxy can miss one, and must then be restarted."

// flush empties the tables for which in is true, but for the rules of the writers that come back. Policies stay.
func (m *machine) flush(in func(packet.Place) bool, comeBack platform.Writer) {
	m.host = m.host.WithoutChains(func(p packet.Place) bool {
		return in(p) && !platform.IsShared(p) && platform.WriterOfChain(p)&comeBack == 0
	})
	m.host = m.host.WithoutRules(
		func(p packet.Place) bool { return platform.IsShared(p) && in(p) },
		func(rule packet.Step) bool { return m.writerOf(rule)&comeBack == 0 })
}

// writerOf also knows the rules of a flannel that has no chains of its own. They look as if they had been typed.
func (m *machine) writerOf(rule packet.Step) platform.Writer {
	network, looksLikeFlannels := platform.OldFlannelNetwork(rule)
	if looksLikeFlannels && slices.Contains(m.cluster.PodNetworks, platform.Flannel) && !platform.Flannel.OnHost(m.host) {
		if m.cluster.PodRange(network.Addr()).IsValid() {
			return platform.ByAgent
		}
	}
	return platform.WriterOfRule(rule)
}

// resetPolicies makes the built-in chains for which in is true accept.
func (m *machine) resetPolicies(in func(packet.Place) bool) error {
	for _, chain := range m.host.Chains(func(p packet.Place) bool { return platform.IsShared(p) && in(p) }) {
		if chain.Hooked && chain.Policy.Action != packet.Accepted {
			if err := m.setPolicy(chain.Policy.Place, "ACCEPT"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *machine) setPolicy(at packet.Place, policy string) error {
	if at.Backend == packet.NFTables {
		return m.apply("nft", "chain", string(at.Family), at.Table, at.Chain, "{ policy "+strings.ToLower(policy)+"; }")
	}
	return m.apply(append(iptablesFor(at), "-P", at.Chain, policy)...)
}

// ownIPTables returns the backend of the node's own iptables command, as a place without a table.
func (m *machine) ownIPTables(ipv6 bool) (packet.Place, error) {
	at := packet.Place{Family: packet.IPv4}
	if ipv6 {
		at.Family = packet.IPv6
	}
	// Programs in pods choose the backend that has the most rules, so the number of chains is the next best sign.
	weights := map[packet.Backend]int{}
	m.host.Chains(func(p packet.Place) bool {
		switch {
		case p.Backend == packet.NFTables:
			if platform.WriterOfChain(p) == platform.ByProxy && p.Family == packet.IPv4 {
				weights[p.Backend]++
			}
		case platform.ShowsDefaultBackend(p):
			weights[p.Backend] += 1 << 20
		default:
			weights[p.Backend]++
		}
		return false
	})
	at.Backend = packet.IPTablesNFT
	for _, backend := range []packet.Backend{packet.IPTablesLegacy, packet.IPTables, packet.NFTables} {
		if weights[backend] > weights[at.Backend] {
			at.Backend = backend
		}
	}
	if at.Backend == packet.NFTables {
		return at, errors.New("the output of iptables-save was not read")
	}
	return at, nil
}

// source names a boot file as the input does. A name of "" is no file.
func (m *machine) source(name string) packet.Source {
	saved := m.node.Saved
	if saved == nil || len(saved.Dumps) == 0 || saved.Boot[name] == "" || saved.Boot[name] != m.files[name] {
		return packet.Source{}
	}
	return packet.Source{File: path.Join(path.Dir(saved.Dumps[0].Source.File), name), Line: 1}
}

// readRules returns a host that has nothing but the rules of a listing.
func readRules(listing rules.Listing) (*rules.Host, error) {
	dump, err := new(rules.Reader).Read(listing)
	if err == nil && len(dump.Problems) > 0 {
		err = dump.Problems[0]
	}
	var problem packet.Problem
	if errors.As(err, &problem) {
		return nil, errors.New(problem.Cause) // its line is that of a text that nobody has seen
	}
	if err != nil {
		return nil, err
	}
	host, _ := rules.NewHost([]*rules.Dump{dump}, true)
	return host, nil
}

// loadTables adds tables as iptables-restore --noflush does. Afterwards the writers
// that come back add those of their rules that are still missing.
func (m *machine) loadTables(at packet.Place, tables []boot.Table, comeBack platform.Writer) error {
	for _, table := range tables {
		at.Table = table.Name
		inTable := func(p packet.Place) bool { return platform.SameTable(p, at) }
		table.Chains = slices.Concat(m.undeclaredBuiltIns(at, table), table.Chains)
		loaded, err := readRules(rules.Listing{Text: table.String(), Command: sim.Tool(at) + "-save"})
		if err != nil {
			return fmt.Errorf("table %s cannot be read: %w", table.Name, err)
		}
		// A program writes its own chains anew. Only those of CNI plugins outlast the pod that they were for.
		isRewritten := func(p packet.Place) bool {
			return !platform.IsShared(p) && platform.WriterOfChain(p)&comeBack&^platform.ByCNI != 0
		}
		loaded = loaded.WithoutRules(isRewritten, func(packet.Step) bool { return true })
		isLoaded := map[string]bool{}
		for _, line := range table.Rules {
			isLoaded[line] = true
		}
		comesBack := func(rule packet.Step) bool { return m.writerOf(rule)&comeBack != 0 }
		m.host = m.host.WithoutRules(
			func(p packet.Place) bool { return inTable(p) && !isRewritten(p) },
			func(rule packet.Step) bool { return isLoaded[rule.Text] && comesBack(rule) })
		staysLast := func(rule packet.Step) bool { return comesBack(rule) && platform.IsAppended(rule, m.writerOf(rule)) }
		m.host = m.host.WithRulesOf(loaded, staysLast)
	}
	return nil
}

// undeclaredBuiltIns declares, with the policies that they have now, the built-in chains that a table only adds rules to.
func (m *machine) undeclaredBuiltIns(at packet.Place, table boot.Table) (declarations []string) {
	for _, name := range []string{"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"} {
		has := func(lines []string, start string) bool {
			return slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, start+name+" ") })
		}
		if has(table.Chains, ":") || !has(table.Rules, "-A ") {
			continue
		}
		policy := ""
		for _, chain := range m.host.ChainsBeside(at, func(p packet.Place) bool { return p.Chain == name }) {
			if chain.Policy.Action == packet.Dropped {
				policy = "DROP"
			}
		}
		declarations = append(declarations, ":"+name+" "+cmp.Or(policy, "ACCEPT")+" [0:0]")
	}
	return declarations
}
