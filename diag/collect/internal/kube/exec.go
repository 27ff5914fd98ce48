package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
)

type (
	containerKey struct{ namespace, pod, name string }
	programKey   struct{ image, name string }
)

// noteImages remembers the images of a pod that may be used to read its node. A bundle does not keep them.
func (c *Client) noteImages(pod map[string]any) {
	if onHost, _, _ := unstructured.NestedBool(pod, "spec", "hostNetwork"); !onHost {
		return
	}
	meta := unstructured.Unstructured{Object: pod}
	for _, container := range objectsAt(pod, "spec", "containers") {
		name, _ := container["name"].(string)
		if image, ok := container["image"].(string); ok {
			c.images.Store(containerKey{meta.GetNamespace(), meta.GetName(), name}, image)
		}
	}
}

// objectsAt returns the objects of the list at a path, if there is one.
func objectsAt(object map[string]any, path ...string) (objects []map[string]any) {
	field, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	list, _ := field.([]any)
	for _, element := range list {
		if object, ok := element.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// Exec returns a way to run programs in a container. A program that one
// container lacks is not tried again in others of the same image.
func (c *Client) Exec(namespace, pod, container string) host.Stream {
	listed, _ := c.images.Load(containerKey{namespace, pod, container})
	image, _ := listed.(string)
	return func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
		program := programKey{image, argv[0]}
		if _, missing := c.missing.Load(program); missing {
			return &host.ExitError{Status: host.StatusNotFound}
		}
		request := c.rest.Post().AbsPath(corePath(namespace, "pods", pod, "exec")).Param("container", container).
			Param("stdout", "true").Param("stderr", "true").Param("stdin", fmt.Sprint(stdin != nil))
		for _, word := range argv {
			request.Param("command", word)
		}
		streams := remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr}
		err := explain(retry(ctx, func() (int, error) { return c.stream(ctx, request.URL(), streams) }))
		if host.IsNotFound(err) && image != "" {
			c.missing.Store(program, true)
		}
		return err
	}
}

// kubeletUnreachable matches how the API server says that it has no connection to a kubelet.
var kubeletUnreachable = regexp.MustCompile(`error dialing backend|No agent available|while dialing|dial tcp \S+:10250`)

// explain turns the error of an exec into those of package host.
func explain(err error) error {
	exit, exited := errors.AsType[exec.ExitError](err)
	switch {
	case err == nil:
		return nil
	case exited:
		return &host.ExitError{Status: exit.ExitStatus()}
	case strings.Contains(err.Error(), "executable file"): // the runtime did not find it
		return &host.ExitError{Status: host.StatusNotFound}
	case kubeletUnreachable.MatchString(err.Error()):
		return fmt.Errorf("%w: the API server cannot connect to its kubelet; --via ssh needs none", host.ErrNoAnswer)
	}
	return err
}

// stream runs one exec, over WebSocket or else SPDY. If the server refuses both, the status is that of its
// second answer. Nothing has been read or written then, so the exec can be tried again.
func (c *Client) stream(ctx context.Context, address *url.URL, streams remotecommand.StreamOptions) (status int, err error) {
	if err := c.logIn(ctx); err != nil {
		return 0, err
	}
	if err := c.awaitTurn(ctx); err != nil {
		return 0, err
	}
	var answer statusRecorder
	recorded := rest.CopyConfig(c.config)
	recorded.Wrap(answer.wrap)
	spdy, err := remotecommand.NewSPDYExecutor(recorded, http.MethodPost, address)
	if err != nil {
		return 0, err
	}
	webSocket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, address.String())
	if err != nil {
		return 0, err
	}
	executor, err := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		refused := httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
		return refused && c.awaitTurn(ctx) == nil
	})
	if err != nil {
		return 0, err
	}
	// While it connects, the executor does not heed the context, and a hung kubelet keeps it there.
	failure, err := await(ctx, func() error { return executor.StreamWithContext(ctx, streams) })
	if err != nil {
		return 0, err
	}
	if deadline, ok := ctx.Deadline(); ok && failure != nil && !time.Now().Before(deadline) {
		<-ctx.Done() // the socket has the same deadline, and was a moment quicker
		return 0, ctx.Err()
	}
	return answer.status, failure
}

// statusRecorder is a transport that notes the status of an answer, which the executors' errors leave out.
type statusRecorder struct {
	next   http.RoundTripper
	status int
}

func (r *statusRecorder) wrap(next http.RoundTripper) http.RoundTripper {
	r.next = next
	return r
}

func (r *statusRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	answer, err := r.next.RoundTrip(request)
	if err == nil {
		r.status = answer.StatusCode
	}
	return answer, err
}

// awaitTurn applies the client's rate limit, which the executors bypass. It fails only when the context ends.
func (c *Client) awaitTurn(ctx context.Context) error {
	if c.rest.GetRateLimiter().Wait(ctx) != nil {
		<-ctx.Done() // the limiter gives up early if the turn would come too late
	}
	return ctx.Err()
}
