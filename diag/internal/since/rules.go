package since

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file compares the text of rules, and the policies of chains. It leaves out the
// rules that programs write for one Service or pod, and those that other files have told of.

// ruleEdits are the rules that one program, or the administrator, has added or removed.
type ruleEdits struct {
	owner *platform.Component
	// verbs has "added to" or "removed from" for each rule.
	verbs    []string
	places   []string
	verdicts []string
	evidence []report.Evidence
}

func (p *nodePair) compareRules() {
	anyBackend := p.before.hasUnnamedBackend() || p.now.hasUnnamedBackend()
	before, now := p.before.list(anyBackend), p.now.list(anyBackend)
	whole := p.before.host.Shows(false).AllBackends && p.now.host.Shows(false).AllBackends && p.bothShow(cluster.FilterUnknown)
	// Generated rules are not spelled like the real ones.
	for _, program := range slices.Concat(before.generated, now.generated) {
		p.told[program] = true
		p.partly = true
	}
	if whole {
		p.comparePrograms(before, now)
	}
	var edits []*ruleEdits
	for _, place := range keysOfBoth(before.chains, now.chains) {
		if !canCompare(before.formats[tableOf(place)], now.formats[tableOf(place)], whole) {
			p.partly = true
			continue
		}
		was, is := before.chains[place], now.chains[place]
		p.comparePolicy(place, was.policy, is.policy)
		edits = p.addEdits(edits, place, false, onlyIn(was.rules, is.rules))
		edits = p.addEdits(edits, place, true, onlyIn(is.rules, was.rules))
		p.compareOrder(place, was.rules, is.rules)
		p.compareSets(is.rules)
	}
	for _, e := range edits {
		p.add(subjectOf(e.owner), e.words(), e.evidence...)
	}
}

// canCompare reports whether a table is shown alike in both inputs. Two tools spell one rule differently.
func canCompare(before, now rules.Format, whole bool) bool {
	if before == "" || now == "" {
		return whole
	}
	return before == now
}

// comparePrograms tells of the programs all of whose rules have come or gone.
func (p *nodePair) comparePrograms(before, now listing) {
	for _, program := range append(slices.Clone(platform.All), platform.NetworkPolicy) {
		was, had := before.sample[program]
		is, has := now.sample[program]
		switch {
		case had == has || p.told[program]:
			continue
		case had:
			p.add(subjectOf(program), "The rules of "+program.Name+" are gone", older(sim.Quote(was.Step)))
		case program != platform.NetworkPolicy: // those come with the first policy, which is told of
			p.add(subjectOf(program), "The rules of "+program.Name+" have appeared", sim.Quote(is.Step))
		}
		p.told[program] = true
	}
}

// leavesOut reports whether changes to a program's rules are not worth telling, or have been told.
func (p *nodePair) leavesOut(owner *platform.Component) bool {
	return owner != nil && (p.told[owner] || isPolicyEngine(owner))
}

// isPolicyEngine reports whether a program's rules follow pods and NetworkPolicies, which are compared as objects.
func isPolicyEngine(owner *platform.Component) bool {
	return owner == platform.NetworkPolicy || (owner != nil && owner.EnforcesPolicy)
}

func (p *nodePair) comparePolicy(place string, before, now packet.Step) {
	// A chain that is not there lets everything through.
	was, is := cmp.Or(before.Action, packet.Accepted), cmp.Or(now.Action, packet.Accepted)
	if was == is {
		return
	}
	// ufw sets the policies of the built-in chains as it starts and stops.
	byUFW := platform.UFW.InTable(p.before.host, before.Place) || platform.UFW.InTable(p.now.host, now.Place)
	if (byUFW && p.told[platform.UFW]) || p.leavesOut(platform.OwnerOfChain(cmp.Or(now.Place, before.Place))) {
		return
	}
	words := fmt.Sprintf("The policy of %s went from %s to %s", place, was, is)
	p.add(otherRules, words, older(sim.Quote(before)), sim.Quote(now))
}

// onlyIn returns the rules that others lacks. A second copy of a rule makes no difference.
func onlyIn(list, others []rule) []rule {
	known := positions(others)
	return slices.DeleteFunc(slices.Clone(list), func(r rule) bool { return known[r.key] > 0 })
}

