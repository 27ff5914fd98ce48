package change

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file simulates a reboot.

const (
	ipv4Forwarding = "net.ipv4.ip_forward"
	ipv6Forwarding = "net.ipv6.conf.all.forwarding"
)

func isReboot(args []string) bool {
	return slices.Contains([]string{"reboot", "reboot now", "systemctl reboot", "shutdown -r now"}, strings.Join(args, " "))
}

func (m *machine) reboot() {
	m.predict(func() error {
		if !m.files.WereRead() {
			return errNoBoot
		}
		m.assume("Prediction: after the reboot the node has the same links, routes and pods, and kube-proxy, the pod network, " +
			"portmap and Docker have written their rules again. Until then nothing on the node answers.")
		m.assume("Prediction: the reboot loads only what is in /etc. Scripts, and settings in /usr/lib, were not read.")
		everywhere := func(packet.Place) bool { return true }
		m.flush(everywhere, afterReboot)
		if err := m.resetPolicies(everywhere); err != nil {
			return err
		}
		if err := m.applySysctls(m.files.Sysctls()); err != nil {
			return err
		}
		if err := m.startFirewallAtBoot(); err != nil {
			return err
		}
		if err := m.setForwardingAtBoot(); err != nil {
			return err
		}
		return m.setBridgeNetfilterAtBoot()
	})
}

// startFirewallAtBoot starts the one service that loads rules.
func (m *machine) startFirewallAtBoot() error {
	var starting []string
	for _, name := range firewallUnits {
		if m.files.Unit(name).Enabled && m.hasRulesToLoad(name) {
			starting = append(starting, name)
		}
	}
	var err error
	switch name := strings.Join(starting, " and "); name {
	case "":
	case "firewalld":
		err = m.startFirewalldAtBoot()
	case "nftables":
		err = m.loadNFTablesConf(afterReboot)
	case "ufw":
		err = m.startUFW(afterReboot)
	case "netfilter-persistent", "iptables":
		err = m.loadSavedRules(name, true)
	default:
		err = fmt.Errorf("%s load rules at boot, and their order is not known", name)
	}
	for _, name := range firewallUnits {
		unit := m.files.Unit(name)
		unit.Active = unit.Enabled
		m.setFiles(m.files.WithUnit(name, unit))
	}
	return err
}

func (m *machine) hasRulesToLoad(unit string) bool {
	switch unit {
	case "firewalld":
		return true
	case "nftables":
		return m.files[m.files.NFTablesConf()] != ""
	case "ufw":
		return m.files.UFWIsEnabled()
	}
	names := boot.SavedRules[unit]
	return m.files[names[0]]+m.files[names[1]] != ""
}

func (m *machine) startFirewalldAtBoot() error {
	config, err := m.files.Firewalld()
	if err != nil {
		return err
	}
	if err := m.rebindInterfaces(config, false); err != nil {
		return err
	}
	return m.writeFirewalld(config, afterReboot)
}

