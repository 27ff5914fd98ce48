//go:build lab && linux

package cluster

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// kubelets stands in for the exec endpoint of every node's kubelet. It runs
// nothing, and answers each command from the node's files.
type kubelets struct {
	tb    testing.TB
	files fstest.MapFS

	mu sync.Mutex
	// shell says whether kube-proxy's image has one.
	shell bool
	// open counts the execs that have not ended, and most is its peak.
	open, most int
}

const kubeletPort = 10250

// startKubelets listens on all addresses of the sealed namespace.
func startKubelets(tb testing.TB, files fstest.MapFS) *kubelets {
	k := &kubelets{tb: tb, files: files}
	routes := http.NewServeMux()
	routes.HandleFunc("/exec/kube-system/{pod}/kube-proxy", k.exec)
	listener, err := net.Listen("tcp4", fmt.Sprint(":", kubeletPort))
	if err != nil {
		tb.Fatal(err)
	}
	certificate, err := tls.LoadX509KeyPair(work+"/cert.pem", work+"/key.pem")
	if err != nil {
		tb.Fatal(err)
	}
	server := &httptest.Server{
		Listener: listener, Config: &http.Server{Handler: routes}, TLS: &tls.Config{Certificates: []tls.Certificate{certificate}},
	}
	server.StartTLS()
	tb.Cleanup(server.Close)
	return k
}

// reset starts a measurement.
func (k *kubelets) reset(shell bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.shell, k.most = shell, 0
}

func (k *kubelets) mostAtOnce() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.most
}

func (k *kubelets) count(change int) (shell bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.open += change
	k.most = max(k.most, k.open)
	return k.shell
}

func (k *kubelets) exec(w http.ResponseWriter, r *http.Request) {
	shell := k.count(1)
	conn, streams := acceptStreams(w, r)
	if conn == nil {
		k.count(-1)
		return
	}
	defer conn.Close()
	node, command := strings.TrimPrefix(r.PathValue("pod"), "kube-proxy-"), strings.Join(r.URL.Query()["command"], " ")
	status := metav1.Status{Status: metav1.StatusSuccess}
	if shell && command == "sh" {
		k.converse(node, streams[corev1.StreamTypeStdin], streams[corev1.StreamTypeStdout])
	} else if out, found := k.output(node, command); found && isRulesTool(command) {
		_, _ = streams[corev1.StreamTypeStdout].Write(out) // the client notices what is missing
	} else {
		status = metav1.Status{Status: metav1.StatusFailure, Message: "executable file not found in $PATH"}
	}
	k.count(-1)
	_ = json.NewEncoder(streams[corev1.StreamTypeError]).Encode(status) // the client may have left
	for _, stream := range streams {
		stream.Close()
	}
	select {
	case <-conn.CloseChan():
	case <-time.After(remotecommand.DefaultStreamCreationTimeout):
	}
}

// acceptStreams upgrades to SPDY, which the API server speaks to kubelets, and
// returns the streams by their types. The connection is nil if that fails.
func acceptStreams(w http.ResponseWriter, r *http.Request) (httpstream.Connection, map[string]httpstream.Stream) {
	if _, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name}); err != nil {
		return nil, nil
	}
	expected := 1 // the stream for the status
	for _, param := range []string{corev1.ExecStdinParam, corev1.ExecStdoutParam, corev1.ExecStderrParam} {
		if r.URL.Query().Get(param) == "1" {
			expected++
		}
	}
	opened := make(chan httpstream.Stream, expected)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			opened <- stream
		}()
		return nil
	})
	streams := map[string]httpstream.Stream{}
	for conn != nil && len(streams) < expected {
		select {
		case stream := <-opened:
			streams[stream.Headers().Get(corev1.StreamType)] = stream
		case <-conn.CloseChan():
			return nil, nil
		}
	}
	return conn, streams
}

// The two kinds of line that a collection sends to a shell.
var (
	greetingLine = regexp.MustCompile(`^export .*; echo; echo (\S+)$`)
	commandLine  = regexp.MustCompile(`^\{ e=\$\((.*) 2>&1 >&3 .* (\S+)$`)
)

// converse answers as a shell would. A real one would fork for each command, and
// so take more of the machine than what is measured.
func (k *kubelets) converse(node string, stdin io.Reader, stdout io.Writer) {
	for lines := bufio.NewScanner(stdin); lines.Scan(); {
		if m := greetingLine.FindStringSubmatch(lines.Text()); m != nil {
			fmt.Fprintf(stdout, "\n%s\n", m[1])
		} else if m := commandLine.FindStringSubmatch(lines.Text()); m != nil {
			out, found := k.output(node, m[1])
			status := 127
			if found {
				status = 0
			}
			for len(out) > 0 { // in pieces, as from a pipe
				piece := out[:min(len(out), 32<<10)]
				_, _ = stdout.Write(piece) // the client notices what is missing
				out = out[len(piece):]
			}
			fmt.Fprintf(stdout, "\n%s\n%d \n%[1]s\n", m[2], status)
		} else {
			k.tb.Errorf("the stand-in for a shell does not understand %q", lines.Text())
			return
		}
	}
}

// isRulesTool reports whether an image without a shell has the command.
func isRulesTool(command string) bool {
	return strings.HasSuffix(command, "-save") || strings.HasPrefix(command, "nft ")
}

// output returns what a command prints, if the node has its tool.
func (k *kubelets) output(node, command string) (out []byte, found bool) {
	file := func(name string) ([]byte, bool) { return k.files["nodes/"+node+"/"+name].Data, true }
	switch {
	case strings.HasSuffix(command, "/proc/kallsyms"):
		return []byte("netlink_unicast\nnft_register_expr\n"), true
	case command == "nft list ruleset": // a node that has rules has tables
		return []byte("table inet other {\n}\n"), true
	case command == "iptables-nft-save":
		return file("iptables-nft-save.txt")
	case command == "ip -d addr":
		return file("ip-addr.txt")
	case command == "ip -4 route show table all":
		return file("ip-route.txt")
	case strings.Contains(command, "/ip_forward"):
		return file("sysctl.txt")
	}
	return nil, isRulesTool(command)
}
