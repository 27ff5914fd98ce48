package since

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// usualCauses says which changes bring each finding about, the likeliest first.
var usualCauses = map[string][]subject{
	"address-not-served":     {proxyRules, network},
	"breaks-later":           {bootConfiguration, firewalld, otherRules, settings},
	"bridge-netfilter-off":   {settings},
	"conntrack-full":         {settings},
	"firewalld-blocks":       {firewalld, otherRules},
	"forward-drop":           {otherRules, proxyRules},
	"forwarding-off":         {settings},
	"hairpin-off":            {network},
	"health-check-blocked":   {ufw, firewalld, otherRules, proxyRules},
	"hostport-rules-missing": {hostPortRules},
	"hostport-stale":         {hostPortRules},
	"local-policy":           {serviceSpec, endpoints},
	"mtu-mismatch":           {network},
	"network-policy-blocks":  {policies},
	"no-endpoints":           {serviceSpec, endpoints},
	"overlay-blocked":        {otherRules},
	"overlay-misaddressed":   {network},
	"proxy-node-name":        {proxyRules},
	"split-backends":         {proxyRules, otherRules},
	"proxy-rules-missing":    {proxyRules},
	"reply-diverted":         {network},
	"reverse-path-drop":      {settings, network},
	"route-missing":          {network},
	"rule-blocks":            {otherRules},
	"source-not-allowed":     {serviceSpec},
	"stale-endpoints":        {proxyRules, endpoints},
	"target-port-closed":     {serviceSpec, endpoints},
	"traffic-diverted":       {otherRules},
	"ufw-blocks":             {ufw, otherRules},
}

// rank orders changes by the findings that they may explain: the new ones, gravest first, and then the resolved.
func rank(changes []*change, findings, resolved []report.Finding) []*change {
	news := slices.DeleteFunc(slices.Clone(findings), func(f report.Finding) bool { return f.Change == report.Old })
	toExplain := slices.Concat(news, resolved)
	slices.SortStableFunc(changes, func(a, b *change) int { return cmp.Compare(a.subject, b.subject) })

	// Each finding's best explanation is moved to the front.
	var front []*change
	for _, f := range toExplain {
		best := bestExplanation(changes, f)
		if best != nil && !slices.Contains(front, best) {
			front = append(front, best)
		}
	}
	rest := slices.DeleteFunc(changes, func(c *change) bool { return c.mayBeIdle || slices.Contains(front, c) })
	return append(front, rest...)
}

// bestExplanation returns nil if no change has anything to do with the finding.
func bestExplanation(changes []*change, f report.Finding) (best *change) {
	numbers := numbersIn(f)
	var bestFit []int
	for _, c := range changes {
		if fit := c.fit(f, numbers); slices.Compare(fit, bestFit) > 0 {
			best = c
			bestFit = fit
		}
	}
	return best
}

// fit measures how well a change explains a finding. An earlier measure outweighs all later ones.
// It is nil if the two have nothing to do with each other.
func (c *change) fit(f report.Finding, numbers []string) []int {
	inNamespace := func(service string) bool { return strings.HasPrefix(service, c.namespace+"/") }
	if !overlap(c.nodes, f.Nodes) && !overlap(c.services, f.Services) && !slices.ContainsFunc(f.Services, inNamespace) {
		return nil
	}
	var sameLine, usualCause int
	if slices.ContainsFunc(c.evidence, func(e report.Evidence) bool { return e.Line > 0 && slices.Contains(f.Evidence, e) }) {
		sameLine = 1
	}
	causes := usualCauses[f.ID]
	if i := slices.Index(causes, c.subject); i >= 0 {
		usualCause = len(causes) - i
	}
	if c.mayBeIdle {
		if usualCause == 0 {
			return nil
		}
		return []int{0, usualCause} // shorter, so it loses against another change of its subject
	}
	own := number.FindAllString(c.words, -1)
	sharedNumbers := len(own) - len(without(own, numbers))
	return []int{sameLine, usualCause, sharedNumbers}
}

// number matches a port or an IPv4 address.
var number = regexp.MustCompile(`\d[\d.]*\d`)

// numbersIn returns the ports and addresses that a finding speaks of.
func numbersIn(f report.Finding) []string {
	texts := []string{f.Summary, f.Path}
	if f.Fix != nil {
		for _, command := range f.Fix.Commands {
			texts = append(texts, command.Run)
		}
	}
	return sortedSet(number.FindAllString(strings.Join(texts, " "), -1))
}
