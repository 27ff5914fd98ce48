package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"time"

	"k8s.io/client-go/rest"
)

// loginTimeout is enough for a login in a browser, and still ends a CI job whose plugin waits for one.
const loginTimeout = 10 * time.Minute

// The errors of a credential plugin.
var (
	// ErrNoPlugin says that it is not installed.
	ErrNoPlugin = errors.New("its credential plugin cannot be run")
	// ErrLogin says that it ran, and gave no credentials.
	ErrLogin = errors.New("cannot log in to the cluster")
)

// logIn runs the kubeconfig's credential plugin, unless client-go has credentials that are still valid.
// Left to the request that needs them, the login would count against that request's time limit.
func (c *Client) logIn(ctx context.Context) error {
	plugin := c.config.ExecProvider
	if plugin == nil {
		return nil
	}
	transport, err := rest.HTTPWrappersForConfig(c.config, unsent{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	failure, err := await(ctx, func() error {
		answer, err := transport.RoundTrip(&http.Request{URL: c.rest.Get().URL(), Header: http.Header{}})
		if err != nil {
			return err
		}
		return answer.Body.Close()
	})
	if err != nil {
		return fmt.Errorf("%w: %s has not finished: %w", ErrLogin, plugin.Command, err)
	}
	if failure == nil {
		return nil
	}
	if _, err := exec.LookPath(plugin.Command); err != nil {
		return fmt.Errorf("%w: %w", ErrNoPlugin, failure)
	}
	return fmt.Errorf("%w: %w", ErrLogin, failure)
}

// unsent is a transport that sends nothing, so that only the wrappers around it do their work.
type unsent struct{}

func (unsent) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}
