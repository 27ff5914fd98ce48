package platform

import "strings"

// UsualLink says what a link of a well-known name is. The longest prefix that fits counts.
func UsualLink(name string) (usual Link) {
	for _, c := range All {
		for _, l := range c.Links {
			if len(l.Prefix) > len(usual.Prefix) && strings.HasPrefix(name, l.Prefix) {
				usual = l
			}
		}
	}
	return usual
}

// IsVirtualLink reports whether a name is that of a bridge, tunnel or the like, and so of no network card.
func IsVirtualLink(name string) bool { return UsualLink(name).Kind != "" }
