package snapshot

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

func (c *content) readFirewalld(piece paste.Piece, p *part, command string) {
	p.firewalld = parseFirewalld(piece.Text, c.at(piece.Line))
	switch {
	case strings.Contains(command, "permanent"), strings.Contains(command, "offline"):
		c.skip(p.line, "this is firewalld's permanent configuration, and what is running may differ")
	case p.firewalld == nil || piece.Fragment:
		c.skip(p.line, "these firewalld zones are not shown whole; firewall-cmd --list-all-zones prints them")
	default:
		c.add(p, "firewalld")
	}
}

func (c *content) readUFW(piece paste.Piece, p *part) {
	p.ufw = parseUFW(piece.Text, c.at(piece.Line))
	if piece.Fragment && p.ufw.Active {
		c.skip(p.line, "ufw's rules are not shown whole; ufw status verbose prints them")
		return
	}
	c.add(p, "ufw")
}

// parseFirewalld returns the zones that firewall-cmd lists, or nil. The abridged zones
// of --get-active-zones are left out: their ports are unknown, not closed.
func parseFirewalld(text string, at packet.Source) *Firewalld {
	var zones []*Zone
	showsPorts := map[*Zone]bool{}
	zone := &Zone{} // takes what stands before the first zone's name
	for line := range strings.Lines(text) {
		line = strings.Clone(strings.TrimSpace(line))
		key, value, isField := strings.Cut(line, ":")
		switch {
		case line == "":
		case strings.HasPrefix(line, "rule "):
			zone.RichRules = append(zone.RichRules, line)
		case strings.Contains(key, "="): // a forwarded port
		case isField:
			zone.set(key, strings.Fields(value))
			showsPorts[zone] = showsPorts[zone] || key == "ports"
		default:
			name, state, _ := strings.Cut(squeeze(line), " ")
			zone = &Zone{Name: name, Target: "default", Source: at, Text: line}
			zone.Active = strings.Contains(state, "active")
			zone.Default = strings.Contains(state, "default")
			zones = append(zones, zone)
		}
		at.Line++
	}
	var f *Firewalld
	for _, zone := range zones {
		if showsPorts[zone] {
			f = f.with(&Firewalld{Zones: []Zone{*zone}})
		}
	}
	return f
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

var (
	ufwPolicy = regexp.MustCompile(`^Default:.*?(\w+) \(incoming\)`)
	ufwRow    = regexp.MustCompile(`^(?:\[ *\d+\] *)?(.+?)\s+((?:ALLOW|DENY|REJECT|LIMIT)(?: (?:IN|OUT|FWD))?)\s+(.+?)(?:\s+#.*)?$`)
)

// parseUFW reads the output of ufw status, plain, verbose or numbered.
func parseUFW(text string, at packet.Source) *UFW {
	u := &UFW{Active: true, Source: at}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if squeeze(line) == "Status: inactive" {
			u.Active = false
		} else if m := ufwPolicy.FindStringSubmatch(line); m != nil {
			u.Incoming = m[1]
		} else if m := ufwRow.FindStringSubmatch(line); m != nil {
			u.Rules = append(u.Rules, UFWRule{To: squeeze(m[1]), Action: m[2], From: squeeze(m[3]), Source: at, Text: line})
		}
		at.Line++
	}
	return u
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), " ") }
