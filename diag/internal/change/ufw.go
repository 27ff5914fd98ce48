package change

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file simulates ufw.

var errUFW = errors.New(`ufw: only "[route] [prepend] allow [in|out] PORT[/PROTOCOL]" and ` +
	`"… allow [proto PROTOCOL] [from ADDRESS] [to ADDRESS [port PORT]]" can be simulated`)

// EveryPort as a source port means nothing to the kernel. It keeps ufw from
// skipping an allow as a repeat of a deny that has the same addresses and port.
const EveryPort = "1:65535"

// ufw adds the rule that ufw would to its user chains.
func ufw(h *rules.Host, args []string) (*rules.Host, error) {
	// take removes the next argument if it is this word.
	take := func(word string) bool {
		found := len(args) > 0 && args[0] == word
		if found {
			args = args[1:]
		}
		return found
	}
	direction := "input"
	if take("route") {
		direction = "forward"
	}
	position := atEnd
	if take("prepend") {
		position = atStart
	}
	if !take("allow") {
		return nil, errUFW
	}
	take("in")
	if take("out") {
		direction = "output"
	}
	allowed, err := parseUFWRule(args)
	if err != nil {
		return nil, err
	}
	chains := []string{"ufw-user-" + direction, "ufw6-user-" + direction}
	for _, traffic := range allowed {
		if !slices.Contains(args, EveryPort) && deniesExactly(h, chains, traffic) {
			return nil, errors.New("ufw: the node has a deny or reject of this very traffic, which ufw would replace or keep; " +
				"that cannot be simulated")
		}
		changed, added, err := addToChains(h, traffic, "accept", position, chains...)
		if err != nil {
			return nil, err
		}
		if !added {
			return nil, errors.New("ufw: the node has no ufw rules")
		}
		h = changed
	}
	return h, nil
}

// deniesExactly reports whether one of the chains has a rule that stops exactly this
// traffic. It has, if iptables could delete such a rule.
func deniesExactly(h *rules.Host, chains []string, t Traffic) bool {
	for _, chain := range h.Chains(func(p packet.Place) bool { return slices.Contains(chains, p.Chain) }) {
		at := chain.Policy.Place
		for _, target := range []string{"-j DROP", "-j REJECT", "-j REJECT --reject-with tcp-reset"} {
			deleteRule := slices.Concat(iptablesFor(at), []string{"-D", at.Chain}, t.IPTables(), strings.Fields(target))
			_, err := h.Apply(deleteRule)
			if err == nil {
				return true
			}
		}
	}
	return false
}

// ufwRule is what follows "allow", with its ports and protocol still as text.
type ufwRule struct {
	src, dst        netip.Prefix
	ports, protocol string
}

// parseUFWRule reads ufw's short syntax, PORT[/PROTOCOL], or its long one, which is pairs of a keyword and a value.
func parseUFWRule(args []string) ([]Traffic, error) {
	var rule ufwRule
	if len(args) == 1 {
		rule.ports, rule.protocol, _ = strings.Cut(args[0], "/")
		return rule.traffic()
	}
	if len(args) == 0 || len(args)%2 != 0 {
		return nil, errUFW
	}
	var previous string
	for pair := range slices.Chunk(args, 2) {
		keyword, value := pair[0], pair[1]
		var err error
		switch {
		case keyword == "proto":
			rule.protocol = value
		case keyword == "from":
			rule.src, err = parseUFWNetwork(value)
		case keyword == "to":
			rule.dst, err = parseUFWNetwork(value)
		case keyword == "port" && previous == "to":
			rule.ports = value
		case keyword == "port" && previous == "from" && value == EveryPort:
		case keyword == "comment":
		default:
			return nil, errUFW
		}
		if err != nil {
			return nil, fmt.Errorf("ufw: %w", err)
		}
		previous = keyword
	}
	return rule.traffic()
}

// parseUFWNetwork reads a network, an address, or "any".
func parseUFWNetwork(text string) (netip.Prefix, error) {
	if text == "any" {
		return netip.Prefix{}, nil
	}
	return parseNetwork(text)
}

// traffic returns what the rule allows. A port without a protocol is both TCP and UDP.
func (r ufwRule) traffic() (all []Traffic, err error) {
	t := Traffic{Src: r.src, Dst: r.dst}
	if r.ports == "" {
		if err := t.setProtocol(r.protocol); err != nil {
			return nil, errUFW
		}
		return []Traffic{t}, nil
	}
	for _, protocol := range strings.Fields(cmp.Or(r.protocol, "tcp udp")) {
		if err := t.setPorts(r.ports, protocol); err != nil {
			return nil, fmt.Errorf("ufw: %w", err)
		}
		all = append(all, t)
	}
	return all, nil
}
