package kube

import (
	"cmp"
	"context"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

const (
	managedBy = "app.kubernetes.io/managed-by"
	ourName   = "kubectl-nodeport"
	// expiresLabel holds a Unix time, after which anyone may remove the object.
	expiresLabel = ourName + "/expires"
	// cleanupTime bounds the requests that outlive a Ctrl-C.
	cleanupTime = 10 * time.Second
)

// expiry returns a value for expiresLabel.
func expiry(lifetime time.Duration) string {
	return strconv.FormatInt(time.Now().Add(lifetime).Unix(), 10)
}

// hasExpired reads an object's labels. An object that this tool did not create never expires.
func hasExpired(labels map[string]string) (expired, ours bool) {
	expires, err := strconv.ParseInt(labels[expiresLabel], 10, 64)
	ours = labels[managedBy] == ourName && err == nil
	return ours && time.Now().Unix() > expires, ours
}

// temporarySpec is that of a pod that runs on a node whatever its taints, has no
// credentials, and ends by itself after its lifetime.
func temporarySpec(node string, lifetime time.Duration) corev1.PodSpec {
	return corev1.PodSpec{
		NodeName: node, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(lifetime.Seconds())),
		TerminationGracePeriodSeconds: new(int64(0)),
		AutomountServiceAccountToken:  new(false), EnableServiceLinks: new(false),
	}
}

// uninterrupted returns a context that Ctrl-C does not end, for creating and deleting temporary objects.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
}

// create is not cancelled midway, as the object could then appear after its removal.
func (c *Client) create(ctx context.Context, path string, object, created any) error {
	if err := cmp.Or(ctx.Err(), c.logIn(ctx)); err != nil {
		return err
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	// It is not repeated: a server in trouble may have created the object all the same.
	_, err := c.send(ctx, c.rest.Post().AbsPath(path), object, created)
	return err
}

// remove sends a deletion, even if the context is done. What is gone already is no error.
func (c *Client) remove(ctx context.Context, deletion *rest.Request) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	err := c.repeat(ctx, cleanupTime, deletion, nil, nil)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
