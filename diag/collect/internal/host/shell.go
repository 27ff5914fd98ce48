package host

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
)

// Stream runs a program on a host until it ends. Its input may be nil.
type Stream func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error

// run also returns what the program has said on stderr. If it fails, its ExitError has that too.
func (s Stream) run(ctx context.Context, argv []string, stdin io.Reader, stdout io.Writer) (stderr string, err error) {
	var said message
	err = s(ctx, argv, stdin, stdout, &said)
	if exit, failed := errors.AsType[*ExitError](err); failed {
		err = &ExitError{exit.Status, said.String()}
	}
	return said.String(), err
}

// Remote returns a Runner that feeds all commands to one shell, or, where there
// is no shell, starts each by itself. It connects on first use.
func Remote(stream Stream) Runner { return &remote{stream: stream} }

type remote struct {
	stream  Stream
	session *session
	// noShell is set once the shell has turned out to be missing.
	noShell *noShell
}

func (r *remote) Run(ctx context.Context, argv []string, stdout io.Writer) error {
	if err := r.connect(ctx); err != nil {
		return err
	}
	if r.noShell != nil {
		return r.noShell.run(ctx, argv, stdout)
	}
	err := r.session.run(argv, stdout)
	if err != nil && !isExit(err) {
		r.Close()
	}
	return err
}

func (r *remote) connect(ctx context.Context) (err error) {
	if r.session != nil || r.noShell != nil {
		return nil
	}
	r.session, err = openSession(ctx, r.stream)
	switch {
	case IsNotFound(err):
		r.noShell = newNoShell(r.stream)
		return nil
	case isExit(err):
		// The caller would take an ExitError for its command's.
		return errors.New("the shell failed: " + err.Error())
	}
	return err
}

func (r *remote) Close() {
	if r.session != nil {
		r.session.stop()
		r.session = nil
	}
}

// session is a running shell. Each command's output is followed by a random
// mark, and the shell lives on until that has been read, so output that ends
// in the mark is whole.
type session struct {
	in   io.Writer
	out  *bufio.Reader
	mark string
	stop func()
}

func openSession(ctx context.Context, stream Stream) (*session, error) {
	ctx, cancel := context.WithCancel(ctx)
	stdin, in := io.Pipe()
	out, stdout := io.Pipe()
	ended := make(chan struct{})
	end := func(err error) {
		stdin.CloseWithError(err)
		stdout.CloseWithError(err)
	}
	context.AfterFunc(ctx, func() { end(ctx.Err()) })
	go func() {
		defer close(ended)
		_, err := stream.run(ctx, []string{"sh"}, stdin, stdout)
		end(cmp.Or(err, errors.New("the shell has ended")))
	}()
	s := &session{in: in, out: bufio.NewReaderSize(out, 64<<10), mark: "end-" + rand.Text()}
	s.stop = func() {
		in.Close()
		cancel()
		<-ended
	}
	// Whatever a login prints comes before the first mark.
	s.send(`export LC_ALL=C PATH="$PATH:` + morePath + `"; echo; echo ` + s.mark)
	if err := s.readToMark(io.Discard); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

// send writes in the background, as a connection that never starts would block it.
// If the write fails, so does the next read.
func (s *session) send(line string) { go fmt.Fprintln(s.in, line) }

func (s *session) run(argv []string, stdout io.Writer) error {
	// The shell prints the command's stdout, a mark, its status and stderr, and another mark.
	const line = `{ e=$(%s 2>&1 >&3 3>&- </dev/null); s=$?; } 3>&1; printf '\n%%s\n%%s %%s\n%%s\n' %s $s "$e" %[2]s`
	s.send(fmt.Sprintf(line, quote(argv), s.mark))
	var outcome message
	for _, part := range []io.Writer{stdout, &outcome} {
		if err := s.readToMark(part); err != nil {
			return fmt.Errorf("%w: %s", ErrCut, err.Error())
		}
	}
	word, stderr, _ := strings.Cut(outcome.String(), " ")
	status, err := strconv.Atoi(word)
	if err != nil {
		return fmt.Errorf("%w: no exit status follows it", ErrCut)
	}
	if status != 0 {
		return &ExitError{status, stderr}
	}
	return nil
}

// readToMark copies up to the line break before the next mark.
func (s *session) readToMark(to io.Writer) error {
	w := bufio.NewWriterSize(to, 64<<10)
	mark := []byte(s.mark + "\n")
	// Each line break is held back until the next line shows that it is not the mark's.
	heldBreak := false
	for {
		line, err := s.out.ReadSlice('\n')
		if heldBreak && bytes.Equal(line, mark) {
			return w.Flush()
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if heldBreak {
			_ = w.WriteByte('\n') // the error comes again below
		}
		line, heldBreak = bytes.CutSuffix(line, []byte{'\n'})
		if _, err := w.Write(line); err != nil {
			return err
		}
	}
}

// message keeps the start of what a program says.
type message struct {
	mu   sync.Mutex
	text []byte
}

func (m *message) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.text = append(m.text, p[:min(len(p), 4<<10-len(m.text))]...)
	return len(p), nil
}

func (m *message) String() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return string(m.text)
}

// Chrooted runs commands with the host's own tools, from a privileged pod that
// shares its processes.
func Chrooted(pod Runner) Runner { return chrooted{pod} }

type chrooted struct{ Runner }

func (c chrooted) Run(ctx context.Context, argv []string, stdout io.Writer) error {
	// Given a bare name, BusyBox's chroot would run its own ip, not the host's.
	return c.Runner.Run(ctx, append([]string{"chroot", "/proc/1/root", "/usr/bin/env"}, argv...), stdout)
}
