package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// DefaultCanaryImage is the default of Canary.Image.
const DefaultCanaryImage = "docker.io/library/busybox:1.37"

// maxCanaryPods keeps a canary small in a large cluster.
const maxCanaryPods = 50

// Canary is a temporary NodePort Service with a small pod on each ready node, so
// that a new cluster has something to check. The zero value is ready.
type Canary struct {
	// Namespace is "default" if it is empty.
	Namespace string
	// Image must have BusyBox's httpd.
	Image string
	// Lifetime, by default an hour, is when the pods stop by themselves. After
	// that, the next canary removes what a killed process has left.
	Lifetime time.Duration

	client  *kube.Client
	objects *kube.Canary
}

func (c *Canary) describe() *kube.Canary {
	if c.objects == nil {
		c.objects = kube.NewCanary(cmp.Or(c.Namespace, "default"), cmp.Or(c.Image, DefaultCanaryImage), cmp.Or(c.Lifetime, time.Hour))
	}
	return c.objects
}

// Plan says what Start would create.
func (c *Canary) Plan() (string, error) {
	manifests, err := indentedYAML([]any{c.describe().Service, c.describe().Pod("NODE")})
	return fmt.Sprintf("Would create, and remove again, this Service and this pod on up to %d nodes:\n%s", maxCanaryPods, manifests), err
}

// Start creates what is missing, and waits up to Options.NodeTimeout until the pods
// are the Service's endpoints. It returns the Service's NAMESPACE/NAME. Called
// again, it extends the canary to nodes that have joined. Whatever it returns,
// the caller must Remove the canary.
func (c *Canary) Start(ctx context.Context, o Options) (service string, err error) {
	client, err := connect(ctx, o)
	if err != nil {
		return "", err
	}
	c.client = client
	all, err := client.Nodes(ctx)
	if err != nil {
		return "", err
	}
	nodes, err := canaryNodes(all, o)
	if err != nil {
		return "", err
	}
	canary := c.describe()
	if err := client.StartCanary(ctx, canary, nodes, cmp.Or(o.NodeTimeout, DefaultNodeTimeout)); err != nil {
		return "", fmt.Errorf("the canary has not started: %w", err)
	}
	return canary.Service.Namespace + "/" + canary.Service.Name, nil
}

// canaryNodes returns the names of the nodes that get a pod.
func canaryNodes(all []corev1.Node, o Options) (names []string, err error) {
	var nodes []*corev1.Node
	for i := range all {
		nodes = append(nodes, &all[i])
	}
	selected, err := objects.SelectNodes(nodes, o.NodeSelector)
	if err != nil {
		return nil, err
	}
	asked := slices.Concat(o.Nodes, selected)
	for _, n := range nodes {
		chosen := len(asked) == 0 || slices.Contains(asked, n.Name)
		if chosen && takesCanary(n) && len(names) < maxCanaryPods {
			names = append(names, n.Name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("no node is ready to run the canary")
	}
	return names, nil
}

func takesCanary(n *corev1.Node) bool {
	return n.DeletionTimestamp == nil && (&node{object: n}).whyUnreadable(Pod) == nil && readyIs(n, corev1.ConditionTrue)
}

// Remove deletes what Start created, even if the context is done.
func (c *Canary) Remove(ctx context.Context) error {
	if c.client == nil || c.objects == nil {
		return nil
	}
	if err := c.client.RemoveCanary(ctx, c.objects); err != nil {
		return fmt.Errorf("the canary may be left (%w); this removes it: kubectl delete services,pods -n %s -l %s",
			err, c.objects.Service.Namespace, c.objects.Selector())
	}
	return nil
}
