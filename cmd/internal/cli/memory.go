package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

// deferCollection lets the heap reach about 128 MiB before the first garbage
// collection. Reading makes little garbage, so collecting while a small heap
// doubles again and again only costs time.
func deferCollection() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(3200) // of the runtime's first target, 4 MiB
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
