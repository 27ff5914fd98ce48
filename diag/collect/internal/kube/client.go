// Package kube talks to the API server: it lists objects, runs commands in
// pods, and keeps the temporary pods. It uses plain REST, since the typed
// clients would register every API group at each start of the program.
package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/json"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // OIDC
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
)

// Client is a connection to one cluster.
type Client struct {
	config *rest.Config
	rest   *rest.RESTClient
	// timeout bounds each request, but no exec.
	timeout time.Duration
}

// The pace of all requests together, execs included: so many a second, after a first burst.
const (
	requestRate  = 50
	requestBurst = 100
)

// New makes a client. It does not connect yet.
func New(config *rest.Config) (*Client, error) {
	// client-go logs what it also returns, such as each stream that is closed early.
	klog.SetLogger(klog.Logger{})
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	c := &Client{config: rest.CopyConfig(config), timeout: config.Timeout}
	if c.timeout == 0 {
		c.timeout = time.Minute
	}
	c.config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	c.config.QPS, c.config.Burst, c.config.Timeout = requestRate, requestBurst, 0
	c.config.WarningHandler = rest.NoWarnings{}
	var err error
	c.rest, err = rest.UnversionedRESTClientFor(c.config)
	return c, err
}

// corePath returns the path of something in a namespace, in the core API group.
func corePath(namespace string, words ...string) string {
	return path.Join("/api/v1/namespaces", namespace, path.Join(words...))
}

// do sends a request with a body, if there is one, and decodes the answer.
func (c *Client) do(ctx context.Context, request *rest.Request, body, answer any) error {
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return err
		}
		request.SetHeader("Content-Type", "application/json").Body(data)
	}
	result := request.Timeout(c.timeout).Do(ctx)
	data, _ := result.Raw() // Error has the server's own words
	if err := result.Error(); err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(data, answer)
}

// Ping fails if the API server does not answer, or does not know the user.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if err := c.do(ctx, c.rest.Get().AbsPath("/version"), nil, nil); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

// May fails, naming the permission, if the user lacks it. A resource is "pods"
// or "pods/exec". If the server will not say, trying is the only way to know.
func (c *Client) May(ctx context.Context, verb, resource, namespace string) error {
	var review authorizationv1.SelfSubjectAccessReview
	name, subresource, _ := strings.Cut(resource, "/")
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: verb, Resource: name, Subresource: subresource, Namespace: namespace}
	request := c.rest.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews")
	if c.do(ctx, request, review, &review) == nil && !review.Status.Allowed {
		return fmt.Errorf("you lack the permission to %s %s in namespace %s", verb, resource, namespace)
	}
	return nil
}

// awaitTurn applies the client's rate limit, which the executors bypass. It fails
// only when the context ends.
func (c *Client) awaitTurn(ctx context.Context) error {
	if c.rest.GetRateLimiter().Wait(ctx) != nil {
		<-ctx.Done() // the limiter gives up early if the turn would come too late
	}
	return ctx.Err()
}

// Exec returns a way to run programs in a container.
func (c *Client) Exec(namespace, pod, container string) host.Stream {
	return func(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
		if err := c.awaitTurn(ctx); err != nil {
			return err
		}
		request := c.rest.Post().AbsPath(corePath(namespace, "pods", pod, "exec")).
			Param("container", container).Param("stdout", "true").Param("stderr", "true").Param("stdin", fmt.Sprint(stdin != nil))
		for _, word := range argv {
			request.Param("command", word)
		}
		spdy, err := remotecommand.NewSPDYExecutor(c.config, "POST", request.URL())
		if err != nil {
			return err
		}
		webSocket, err := remotecommand.NewWebSocketExecutor(c.config, "GET", request.URL().String())
		if err != nil {
			return err
		}
		executor, err := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
			return (httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)) && c.awaitTurn(ctx) == nil
		})
		if err != nil {
			return err
		}
		// While it connects, the executor does not heed the context, and a hung
		// kubelet keeps it there.
		done := make(chan error, 1)
		go func() {
			done <- executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr})
		}()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err = <-done:
		}
		if exit, ok := errors.AsType[exec.ExitError](err); ok {
			return &host.ExitError{Status: exit.ExitStatus()}
		} else if err != nil && strings.Contains(err.Error(), "executable file") { // the runtime did not find it
			return &host.ExitError{Status: host.StatusNotFound}
		}
		return err
	}
}
