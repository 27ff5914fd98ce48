package kernel

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	sysctlLine   = regexp.MustCompile(`^(?:(?:abi|crypto|debug|dev|fs|kernel|net|sunrpc|user|vm)\.[^\s=]+\s*=|/proc/sys/\S+:)`)
	featuresLine = regexp.MustCompile(`^(?:Features|Offload parameters) for (\S+):$`)
	// A path has dots where a sysctl's name has slashes, and the other way round.
	swapSeparators = strings.NewReplacer("/", ".", ".", "/")
)

// IsSysctlLine reports whether a line is one of sysctl, or of grep in /proc/sys.
func IsSysctlLine(line string) bool { return sysctlLine.MatchString(line) }

// IsFeaturesLine reports whether a line starts the output of "ethtool -k".
func IsFeaturesLine(line string) bool { return featuresLine.MatchString(line) }

// ParseSysctls keeps the settings whose value is one number; no other is modelled.
func ParseSysctls(text string, start packet.Source) ([]Setting, []packet.Problem) {
	var settings []Setting
	problems := ReadLines(text, start, func(line string, at packet.Source) error {
		name, value, found := strings.Cut(line, "=")
		if path, inProc := strings.CutPrefix(line, "/proc/sys/"); inProc {
			name, value, found = strings.Cut(path, ":")
			name = swapSeparators.Replace(name)
		}
		if !found && !strings.HasPrefix(line, "sysctl: ") && !strings.HasPrefix(line, "* Applying ") {
			return fmt.Errorf("%.60q is not NAME = VALUE", line)
		}
		if n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); err == nil {
			settings = append(settings, Setting{Name: strings.TrimSpace(name), Value: n, Source: at, Text: line})
		}
		return nil
	})
	return settings, problems
}

// ParseFeatures reads the output of "ethtool -k" for one or more links.
func ParseFeatures(text string, start packet.Source) ([]Setting, []packet.Problem) {
	var settings []Setting
	var prefix string
	problems := ReadLines(text, start, func(line string, at packet.Source) error {
		if m := featuresLine.FindStringSubmatch(line); m != nil {
			prefix = "ethtool." + strings.ReplaceAll(m[1], ".", "/") + "."
			return nil
		}
		name, rest, _ := strings.Cut(line, ": ")
		state, _, _ := strings.Cut(rest, " ")
		hasState := state == "on" || state == "off"
		if prefix == "" || !hasState {
			return fmt.Errorf("%.60q is not a feature of a link", line)
		}
		setting := Setting{Name: prefix + name, Source: at, Text: line}
		if state == "on" {
			setting.Value = 1
		}
		settings = append(settings, setting)
		return nil
	})
	return settings, problems
}
