package iproute

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// words reads iproute2's syntax, which is the same in listings and commands.
// The first error sticks.
type words struct {
	rest []string
	err  error
	// ipv6 is the family of the last address read, or else the one expected.
	ipv6 bool
}

func (w *words) more() bool { return len(w.rest) > 0 && w.err == nil }

func (w *words) failf(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, args...)
	}
}

func (w *words) next() string {
	if len(w.rest) == 0 {
		w.failf("a value is missing at the end")
		return ""
	}
	word := w.rest[0]
	w.rest = w.rest[1:]
	return word
}

// skip drops the next word if it is this one.
func (w *words) skip(word string) bool {
	found := len(w.rest) > 0 && w.rest[0] == word
	if found {
		w.next()
	}
	return found
}

func (w *words) toNumber(text string, bits int) uint32 {
	n, err := strconv.ParseUint(text, 0, bits)
	if err != nil {
		w.failf("%.40q is not a number of %d bits", text, bits)
	}
	return uint32(n)
}

func (w *words) number() int { return int(w.toNumber(w.next(), 32)) }

func (w *words) addr() netip.Addr {
	text := w.next()
	a, err := netip.ParseAddr(text)
	if err != nil || a.Zone() != "" {
		w.failf("%.60q is not an address", text)
	}
	w.ipv6 = a.Is6()
	return a
}

// prefix reads ADDRESS[/BITS]. It is the zero prefix for "default" and "all".
func (w *words) prefix() netip.Prefix {
	if w.skip("default") || w.skip("all") || w.skip("0/0") {
		return netip.Prefix{}
	}
	if len(w.rest) == 0 || !strings.Contains(w.rest[0], "/") {
		a := w.addr()
		return netip.PrefixFrom(a, a.BitLen())
	}
	text := w.next()
	p, err := netip.ParsePrefix(text)
	if err != nil {
		w.failf("%.60q is not a network", text)
	}
	w.ipv6 = p.Addr().Is6()
	return p
}

func (w *words) table() string {
	name := w.next()
	switch name {
	case "253":
		return DefaultTable
	case "254", "0", "unspec":
		return MainTable
	case "255":
		return LocalTable
	}
	return name
}
