package collect

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// listing is the objects of one kind, and the record of how listing them went.
type listing struct {
	kind   kube.Kind
	record bundle.Kind
	items  []json.RawMessage
}

// listFirst saves all objects, and reads them back to plan by.
func (c *collection) listFirst(ctx context.Context) error {
	if c.client == nil {
		return nil
	}
	c.listings = make([]listing, len(kube.Kinds))
	fallback := c.fallbackNamespace()
	var lists sync.WaitGroup
	for i, kind := range kube.Kinds {
		lists.Go(func() { c.listings[i] = c.list(ctx, kind, fallback) })
	}
	lists.Wait()
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, l := range c.listings {
		if wasListed(l.record) || !l.kind.Optional {
			c.manifest.Kinds = append(c.manifest.Kinds, l.record)
		}
	}
	provesRights := func(l listing) bool { return wasListed(l.record) && !l.kind.MayBeAbsent }
	if !slices.ContainsFunc(c.listings, provesRights) && !c.needsNoAPI() {
		return errors.New("nothing can be listed; with -n, one namespace is enough to start with\n" + c.manifest.Kinds[0].Error)
	}
	unread := c.readConfigMaps(ctx)
	if err := c.writeListings(bundle.ObjectsFile, c.listings); err != nil {
		return err
	}
	if err := c.readEarlier(ctx); err != nil {
		return err
	}
	c.noteOptional(unread)
	return c.addSelectedNodes()
}

// wasListed reports whether a kind was listed, if only in one namespace.
func wasListed(k bundle.Kind) bool { return k.Error == "" || k.Namespace != "" }

// fallbackNamespace returns the namespace to list for a user who may not list all: the first that the call names.
func (c *collection) fallbackNamespace() string {
	if c.Namespace != "" {
		return c.Namespace
	}
	for _, name := range slices.Concat(c.Services, c.Pods) {
		namespace, _, found := strings.Cut(name, "/")
		if found && !slices.Contains(servicePrefixes, namespace+"/") && objects.RouterKind(namespace+"/") == "" {
			return namespace
		}
	}
	if c.Config != nil {
		return ""
	}
	return cmp.Or(c.Kubeconfig, &Kubeconfig{}).namespace()
}

// forbidden stands for the server's refusals, which differ for each kind and so could not be said once.
const forbidden = "you lack the permission to list them in the whole cluster"

func (c *collection) list(ctx context.Context, kind kube.Kind, fallback string) listing {
	l := listing{kind: kind, record: bundle.Kind{Kind: kind.Name}}
	var err error
	l.items, err = c.client.List(ctx, kind, "")
	if err == nil {
		return l
	}
	if !apierrors.IsForbidden(err) {
		l.record.Error = host.OneLine(err.Error())
		return l
	}
	l.record.Error = forbidden
	if fallback == "" || kind.ClusterScoped {
		return l
	}
	l.items, err = c.client.List(ctx, kind, fallback)
	if err == nil {
		l.record.Namespace = fallback
	}
	return l
}

// readEarlier reads the saved objects back. For a large cluster that takes seconds, so Ctrl-C cuts it short.
func (c *collection) readEarlier(ctx context.Context) error {
	file, err := c.folder.FS().Open(bundle.ObjectsFile)
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	c.earlier = parseObjects(file)
	c.noteNames(&c.earlier)
	return ctx.Err()
}

// listAgain lists what a rollout changes once more, after nodes were read. The bundle
// keeps the first listing of those kinds beside the last. If this one fails, the bundle is partial.
func (c *collection) listAgain(ctx context.Context) error {
	if c.client == nil || ctx.Err() != nil {
		return nil //nolint:nilerr // the bundle is marked as interrupted
	}
	latest := slices.Clone(c.listings)
	var first []listing
	for i, l := range c.listings {
		if !l.kind.Changes || !wasListed(l.record) {
			continue
		}
		items, err := c.client.List(ctx, l.kind, l.record.Namespace)
		if err != nil {
			c.manifest.Partial = fmt.Sprintf("objects of kind %s could not be listed after the nodes were read: %s",
				l.kind.Name, host.OneLine(err.Error()))
			return nil
		}
		first = append(first, l)
		latest[i].items = items
	}
	if _, err := fs.Stat(c.folder.FS(), bundle.EarlierFile); err != nil {
		if err := c.writeListings(bundle.EarlierFile, first); err != nil {
			return err
		}
	}
	for i, l := range c.listings {
		if l.kind.Changes {
			c.listings[i].items = nil // they are large, and a later call lists them anew
		}
	}
	return c.writeListings(bundle.ObjectsFile, latest)
}

func (b *Bundle) writeListings(name string, listings []listing) error {
	var items []json.RawMessage
	for _, l := range listings {
		items = append(items, l.items...)
	}
	return b.writeObjects(name, items)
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
