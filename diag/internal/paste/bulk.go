package paste

import (
	"net/netip"
	"slices"
	"strings"
)

// This file is a shortcut for the lines that a large node lists by the thousand. Each test takes
// only lines that the patterns would add to the open piece too.

var bulkLines = map[*shape]func(d *draft, raw string) bool{
	ipvsadm: func(_ *draft, raw string) bool {
		return hasOnlyWords(raw) && startsWithAddress(raw, "-a -t ", "-A -t ", "-a -u ", "-A -u ", "  -> ")
	},
	ipLinks: func(d *draft, raw string) bool {
		isAddress := hasOnlyWords(raw) && startsWithAddress(raw, "    inet ")
		return d.indent == 0 && (isAddress || raw == "       valid_lft forever preferred_lft forever")
	},
	ipRoutes: func(_ *draft, raw string) bool {
		dst, rest, _ := strings.Cut(raw, " via ")
		gateway, _, _ := strings.Cut(rest, " ")
		network, dstErr := netip.ParsePrefix(dst)
		_, gatewayErr := netip.ParseAddr(gateway)
		return dstErr == nil && network.Addr().Is4() && gatewayErr == nil && hasOnlyWords(raw)
	},
	nftText: func(d *draft, raw string) bool {
		isElement := strings.HasSuffix(raw, ",") && hasOnlyWords(strings.TrimLeft(raw, "\t")) && startsWithAddress(raw, "\t\t\t     ")
		return d.depth > 0 && (raw == "\t}" || isElement)
	},
}

// isBulk reports whether a line is plainly the next of the open piece.
func (s *splitter) isBulk(raw string) bool {
	is := bulkLines[s.open.shape]
	return is != nil && !s.elided && is(s.open, raw)
}

// startsWithAddress reports whether one of the prefixes is followed by an IPv4 address, which /proc has in hexadecimal.
func startsWithAddress(line string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		rest, found := strings.CutPrefix(line, prefix)
		if !found {
			return false
		}
		word, _, goesOn := strings.Cut(rest, " ")
		inHex := len(word) == 13 && word[8] == ':' // as 0A600001:01BB
		isDotted := strings.Count(word, ".") == 3
		return goesOn && (inHex || isDotted) && strings.Trim(word, "0123456789ABCDEF.:/") == ""
	})
}

var inWords = func() (set [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 .,:/_-" {
		set[c] = true
	}
	return set
}()

// hasOnlyWords reports whether a line has no sign of a prompt, of markup or of lines left out.
func hasOnlyWords(line string) bool {
	line = strings.TrimPrefix(line, "  ->")
	for i := range len(line) {
		if !inWords[line[i]] {
			return false
		}
	}
	return !strings.HasSuffix(strings.TrimSpace(line), "-")
}

// isWholeRuleset reports whether a line is all that "nft -j" prints of a large ruleset. No terminal wraps
// at such a length, so nothing that follows belongs to it, even if the parser finds it cut off.
func isWholeRuleset(line string) bool {
	return len(line) > 64<<10 && strings.HasPrefix(line, `{"nftables":`) && strings.HasSuffix(line, "}]}")
}
