package snapshot

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file reads what only a bundle has: its manifest, the objects from before
// the nodes were read, and a node's list of its pods' sockets.

func (c *content) readManifest(text string) {
	manifest, err := bundle.ParseManifest([]byte(text))
	switch {
	case errors.Is(err, bundle.ErrNewer):
		c.refusal = fmt.Errorf("%s: %w", c.name, err)
	case err != nil:
		c.fail(err.Error())
	case manifest == nil:
		c.skipped = true
	default:
		c.manifest = manifest
		c.addGaps(manifest)
	}
}

// helperKinds only help to explain a finding, so that the lack of one is no Problem.
var helperKinds = []string{"Namespace", "Deployment", "StatefulSet"}

// addGaps reports what a manifest says that its bundle lacks.
func (c *content) addGaps(manifest *bundle.Manifest) {
	gap := func(cause string) { c.problems = append(c.problems, packet.Problem{Source: c.at(0), Cause: cause}) }
	if manifest.Partial != "" {
		gap("the collection is partial: " + manifest.Partial)
	}
	for _, kind := range manifest.Kinds {
		switch {
		case kind.Error == "":
		case slices.Contains(helperKinds, kind.Kind):
			c.notes = append(c.notes, kind.Gap())
		default:
			gap(kind.Gap())
		}
	}
}

// addManifests takes the time of the earliest collection.
func (s *Snapshot) addManifests(contents []*content) {
	for _, c := range contents {
		if c.manifest == nil {
			continue
		}
		s.FromBundle = true
		started := c.manifest.Started
		if started.IsZero() {
			continue
		}
		if s.Collected.IsZero() || started.Before(s.Collected) {
			s.Collected = started
		}
	}
}

// markSilentNodes finds the nodes that did not answer the collector, by the manifest or else by their errors.txt.
func (s *Snapshot) markSilentNodes(contents []*content) {
	errorOf := map[string]string{}
	for _, c := range contents {
		if c.manifest == nil {
			continue
		}
		for _, node := range c.manifest.Nodes {
			errorOf[node.Name] = node.Error
		}
	}
	for _, node := range s.Nodes {
		for _, why := range []string{node.Failed[nftSaveFile], errorOf[node.Name]} {
			if strings.Contains(why, bundle.NoAnswer) {
				node.NoAnswer = why
			}
		}
	}
}

// mergeObjects merges the objects of all files. Where a manifest says which
// kinds were listed whole, that is not guessed.
func mergeObjects(contents []*content) Objects {
	manifests := map[snapshotFolder]*bundle.Manifest{}
	for _, c := range contents {
		if c.manifest != nil && len(c.manifest.Kinds) > 0 {
			manifests[snapshotFolder{c.input, c.place.folder}] = c.manifest
		}
	}
	var current, earlier []*objects.Batch
	for _, c := range contents {
		manifest := manifests[snapshotFolder{c.input, c.place.folder}]
		for _, p := range c.parts {
			if p.objects == nil {
				continue
			}
			if c.place.base == bundle.EarlierFile && c.place.found {
				earlier = append(earlier, p.objects)
				continue
			}
			if c.place.base == bundle.ObjectsFile && manifest != nil && len(p.objects.Problems) == 0 {
				p.objects.Lists(wholeKinds(manifest))
			}
			current = append(current, p.objects)
		}
	}
	set := objects.Merge(current)
	if len(earlier) > 0 {
		set.MarkChanges(objects.Merge(earlier))
	}
	return set
}

// wholeKinds gives, by kind, the one namespace that was listed whole, or "" for all.
func wholeKinds(manifest *bundle.Manifest) map[string]string {
	whole := map[string]string{}
	for _, kind := range manifest.Kinds {
		if kind.Error == "" || kind.Namespace != "" {
			whole[kind.Kind] = kind.Namespace
		}
	}
	return whole
}

// podHeading is the line of a process's cgroup, which has its pod's UID.
var podHeading = regexp.MustCompile(`(?m)^/proc/\d+/cgroup:pod(\S+)\n`)

func (c *content) readPodSockets(text string) {
	c.podSockets = map[string][]rules.Socket{}
	headings := podHeading.FindAllStringSubmatchIndex(text, -1)
	line := 1
	for i, h := range headings {
		end := len(text)
		if i+1 < len(headings) {
			end = headings[i+1][0]
		}
		dump, err := c.reader.Read(rules.Listing{Source: c.at(line + 1), Text: text[h[1]:end]})
		// A process that ended meanwhile shows nothing, so its pod's sockets are unknown.
		if err == nil {
			c.problems = append(c.problems, dump.Problems...)
			if sockets, whole := dump.Sockets(); whole {
				uid := strings.ReplaceAll(text[h[2]:h[3]], "_", "-") // systemd's cgroups have no dashes
				c.podSockets[uid] = sockets
			}
		}
		line += strings.Count(text[h[0]:end], "\n")
	}
}

func (s *Snapshot) addPodSockets(contents []*content) {
	byUID := map[string][]rules.Socket{}
	for _, c := range contents {
		for uid, sockets := range c.podSockets {
			byUID[uid] = sockets
		}
	}
	for _, pod := range s.Objects.Pods {
		// Under gVisor or in a virtual machine, a pod's sockets are not the kernel's.
		hasOwnSockets := !pod.Spec.HostNetwork && pod.Spec.RuntimeClassName == nil
		if sockets, shown := byUID[string(pod.UID)]; shown && hasOwnSockets {
			s.PodSockets[pod.Namespace+"/"+pod.Name] = sockets
		}
	}
}
