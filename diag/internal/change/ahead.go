package change

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file looks ahead, to the events that every node meets sooner or later.

// Event is one of those.
type Event struct {
	// Name completes "until the next", and Command brings it about.
	Name, Command string
}

// The events.
var (
	FirewalldReload  = Event{"reload of firewalld", "firewall-cmd --reload"}
	FirewalldRestart = Event{"restart of firewalld", "systemctl restart firewalld"}
	NFTablesRestart  = Event{"restart of nftables.service", "systemctl restart nftables"}
	Reboot           = Event{"reboot", "reboot"}
)

// EventsAhead returns the events that can happen to a node, or none if its boot configuration was not read.
func EventsAhead(c *cluster.Cluster, n *cluster.Node) (events []Event) {
	files := boot.Files(c.State(n).Boot)
	if !files.WereRead() {
		return nil
	}
	if files.Unit("firewalld").Active {
		events = append(events, FirewalldReload)
		// Otherwise a restart does just what a reload does.
		if config, err := files.Firewalld(); err == nil && config.KeepsInterfaces {
			events = append(events, FirewalldRestart)
		}
	}
	events = append(events, Reboot)
	if files.Unit("nftables").Active {
		events = append(events, NFTablesRestart)
	}
	return events
}

// AtBest returns the cluster after an event on a node, with the rules that may or may
// not be lost still there. It returns nil if nothing changes, or if that cannot be predicted.
func AtBest(c *cluster.Cluster, n *cluster.Node, event Event) *cluster.Cluster {
	m := newMachine(c, n)
	commands, _ := split(event.Command) // each is one plain command
	if m.run(commands[0]) != nil || m.unknown != "" || m.host == c.State(n).Own {
		return nil
	}
	m.mayLoseMore = ""
	after, _ := m.result()
	return after
}

var likenessSeed = maphash.MakeSeed()

// Likeness is equal for nodes that an event does the same to: they have the same boot
// configuration, the same rules but for Kubernetes' own, and the same main settings.
func Likeness(c *cluster.Cluster, n *cluster.Node) uint64 {
	var sum maphash.Hash
	sum.SetSeed(likenessSeed)
	add := func(text string) { _, _ = sum.WriteString(text + "\n") } // that never fails
	state := c.State(n)
	for _, name := range slices.Sorted(maps.Keys(state.Boot)) {
		add(name)
		add(state.Boot[name])
	}
	isOwn := func(p packet.Place) bool {
		return platform.WriterOfChain(p)&(platform.ByAdministrator|platform.ByDocker) != 0
	}
	for _, chain := range state.Own.Chains(isOwn) {
		at := chain.Policy.Place
		add(fmt.Sprint(at.Backend, at.Family, at.Table, at.Chain, chain.Policy.Action))
		for _, rule := range chain.Rules() {
			add(rule.Text)
		}
	}
	for _, name := range []string{ipv4Forwarding, ipv6Forwarding, "net.bridge.bridge-nf-call-iptables", "net.ipv4.conf.all.rp_filter"} {
		setting, _ := state.Own.Setting(name)
		add(setting.Text)
	}
	return sum.Sum64()
}
