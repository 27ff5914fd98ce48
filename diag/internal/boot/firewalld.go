package boot

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// firewalld's files.
const (
	// PermanentZones is the output of firewall-cmd --permanent --list-all-zones.
	PermanentZones = "firewalld-permanent.txt"
	// RuntimeZones is what --runtime-to-permanent would save. It exists only once a command has changed the running zones.
	RuntimeZones  = "firewalld-runtime.txt"
	FirewalldConf = "etc/firewalld/firewalld.conf"

	firewalldVersion = "firewalld-version.txt"
	directRules      = "etc/firewalld/direct.xml"
)

// Firewalld is a configuration of firewalld.
type Firewalld struct {
	// Version is major, minor and patch.
	Version     []int
	DefaultZone string
	UsesNFT     bool
	// KeepsInterfaces says that a reload leaves each interface in its zone.
	KeepsInterfaces bool
	// CleansUp says that the rules go when it stops.
	CleansUp bool
	// FiltersIPv6Paths says that it drops IPv6 packets that come in by another link than the way back.
	FiltersIPv6Paths bool
	Zones            Zones
	// Services has the ports of the administrator's own services, written as in a zone.
	Services map[string][]string
	Direct   []DirectRule
}

// Zones are firewalld's zones, by name.
type Zones map[string]Zone

// Zone has the values of a zone's settings, by the names that firewall-cmd lists them under.
type Zone map[string][]string

// RichRules is the setting whose values are whole lines.
const RichRules = "rich rules"

// Has reports whether a setting has a value, such as "yes" for "masquerade".
func (z Zone) Has(setting, value string) bool { return slices.Contains(z[setting], value) }

// DirectRule is a rule in iptables' own syntax.
type DirectRule struct {
	Family    string `xml:"ipv,attr"`
	Table     string `xml:"table,attr"`
	Chain     string `xml:"chain,attr"`
	Priority  int    `xml:"priority,attr"`
	Arguments string `xml:",chardata"`
}

type element struct{ XMLName xml.Name }

type directFile struct {
	XMLName xml.Name     `xml:"direct"`
	Rules   []DirectRule `xml:"rule"`
	Others  []element    `xml:",any"`
}

// Firewalld returns the permanent configuration. The error says what is missing, or cannot be expressed.
func (f Files) Firewalld() (*Firewalld, error) {
	setting := func(name, usual string) string {
		return strings.ToLower(cmp.Or(f.Variable(FirewalldConf, name), usual))
	}
	isOn := func(name, usual string) bool {
		return slices.Contains([]string{"yes", "true", "strict"}, setting(name, usual))
	}
	config := &Firewalld{
		Version:          make([]int, 3),
		DefaultZone:      cmp.Or(f.Variable(FirewalldConf, "DefaultZone"), "public"),
		UsesNFT:          setting("FirewallBackend", "nftables") == "nftables",
		KeepsInterfaces:  !isOn("FlushAllOnReload", "yes"),
		CleansUp:         isOn("CleanupOnExit", "yes"),
		FiltersIPv6Paths: isOn("IPv6_rpfilter", "yes"),
		Zones:            ParseZones(f[PermanentZones]),
	}
	_, err := fmt.Sscanf(f[firewalldVersion], "%d.%d.%d", &config.Version[0], &config.Version[1], &config.Version[2])
	policies := f.Glob("etc/firewalld/policies/*.xml")
	switch {
	case f[FirewalldConf] == "" || len(config.Zones) == 0:
		return nil, errors.New("firewalld's permanent configuration was not read")
	case err != nil:
		return nil, errors.New("firewalld's version was not read")
	case config.Version[0] < 1:
		return nil, errors.New("firewalld before 1.0 forwards by other rules, which are not modelled")
	case len(policies) > 0:
		return nil, fmt.Errorf("firewalld has a policy, /%s, and policies are not modelled", policies[0])
	case isOn("StrictForwardPorts", "no"):
		return nil, errors.New("firewalld's StrictForwardPorts is not modelled")
	case config.Zones[config.DefaultZone] == nil:
		return nil, fmt.Errorf("firewalld's default zone %q is not among those that were read", config.DefaultZone)
	}
	config.Services = f.services()
	config.Direct, err = f.directRules()
	return config, err
}

