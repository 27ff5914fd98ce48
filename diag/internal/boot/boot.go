// Package boot reads and edits a node's boot configuration: what it would load at
// its next boot, or when a firewall is reloaded. None of it is in force. Package
// change works out what loading it does.
package boot

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Files has the text of each file, by its path in the node's folder. Methods that edit return a copy.
type Files map[string]string

// UnitsFile has a line such as "firewalld.service enabled active" for each service.
const UnitsFile = "units.txt"

// WereRead reports whether the boot configuration was collected. If so, a file that is absent does not exist, or is empty.
func (f Files) WereRead() bool { return f[UnitsFile] != "" }

// With returns the files with one replaced.
func (f Files) With(name, text string) Files {
	edited := Files{}
	maps.Copy(edited, f)
	edited[name] = text
	return edited
}

// Glob returns the names that match a shell's pattern, sorted.
func (f Files) Glob(pattern string) (names []string) {
	for name := range f {
		if matched, _ := path.Match(pattern, name); matched { // a bad pattern matches nothing
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// lines returns a file's lines, trimmed, without blank ones and comments.
func lines(text string) (kept []string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' && line[0] != ';' {
			kept = append(kept, line)
		}
	}
	return kept
}

// counters matches the packets and bytes that iptables-save writes beside a chain or a rule.
var counters = regexp.MustCompile(`^\[\d+:\d+] | \[\d+:\d+]$`)

// Settings returns the lines of a file that have an effect, so without comments and counters.
func (f Files) Settings(name string) []string {
	kept := lines(f[name])
	for i, line := range kept {
		if strings.Contains(line, "[") {
			kept[i] = counters.ReplaceAllString(line, "")
		}
	}
	return kept
}

// Units names the services whose state was read, without ".service".
func (f Files) Units() (names []string) {
	for _, line := range lines(f[UnitsFile]) {
		names = append(names, strings.TrimSuffix(strings.Fields(line)[0], ".service"))
	}
	return names
}

// Variable returns the last value that a file of NAME=VALUE lines gives a name, or "".
func (f Files) Variable(file, name string) (value string) {
	for _, line := range lines(f[file]) {
		key, text, _ := strings.Cut(line, "=")
		if strings.TrimSpace(key) == name {
			value = strings.Trim(text, ` "'`)
		}
	}
	return value
}

// WithVariable returns the files with a variable set.
func (f Files) WithVariable(file, name, value string) Files {
	others := slices.DeleteFunc(lines(f[file]), func(line string) bool { return strings.HasPrefix(line, name+"=") })
	return f.With(file, strings.Join(append(others, name+"="+value), "\n")+"\n")
}

// Unit is the state of a systemd service.
type Unit struct {
	Installed bool
	// Enabled says that it starts at boot, and Masked that it cannot start at all.
	Enabled, Masked bool
	Active          bool
}

// Unit returns the state of a service, which is named without ".service".
func (f Files) Unit(name string) (unit Unit) {
	for _, line := range lines(f[UnitsFile]) {
		words := strings.Fields(line)
		if len(words) == 3 && words[0] == name+".service" {
			unit = Unit{
				Installed: words[1] != "not-found",
				Enabled:   words[1] == "enabled",
				Masked:    words[1] == "masked",
				Active:    words[2] == "active",
			}
		}
	}
	return unit
}

// WithUnit returns the files with the state of an installed service replaced.
func (f Files) WithUnit(name string, unit Unit) Files {
	if !unit.Installed {
		return f
	}
	atBoot := "disabled"
	switch {
	case unit.Masked:
		atBoot = "masked"
	case unit.Enabled:
		atBoot = "enabled"
	}
	now := "inactive"
	if unit.Active {
		now = "active"
	}
	others := slices.DeleteFunc(lines(f[UnitsFile]), func(line string) bool { return strings.HasPrefix(line, name+".service ") })
	return f.With(UnitsFile, strings.Join(append(others, name+".service "+atBoot+" "+now), "\n")+"\n")
}
