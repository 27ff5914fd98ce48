//go:build lab && linux

package fixes

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// scenario is a sound cluster and one way to break it.
type scenario struct {
	cause, name string
	recording   string
	// node is where sh, and then breaks, do the damage.
	node, sh string
	breaks   func(*cluster, *node)
	// dials replaces the connections that must work, and denied those that a NetworkPolicy must stop.
	dials, denied func(*cluster) []dial
	// from is a client to trace to the first of dials, where a check would not go.
	from string
	// final says that some of the fix cannot be undone.
	final bool
	// silent says that this kernel lets the connections through even so.
	silent bool
	// essential is set if the damage also breaks DNS or the API Service, in a way that the fix leaves.
	essential *essential
}

// essential is a Service outside the default scope, of which a check only warns.
type essential struct {
	service string
	// dials returns connections to it that fail as the warning says.
	dials func(*cluster) []dial
}

// expectLeft requires that a check finds nothing after the fix but the warning that is expected, and that this is true.
func (s scenario) expectLeft(c *cluster, essentialDials []dial) {
	var got, want []string
	for _, f := range s.findings(c) {
		got = append(got, fmt.Sprint(f.Severity, " ", f.ID, " ", f.Nodes, " ", f.Services, " out of scope: ", f.OutOfScope))
	}
	if s.essential != nil {
		want = []string{fmt.Sprintf("warning %s [%s] [%s] out of scope: true", s.cause, s.node, s.essential.service)}
		if failures(essentialDials, attempts) == nil {
			c.t.Errorf("after the fix, real connections to %s work", s.essential.service)
		}
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("after the fix, check says %q, want %q", got, want)
	}
}

func (s scenario) prove(t *testing.T) {
	c := restore(t, s.recording)
	dials := c.promised()
	if s.dials != nil {
		dials = s.dials(c)
	}
	sound, denied, enforce := dials, []dial(nil), func() {}
	if s.denied != nil {
		denied = s.denied(c)
	} else {
		denied, enforce = c.openGuardedPort(), c.enforcePolicy
		sound = slices.Concat(dials, denied)
	}
	var essentialDials []dial
	if s.essential != nil {
		essentialDials = s.essential.dials(c)
		sound = slices.Concat(sound, essentialDials)
	}
	if !eventually(func() bool { return failures(sound, 2) == nil }) {
		t.Fatalf("the sound cluster does not work:\n%s", lines(failures(sound, 2)))
	}
	expect := func(when string, works bool) {
		t.Helper()
		// A few tries show most faults; only all of them show that there is none.
		if !works && failures(dials, 2) != nil {
			return
		}
		if failed := failures(dials, attempts); (failed == nil) != works {
			t.Fatalf("%s, %d of %d connections fail:\n%s", when, len(failed), attempts*len(dials), lines(failed))
		}
	}
	expectFixed := func(when string) {
		t.Helper()
		expect(when, true)
		if open := attempts*len(denied) - len(failures(denied, attempts)); open > 0 {
			t.Fatalf("%s, %d connections get past the NetworkPolicy", when, open)
		}
	}

	if c.node(s.node).sh(s.sh); s.breaks != nil {
		s.breaks(c, c.node(s.node))
	}
	enforce()
	expect("before the fix", s.silent)
	fix, mended := s.fix(c)
	broken := settings(mended)

	c.run(fix, func(command report.Command) string { return command.Run })
	expectFixed("after the fix")
	dump(mended)
	s.expectLeft(c, essentialDials)

	undo := slices.Clone(fix)
	slices.Reverse(undo)
	if c.run(undo, func(command report.Command) string { return command.Undo }) < len(undo) {
		if !s.final {
			t.Error("a command has no undo")
		}
		return
	}
	expect("after the undo", s.silent)
	if diff := cmp.Diff(broken, settings(mended)); diff != "" {
		t.Errorf("the undo does not restore the nodes (-before +after):\n%s", diff)
	}

	if c.run(fix, func(command report.Command) string { return command.Permanent }) > 0 {
		c.node(s.node).reloadFirewalld()
		enforce()
		expectFixed("after the permanent fix and a reload")
	}
}

