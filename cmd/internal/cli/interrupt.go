package cli

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// catchSignals returns a context that Ctrl-C, SIGTERM or a closed terminal ends, so
// that temporary folders and pods are removed. A second Ctrl-C ends the process at once.
func catchSignals() (context.Context, context.CancelFunc) {
	ending := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// With SIGPIPE caught, a write to a closed pipe fails with an error, and the process lives to tidy up.
	neverFatal := []os.Signal{syscall.SIGPIPE}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		ending = append(ending, syscall.SIGHUP)
		// A closing terminal sends it twice: once from the shell, and once from the kernel.
		neverFatal = append(neverFatal, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), neverFatal...)
	ctx, stop := signal.NotifyContext(context.Background(), ending...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// isClosedPipe reports whether an error says that the reader of our output, such as head, has left.
func isClosedPipe(err error) bool {
	write, ok := errors.AsType[*fs.PathError](err)
	return ok && errors.Is(write.Err, syscall.EPIPE)
}

// grace is how long saving may go on after Ctrl-C.
const grace = 600 * time.Millisecond

// withGrace returns a context that ends a moment after ctx does, or a moment from now if that has ended already.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, cancel
}

// interruptible lets Ctrl-C end a read that waits for a terminal or a slow pipe.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	return r
}
