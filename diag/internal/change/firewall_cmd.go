package change

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
)

// This file simulates firewall-cmd.

var errFirewallCmd = errors.New("firewall-cmd: only --reload, --runtime-to-permanent, --set-default-zone, --set-target, " +
	"--change-interface, --direct --add-rule, and --add-… or --remove-… of a port, service, protocol, source, interface, " +
	"rich-rule, masquerade or forward can be simulated")

// firewalldOption is an option of firewall-cmd, with its value.
type firewalldOption struct{ name, value string }

// zoneSettings gives, for the end of an --add-… or --remove-… option, the setting that it changes.
var zoneSettings = map[string]string{
	"port": "ports", "service": "services", "protocol": "protocols", "source": "sources", "interface": "interfaces",
	"rich-rule": boot.RichRules, "masquerade": "masquerade", "forward": "forward",
}

func isSwitch(setting string) bool { return setting == "masquerade" || setting == "forward" }

func (m *machine) firewallCmd(args []string) error {
	permanent := slices.Contains(args, "--permanent")
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--permanent" || arg == "-q" || arg == "--quiet" })
	if m.files.WereRead() && !m.firewalldRuns() {
		m.assume("Where firewalld does not run, firewall-cmd fails and changes nothing.")
		return nil
	}
	switch command := strings.Join(args, " "); {
	case command == "--reload", command == "--complete-reload":
		m.predict(m.reloadFirewalld)
		return nil
	case command == "--runtime-to-permanent":
		m.predict(m.saveRunningZones)
		return nil
	case strings.HasPrefix(command, "--direct ") && permanent:
		return m.saveDirectRule(args[1:])
	case strings.HasPrefix(command, "--direct "):
		host, err := addDirectRule(m.host, args[1:])
		m.host = cmp.Or(host, m.host)
		return err
	}
	zone := ""
	var actions []firewalldOption
	for _, option := range parseFirewalldOptions(args) {
		if option.name == "--zone" {
			zone = option.value
		} else {
			actions = append(actions, option)
		}
	}
	if len(actions) == 0 || slices.ContainsFunc(actions, func(o firewalldOption) bool { return !o.isKnown(permanent) }) {
		return errFirewallCmd
	}
	zone = cmp.Or(zone, DefaultZone(m.host))
	edit := m.editRunningZone
	if permanent {
		edit = m.editPermanentZone
	}
	for _, action := range actions {
		if err := edit(zone, action); err != nil {
			return err
		}
	}
	return nil
}

// parseFirewalldOptions reads options that are written "--name=value" or "--name value".
func parseFirewalldOptions(args []string) (options []firewalldOption) {
	for len(args) > 0 {
		name, value, hasValue := strings.Cut(args[0], "=")
		args = args[1:]
		if !hasValue && len(args) > 0 && !strings.HasPrefix(args[0], "--") {
			value = args[0]
			args = args[1:]
		}
		options = append(options, firewalldOption{name, value})
	}
	return options
}

// parts splits an option such as --add-port into "add" and the setting "ports".
func (o firewalldOption) parts() (verb, setting string) {
	verb, noun, _ := strings.Cut(strings.TrimPrefix(o.name, "--"), "-")
	return verb, zoneSettings[noun]
}

func (o firewalldOption) isKnown(permanent bool) bool {
	verb, setting := o.parts()
	switch {
	case o.name == "--set-target":
		return permanent
	case o.name == "--set-default-zone":
		return !permanent
	case verb == "change":
		return setting == "interfaces" || setting == "sources"
	}
	return setting != "" && (verb == "add" || verb == "remove") && isSwitch(setting) == (o.value == "")
}

// edit makes the option's change to one of the zones.
func (o firewalldOption) edit(zones boot.Zones, name string) error {
	zone := zones[name]
	if zone == nil {
		return fmt.Errorf("firewall-cmd: the node has no zone %q", name)
	}
	verb, setting := o.parts()
	isSeveralWords := setting != boot.RichRules && strings.ContainsAny(o.value, " \t")
	isNoRule := setting == boot.RichRules && !strings.HasPrefix(o.value, "rule ")
	if isSeveralWords || isNoRule || strings.Contains(o.value, "\n") {
		return fmt.Errorf("firewall-cmd: %q is no value for %s", o.value, o.name)
	}
	if setting == "ports" {
		ports, protocol, _ := strings.Cut(o.value, "/")
		if err := new(Traffic).setPorts(ports, protocol); err != nil {
			return fmt.Errorf("firewall-cmd: %w", err)
		}
	}
	// A listing quotes the values in a rich rule, and a command need not.
	listed := slices.IndexFunc(zone[setting], func(value string) bool {
		return strings.ReplaceAll(value, `"`, "") == strings.ReplaceAll(o.value, `"`, "")
	})
	isMember := setting == "interfaces" || setting == "sources"
	switch other := zones.Of(setting, o.value); {
	case o.name == "--set-target":
		zone["target"] = []string{o.value}
	case isSwitch(setting):
		zone[setting] = []string{map[string]string{"add": "yes", "remove": "no"}[verb]}
	case verb == "remove" && listed < 0:
		return fmt.Errorf("firewall-cmd: zone %s does not list %q among its %s", name, o.value, setting)
	case verb == "remove":
		zone.Remove(setting, zone[setting][listed])
	case isMember && verb == "add" && other != "" && other != name:
		return fmt.Errorf("firewall-cmd: %s is in zone %s already", o.value, other)
	case isMember:
		zones.Bind(name, setting, o.value)
	case listed < 0:
		zone[setting] = append(zone[setting], o.value)
	}
	return nil
}

