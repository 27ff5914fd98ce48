package collect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
)

// This file reads nodes from temporary pods, and removes those again.

var errNoConsent = errors.New("a temporary privileged pod could read it, which --yes allows")

// readRestByPod reads the nodes whose rules are still missing, if the cluster and the user allow it.
func (c *collection) readRestByPod(ctx context.Context, nodes []*node) (allowed bool, err error) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool {
		result := c.results[n.name]
		return result.HasRules || !result.Answered()
	})
	refusal := c.askForPods(ctx, nodes)
	return refusal == nil, c.readEach(ctx, nodes, Pod, func(ctx context.Context, n *node, read func(...host.Place)) error {
		if refusal != nil {
			return refusal
		}
		return c.openPod(ctx, n, read)
	})
}

// askForPods fails unless the cluster, and then the user, allow a temporary pod on each of the nodes that can run one.
func (c *collection) askForPods(ctx context.Context, nodes []*node) error {
	var names []string
	for _, n := range nodes {
		if n.whyUnreadable(Pod) == nil {
			names = append(names, n.name)
		}
	}
	if len(names) == 0 || ctx.Err() != nil {
		return errNoConsent
	}
	if err := c.client.Admits(ctx, c.collector(names[0])); err != nil {
		return fmt.Errorf("no temporary pod can be created: %w; --via exec, --via ssh and --api-only need none", err)
	}
	question := fmt.Sprintf("Create a temporary privileged pod on %s, in namespace %s, from image %s (--image names another)?",
		english.List(names, 5), c.PodNamespace, c.Image)
	if c.AllowPods == nil || !c.AllowPods(question) {
		return errNoConsent
	}
	return nil
}

func (c *collection) collector(node string) *corev1.Pod {
	return kube.Collector(c.PodNamespace, c.Image, node, c.NodeTimeout+5*time.Second)
}

func (c *collection) openPod(ctx context.Context, n *node, read func(...host.Place)) error {
	pod := c.collector(n.name)
	defer c.remove(ctx, pod)
	if err := c.client.Start(ctx, pod); err != nil {
		return err
	}
	// The image comes first, as its tools are newer than most hosts'. Only the host has its firewall's tools.
	image := c.placeIn(pod, pod.Spec.Containers[0].Name)
	hostsOwn := host.Place{Name: image.Name + ", with the host's tools", Inside: true, Runner: host.Chrooted(image.Runner)}
	// Only its agent can show Cilium's listings. Without the permission to exec there, the check says that they are missing.
	cilium, _ := c.agentPlaces(ctx, slices.DeleteFunc(slices.Clone(n.agents), func(agent *corev1.Pod) bool { return !isCilium(agent) }))
	read(append([]host.Place{image, hostsOwn}, cilium...)...)
	return nil
}

func (c *collection) remove(ctx context.Context, pod *corev1.Pod) {
	if err := c.client.Remove(ctx, pod); err != nil {
		c.warn("a temporary pod may be left (%v); it stops by itself, and this removes it: %s", err, deleteCommand(pod))
	}
}

func deleteCommand(pod *corev1.Pod) string {
	return fmt.Sprintf("kubectl delete pod -n %s %s", pod.Namespace, pod.Name)
}

// sweep removes the pods of runs that were killed, if this run may create pods in their namespace. It names the others.
func (c *collection) sweep(ctx context.Context, podsAllowed bool) {
	for _, pod := range c.earlier.Pods {
		switch {
		case !kube.IsLeftover(pod):
		case podsAllowed && pod.Namespace == c.PodNamespace:
			c.remove(ctx, pod)
		default:
			c.warn("an earlier run left a pod behind: %s", deleteCommand(pod))
		}
	}
}
