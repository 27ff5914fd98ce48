package kube

import (
	"context"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// passingTrouble are the statuses of a server, or a proxy before it, that is overloaded or restarting.
var passingTrouble = []int{
	http.StatusTooManyRequests, http.StatusInternalServerError,
	http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

// backoff gives the pauses between tries: about four seconds in all. A Retry-After header is heeded by client-go.
var backoff = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 4}

// retry repeats an attempt while its HTTP status is one of passing trouble. If
// the context ends first, the error is still the server's last answer.
func retry(ctx context.Context, attempt func() (status int, err error)) error {
	pauses := backoff
	for {
		status, err := attempt()
		if err == nil || !slices.Contains(passingTrouble, status) || pauses.Steps == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pauses.Step()):
		}
	}
}
