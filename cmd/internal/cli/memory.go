package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

const (
	// firstTarget is how much the heap may grow before the first garbage collection.
	firstTarget = 128 << 20
	// leastGrowth is how much it may grow between later ones. It may double, as it does
	// by default, up to a size of largeHeap. From there on it may grow by half.
	leastGrowth, largeHeap = 224 << 20, 2 << 30
)

// loadSnapshot is diag.Load, with the garbage collector set for the analysis.
func loadSnapshot(ctx context.Context, inputs ...diag.Input) (*diag.Snapshot, error) {
	deferGC()
	return diag.Load(ctx, inputs...)
}

// deferGC makes garbage collections rare while the heap is small, where they cost
// much time and save little.
var deferGC = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		startGCAt(firstTarget)
	}
})

// startGCAt puts the next collection off until the heap has grown by at least so many bytes.
// After each collection, a cleanup calls it again.
func startGCAt(least uint64) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := sample[0].Value.Uint64()
	// The runtime scales its least heap, 4 MiB, by the same percentage.
	percent := max(100, int(100*least/max(live, 4<<20)))
	if live > largeHeap {
		percent = 50
	}
	debug.SetGCPercent(percent)
	runtime.AddCleanup(new([64]byte), startGCAt, uint64(leastGrowth))
}