func (m *machine) editPermanentZone(zone string, action firewalldOption) error {
	m.assume("firewall-cmd --permanent changes no rule until firewalld is reloaded.")
	if m.files[boot.PermanentZones] == "" {
		return nil // and a reload is unknown either way
	}
	zones := boot.ParseZones(m.files[boot.PermanentZones])
	if err := action.edit(zones, zone); err != nil {
		return err
	}
	m.setPermanentZones(zones)
	return nil
}

// setPermanentZones first notes the running zones, of which some settings are known only as copies of the permanent ones.
func (m *machine) setPermanentZones(zones boot.Zones) {
	if running, err := m.runningZones(); err == nil {
		m.setFiles(m.files.With(boot.RuntimeZones, running.String()))
	}
	m.setFiles(m.files.With(boot.PermanentZones, zones.String()))
}

func (m *machine) editRunningZone(zone string, action firewalldOption) error {
	zones, zonesErr := m.runningZones()
	host, err := addToZone(m.host, zone, action)
	needsZones := errors.Is(err, errNeedsZones)
	if needsZones && zones == nil {
		m.predict(func() error { return zonesErr })
		return nil
	}
	keepsZones := zones != nil && m.files.WereRead()
	if !needsZones && !keepsZones {
		m.host = cmp.Or(host, m.host)
		return err
	}
	defaultZone := DefaultZone(m.host)
	if action.name == "--set-default-zone" {
		if zones[action.value] == nil {
			return fmt.Errorf("firewall-cmd: the node has no zone %q", action.value)
		}
		m.moveCards(zones, defaultZone, action.value)
		defaultZone = action.value
	} else if err := action.edit(zones, zone); err != nil {
		return err
	}
	if err == nil {
		m.host = host
	} else {
		m.predict(func() error { return m.rewriteZones(zones, defaultZone) })
	}
	m.setFiles(m.files.With(boot.RuntimeZones, zones.String()))
	return nil
}

// moveCards changes the default zone. The interfaces that are in it only because it is the default go along.
func (m *machine) moveCards(zones boot.Zones, from, to string) {
	permanent := boot.ParseZones(m.files[boot.PermanentZones])
	for _, link := range zones[from]["interfaces"] {
		if m.isNetworkCard(link) && permanent.Of("interfaces", link) == "" {
			zones.Bind(to, "interfaces", link)
		}
	}
	if m.files[boot.FirewalldConf] != "" {
		m.setFiles(m.files.WithVariable(boot.FirewalldConf, "DefaultZone", to))
	}
}

func (m *machine) saveRunningZones() error {
	zones, err := m.runningZones()
	if err == nil {
		m.setPermanentZones(zones)
		m.assume("Prediction: --runtime-to-permanent saves the zones. Direct rules that were not permanent are taken to stay unsaved.")
	}
	return err
}

// saveDirectRule handles "--add-rule FAMILY TABLE CHAIN PRIORITY ARGS" with --permanent.
func (m *machine) saveDirectRule(args []string) error {
	if len(args) < 6 || args[0] != "--add-rule" {
		return errFirewallCmd
	}
	priority, err := strconv.Atoi(args[4])
	if err != nil {
		return fmt.Errorf("firewall-cmd: %q is no priority", args[4])
	}
	arguments, err := Line(args[5:]...)
	if err != nil {
		return err
	}
	m.predict(func() error {
		files, err := m.files.WithDirectRule(boot.DirectRule{
			Family: args[1], Table: args[2], Chain: args[3], Priority: priority, Arguments: arguments,
		})
		if err == nil {
			m.setFiles(files)
		}
		return err
	})
	return nil
}

// Unsaved returns the commands that add to firewalld's permanent zones what only its running ones have.
func Unsaved(c *cluster.Cluster, n *cluster.Node) (lines []string) {
	m := newMachine(c, n)
	running, err := m.runningZones()
	permanent := boot.ParseZones(m.files[boot.PermanentZones])
	if err != nil || !m.firewalldRuns() {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(permanent)) {
		for _, noun := range slices.Sorted(maps.Keys(zoneSettings)) {
			setting := zoneSettings[noun]
			for _, value := range running[name][setting] {
				// NetworkManager and Docker put their own interfaces back.
				isManaged := setting == "interfaces" && (name == "docker" || m.isNetworkCard(value))
				if permanent[name].Has(setting, value) || value == "no" || isManaged {
					continue
				}
				option := "--add-" + noun
				if !isSwitch(setting) {
					option += "=" + value
				}
				line, _ := Line("firewall-cmd", "--permanent", "--zone="+name, option) // a fix with an empty line is not printed
				lines = append(lines, line)
			}
		}
	}
	return lines
}
