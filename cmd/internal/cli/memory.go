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
	// headroom is how much it may always grow between two later ones.
	headroom = 224 << 20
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

// startGCAt sets the growth that starts the next collection, and sets it anew after that.
func startGCAt(growth uint64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// The runtime scales its least heap, 4 MiB, by the same percentage.
	debug.SetGCPercent(max(100, int(100*growth/max(live[0].Value.Uint64(), 4<<20))))
	runtime.AddCleanup(new([64]byte), startGCAt, uint64(headroom))
}