func lines(sorted []string) string { return strings.Join(slices.Compact(sorted), "\n") }

// findings returns the faults in the last dumps.
func (s scenario) findings(c *cluster) (findings []report.Finding) {
	if s.from == "" {
		result, err := diag.Check(c.t.Context(), c.load(), diag.CheckOptions{})
		must(c.t, err)
		findings = result.Findings
	} else {
		result, err := diag.Trace(c.t.Context(), c.load(), diag.TraceOptions{From: s.from, To: s.dials(c)[0].to.String()})
		must(c.t, err)
		findings = result.Findings
	}
	return slices.DeleteFunc(findings, func(f report.Finding) bool { return f.Severity == report.Info || f.ID == "network-policy-blocks" })
}

// fix dumps the cluster and returns the commands printed for it, which must be for this cause alone, and their nodes.
func (s scenario) fix(c *cluster) (commands []report.Command, nodes []*node) {
	dump(c.nodes)
	for _, f := range s.findings(c) {
		if f.ID != s.cause || f.Fix == nil || !f.Fix.Simulated {
			c.t.Fatalf("want a simulated fix for %s, got %+v", s.cause, f)
		}
		commands = append(commands, f.Fix.Commands...)
	}
	if commands == nil {
		c.t.Fatalf("%s is not reported", s.cause)
	}
	for _, command := range commands {
		if n := c.node(command.Node); !slices.Contains(nodes, n) {
			nodes = append(nodes, n)
		}
	}
	return commands, nodes
}

// run types one line of each command, and returns how many have that line.
func (c *cluster) run(commands []report.Command, line func(report.Command) string) (typed int) {
	for _, command := range commands {
		if line(command) != "" {
			c.t.Logf("%s# %s", command.Node, line(command))
			c.node(command.Node).sh(line(command))
			typed++
		}
	}
	return typed
}

// guardedPort is open in every pod, and closed by enforcePolicy. No Service
// leads to it, so the model cannot know to keep it closed.
const guardedPort = 9999

func (c *cluster) openGuardedPort() (dials []dial) {
	pods := slices.DeleteFunc(slices.Clone(c.pods), func(p *pod) bool { return p.Spec.HostNetwork })
	for i, p := range pods {
		p.listen(p.name, fmt.Sprint(guardedPort))
		for _, ip := range p.Status.PodIPs {
			if from := pods[(i+1)%len(pods)]; from.node != p.node {
				dials = append(dials, dial{from: from.namespace, to: netip.AddrPortFrom(netip.MustParseAddr(ip.IP), guardedPort)})
			}
		}
	}
	return dials
}

// enforcePolicy imitates a policy engine: a chain at the head of FORWARD, beside
// kube-proxy's. It is on the pod's node only, so that one wrong accept there shows.
func (c *cluster) enforcePolicy() {
	for _, p := range c.pods {
		if p.Spec.HostNetwork {
			continue
		}
		backend := map[bool]string{false: "nft", true: "legacy"}[strings.Contains(p.node.read("iptables-legacy-save.txt"), "KUBE-SERVICES")]
		for _, ip := range p.Status.PodIPs {
			p.node.sh(fmt.Sprintf(`tool=%s-%s
				if $tool -N KUBE-ROUTER-FORWARD 2> /dev/null; then $tool -I FORWARD -j KUBE-ROUTER-FORWARD; fi
				$tool -A KUBE-ROUTER-FORWARD -d %s -p tcp --dport %d -j REJECT`,
				map[bool]string{false: "iptables", true: "ip6tables"}[strings.Contains(ip.IP, ":")], backend, ip.IP, guardedPort))
		}
	}
}
