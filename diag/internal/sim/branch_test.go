package sim

import (
	"math"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestBranchesAddUp(t *testing.T) {
	either := func(first bool, a, b report.Outcome) report.Outcome {
		if first {
			return a
		}
		return b
	}
	unsure := func(b *brancher) bool { return b.guess(2, Doubt{}) == 0 }
	for name, c := range map[string]struct {
		walk func(*brancher) report.Outcome
		want report.Outcomes
	}{
		"chances multiply": {func(b *brancher) report.Outcome {
			return either(b.chance(0.25) || b.chance(0.5), report.OK, report.Timeout)
		}, report.Outcomes{OK: 0.625, Timeout: 0.375}},
		"a guess that changes nothing stands": {func(b *brancher) report.Outcome {
			return either(unsure(b), report.Refused, report.Refused)
		}, report.Outcomes{Refused: 1}},
		"a guess spoils only its own share": {func(b *brancher) report.Outcome {
			return either(b.chance(0.25) && unsure(b), report.Timeout, report.OK)
		}, report.Outcomes{OK: 0.75, Unknown: 0.25}},
		"what both readings share stands": {func(b *brancher) report.Outcome {
			return either(unsure(b) && b.chance(0.5), report.Timeout, report.OK)
		}, report.Outcomes{OK: 0.5, Unknown: 0.5}},
		"too many guesses are unknown": {func(b *brancher) report.Outcome {
			for range 40 {
				unsure(b)
			}
			return report.OK
		}, report.Outcomes{Unknown: 1}},
	} {
		var b brancher
		var p Path
		for more := true; more; more = b.finishRun(&p) {
			b.startRun()
			p = Path{Outcome: c.walk(&b)}
		}
		got := Tally(b.paths)
		if math.Abs(got.OK-c.want.OK)+math.Abs(got.Timeout-c.want.Timeout)+math.Abs(got.Refused-c.want.Refused)+math.Abs(got.Unknown-c.want.Unknown) > 1e-9 {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
