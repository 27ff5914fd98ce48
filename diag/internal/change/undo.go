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

// This file writes the commands that take something away and put it back. They copy
// text from a dump into a command that runs as root, so they check that text first.

// Delete returns the command that deletes an iptables rule, and its undo. The
// rule is named by its text, because numbers shift.
func Delete(rule packet.Step) (run, undo string, err error) {
	at := rule.Place
	words, err := rules.RuleArguments(rule.Text)
	isSavedRule := err == nil && len(words) >= 3 && words[0] == "-A" && words[1] == at.Chain
	if !isSavedRule || !safeName.MatchString(at.Chain) || !safeName.MatchString(at.Table) || !isOnlyARule(words[2:]) {
		return "", "", fmt.Errorf("%q is no line of iptables-save", rule.Text)
	}
	spec := words[2:]
	run, err = Line(slices.Concat(iptablesFor(at), []string{"-D", at.Chain}, spec)...)
	if err != nil {
		return "", "", err
	}
	undo, err = Line(slices.Concat(iptablesFor(at), []string{"-I", at.Chain, strconv.Itoa(at.Position)}, spec)...)
	return run, undo, err
}

var (
	// unsafeOptions make iptables use another table, or load a program or library.
	unsafeOptions = []string{"--modprobe", "--table", "--match", "--jump"}
	// extensionOptions take a name that iptables may turn into a library's path.
	extensionOptions = []string{"-m", "-j", "-g", "-p"}
)

// savedShortOptions are the letters of the short options that iptables-save writes.
const savedShortOptions = "sdpiofmjg"

// isOnlyARule reports whether iptables can take none of the words for a rule's
// number, for another table, or for a program or library to load. Values are
// checked too, since only iptables knows which words are values.
func isOnlyARule(words []string) bool {
	for i, word := range words {
		switch {
		case strings.HasPrefix(word, "--"):
			// iptables takes any prefix of an option's name.
			abbreviates := func(option string) bool { return strings.HasPrefix(option, word) }
			if strings.Contains(word, "=") || slices.ContainsFunc(unsafeOptions, abbreviates) {
				return false
			}
		case strings.HasPrefix(word, "-"):
			if len(word) != 2 || !strings.ContainsAny(word[1:], savedShortOptions) {
				return false
			}
		case i == 0:
			if word != "!" { // it could be a rule's number
				return false
			}
		case slices.Contains(extensionOptions, words[i-1]) && strings.Contains(word, "/"):
			return false
		}
	}
	return true
}

// reinsertion matches the undo that Delete writes, and captures the rule's number.
var reinsertion = regexp.MustCompile(`^ip6?tables\S* (?:-t \S+ )?-I \S+ (\d+) `)

// Order sorts a fix's commands by node. Deletions go first and from the last
// rule up, so that the undos, run backwards, put each rule back at its number.
func Order(commands []report.Command) {
	slices.SortStableFunc(commands, func(a, b report.Command) int {
		return cmp.Or(strings.Compare(a.Node, b.Node), deletedPosition(b)-deletedPosition(a))
	})
}

// deletedPosition returns the number of the rule that a command deletes, or 0 if it deletes none.
func deletedPosition(command report.Command) int {
	match := reinsertion.FindStringSubmatch(command.Undo)
	if match == nil {
		return 0
	}
	position, _ := strconv.Atoi(match[1])
	return position
}

// RestoreRoute returns the undo of "ip route replace" for a network, or "" if
// the route that it would replace cannot be written again.
func RestoreRoute(h *rules.Host, network netip.Prefix) string {
	defaultMetric := 0
	if network.Addr().Is6() {
		defaultMetric = 1024
	}
	args := []string{"ip", "route", "del", network.String()}
	for _, old := range h.Routes() {
		// A route of another metric stays beside the new one.
		if old.Dst != network || old.Table != "main" || old.Metric != defaultMetric {
			continue
		}
		args = replaceRouteCommand(old)
		if args == nil {
			return ""
		}
	}
	undo, _ := Line(args...)
	return undo
}

// replaceRouteCommand returns the command that sets a route, or nil if the model does not hold all of it.
func replaceRouteCommand(route rules.Route) []string {
	words := strings.Fields(route.Text)
	if len(words) > 0 && slices.Contains([]string{"blackhole", "unreachable", "prohibit", "throw"}, words[0]) {
		return []string{"ip", "route", "replace", words[0], route.Dst.String()}
	}
	if len(route.Hops) != 1 || route.Unsupported != "" {
		return nil
	}
	hop := route.Hops[0]
	args := []string{"ip", "route", "replace", route.Dst.String()}
	args = appendIf(args, hop.Gateway.IsValid(), "via", hop.Gateway.String())
	args = append(args, "dev", hop.Link)
	args = appendIf(args, slices.Contains(words, "onlink"), "onlink")
	args = appendIf(args, route.Src.IsValid(), "src", route.Src.String())
	return appendIf(args, route.MTU > 0, "mtu", strconv.Itoa(route.MTU))
}
