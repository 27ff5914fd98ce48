// Package rulegen writes the rules that a program would write: for nodes whose real
// rules are not in the input, and for the time after a change. It takes plain structs and
// returns text, so generated rules go through the same parser and evaluator as real ones.
package rulegen

// ipKeyword returns nft's word for an address's family.
func ipKeyword(ipv6 bool) string {
	if ipv6 {
		return "ip6"
	}
	return "ip"
}