// applySysctls sets those of the settings that are modelled.
func (m *machine) applySysctls(settings []boot.Sysctl) error {
	for _, s := range settings {
		names := []string{s.Name}
		link, setting, _ := strings.Cut(strings.TrimPrefix(s.Name, "net.ipv4.conf."), ".")
		if setting == "rp_filter" {
			names = m.pathFilterSettings(link, s.Value)
		} else if s.Name != ipv4Forwarding && s.Name != ipv6Forwarding {
			continue // kube-proxy and the pod network set the others as they need them
		}
		for _, name := range names {
			if err := m.setSysctl(name, s.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// pathFilterSettings names the settings that a line for some links' rp_filter ends up changing.
func (m *machine) pathFilterSettings(links string, value int64) (names []string) {
	current, _ := m.host.Setting(rules.LinkSetting("default", "rp_filter"))
	if links == "default" && current.Value != value {
		links = "*" // links are made after the file is read
	}
	if links == "all" {
		return []string{rules.LinkSetting(links, "rp_filter")}
	}
	for _, link := range m.host.Links() {
		if matched, _ := path.Match(strings.ReplaceAll(links, "/", "."), link.Name); matched {
			names = append(names, rules.LinkSetting(link.Name, "rp_filter"))
		}
	}
	return names
}

// setSysctl leaves a setting alone that has the value, so that it can still be quoted from the input.
func (m *machine) setSysctl(name string, value int64) error {
	if current, shown := m.host.Setting(name); shown && current.Value == value {
		return nil
	}
	return m.apply("sysctl", fmt.Sprintf("%s=%d", name, value))
}

// savedSysctl returns the value that the boot's files leave one setting with, by any of its names.
func (m *machine) savedSysctl(usual int64, names ...string) int64 {
	settings := m.files.Sysctls()
	if m.files.UFWIsEnabled() && m.files.Unit("ufw").Enabled {
		settings = append(settings, m.ufwSysctls()...)
	}
	for _, s := range slices.Backward(settings) {
		if slices.Contains(names, s.Name) {
			return s.Value
		}
	}
	return usual
}

// kernelIsLookedAfter reports whether a distribution or a pod network may set up the kernel by itself. flannel does not.
func (m *machine) kernelIsLookedAfter() bool {
	isOther := func(network *platform.Component) bool { return network != platform.Flannel }
	return m.cluster.Distribution != nil || slices.ContainsFunc(m.cluster.PodNetworks, isOther)
}

func (m *machine) dockerStarts() bool {
	docker := m.files.Unit("docker")
	return docker.Enabled || docker.Active // its socket starts it too
}

func (m *machine) setForwardingAtBoot() error {
	saved := [2]bool{
		m.savedSysctl(0, ipv4Forwarding, rules.LinkSetting("all", "forwarding")) != 0,
		m.savedSysctl(0, ipv6Forwarding) != 0,
	}
	if m.dockerStarts() && !saved[0] {
		if err := m.dropForwardingAsDocker(); err != nil {
			return err
		}
	}
	for family, name := range []string{ipv4Forwarding, ipv6Forwarding} {
		like := cluster.ExternalAddrs[family]
		// The plugin that gives a pod its address turns forwarding on. So do Docker, and kube-proxy in IPVS mode.
		runsPod := slices.ContainsFunc(m.node.Pods, func(pod *cluster.Pod) bool { return !pod.HostNetwork && pod.Addr(like).IsValid() })
		byProgram := family == 0 && (m.dockerStarts() || m.host.Link(platform.IPVSLink) != nil)
		var err error
		switch {
		case saved[family], runsPod, byProgram:
			err = m.setSysctl(name, 1)
		case m.kernelIsLookedAfter() || !m.cluster.Objects.Listed["Pod"]:
			err = m.keepSysctl(name)
		default:
			err = m.setSysctl(name, 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keepSysctl gives a setting the value that it had before the reboot.
func (m *machine) keepSysctl(name string) error {
	before, shown := m.cluster.State(m.node).Own.Setting(name)
	if !shown {
		return nil
	}
	m.assume("Prediction: the distribution or the pod network sets forwarding and bridge netfilter as they are now.")
	return m.setSysctl(name, before.Value)
}

// dropForwardingAsDocker sets the policy, as Docker does when it has to turn forwarding on itself.
func (m *machine) dropForwardingAsDocker() error {
	isForward := func(p packet.Place) bool {
		return p.Table == "filter" && p.Chain == "FORWARD" && p.Family == packet.IPv4
	}
	for _, chain := range m.host.Chains(isForward) {
		if at := chain.Policy.Place; platform.Docker.InTable(m.host, at) {
			m.assume("Prediction: Docker sets the FORWARD policy to DROP at boot, because no file in /etc turns forwarding on before it.")
			return m.setPolicy(at, "DROP")
		}
	}
	return nil
}

func (m *machine) setBridgeNetfilterAtBoot() error {
	if !m.files.LoadsModule("br_netfilter") {
		if m.kernelIsLookedAfter() || m.dockerStarts() {
			return m.keepSysctl("net.bridge.bridge-nf-call-iptables")
		}
		return m.apply("modprobe", "-r", "br_netfilter")
	}
	for _, name := range []string{"net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables"} {
		if err := m.setSysctl(name, m.savedSysctl(1, name)); err != nil {
			return err
		}
	}
	return nil
}
