// Package interrupt lets Ctrl-C end the wait for work that is slow to stop.
package interrupt

import "context"

// Await returns as soon as the context ends, however long the work takes to notice.
// It is for work that leaves nothing to tidy up.
func Await[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var result, nothing T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return nothing, ctx.Err()
	}
}
