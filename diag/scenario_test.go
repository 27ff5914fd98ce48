package diag

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// plain is the recording that most scenarios edit: kube-proxy in iptables mode
// and flannel's VXLAN, on kube1, kube2 and kube3 (10.156.0.40 to .42, with pods in
// 10.42.0.0/24 to 10.42.2.0/24). default/billing has the cluster IP 10.254.160.127,
// port 80, node port 31906, and the pods 10.42.1.2 and 10.42.2.2.
const plain = "forward-drop-one-node.fixed"

// scenario is an edited recording, and all that must be found in it.
type scenario struct {
	name string
	// from is the recording, if it is not plain.
	from string
	edit func(*fixture)
	// trace, if it has a target, is run instead of the check.
	check CheckOptions
	trace TraceOptions

	// want has a line for each finding: see headline.
	want   []string
	status report.Status
	// says are parts of the findings' text or commands, or of a trace's paths.
	says []string
}

// headline gives "SEVERITY ID NODE,NODE", and "fixed" if a fix was simulated.
func headline(f report.Finding) string {
	text := strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.ID, " ", strings.Join(f.Nodes, ",")))
	if f.Fix != nil && f.Fix.Simulated {
		text += " fixed"
	}
	return text
}

func wording(findings []report.Finding) string {
	var lines []string
	for _, f := range findings {
		lines = slices.Concat(lines, []string{headline(f) + ": " + f.Summary, f.Path}, f.Details)
		commands := f.Next
		if f.Fix != nil {
			commands = slices.Concat(commands, f.Fix.Commands)
		}
		for _, command := range commands {
			lines = append(lines, command.Node+"$ "+command.Run)
		}
	}
	return strings.Join(lines, "\n")
}

// allScenarios has every table that was passed through listed.
var allScenarios []scenario

// listed makes a table count for the test that every finding is raised.
func listed(scenarios []scenario) []scenario {
	allScenarios = append(allScenarios, scenarios...)
	return scenarios
}

func runScenarios(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			f := unpack(t, cmp.Or(s.from, plain))
			if s.edit != nil {
				s.edit(f)
			}
			findings, status, text := s.run(t, f.load())
			var got []string
			for _, found := range findings {
				got = append(got, headline(found))
				f.requireQuotes(found)
			}
			if !slices.Equal(got, s.want) || status != s.status {
				t.Errorf("got %q and status %d, want %q and %d", got, status, s.want, s.status)
			}
			for _, part := range s.says {
				if !strings.Contains(text, part) {
					t.Errorf("it does not say %q", part)
				}
			}
			t.Log("\n" + text)
		})
	}
}

func (s *scenario) run(t *testing.T, snapshot *Snapshot) (_ []report.Finding, _ report.Status, text string) {
	if s.trace.To == "" {
		got := check(t, snapshot, s.check)
		return got.Findings, got.Status(report.Error), wording(got.Findings)
	}
	got := trace(t, snapshot, s.trace)
	for _, p := range got.Paths {
		text += fmt.Sprintf("%v %s: %s\n", p.Share, p.Outcome, p.Summary)
	}
	return got.Findings, got.Status(), text + wording(got.Findings)
}

// requireQuotes checks that evidence from a text file is on the line it names.
func (f *fixture) requireQuotes(found report.Finding) {
	for _, e := range found.Evidence {
		if e.Line > 0 && strings.HasSuffix(e.File, ".txt") && !strings.Contains(strings.Split(f.read(e.File), "\n")[e.Line-1], strings.TrimSpace(e.Text)) {
			f.t.Errorf("%s:%d does not say %q", e.File, e.Line, e.Text)
		}
	}
}

func TestEveryFindingIsRegisteredDocumentedAndRaised(t *testing.T) {
	released := strings.Fields(`address-not-served bridge-netfilter-off conntrack-full conntrack-stale firewalld-blocks forward-drop
		forwarding-off hairpin-off health-check-blocked hostport-rules-missing hostport-stale incomplete-input load-balancer-pending
		local-policy model-wrong mtu-mismatch nested-node network-policy-blocks no-endpoints other-dataplane outside-the-nodes
		overlay-blocked overlay-misaddressed pod-cidr-mismatch proxy-node-name proxy-rules-missing reply-bypasses-nat reverse-path-drop route-missing rule-blocks
		source-not-allowed split-backends stale-endpoints target-port-closed traffic-diverted ufw-blocks unexplained vxlan-checksum wrong-address`)
	raised := map[string]bool{}
	for _, s := range allScenarios {
		for _, line := range s.want {
			raised[strings.Fields(line)[1]] = true
		}
	}
	topics := Topics()
	for _, id := range released {
		if !slices.ContainsFunc(topics, func(topic report.Topic) bool { return topic.ID == id }) {
			t.Errorf("%s was released, and is gone", id)
		}
	}
	for _, topic := range topics {
		if topic.Title == "" || topic.Text == "" {
			t.Errorf("%s has no text in analyzers/doc", topic.ID)
		}
		if !raised[topic.ID] {
			t.Errorf("no scenario raises %s", topic.ID)
		}
	}
}
