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
		c.fail(0, err.Error())
	case manifest == nil:
		c.skipped = true
	default:
		c.manifest = manifest
		gap := func(cause string) { c.problems = append(c.problems, packet.Problem{Source: c.at(0), Cause: cause}) }
		if manifest.Partial != "" {
			gap("the collection is partial: " + manifest.Partial)
		}
		for _, kind := range manifest.Kinds {
			switch {
			case kind.Error == "":
			case slices.Contains([]string{"Namespace", "Deployment", "StatefulSet"}, kind.Kind): // they only help to explain
				c.notes = append(c.notes, kind.Gap())
			default:
				gap(kind.Gap())
			}
		}
	}
}

// mergeObjects merges the objects of all files. Where a manifest says which
// kinds were listed whole, that is not guessed.
func mergeObjects(contents []*content) Objects {
	manifests := map[string]*bundle.Manifest{}
	folder := func(c *content) string { return fmt.Sprint(c.input, c.place.folder) }
	for _, c := range contents {
		if c.manifest != nil && len(c.manifest.Kinds) > 0 {
			manifests[folder(c)] = c.manifest
		}
	}
	var current, earlier []*objects.Batch
	for _, c := range contents {
		for _, p := range c.parts {
			switch manifest := manifests[folder(c)]; {
			case p.objects == nil:
				continue
			case c.place.base == bundle.EarlierFile && c.place.found:
				earlier = append(earlier, p.objects)
				continue
			case c.place.base == bundle.ObjectsFile && manifest != nil && len(p.objects.Problems) == 0:
				whole := map[string]string{}
				for _, kind := range manifest.Kinds {
					if kind.Error == "" || kind.Namespace != "" {
						whole[kind.Kind] = kind.Namespace
					}
				}
				p.objects.Lists(whole)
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

// podHeading is the line of a process's cgroup, which has its pod's UID.
var podHeading = regexp.MustCompile(`(?m)^/proc/\d+/cgroup:pod(\S+)\n`)

func (c *content) readPodSockets(text string) {
	c.podSockets = map[string][]rules.Socket{}
	headings, line := podHeading.FindAllStringSubmatchIndex(text, -1), 1
	for i, h := range headings {
		end := len(text)
		if i+1 < len(headings) {
			end = headings[i+1][0]
		}
		// A process that ended meanwhile shows nothing, so its pod's sockets are unknown.
		if dump, err := c.reader.Read(rules.Listing{Source: c.at(line + 1), Text: text[h[1]:end]}); err == nil {
			c.problems = append(c.problems, dump.Problems...)
			if sockets, whole := dump.Sockets(); whole {
				c.podSockets[strings.ReplaceAll(text[h[2]:h[3]], "_", "-")] = sockets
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
		if sockets, shown := byUID[string(pod.UID)]; shown && !pod.Spec.HostNetwork && pod.Spec.RuntimeClassName == nil {
			s.PodSockets[pod.Namespace+"/"+pod.Name] = sockets
		}
	}
}
