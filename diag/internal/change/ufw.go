package change

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var errUFW = errors.New("ufw: only \"[route] [prepend] allow [in|out] PORT[/PROTOCOL]\" and " +
	"\"… allow [proto PROTOCOL] [from ADDRESS] [to ADDRESS [port PORT]]\" can be simulated")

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
		var found int
		if h, found, err = addTo(h, t, "accept", first, "ufw-user-"+chain, "ufw6-user-"+chain); err != nil {
			return nil, err
		} else if found == 0 {
			return nil, errors.New("ufw: the node has no ufw rules")
		}
	}
	return h, nil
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
