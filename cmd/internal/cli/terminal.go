package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/muesli/termenv"
	"golang.org/x/term"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
)

// terminal reports whether w is a terminal, how wide, and whether it takes
// escape codes.
func (a *app) terminal(w io.Writer) (width int, styled bool) {
	if watched, ok := w.(*watchedWriter); ok {
		w = watched.Writer
	}
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return 0, false
	}
	width, _, _ = term.GetSize(int(f.Fd()))
	// Windows' console takes escape codes only if asked; elsewhere this does nothing.
	_, err := termenv.EnableVirtualTerminalProcessing(termenv.NewOutput(f))
	return width, err == nil && a.Getenv("TERM") != "dumb"
}

func (a *app) layout() render.Options {
	width, styled := a.terminal(a.Out)
	columns, err := strconv.Atoi(a.Getenv("COLUMNS"))
	if err == nil && columns > 0 {
		width = columns
	}
	return render.Options{Width: width, Color: styled && a.Getenv("NO_COLOR") == "", Program: a.program}
}

// progress is a line on a terminal that says what takes so long.
type progress struct {
	out   io.Writer
	timer *time.Timer

	mu             sync.Mutex
	text           string
	shown, stopped bool
}

const (
	progressDelay    = time.Second
	progressInterval = 200 * time.Millisecond
	eraseLine        = "\r\x1b[K"
)

func (a *app) startProgress(text string) *progress {
	if _, styled := a.terminal(a.Err); !styled {
		return newProgress(io.Discard, text)
	}
	return newProgress(a.Err, text)
}

func newProgress(out io.Writer, text string) *progress {
	p := &progress{out: out, text: text}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(progressDelay, p.draw)
	return p
}

func (p *progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped {
		fmt.Fprint(p.out, eraseLine, p.text)
		p.shown = true
		p.timer.Reset(progressInterval)
	}
}

func (p *progress) set(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.text = text
}

// stop leaves the line empty.
func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer.Stop()
	if p.shown {
		fmt.Fprint(p.out, eraseLine)
	}
	p.shown = false
	p.stopped = true
}