// services gives no ports for a service that has more than ports, or cannot be read.
func (f Files) services() map[string][]string {
	services := map[string][]string{}
	for _, name := range f.Glob("etc/firewalld/services/*.xml") {
		var service struct {
			Short       string `xml:"short"`
			Description string `xml:"description"`
			Ports       []struct {
				Port     string `xml:"port,attr"`
				Protocol string `xml:"protocol,attr"`
			} `xml:"port"`
			Others []element `xml:",any"`
		}
		var ports []string
		if xml.Unmarshal([]byte(f[name]), &service) == nil && service.Others == nil {
			for _, p := range service.Ports {
				ports = append(ports, p.Port+"/"+p.Protocol)
			}
		}
		services[strings.TrimSuffix(path.Base(name), ".xml")] = ports
	}
	return services
}

func (f Files) directRules() ([]DirectRule, error) {
	var file directFile
	if err := xml.Unmarshal([]byte(cmp.Or(f[directRules], "<direct/>")), &file); err != nil {
		return nil, fmt.Errorf("/%s cannot be read: %w", directRules, err)
	}
	if file.Others != nil {
		return nil, fmt.Errorf("/%s has a %s, and only its rules are modelled", directRules, file.Others[0].XMLName.Local)
	}
	slices.SortStableFunc(file.Rules, func(a, b DirectRule) int { return a.Priority - b.Priority })
	return file.Rules, nil
}

// WithDirectRule returns the files with one more permanent direct rule.
func (f Files) WithDirectRule(rule DirectRule) (Files, error) {
	rules, err := f.directRules()
	if err != nil {
		return nil, err
	}
	text, err := xml.Marshal(directFile{Rules: append(rules, rule)})
	return f.With(directRules, string(text)), err
}

// ParseZones reads the output of firewall-cmd --list-all-zones.
func ParseZones(text string) Zones {
	zones := Zones{}
	zone := Zone{} // takes what stands before the first zone's name
	for _, line := range lines(text) {
		setting, values, isSetting := strings.Cut(line, ":")
		switch {
		case strings.HasPrefix(line, "rule "):
			zone[RichRules] = append(zone[RichRules], line)
		case strings.Contains(setting, "="):
			zone["forward-ports"] = append(zone["forward-ports"], line)
		case isSetting:
			zone[setting] = strings.Fields(values)
		default:
			zone = Zone{}
			zones[strings.Fields(line)[0]] = zone
		}
	}
	return zones
}

// String writes the zones as ParseZones reads them.
func (zones Zones) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(zones)) {
		fmt.Fprintln(&text, name)
		for _, setting := range slices.Sorted(maps.Keys(zones[name])) {
			separator := " "
			if setting == RichRules {
				separator = "\n\t"
			}
			fmt.Fprintf(&text, "  %s:%s%s\n", setting, separator, strings.Join(zones[name][setting], separator))
		}
	}
	return text.String()
}

// Of returns the zone that has an interface or a source, or "".
func (zones Zones) Of(setting, value string) string {
	for _, name := range slices.Sorted(maps.Keys(zones)) {
		if zones[name].Has(setting, value) {
			return name
		}
	}
	return ""
}

// Remove takes a value from a zone's setting.
func (z Zone) Remove(setting, value string) {
	z[setting] = slices.DeleteFunc(slices.Clone(z[setting]), func(v string) bool { return v == value })
}

// Bind puts an interface or a source in a zone, and takes it from any other.
func (zones Zones) Bind(zone, setting, value string) {
	for _, other := range zones {
		other.Remove(setting, value)
	}
	zones[zone][setting] = append(zones[zone][setting], value)
}
