package iptables

import "slices"

// narrowestScreen is the least width at which a terminal or pager chops lines.
const narrowestScreen = 72

// widestRules finds the rules that were chopped at the edge of a screen. What
// is left of one may still read well, with a shorter port or without its target.
type widestRules struct {
	width int
	rules []placedRule
}

type placedRule struct {
	*rule
	width   int
	section *section
	// index is its place in the section's rules.
	index int
}

// note takes the rule that was last added to a section, and the width of its line.
func (w *widestRules) note(parsed *rule, s *section, width int) {
	// A line that was chopped after a space has lost that too.
	if width < narrowestScreen || width < w.width-1 {
		return
	}
	if width > w.width {
		w.width = width
		w.rules = slices.DeleteFunc(w.rules, func(r placedRule) bool { return r.width < width-1 })
	}
	w.rules = append(w.rules, placedRule{parsed, width, s, len(s.rules) - 1})
}

// areChopped reports whether several rules end at one column, and some of them end too early.
func (w *widestRules) areChopped() bool {
	unreadable, noTarget := 0, 0
	for _, r := range w.rules {
		switch {
		case r.problem != "":
			unreadable++
		case r.noTarget:
			noTarget++
		}
	}
	// Rules that only count packets have no target, and often are alike in length.
	someLostTheirTarget := noTarget > 0 && noTarget < len(w.rules)
	someEndEarly := unreadable > 0 || someLostTheirTarget
	return len(w.rules) > 1 && someEndEarly
}

// doubtChoppedRules makes the widest rules unreadable, if they were chopped.
func (r *saveReading) doubtChoppedRules() {
	if !r.widest.areChopped() {
		return
	}
	for _, chopped := range r.widest.rules {
		listed := &chopped.section.rules[chopped.index]
		if !listed.Opaque() {
			r.Opaque++
		}
		listed.Rule = &unreadable(listed.Text, "its line seems chopped").Rule
	}
	first := r.widest.rules[0]
	r.problem(first.section.rules[first.index].Line, "%d lines seem chopped at column %d; save the output to a file instead of copying it",
		len(r.widest.rules), r.widest.width)
}
