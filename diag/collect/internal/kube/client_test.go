package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// turnstile is both a rate limiter and a server that refuses everything. It notes
// the order in which turns are taken and requests arrive.
type turnstile struct {
	flowcontrol.RateLimiter
	// wait is what asking for a turn returns.
	wait   func() error
	mu     sync.Mutex
	events []string
}

func (s *turnstile) note(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, event)
}

func (s *turnstile) Wait(context.Context) error {
	s.note("turn")
	return s.wait()
}

func (s *turnstile) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.note(r.Method)
	w.WriteHeader(http.StatusBadRequest)
}

func (s *turnstile) exec(ctx context.Context, t *testing.T) error {
	t.Helper()
	server := httptest.NewServer(s)
	defer server.Close()
	client, err := New(&rest.Config{Host: server.URL, RateLimiter: s})
	if err != nil {
		t.Fatal(err)
	}
	return client.Exec("kube-system", "kube-proxy-1", "kube-proxy")(ctx, []string{"sh"}, nil, io.Discard, io.Discard)
}

func TestExecAndItsFallbackWaitTheirTurn(t *testing.T) {
	s := &turnstile{wait: func() error { return nil }}
	if err := s.exec(t.Context(), t); err == nil {
		t.Error("a refused exec succeeded")
	}
	if want := []string{"turn", http.MethodGet, "turn", http.MethodPost}; !slices.Equal(s.events, want) {
		t.Errorf("got %v, want %v", s.events, want)
	}
}

func TestExecWithoutATurnEndsAsItsContextDoes(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := &turnstile{wait: func() error {
		go cancel()
		return errors.New("the turn would come after the deadline")
	}}
	if err := s.exec(ctx, t); !errors.Is(err, context.Canceled) || !slices.Equal(s.events, []string{"turn"}) {
		t.Errorf("got %v after %v", err, s.events)
	}
}
