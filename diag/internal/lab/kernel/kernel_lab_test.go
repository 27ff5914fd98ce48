//go:build lab

package kernel

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the random rulesets")
	first    = flag.Int("first", 0, "number of the first ruleset")
	rulesets = flag.Int("rulesets", 960, "how many rulesets to try")
	duration = flag.Duration("for", 0, "start no more rulesets after this long (default: no limit)")
	labs     = flag.Int("labs", 2, "how many labs work at once; each waits for the kernel much of the time")
	failures = flag.Int("failures", 1, "stop after this many disagreements")
	shrink   = flag.Bool("shrink", true, "shrink each disagreement")
	fixtures = flag.String("fixtures", "", "folder for shrunk disagreements (default: a new temporary one)")
)

const maxUnknownShare = 0.02

func TestAgainstKernel(t *testing.T) {
	var group errgroup.Group
	group.SetLimit(*labs)
	total := &tally{counts: map[string]int{}}
	started := time.Now()
	inTime := func() bool { return *duration == 0 || time.Since(started) < *duration }
	for from, end := *first, *first+*rulesets; from < end && inTime(); from += casesPerSetup - from%casesPerSetup {
		group.Go(func() error {
			return sealed(func() { tryCases(t, total, from, min(end, from+casesPerSetup-from%casesPerSetup)) })
		})
	}
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
	t.Log("\n", total)
	if share := float64(total.counts["unknown"]) / float64(total.counts["connections"]); share >= maxUnknownShare {
		t.Errorf("%.1f%% of the connections are unknown", 100*share)
	}
}

// tryCases tries cases that share a setup.
func tryCases(t *testing.T, total *tally, from, end int) {
	if total.count("disagreements") >= *failures {
		return
	}
	l := newLab(Generate(*seed, from).Setup)
	defer l.close()
	defer l.awaitQuiet()
	for n := from; n < end && total.count("disagreements") < *failures; n++ {
		c := Generate(*seed, n)
		agrees := false
		if err := attempt(func() { agrees = tryCase(t, total, l, c, n) }); err != nil {
			total.add("disagreements")
			t.Errorf("-seed %d -first %d: %v", *seed, n, err)
		}
		if !agrees {
			n++ // the next case has one of the same rulesets
		}
	}
	if end%1000 == 0 {
		t.Logf("%d rulesets, %d connections", total.count("rulesets"), total.count("connections"))
	}
}

func tryCase(t *testing.T, total *tally, l *lab, c Case, n int) (agrees bool) {
	trial := l.start(&c)
	defer trial.end()
	total.add("rulesets")
	for _, conn := range c.Connections {
		v := trial.judge(conn)
		total.addVerdict(conn, v)
		if v.agrees() {
			continue
		}
		total.add("disagreements")
		f := &Fixture{Connection: conn, Real: v.real, Rules: c.describe(), Dumps: trial.dumps}
		if *shrink {
			trial.end()
			f = l.shrink(c, f)
		}
		folder := *fixtures
		if folder == "" {
			folder = must(os.MkdirTemp("", "kernel"))
		}
		file := filepath.Join(folder, fmt.Sprintf("seed%d-%d.txtar", *seed, n))
		check(os.WriteFile(file, f.Format(), 0o644))
		t.Errorf("%s\n%s => %s\n%ssimulated: %s", file, conn, f.Real, f.Rules, must(new(Reader).Read(f.Dumps)).Explain(conn))
		return false
	}
	return true
}

type tally struct {
	sync.Mutex
	counts map[string]int
}

func (t *tally) add(names ...string) {
	t.Lock()
	defer t.Unlock()
	for _, name := range names {
		t.counts[name] += min(len(name), 1)
	}
}

func (t *tally) count(name string) int {
	t.Lock()
	defer t.Unlock()
	return t.counts[name]
}

func (t *tally) addVerdict(conn Connection, v verdict) {
	ok := v.real.Outcome == report.OK
	t.add("connections", "real: "+string(v.real.Outcome), when(ok && v.real.Target != conn.To.String(), "real: ok, after DNAT"),
		when(v.repeated, "probed again"), when(ok && v.Doubt == "" && !slices.Contains(v.Endings, v.real), "ok, but from an unknown source"),
		when(len(v.Endings) > 1, "several possible endings"),
		when(v.Doubt != "", "unknown"), when(v.Doubt != "", "unknown: "+v.Doubt))
}

func (t *tally) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d rulesets, %d connections, %d disagreements\n", t.counts["rulesets"], t.counts["connections"], t.counts["disagreements"])
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		if !slices.Contains([]string{"", "rulesets", "connections", "disagreements"}, name) {
			fmt.Fprintf(&b, "%8d %6.2f%%  %s\n", t.counts[name], 100*float64(t.counts[name])/float64(cmp.Or(t.counts["connections"], 1)), name)
		}
	}
	return b.String()
}
