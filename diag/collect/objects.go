package collect

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// listing has the objects of each of kube.Kinds.
type listing [][]json.RawMessage

// listFirst saves all objects, and reads them back to plan by.
func (c *collection) listFirst(ctx context.Context) (listing, error) {
	if c.client == nil {
		return nil, nil
	}
	listed := make(listing, len(kube.Kinds))
	c.manifest.Kinds = make([]bundle.Kind, len(kube.Kinds))
	var lists sync.WaitGroup
	for i, kind := range kube.Kinds {
		lists.Go(func() { listed[i], c.manifest.Kinds[i] = c.list(ctx, kind) })
	}
	lists.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(c.manifest.Kinds, wasListed) && !c.needsNoAPI() {
		return nil, errors.New("nothing can be listed; with -n, one namespace is enough to start with\n" + c.manifest.Kinds[0].Error)
	}
	if err := c.writeObjects(bundle.ObjectsFile, slices.Concat(listed...)); err != nil {
		return nil, err
	}
	return listed, c.readEarlier(ctx)
}

// wasListed reports whether a kind was listed, if only in one namespace.
func wasListed(k bundle.Kind) bool { return k.Error == "" || k.Namespace != "" }

// readEarlier reads the saved objects back. For a large cluster that takes seconds, so Ctrl-C cuts it short.
func (c *collection) readEarlier(ctx context.Context) error {
	file, err := c.folder.FS().Open(bundle.ObjectsFile)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	c.earlier = parseObjects(file)
	return ctx.Err()
}

func (c *collection) list(ctx context.Context, kind kube.Kind) ([]json.RawMessage, bundle.Kind) {
	record := bundle.Kind{Kind: kind.Name}
	items, err := c.client.List(ctx, kind, "")
	if err != nil {
		record.Error = host.OneLine(err.Error())
	}
	if apierrors.IsForbidden(err) && c.Namespace != "" && !kind.ClusterScoped {
		if items, err = c.client.List(ctx, kind, c.Namespace); err == nil {
			record.Namespace = c.Namespace
		}
	}
	return items, record
}

// listAgain lists what a rollout changes once more, and keeps both listings.
// If that fails, the first stands alone.
func (c *collection) listAgain(ctx context.Context, listed listing) error {
	if c.client == nil || ctx.Err() != nil {
		return nil //nolint:nilerr // the first listing stands alone
	}
	var earlier []json.RawMessage
	for i, kind := range kube.Kinds {
		if first := c.manifest.Kinds[i]; kind.Changes && (first.Error == "" || first.Namespace != "") {
			later, err := c.client.List(ctx, kind, first.Namespace)
			if err != nil {
				c.manifest.Partial = fmt.Sprintf("objects of kind %s could not be listed after the nodes were read: %s", kind.Name, host.OneLine(err.Error()))
				return nil
			}
			earlier, listed[i] = append(earlier, listed[i]...), later
		}
	}
	return errors.Join(c.writeObjects(bundle.EarlierFile, earlier), c.writeObjects(bundle.ObjectsFile, slices.Concat(listed...)))
}

const listStart = `{"apiVersion": "v1", "kind": "List", "items": [`

// writeObjects writes a List with an object on each line.
func (b *Bundle) writeObjects(name string, items []json.RawMessage) error {
	return b.folder.Write(name, func(file io.Writer) error {
		w := bufio.NewWriter(file) // it keeps its first error for Flush
		fmt.Fprint(w, listStart)
		separator := ""
		for _, item := range items {
			fmt.Fprintf(w, "%s\n%s", separator, item)
			separator = ","
		}
		fmt.Fprintln(w, "\n]}")
		return w.Flush()
	})
}

// readObjects reads what writeObjects wrote.
func (b *Bundle) readObjects(name string) (objects.Set, error) {
	file, err := b.folder.FS().Open(name)
	if err != nil {
		return objects.Set{}, err
	}
	defer file.Close()
	return parseObjects(file), nil
}

func parseObjects(list io.Reader) objects.Set {
	return objects.Merge([]*objects.Batch{objects.ReadJSON(list, objects.Origin{})})
}

// proxyLag is how long kube-proxy may take to follow a change of endpoints.
const proxyLag = 2 * time.Second

// awaitProxies gives kube-proxy time for a change just before the first
// listing, which comparing the two listings would not reveal.
func (c *collection) awaitProxies(ctx context.Context) {
	var latest time.Time
	for _, slice := range c.earlier.EndpointSlices {
		changed, err := time.Parse(time.RFC3339, slice.Annotations[corev1.EndpointsLastChangeTriggerTime])
		if err == nil && changed.After(latest) {
			latest = changed
		}
	}
	select {
	case <-ctx.Done():
	case <-time.After(min(time.Until(latest.Add(proxyLag)), proxyLag)):
	}
}
