package collect

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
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
		err = c.readEach(ctx, nodes, Exec, c.openAgents)
	}
	podsAllowed := false
	if err == nil && (c.Via == Auto || c.Via == Pod) {
		podsAllowed, err = c.readRestByPod(ctx, nodes)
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
			done++
			if c.Progress != nil {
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
	failure := n.whyUnreadable(via)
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
	return c.recordFailure(n, failure)
}

// recordFailure adds why a way did not get to a node to what an earlier way has left.
func (c *collection) recordFailure(n *node, failure error) (host.Result, error) {
	c.mu.Lock()
	result := c.results[n.name]
	c.mu.Unlock()
	// That a node does not answer explains all that went before.
	if result.Error != "" && result.Error != failure.Error() && !errors.Is(failure, host.ErrNoAnswer) {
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

func (c *collection) openAgents(ctx context.Context, n *node, read func(...host.Place)) error {
	if len(n.agents) == 0 {
		return c.whyNoAgent()
	}
	places, refusal := c.agentPlaces(ctx, n.agents)
	if len(places) == 0 {
		return fmt.Errorf("%w; --api-only and --via ssh work without it", refusal)
	}
	read(places...)
	return nil
}

var (
	errNoAgent      = errors.New("it runs no pod of kube-proxy or of a known network plugin to exec in")
	errAgentsHidden = errors.New("the pods of kube-proxy and the network plugin, in which to exec, cannot be listed")
)

func (c *collection) whyNoAgent() error {
	for _, kind := range c.manifest.Kinds {
		if kind.Kind == "Pod" && kind.Error != "" {
			return errAgentsHidden
		}
	}
	return errNoAgent
}

// agentPlaces returns the agents in which the user may exec, and the refusal for the first of the others.
func (c *collection) agentPlaces(ctx context.Context, agents []*corev1.Pod) (places []host.Place, refusal error) {
	for _, pod := range agents {
		err := c.mayExec(ctx, pod.Namespace)
		if err == nil {
			places = append(places, c.placeIn(pod, agentContainer(pod)))
		} else if refusal == nil {
			refusal = err
		}
	}
	return places, refusal
}

// mayExec asks the API server once for each namespace.
func (c *collection) mayExec(ctx context.Context, namespace string) error {
	ask := sync.OnceValue(func() error { return c.client.May(ctx, "create", "pods/exec", namespace) })
	answer, _ := c.execPermissions.LoadOrStore(namespace, ask)
	return answer.(func() error)()
}

func (c *collection) placeIn(pod *corev1.Pod, container string) host.Place {
	exec := c.client.Exec(pod.Namespace, pod.Name, container)
	return host.Place{Name: "pod " + pod.Namespace + "/" + pod.Name, Cilium: isCilium(pod), Runner: host.Remote(exec)}
}

func isCilium(pod *corev1.Pod) bool { return platform.Cilium.IsAgent(pod.Name) }
