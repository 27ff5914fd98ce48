package change

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file simulates the loading of a file of rules, by iptables-restore or by nft.

var restoreProgram = regexp.MustCompile(`^ip(6?)tables(-nft|-legacy)?-restore$`)

// loadFile gives load the text of a file. One in /etc is the node's, and any other is read from this machine.
func (m *machine) loadFile(name string, load func(text string) error) error {
	text := m.files[strings.TrimPrefix(name, "/")]
	if !strings.HasPrefix(name, "/etc/") {
		content, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		text = string(content)
	} else if text == "" {
		m.predict(func() error { return fmt.Errorf("%s was not read from the node", name) })
		return nil
	}
	m.predict(func() error { return inFile(name, load(text)) })
	return nil
}

// inFile names the file that an error, which may be nil, is about.
func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("in %s, %w", name, err)
}

func (m *machine) iptablesRestore(program string, args []string) error {
	keeps := slices.Contains(args, "-n") || slices.Contains(args, "--noflush")
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		return slices.Contains([]string{"-n", "--noflush", "-w", "--wait", "-c", "--counters"}, arg)
	})
	if len(args) != 1 || strings.HasPrefix(args[0], "-") {
		return fmt.Errorf("%s: only \"[--noflush] FILE\" can be simulated", program)
	}
	parts := restoreProgram.FindStringSubmatch(program)
	return m.loadFile(args[0], func(text string) error {
		at, err := m.ownIPTables(parts[1] != "")
		if err != nil {
			return err
		}
		if parts[2] != "" && at.Backend != packet.IPTables {
			at.Backend = packet.Backend("iptables" + parts[2])
		}
		tables, err := boot.ParseTables(text)
		if err != nil {
			return err
		}
		if keeps {
			return m.addTables(at, tables)
		}
		return m.restoreWhileRunning(at, tables)
	})
}

// addTables is iptables-restore --noflush, which still empties the chains that the file declares.
func (m *machine) addTables(at packet.Place, tables []boot.Table) error {
	for _, table := range tables {
		at.Table = table.Name
		declared := map[string]bool{}
		for _, line := range table.Chains {
			name, _, isOwn := strings.Cut(line[1:], " -")
			declared[name] = isOwn
		}
		m.host = m.host.WithoutRules(
			func(p packet.Place) bool { return platform.SameTable(p, at) && declared[p.Chain] },
			func(packet.Step) bool { return true })
		if err := m.loadTables(at, []boot.Table{table}, 0); err != nil {
			return err
		}
	}
	return nil
}

// restoreWhileRunning replaces tables under a kube-proxy that runs.
func (m *machine) restoreWhileRunning(at packet.Place, tables []boot.Table) error {
	losesCanary := slices.ContainsFunc(tables, func(t boot.Table) bool {
		return t.Name == "mangle" && !strings.Contains(t.String(), platform.CanaryChain)
	})
	if losesCanary {
		m.assume(healsAfterFlush)
		return m.replaceTables(at, tables, afterFlush)
	}
	m.assume("Prediction: the pod network has put its rules back, and kube-proxy has not. " +
		"It notices a flush only if its canary chain in table mangle is gone.")
	return m.replaceTables(at, tables, platform.ByAgent)
}

// replaceTables is iptables-restore.
func (m *machine) replaceTables(at packet.Place, tables []boot.Table, comeBack platform.Writer) error {
	replaced := func(p packet.Place) bool {
		named := slices.ContainsFunc(tables, func(t boot.Table) bool { return t.Name == p.Table })
		return named && p.Backend == at.Backend && p.Family == at.Family
	}
	m.flush(replaced, comeBack)
	if err := m.resetPolicies(replaced); err != nil {
		return err
	}
	return m.loadTables(at, tables, comeBack)
}

// loadSavedRules does what a service such as netfilter-persistent does when it starts.
func (m *machine) loadSavedRules(unit string, atBoot bool) error {
	for family, name := range boot.SavedRules[unit] {
		if m.files[name] == "" {
			continue
		}
		at, err := m.ownIPTables(family == 1)
		if err != nil {
			return err
		}
		tables, err := boot.ParseTables(m.files[name])
		switch {
		case err != nil:
		case atBoot:
			err = m.restoreAtBoot(at, name, tables)
		default:
			err = m.restoreWhileRunning(at, tables)
		}
		if err != nil {
			return inFile("/"+name, err)
		}
	}
	return nil
}

