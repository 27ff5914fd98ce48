package kube

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
)

func TestMain(m *testing.M) {
	backoff.Duration = time.Millisecond
	os.Exit(m.Run())
}

// serve returns a client of a server on loopback, which is told how many requests it has had, this one included.
func serve(t *testing.T, plugin *clientcmdapi.ExecConfig, answer func(n int, w http.ResponseWriter, r *http.Request)) *Client {
	t.Helper()
	var requests atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		answer(int(requests.Add(1)), w, r)
	}))
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL, ExecProvider: plugin}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

var nodeKind = Kinds[0]

const oneNode = `{"kind": "NodeList", "items": [{"metadata": {"name": "w1"}}]}`

func TestOnlyPassingTroubleIsRetried(t *testing.T) {
	for _, tc := range []struct{ status, failures, wantRequests, wantNodes int }{
		{429, 2, 3, 1}, {500, 2, 3, 1}, {503, 4, 5, 1}, {503, 99, 5, 0}, {403, 1, 1, 0}, {400, 1, 1, 0},
	} {
		var requests atomic.Int32
		client := serve(t, nil, func(n int, w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			if n <= tc.failures {
				w.WriteHeader(tc.status)
				return
			}
			fmt.Fprint(w, oneNode)
		})
		nodes, err := client.List(t.Context(), nodeKind, "")
		if len(nodes) != tc.wantNodes || (err == nil) != (tc.wantNodes > 0) || int(requests.Load()) != tc.wantRequests {
			t.Errorf("%+v: %d nodes after %d requests, error %v", tc, len(nodes), requests.Load(), err)
		}
	}
}

func TestRetriesEndWithTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	busy, attempts := errors.New("busy"), 0
	defer func(pause time.Duration) { backoff.Duration = pause }(backoff.Duration)
	backoff.Duration = time.Hour
	err := retry(ctx, func() (int, error) {
		attempts++
		return http.StatusServiceUnavailable, busy
	})
	if !errors.Is(err, busy) || attempts != 1 {
		t.Errorf("got %v after %d attempts", err, attempts)
	}
}

// execOverSPDY answers an exec as an API server without WebSocket does: with one line of output.
func execOverSPDY(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.Header().Set("X-Stream-Protocol-Version", "v4.channel.k8s.io")
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			if stream.Headers().Get("streamType") == "stdout" {
				fmt.Fprintln(stream, "rules")
			}
			stream.Close()
		}()
		return nil
	})
	<-conn.CloseChan()
}

func TestExecIsRetried(t *testing.T) {
	for _, status := range []int{429, 500, 503} {
		client := serve(t, nil, func(n int, w http.ResponseWriter, r *http.Request) {
			if n <= 4 { // two tries, each over WebSocket and SPDY
				w.WriteHeader(status)
				return
			}
			execOverSPDY(w, r)
		})
		var out strings.Builder
		err := client.Exec("kube-system", "kube-proxy-1", "kube-proxy")(t.Context(), []string{"nft"}, nil, &out, io.Discard)
		if err != nil || out.String() != "rules\n" {
			t.Errorf("status %d: got %q, %v", status, &out, err)
		}
	}
}

func TestAKubeletOutOfReachIsANodeThatDoesNotAnswer(t *testing.T) {
	client := serve(t, nil, func(_ int, w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "message": "error dialing backend: dial tcp 10.0.0.5:10250: i/o timeout"}`)
	})
	err := client.Exec("kube-system", "kube-proxy-1", "kube-proxy")(t.Context(), []string{"nft"}, nil, io.Discard, io.Discard)
	if !errors.Is(err, host.ErrNoAnswer) {
		t.Errorf("got %v", err)
	}
}

func TestAnswersThatAreNoList(t *testing.T) {
	for answer, want := range map[string]string{
		`{"kind": "NodeList", "items": []}`:   "",
		`{"kind": "NodeList", "items": null}`: "",
		`{}`:                                  "not a list of nodes",
		`null`:                                "not a list of nodes",
		`{"kind": "Status", "code": 200}`:     "not a list of nodes",
		`{"kind": "PodList", "items": []}`:    "not a list of nodes",
		`{"error": "log in first"}`:           "not a list of nodes",
		`<html>Log in</html>`:                 "not the API server's JSON",
		``:                                    "not the API server's JSON",

		`{"items": [], "metadata": {"continue": "again"}}`: "repeats a continue token",
	} {
		client := serve(t, nil, func(_ int, w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) })
		_, err := client.List(t.Context(), nodeKind, "")
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", answer, err, want)
		}
	}
}

// plugin returns a credential plugin that runs a script, and then prints a token.
func plugin(t *testing.T, script string) *clientcmdapi.ExecConfig {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("there is no shell")
	}
	const version = "client.authentication.k8s.io/v1"
	const credential = `{"apiVersion": "` + version + `", "kind": "ExecCredential", "status": {"token": "from-the-plugin"}}`
	return &clientcmdapi.ExecConfig{
		APIVersion: version, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Command: "sh", Args: []string{"-ec", script + "; echo '" + credential + "'"},
	}
}

func demandToken(_ int, w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer from-the-plugin" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	fmt.Fprint(w, oneNode)
}

func TestALoginMayTakeLongerThanAnyRequest(t *testing.T) {
	defer func(limit time.Duration) { pingTimeout = limit }(pingTimeout)
	pingTimeout = 2 * time.Second
	logins := filepath.Join(t.TempDir(), "logins")
	client := serve(t, plugin(t, "sleep 3; echo once >>"+logins), demandToken)
	if err := client.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	nodes, err := client.List(t.Context(), nodeKind, "")
	if ran, _ := os.ReadFile(logins); err != nil || len(nodes) != 1 || string(ran) != "once\n" {
		t.Errorf("got %d nodes and %v, after the logins %q", len(nodes), err, ran)
	}
}

func TestALoginCanBeInterrupted(t *testing.T) {
	// The plugin waits until the test's folder is gone.
	client := serve(t, plugin(t, "while test -d "+t.TempDir()+"; do sleep 0.1; done"), demandToken)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := client.Ping(ctx); !errors.Is(err, ErrLogin) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestAFailedLoginIsToldFromAMissingPlugin(t *testing.T) {
	failing, missing := plugin(t, "exit 1"), plugin(t, ":")
	missing.Command = filepath.Join(t.TempDir(), "absent")
	for config, want := range map[*clientcmdapi.ExecConfig]error{failing: ErrLogin, missing: ErrNoPlugin} {
		if err := serve(t, config, demandToken).Ping(t.Context()); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
