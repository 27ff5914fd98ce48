// Package collect gathers a live cluster's state, or one host's, into a bundle.
// It analyses nothing: diag.Load takes the bundle like any other saved input. It
// creates only what it is asked to, and removes again: temporary pods and a Canary.
package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// Way is how nodes are reached.
type Way string

// The ways.
const (
	// Auto is Exec, and then Pod for the nodes whose rules that cannot read.
	Auto Way = "auto"
	// Exec runs commands in a host-network pod that is already there.
	Exec Way = "exec"
	// Pod runs them in a temporary privileged pod.
	Pod Way = "pod"
	// SSH runs them through the user's ssh client, with sudo.
	SSH Way = "ssh"
)

// The defaults of Options.
const (
	DefaultImage        = "docker.io/cloudnativelabs/kube-router:v2.11.2"
	DefaultPodNamespace = "kube-system"
	DefaultNodeTimeout  = 90 * time.Second
)

// Options say what to collect, and how. The zero value reads every node by
// exec, in the cluster that kubectl would use.
type Options struct {
	// Config is the cluster. If it is nil, Kubeconfig finds one.
	Config     *rest.Config
	Kubeconfig *Kubeconfig
	Via        Way
	// APIOnly touches no node.
	APIOnly bool
	// Nodes, if any, are the only ones to read, beside those that run backends
	// of Services (spelled as for diag.Check; by default, all that are exposed)
	// or one of Pods (NAME or NAMESPACE/NAME).
	Nodes, Services, Pods []string
	// NodeSelector adds to Nodes those whose labels match, as for kubectl's -l. It is an error if none does.
	NodeSelector string
	// Scope is as for diag.Check. A wider one adds to those Services.
	Scope string
	// Namespace narrows those Services. It is what gets listed if the user may not list
	// the whole cluster; by default, that of the first Service or pod, or else the kubeconfig's.
	Namespace string
	// NodeTimeout bounds the work on each node.
	NodeTimeout time.Duration
	// Image and PodNamespace are for temporary pods.
	Image, PodNamespace string
	// AllowPods is asked once, before any pod is created. If it is nil, none is.
	AllowPods func(question string) bool
	// SSH is the client with its options; by default, "ssh".
	SSH []string
	// Tool is the caller's name and version, for the manifest.
	Tool string
	// Connected, Progress and Warn, if set, are called one at a time. Until
	// Connected, a credential plugin may be using the terminal.
	Connected func()
	Progress  func(done, total int)
	Warn      func(message string)
}

// collection is one run.
type collection struct {
	Options
	*Bundle
	// client is nil if the API server is down, which SSH can do without.
	client *kube.Client
	// earlier are the objects from before the nodes were read.
	earlier objects.Set
	// execPermissions has, by namespace, a function that says whether the user may exec there.
	execPermissions sync.Map
	// mu guards the callbacks and results.
	mu      sync.Mutex
	results map[string]host.Result
}

func (o Options) withDefaults() Options {
	o.Via = cmp.Or(o.Via, Auto)
	o.NodeTimeout = cmp.Or(o.NodeTimeout, DefaultNodeTimeout)
	o.Image = cmp.Or(o.Image, DefaultImage)
	o.PodNamespace = cmp.Or(o.PodNamespace, DefaultPodNamespace)
	if len(o.SSH) == 0 {
		o.SSH = []string{"ssh"}
	}
	return o
}

// needsNoAPI reports whether the nodes can be found and read without the API server.
func (o Options) needsNoAPI() bool {
	return o.Via == SSH && len(o.Nodes) > 0 && o.NodeSelector == "" && !o.APIOnly
}

func start(ctx context.Context, o Options) (*collection, error) {
	o = o.withDefaults()
	if !slices.Contains([]Way{Auto, Exec, Pod, SSH}, o.Via) {
		return nil, fmt.Errorf("there is no way %q to reach nodes", o.Via)
	}
	if err := checkNodeNames(o.Nodes...); err != nil {
		return nil, err
	}
	if _, err := objects.ParseNodeSelector(o.NodeSelector); err != nil {
		return nil, err
	}
	client, unreachable := connect(ctx, o)
	canGoOn := o.needsNoAPI() && ctx.Err() == nil
	if unreachable != nil && !canGoOn {
		return nil, unreachable
	}
	b, err := newBundle(o.Tool)
	if err != nil {
		return nil, err
	}
	if unreachable != nil {
		b.manifest.Partial = "there are no API objects: " + host.OneLine(unreachable.Error())
	}
	if o.Connected != nil {
		o.Connected()
	}
	return &collection{Options: o, Bundle: b, client: client, results: map[string]host.Result{}}, nil
}

// Cluster collects a cluster. What cannot be had is a gap that the bundle
// states. If the context ends once the objects are listed, the bundle has what
// was gathered until then, marked as partial. The caller must Close it.
func Cluster(ctx context.Context, o Options) (*Bundle, error) {
	c, err := start(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := c.gather(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c.Bundle, nil
}

func (c *collection) gather(ctx context.Context) error {
	if err := c.listFirst(ctx); err != nil {
		return err
	}
	c.target = c.someAddress()
	nodes, err := c.chooseNodes()
	if err != nil {
		return err
	}
	if len(nodes) > 0 {
		c.awaitProxies(ctx)
		if err := c.readNodes(ctx, nodes); err != nil {
			return err
		}
		if err := c.listAgain(ctx); err != nil {
			return err
		}
	}
	return c.finish(ctx)
}

func (c *collection) warn(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Warn != nil {
		c.Warn(fmt.Sprintf(format, args...))
	}
}

// Local collects the host that it runs on, under the name of Options.Nodes or
// else its own. It needs no cluster. The caller must Close the bundle.
func Local(ctx context.Context, o Options) (*Bundle, error) {
	switch {
	case runtime.GOOS != "linux":
		return nil, errors.New("only a Linux host can be collected")
	case os.Geteuid() != 0:
		return nil, errors.New("reading this host's rules takes root; run it with sudo")
	case len(o.Nodes) > 1:
		return nil, errors.New("this host can have only one node's name")
	}
	hostname, _ := os.Hostname() // an empty name is refused below
	name := strings.ToLower(hostname)
	if len(o.Nodes) == 1 {
		name = o.Nodes[0]
	}
	if err := checkNodeNames(name); err != nil {
		return nil, err
	}
	b, err := newBundle(o.Tool)
	if err != nil {
		return nil, err
	}
	limited, cancel := withTimeLimit(ctx, o.withDefaults().NodeTimeout)
	defer cancel()
	result, err := host.Read(limited, b.folder, name, host.Local())
	result.Via = "local"
	b.manifest.Nodes = []bundle.Node{result.Node}
	if err := cmp.Or(err, b.finish(ctx)); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func withTimeLimit(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w within %v; --node-timeout allows more", host.ErrNoAnswer, limit))
}

// checkNodeNames keeps out what cannot be a folder's name.
func checkNodeNames(names ...string) error {
	for _, name := range names {
		if name == "" || strings.ContainsAny(name, `/\`) || name[0] == '.' {
			return fmt.Errorf("%q is not a node's name", name)
		}
	}
	return nil
}

// Script returns a POSIX shell script that does what Local does, and also saves
// the API objects if it finds a kubectl.
func Script() string { return host.Script() }