func (m *machine) restoreAtBoot(at packet.Place, name string, tables []boot.Table) error {
	for i, table := range tables {
		text := table.String()
		if strings.Contains(text, " --match-set ") {
			return errors.New("a rule needs an ipset, and whether that exists at boot was not read")
		}
		if strings.Contains(text, " -m nfacct ") {
			m.assume(fmt.Sprintf("Prediction: /%s fails to load from table %s on. "+
				"It has kube-proxy's nfacct matches, whose counters do not exist at boot.", name, table.Name))
			return m.replaceTables(at, tables[:i], afterReboot)
		}
	}
	return m.replaceTables(at, tables, afterReboot)
}

// nft carries out the commands that are events, and passes the others on.
func (m *machine) nft(args []string) error {
	switch {
	case len(args) == 2 && (args[0] == "-f" || args[0] == "--file"):
		return m.loadFile(args[1], func(text string) error { return m.loadNFT(text, args[1], afterFlush) })
	case strings.Join(args, " ") == "flush ruleset":
		m.predict(func() error { return m.flushRuleset(afterFlush) })
		return nil
	}
	return m.apply(append([]string{"nft"}, args...)...)
}

// flushRuleset empties nftables, which holds the tables of iptables-nft too.
func (m *machine) flushRuleset(comeBack platform.Writer) error {
	if comeBack == afterReboot {
		return nil // nothing has been loaded yet
	}
	if len(m.host.Chains(func(p packet.Place) bool { return p.Backend == packet.IPTables })) > 0 {
		return errors.New("the dump of iptables does not say whether its backend is nftables")
	}
	if m.firewalldRuns() {
		config, err := m.files.Firewalld()
		if err != nil || slices.Compare(config.Version, []int{2, 2}) >= 0 {
			return errors.New("firewalld may protect its table from a flush, as it does since 2.2")
		}
	}
	m.assume(healsAfterFlush)
	if len(m.host.Chains(func(p packet.Place) bool { return p.Table == platform.ProxyTable })) > 0 {
		m.assume("Prediction: kube-proxy in nftables mode has not put its table back. " +
			"It does so when a Service or an endpoint next changes, or when it is restarted.")
	}
	inNFT := func(p packet.Place) bool { return p.Backend != packet.IPTablesLegacy }
	m.flush(inNFT, comeBack)
	return m.resetPolicies(inNFT)
}

var nftTableBlock = regexp.MustCompile(`^(?:add +)?table +[^{\n]*\{`)

// loadNFT is nft -f.
func (m *machine) loadNFT(text, name string, comeBack platform.Writer) error {
	commands, err := m.files.NFTCommands(text)
	for _, command := range commands {
		switch {
		case strings.Join(strings.Fields(command), " ") == "flush ruleset":
			err = m.flushRuleset(comeBack)
		case nftTableBlock.MatchString(command):
			err = m.loadNFTTable(strings.TrimPrefix(command, "add "), text, name)
		default:
			err = m.apply("nft", command)
		}
		if err != nil {
			break
		}
	}
	return err
}

// loadNFTTable adds one table's block, which is a part of a file's text.
func (m *machine) loadNFTTable(block, text, name string) error {
	listing := rules.Listing{Text: block + "\n"}
	// Rules are quoted with their lines only if the block stands in the file as it is.
	unindented := regexp.MustCompile(`(?m)^[ \t]+`).ReplaceAllString(text, "")
	before, _, found := strings.Cut(unindented, block)
	if source := m.source(strings.TrimPrefix(name, "/")); found && source.File != "" {
		listing.Source = packet.Source{File: source.File, Line: 1 + strings.Count(before, "\n")}
	}
	loaded, err := readRules(listing)
	if err != nil {
		return err
	}
	for _, chain := range loaded.Chains(func(packet.Place) bool { return true }) {
		at := chain.Policy.Place
		if platform.IsShared(at) || platform.WriterOfChain(at) != platform.ByAdministrator {
			return fmt.Errorf("table %s %s holds chains of %s, and what becomes of those is not modelled",
				at.Family, at.Table, cmp.Or(platform.OwnerOfChain(at).String(), "iptables"))
		}
	}
	m.host = m.host.WithRulesOf(loaded, func(packet.Step) bool { return false })
	return nil
}

// loadNFTablesConf does what nftables.service does when it starts.
func (m *machine) loadNFTablesConf(comeBack platform.Writer) error {
	name := m.files.NFTablesConf()
	return inFile("/"+name, m.loadNFT(m.files[name], "/"+name, comeBack))
}
