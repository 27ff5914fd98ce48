package host

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
)

// This file reads what a host would load at its next boot or reload. That is not what is in force.

// configuration is a kind of file that is loaded at boot.
type configuration struct {
	// patterns are as for a shell, below /etc.
	patterns string
	// strip returns a file's text without what has no effect on the network.
	strip func(text string) string
}

var configurations = []configuration{
	{"sysctl.conf sysctl.d/*.conf ufw/sysctl.conf", networkSysctls},
	{"modules modules-load.d/*.conf", withoutCommentLines},
	{"firewalld/firewalld.conf", withoutCommentLines},
	{"firewalld/direct.xml firewalld/*/*.xml", withoutXMLComments},
	{"default/ufw ufw/ufw.conf", withoutCommentLines},
	{"ufw/*.rules", withUFWsRecords},
	{"nftables.conf sysconfig/nftables.conf nftables/*.nft nftables.d/*.nft", withoutNFTComments},
	{"iptables/rules.v[46] sysconfig/iptables sysconfig/ip6tables", withoutCommentLines},
}

// etcFiles prints each line of those files after the file's name.
var etcFiles = subject{inside: true, sources: []source{
	shell("etc/", "cd /etc && for f in "+etcPatterns()+`; do test ! -f "$f" || grep -H . "$f" || test $? = 1 || exit; done`),
}}

func etcPatterns() string {
	var patterns []string
	for _, c := range configurations {
		patterns = append(patterns, c.patterns)
	}
	return strings.Join(patterns, " ")
}

// bootSubjects say which of those files are loaded, and how.
var bootSubjects = []subject{
	{inside: true, sources: []source{
		shell("units.txt", "for u in firewalld ufw nftables netfilter-persistent iptables docker; do u=$u.service; "+
			`e=$(systemctl is-enabled $u 2>/dev/null); a=$(systemctl is-active $u) || test -n "$a" || exit; `+
			`echo $u ${e:-not-found} $a; done`),
	}},
	askFirewalld("firewalld-permanent.txt", "--permanent --list-all-zones", "--list-all-zones"),
	askFirewalld("firewalld-version.txt", "--version", "--version"),
}

// askFirewalld gives arguments to the tool for a running firewalld, or others to that for one that is stopped.
func askFirewalld(file, running, stopped string) subject {
	return subject{inside: true, sources: []source{
		shell(file, "if "+firewalldRuns+"; then firewall-cmd "+running+"; "+
			"elif test -f /etc/firewalld/firewalld.conf; then firewall-offline-cmd "+stopped+"; fi"),
	}}
}

// readBoot saves the files in the node's folder etc. If they cannot be had, nothing
// else is saved of the boot either: the files would then seem not to exist.
func (r *reading) readBoot(ctx context.Context) error {
	listing, err := r.output(ctx, etcFiles)
	if err != nil {
		r.fail(etcFiles.file(), err)
		return nil
	}
	for name, text := range splitFiles(listing) {
		if text = stripped(name, text); text == "" {
			continue
		}
		if err := r.folder.WriteText(r.path("etc/"+name), text); err != nil {
			return err
		}
	}
	for _, s := range bootSubjects {
		r.readSubject(ctx, s, nil)
	}
	return nil
}

// splitFiles sorts the lines of "grep -H" by their files.
func splitFiles(listing string) map[string]string {
	lines := map[string][]string{}
	for line := range strings.Lines(listing) {
		name, line, _ := strings.Cut(line, ":")
		lines[name] = append(lines[name], line)
	}
	files := map[string]string{}
	for name := range lines {
		files[name] = strings.Join(lines[name], "")
	}
	return files
}

// stripped returns what is kept of a file. That is nothing if the file was not asked for, whatever a host may print.
func stripped(name, text string) string {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // the patterns are valid
		return matched && path.Clean(name) == name
	}
	for _, c := range configurations {
		if slices.ContainsFunc(strings.Fields(c.patterns), matches) {
			return c.strip(text)
		}
	}
	return ""
}

// keepLines returns the lines that are not blank, and for which keep is true once they are trimmed.
func keepLines(text string, keep func(line string) bool) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if trimmed := strings.TrimSpace(line); trimmed != "" && keep(trimmed) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func isNoComment(line string) bool { return line[0] != '#' && line[0] != ';' }

func withoutCommentLines(text string) string { return keepLines(text, isNoComment) }

var (
	// networkSysctl matches the settings that sysctl.txt has too. Others may be keys, such as tcp_fastopen_key.
	networkSysctl = regexp.MustCompile(`^-?/?net[./][^=]*` +
		`(forward|rp_filter|route_localnet|accept_local|src_valid_mark|bridge-nf|conntrack_max)`)
	xmlComment = regexp.MustCompile(`(?s)<!--.*?-->|<description>.*?</description>`)
	// nftComment matches a line up to a # outside quotes.
	nftComment = regexp.MustCompile(`(?m)^((?:[^"#\n]|"[^"\n]*")*?)[ \t]*#.*$`)
	// ufwComment is a user's comment, in hexadecimal, at the end of a record.
	ufwComment = regexp.MustCompile(`(?m)^(### tuple ###.*) comment=[0-9a-f]+$`)
)

func networkSysctls(text string) string { return keepLines(text, networkSysctl.MatchString) }

func withoutXMLComments(text string) string {
	return keepLines(xmlComment.ReplaceAllString(text, ""), func(string) bool { return true })
}

func withoutNFTComments(text string) string {
	return keepLines(nftComment.ReplaceAllString(text, "$1"), func(string) bool { return true })
}

// withUFWsRecords keeps the lines that start with ###, from which ufw reads its rules back.
func withUFWsRecords(text string) string {
	return keepLines(ufwComment.ReplaceAllString(text, "$1"), func(line string) bool {
		return isNoComment(line) || strings.HasPrefix(line, "### ")
	})
}
