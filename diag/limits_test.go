package diag

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// capped runs a test in a process of its own, which fails as soon as it has
// taken more memory than this from the system.
func capped(t *testing.T, name string, mebibytes uint64, test func(*testing.T)) {
	const childVariable = "NODEPORT_TEST_CAPPED"
	t.Run(name, func(t *testing.T) {
		if os.Getenv(childVariable) == "" {
			t.Parallel()
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m",
				"-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
			child.Env = append(os.Environ(), childVariable+"=1", "GOMAXPROCS=2")
			if out, err := child.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name())) {
				t.Errorf("%v\n%.3000s", err, out)
			}
			return
		}
		debug.SetMemoryLimit(int64(mebibytes) << 19) // half, so that garbage does not count
		enforce := func() {
			var memory runtime.MemStats
			if runtime.ReadMemStats(&memory); memory.Sys>>20 > mebibytes {
				panic(fmt.Sprintf("took %d MiB, past the cap of %d", memory.Sys>>20, mebibytes))
			}
		}
		go func() {
			for range time.Tick(20 * time.Millisecond) {
				enforce()
			}
		}()
		test(t)
		enforce()
	})
}

// generated is a stream of pieces that are made as they are read.
type generated struct {
	piece       func(i int) []byte
	next, count int
	left        []byte
}

func (g *generated) Read(p []byte) (int, error) {
	if len(g.left) == 0 {
		if g.next == g.count {
			return 0, io.EOF
		}
		g.left = g.piece(g.next)
		g.next++
	}
	n := copy(p, g.left)
	g.left = g.left[n:]
	return n, nil
}

func stream(head string, count int, piece func(i int) []byte, tail string) io.Reader {
	return io.MultiReader(strings.NewReader(head), &generated{piece: piece, count: count}, strings.NewReader(tail))
}

// endless repeats a text for ever. Only a limit ends the reading of it.
func endless(head, text string) io.Reader {
	block := bytes.Repeat([]byte(text), 1+(64<<10)/len(text))
	return stream(head, -1, func(int) []byte { return block }, "")
}

const listHead = `{"apiVersion":"v1","kind":"List","items":[`

// said returns what a load and a check say of an input beside a sound cluster.
func said(t *testing.T, input io.Reader) string {
	s, err := Load(t.Context(), recorded(soundCluster), Input{Path: "big", Reader: input})
	if err != nil {
		return err.Error()
	}
	result := check(t, s, CheckOptions{})
	if result.Status() == report.Passed {
		t.Error("the check passes, though it left input out")
	}
	return fmt.Sprint(result.Findings, result.Notes)
}

