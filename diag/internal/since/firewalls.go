package since

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file compares the host firewalls by their own listings. Where those are missing, rules.go compares their rules.

func (p *nodePair) compareFirewalld() {
	before, now := p.before.Saved.Firewalld, p.now.Saved.Firewalld
	if p.startedOrStopped(firewalld, platform.Firewalld) || before == nil || now == nil {
		return
	}
	count := len(p.changes)
	for _, zone := range now.Zones {
		i := slices.IndexFunc(before.Zones, func(old snapshot.Zone) bool { return old.Name == zone.Name })
		if i >= 0 && (inUse(before.Zones[i]) || inUse(zone)) {
			p.compareZone(before.Zones[i], zone)
		}
	}
	p.told[platform.Firewalld] = len(p.changes) > count
}

func inUse(zone snapshot.Zone) bool { return zone.Active || zone.Default }

func (p *nodePair) compareZone(before, now snapshot.Zone) {
	// verb has a %s for the items that came or went.
	compareList := func(key string, old, current []string, verb string) {
		evidence := []report.Evidence{
			older(paraphrase(before.Source, key+": "+strings.Join(old, " "))),
			paraphrase(now.Source, key+": "+strings.Join(current, " ")),
		}
		tell := func(adverb string, items []string) {
			if len(items) > 0 {
				what := fmt.Sprintf(verb, analysis.List(sortedSet(items)))
				p.add(firewalld, fmt.Sprintf("%s %s %s in zone %s", platform.Firewalld, adverb, what, now.Name), evidence...)
			}
		}
		tell("no longer", without(old, current))
		tell("now", without(current, old))
	}
	compareList("ports", before.Ports, now.Ports, "opens %s")
	compareList("services", before.Services, now.Services, "allows %s")
	compareList("protocols", before.Protocols, now.Protocols, "allows protocol %s")
	compareList("sources", before.Sources, now.Sources, "puts traffic from %s")
	compareList("interfaces", before.Interfaces, now.Interfaces, "puts %s")
	compareList("rich rules", before.RichRules, now.RichRules, "has `%s`")
	if before.Target != now.Target {
		words := fmt.Sprintf("The target of %s's zone %s went from %s to %s", platform.Firewalld, now.Name, before.Target, now.Target)
		p.add(firewalld, words, older(paraphrase(before.Source, "target: "+before.Target)), paraphrase(now.Source, "target: "+now.Target))
	}
}

func (p *nodePair) compareUFW() {
	before, now := p.before.Saved.UFW, p.now.Saved.UFW
	if p.startedOrStopped(ufw, platform.UFW) || before == nil || now == nil {
		return
	}
	count := len(p.changes)
	if before.Incoming != now.Incoming && before.Incoming != "" && now.Incoming != "" {
		words := fmt.Sprintf("%s's default for incoming traffic went from %s to %s", platform.UFW, before.Incoming, now.Incoming)
		p.add(ufw, words, paraphrase(now.Source, "Default: "+now.Incoming+" (incoming)"))
	}
	old, current := ufwRules(before), ufwRules(now)
	for _, words := range keysOfBoth(old, current) {
		was, is := old[words], current[words]
		switch {
		case is == nil:
			p.add(ufw, fmt.Sprintf("%s no longer %s", platform.UFW, words), older(quote(was.Source, was.Text)))
		case was == nil:
			p.add(ufw, fmt.Sprintf("%s now %s", platform.UFW, words), quote(is.Source, is.Text))
		}
	}
	p.told[platform.UFW] = len(p.changes) > count
}

var ufwVerbs = map[string]string{"ALLOW": "allows", "DENY": "denies", "REJECT": "rejects", "LIMIT": "limits"}

// ufwRules files rules under words such as "allows 8472/udp from 10.0.0.0/24". A rule and its IPv6 twin are one.
func ufwRules(listing *snapshot.UFW) map[string]*snapshot.UFWRule {
	byWords := map[string]*snapshot.UFWRule{}
	for i, rule := range slices.Backward(listing.Rules) {
		action, direction, _ := strings.Cut(rule.Action, " ")
		words := ufwVerbs[action] + map[string]string{"OUT": " outgoing traffic to", "FWD": " routed traffic to"}[direction] + " " + rule.To
		if from := strings.TrimSuffix(rule.From, " (v6)"); from != "Anywhere" {
			words += " from " + from
		}
		byWords[strings.ReplaceAll(words, " (v6)", "")] = &listing.Rules[i]
	}
	return byWords
}

// startedOrStopped tells of a firewall that has rules in only one input, and reports whether it has.
func (p *nodePair) startedOrStopped(s subject, firewall *platform.Component) bool {
	before, wasOn := p.before.signOf(firewall)
	now, isOn := p.now.signOf(firewall)
	switch {
	case wasOn && !isOn && p.now.shows(cluster.FilterUnknown):
		p.add(s, firewall.Name+" is no longer active", older(before))
	case isOn && !wasOn && p.before.shows(cluster.FilterUnknown):
		p.add(s, firewall.Name+" is now active", now)
	default:
		return false
	}
	p.told[firewall] = true
	return true
}

// signOf quotes a rule in one of a firewall's chains. A firewall that is off may leave empty chains behind.
func (s side) signOf(firewall *platform.Component) (report.Evidence, bool) {
	for _, chain := range s.host.Chains(func(at packet.Place) bool { return platform.OwnerOfChain(at) == firewall }) {
		if list := chain.Rules(); len(list) > 0 {
			return sim.Quote(list[0]), true
		}
	}
	return report.Evidence{}, false
}
