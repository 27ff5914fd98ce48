//go:build lab && linux

package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// faults has one for each pod network but flannel's. It is planted on node-1, where it fails real connections.
var faults = map[string]struct{ do, undo, finding string }{
	"eks":  {"sysctl -qw net.ipv4.ip_forward=0", "sysctl -qw net.ipv4.ip_forward=1", "forwarding-off"},
	"kind": {"ip route del 10.244.2.0/24", "ip route add 10.244.2.0/24 via 192.168.77.12", "route-missing"},
}

// problems returns the findings that are more than information.
func (r result) problems() []string {
	lines := slices.Collect(strings.Lines(r.findings()))
	return slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "info ") })
}

// TestPodNetwork runs on a cluster of its own for each of those. Exec sees no routing rules, and on node-3 only netfilter.
func TestPodNetwork(t *testing.T) {
	network := strings.TrimSuffix(filepath.Base(os.Getenv("LAB_NETWORK")), ".sh")
	// Each connection goes to one of two backends.
	everyConnection := "for try in $(seq 20); do " + probe("192.168.77.11") + "; done"
	t.Run(network+" is sound", func(t *testing.T) {
		must(t, "", everyConnection)
		for _, way := range [][]string{byExec, byPod} {
			if r := check(t, way...).expect(t, 0); r.stderr != "" || len(r.problems()) > 0 {
				t.Errorf("%s: %s%s", way, r.stderr, r.findings())
			}
		}
	})
	t.Run(network+" is broken", func(t *testing.T) {
		fault := faults[network]
		plant(t, "node-1", fault.do, fault.undo)
		if _, err := sh("", everyConnection); err == nil {
			t.Fatal("real connections still work")
		}
		problems := check(t, byExec...).expect(t, 1).problems()
		if len(problems) != 1 || !strings.HasPrefix(problems[0], "error "+fault.finding+" [node-1] ") {
			t.Errorf("want only %s on node-1, got:\n%s", fault.finding, strings.Join(problems, ""))
		}
	})
}
