//go:build lab

package kernel

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var plant = flag.Bool("plant", false, "also check that planted bugs are caught, which builds the simulator once for each")

// plantedBugs are edits of the simulator's source: a file under rules, a text in it, and its replacement.
var plantedBugs = map[string][3]string{
	"goto returns like jump":          {"internal/ruleset/run.go", "end == decided || v.Kind == Goto", "end == decided"},
	"a set's negation is ignored":     {"internal/ruleset/match.go", "truthOf((e != nil) != m.Not)", "truthOf(e != nil)"},
	"accept ends all NAT chains":      {"nat.go", "case packet.Accepted:\n", "case packet.Accepted:\nreturn true\n"},
	"no new route after DNAT":         {"nat.go", "p.Dst.Addr() == dst || s.reroute()", "dst.IsValid() || s.reroute()"},
	"DNAT runs before mangle":         {"hooks.go", "dnat := stage{priority: -100", "dnat := stage{priority: -160"},
	"notrack does nothing":            {"nat.go", "t.Entry == nil && t.State != conntrack.Untracked", "t.Entry == nil"},
	"an ICMP error is ESTABLISHED":    {"internal/conntrack/conntrack.go", "Entry: e, State: Related", "Entry: e, State: Established"},
	"the mark match ignores its mask": {"internal/iptables/matches.go", "and(field, mask), exactly(value)", "and(field, mask|allBits), exactly(value)"},
	"hairpin mode is always on":       {"bridge.go", "port.HairpinOff &&", "false &&"},
	"policy rules ignore the in-link": {"internal/iproute/lookup.go", `(r.In == "" || r.In == q.In)`, "true"},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for name, bug := range plantedBugs {
		t.Run(name, func(t *testing.T) {
			file := must(filepath.Abs("../../../../rules/" + bug[0]))
			source := string(must(os.ReadFile(file)))
			if !strings.Contains(source, bug[1]) {
				t.Fatalf("%s no longer has %q", bug[0], bug[1])
			}
			if !*plant {
				return
			}
			folder := t.TempDir()
			edited, overlay := filepath.Join(folder, "edited.go"), filepath.Join(folder, "overlay.json")
			check(os.WriteFile(edited, []byte(strings.Replace(source, bug[1], bug[2], 1)), 0o644))
			check(os.WriteFile(overlay, must(json.Marshal(map[string]any{"Replace": map[string]string{file: edited}})), 0o644))
			output, _ := exec.Command("go", "test", "-tags", "lab", "-vet=off", "-ldflags=-s", "-overlay", overlay, "-run", "TestAgainstKernel",
				"-shrink=false", "-labs", "4", "-fixtures", folder).CombinedOutput()
			if !strings.Contains(string(output), ".txtar") {
				t.Fatalf("not caught:\n%s", output)
			}
			t.Logf("caught after %s", regexp.MustCompile(`\d+ rulesets, \d+ connections,`).Find(output))
		})
	}
}