// positions says where each rule first stands, counting from 1.
func positions(list []rule) map[string]int {
	first := map[string]int{}
	for i, r := range slices.Backward(list) {
		first[r.key] = i + 1
	}
	return first
}

func (p *nodePair) addEdits(edits []*ruleEdits, place string, added bool, list []rule) []*ruleEdits {
	for _, r := range list {
		if p.leavesOut(r.owner) || p.cameWithFirewalld(r) {
			continue
		}
		i := slices.IndexFunc(edits, func(e *ruleEdits) bool { return e.owner == r.owner })
		if i < 0 {
			i = len(edits)
			edits = append(edits, &ruleEdits{owner: r.owner})
		}
		evidence := sim.Quote(r.Step)
		evidence.Older = !added
		e := edits[i]
		e.verbs = append(e.verbs, map[bool]string{true: "added to", false: "removed from"}[added])
		e.places = append(e.places, place)
		e.verdicts = append(e.verdicts, r.verdict())
		e.evidence = append(e.evidence, evidence)
	}
	return edits
}

// cameWithFirewalld reports whether a rule is in a table that firewalld has filled or emptied. Its
// iptables backend also writes to the built-in chains.
func (p *nodePair) cameWithFirewalld(r rule) bool {
	return r.owner == nil && platform.Firewalld.InTable(p.before.host, r.Place) != platform.Firewalld.InTable(p.now.host, r.Place)
}

func (e *ruleEdits) words() string {
	what := "Rules"
	if e.owner != nil {
		what = "Rules of " + e.owner.Name
	}
	if verdicts := sortedSet(e.verdicts); len(verdicts) == 1 && verdicts[0] != "" {
		what += " that " + verdicts[0]
	}
	verb := "changed in"
	if len(sortedSet(e.verbs)) == 1 {
		verb = e.verbs[0]
	}
	return what + " were " + verb + " " + analysis.List(sortedSet(e.places))
}

// compareOrder tells of two rules with different effects that have changed places. Whether they can
// match one packet is left to the simulation: see mayBeIdle.
func (p *nodePair) compareOrder(place string, before, now []rule) {
	wasAt, isAt := positions(before), positions(now)
	// last has, for each effect, the rule so far that used to stand furthest down.
	last := map[string]rule{}
	for i, r := range now {
		if wasAt[r.key] == 0 || isAt[r.key] != i+1 {
			continue
		}
		effect := cmp.Or(r.verdict(), r.target())
		for _, other := range slices.Sorted(maps.Keys(last)) {
			ahead := last[other]
			overtook := other != effect && wasAt[ahead.key] > wasAt[r.key]
			// A program keeps its own rules in an order that works. In ufw, the order is the administrator's.
			ofOneProgram := r.owner != nil && r.owner == ahead.owner && r.owner != platform.UFW
			if overtook && !ofOneProgram {
				p.add(otherRules, "The order of the rules in "+place+" changed", sim.Quote(ahead.Step), sim.Quote(r.Step)).mayBeIdle = true
				return
			}
		}
		if wasAt[r.key] > wasAt[last[effect].key] {
			last[effect] = r
		}
	}
}

var namesSet = regexp.MustCompile(`(?:match-set | @)([^\s,]+)`)

// compareSets tells of the sets that the administrator's or a firewall's rules look in, and of the
// one with the addresses of node ports. Other sets follow pods and Services.
func (p *nodePair) compareSets(list []rule) {
	for _, r := range list {
		for _, found := range namesSet.FindAllStringSubmatch(r.key, -1) {
			name := found[1]
			var words string
			switch {
			case r.owner == nil || r.owner == platform.Firewalld || r.owner == platform.UFW:
				words = "The members of set " + name + " changed"
			case r.owner == platform.KubeProxy && name == platform.NodePortAddressesSetNFT:
				words = r.owner.Name + " serves node ports at other addresses"
			default:
				continue
			}
			if source, same := p.now.host.SameSet(p.before.host, r.Place, name); !same {
				p.add(subjectOf(r.owner), words, sim.Quote(r.Step), paraphrase(source, "set "+name))
			}
		}
	}
}

func subjectOf(owner *platform.Component) subject {
	switch owner {
	case platform.Firewalld:
		return firewalld
	case platform.UFW:
		return ufw
	case platform.KubeProxy:
		return proxyRules
	case platform.NetworkPolicy:
		return policies
	}
	return otherRules
}
