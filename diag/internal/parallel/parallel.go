// Package parallel spreads independent work over all cores.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Cores is the number of goroutines that share the work.
var Cores = sync.OnceValue(func() int { return runtime.GOMAXPROCS(0) })

// Each calls work for 0 to n-1, in no set order, and waits for all.
func Each(n int, work func(i int)) { Spread(n, func(_, i int) { work(i) }) }

// Spread is like Each, but also tells work which goroutine calls it, so that it can keep state for each.
func Spread(n int, work func(core, i int)) {
	var next atomic.Int64
	var running sync.WaitGroup
	for core := range min(n, Cores()) {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				work(core, i)
			}
		})
	}
	running.Wait()
}

// Ordered is like Spread, but passes each result to visit, in order and one at a time.
// Only a few results wait for their turn, so they may be large.
func Ordered[T any](n int, work func(core, i int) T, visit func(T)) {
	ahead := Cores() + 1
	results, visited := make([]chan T, n), make([]chan struct{}, n)
	for i := range n {
		results[i], visited[i] = make(chan T, 1), make(chan struct{})
	}
	go Spread(n, func(core, i int) {
		if i >= ahead {
			<-visited[i-ahead]
		}
		results[i] <- work(core, i)
	})
	for i := range n {
		visit(<-results[i])
		close(visited[i])
	}
}
