package render

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

var (
	allOK      = report.Outcomes{OK: 1}
	allTimeout = report.Outcomes{Timeout: 1}
	halfOK     = report.Outcomes{OK: 0.5, Timeout: 0.5}

	defaults = Options{Width: 80, Program: "kubectl nodeport", FailOn: []report.Severity{report.Error}}
)

const longCommand = "iptables-nft -A FORWARD -d 10.244.0.0/16 -m comment --comment 'let the  pod network through' -j ACCEPT"

func results(address string, findings []int, outcomes ...report.Outcomes) []report.Result {
	var all []report.Result
	for i, o := range outcomes {
		r := report.Result{Address: address, Client: []string{"external", "node", "pod"}[3-len(outcomes)+i], Outcomes: o}
		if o != allOK {
			r.Findings = findings
		}
		all = append(all, r)
	}
	return all
}

func dropOn(node string) report.Evidence {
	return report.Evidence{File: "nodes/" + node + "/iptables-nft-save.txt", Line: 71, Text: ":FORWARD DROP [0:0]"}
}

func forwardDrop(nodes ...string) report.Finding {
	f := report.Finding{
		ID: "forward-drop", Severity: report.Error, Nodes: nodes, Services: []string{"default/web"},
		Summary: list(nodes, 2) + " drop connections that another node passes on",
		Details: []string{"Docker set this policy. flannel's accept rules are in `iptables-legacy`, where they cannot override it."},
		Path:    "client → cp-0:31118 → DNAT 10.244.1.3:8080 → VXLAN → worker-1 ✗ filter FORWARD",
		Fix:     &report.Fix{Simulated: true, Persist: "Run `netfilter-persistent save`.", Opens: "Forwarding to all pods."},
	}
	for _, node := range nodes {
		f.Evidence = append(f.Evidence, dropOn(node))
		f.Fix.Commands = append(f.Fix.Commands, report.Command{
			Node: node, Run: longCommand, Undo: strings.Replace(longCommand, "-A", "-D", 1),
		})
	}
	return f
}

func brokenCheck() *report.Check {
	return &report.Check{
		SchemaVersion: 1, Connections: 33,
		Inputs: []report.Input{
			{File: "nodes/cp-0/iptables-nft-save.txt", Kind: "iptables-save", Node: "cp-0", Rules: 73, OpaqueRules: 1},
		},
		Assumptions: []string{"The outside client is 192.168.1.254.", "Forwarding is on."},
		NodesApart:  []report.NodeApart{{Node: "worker-3", Reason: "NotReady"}},
		Findings: []report.Finding{forwardDrop("worker-1", "worker-2"), {
			ID: "incomplete-input", Severity: report.Warning, Undecided: true, Summary: "the legacy rules of cp-0 are missing",
			Nodes: []string{"cp-0"}, Services: []string{"shop/dns"}, Details: []string{"Missing:", "  cp-0   legacy"},
			Next: []report.Command{{Node: "cp-0", Run: "iptables-legacy-save"}, {Run: "kubectl get services -A -o json"}},
		}},
		Reachability: []report.Reachability{{
			Ports: []report.Port{
				{Service: "default/web", Type: "NodePort", Protocol: "TCP", Port: 8080, NodePort: 31118, Policy: "Cluster"},
			},
			Entries: []report.Entry{
				{
					Nodes: []string{"cp-0"}, NodeCount: 1,
					Path: "client → cp-0:31118 → DNAT 10.244.1.3:8080 → VXLAN → worker-1 ✗ filter FORWARD", Stop: dropOn("worker-1"),
					Results: slices.Concat(
						results("node port", []int{0}, allTimeout, allTimeout, allTimeout),
						results("cluster IP", []int{0}, allTimeout, allTimeout)),
				},
				{
					Nodes: []string{"worker-1", "worker-2"}, NodeCount: 2, RunsBackend: true,
					Path: "client → worker-1:31118 → DNAT 10.244.2.3:8080 → VXLAN → worker-2 ✗ filter FORWARD", Stop: dropOn("worker-2"),
					Results: slices.Concat(
						results("node port", []int{0}, halfOK, halfOK, allTimeout),
						results("cluster IP", []int{0}, halfOK, halfOK)),
				},
			},
		}, {
			Ports: []report.Port{{Service: "shop/dns", Type: "hostPort", Protocol: "UDP", NodePort: 53}},
			Entries: []report.Entry{{
				Nodes: []string{"cp-0"}, NodeCount: 1, Results: results("hostPort", []int{1}, report.Outcomes{Unknown: 1}, allOK, allOK),
			}},
		}, {
			Ports: []report.Port{{Service: "shop/cart", Type: "NodePort", Protocol: "TCP", Port: 80, NodePort: 30080}},
			Entries: []report.Entry{{
				Nodes: []string{"cp-0", "worker-1", "worker-2"}, NodeCount: 3, Results: results("node port", nil, allOK, allOK, allOK),
			}},
		}},
	}
}

