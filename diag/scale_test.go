package diag

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/synth"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// shapes are the kinds of large cluster, at a size for the caller to set.
var shapes = []struct {
	name string
	synth.Cluster
}{
	{"iptables", synth.Cluster{}},
	{"nft-text", synth.Cluster{Mode: synth.NFTText}},
	{"nft-json", synth.Cluster{Mode: synth.NFTJSON}},
	{"vxlan", synth.Cluster{VXLAN: true}},
	{"local-policy", synth.Cluster{LocalEvery: 10}},
	{"pod-chains", synth.Cluster{PodChains: true}},
	{"ipvs", synth.Cluster{Mode: synth.IPVS}},
	{"counters", synth.Cluster{Counters: true}},
	{"full-pods", synth.Cluster{FullPods: true}},
}

func sized(c synth.Cluster, nodes, services, endpoints int) synth.Cluster {
	c.Nodes, c.Services, c.Endpoints, c.Broken = nodes, services, endpoints, synth.NodeName(nodes-2)
	return c
}

func requireOnlyTheBrokenNode(t testing.TB, got *report.Check, broken string) {
	t.Helper()
	errors := slices.DeleteFunc(slices.Clone(got.Findings), func(f report.Finding) bool { return f.Severity == report.Info })
	if len(errors) != 1 || errors[0].ID != "forward-drop" || !slices.Equal(errors[0].Nodes, []string{broken}) || errors[0].Fix == nil {
		t.Fatalf("want a forward-drop on %s alone, with a fix; got %+v", broken, errors)
	}
}

func TestTheOneBrokenNodeIsFoundInEveryShape(t *testing.T) {
	for _, shape := range shapes {
		t.Run(shape.name, func(t *testing.T) {
			c := sized(shape.Cluster, 14, 60, 3)
			got := check(t, load(t, Input{FS: c.Snapshot()}), CheckOptions{})
			requireOnlyTheBrokenNode(t, got, c.Broken)
			if want := 14 * 60 * 5; got.Connections < want {
				t.Errorf("%d connections, want at least %d: every Service at every node", got.Connections, want)
			}
		})
	}
}

func TestAMadeUpGatewayIsNoNode(t *testing.T) {
	f := &fixture{t: t, files: synth.Cluster{Nodes: 3, Services: 1, Endpoints: 3}.Snapshot()}
	f.remove("nodes/*/ip-*.txt")
	f.replace("cluster.json", `172\.20\.0\.11"`, `172.20.0.1"`)
	f.replace("cluster.json", `172\.20\.0\.12"`, `172.20.7.12"`)
	for _, found := range check(t, f.load(), CheckOptions{}).Findings {
		if found.Severity == report.Error {
			t.Errorf("%s: %s", found.ID, found.Summary)
		}
	}
}

func TestAReportDoesNotGrowWithNodesTimesServices(t *testing.T) {
	size := func(nodes, services int) int {
		got := check(t, load(t, Input{FS: sized(synth.Cluster{}, nodes, services, 2).Snapshot()}), CheckOptions{})
		text, _ := json.Marshal(got.Reachability)
		return len(text)
	}
	if small, large := size(15, 30), size(60, 120); large > 4*small {
		t.Errorf("reachability takes %d bytes, and %d for 4 times the nodes and Services", small, large)
	}
}

