package collect

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// This file is about the objects that only sharpen a verdict. A role from before they were collected stays enough.

func configMapNames() []string { return slices.Sorted(maps.Keys(platform.ConfigMapKeys())) }

// readConfigMaps adds the ConfigMaps to the listings, and returns the names of those that could not be read.
// The manifest does not name the kind, as that would claim that all its objects were listed.
func (c *collection) readConfigMaps(ctx context.Context) (unread []string) {
	var items []json.RawMessage
	for _, name := range configMapNames() {
		item, err := c.client.ConfigMap(ctx, name)
		if err != nil {
			unread = append(unread, name)
		} else if item != nil {
			items = append(items, item)
		}
	}
	c.listings = append(c.listings, listing{items: items})
	return unread
}

// noteOptional names the optional objects that could not be read, and that this cluster has a use for.
func (c *collection) noteOptional(unreadConfigMaps []string) {
	if len(c.Gaps()) > 0 {
		return // those matter more, and most likely have the same cause
	}
	var missing, kinds []string
	for _, l := range c.listings {
		if l.kind.Optional && !wasListed(l.record) && c.hasUseFor(l.kind) {
			kinds = append(kinds, l.kind.Name)
		}
	}
	if len(kinds) > 0 {
		missing = append(missing, "the objects of kind "+english.List(kinds, len(kinds)))
	}
	for _, name := range unreadConfigMaps {
		if c.runsAgentOf(kube.ConfiguredBy(name)) {
			missing = append(missing, "the ConfigMap kube-system/"+name)
		}
	}
	if len(missing) > 0 {
		c.warn("going on without %s; the roles in docs/rbac/read.yaml allow reading them", english.List(missing, len(missing)))
	}
}

// hasUseFor goes by signs, as a server forbids listing a kind whether it has that kind or not.
func (c *collection) hasUseFor(kind kube.Kind) bool {
	switch {
	case kind.IsOfGatewayAPI():
		servesGateway := func(pod *corev1.Pod) bool { return platform.IsOfAGateway(pod.Labels) }
		return len(c.earlier.Gateways)+len(c.earlier.Routes) > 0 || slices.ContainsFunc(c.earlier.Pods, servesGateway)
	case slices.Contains(objects.RegistrationKinds, kind.Name):
		return false // a check that needs them says that they were not seen
	}
	return len(c.earlier.Ingresses) > 0
}

func (c *collection) runsAgentOf(component *platform.Component) bool {
	return component != nil && slices.ContainsFunc(c.earlier.Pods, func(pod *corev1.Pod) bool { return component.IsAgent(pod.Name) })
}
