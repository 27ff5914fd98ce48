//go:build lab && linux

package cluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/synth"
)

var scale = flag.Bool("scale", false, "start no real nodes and run no tests, as BenchmarkScale needs")

// prepareForScale makes the addresses of the API server and of synth's nodes
// those of the sealed namespace.
func prepareForScale() error {
	_, err := sh("", `mount -t proc proc /proc; ip link set lo up
		ip addr add 192.168.77.1/32 dev lo; ip route add local 172.20.0.0/16 dev lo`)
	return errors.Join(err, flag.Set("test.run", "^$"))
}

// A job is one way to run the program against a large cluster.
type job struct {
	name      string
	args, env []string
	noShell   bool
}

const scaleBundle = "scale.tar.gz"

var jobs = []job{
	{name: "collect", args: []string{"collect", "-o", scaleBundle}, env: []string{"GODEBUG=gctrace=1"}},
	{name: "mask", args: []string{"collect", "--mask", "-o", scaleBundle}},
	{name: "no-shell", args: []string{"collect", "-o", scaleBundle}, noShell: true},
	{name: "check", args: []string{"check", "-o", "json"}},
}

// BenchmarkScale runs the program against a real API server, behind which
// stand-ins answer for the kubelets. One node is broken, and a check must find it.
func BenchmarkScale(b *testing.B) {
	if !*scale {
		b.Skip("it needs -scale")
	}
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint("nodes=", size), func(b *testing.B) {
			cluster := synth.Cluster{Nodes: size, Services: 200, Endpoints: 5, Broken: synth.NodeName(size / 2)}
			files := cluster.Snapshot()
			startAPIServer(b)
			register(b, files["cluster.json"].Data)
			k := startKubelets(b, files)
			for _, j := range jobs {
				b.Run(j.name, func(b *testing.B) {
					for b.Loop() {
						j.run(b, cluster, k)
					}
				})
			}
		})
	}
}

// run reports the figures of one run.
func (j job) run(b *testing.B, cluster synth.Cluster, k *kubelets) {
	cmd := command("", slices.Concat([]string{"kubectl-nodeport"}, j.args, byExec)...)
	cmd.Env = append(os.Environ(), j.env...)
	k.reset(!j.noShell)
	started := time.Now()
	r, used := measure(b, cmd)
	b.StopTimer()
	defer b.StartTimer()
	if j.args[0] == "check" {
		r.expect(b, 1)
		if found := r.findings(); !strings.Contains(found, "["+cluster.Broken+"]") {
			b.Fatalf("no finding is about %s alone:\n%s", cluster.Broken, found)
		}
	} else {
		r.expect(b, 0)
		b.ReportMetric(float64(j.verifyBundle(b, cluster, k))/1e6, "bundle-MB")
	}
	if live := liveHeap(r.stderr); live > 0 {
		b.ReportMetric(float64(live), "live-heap-MiB")
	}
	seen := loadSince(b, started)
	b.ReportMetric(used.wall.Seconds(), "wall-s")
	b.ReportMetric(used.cpu.Seconds(), "cpu-s")
	b.ReportMetric(float64(used.peakKiB)/1024, "peak-MiB")
	b.ReportMetric(float64(seen.requests), "requests")
	b.ReportMetric(float64(seen.perSecond), "peak-requests/s")
	b.ReportMetric(float64(seen.throttled), "429s")
	b.ReportMetric(float64(k.mostAtOnce()), "execs-at-once")
}

// verifyBundle fails unless the bundle has each node's rules, as they were served
// if it is not masked. It removes the bundle, and returns its unpacked size.
func (j job) verifyBundle(b *testing.B, cluster synth.Cluster, k *kubelets) (size int64) {
	file, err := os.Open(filepath.Join(work, scaleBundle))
	if err != nil {
		b.Fatal(err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		b.Fatal(err)
	}
	dumps := 0
	for archive := tar.NewReader(unpacked); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			b.Fatal(err)
		}
		size += header.Size
		if path.Base(header.Name) != "iptables-nft-save.txt" {
			continue
		}
		dumps++
		data, err := io.ReadAll(archive)
		changed := !slices.Contains(j.args, "--mask") && !bytes.Equal(data, k.files[header.Name].Data)
		if err != nil || !bytes.HasSuffix(data, []byte("COMMIT\n")) || changed {
			b.Fatalf("%s is not what the node sent: %d bytes, %v", header.Name, len(data), err)
		}
	}
	if dumps != cluster.Nodes {
		b.Fatalf("the bundle has the rules of %d nodes, want %d", dumps, cluster.Nodes)
	}
	return size
}