func TestInputPastALimitIsRefused(t *testing.T) {
	const deep = 1 << 20
	for _, tc := range []struct {
		name, want string
		mebibytes  uint64
		input      func() io.Reader
	}{
		{"dump", "limit of 256 MiB", 1200, func() io.Reader { return endless("*filter\n", "-A INPUT -j ACCEPT\n") }},
		{"compressed dump", "limit of 256 MiB", 1200, func() io.Reader {
			var member bytes.Buffer
			zipper := gzip.NewWriter(&member)
			_, _ = zipper.Write(bytes.Repeat([]byte("-A INPUT -j ACCEPT\n"), 1<<16))
			_ = zipper.Close()
			return endless("", member.String())
		}},
		{"list", "limit of 2048 MiB", 300, func() io.Reader {
			return endless(listHead, `{"kind":"Event","message":"`+strings.Repeat("x", 1<<20)+`"},`)
		}},
		{"object", "limit of 16 MiB", 300, func() io.Reader { return endless(listHead+`{"kind":"Pod","x":"`, "x") }},
		{"YAML object", "limit of 16 MiB", 300, func() io.Reader { return endless("apiVersion: v1\nitems:\n- kind: Pod\n  x:\n", "  - x\n") }},
		{"archive entry", "more than 4 GiB", 100, func() io.Reader {
			var head bytes.Buffer
			_ = tar.NewWriter(&head).WriteHeader(&tar.Header{Name: "big.txt", Size: 5 << 30})
			return endless(head.String(), "x")
		}},
		{"archive entries", "more than 500000 entries", 300, func() io.Reader {
			var head bytes.Buffer
			_ = tar.NewWriter(&head).WriteHeader(&tar.Header{Name: "folder/", Typeflag: tar.TypeDir})
			return endless("", head.String())
		}},
		{"piped zip", "more than 256 MiB", 1200, func() io.Reader { return endless("PK\x03\x04", "x") }},
		{"nested JSON", "depth", 300, func() io.Reader {
			return strings.NewReader(listHead + `{"apiVersion":"v1","kind":"Pod","spec":{"x":` + strings.Repeat("[", deep) + strings.Repeat("]", deep) + "}}]}")
		}},
		{"nested YAML", "depth", 300, func() io.Reader {
			return strings.NewReader("apiVersion: v1\nkind: Pod\nspec: " + strings.Repeat("[", deep) + strings.Repeat("]", deep) + "\n")
		}},
		{"YAML aliases", "aliasing", 300, func() io.Reader {
			return strings.NewReader("apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n  x0: &x0 [x]\n" + times(40, "  x{next}: &x{next} [*x{n}, *x{n}]\n"))
		}},
		{"nested nft JSON", "nests too deeply", 300, func() io.Reader {
			return strings.NewReader(`{"nftables":[{"table":{"family":"ip","name":"t"}},{"rule":` + strings.Repeat("[", deep) + strings.Repeat("]", deep) + "}]}")
		}},
		{"nested nft chains", "nest more than 32 deep", 300, func() io.Reader {
			return strings.NewReader("table ip t {\n\tchain c {\n" + strings.Repeat("\t\tjump {\n", deep/16) + strings.Repeat("\t\t}\n", deep/16) + "\t}\n}\n")
		}},
	} {
		capped(t, tc.name, tc.mebibytes, func(t *testing.T) {
			if got := said(t, tc.input()); !strings.Contains(got, tc.want) || !strings.Contains(got, "big") {
				t.Errorf("want the file's name and %q, got %.1000s", tc.want, got)
			}
		})
	}
}

// soundCluster has node port 31906 on kube1 to kube3, and backends on the last two.
const soundCluster = "forward-drop-one-node.fixed"

