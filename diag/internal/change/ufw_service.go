package change

import (
	"errors"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/rulegen"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file simulates ufw as a whole: turning it on and off, and its policies.

func (m *machine) ufw(args []string) error {
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--force" })
	var event func() error
	switch command := strings.Join(args, " "); {
	case command == "enable":
		event = func() error {
			m.setFiles(m.files.WithVariable(boot.UFWConf, "ENABLED", "yes"))
			return m.reloadUFW()
		}
	case command == "disable":
		event = func() error {
			m.setFiles(m.files.WithVariable(boot.UFWConf, "ENABLED", "no"))
			return m.stopUFW()
		}
	case command == "reload":
		event = m.reloadUFW
	case strings.HasPrefix(command, "default "):
		chain := map[string]string{"": "INPUT", "incoming": "INPUT", "outgoing": "OUTPUT", "routed": "FORWARD"}[strings.Join(args[2:], " ")]
		policy := ufwTargets[args[1]]
		if chain == "" || policy == "" {
			return errUFW
		}
		event = func() error {
			m.setFiles(m.files.WithVariable(boot.UFWDefaults, "DEFAULT_"+chain+"_POLICY", policy))
			return m.reloadUFW()
		}
	default:
		return m.ufwRuleCommand(args)
	}
	m.predict(func() error {
		switch {
		case m.files[boot.UFWConf] != "":
			return event()
		case m.files.WereRead() && !m.files.Unit("ufw").Installed:
			m.assume("Where ufw is not installed, the command changes nothing.")
			return nil
		}
		return errors.New("ufw's configuration was not read")
	})
	return nil
}

// ufwRuns reports whether ufw's rules are in force. Once stopped, it leaves its outer chains behind, empty.
func (m *machine) ufwRuns() bool {
	return len(m.host.Chains(func(p packet.Place) bool { return p.Chain == "ufw-user-input" })) > 0
}

func (m *machine) reloadUFW() error {
	if err := m.stopUFW(); err != nil {
		return err
	}
	return m.startUFW(0)
}

// ufwOuterChain matches the chains that built-in ones jump to. ufw leaves them in their places when it stops.
func ufwOuterChain(p packet.Place) bool {
	_, rest, _ := strings.Cut(p.Chain, "-")
	stage, _, _ := strings.Cut(rest, "-")
	return slices.Contains([]string{"before", "after", "reject", "track"}, stage)
}

func (m *machine) stopUFW() error {
	if !m.ufwRuns() {
		return nil
	}
	at, err := m.ownIPTables(false)
	if err != nil {
		return err
	}
	isUFWs := func(p packet.Place) bool { return platform.OwnerOfChain(p) == platform.UFW }
	m.host = m.host.WithoutChains(func(p packet.Place) bool { return isUFWs(p) && !ufwOuterChain(p) })
	m.host = m.host.WithoutRules(isUFWs, func(packet.Step) bool { return true })
	return m.resetPolicies(func(p packet.Place) bool { return p.Backend == at.Backend && p.Table == "filter" })
}

// startUFW adds ufw's rules, if it is enabled. The writers in later start after it.
func (m *machine) startUFW(later platform.Writer) error {
	if !m.files.UFWIsEnabled() || m.ufwRuns() {
		return nil
	}
	for _, ipv6 := range []bool{false, true} {
		config, err := m.files.UFW(ipv6)
		if err != nil {
			return err
		}
		at, err := m.ownIPTables(ipv6)
		if err != nil {
			return err
		}
		if err := m.loadUFW(at, config, later); err != nil {
			return inFile("ufw's rules", err)
		}
	}
	m.assume("Prediction: ufw's rules are those of its files in /etc/ufw. Its scripts before.init and after.init do nothing.")
	return m.applySysctls(m.ufwSysctls())
}

func (m *machine) loadUFW(at packet.Place, config *boot.UFW, later platform.Writer) error {
	tables := rulegen.WholeUFW(config)
	if config.Unused {
		return m.replaceTables(at, tables, later|afterFlush)
	}
	at.Table = "filter"
	if platform.UFW.InTable(m.host, at) {
		filter := &tables[len(tables)-1]
		filter.Rules = slices.DeleteFunc(filter.Rules, func(rule string) bool {
			words := strings.Fields(rule)
			return len(words) == 4 && platform.IsShared(packet.Place{Chain: words[1]}) && strings.HasPrefix(words[3], "ufw")
		})
	}
	return m.loadTables(at, tables, later)
}

func (m *machine) ufwSysctls() []boot.Sysctl {
	return m.files.SysctlsIn(strings.TrimPrefix(m.files.Variable(boot.UFWDefaults, "IPT_SYSCTL"), "/"))
}
