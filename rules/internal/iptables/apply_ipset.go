package iptables

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

// ApplyIPSet returns the set as it would be after "ipset add" or "ipset del",
// and leaves set as it is.
func ApplyIPSet(set *ruleset.IPSet, verb, member string) (*ruleset.IPSet, error) {
	words, err := appendWords(nil, member)
	switch {
	case verb != "add" && verb != "del":
		return nil, fmt.Errorf("ipset %.40s is not supported; add and del are", verb)
	case set.Unsupported != "":
		return nil, fmt.Errorf("ipset type %s is not modelled", set.Unsupported)
	case err != nil || len(words) == 0:
		return nil, fmt.Errorf("%.60q is not a member", member)
	}
	edited, changed := *set, false
	if len(set.Dimensions) == 0 {
		edited.Members, changed = toggle(set.Members, words[0], verb == "add", func(name string) bool { return name == words[0] })
	} else {
		e, err := parseElement(set, words, "")
		if err != nil {
			return nil, err
		}
		edited.Set = &ruleset.Set{Incomplete: set.Set.Incomplete}
		isSame := func(old ruleset.Element) bool { return slices.Equal(old.Key, e.Key) }
		edited.Set.Elements, changed = toggle(set.Set.Elements, e, verb == "add", isSame)
		narrowestFirst(edited.Set.Elements)
	}
	if !changed && verb == "del" {
		return nil, fmt.Errorf("set %s has no member %.60q", set.Name, words[0])
	}
	return &edited, nil
}

// toggle copies a list with or without an element, and reports whether it had the like.
func toggle[E any](list []E, e E, add bool, same func(E) bool) (edited []E, had bool) {
	edited = slices.DeleteFunc(slices.Clone(list), same)
	if had = len(edited) < len(list); add {
		edited = append(edited, e)
	}
	return edited, had
}
