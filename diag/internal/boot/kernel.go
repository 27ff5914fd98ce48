package boot

import (
	"slices"
	"strconv"
	"strings"
)

// Sysctl is one line of a file of kernel settings. Its name is spelled with dots, and may be a pattern.
type Sysctl struct {
	Name  string
	Value int64
}

// Sysctls returns the settings in the order in which a boot applies them, so a later one wins.
func (f Files) Sysctls() (all []Sysctl) {
	// Distributions link /etc/sysctl.conf into the folder under this name. Without the link, systemd ignores it.
	const link = "etc/sysctl.d/99-sysctl.conf"
	for _, name := range f.Glob("etc/sysctl.d/*.conf") {
		all = append(all, f.SysctlsIn(name)...)
	}
	if _, linked := f[link]; linked {
		return all
	}
	// Then it is applied by other init systems, and last.
	return append(all, f.SysctlsIn("etc/sysctl.conf")...)
}

// A path has dots where a sysctl's name has slashes, and the other way round.
var swapSeparators = strings.NewReplacer("/", ".", ".", "/")

// SysctlsIn returns the settings of one file whose value is a number.
func (f Files) SysctlsIn(file string) (all []Sysctl) {
	for _, line := range lines(f[file]) {
		name, text, _ := strings.Cut(line, "=")
		name = strings.TrimLeft(strings.TrimSpace(name), "-/")
		if strings.HasPrefix(name, "net/") {
			name = swapSeparators.Replace(name)
		}
		value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err == nil {
			all = append(all, Sysctl{name, value})
		}
	}
	return all
}

// LoadsModule reports whether a kernel module is loaded at boot.
func (f Files) LoadsModule(module string) bool {
	isModule := func(line string) bool { return strings.ReplaceAll(strings.Fields(line)[0], "-", "_") == module }
	return slices.ContainsFunc(append(f.Glob("etc/modules-load.d/*.conf"), "etc/modules"), func(name string) bool {
		return slices.ContainsFunc(lines(f[name]), isModule)
	})
}