func TestLargeInputIsReadToItsEnd(t *testing.T) {
	capped(t, "150 MB dump", 1500, func(t *testing.T) {
		padding := strings.Repeat("x", 160)
		dump := stream("# Generated by iptables-save v1.8.9\n*filter\n:INPUT ACCEPT [0:0]\n:FORWARD ACCEPT [0:0]\n:OUTPUT ACCEPT [0:0]\n", 600_000, func(i int) []byte {
			return fmt.Appendf(nil, "-A INPUT -d 100.%d.%d.%d/32 -p tcp -m comment --comment \"%s\" -m tcp --dport 8080 -j DROP\n", 100+i>>16, i>>8&255, i&255, padding)
		}, "-A FORWARD -j DROP\nCOMMIT\n")
		s := load(t, recorded(soundCluster), Input{Path: "iptables-legacy-save.txt", Node: "kube2", Reader: dump})
		got := trace(t, s, TraceOptions{To: "kube2:31906"})
		if got.Outcomes.Timeout != 1 || got.Findings[0].Evidence[0].Line != 600_006 {
			t.Errorf("the last rule should drop all, got %+v %+v", got.Outcomes, got.Findings)
		}
	})
	capped(t, "1 GB list", 500, func(t *testing.T) {
		padding := strings.Repeat("x", 20_000)
		list := stream(listHead, 50_000, func(i int) []byte {
			return fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"batch","name":"job-%d"},`+
				`"spec":{"containers":[{"name":"job","env":[{"name":"X","value":"%s"}]}]},"status":{"phase":"Succeeded"}},`, i, padding)
		}, `{"apiVersion":"v1","kind":"Service","metadata":{"namespace":"batch","name":"last"},`+
			`"spec":{"type":"NodePort","clusterIP":"10.254.0.99","ports":[{"port":80,"nodePort":30099}]}}]}`)
		got := trace(t, load(t, recorded(soundCluster), Input{Path: "list.json", Reader: list}), TraceOptions{To: "kube1:30099"})
		if got.Service != "batch/last" {
			t.Errorf("the port is of Service %q, want the last of the list", got.Service)
		}
	})
}

// times repeats a text with {n} counting from 0, and {next} one ahead.
func times(count int, text string) (all string) {
	for n := range count {
		all += strings.NewReplacer("{n}", fmt.Sprint(n), "{next}", fmt.Sprint(n+1), "{bit}", fmt.Sprintf("%#x", 1<<(n%32))).Replace(text)
	}
	return all
}

// Each of these has 2⁴⁰ ways or more through it, so it ends only if they are not all walked.
func TestBranchesAreBounded(t *testing.T) {
	const (
		unknown = "-m time --timestart 01:{n} "
		chance  = "-m statistic --mode random --probability 0.5 "
		chains  = ":C{next} - [0:0]\n"
	)
	for _, tc := range []struct {
		name, table, rules string
		// ok and unknown are the shares at kube1's node port.
		ok, unknown float64
	}{
		{"unknown drops", "raw", times(40, "-A C0 "+unknown+"-j DROP\n"), 0, 1},
		{"unknown accepts", "raw", times(40, "-A C0 "+unknown+"-j ACCEPT\n"), 0, 1},
		{"unknown logs", "raw", times(40, "-A C0 "+unknown+"-j LOG\n"), 1, 0},
		{"unknown marks", "raw", times(40, "-A C0 "+unknown+"-j MARK --set-xmark {bit}/{bit}\n"), 0, 1},
		{"unknown jumps", "raw", times(40, chains) + times(40, "-A C0 "+unknown+"-j C{next}\n-A C{next} -j RETURN\n"), 0, 1},
		{"fan", "raw", times(40, chains) + times(40, "-A C{n} -j C{next}\n-A C{n} -j C{next}\n"), 0, 1},
		{"fan of unknowns", "raw", times(40, chains) + times(40, "-A C{n} "+unknown+"-j C{next}\n-A C{n} "+unknown+"-j C{next}\n"), 0, 1},
		{"random marks", "raw", times(40, "-A C0 "+chance+"-j MARK --set-xmark {bit}/{bit}\n"), 0, 1},
		{"random marks, then a drop", "raw", times(40, "-A C0 "+chance+"-j MARK --set-xmark {bit}/{bit}\n") + times(1, "-A C0 "+unknown+"-j DROP\n"), 0, 1},
		{"fan of chances", "raw", times(40, chains) + times(40, "-A C{n} "+chance+"-j C{next}\n-A C{n} "+chance+"-j C{next}\n"), 0, 1},
		{"fan of chances to an endpoint", "nat", times(40, chains) + times(40, "-A C{n} "+chance+"-j C{next}\n-A C{n} -j C{next}\n") +
			"-A C40 -p tcp -m tcp --dport 31906 -j DNAT --to-destination 10.42.1.99:80\n", 0, 1},
		{"fan of mappings", "nat", times(40, chains) + times(40, "-A C{n} -j C{next}\n-A C{n} -j C{next}\n") +
			"-A C40 -s 192.0.2.1/32 -p tcp -m tcp --dport 31906 -j DNAT --to-destination 10.42.1.99:80\n", 0, 1},
		{"as deep as allowed", "raw", times(127, chains) + times(127, "-A C{n} -j C{next}\n"), 1, 0},
		{"too deep", "raw", times(128, chains) + times(128, "-A C{n} -j C{next}\n"), 0, 1},
	} {
		capped(t, tc.name, 500, func(t *testing.T) {
			f := unpack(t, soundCluster)
			f.rules("kube1", tc.table, ":C0 - [0:0]", strings.TrimSpace(tc.rules), "-A PREROUTING -j C0")
			s := f.load()
			got := trace(t, s, TraceOptions{To: "kube1:31906"}).Outcomes
			if math.Abs(got.OK-tc.ok) > 1e-4 || math.Abs(got.Unknown-tc.unknown) > 1e-4 {
				t.Errorf("trace: got %+v, want %v ok and %v unknown", got, tc.ok, tc.unknown)
			}
			result := check(t, s, CheckOptions{Nodes: []string{"kube1"}, From: []string{"external"}})
			want := map[bool]report.Status{true: report.Passed, false: report.Undecided}[tc.unknown == 0]
			if status := result.Status(report.Error); status != want || slices.ContainsFunc(result.Findings, func(f report.Finding) bool { return f.Fix != nil }) {
				t.Errorf("check: got status %d and %v, want %d and no fix", status, ids(result.Findings), want)
			}
			c, err := s.cluster()
			f.must(err)
			if mappings := c.Host(c.Node("kube1")).Mappings(); len(mappings) == 0 || len(mappings) > 1000 {
				t.Errorf("got %d mappings", len(mappings))
			}
		})
	}
}
