package diag

import (
	"encoding/json"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// recording is a real cluster and what was measured in it: see testdata/README.md.
type recording struct {
	name     string
	Exit     []report.Status
	Causes   []expectedCause
	AlsoTrue []string `json:"also_true"`
	Beyond   []string `json:"beyond_snapshot"`
	Sticky   bool
	Probes   []recordedProbe
}

type expectedCause struct {
	IDs        []string
	Severities []report.Severity
	Nodes      []string
	Fixable    bool
}

type recordedProbe struct {
	From, To, Via, Protocol string
	Outcomes                map[report.Outcome]int
	Backends                map[string]int
	SeenSources             []string `json:"seen_sources"`
	Reasons                 []string
}

const (
	recordedDir = "../testdata/recorded/"
	attempts    = 24
)

func recordings(t testing.TB) (all []recording) {
	files, err := filepath.Glob(recordedDir + "*.json")
	if err != nil || len(files) == 0 {
		t.Fatalf("no recordings: %v", err)
	}
	for _, file := range files {
		r := recording{name: strings.TrimSuffix(filepath.Base(file), ".json")}
		text, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(text, &r)
		}
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, r)
	}
	return all
}

func load(t testing.TB, inputs ...Input) *Snapshot {
	t.Helper()
	s, err := Load(t.Context(), inputs...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func recorded(name string) Input { return Input{Path: recordedDir + name + ".tar.gz"} }

func check(t testing.TB, s *Snapshot, opts CheckOptions) *report.Check {
	t.Helper()
	result, err := Check(t.Context(), s, opts)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func trace(t testing.TB, s *Snapshot, opts TraceOptions) *report.Trace {
	t.Helper()
	result, err := Trace(t.Context(), s, opts)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// plausible reports whether count of the attempts could come from a true share
// between share and share+slack, at one chance in a million.
func plausible(count int, share, slack float64) bool {
	n := attempts
	if count == 0 {
		n *= 2 // a second round showed none either
	}
	q := min(max(float64(count)/float64(n), share), share+slack, 1)
	var below, above float64
	for k, ways := 0, 1.0; k <= n; k, ways = k+1, ways*float64(n-k)/float64(k+1) {
		mass := ways * math.Pow(q, float64(k)) * math.Pow(1-q, float64(n-k))
		if k <= count {
			below += mass
		}
		if k >= count {
			above += mass
		}
	}
	return min(below, above) >= 1e-6
}

func TestTracesMatchWhatTheKernelDid(t *testing.T) {
	var probes, undecided int
	for _, r := range recordings(t) {
		t.Run(r.name, func(t *testing.T) {
			s := load(t, recorded(r.name))
			for _, p := range r.Probes {
				got := trace(t, s, TraceOptions{To: p.To, From: p.From, Protocol: p.Protocol, Entry: p.Via})
				beyond := slices.ContainsFunc(r.Beyond, func(pattern string) bool { matched, _ := path.Match(pattern, p.To); return matched })
				if probes++; got.Outcomes.Unknown > 0 && !beyond {
					undecided++
					t.Logf("undecided: %s → %s: %s", p.From, p.To, got.Paths[0].Reason)
				}
				if wrong := r.disagreement(p, got, beyond); wrong != "" {
					t.Errorf("%s → %s: wrong %s\nsaid %+v %v %v\nmeasured %v %v %v\n%s: %s", p.From, p.To, wrong, got.Outcomes, got.Backends,
						ids(got.Findings), p.Outcomes, p.Backends, p.SeenSources, got.Paths[0].Summary, got.Paths[0].Reason)
				}
			}
		})
	}
	t.Logf("%d probes, %d undecided", probes, undecided)
	if undecided > 0 {
		t.Errorf("%d of %d probes are undecided", undecided, probes)
	}
}

// disagreement names the first thing in which a trace differs from a probe.
func (r *recording) disagreement(p recordedProbe, got *report.Trace, beyond bool) string {
	o := got.Outcomes
	for outcome, share := range map[report.Outcome]float64{report.OK: o.OK, report.Timeout: o.Timeout, report.Refused: o.Refused, report.Unreachable: o.Unreachable} {
		if (outcome == report.OK || !beyond) && !plausible(p.Outcomes[outcome], share, o.Unknown) {
			return "outcome"
		}
	}
	switch {
	case math.Abs(o.OK+o.Failing()+o.Unknown-1) > 1e-4:
		return "sum"
	case o.OK == 1 && got.Status() != report.Passed:
		return "status"
	case p.Reasons != nil && !slices.ContainsFunc(ids(got.Findings), func(id string) bool { return slices.Contains(p.Reasons, id) }):
		return "reason"
	case beyond:
		return ""
	}
	for pod, count := range p.Backends {
		if share := got.Backends[pod]; share+o.Unknown == 0 || !r.Sticky && !plausible(count, share, o.Unknown) {
			return "backend"
		}
	}
	for _, source := range p.SeenSources {
		if !slices.ContainsFunc(got.Paths, func(path report.Path) bool { return path.SeenSource == source }) {
			return "source"
		}
	}
	return ""
}

func ids(findings []report.Finding) (ids []string) {
	for _, f := range findings {
		ids = append(ids, f.ID)
	}
	return ids
}

func TestCheckNamesTheCauseAndNoOther(t *testing.T) {
	for _, r := range recordings(t) {
		t.Run(r.name, func(t *testing.T) {
			got := check(t, load(t, recorded(r.name)), CheckOptions{})
			if status := got.Status(report.Error); !slices.Contains(r.Exit, status) {
				t.Errorf("status %d, want one of %v; findings %v", status, r.Exit, ids(got.Findings))
			}
			allowed := r.AlsoTrue
			for _, want := range r.Causes {
				allowed = append(allowed, want.IDs...)
				want.require(t, got.Findings)
			}
			for _, f := range got.Findings {
				if f.Severity != report.Info && !slices.Contains(allowed, f.ID) {
					t.Errorf("false alarm %s: %s %v\n%s", f.ID, f.Summary, f.Details, f.Path)
				}
			}
		})
	}
}

func (want expectedCause) require(t *testing.T, findings []report.Finding) {
	t.Helper()
	var blamed []string
	var found, fixed bool
	for _, f := range findings {
		if slices.Contains(want.IDs, f.ID) && slices.Contains(want.Severities, f.Severity) {
			found, fixed, blamed = true, fixed || f.Fix != nil && f.Fix.Simulated, append(blamed, f.Nodes...)
		}
	}
	switch {
	case !found:
		t.Errorf("no %v at %v among %v", want.IDs, want.Severities, ids(findings))
	case want.Nodes != nil && (blamed == nil || slices.ContainsFunc(blamed, func(n string) bool { return !slices.Contains(want.Nodes, n) })):
		t.Errorf("%v blames %v, want %v", want.IDs, blamed, want.Nodes)
	case want.Fixable && !fixed:
		t.Errorf("%v has no simulated fix", want.IDs)
	}
}
