package nft

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
)

// The iptables extensions that decide nothing, whatever their parameters.
var (
	idleMatches = wordSet("comment nfacct")
	idleTargets = wordSet("LOG NFLOG ULOG TRACE AUDIT TCPMSS CHECKSUM CLASSIFY DSCP TOS")
)

// extension reads the rest of "xt match NAME" or "xt target NAME", which is
// how nft shows a part of an iptables-nft rule that it cannot translate.
func (c *compiler) extension() {
	// Old versions do not even say which it is, but a target comes last.
	isTarget, name := c.done() || c.at("comment"), "extension"
	if c.at("match", "target", "watcher") {
		isTarget = c.next().text != "match"
		name = c.word()
	}
	why := "nft does not show the parameters of iptables' " + name
	switch {
	case !isTarget && idleMatches[name], isTarget && idleTargets[name]:
	case !isTarget:
		c.add(ruleset.UnknownMatch{Why: why, Hidden: true})
	case name == "MASQUERADE":
		c.add(&ruleset.NAT{Kind: ruleset.Masquerade})
	case name == "NOTRACK":
		c.add(ruleset.NoTrack{IPTables: true})
	default:
		c.add(ruleset.UnknownAction{Why: why, Hidden: true})
	}
}

// ruleCounter is in every rule of iptables-nft, between matches and target.
const ruleCounter = "counter packets "

// untranslated reads an extension as nft showed it before version 1.0.6: "#"
// and free text, with nothing to mark its end.
func (c *compiler) untranslated() {
	const why = "nft does not show one of its iptables extensions"
	if i := strings.Index(c.src[c.start:], ruleCounter); i >= 0 {
		c.add(ruleset.UnknownMatch{Why: why, Hidden: true})
		c.seek(c.start + i)
		return
	}
	c.add(ruleset.UnknownAction{Why: why, Hidden: true})
	c.seek(len(c.src))
}

// endsInCounter reports whether nothing follows a rule's counter.
func endsInCounter(rule string) bool {
	return strings.HasSuffix(strings.TrimRight(rule, "0123456789"), " bytes ") && strings.Contains(rule, ruleCounter)
}
