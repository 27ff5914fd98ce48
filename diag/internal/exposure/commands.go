package exposure

import (
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file writes the commands that close a port. Their rule comes after conntrack,
// so that it spares replies, and before any DNAT, which would hide the port from it.

// block drops new connections to a port, in one IP family.
type block struct {
	port
	backend packet.Backend
	ipv6    bool
	// to are the addresses dialled. With none, it is every address of the node.
	to []netip.Prefix
	// Either only is the sources to drop, or except is those to let pass.
	only, except []netip.Prefix
}

// lines returns the commands that add the block, and those that take it away.
func (b *block) lines() (run, undo []string, err error) {
	adding, removing := b.commands()
	run, err = shellLines(adding)
	if err != nil {
		return nil, nil, err
	}
	undo, err = shellLines(removing)
	return run, undo, err
}

func shellLines(commands [][]string) (lines []string, err error) {
	for _, args := range commands {
		line, err := change.Line(args...)
		if err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
	return lines, nil
}

// name names the block's chain. Load balancers share port numbers, so their addresses count too.
func (b *block) name() string {
	name := fmt.Sprintf("close-%s-%d", b.protocol, b.number)
	if len(b.to) > 0 {
		name += fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(joinNetworks(b.to))))
	}
	return name
}

func (b *block) commands() (run, undo [][]string) {
	at := packet.Place{Backend: b.backend, Family: packet.IPv4}
	if b.ipv6 {
		at.Family = packet.IPv6
	}
	command := func(parts ...[]string) []string {
		return append([]string{sim.Tool(at), "-t", "mangle"}, slices.Concat(parts...)...)
	}
	chain := b.name()
	add, drop := []string{"-A", chain}, []string{"-j", "DROP"}

	run = append(run, command([]string{"-N", chain}))
	for _, source := range sourceMatches(b.except) {
		run = append(run, command(add, source, []string{"-j", "RETURN"}))
	}
	for _, source := range sourceMatches(b.only) {
		run = append(run, command(add, source, drop))
	}
	if len(b.only) == 0 {
		run = append(run, command(add, drop))
	}
	// The chain is whole before anything jumps to it, so that no admitted client is cut off meanwhile.
	for _, destination := range b.destinationMatches() {
		jump := slices.Concat(
			[]string{"PREROUTING", "-p", b.protocol.String(), "--dport", fmt.Sprint(b.number)}, destination,
			[]string{"-m", "conntrack", "--ctstate", "NEW", "-j", chain})
		run = append(run, command([]string{"-I"}, jump))
		undo = append(undo, command([]string{"-D"}, jump))
	}
	return run, append(undo, command([]string{"-F", chain}), command([]string{"-X", chain}))
}

func (b *block) destinationMatches() (matches [][]string) {
	if len(b.to) == 0 {
		// What the node sends to localhost passes PREROUTING too.
		return [][]string{{"!", "-i", "lo", "-m", "addrtype", "--dst-type", "LOCAL"}}
	}
	for _, network := range b.to {
		matches = append(matches, []string{"-d", networkText(network)})
	}
	return matches
}

// sourceMatches has a match for each of some sorted networks, and one for a run of single addresses, as nodes' often are.
func sourceMatches(networks []netip.Prefix) (matches [][]string) {
	for i := 0; i < len(networks); i++ {
		first := networks[i]
		for first.IsSingleIP() && i+1 < len(networks) && networks[i+1] == single(networks[i].Addr().Next()) {
			i++
		}
		if last := networks[i]; last == first {
			matches = append(matches, []string{"-s", networkText(first)})
		} else {
			matches = append(matches, []string{"-m", "iprange", "--src-range", networkText(first) + "-" + networkText(last)})
		}
	}
	return matches
}

// networkText writes a single address without its prefix length.
func networkText(network netip.Prefix) string {
	if network.IsSingleIP() {
		return network.Addr().String()
	}
	return network.String()
}

func joinNetworks(networks []netip.Prefix) string {
	texts := make([]string, len(networks))
	for i, network := range networks {
		texts[i] = networkText(network)
	}
	return strings.Join(texts, ", ")
}
