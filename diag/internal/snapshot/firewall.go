package snapshot

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	ufwPolicy = regexp.MustCompile(`(\w+) \((incoming|routed)\)`)
	ufwRow    = regexp.MustCompile(`^(?:\[ *\d+\] *)?(.+?)\s+((?:ALLOW|DENY|REJECT|LIMIT)(?: (?:IN|OUT|FWD))?)\s+(.+?)(?:\s+#.*)?$`)
)

// readFirewalld reads the zones that firewall-cmd lists. The abridged zones of
// --get-active-zones are left out: their ports are unknown, not closed.
func readFirewalld(text string, at packet.Source) *Firewalld {
	var zones []Zone
	var hasPorts []bool
	for line := range strings.Lines(text) {
		line = strings.Clone(strings.TrimSpace(line))
		key, value, isField := strings.Cut(line, ":")
		switch last := len(zones) - 1; {
		case line == "":
		case strings.HasPrefix(line, "rule ") && last >= 0:
			zones[last].RichRules = append(zones[last].RichRules, line)
		case strings.Contains(key, "="): // a forwarded port
		case isField && last >= 0:
			zones[last].set(key, strings.Fields(value))
			hasPorts[last] = hasPorts[last] || key == "ports"
		case !isField:
			name, state, _ := strings.Cut(squeeze(line), " ")
			zones, hasPorts = append(zones, Zone{
				Name: name, Active: strings.Contains(state, "active"), Default: strings.Contains(state, "default"),
				Target: "default", Source: at, Text: line,
			}), append(hasPorts, false)
		}
		at.Line++
	}
	var f Firewalld
	for i, zone := range zones {
		if hasPorts[i] {
			f.Zones = append(f.Zones, zone)
		}
	}
	if f.Zones == nil {
		return nil
	}
	return &f
}

func (z *Zone) set(key string, values []string) {
	if len(values) == 0 {
		return
	}
	switch key {
	case "target":
		z.Target = values[0]
	case "interfaces":
		z.Interfaces = values
	case "sources":
		z.Sources = values
	case "services":
		z.Services = values
	case "ports":
		z.Ports = values
	case "protocols":
		z.Protocols = values
	case "forward":
		z.Forward = values[0] == "yes"
	case "masquerade":
		z.Masquerade = values[0] == "yes"
	}
}

// with adds zones that were listed later, replacing their namesakes. f may be nil.
func (f *Firewalld) with(later *Firewalld) *Firewalld {
	if f == nil {
		return later
	}
	kept := slices.DeleteFunc(f.Zones, func(old Zone) bool {
		return slices.ContainsFunc(later.Zones, func(z Zone) bool { return z.Name == old.Name })
	})
	return &Firewalld{Zones: append(kept, later.Zones...)}
}

// readUFW reads the output of ufw status, plain, verbose or numbered.
func readUFW(text string, at packet.Source) *UFW {
	u := &UFW{Active: true, Source: at}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if squeeze(line) == "Status: inactive" {
			u.Active = false
		} else if strings.HasPrefix(line, "Default:") {
			for _, m := range ufwPolicy.FindAllStringSubmatch(line, -1) {
				if m[2] == "incoming" {
					u.Incoming = m[1]
				} else {
					u.Routed = m[1]
				}
			}
		} else if m := ufwRow.FindStringSubmatch(line); m != nil {
			u.Rules = append(u.Rules, UFWRule{To: squeeze(m[1]), Action: m[2], From: squeeze(m[3]), Source: at, Text: line})
		}
		at.Line++
	}
	return u
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), " ") }
