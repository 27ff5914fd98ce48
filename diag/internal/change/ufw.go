package change

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var errUFW = errors.New("ufw: only \"[route] [prepend] allow [in|out] PORT[/PROTOCOL]\" and " +
	"\"… allow [proto PROTOCOL] [from ADDRESS] [to ADDRESS [port PORT]]\" can be simulated")

// EveryPort as a source port means nothing to the kernel. It keeps ufw from
// skipping an allow as a repeat of a deny that has the same addresses and port.
const EveryPort = "1:65535"

// ufw adds the rule that ufw would to its user chains.
func ufw(h *rules.Host, args []string) (*rules.Host, error) {
	skip := func(word string) bool {
		found := len(args) > 0 && args[0] == word
		if found {
			args = args[1:]
		}
		return found
	}
	chain := "input"
	if skip("route") {
		chain = "forward"
	}
	first := skip("prepend")
	if !skip("allow") {
		return nil, errUFW
	}
	if skip("in"); skip("out") {
		chain = "output"
	}
	traffic, err := ufwTraffic(args)
	if err != nil {
		return nil, err
	}
	for _, t := range traffic {
		if !slices.Contains(args, EveryPort) && denies(h, chain, t) {
			return nil, errors.New("ufw: the node has a deny or reject of this very traffic, which ufw would replace or keep; that cannot be simulated")
		}
		var found int
		if h, found, err = addTo(h, t, "accept", first, "ufw-user-"+chain, "ufw6-user-"+chain); err != nil {
			return nil, err
		} else if found == 0 {
			return nil, errors.New("ufw: the node has no ufw rules")
		}
	}
	return h, nil
}

// denies reports whether a user chain has a rule that stops exactly this traffic.
func denies(h *rules.Host, chain string, t Traffic) bool {
	for _, c := range h.Chains(func(p packet.Place) bool { return p.Chain == "ufw-user-"+chain || p.Chain == "ufw6-user-"+chain }) {
		at := c.Policy.Place
		for _, target := range []string{"DROP", "REJECT", "REJECT --reject-with tcp-reset"} {
			if _, err := h.Apply(slices.Concat(iptablesIn(at), []string{"-D", at.Chain}, t.IPTables(), strings.Fields("-j "+target))); err == nil {
				return true
			}
		}
	}
	return false
}

// ufwTraffic reads either syntax. A port without a protocol is TCP and UDP.
func ufwTraffic(args []string) (traffic []Traffic, err error) {
	var t Traffic
	var ports, protocol string
	if len(args) == 1 {
		ports, protocol, _ = strings.Cut(args[0], "/")
	} else if len(args) == 0 || len(args)%2 != 0 {
		return nil, errUFW
	}
	for i := 0; i+1 < len(args) && err == nil; i += 2 {
		switch key, value := args[i], args[i+1]; {
		case key == "proto":
			protocol = value
		case key == "port" && i >= 2 && args[i-2] == "to":
			ports = value
		case key == "port" && i >= 2 && args[i-2] == "from" && value == EveryPort:
		case key == "comment", value == "any" && (key == "from" || key == "to"):
		case key == "from":
			t.Src, err = parseNetwork(value)
		case key == "to":
			t.Dst, err = parseNetwork(value)
		default:
			return nil, errUFW
		}
	}
	if err != nil {
		return nil, fmt.Errorf("ufw: %w", err)
	}
	if ports == "" {
		if t.Protocol, _ = packet.ParseProtocol(protocol); protocol != "" && t.Protocol == 0 {
			return nil, errUFW
		}
		return []Traffic{t}, nil
	}
	for _, name := range strings.Fields(cmp.Or(protocol, "tcp udp")) {
		if err := t.setPorts(ports, name); err != nil {
			return nil, fmt.Errorf("ufw: %w", err)
		}
		traffic = append(traffic, t)
	}
	return traffic, nil
}