// bigCheck has 500 nodes with long names, of which no two fare alike.
func bigCheck() *report.Check {
	c := brokenCheck()
	c.Reachability = c.Reachability[:1]
	c.Reachability[0].Entries = nil
	var nodes []string
	for i := range 500 {
		node, share := fmt.Sprintf("ip-10-0-%d-%d.eu-west-1.compute.internal", i/250, i%250), float64(i)/500
		nodes = append(nodes, node)
		o := report.Outcomes{OK: share, Timeout: 1 - share}
		c.Reachability[0].Entries = append(c.Reachability[0].Entries,
			report.Entry{Nodes: []string{node}, NodeCount: 1, Results: results("node port", []int{0}, o, o, o)})
	}
	c.Findings = []report.Finding{forwardDrop(nodes...)}
	return c
}

// brokenTrace has one path that works and some that fail alike.
func brokenTrace(failing int) *report.Trace {
	share := 1 / float64(failing+1)
	entry := func(pod int) report.Hop {
		jump := report.Step{
			Action: "jump", Where: "iptables-nft nat PREROUTING",
			Evidence: report.Evidence{File: "cp-0.txt", Line: 9, Text: "-A PREROUTING -j KUBE-SERVICES"},
		}
		dnat := report.Step{
			Action: "dnat", Where: fmt.Sprint("iptables-nft nat KUBE-SEP-", pod), Deciding: true,
			Detail: fmt.Sprintf("10.244.%d.3:8080", pod),
		}
		return report.Hop{
			Packet: "request", Node: "cp-0", In: "eth0", Out: "cni0", Flow: "192.168.1.254:40000 → 192.168.1.10:31118",
			Steps: []report.Step{jump, dnat},
		}
	}
	t := &report.Trace{
		SchemaVersion: 1, From: "external", To: "192.168.1.10:31118", Protocol: "tcp", Service: "default/web",
		Outcomes: report.Outcomes{OK: share, Timeout: 1 - share}, Backends: map[string]float64{"default/web-0": share},
		Inputs: brokenCheck().Inputs, Findings: []report.Finding{forwardDrop("worker-1", "worker-2")},
		Paths: []report.Path{{
			Share: share, Outcome: report.OK, Backend: "default/web-0", SeenSource: "10.244.0.1",
			Summary: "client → cp-0:31118 → default/web-0",
			Hops: []report.Hop{
				entry(0),
				{Packet: "reply", Node: "cp-0", In: "cni0", Out: "eth0", Flow: "10.244.0.3:8080 → 10.244.0.1:40000"},
			},
		}},
	}
	for i := 1; i <= failing; i++ {
		node := fmt.Sprint("worker-", i)
		drop := report.Step{
			Action: "drop", Where: "iptables-nft filter FORWARD", Deciding: true,
			Evidence: report.Evidence{File: node + ".txt", Line: 71, Text: ":FORWARD DROP [0:0]"},
		}
		t.Paths = append(t.Paths, report.Path{
			Share: share, Outcome: report.Timeout, Summary: "client → cp-0:31118 → " + node + " ✗ filter FORWARD",
			Reason: "The request is dropped.",
			Hops: []report.Hop{
				entry(i),
				{Packet: "request", Node: node, In: "flannel.1", Flow: "10.244.0.0:40000 → 10.244.1.3:8080", Steps: []report.Step{drop}},
			},
		})
	}
	return t
}

func format(name string) Format {
	return Formats[slices.IndexFunc(Formats, func(f Format) bool { return f.Name == name })]
}

func rendered[R any](t *testing.T, write Writer[R], r *R, o Options) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out, r, o); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s (-want +got); -update accepts it:\n%s", name, diff)
	}
}