func wholeCluster(t *testing.T, in Input) *cluster.Cluster {
	c, err := load(t, in).cluster()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Nodes share chains although their files have them at different lines.
func TestEvidenceQuotesEachNodesOwnLine(t *testing.T) {
	files := sized(synth.Cluster{LocalEvery: 3}, 6, 40, 3).Snapshot()
	s, quotes := load(t, Input{FS: files}), 0
	for node := range 6 {
		for port := 30000; port < 30040; port += 7 {
			for _, p := range trace(t, s, TraceOptions{To: fmt.Sprint(synth.NodeName(node), ":", port), From: "node:" + synth.NodeName(node)}).Paths {
				for _, hop := range p.Hops {
					for _, step := range hop.Steps {
						if quotes++; strings.Split(string(files[step.File].Data), "\n")[step.Line-1] != step.Text {
							t.Fatalf("%s:%d does not say %s", step.File, step.Line, step.Text)
						}
					}
				}
			}
		}
	}
	if quotes == 0 {
		t.Error("no steps")
	}
}

// The dump is large enough to be compiled from both ends at once.
func TestATraceOfOneServiceIsThatOfTheWholeCluster(t *testing.T) {
	files := synth.Cluster{Nodes: 1, Services: 600, Endpoints: 5, LocalEvery: 2}.Snapshot()
	delete(files, "cluster.json")
	s := load(t, Input{FS: files})
	defer func(usual int) { manyRules = usual }(manyRules)
	for _, opts := range []TraceOptions{{To: "172.20.0.10:30599"}, {To: "172.20.0.10:30002"}, {To: "172.20.0.10:80"}, {To: "10.96.0.77:80", From: "node:node-0000"}} {
		manyRules = math.MaxInt
		want, _ := json.Marshal(trace(t, s, opts))
		manyRules = 0
		if got, _ := json.Marshal(trace(t, s, opts)); !bytes.Equal(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", opts.To, got, want)
		}
	}
	if got := trace(t, s, TraceOptions{To: "172.20.0.10:30599"}); got.Outcomes.OK != 1 || len(got.Backends) != 5 {
		t.Errorf("got %+v to %v, want all ok to 5 backends", got.Outcomes, got.Backends)
	}
}

func BenchmarkCheck(b *testing.B) {
	benchmarkShapes(b, func(b *testing.B, in Input, broken string) {
		requireOnlyTheBrokenNode(b, check(b, load(b, in), CheckOptions{}), broken)
	})
}

// BenchmarkLoad is the part of BenchmarkCheck that reads the files.
func BenchmarkLoad(b *testing.B) {
	benchmarkShapes(b, func(b *testing.B, in Input, _ string) { load(b, in) })
}

func benchmarkShapes(b *testing.B, work func(b *testing.B, in Input, broken string)) {
	run := func(name string, c synth.Cluster, input func(synth.Cluster) func() Input) {
		b.Run(name, func(b *testing.B) {
			c := sized(c, 100, 1000, 5)
			open := input(c)
			for b.Loop() {
				work(b, open(), c.Broken)
			}
		})
	}
	for _, shape := range shapes {
		run(shape.name, shape.Cluster, func(c synth.Cluster) func() Input {
			files := c.Snapshot()
			return func() Input { return Input{FS: files} }
		})
	}
	run("tar.gz", synth.Cluster{}, func(c synth.Cluster) func() Input {
		var bundle bytes.Buffer
		zipped := gzip.NewWriter(&bundle)
		archive := tar.NewWriter(zipped)
		if err := cmp.Or(archive.AddFS(c.Snapshot()), archive.Close(), zipped.Close()); err != nil {
			b.Fatal(err)
		}
		return func() Input { return Input{Reader: bytes.NewReader(bundle.Bytes())} }
	})
}

func BenchmarkDemo(b *testing.B) {
	for b.Loop() {
		check(b, load(b, Demo()), CheckOptions{})
	}
}

func TestEachEntryHasAPathOfItsOwn(t *testing.T) {
	got := check(t, load(t, Input{FS: sized(synth.Cluster{}, 4, 1, 4).Snapshot()}), CheckOptions{})
	for _, e := range got.Reachability[0].Entries {
		start := "client → " + e.Nodes[0] + ":30000 → "
		if e.Nodes[0] == "node-0002" { // what enters from outside is marked, and so accepted
			start = "pod ns0/svc-0-2 → "
		}
		if !strings.HasPrefix(e.Path, start) || !strings.HasSuffix(e.Path, "✗ iptables-nft filter FORWARD") ||
			e.Stop != (report.Evidence{File: "nodes/node-0002/iptables-nft-save.txt", Line: 4, Text: ":FORWARD DROP [0:0]"}) {
			t.Errorf("%v: path %q, which stops at %+v", e.Nodes, e.Path, e.Stop)
		}
	}
	if n := len(got.Reachability[0].Entries); n < 2 {
		t.Errorf("%d entries, want the broken node apart", n)
	}
}

func TestAnUnknownEntrysPathSaysWhy(t *testing.T) {
	files := synth.Cluster{Nodes: 2, Services: 1, Endpoints: 1}.Snapshot()
	delete(files, "nodes/node-0001/iptables-nft-save.txt")
	paths := map[string]string{}
	for _, e := range check(t, load(t, Input{FS: files}), CheckOptions{From: []string{"external"}}).Reachability[0].Entries {
		paths[e.Nodes[0]] = e.Path
	}
	want := map[string]string{
		"node-0000": "client → node-0000:30000 → DNAT 10.128.0.2:8080 → pod ns0/svc-0-0",
		"node-0001": "client → node-0001:30000 → DNAT 10.128.0.2:8080 → node-0000 → pod ns0/svc-0-0 ? the rules of node-0001 are not all in the input",
	}
	if !maps.Equal(paths, want) {
		t.Errorf("got %q, want %q", paths, want)
	}
}

func TestAnInterruptedWalkStopsAtItsNextBranch(t *testing.T) {
	c := wholeCluster(t, Input{FS: synth.Cluster{Nodes: 2, Services: 1, Endpoints: 50}.Snapshot()})
	d, err := plan.Resolve(c, plan.TraceOptions{To: "node-0000:30000"})
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	close(done)
	paths := (&sim.Walker{Cluster: c, Done: done}).Walk(&d.Connections[0])
	if got := sim.Rounded(sim.Tally(paths)); len(paths) != 2 || got != (report.Outcomes{OK: 0.02, Unknown: 0.98}) {
		t.Errorf("%d paths, %+v; want the first endpoint's, and the rest unknown", len(paths), got)
	}
}
