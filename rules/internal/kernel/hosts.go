package kernel

import (
	"net/netip"
	"strings"
)

// HostAddr reads an address, or the name that a tool prints for it without -n.
// A name is found in hosts as it is, or else by its first label, if only one address has that.
func HostAddr(text string, hosts map[string]netip.Addr) (addr netip.Addr, found bool) {
	addr, err := netip.ParseAddr(text)
	if err == nil {
		return addr, true
	}
	if text == "localhost" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	addr, found = hosts[text]
	if found {
		return addr, true
	}
	for name, candidate := range hosts {
		// Two names with different domains are different hosts.
		if !strings.EqualFold(firstLabel(name), text) && !strings.EqualFold(name, firstLabel(text)) {
			continue
		}
		if found && candidate != addr {
			return netip.Addr{}, false
		}
		addr, found = candidate, true
	}
	return addr, found
}

func firstLabel(name string) string {
	label, _, _ := strings.Cut(name, ".")
	return label
}
