package change

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/rulegen"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file simulates firewalld's start, stop and reload.

// With its nftables backend and no direct rules, firewalld 1.3.3 was seen to flush iptables all the same.
// The source of 2.1.1 skips that (may_skip_flush_direct_backends). Of the releases between, nothing is known.
var (
	lastKnownToFlush  = []int{1, 3, 3}
	firstKnownToSpare = []int{2, 1, 1}
)

// afterFirewalld are the writers whose rules come back after firewalld's flush. Docker listens for its start.
const afterFirewalld = afterFlush | platform.ByDocker

const generatedFromZones = "Prediction: firewalld's rules are generated from its zones, as release 1.3.3 writes them."

func (m *machine) startFirewalld() error { return m.loadFirewalld(false) }

func (m *machine) reloadFirewalld() error { return m.loadFirewalld(true) }

func (m *machine) loadFirewalld(isReload bool) error {
	config, err := m.files.Firewalld()
	if err != nil {
		return err
	}
	if err := m.rebindInterfaces(config, isReload && config.KeepsInterfaces); err != nil {
		return err
	}
	if err := m.flushForFirewalld(config, afterFirewalld); err != nil {
		return err
	}
	return m.writeFirewalld(config, afterFirewalld)
}

func (m *machine) stopFirewalld() error {
	config, err := m.files.Firewalld()
	if err != nil || !config.CleansUp {
		return err
	}
	return m.flushForFirewalld(config, afterFlush)
}

// rebindInterfaces adds the interfaces that are in a zone now, and would be put there again.
func (m *machine) rebindInterfaces(config *boot.Firewalld, all bool) error {
	if !m.firewalldRuns() {
		m.assume("Prediction: an interface is in the zone that firewalld's own files give it. NetworkManager's settings were not read.")
		return nil
	}
	running, err := m.runningZones()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(running)) {
		for _, link := range running[name]["interfaces"] {
			saved := config.Zones.Of("interfaces", link)
			isCard := m.isNetworkCard(link)
			switch {
			case saved == name, config.Zones[name] == nil:
			case all, name == "docker", isCard && saved == "" && name == config.DefaultZone:
				config.Zones.Bind(name, "interfaces", link)
			case isCard && saved == "":
				return fmt.Errorf("%s is in firewalld's zone %s only at run time; NetworkManager may put it there again", link, name)
			}
		}
	}
	return nil
}

// isNetworkCard reports whether a link has one of the node's addresses.
func (m *machine) isNetworkCard(name string) bool {
	link := m.host.Link(name)
	isNodes := func(a rules.Address) bool { return slices.Contains(m.node.Addrs, a.Addr()) }
	return link != nil && slices.ContainsFunc(link.Addresses, isNodes)
}

// flushForFirewalld takes away firewalld's own rules, and what else it flushes.
func (m *machine) flushForFirewalld(config *boot.Firewalld, comeBack platform.Writer) error {
	at, err := m.ownIPTables(false)
	if err != nil {
		return err
	}
	m.host = m.host.WithoutTables(func(p packet.Place) bool { return platform.OwnerOfChain(p) == platform.Firewalld })
	inOwn := func(p packet.Place) bool { return p.Backend == at.Backend }
	usedIPTables := platform.Firewalld.OnHost(m.host)
	spared := m.host
	m.flush(inOwn, comeBack)
	switch {
	case !config.UsesNFT, usedIPTables:
		m.assume(healsAfterFlush)
		return m.resetPolicies(inOwn)
	case slices.Compare(config.Version, lastKnownToFlush) <= 0, len(config.Direct) > 0:
		m.assume(healsAfterFlush)
	case slices.Compare(config.Version, firstKnownToSpare) >= 0:
		m.host = spared
		m.assume("Prediction: this release of firewalld leaves iptables alone, as its source says it does without direct rules. " +
			"Direct rules that are not permanent were not read.")
	case m.host != spared:
		m.host = spared
		m.mayLoseMore = "whether this release of firewalld flushes iptables, and so hostPorts and typed rules, is not known"
	default:
		m.assume(healsAfterFlush) // it may flush, but only what comes back
	}
	return nil
}

// writeFirewalld adds the rules of a configuration, which then is the running one.
func (m *machine) writeFirewalld(config *boot.Firewalld, later platform.Writer) error {
	m.assume(generatedFromZones)
	m.setFiles(m.files.With(boot.RuntimeZones, config.Zones.String()))
	if config.UsesNFT {
		if err := m.writeFirewalldTable(config); err != nil {
			return err
		}
	}
	if config.UsesNFT && len(config.Direct) == 0 {
		return nil
	}
	for _, ipv6 := range []bool{false, true} {
		at, err := m.ownIPTables(ipv6)
		if err != nil {
			return err
		}
		var tables []boot.Table
		if !config.UsesNFT {
			tables, err = rulegen.FirewalldIPTables(config, ipv6)
			if err != nil {
				return err
			}
		}
		if err := m.loadTables(at, tables, later); err != nil {
			return err
		}
	}
	// Each is inserted at the start of its chain.
	for _, rule := range slices.Backward(config.Direct) {
		if err := m.insertDirectRule(config, rule); err != nil {
			return inFile("firewalld's direct rules", err)
		}
	}
	return nil
}

