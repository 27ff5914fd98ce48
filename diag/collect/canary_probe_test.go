package collect

import (
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestTheCanaryProbesByExec(t *testing.T) {
	s := &server{pods: map[string]programs{
		"sound":    {"sh": "2 1 ;; connection timed out; no servers could be reached\n0 0\n1 1\n"},
		"no-nc":    {"sh": "0 127 sh: nc: not found\n1 0\n2 0\n"},
		"cut-off":  {"sh": "0 0\n"},
		"no-shell": {},
	}}
	client, err := connect(t.Context(), s.start(t, Options{}))
	if err != nil {
		t.Fatal(err)
	}
	canary := &Canary{client: client}
	to := netip.MustParseAddrPort("127.0.0.1:53")
	for pod := range s.pods {
		var want []report.Outcome
		if pod == "sound" {
			want = []report.Outcome{report.OK, report.Refused, report.Timeout}
		}
		got, err := canary.Probe(t.Context(), pod, []netip.AddrPort{to, to}, []netip.AddrPort{to})
		if !slices.Equal(got, want) || (err == nil) != (want != nil) {
			t.Errorf("%s: got %v, %v", pod, got, err)
		}
	}
}

// loopbackServers returns an open and a closed TCP port, and a DNS server that knows no name.
func loopbackServers(t *testing.T) (open, closed, dns netip.AddrPort) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		return listener
	}
	first, second := listen(), listen()
	second.Close()
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	go func() {
		const isAnswer, noSuchName = 0x80, 3
		query := make([]byte, 512)
		for {
			size, client, err := socket.ReadFrom(query)
			if err != nil {
				return
			}
			query[2] |= isAnswer
			query[3] = noSuchName
			_, _ = socket.WriteTo(query[:size], client) // the client notices
		}
	}()
	address := func(a net.Addr) netip.AddrPort { return netip.MustParseAddrPort(a.String()) }
	return address(first.Addr()), address(second.Addr()), address(socket.LocalAddr())
}

func TestTheProbesRunInBusyBox(t *testing.T) {
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		t.Skip("there is no busybox")
	}
	bin := t.TempDir()
	for applet := range strings.FieldsSeq("nc nslookup true") {
		if err := os.Symlink(busybox, filepath.Join(bin, applet)); err != nil {
			t.Fatal(err)
		}
	}
	open, closed, dns := loopbackServers(t)
	script := exec.CommandContext(t.Context(), busybox, probeCommand([]netip.AddrPort{open, closed}, []netip.AddrPort{dns})...)
	script.Env = []string{"PATH=" + bin}
	output, _ := script.CombinedOutput() // a failure shows in the output
	got, err := readProbes(string(output), 3)
	if !slices.Equal(got, []report.Outcome{report.OK, report.Refused, report.OK}) {
		t.Errorf("got %v, %v from:\n%s", got, err, output)
	}
}
