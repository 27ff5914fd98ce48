//go:build unix

package cli

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode"
	"unicode/utf8"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Each name holds "zz", by which it is found again. The first is harmless, and
// shows that a place for a name leads to a command at all.
var hostileNames = []string{
	"zz",
	"zz\x1b[2J\x1b]0;x\a\u009b\u202e\rx",
	"zz\nFORGED\ntouch x",
	`zz'"\`,
	"zz$(touch${IFS}x)",
	"zz`touch x`",
	"zz;touch x #",
	"zz;flush",
	"zz*&|>x",
	"-zz",
	"-Mzz",
	"--modprobe=zz",
	"zz --modprobe=x",
	"zz<script>]]>",
}

// files is the demo's snapshot, to be edited.
type files fstest.MapFS

func (f files) write(name, text string) { f[name] = &fstest.MapFile{Data: []byte(text)} }

func (f files) replace(old, with string) {
	for name, file := range f {
		f.write(name, strings.ReplaceAll(string(file.Data), old, with))
	}
}

// rename replaces a name in JSON, where any text can stand, and in paths.
func (f files) rename(old, with string) {
	f.replace(`"`+old+`"`, asJSON(with))
	for name, file := range f {
		if strings.Contains(name, "/"+old+"/") {
			delete(f, name)
			f[strings.Replace(name, old, with, 1)] = file
		}
	}
}

// forward replaces the demo's fault by rules at the head of kube2's FORWARD chain.
func (f files) forward(lines ...string) {
	f.replace(":FORWARD DROP [0:0]", ":FORWARD ACCEPT [0:0]")
	const name, first = "nodes/kube2/iptables-nft-save.txt", "-A FORWARD "
	f.write(name, strings.Replace(string(f[name].Data), first, strings.Join(lines, "\n")+"\n"+first, 1))
}

// nft replaces it by a table with a base chain that drops, and rules in nft's JSON.
func (f files) nft(table, chain, hook string, objects ...string) {
	f.replace(":FORWARD DROP [0:0]", ":FORWARD ACCEPT [0:0]")
	in := `"family":"inet","table":` + asJSON(table)
	f.write("nodes/kube2/nft-ruleset.json", strings.ReplaceAll(`{"nftables":[{"table":{"family":"inet","name":`+asJSON(table)+`}},`+
		strings.Join(append([]string{`{"chain":{IN,"name":` + asJSON(chain) +
			`,"type":"filter","hook":"` + hook + `","prio":10,"policy":"drop"}}`}, objects...), ",")+"]}",
		"{IN,", "{"+in+","))
}

func asJSON(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func asSaved(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// places each break the demo so that the finding is about a name.
var places = map[string]func(f files, name string){
	"chain": func(f files, name string) {
		f.forward("-A FORWARD -j "+name, "-A "+name+" -p tcp -m tcp --dport 80 -j DROP")
		f.replace(":KUBE-FORWARD - [0:0]", ":KUBE-FORWARD - [0:0]\n:"+name+" - [0:0]")
	},
	"comment": func(f files, name string) {
		f.forward("-A FORWARD -p tcp -m comment --comment " + asSaved(name) + " -m tcp --dport 80 -j DROP")
	},
	"bare comment": func(f files, name string) {
		f.forward("-A FORWARD -p tcp -m tcp --dport 80 -m comment --comment " + name + " -j DROP")
	},
	"link in a rule": func(f files, name string) {
		f.forward("-A FORWARD ! -i " + name + " -p tcp -m tcp --dport 80 -j DROP")
	},
	"set": func(f files, name string) {
		f.forward("-A FORWARD -p tcp -m set --match-set " + name + " dst -j DROP")
		f.write("nodes/kube2/ipset-save.txt", "create "+name+" hash:net\nadd "+name+" 10.42.0.0/16\n")
	},
	"nft table": func(f files, name string) { f.nft(name, "guard", "forward") },
	"nft chain": func(f files, name string) { f.nft("guard", name, "forward") },
	"zone": func(f files, name string) {
		zone := "filter_IN_" + name
		f.nft("firewalld", "filter_INPUT", "input",
			`{"chain":{IN,"name":`+asJSON(zone)+`}}`, `{"chain":{IN,"name":`+asJSON(zone+"_allow")+`}}`,
			`{"rule":{IN,"chain":"filter_INPUT",`+
				`"expr":[{"match":{"op":"in","left":{"ct":{"key":"state"}},"right":"established"}},{"accept":null}]}}`,
			`{"rule":{IN,"chain":"filter_INPUT","expr":[{"goto":{"target":`+asJSON(zone)+`}}]}}`,
			`{"rule":{IN,"chain":`+asJSON(zone)+`,"expr":[{"jump":{"target":`+asJSON(zone+"_allow")+`}}]}}`,
			`{"rule":{IN,"chain":`+asJSON(zone)+`,"expr":[{"drop":null}]}}`)
	},
	"bridge port": func(f files, name string) {
		f.replace(`"hairpin":true`, `"hairpin":false`)
		f.rename("veth6cdc1fee", name)
	},
	"tunnel": func(f files, name string) {
		f.replace(`"mtu":1450`, `"mtu":1500`)
		f.replace(`{"dst":"10.42.2.0/24","gateway":"10.42.2.0","dev":"flannel.1","flags":["onlink"]},`, "")
		f.rename("flannel.1", name)
	},
	"node": func(f files, name string) { f.rename("kube2", name) },
	"pod": func(f files, name string) {
		f.replace("10.42.2.2:80", "10.42.2.99:80")
		f.rename("kube-proxy-4j7g2", "kube-proxy-"+name)
		f.rename("billing-6zm5p", name)
	},
	"Service": func(f files, name string) {
		f.replace("*:80 ", "*:81 ")
		f.rename("billing", name)
	},
	"namespace": func(f files, name string) {
		f.replace("*:80 ", "*:81 ")
		f.replace(`"namespace":"default"`, `"namespace":`+asJSON(name))
		f.rename("kubernetes", "api")
		for path, file := range f {
			if rest, found := strings.CutPrefix(path, "pods/default/"); found {
				f["pods/"+name+"/"+rest] = file
			}
		}
	},
}

func TestNamesStayText(t *testing.T) {
	stubs := stubPrograms(t)
	for place, edit := range places {
		for i, name := range hostileNames {
			t.Run(fmt.Sprint(place, "/", i), func(t *testing.T) {
				t.Parallel()
				f := demoFiles(t)
				edit(f, name)
				s, err := diag.Load(t.Context(), diag.Input{Path: "snapshot", FS: fstest.MapFS(f)})
				if err != nil {
					t.Fatal(err)
				}
				check, err := diag.Check(t.Context(), s, diag.CheckOptions{})
				if err != nil {
					t.Fatal(err)
				}
				trace, err := diag.Trace(t.Context(), s, diag.TraceOptions{To: "10.156.0.40:31906"})
				if err != nil {
					t.Fatal(err)
				}
				lines := commandLines(check.Findings, trace.Findings)
				text := requireInertOutput(t, check, trace)
				if name == "zz" && (len(lines) == 0 || !strings.Contains(text, name)) {
					t.Fatalf("the name leads to no command:\n%s", text)
				}
				for _, line := range commandLines(check.Findings) {
					if !strings.Contains(text, line+"\n") {
						t.Errorf("the text does not show %q as it is", line)
					}
				}
				for _, args := range runInShell(t, stubs, lines) {
					if why := misuse(args, name); why != "" {
						t.Errorf("%q: %s", args, why)
					}
				}
			})
		}
	}
}

func demoFiles(t *testing.T) files {
	f, demo := files{}, diag.Demo().FS
	if err := fs.WalkDir(demo, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(demo, name)
		f.write(name, string(text))
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return f
}

func commandLines(findings ...[]report.Finding) (lines []string) {
	for _, f := range slices.Concat(findings...) {
		commands := f.Next
		if f.Fix != nil {
			commands = slices.Concat(commands, f.Fix.Commands)
		}
		for _, c := range commands {
			lines = append(lines, c.Run, c.Undo, c.Permanent)
		}
	}
	slices.Sort(lines)
	return slices.DeleteFunc(slices.Compact(lines), func(line string) bool { return line == "" })
}

var forgedLine = regexp.MustCompile(`(?m)^FORGED`)

func isControl(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }

// requireInertOutput writes every format, and returns the check as text.
func requireInertOutput(t *testing.T, check *report.Check, trace *report.Trace) (text string) {
	options := render.Options{Width: 80, Verbose: true, FailOn: []report.Severity{report.Error}}
	for _, format := range render.Formats {
		var checked, traced strings.Builder
		err := format.Check(&checked, check, options)
		if err == nil && format.Trace != nil {
			err = format.Trace(&traced, trace, options)
		}
		out := checked.String() + traced.String()
		switch {
		case err != nil:
		case !utf8.ValidString(out) || strings.ContainsFunc(out, isControl):
			err = fmt.Errorf("a character can act on a terminal: %q", out)
		case forgedLine.MatchString(out):
			err = fmt.Errorf("a name starts a line of its own: %s", out)
		case format.Name == "html" && strings.Contains(out, "zz<script"):
			err = fmt.Errorf("a name is markup: %s", out)
		case format.Name == "markdown" && strings.Contains(codeInMarkdown.ReplaceAllString(out, ""), "zz<script"):
			err = fmt.Errorf("a name is markup: %s", out)
		case format.Name == "junit":
			err = xml.Unmarshal([]byte(out), new(struct{}))
		case format.Name == "json":
			err = json.Unmarshal([]byte(checked.String()), new(report.Check))
		case format.Name == "text":
			text = checked.String()
		}
		if err != nil {
			t.Errorf("%s: %v", format.Name, err)
		}
	}
	return text
}

var codeInMarkdown = regexp.MustCompile("(?ms)^ *```.*?^ *```$|`[^`\n]*`")

// stubPrograms returns a PATH whose programs only write down their arguments.
func stubPrograms(t *testing.T) string {
	dir := t.TempDir()
	const stub = "#!/bin/sh\nprintf '%s\\0' \"${0##*/}\" \"$@\" '\n' >> \"$CALLS\"\n"
	for _, program := range strings.Fields("touch kubectl iptables-nft iptables-save ip6tables-save iptables-nft-save iptables-legacy-save " +
		"ipset nft sh sed head ip bridge ss sysctl firewall-cmd") {
		if err := os.WriteFile(filepath.Join(dir, program), []byte(stub), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// runInShell runs the lines in a folder that holds one file, for a pattern to
// match, and returns the calls that they make.
func runInShell(t *testing.T, stubs string, lines []string) (calls [][]string) {
	dir := t.TempDir()
	log := filepath.Join(dir, "zz-calls")
	if err := os.WriteFile(log, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	sh := exec.CommandContext(t.Context(), "/bin/sh", "-ec", strings.Join(lines, "\n"))
	sh.Dir, sh.Env = dir, []string{"PATH=" + stubs, "CALLS=" + log}
	if out, err := sh.CombinedOutput(); err != nil || len(out) > 0 {
		t.Fatalf("%q: %v: %s", lines, err, out)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("%q writes files: %v", lines, left)
	}
	written, _ := os.ReadFile(log)
	for call := range strings.SplitSeq(string(written), "\x00\n\x00") {
		if call != "" {
			calls = append(calls, strings.Split(call, "\x00"))
		}
	}
	if len(calls) < len(lines) {
		t.Errorf("%q makes only the calls %q", lines, calls)
	}
	return calls
}

var oneNFTWord = regexp.MustCompile(`^[\w./:,][-\w./:,]*$`)

// misuse says how a call takes a name for more than a value.
func misuse(args []string, name string) string {
	if args[0] == "touch" {
		return "the name ran"
	}
	for i, arg := range args {
		before := args[max(i-1, 0)]
		switch {
		case strings.HasPrefix(args[0], "ip") && (strings.HasPrefix(arg, "--modp") || strings.HasPrefix(arg, "-M")) && before != "dev":
			return "the name chooses a program"
		case !strings.Contains(arg, "zz"):
		case !strings.Contains(arg, name) && !strings.HasPrefix(args[0], "iptables"): // where the dump's own words count
			return "the shell changed the name"
		case strings.HasPrefix(arg, "-") && before != "dev" && !strings.HasPrefix(arg, "--zone="):
			return "the name is an option"
		case args[0] == "nft" && !oneNFTWord.MatchString(arg):
			return "nft joins its arguments, and would read more than a name"
		}
	}
	return ""
}

func TestErrorsStayText(t *testing.T) {
	enterDemo(t)
	for _, name := range hostileNames[1:3] {
		for _, args := range [][]string{
			{"-f", name},
			{"-f", "snapshot", name},
			{"-f", "snapshot", "--what-if", name},
			{"-f", "snapshot", "--from", "pod:" + name},
		} {
			_, stderr, status := run(t.Context(), nil, append([]string{"check"}, args...)...)
			if status != 2 || forgedLine.MatchString(stderr) || strings.ContainsAny(stderr, "\x1b\a\r\u009b\u202e") {
				t.Errorf("%q: status %d, and %q", args, status, stderr)
			}
		}
	}
}
