package change

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file simulates systemctl, for the services that load rules.

var (
	errSystemctl = errors.New("systemctl: only reboot, and start, stop, restart, reload, enable, disable, mask and unmask " +
		"of firewalld, ufw, nftables, netfilter-persistent and iptables can be simulated")
	errNoBoot = errors.New("the node's boot configuration was not read")
)

// firewallUnits are the services that load rules.
var firewallUnits = []string{"nftables", "ufw", "netfilter-persistent", "iptables", "firewalld"}

// alsoNow gives what --now adds to a verb.
var alsoNow = map[string]string{"enable": "start", "disable": "stop", "mask": "stop"}

func (m *machine) systemctl(args []string) error {
	now := slices.Contains(args, "--now")
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--now" })
	verbs := []string{"start", "stop", "restart", "reload", "enable", "disable", "mask", "unmask"}
	if len(args) < 2 || !slices.Contains(verbs, args[0]) {
		return errSystemctl
	}
	for _, name := range args[1:] {
		name = strings.TrimSuffix(name, ".service")
		if !slices.Contains(firewallUnits, name) {
			return errSystemctl
		}
		m.predict(func() error { return m.changeUnit(name, args[0], now) })
	}
	return nil
}

func (m *machine) changeUnit(name, verb string, now bool) error {
	if !m.files.WereRead() {
		return errNoBoot
	}
	unit := m.files.Unit(name)
	if !unit.Installed {
		m.assume(fmt.Sprintf("Where %s.service is not installed, the command changes nothing.", name))
		return nil
	}
	switch verb {
	case "enable", "disable":
		unit.Enabled = verb == "enable"
	case "mask", "unmask":
		unit.Masked = verb == "mask"
	}
	if now {
		verb = cmp.Or(alsoNow[verb], verb)
	}
	stops := unit.Active && (verb == "stop" || verb == "restart")
	starts := !unit.Masked && (verb == "restart" || verb == "start" && !unit.Active)
	if verb == "reload" && unit.Active {
		return m.reloadUnit(name)
	}
	if stops {
		if err := m.stopUnit(name, starts); err != nil {
			return err
		}
		unit.Active = false
	}
	if starts {
		if err := m.startUnit(name); err != nil {
			return err
		}
		unit.Active = true
	}
	m.setFiles(m.files.WithUnit(name, unit))
	return nil
}

func (m *machine) startUnit(name string) error {
	switch name {
	case "firewalld":
		return m.startFirewalld()
	case "nftables":
		return m.loadNFTablesConf(afterFlush)
	case "ufw":
		return m.startUFW(0)
	}
	return m.loadSavedRules(name, false)
}

func (m *machine) stopUnit(name string, startsAgain bool) error {
	switch name {
	case "firewalld":
		if startsAgain {
			return nil // it flushes the same when it starts
		}
		return m.stopFirewalld()
	case "nftables":
		return m.flushRuleset(afterFlush)
	case "ufw":
		return m.stopUFW()
	case "iptables":
		at, err := m.ownIPTables(false)
		if err != nil {
			return err
		}
		inOwn := func(p packet.Place) bool { return p.Backend == at.Backend && p.Family == at.Family }
		m.assume(healsAfterFlush)
		m.flush(inOwn, afterFlush)
		return m.resetPolicies(inOwn)
	}
	return nil // netfilter-persistent leaves the rules as they are
}

func (m *machine) reloadUnit(name string) error {
	switch name {
	case "firewalld":
		return m.reloadFirewalld()
	case "ufw":
		return m.reloadUFW()
	}
	return m.startUnit(name)
}

// firewalldRuns trusts systemd where it was asked, and else the rules.
func (m *machine) firewalldRuns() bool {
	if m.files.WereRead() {
		return m.files.Unit("firewalld").Active
	}
	return platform.Firewalld.OnHost(m.host)
}
