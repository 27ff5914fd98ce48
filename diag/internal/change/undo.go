package change

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file writes the commands that take something away and put it back. They
// repeat what a dump says, so they must not say more than a rule or a route can.

// Delete returns the command that deletes an iptables rule, and its undo. The
// rule is named by its text, because numbers shift.
func Delete(rule packet.Step) (run, undo string, err error) {
	words, err := rules.RuleArguments(rule.Text)
	if err != nil || len(words) < 3 || words[0] != "-A" || words[1] != rule.Place.Chain ||
		!safeName.MatchString(words[1]) || !safeName.MatchString(rule.Place.Table) || !isOnlyARule(words[2:]) {
		return "", "", fmt.Errorf("%q is no line of iptables-save", rule.Text)
	}
	if run, err = Line(slices.Concat(iptablesIn(rule.Place), []string{"-D"}, words[1:])...); err != nil {
		return "", "", err
	}
	undo, err = Line(slices.Concat(iptablesIn(rule.Place), []string{"-I", words[1], strconv.Itoa(rule.Place.Position)}, words[2:])...)
	return run, undo, err
}

// isOnlyARule reports whether iptables can take none of the words for a rule's
// number, for another table, or for a program or library to load. Values are
// held to that too, since only iptables knows which words are values.
func isOnlyARule(words []string) bool {
	for i, word := range words {
		name, _, _ := strings.Cut(word, "=")
		switch {
		case strings.HasPrefix(word, "--"):
			// iptables takes any start of an option's name.
			abbreviated := func(option string) bool { return strings.HasPrefix(option, name) }
			if slices.ContainsFunc([]string{"--modprobe", "--table", "--match", "--jump"}, abbreviated) || name != word {
				return false
			}
		case strings.HasPrefix(word, "-"):
			if len(word) != 2 || !strings.ContainsAny(word[1:], "sdpiofmjg") {
				return false
			}
		case i == 0:
			if word != "!" {
				return false
			}
		case slices.Contains([]string{"-m", "-j", "-g", "-p"}, words[i-1]) && strings.Contains(word, "/"):
			return false
		}
	}
	return true
}

var reinsertion = regexp.MustCompile(`^ip6?tables\S* (?:-t \S+ )?-I \S+ (\d+) `)

// Order sorts a fix's commands by node. Deletions go first and from the last
// rule up, so that the undos, run backwards, put each rule back at its number.
func Order(commands []report.Command) {
	position := func(c report.Command) (n int) {
		if found := reinsertion.FindStringSubmatch(c.Undo); found != nil {
			n, _ = strconv.Atoi(found[1])
		}
		return n
	}
	slices.SortStableFunc(commands, func(a, b report.Command) int {
		return cmp.Or(strings.Compare(a.Node, b.Node), position(b)-position(a))
	})
}

// RestoreRoute returns the undo of "ip route replace" for a network, or "" if
// the route that it would replace cannot be written again.
func RestoreRoute(h *rules.Host, network netip.Prefix) string {
	args := []string{"ip", "route", "del", network.String()}
	for _, old := range h.Routes() {
		// A route of another metric stays beside the new one.
		if old.Dst != network || old.Table != "main" || old.Metric != map[bool]int{true: 1024}[network.Addr().Is6()] {
			continue
		}
		words := strings.Fields(old.Text)
		switch {
		case len(words) > 0 && slices.Contains([]string{"blackhole", "unreachable", "prohibit", "throw"}, words[0]):
			args = []string{"ip", "route", "replace", words[0], network.String()}
		case len(old.Hops) == 1 && old.Unsupported == "":
			hop := old.Hops[0]
			args = option([]string{"ip", "route", "replace", network.String()}, hop.Gateway.IsValid(), "via", hop.Gateway.String())
			args = option(append(args, "dev", hop.Link), slices.Contains(words, "onlink"), "onlink")
			args = option(args, old.Src.IsValid(), "src", old.Src.String())
			args = option(args, old.MTU > 0, "mtu", strconv.Itoa(old.MTU))
		default:
			return ""
		}
	}
	undo, _ := Line(args...)
	return undo
}
