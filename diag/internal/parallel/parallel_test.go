package parallel

import (
	"runtime"
	"sync/atomic"
	"testing"
)

func TestOrderedVisitsInOrderAndStaysClose(t *testing.T) {
	var visited atomic.Int64
	Ordered(500, func(_, i int) int {
		if ahead := i - int(visited.Load()); ahead > Cores() {
			t.Errorf("%d is begun %d ahead of the visits", i, ahead)
		}
		runtime.Gosched()
		return i
	}, func(i int) {
		if want := int(visited.Add(1)) - 1; i != want {
			t.Errorf("got %d, want %d", i, want)
		}
	})
	if visited.Load() != 500 {
		t.Errorf("%d visits", visited.Load())
	}
}
