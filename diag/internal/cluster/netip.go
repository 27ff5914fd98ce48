package cluster

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// This file has small helpers for addresses and networks.

// ExternalAddrs has an address of each family that is outside every real cluster.
var ExternalAddrs = [2]netip.Addr{netip.MustParseAddr("198.51.100.10"), netip.MustParseAddr("2001:db8:ffff::10")}

// Family gives the index of an address's family, for arrays such as RuleGaps.
func Family(a netip.Addr) int {
	if a.Is6() {
		return 1
	}
	return 0
}

func sameFamily(addrs []netip.Addr, like netip.Addr) netip.Addr {
	for _, a := range addrs {
		if a.Is4() == like.Is4() {
			return a
		}
	}
	return netip.Addr{}
}

func containing(networks []netip.Prefix, addr netip.Addr) netip.Prefix {
	for _, p := range networks {
		if p.Contains(addr) {
			return p
		}
	}
	return netip.Prefix{}
}

func parseAddrs(texts ...string) (addrs []netip.Addr) {
	for _, text := range texts {
		if a, err := netip.ParseAddr(text); err == nil && !slices.Contains(addrs, a.Unmap()) {
			addrs = append(addrs, a.Unmap())
		}
	}
	return addrs
}

func parsePrefixes(texts ...string) (networks []netip.Prefix) {
	for _, text := range texts {
		if p, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && !slices.Contains(networks, p.Masked()) {
			networks = append(networks, p.Masked())
		}
	}
	return networks
}

func sortedPrefixes[V any](set map[netip.Prefix]V) []netip.Prefix {
	return slices.SortedFunc(maps.Keys(set), func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	})
}

// Covering returns the narrowest network that contains both. a may be zero.
func Covering(a, b netip.Prefix) netip.Prefix {
	if !a.IsValid() {
		return b.Masked()
	}
	for bits := min(a.Bits(), b.Bits()); ; bits-- {
		p := netip.PrefixFrom(a.Addr(), bits).Masked()
		if p.Contains(b.Addr()) || bits <= 0 {
			return p
		}
	}
}
