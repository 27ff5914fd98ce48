package host

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
)

// tools answers each program with the next of its outputs or errors. Others are not installed.
type tools map[string][]any

func (tools) Close() {}

func (t tools) Run(_ context.Context, argv []string, stdout io.Writer) error {
	answers := t[argv[0]]
	if len(answers) == 0 {
		return &ExitError{Status: StatusNotFound}
	}
	t[argv[0]] = answers[1:]
	if err, failed := answers[0].(error); failed {
		_, _ = io.WriteString(stdout, "half of it")
		return err
	}
	_, err := io.WriteString(stdout, answers[0].(string))
	return err
}

func newFolder(t *testing.T) *bundle.Folder {
	t.Helper()
	folder, err := bundle.NewFolder()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { folder.Close() })
	return folder
}

func wantFile(t *testing.T, folder *bundle.Folder, file, want string) {
	t.Helper()
	if got, err := fs.ReadFile(folder.FS(), "nodes/w1/"+file); err != nil || string(got) != want {
		t.Errorf("%s: %q, %v; want %q", file, got, err, want)
	}
}

func wantNotRead(t *testing.T, folder *bundle.Folder, file, why string) {
	t.Helper()
	failures, _ := fs.ReadFile(folder.FS(), "nodes/w1/errors.txt") // without it, the line is missing too
	_, err := fs.Stat(folder.FS(), "nodes/w1/"+file)
	if err == nil || !slices.Contains(strings.Split(string(failures), "\n"), file+": "+why) {
		t.Errorf("%s should be absent, for %q:\n%s", file, why, failures)
	}
}

func TestRead(t *testing.T) {
	folder := newFolder(t)
	first := tools{
		"grep":               {"netlink_unicast\nnft_register_expr\n"},
		"iptables-nft-save":  {ErrCut, "second try"},
		"ip6tables-nft-save": {ErrCut, ErrCut, ErrCut},
		"nft":                {&ExitError{139, "Segmentation\nfault"}},
		"ipset":              {"would load a module"},
	}
	second := tools{"ss": {"sockets"}}
	result, err := Read(t.Context(), folder, "w1", Place{Name: "first", Runner: first}, Place{Name: "second", Runner: second})
	if err != nil || result.HasRules {
		t.Fatalf("%+v, %v", result, err)
	}
	wantFile(t, folder, "iptables-nft-save.txt", "second try")
	wantFile(t, folder, "ipset-save.txt", "")
	wantFile(t, folder, "iptables-legacy-save.txt", "")
	wantFile(t, folder, "ss.txt", "sockets")
	wantNotRead(t, folder, "ip6tables-nft-save.txt", "the output was cut off")
	wantNotRead(t, folder, "nft-ruleset.txt", "exit status 139: Segmentation fault")
	wantNotRead(t, folder, "ip-addr.json", "the tool is not installed")
	wantNotRead(t, folder, "firewalld.txt", errOutside.Error())
}

// shellHere is a Stream to this machine's own shell, whose output ends after limit bytes.
func shellHere(limit int64) Stream {
	return func(ctx context.Context, argv []string, stdin io.Reader, stdout, _ io.Writer) error {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Stdin = stdin
		out, err := cmd.StdoutPipe()
		if err := errors.Join(err, cmd.Start()); err != nil {
			return err
		}
		go func() { _ = cmd.Wait() }()
		_, _ = io.CopyN(stdout, out, limit) // like exec, it reports success all the same
		return nil
	}
}

func TestSessionProvesOutputWhole(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("there is no shell")
	}
	runner := Remote(shellHere(300_000))
	defer runner.Close()
	for _, tc := range []struct{ script, stdout, err string }{
		{`:`, "", ""},
		{`printf 'it'\''s'`, "it's", ""},
		{`printf 'a\n\n'; echo warning >&2`, "a\n\n", ""},
		{`printf %0200000d 0`, strings.Repeat("0", 200_000), ""},
		{`echo out; echo why >&2; exit 3`, "out\n", "exit status 3: why"},
		{`printf %0200000d 0`, "", "the output was cut off: the shell has ended"},
		{`echo again`, "again\n", ""},
	} {
		var stdout strings.Builder
		got, err := "", runner.Run(t.Context(), []string{"sh", "-c", tc.script}, &stdout)
		if err != nil {
			got = err.Error()
		}
		if got != tc.err || !errors.Is(err, ErrCut) && stdout.String() != tc.stdout {
			t.Errorf("%s: %.20q, %v; want %.20q, %s", tc.script, &stdout, err, tc.stdout, tc.err)
		}
	}
}

func TestEmptySettingsAreNotRead(t *testing.T) {
	folder := newFolder(t)
	silent := tools{"sh": slices.Repeat([]any{""}, 20), "ip": slices.Repeat([]any{""}, 20)}
	if _, err := Read(t.Context(), folder, "w1", Place{Name: "pod", Runner: silent}); err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{"sysctl.txt", "ip-addr.json", "ip-route.json"} {
		wantNotRead(t, folder, file, "the command printed nothing")
	}
}

func TestConntracksFailureIsNotLostInThePipe(t *testing.T) {
	if _, err := exec.LookPath("grep"); err != nil {
		t.Skip("there is no grep")
	}
	i := slices.IndexFunc(subjects, func(s subject) bool { return s.file() == "conntrack.txt" })
	for conntrack, want := range map[string]struct{ status, lines int }{
		"return 1": {1, 0}, "return 0": {0, 0}, "echo udp": {0, 1}, "yes udp": {0, 5000},
	} {
		cmd := exec.Command("sh", "-c", "conntrack() { "+conntrack+"; }; "+subjects[i].sources[0].argv[2])
		out, _ := cmd.Output() // the status says it
		if status, lines := cmd.ProcessState.ExitCode(), strings.Count(string(out), "\n"); status != want.status || lines != want.lines {
			t.Errorf("%s: status %d and %d lines, want %+v", conntrack, status, lines, want)
		}
	}
}

func TestScriptIsPOSIX(t *testing.T) {
	_, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(Script()), "script")
	if err != nil || strings.Contains(Script(), "{{") {
		t.Errorf("%v\n%s", err, Script())
	}
}
