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

// run puts what a program that fails has said into its ExitError.
func (s Stream) run(ctx context.Context, argv []string, stdin io.Reader, stdout io.Writer) error {
	var stderr message
	err := s(ctx, argv, stdin, stdout, &stderr)
	if exit, failed := errors.AsType[*ExitError](err); failed {
		return &ExitError{exit.Status, stderr.String()}
	}
	return err
}

// Remote returns a Runner that feeds all commands to one shell, or, where there
// is no shell, starts each by itself. It connects on first use.
func Remote(stream Stream) Runner { return &remote{stream: stream, missing: map[string]bool{}} }

type remote struct {
	stream  Stream
	session *session
	// missing are the programs that could not be started. Each try costs a connection.
	missing map[string]bool
}

func (r *remote) Run(ctx context.Context, argv []string, stdout io.Writer) (err error) {
	if r.session == nil && !r.missing["sh"] {
		r.session, err = openSession(ctx, r.stream)
		if r.missing["sh"] = notFound(err); err != nil && !notFound(err) {
			return errors.New(err.Error()) // a shell that failed, not a command
		}
	}
	if r.missing[argv[0]] {
		return &ExitError{Status: StatusNotFound}
	} else if r.missing["sh"] {
		err = r.runTwice(ctx, argv, stdout)
		r.missing[argv[0]] = notFound(err)
		return err
	}
	err = r.session.run(argv, stdout)
	if _, failed := errors.AsType[*ExitError](err); err != nil && !failed {
		r.Close()
	}
	return err
}

func notFound(err error) bool {
	exit, failed := errors.AsType[*ExitError](err)
	return failed && exit.Status == StatusNotFound
}

// runTwice is the proof of wholeness without a shell. Exec can drop the end of
// an output and still report success, but hardly at the same line twice.
func (r *remote) runTwice(ctx context.Context, argv []string, stdout io.Writer) error {
	runs := []*tally{{out: stdout}, {out: io.Discard}}
	for _, out := range runs {
		if err := r.stream.run(ctx, argv, nil, out); err != nil {
			return err
		}
	}
	if runs[0].lines != runs[1].lines {
		return fmt.Errorf("%w, or kept changing", ErrCut)
	}
	return nil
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
		end(cmp.Or(stream.run(ctx, []string{"sh"}, stdin, stdout), errors.New("the shell has ended")))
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

// send does not wait, since a connection that never starts reads nothing. If
// it fails, so does the next read.
func (s *session) send(line string) { go fmt.Fprintln(s.in, line) }

func (s *session) run(argv []string, stdout io.Writer) error {
	s.send(fmt.Sprintf(`{ e=$(%s 2>&1 >&3 3>&- </dev/null); s=$?; } 3>&1; printf '\n%%s\n%%s %%s\n%%s\n' %s $s "$e" %[2]s`, quote(argv), s.mark))
	var outcome message
	for _, part := range []io.Writer{stdout, &outcome} {
		if err := s.readToMark(part); err != nil {
			return fmt.Errorf("%w: %s", ErrCut, err.Error())
		}
	}
	word, stderr, _ := strings.Cut(outcome.String(), " ")
	if status, err := strconv.Atoi(word); err != nil {
		return fmt.Errorf("%w: no exit status follows it", ErrCut)
	} else if status != 0 {
		return &ExitError{status, stderr}
	}
	return nil
}

// readToMark copies up to the line break before the next mark.
func (s *session) readToMark(to io.Writer) error {
	w, mark := bufio.NewWriterSize(to, 64<<10), []byte(s.mark+"\n")
	for owed := false; ; {
		line, err := s.out.ReadSlice('\n')
		if owed && bytes.Equal(line, mark) {
			return w.Flush()
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if owed {
			_ = w.WriteByte('\n') // the error comes again below
		}
		line, owed = bytes.CutSuffix(line, []byte{'\n'})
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
