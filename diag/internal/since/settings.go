package since

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

const (
	ipForward     = "net.ipv4.ip_forward"
	bridgeFilters = "net.bridge.bridge-nf-call-iptables"
)

// hostSettings and linkSettings are the sysctls that decide what becomes of a connection.
var (
	hostSettings = []string{
		ipForward, "net.ipv6.conf.all.forwarding", bridgeFilters, "net.bridge.bridge-nf-call-ip6tables",
		"net.ipv4.vs.conntrack", "net.netfilter.nf_conntrack_max",
	}
	linkSettings = []string{"rp_filter", "route_localnet", "accept_local"}
)

func (p *nodePair) compareSettings() {
	for _, name := range hostSettings {
		p.compareSettingsAlike(name)
	}
	links := append([]string{"all"}, slices.Sorted(maps.Keys(p.now.links()))...)
	onEachLink := func(name func(link string) string) (names []string) {
		for _, link := range links {
			names = append(names, name(link))
		}
		return names
	}
	compared := linkSettings
	if before, now, shown := p.setting(ipForward); !shown || before.Value == now.Value {
		// Otherwise these have only followed ip_forward.
		compared = append(slices.Clip(compared), "forwarding")
	}
	for _, setting := range compared {
		p.compareSettingsAlike(onEachLink(func(link string) string { return rules.LinkSetting(link, setting) })...)
	}
	p.compareSettingsAlike(onEachLink(func(link string) string { return rules.FeatureSetting(link, "tx-checksum-ip-generic") })...)
	p.compareBridgeModule()
}

// setting returns a setting in both inputs, and whether both show it.
func (p *nodePair) setting(name string) (before, now rules.Setting, shown bool) {
	before, wasShown := p.before.host.Setting(name)
	now, isShown := p.now.host.Setting(name)
	return before, now, wasShown && isShown
}

// compareSettingsAlike makes one change of those among the settings that went between the same values.
func (p *nodePair) compareSettingsAlike(names ...string) {
	changed := map[string][]string{}
	evidence := map[string][]report.Evidence{}
	for _, name := range names {
		before, now, shown := p.setting(name)
		if shown && before.Value != now.Value {
			how := fmt.Sprintf(" went from %d to %d", before.Value, now.Value)
			changed[how] = append(changed[how], name)
			evidence[how] = append(evidence[how], older(quote(before.Source, before.Text)), quote(now.Source, now.Text))
		}
	}
	for _, how := range slices.Sorted(maps.Keys(changed)) {
		p.add(settings, english.List(changed[how], 1)+how, evidence[how]...)
	}
}

// compareBridgeModule goes by the sysctls, which exist only while the module is loaded.
func (p *nodePair) compareBridgeModule() {
	if !p.before.host.Shows(false).Settings || !p.now.host.Shows(false).Settings {
		return
	}
	before, wasLoaded := p.before.host.Setting(bridgeFilters)
	now, isLoaded := p.now.host.Setting(bridgeFilters)
	switch {
	case wasLoaded && !isLoaded:
		p.add(settings, "br_netfilter is no longer loaded", older(quote(before.Source, before.Text)))
	case isLoaded && !wasLoaded:
		p.add(settings, "br_netfilter is now loaded", quote(now.Source, now.Text))
	}
}
