package kube

import (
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

// hasExpired goes by an object's labels. One that is not ours never has.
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
		RestartPolicy: corev1.RestartPolicyNever, ActiveDeadlineSeconds: new(int64(lifetime.Seconds())), TerminationGracePeriodSeconds: new(int64(0)),
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
	}
}

// uninterrupted is for requests that must end before the cleanup starts, or are part of it.
func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
}

// create is not cancelled midway, as the object could then appear after its removal.
func (c *Client) create(ctx context.Context, path string, object, created any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	return c.do(ctx, c.rest.Post().AbsPath(path), object, created)
}

// remove sends a deletion, even if the context is done. What is gone already is no error.
func (c *Client) remove(ctx context.Context, deletion *rest.Request) error {
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := c.do(ctx, deletion, nil, nil); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
