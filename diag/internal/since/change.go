package since

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// subject is the kind of thing that changed. Where no finding says otherwise, changes are listed in this order.
type subject int

const (
	firewalld subject = iota
	ufw
	proxyRules
	hostPortRules
	otherRules
	settings
	network
	serviceSpec
	endpoints
	policies
	membership
	bootConfiguration
)

// In the words of a change, these stand for its nodes and its Services. No input can spell them.
const (
	theNodes    = "\x00nodes\x00"
	theServices = "\x00services\x00"
)

// change is one difference. Those with the same words are one change.
type change struct {
	subject         subject
	words           string
	nodes, services []string
	// namespace is set if the change can affect any Service there.
	namespace string
	evidence  []report.Evidence
	// mayBeIdle says that the change may make no difference, and counts only if it is the best explanation of a finding.
	mayBeIdle bool
}

// merge joins the changes that have the same words.
func merge(changes []*change) (merged []*change) {
	byWords := map[string]*change{}
	for _, c := range changes {
		first := byWords[c.words]
		if first == nil {
			byWords[c.words] = c
			merged = append(merged, c)
			continue
		}
		first.nodes = append(first.nodes, c.nodes...)
		first.services = append(first.services, c.services...)
		first.evidence = append(first.evidence, c.evidence...)
	}
	for _, c := range merged {
		c.nodes = sortedSet(c.nodes)
		c.services = sortedSet(c.services)
	}
	return merged
}

func (c *change) report() report.Change {
	names := strings.NewReplacer(theNodes, analysis.List(c.nodes), theServices, analysis.List(c.services))
	quotes := []report.Evidence{}
	for _, e := range c.evidence {
		if e.Text != "" && len(quotes) < analysis.MaxEvidence && !slices.Contains(quotes, e) {
			quotes = append(quotes, e)
		}
	}
	return report.Change{Summary: names.Replace(c.words), Nodes: c.nodes, Services: c.services, Evidence: quotes}
}

// quote quotes a line of the newer input.
func quote(at packet.Source, text string) report.Evidence {
	return report.Evidence{File: at.File, Line: at.Line, Text: text}
}

// paraphrase points at a file of the newer input. It gives no line, because that would promise an exact quote.
func paraphrase(at packet.Source, text string) report.Evidence {
	return report.Evidence{File: at.File, Text: text}
}

// older marks evidence as being from the older input.
func older(e report.Evidence) report.Evidence {
	e.Older = true
	return e
}

// sortedSet never returns nil.
func sortedSet(items []string) []string {
	set := append([]string{}, items...)
	slices.Sort(set)
	return slices.Compact(set)
}

// without returns the items that others lacks.
func without(items, others []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return slices.Contains(others, item) })
}

// keysOfBoth returns the keys that either map has, sorted.
func keysOfBoth[V any](a, b map[string]V) []string {
	return sortedSet(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))
}

// field is one property of an object, as it was and as it is.
type field struct{ name, before, now string }

// differing gives "targetPort 8080 → 80" for each field that differs.
func differing(fields ...field) (phrases []string) {
	for _, f := range fields {
		if f.before != f.now {
			phrases = append(phrases, fmt.Sprintf("%s %s → %s", f.name, cmp.Or(f.before, "none"), cmp.Or(f.now, "none")))
		}
	}
	return phrases
}

// joined gives a field's value for a list whose order does not matter.
func joined[T any](items []T) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	return strings.Join(sortedSet(texts), ",")
}
