package rulegen

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
)

// This file has what firewalld's and ufw's summaries have in common. A summary
// tells what happens to connections to the node itself. What the firewall does
// with forwarded packets depends on more than it shows.

var (
	plainName = regexp.MustCompile(`^[A-Za-z0-9_][-A-Za-z0-9_.]*$`)
	portSpec  = regexp.MustCompile(`^(\d+(?:[-:]\d+)?(?:,\d+(?::\d+)?)*)(?:/(tcp|udp|sctp))?$`)
)

// unreadable stands for an entry that may accept anything. No chain has this
// name, so a connection that gets here is undecided.
const unreadable = "goto entry-that-the-summary-does-not-spell-out\n"

// toPorts puts a match for ports, written as in "80,443/tcp", before the rest of a rule.
func toPorts(spec, rest string) string {
	found := portSpec.FindStringSubmatch(spec)
	if found == nil {
		return unreadable
	}
	ports, protocol := strings.ReplaceAll(found[1], ":", "-"), cmp.Or(found[2], "th")
	return fmt.Sprintf("%s dport { %s } %s", protocol, ports, rest)
}

// fromSource puts a match for a source address or network before the rest of a rule.
func fromSource(source, rest string) string {
	if addr, err := netip.ParseAddr(source); err == nil {
		source = netip.PrefixFrom(addr, addr.BitLen()).String()
	}
	network, err := netip.ParsePrefix(source)
	if err != nil {
		return unreadable
	}
	return fmt.Sprintf("%s saddr %s %s", ipKeyword(network.Addr().Is6()), network.Masked(), rest)
}