func (m *machine) writeFirewalldTable(config *boot.Firewalld) error {
	text, err := rulegen.FirewalldNFT(config)
	if err != nil {
		return err
	}
	table, err := new(rules.Reader).Read(rules.Listing{Text: text})
	if err != nil {
		return err
	}
	m.host = m.host.WithTables(table)
	return nil
}

func (m *machine) insertDirectRule(config *boot.Firewalld, rule boot.DirectRule) error {
	at, err := m.ownIPTables(rule.Family == "ipv6")
	if err != nil {
		return err
	}
	at.Table = rule.Table
	at.Chain = rule.Chain
	commands, err := split("iptables " + rule.Arguments)
	if err != nil || rule.Family == "eb" || rule.Table != "filter" || !platform.IsShared(at) {
		return errors.New("only those for the built-in chains of table filter are modelled")
	}
	if !config.UsesNFT {
		at.Chain += "_direct"
	}
	return m.apply(slices.Concat(iptablesFor(at), []string{"-I", at.Chain}, commands[0][1:])...)
}

// rewriteZones brings the rules of a running firewalld in line with its zones. Nothing is flushed.
func (m *machine) rewriteZones(zones boot.Zones, defaultZone string) error {
	config, err := m.files.Firewalld()
	if err != nil {
		return err
	}
	config.Zones = zones
	config.DefaultZone = defaultZone
	m.assume(generatedFromZones)
	dispatch := m.host.Chains(func(p packet.Place) bool { return p.Chain == "INPUT_ZONES" })
	if len(dispatch) == 0 && config.UsesNFT {
		return m.writeFirewalldTable(config)
	}
	if len(dispatch) == 0 {
		return errors.New("the chains of this release of firewalld are not modelled for its iptables backend")
	}
	for _, chain := range dispatch {
		at := chain.Policy.Place
		tables, err := rulegen.FirewalldIPTables(config, at.Family == packet.IPv6)
		if err != nil {
			return err
		}
		for i := range tables {
			tables[i] = onlyZoneChains(tables[i])
		}
		if err := m.addTables(at, slices.DeleteFunc(tables, func(t boot.Table) bool { return len(t.Chains) == 0 })); err != nil {
			return err
		}
	}
	return nil
}

// onlyZoneChains leaves out what a change of zones does not touch: built-in chains, and those for direct rules.
func onlyZoneChains(t boot.Table) boot.Table {
	t.Chains = slices.DeleteFunc(t.Chains, func(line string) bool { return strings.Contains(line, "_direct ") })
	t.Rules = slices.DeleteFunc(t.Rules, func(line string) bool { return platform.IsShared(packet.Place{Chain: strings.Fields(line)[1]}) })
	return t
}

// runningZones returns the zones that are in force, in a copy that may be edited.
func (m *machine) runningZones() (boot.Zones, error) {
	if text := m.files[boot.RuntimeZones]; text != "" {
		return boot.ParseZones(text), nil
	}
	if m.node.Saved == nil || m.node.Saved.Firewalld == nil {
		return nil, errors.New("firewalld's running zones were not read")
	}
	// The listing is read without these three settings, so they are taken from the rules.
	inUse := map[string]bool{}
	for _, chain := range m.host.Chains(func(p packet.Place) bool { return platform.OwnerOfChain(p) == platform.Firewalld }) {
		name := strings.TrimPrefix(strings.TrimPrefix(chain.Policy.Place.Chain, "filter_"), "nat_")
		inUse[name] = inUse[name] || len(chain.Rules()) > 0
	}
	permanent := boot.ParseZones(m.files[boot.PermanentZones])
	zones := boot.Zones{}
	for _, z := range m.node.Saved.Firewalld.Zones {
		zone := boot.Zone{}
		maps.Copy(zone, permanent[z.Name])
		maps.Copy(zone, boot.Zone{
			"target": {cmp.Or(z.Target, "default")}, "interfaces": z.Interfaces, "sources": z.Sources, "services": z.Services,
			"ports": z.Ports, "protocols": z.Protocols, boot.RichRules: z.RichRules,
		})
		for setting, chain := range map[string]string{"masquerade": "POST_", "forward": "FWD_", "forward-ports": "PRE_"} {
			if inUse[chain+z.Name+"_allow"] {
				zone[setting] = []string{"yes"}
			}
		}
		zones[z.Name] = zone
	}
	return boot.ParseZones(zones.String()), nil
}
