package collect

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/mask"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
)

// Mask replaces the bundle's public addresses, and the names and label values
// of its objects, under a key that it then forgets. Equal things stay equal and
// networks stay nested, so the findings stay the same.
func (b *Bundle) Mask(ctx context.Context) error {
	names, labels, err := b.names(ctx)
	if err != nil {
		return err
	}
	m := mask.New([]byte(rand.Text()), names, labels)
	b.manifest.Masked = true
	if err := b.folder.WriteManifest(&b.manifest); err != nil {
		return err
	}
	masked, err := bundle.NewFolder()
	if err != nil {
		return err
	}
	err = eachFile(b.folder.FS(), func(name string) error {
		data, err := fs.ReadFile(b.folder.FS(), name)
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		return masked.WriteText(maskPath(m, name), maskerFor(m, name, data)(string(data)))
	})
	if err == nil {
		b.folder, masked = masked, b.folder
	}
	return errors.Join(err, masked.Close())
}

func eachFile(files fs.FS, visit func(name string) error) error {
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return visit(name)
	})
}

func maskerFor(m *mask.Masker, name string, data []byte) func(string) string {
	switch base := path.Base(name); {
	case base == bundle.ManifestFile || strings.HasPrefix(string(data[:min(len(data), len(listStart))]), listStart):
		return m.JSON
	case base == bundle.ErrorsFile:
		return m.AfterColon
	case inLayout(name):
		return m.Dump
	}
	return m.Paste
}

// inLayout reports whether a file is one command's output, in a node's or pod's folder.
func inLayout(name string) bool {
	folder := path.Dir(path.Dir(name))
	return !strings.HasPrefix(path.Base(name), looseFile) && (path.Base(folder) == "nodes" || path.Base(path.Dir(folder)) == "pods")
}

func maskPath(m *mask.Masker, name string) string {
	folder, base := path.Split(name)
	parts := strings.Split(folder, "/")
	for i, part := range parts {
		if part != "pods" {
			parts[i] = m.Words(part)
		}
	}
	if !inLayout(name) && !isOwnFile(name) {
		base = m.Words(base)
	}
	return strings.Join(parts, "/") + base
}

// names returns what to replace. Of a collection it reads only the two listings,
// so that memory does not grow with the dumps. Saved input may have objects and
// nodes' names in any file.
func (b *Bundle) names(ctx context.Context) (names, labels []string, err error) {
	add := func(set objects.Set) {
		moreNames, moreLabels := namesIn(set)
		names, labels = append(names, moreNames...), append(labels, moreLabels...)
	}
	if b.collected {
		for _, listing := range []string{bundle.ObjectsFile, bundle.EarlierFile} {
			if set, err := b.readObjects(listing); err == nil {
				add(set)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, nil, err
			}
		}
		for _, n := range b.manifest.Nodes {
			names = append(names, n.Name)
		}
		return names, labels, nil
	}
	inputs := []snapshot.Input{b.Input()}
	if earlier, err := b.folder.FS().Open(bundle.EarlierFile); err == nil {
		defer earlier.Close()
		inputs = append(inputs, snapshot.Input{Reader: earlier})
	}
	s, err := snapshot.Load(ctx, inputs...)
	if err != nil {
		return nil, nil, err
	}
	add(s.Objects)
	for _, n := range s.Nodes {
		if !n.Unnamed {
			names = append(names, n.Name)
		}
	}
	return names, labels, nil
}

func namesIn(s objects.Set) (names, labels []string) {
	addLabels := func(set map[string]string) { labels = slices.AppendSeq(labels, maps.Values(set)) }
	for object := range s.Sources {
		if o, ok := object.(metav1.Object); ok {
			names = append(names, o.GetNamespace(), o.GetName())
			addLabels(o.GetLabels())
		}
	}
	for _, n := range s.Nodes {
		labels = append(labels, n.Spec.ProviderID)
		for _, a := range n.Status.Addresses {
			if !strings.Contains(a.Address, ":") {
				names = append(names, a.Address)
			}
		}
	}
	for _, pod := range s.Pods {
		names = append(names, pod.Spec.NodeName)
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			labels = append(labels, container.Name)
		}
	}
	for _, service := range s.Services {
		addLabels(service.Spec.Selector)
		names = append(names, service.Spec.ExternalName)
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			names = append(names, ingress.Hostname)
		}
	}
	for _, w := range s.Workloads {
		addLabels(w.Spec.Template.Labels)
	}
	for _, ingress := range s.Ingresses {
		names = append(names, objects.BackendsOf(ingress)...)
		for _, rule := range ingress.Spec.Rules {
			names = append(names, rule.Host)
		}
		for _, tls := range ingress.Spec.TLS {
			names = append(names, tls.Hosts...)
		}
		for _, balancer := range ingress.Status.LoadBalancer.Ingress {
			names = append(names, balancer.Hostname)
		}
	}
	return names, labels
}
