package kube

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// Collector returns a temporary pod for a node. It ends by itself after its lifetime.
func Collector(namespace, image, node string, lifetime time.Duration) *corev1.Pod {
	spec := temporarySpec(node, lifetime)
	spec.HostNetwork, spec.HostPID = true, true
	spec.Containers = []corev1.Container{{
		Name: "collect", Image: image, ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         []string{"sleep", strconv.FormatInt(*spec.ActiveDeadlineSeconds, 10)},
		SecurityContext: &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
	}}
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			// With a name known beforehand, it can be removed even if the answer is lost.
			Name: ourName + "-" + rand.String(8), Namespace: namespace,
			Labels: map[string]string{managedBy: ourName, expiresLabel: expiry(lifetime)},
		},
		Spec: spec,
	}
}

// IsLeftover reports whether a pod is a collector that has outlived its run.
func IsLeftover(pod *corev1.Pod) bool {
	expired, ours := hasExpired(pod.Labels)
	return ours && (expired || hasEnded(pod))
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// Admits fails if the user may not run this pod, or admission would refuse it.
// It creates nothing.
func (c *Client) Admits(ctx context.Context, pod *corev1.Pod) error {
	for _, need := range [][2]string{{"create", "pods"}, {"get", "pods"}, {"delete", "pods"}, {"create", "pods/exec"}} {
		if err := c.May(ctx, need[0], need[1], pod.Namespace); err != nil {
			return err
		}
	}
	dryRun := c.rest.Post().AbsPath(corePath(pod.Namespace, "pods")).Param("dryRun", metav1.DryRunAll)
	err := c.repeat(ctx, c.timeout, dryRun, pod, nil)
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "PodSecurity") {
		return fmt.Errorf("the Pod Security level of namespace %s refuses privileged pods; "+
			`choose one at level "privileged" with --pod-namespace`, pod.Namespace)
	}
	return err
}

// Start creates a pod and waits until it runs. Whatever it returns, the caller
// must Remove the pod.
func (c *Client) Start(ctx context.Context, pod *corev1.Pod) error {
	if err := c.create(ctx, corePath(pod.Namespace, "pods"), pod, nil); err != nil {
		return err
	}
	kubeletAnswers := false
	for pause := 200 * time.Millisecond; ; pause = min(pause+50*time.Millisecond, time.Second) {
		select {
		case <-ctx.Done():
			if kubeletAnswers && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return errors.New("the temporary pod did not start in time; --node-timeout allows more")
			}
			return context.Cause(ctx)
		case <-time.After(pause):
		}
		var now corev1.Pod
		err := c.get(ctx, c.rest.Get().AbsPath(corePath(pod.Namespace, "pods", pod.Name)), &now)
		if err != nil && ctx.Err() == nil {
			return err
		}
		if err := startFailure(&now); err != nil || now.Status.Phase == corev1.PodRunning {
			return err
		}
		kubeletAnswers = kubeletAnswers || len(now.Status.ContainerStatuses) > 0
	}
}

func lacksImage(waiting *corev1.ContainerStateWaiting) bool {
	return waiting != nil && strings.Contains(waiting.Reason, "Image")
}

// startFailure says why a pod will not run, if that is clear.
func startFailure(pod *corev1.Pod) error {
	why := pod.Status.Message
	for _, status := range pod.Status.ContainerStatuses {
		waiting, ended := status.State.Waiting, status.State.Terminated
		if lacksImage(waiting) {
			return fmt.Errorf("image %s cannot be pulled; --image names another: %s: %s", status.Image, waiting.Reason, waiting.Message)
		}
		if ended != nil {
			why = ended.Reason + " " + ended.Message
		}
	}
	if hasEnded(pod) {
		return errors.New("the temporary pod has ended: " + why)
	}
	return nil
}

// Remove deletes a pod at once, even if the context is done.
func (c *Client) Remove(ctx context.Context, pod *corev1.Pod) error {
	return c.remove(ctx, c.rest.Delete().AbsPath(corePath(pod.Namespace, "pods", pod.Name)).Param("gracePeriodSeconds", "0"))
}
