package rules

import (
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iptables"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file parses a large ipset listing once, however many hosts have the same, as with a blocklist.

// largeListing is the size in bytes from which that is worth it.
const largeListing = 32 << 10

// ipsetListing identifies a listing, apart from its file.
type ipsetListing struct {
	hash     [sha256.Size]byte
	line     int
	fragment bool
}

type parsedIPSets struct {
	sets     []*ruleset.IPSet
	problems []packet.Problem
}

func (r *Reader) parseIPSets(l Listing) ([]*ruleset.IPSet, []packet.Problem) {
	input := iptables.Input{Text: l.Text, Start: l.Source, Fragment: l.Fragment}
	if len(l.Text) < largeListing {
		return iptables.ParseIPSets(input)
	}
	key := ipsetListing{sha256.Sum256([]byte(l.Text)), l.Source.Line, l.Fragment}
	parse, _ := r.ipsets.LoadOrStore(key, sync.OnceValue(func() (p parsedIPSets) {
		p.sets, p.problems = iptables.ParseIPSets(input)
		return p
	}))
	shared := parse.(func() parsedIPSets)()
	// The members are shared, but evidence must point at this host's own file.
	var sets []*ruleset.IPSet
	for _, set := range shared.sets {
		own := *set
		own.Source.File = l.Source.File
		sets = append(sets, &own)
	}
	problems := slices.Clone(shared.problems)
	for i := range problems {
		problems[i].File = l.Source.File
	}
	return sets, problems
}
