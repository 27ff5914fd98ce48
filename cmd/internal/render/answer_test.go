package render

import (
	"encoding/xml"
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func soundCheck() *report.Check {
	c := brokenCheck()
	c.Findings = nil
	c.NodesApart = nil
	c.Reachability = c.Reachability[2:]
	return c
}

const readByPod = "kubectl nodeport check --via pod"

var unseen = []report.Unseen{
	{What: "pods' sockets", Nodes: []string{"worker-1"}, Get: readByPod},
	{What: "routing rules", Nodes: []string{"cp-0", "worker-1", "worker-2"}, Get: readByPod},
}

var (
	gap = report.Finding{
		Severity: report.Warning, Undecided: true, Summary: "rules are missing", Next: []report.Command{{Node: "a", Run: "dump"}},
	}
	localNote  = report.Finding{Severity: report.Info, Summary: "a runs no pod", Path: "client → a:80 ✗ filter INPUT"}
	otherNote  = report.Finding{Severity: report.Info, Summary: "pods are treated differently", Path: "pod → a:80 → pod"}
	failedCurl = report.Attempt{
		Command: report.Evidence{Text: "curl 10.0.0.1:30080"}, From: "external", To: "10.0.0.1:30080",
		Observed: report.Refused, Predicted: allOK,
	}
)

// opening returns the first paragraph of a text report.
func opening[R any](t *testing.T, write Writer[R], r *R, o Options) string {
	first, _, _ := strings.Cut(rendered(t, write, r, o), "\n\n")
	return "\n" + first
}

func TestCheckAnswer(t *testing.T) {
	fixOf := func(commands ...report.Command) []report.Finding {
		return []report.Finding{{
			Severity: report.Error, Summary: "routes are missing", Services: []string{"shop/cart"}, Fix: &report.Fix{Commands: commands},
		}}
	}
	routes := func(node string, n int) (commands []report.Command) {
		for i := range n {
			commands = append(commands, report.Command{Node: node, Run: fmt.Sprint("route ", node, i)})
		}
		return commands
	}
	for name, tc := range map[string]struct {
		edit func(*report.Check, *Options)
		want string
	}{
		"a pass": {func(c *report.Check, _ *Options) {
			c.Platform = report.Platform{Distribution: "EKS", PodNetwork: "VPC CNI", ProxyMode: "iptables", LoadBalancer: "MetalLB"}
		}, `
✓ Works as configured: simulated 33 connections to shop/cart, at 3 nodes.
  Cluster: EKS, VPC CNI, kube-proxy in iptables mode, load balancers by MetalLB.`},

		"what was not seen comes before notes, with its command once": {func(c *report.Check, o *Options) {
			c.Unseen = unseen
			c.Findings = []report.Finding{localNote}
			o.Program = "kubectl-nodeport"
		}, `
✓ No fault in what was seen: simulated 33 connections to shop/cart, at 3 nodes.
  Not seen: pods' sockets on worker-1; routing rules on 3 nodes. To read that too:
    kubectl-nodeport check --via pod
  Note: a runs no pod.`},

		"strict": {func(c *report.Check, o *Options) {
			c.Unseen = unseen[:1]
			c.Findings = []report.Finding{otherNote}
			o.Strict = true
		}, `
? No pass under --strict, as not everything was seen.
  Not seen: pods' sockets on worker-1. To read that too:
    kubectl nodeport check --via pod
  Note: pods are treated differently.`},

		"a doubt that the same command settles": {func(c *report.Check, o *Options) {
			o.Strict = true
			c.Unseen = unseen[:1]
			c.Findings = []report.Finding{{
				Severity: report.Warning, Summary: "the port may be closed", Next: []report.Command{{Run: readByPod}},
			}}
		}, `
? No pass under --strict, as not everything was seen: the port may be closed.
  To learn more:
    kubectl nodeport check --via pod
  Not seen: pods' sockets on worker-1.`},

		"two gaps have one next step": {func(c *report.Check, _ *Options) {
			c.Findings = []report.Finding{gap, gap, localNote}
			c.Findings[1].Summary = "routes are missing"
		}, `
? Not everything could be decided:
  1. rules are missing
  2. routes are missing
  3. Note: a runs no pod
  To find out, as root on a:
    dump`},

		"a suspected fault comes before what cannot be judged": {func(c *report.Check, _ *Options) {
			c.Findings = []report.Finding{
				{ID: "other-dataplane", Severity: report.Warning, Undecided: true, Summary: "eBPF decides"},
				{ID: "agent-down", Severity: report.Warning, Undecided: true, Summary: "the agent is down"},
			}
		}, `
? Not everything could be decided:
  1. the agent is down
  2. eBPF decides`},

		"a failed attempt is no pass, and is not blamed on a bystander": {func(c *report.Check, _ *Options) {
			c.Attempts = []report.Attempt{failedCurl}
			c.Findings = []report.Finding{otherNote}
		}, `
✗ Real connections to 10.0.0.1:30080 fail. Also found:
  1. Note: pods are treated differently`},

		"probes that fail as configured": {func(c *report.Check, _ *Options) {
			c.Probes = []report.Probe{
				{To: "a:80", Predicted: allTimeout, Observed: allTimeout},
				{To: "b:80", Predicted: allOK, Observed: allOK},
			}
			c.Findings = []report.Finding{localNote, otherNote}
		}, `
◐ Real connections to a:80 fail: a runs no pod.`},

		"probes that work beside an error": {func(c *report.Check, _ *Options) {
			c.Probes = []report.Probe{{To: "a:80", Observed: allOK}, {To: "b:80", Observed: allOK}}
			c.Findings = fixOf(routes("a", 1)...)
		}, `
✗ Some connections to shop/cart fail: routes are missing.
  Fix, as root on a (not simulated):
    route a0
  ✓ Real connections work at all 2 addresses tried.`},

		"a node's commands are given whole or not at all": {func(c *report.Check, _ *Options) {
			c.Findings = fixOf(append(routes("a", 2), routes("b", 5)...)...)
		}, `
✗ Some connections to shop/cart fail: routes are missing.
  Fix, as root on a (not simulated):
    route a0
    route a1
  That is not all: the other commands are below.`},

		"a long fix": {func(c *report.Check, _ *Options) { c.Findings = fixOf(routes("a", 30)...) }, `
✗ Some connections to shop/cart fail: routes are missing.
  Fix (not simulated): 30 commands, below.`},
	} {
		t.Run(name, func(t *testing.T) {
			c := soundCheck()
			o := defaults
			o.Width = 100
			tc.edit(c, &o)
			if diff := cmp.Diff(tc.want, opening(t, format("text").Check, c, o)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTraceAnswer(t *testing.T) {
	strict := defaults
	strict.Strict = true
	sound := brokenTrace(0)
	sound.Findings = nil
	sound.Unseen = unseen[:1]
	sound.Platform.Distribution = "k3s"
	const rest = `
  Not seen: pods' sockets on worker-1. To read that too:
    kubectl nodeport check --via pod
  Cluster: k3s.`
	unexplained := brokenTrace(1)
	unexplained.Findings = []report.Finding{gap}

	text := format("text").Trace
	for want, got := range map[string]string{
		"\n✓ Nothing that was seen stops a connection to 192.168.1.10:31118." + rest: opening(t, text, sound, defaults),
		"\n? No pass under --strict, as not everything was seen." + rest:             opening(t, text, sound, strict),
		`
✗ 50% of connections to 192.168.1.10:31118 fail: The request is dropped. Also
  found:
  1. rules are missing
  To find out, as root on a:
    dump`: opening(t, text, unexplained, defaults),
	} {
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

var (
	documents = []string{"text", "markdown", "junit", "html"}
	htmlTag   = regexp.MustCompile(`<[^>]*>`)
)

// visible returns what a reader sees of a check, with all space as single blanks.
func visible(t *testing.T, name string, c *report.Check) string {
	out := rendered(t, format(name).Check, c, defaults)
	switch name {
	case "html":
		out = html.UnescapeString(htmlTag.ReplaceAllString(out, ""))
	case "junit":
		out = html.UnescapeString(out)
	}
	return strings.Join(strings.Fields(out), " ")
}

func TestEveryDocumentSaysWhatAPassRestsOn(t *testing.T) {
	c := soundCheck()
	c.Unseen = unseen
	c.Platform.Distribution = "EKS"
	for _, name := range documents {
		out := visible(t, name, c)
		for _, want := range []string{"pods' sockets on worker-1", readByPod, "EKS"} {
			if n := strings.Count(out, want); n != 1 {
				t.Errorf("%s has %q %d times:\n%s", name, want, n, out)
			}
		}
	}
}

func TestWorksEverywhereOnlyWithoutDoubt(t *testing.T) {
	warning := func(services ...string) []report.Finding {
		return []report.Finding{{Severity: report.Warning, Services: services}}
	}
	for name, tc := range map[string]struct {
		edit func(*report.Check)
		want bool
	}{
		"sound":                  {func(*report.Check) {}, true},
		"unseen":                 {func(c *report.Check) { c.Unseen = unseen }, false},
		"failed probe":           {func(c *report.Check) { c.Probes = []report.Probe{{Predicted: allOK, Observed: halfOK}} }, false},
		"failed attempt":         {func(c *report.Check) { c.Attempts = []report.Attempt{failedCurl} }, false},
		"warning about it":       {func(c *report.Check) { c.Findings = warning("shop/cart") }, false},
		"warning about a node":   {func(c *report.Check) { c.Findings = warning() }, false},
		"warning about another ": {func(c *report.Check) { c.Findings = warning("shop/web") }, true},
	} {
		c := soundCheck()
		tc.edit(c)
		for _, document := range []string{"text", "markdown"} {
			if got := strings.Contains(visible(t, document, c), "Works everywhere"); got != tc.want {
				t.Errorf("%s, in %s: got %v", name, document, got)
			}
		}
	}
}

func TestNoTableOfUnknowns(t *testing.T) {
	c := soundCheck()
	c.Findings = []report.Finding{gap}
	unknown := report.Outcomes{Unknown: 1}
	c.Reachability[0].Entries[0].Results = results("node port", []int{0}, unknown, unknown, unknown)
	for _, name := range documents {
		out := visible(t, name, c)
		if strings.Contains(out, "entry node") || !strings.Contains(out, "shop/cart 80:30080/TCP") {
			t.Errorf("%s has the table, or does not name the port:\n%s", name, out)
		}
	}
}

func TestJUnitVerdict(t *testing.T) {
	parse := func(c *report.Check, o Options) junitSuite {
		var got junitSuites
		if err := xml.Unmarshal([]byte(rendered(t, format("junit").Check, c, o)), &got); err != nil {
			t.Fatal(err)
		}
		return got.Suite
	}
	c := soundCheck()
	c.Unseen = unseen
	if s := parse(c, defaults); s.Errors+s.Failures+s.Skipped != 0 || !strings.Contains(s.Cases[0].Out, readByPod) {
		t.Errorf("a pass: %+v", s)
	}
	strict := defaults
	strict.Strict = true
	if s := parse(c, strict); s.Errors != 1 || !strings.Contains(s.Cases[0].Error.Message, "--strict") {
		t.Errorf("under --strict: %+v", s)
	}

	c.Probes = []report.Probe{{Service: "shop/cart", Predicted: allOK, Observed: allTimeout}}
	c.Findings = []report.Finding{{Severity: report.Error, Services: []string{"shop/cart"}}}
	if s := parse(c, defaults); s.Cases[1].Failure == nil {
		t.Errorf("a port whose real connections fail: %+v", s.Cases[1])
	}
}

func TestManyFaultsStayReadable(t *testing.T) {
	c := bigCheck()
	for range 50 {
		c.Reachability = append(c.Reachability, c.Reachability[0])
		c.Findings = append(c.Findings, c.Findings[0])
	}
	fix := c.Findings[0].Fix
	for i := range 500 {
		fix.Commands = append(fix.Commands, report.Command{Node: fix.Commands[0].Node, Run: fmt.Sprint("route ", i)})
	}
	if lines := strings.Count(rendered(t, format("text").Check, c, defaults), "\n"); lines > 400 {
		t.Errorf("%d lines", lines)
	}
}

func TestAPassNamesAFaultOutsideItsScope(t *testing.T) {
	c := soundCheck()
	c.Findings = []report.Finding{{Severity: report.Warning, OutOfScope: true, Summary: "kube-dns has no endpoints"}}
	if got := opening(t, checkText, c, Options{}); !strings.Contains(got, "Note: kube-dns has no endpoints.") {
		t.Errorf("got%s", got)
	}
}
