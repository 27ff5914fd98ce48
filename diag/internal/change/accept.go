package change

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file writes the commands that add a rule, for iptables or nft.

// Tag is the comment on the rules that fixes add, by which they can be found.
const Tag = "kubectl-nodeport"

// Accept returns the command that accepts traffic just before the rule at a
// place, or at the end of the chain if the place is its policy, and its undo.
func Accept(at packet.Place, t Traffic) (run, undo string, err error) {
	if err := checkNames(at); err != nil {
		return "", "", err
	}
	if at.Backend == packet.NFTables {
		tag := nftTag(t)
		run, err = Line(slices.Concat(addCommand(at), t.nft(), []string{"accept", "comment", tag})...)
		if err != nil {
			return "", "", err
		}
		return run, nftDeleteByTag(at, tag), nil
	}
	rule := append(t.IPTables(), "-m", "comment", "--comment", Tag, "-j", "ACCEPT")
	run, err = Line(slices.Concat(addCommand(at), rule)...)
	if err != nil {
		return "", "", err
	}
	undo, err = Line(slices.Concat(iptablesFor(at), []string{"-D", at.Chain}, rule)...)
	return run, undo, err
}

// nftTag returns a comment that tells this rule from those of other fixes, so that an undo finds its own.
func nftTag(t Traffic) string {
	return fmt.Sprintf("%s-%04x", Tag, crc32.ChecksumIEEE([]byte(t.String()))&0xffff)
}

// nftDeleteByTag returns the line that deletes the rule with a comment. nft deletes
// only by handle, which the rule does not have yet, so the line looks it up.
func nftDeleteByTag(at packet.Place, tag string) string {
	chain := fmt.Sprintf("%s %s %s", at.Family, at.Table, at.Chain)
	findHandle := fmt.Sprintf(`nft -a list chain %s | sed -n 's/.*"%s" # handle //p' | head -n 1`, chain, tag)
	return fmt.Sprintf(`nft delete rule %s handle "$(%s)"`, chain, findHandle)
}

// safeName matches a table or chain name that neither nft's parser nor an option
// parser can take for anything else.
var safeName = regexp.MustCompile(`^[A-Za-z_][-A-Za-z0-9_./:]*$`)

// checkNames refuses a place whose table or chain cannot safely be named in a command.
func checkNames(at packet.Place) error {
	colonInNFT := at.Backend == packet.NFTables && strings.Contains(at.Table+at.Chain, ":")
	if !safeName.MatchString(at.Table) || !safeName.MatchString(at.Chain) || colonInNFT {
		return fmt.Errorf("the name of chain %q in table %q is not safe in a command", at.Chain, at.Table)
	}
	return nil
}

// iptablesFor returns the start of an iptables command for a place's backend, family and table.
func iptablesFor(at packet.Place) []string {
	return appendIf([]string{sim.Tool(at)}, at.Table != "filter", "-t", at.Table)
}

// The positions at which addToChains adds a rule. Position 0 is the chain's policy, which follows all rules.
const (
	atEnd   = 0
	atStart = 1
)

// addCommand returns the start of a command that adds a rule just before a place.
func addCommand(at packet.Place) []string {
	if at.Backend != packet.NFTables {
		if at.Position == atEnd {
			return append(iptablesFor(at), "-A", at.Chain)
		}
		return append(iptablesFor(at), "-I", at.Chain, strconv.Itoa(at.Position))
	}
	verb := "insert"
	if at.Position == atEnd {
		verb = "add"
	}
	args := []string{"nft", verb, "rule", string(at.Family), at.Table, at.Chain}
	return appendIf(args, at.Position > atStart, "index", strconv.Itoa(at.Position-1)) // nft counts from 0
}

// addToChains adds a rule to each chain that has one of the names and can hold it, as
// a firewall does for both families. It reports whether there was such a chain.
func addToChains(h *rules.Host, t Traffic, verdict string, position int, names ...string) (*rules.Host, bool, error) {
	chains := h.Chains(func(p packet.Place) bool { return slices.Contains(names, p.Chain) && t.fitsTableOf(p) })
	for _, chain := range chains {
		at := chain.Policy.Place
		at.Position = position
		if err := checkNames(at); err != nil {
			return nil, false, err
		}
		rule := append(t.IPTables(), "-j", strings.ToUpper(verdict))
		if at.Backend == packet.NFTables {
			rule = append(t.nft(), verdict)
		}
		changed, err := h.Apply(slices.Concat(addCommand(at), rule))
		if err != nil {
			return nil, false, err
		}
		h = changed
	}
	return h, len(chains) > 0, nil
}
