package collect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
)

// nodesAtOnce bounds the load on the API server, and the temporary pods.
const nodesAtOnce = 16

// opener gets to a node. It calls read unless it fails, and tidies up afterwards.
type opener func(ctx context.Context, n *node, read func(...host.Place)) error

func (c *collection) readNodes(ctx context.Context, nodes []*node) (err error) {
	switch c.Via {
	case SSH:
		err = c.readEach(ctx, nodes, SSH, c.openSSH)
	case Auto, Exec:
		err = c.readEach(ctx, nodes, Exec, c.execOpener(ctx))
	}
	podsAllowed := false
	if err == nil && (c.Via == Auto || c.Via == Pod) {
		podsAllowed, err = c.readByPod(ctx, nodes)
	}
	c.sweep(ctx, podsAllowed)
	for _, n := range nodes {
		c.manifest.Nodes = append(c.manifest.Nodes, c.results[n.name].Node)
	}
	return err
}

// readEach reads nodes in parallel. A node that was read before keeps that
// result unless this way gets to it.
func (c *collection) readEach(ctx context.Context, nodes []*node, via Way, open opener) error {
	var workers errgroup.Group
	workers.SetLimit(nodesAtOnce)
	done := 0
	for _, n := range nodes {
		workers.Go(func() error {
			result, err := c.readNode(ctx, n, via, open)
			c.mu.Lock()
			defer c.mu.Unlock()
			c.results[n.name] = result
			if done++; c.Progress != nil {
				c.Progress(done, len(nodes))
			}
			return err
		})
	}
	return workers.Wait()
}

func (c *collection) readNode(ctx context.Context, n *node, via Way, open opener) (result host.Result, err error) {
	ctx, cancel := withTimeLimit(ctx, c.NodeTimeout)
	defer cancel()
	failure := n.hopeless(via)
	if ctx.Err() != nil {
		failure = errors.New("the collection was interrupted")
	}
	if failure == nil {
		failure = open(ctx, n, func(places ...host.Place) {
			result, err = host.Read(ctx, c.folder, n.name, places...)
			result.Via = string(via)
		})
	}
	if failure == nil {
		return result, err
	}
	c.mu.Lock()
	result = c.results[n.name]
	c.mu.Unlock()
	if result.Error != "" && result.Error != failure.Error() {
		failure = fmt.Errorf("%s; and %w", result.Error, failure)
	}
	if result.Via == "" {
		return host.Unread(c.folder, n.name, failure)
	}
	result.Error = host.OneLine(failure.Error())
	return result, nil
}

func (c *collection) openSSH(ctx context.Context, n *node, read func(...host.Place)) error {
	place, err := host.SSH(ctx, c.SSH, append([]string{n.name}, n.addresses()...))
	if err == nil {
		read(place)
	}
	return err
}

var errNoAgent = errors.New("it runs no pod of kube-proxy or of a known network plugin to exec in")

// execOpener asks about the permission once for each namespace.
func (c *collection) execOpener(ctx context.Context) opener {
	permitted := map[string]func() error{}
	for _, pod := range c.earlier.Pods {
		if permitted[pod.Namespace] == nil {
			permitted[pod.Namespace] = sync.OnceValue(func() error { return c.client.May(ctx, "create", "pods/exec", pod.Namespace) })
		}
	}
	return func(_ context.Context, n *node, read func(...host.Place)) error {
		var places []host.Place
		failure := errNoAgent
		for _, pod := range slices.Backward(n.agents) {
			if err := permitted[pod.Namespace](); err != nil {
				failure = fmt.Errorf("%w; --api-only and --via ssh work without it", err)
			} else {
				places = slices.Insert(places, 0, c.placeIn(pod, agentContainer(pod)))
			}
		}
		if len(places) == 0 {
			return failure
		}
		read(places...)
		return nil
	}
}

func (c *collection) placeIn(pod *corev1.Pod, container string) host.Place {
	return host.Place{Name: "pod " + pod.Namespace + "/" + pod.Name, Runner: host.Remote(c.client.Exec(pod.Namespace, pod.Name, container))}
}

// readByPod reads the nodes whose rules are still missing, if the cluster and
// the user allow it.
func (c *collection) readByPod(ctx context.Context, nodes []*node) (allowed bool, err error) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return c.results[n.name].HasRules })
	var names []string
	for _, n := range nodes {
		if n.hopeless(Pod) == nil {
			names = append(names, n.name)
		}
	}
	var refusal error
	if len(names) > 0 && ctx.Err() == nil {
		question := fmt.Sprintf("Create a temporary privileged pod on %s, in namespace %s, from image %s?", english.List(names, 5), c.PodNamespace, c.Image)
		if err := c.client.Admits(ctx, c.collector(names[0])); err != nil {
			refusal = fmt.Errorf("no temporary pod can be created: %w; --via exec, --via ssh and --api-only need none", err)
		} else if allowed = c.AllowPods != nil && c.AllowPods(question); !allowed {
			refusal = errors.New("a temporary privileged pod could read it, which --yes allows")
		}
	}
	return allowed, c.readEach(ctx, nodes, Pod, func(ctx context.Context, n *node, read func(...host.Place)) error {
		if !allowed {
			return refusal
		}
		return c.openPod(ctx, n, read)
	})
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
	// The image's tools are newer than most hosts'; only the host has its firewall's.
	image := c.placeIn(pod, pod.Spec.Containers[0].Name)
	read(image, host.Place{Name: image.Name + ", with the host's tools", Inside: true, Runner: host.Chrooted(image.Runner)})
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

// sweep deals with the pods of runs that were killed. A run that may create
// none deletes none either.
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
