// Package kube talks to the API server: it lists objects, runs commands in
// pods, and keeps the temporary pods. It uses plain REST, since the typed
// clients would register every API group at each start of the program.
package kube

import (
	"context"
	"fmt"
	"path"
	"strings"
	"sync"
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
	"k8s.io/klog/v2"
)

// Client is a connection to one cluster.
type Client struct {
	config *rest.Config
	rest   *rest.RESTClient
	// timeout bounds each request with its retries, but no exec.
	timeout time.Duration
	// images has the image of each container on a node's own network that was listed.
	images sync.Map
	// missing has each program that an image turned out to lack.
	missing sync.Map
}

// The pace of all requests together, execs included: so many a second, after a first burst.
const (
	requestRate  = 50
	requestBurst = 100
)

// pingTimeout is how long a cluster may take to show that it is there.
var pingTimeout = 15 * time.Second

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
	c.config.QPS, c.config.Burst = requestRate, requestBurst
	c.config.Timeout = 0 // it would cut off a long exec
	c.config.WarningHandler = rest.NoWarnings{}
	var err error
	c.rest, err = rest.UnversionedRESTClientFor(c.config)
	return c, err
}

// corePath returns the path of something in a namespace, in the core API group.
func corePath(namespace string, words ...string) string {
	return path.Join("/api/v1/namespaces", namespace, path.Join(words...))
}

// get sends a request that changes nothing, and so can be repeated if the server is in passing trouble.
func (c *Client) get(ctx context.Context, request *rest.Request, answer any) error {
	return c.repeat(ctx, c.timeout, request, nil, answer)
}

// repeat sends a request until it gets an answer other than passing trouble, or the time is up.
func (c *Client) repeat(ctx context.Context, limit time.Duration, request *rest.Request, body, answer any) error {
	if err := c.logIn(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return retry(ctx, func() (int, error) { return c.send(ctx, request, body, answer) })
}

// send sends a request once, with a body if there is one, and decodes the answer.
func (c *Client) send(ctx context.Context, request *rest.Request, body, answer any) (status int, err error) {
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return 0, err
		}
		request.SetHeader("Content-Type", "application/json").Body(data)
	}
	// After a 401, client-go runs the credential plugin again, and heeds no context meanwhile.
	result, err := await(ctx, func() rest.Result { return request.Timeout(c.timeout).Do(ctx) })
	if err != nil {
		return 0, fmt.Errorf("no answer from %s: %w", c.config.Host, err)
	}
	result.StatusCode(&status)
	if err := result.Error(); err != nil || answer == nil {
		return status, err
	}
	data, _ := result.Raw() // its error was returned above
	if err := json.Unmarshal(data, answer); err != nil {
		return status, fmt.Errorf("the answer is not the API server's JSON: %w", err)
	}
	return status, nil
}

// await returns what a call does, or the context's error as soon as that ends. It is for calls that heed no context.
func await[T any](ctx context.Context, call func() T) (result T, err error) {
	done := make(chan T, 1)
	go func() { done <- call() }()
	select {
	case result = <-done:
		return result, nil
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

// Ping fails if the API server does not answer, or does not know the user.
func (c *Client) Ping(ctx context.Context) error {
	err := c.repeat(ctx, pingTimeout, c.rest.Get().AbsPath("/version"), nil, nil)
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// May fails, naming the permission, if the user lacks it. A resource is "pods"
// or "pods/exec". If the server will not say, trying is the only way to know.
func (c *Client) May(ctx context.Context, verb, resource, namespace string) error {
	var review authorizationv1.SelfSubjectAccessReview
	name, subresource, _ := strings.Cut(resource, "/")
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: verb, Resource: name, Subresource: subresource, Namespace: namespace,
	}
	request := c.rest.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews")
	err := c.repeat(ctx, c.timeout, request, review, &review)
	if err == nil && !review.Status.Allowed {
		return fmt.Errorf("you lack the permission to %s %s in namespace %s", verb, resource, namespace)
	}
	return nil
}
