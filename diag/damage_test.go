package diag

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// cuts leave lines out of a dump, and a sign that they did.
var cuts = map[string]func(random *rand.Rand, lines []string, tool string) []string{
	"head": func(random *rand.Rand, lines []string, _ string) []string {
		return lines[insideTable(random, lines):]
	},
	"tail": func(random *rand.Rand, lines []string, _ string) []string {
		return lines[:insideTable(random, lines)]
	},
	"dots": func(random *rand.Rand, lines []string, _ string) []string {
		from := insideTable(random, lines)
		return slices.Concat(lines[:from], []string{"..."}, lines[min(from+1+random.IntN(30), len(lines)):])
	},
	"grep": func(random *rand.Rand, lines []string, tool string) []string {
		words := []string{"KUBE", "FORWARD", "DROP", "dport", "SVC", "INPUT", "accept", "cali", "tcp", "nat"}
		word, flag := words[random.IntN(len(words))], []string{"", "-v "}[random.IntN(2)]
		kept := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return strings.Contains(line, word) == (flag != "") })
		return append([]string{"$ sudo " + tool + " | grep " + flag + word}, kept...)
	},
}

var ruleLine = regexp.MustCompile(`^(-A |\t\t\S)`)

// insideTable picks a line such that it and the one before are rules.
func insideTable(random *rand.Rand, lines []string) int {
	for {
		if i := 1 + random.IntN(len(lines)-1); ruleLine.MatchString(lines[i]) && ruleLine.MatchString(lines[i-1]) {
			return i
		}
	}
}

// mainDump removes a node's second view of iptables-nft's tables, which would
// fill any gap, and returns the file with kube-proxy's rules and its tool.
func (f *fixture) mainDump(node string) (name, tool string) {
	ruleset := "nodes/" + node + "/nft-ruleset.txt"
	for _, name := range f.glob("nodes/" + node + "/iptables-*-save.txt") {
		if strings.Contains(f.read(name), "-A KUBE-SERVICES") {
			if f.files[ruleset] != nil {
				f.write(ruleset, regexp.MustCompile(`(?ms)^(# Warning[^\n]*\n)?table ip6? (nat|filter|mangle|raw) \{.*?^\}\n`).ReplaceAllString(f.read(ruleset), ""))
			}
			return name, strings.TrimSuffix(path.Base(name), ".txt")
		}
	}
	if f.files[ruleset] != nil && strings.Contains(f.read(ruleset), "table ip kube-proxy") {
		return ruleset, "nft list ruleset"
	}
	return "", ""
}

func TestACutDumpGivesNoNewErrorAndNeverPasses(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for _, r := range recordings(t) {
		for _, how := range []string{"head", "tail", "dots", "grep"} {
			seed := random.Uint64()
			if !sampled(random, 6) {
				continue
			}
			t.Run(r.name+"/"+how, func(t *testing.T) {
				t.Parallel()
				f, random := unpack(t, r.name), rand.New(rand.NewPCG(seed, 0))
				nodes := f.nodeNames()
				name, tool := f.mainDump(nodes[random.IntN(len(nodes))])
				if name == "" {
					return
				}
				whole := check(t, f.load(), CheckOptions{})
				f.write(name, strings.Join(cuts[how](random, strings.Split(f.read(name), "\n"), tool), "\n")+"\n")
				cut := check(t, f.load(), CheckOptions{})
				if cut.Status(report.Error) == report.Passed {
					t.Errorf("%s is cut, and the check passes", name)
				}
				for _, found := range cut.Findings {
					if found.Severity == report.Error && !slices.Contains(ids(whole.Findings), found.ID) {
						t.Errorf("%s is cut, which gives %s", name, wording([]report.Finding{found}))
					}
				}
			})
		}
	}
}

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

// variations are ways in which a text changes as it is saved or sent.
var variations = map[string]func(string) string{
	"CRLF":            replacing("\n", "\r\n"),
	"BOM":             func(text string) string { return "\ufeff" + text },
	"tabs":            replacing(" -j ", "\t-j\t", " = ", "\t=\t", "   ", "\t"),
	"no-break spaces": replacing(" ", "\u00a0"),
	"curly quotes":    func(text string) string { return regexp.MustCompile(`"([^"\n]*)"`).ReplaceAllString(text, "“$1”") },
	"colour":          replacing("KUBE", "\x1b[01;31m\x1b[KKUBE\x1b[m\x1b[K", "accept", "\x1b[32maccept\x1b[0m"),
	"title":           func(text string) string { return "What the node says\n==================\n\n" + text },
	"blank lines":     replacing("\n", "\n\n"),
	"quoted":          func(text string) string { return regexp.MustCompile(`(?m)^`).ReplaceAllString(text, "> ") },
	"fenced":          func(text string) string { return "```text\n" + text + "\n```\n" },
	"UTF-16": func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		return encoded
	},
	"gzip": func(text string) string {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		fmt.Fprint(w, text)
		w.Close()
		return packed.String()
	},
}

func TestVariedFilesGiveTheSameFindings(t *testing.T) {
	for _, name := range []string{"stale-and-split-drop", "firewalld-nft-forward-rejected", "ipvs-forward-drop", "pod-listens-on-loopback"} {
		clean := check(t, unpack(t, name).load(), CheckOptions{})
		for how, vary := range variations {
			t.Run(name+"/"+how, func(t *testing.T) {
				t.Parallel()
				f := unpack(t, name)
				for _, file := range f.glob("*") {
					text := f.read(file)
					if text == "" {
						continue
					}
					if how == "gzip" {
						f.remove(file)
						file += ".gz"
					}
					f.write(file, vary(text))
				}
				if diff := cmp.Diff(placeless(clean.Findings), placeless(check(t, f.load(), CheckOptions{}).Findings)); diff != "" {
					t.Error(diff)
				}
			})
		}
	}
}

// placeless words the findings without the names and line numbers of files.
func placeless(findings []report.Finding) string {
	return regexp.MustCompile(`\.txt(\.gz)?:\d+`).ReplaceAllString(wording(findings), "")
}
