package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroom is how much the heap may always grow between two garbage collections.
const headroom = 224 << 20

// deferCollection makes garbage collections rare while the heap is small, where
// they cost much time and save little. The first comes at about 128 MiB.
func deferCollection() {
	if os.Getenv("GOGC") == "" {
		collectAt(3200) // of the runtime's first target, 4 MiB
	}
}

// collectAt sets the growth that starts the next collection, and sets it anew after that.
func collectAt(percent int) {
	debug.SetGCPercent(percent)
	runtime.AddCleanup(new([64]byte), func(struct{}) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		collectAt(min(max(100, int(100*headroom/(live[0].Value.Uint64()+1))), 3200))
	}, struct{}{})
}
