// Package parallel spreads independent work over all cores.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Each calls work for 0 to n-1, in no set order, and waits for all.
func Each(n int, work func(i int)) {
	Workers(n, func() func(int) { return work })
}

// Workers is Each with state for each goroutine: start makes the function that
// one goroutine calls.
func Workers(n int, start func() func(i int)) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) {
		running.Go(func() {
			for work := start(); ; {
				i := int(next.Add(1)) - 1
				if i >= n {
					return
				}
				work(i)
			}
		})
	}
	running.Wait()
}
