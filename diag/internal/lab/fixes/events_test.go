//go:build lab && linux

package fixes

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file holds predictions to the real firewalld and the real ufw.

// dumpFirewalld saves firewalld's zones and boot configuration beside a node's last dump.
func (n *node) dumpFirewalld() {
	n.sh("cd " + n.dumped() + `
		firewall-cmd --list-all-zones > firewalld.txt &
		firewall-cmd --permanent --list-all-zones > firewalld-permanent.txt &
		[ -e firewalld-version.txt ] || firewall-cmd --version > firewalld-version.txt
		wait
		echo firewalld.service enabled active > units.txt
		cp --parents /etc/firewalld/firewalld.conf .
		mkdir -p etc/modules-load.d
		echo br_netfilter > etc/modules-load.d/k8s.conf`)
}

func TestEventBearsOutBreaksLater(t *testing.T) {
	t.Parallel()
	c := restore(t, vxlan)
	n, dials := c.node("kube2"), c.promised()
	n.startFirewalld("nftables", "public", "")
	fix, _ := scenario{cause: "firewalld-blocks"}.fix(c)
	warnings := func() []report.Finding {
		dump([]*node{n})
		n.dumpFirewalld()
		result, err := diag.Check(t.Context(), c.load(), diag.CheckOptions{})
		must(t, err)
		return slices.DeleteFunc(result.Findings, func(f report.Finding) bool { return f.ID != "breaks-later" })
	}
	works := func() bool { return failures(dials, 2) == nil }

	c.run(fix, func(command report.Command) string { return command.Run })
	if !eventually(works) {
		t.Fatal("the runtime half does not mend the connections")
	}
	warned := warnings()
	if len(warned) != 1 || warned[0].Fix == nil || warned[0].Fix.Commands[0].Node != n.name {
		t.Fatalf("after the runtime half, got %+v", warned)
	}
	n.reloadFirewalld()
	if works() {
		t.Fatal("the connections outlast a reload, against the warning")
	}

	c.run(fix, func(command report.Command) string { return command.Run })
	c.run(warned[0].Fix.Commands, func(command report.Command) string { return command.Run })
	if left := warnings(); len(left) > 0 {
		t.Errorf("after the permanent half, check still says: %s %q", left[0].Summary, left[0].Details)
	}
	n.reloadFirewalld()
	if failed := failures(dials, attempts); failed != nil {
		t.Errorf("after the permanent half and a reload:\n%s", lines(failed))
	}
}

// trial compares predictions for kube2 with what then happens there.
type trial struct {
	*cluster
	node   *node
	random *rand.Rand
	// from names the client of each of the dials, as --from does.
	dials []dial
	from  []string
	// outcomes counts the real connections by whether they worked.
	outcomes map[bool]int
}

var (
	trialPorts   = []string{"7001", "7002", "7003"}
	trialSources = []string{"10.42.0.0/16", "10.42.2.0/24", "10.156.0.0/24", "10.156.0.40", "203.0.113.0/24"}
)

// newTrial dials kube2's own ports and its pod from near and far, and from that pod to elsewhere.
func newTrial(t *testing.T, seed uint64) *trial {
	c := restore(t, vxlan)
	tr := &trial{cluster: c, node: c.node("kube2"), random: rand.New(rand.NewPCG(seed, 16)), outcomes: map[bool]int{}}
	add := func(d dial, from, to string) {
		d.to = netip.MustParseAddrPort(to)
		tr.dials = append(tr.dials, d)
		tr.from = append(tr.from, from)
	}
	for _, port := range trialPorts {
		tr.node.listen("kube2", port)
		own := "10.156.0.41:" + port
		add(dial{from: c.outside}, "10.156.0.1", own)
		add(dial{from: c.outside, source: netip.MustParseAddr(farClient)}, farClient, own)
		add(dial{from: c.node("kube1").namespace}, "node:kube1", own)
	}
	c.node("kube1").listen("kube1", trialPorts[0])
	add(dial{from: tr.node.namespace}, "node:kube2", "10.156.0.40:"+trialPorts[0])
	add(dial{from: c.node("kube1").namespace}, "node:kube1", "10.42.1.2:80")
	for _, p := range c.pods {
		for _, to := range []string{"10.42.1.2:80", "10.42.2.2:80", "10.156.0.40:7001", "10.156.0.41:7002"} {
			if !p.Spec.HostNetwork && !strings.HasPrefix(to, p.Status.PodIP+":") {
				add(dial{from: p.namespace}, "pod:"+p.Namespace+"/"+p.Name, to)
			}
		}
	}
	if !eventually(func() bool { return failures(tr.dials, 1) == nil }) {
		t.Fatalf("the sound cluster does not work:\n%s", lines(failures(tr.dials, 1)))
	}
	t.Cleanup(func() {
		t.Logf("%d connections worked and %d failed", tr.outcomes[true], tr.outcomes[false])
		if min(tr.outcomes[true], tr.outcomes[false]) < 10 {
			t.Error("the configurations are too alike to show anything")
		}
	})
	return tr
}

func (tr *trial) oneOf(choices ...string) string { return choices[tr.random.IntN(len(choices))] }

// compare requires that a prediction from an earlier snapshot agrees with real connections
// on what works, and with a simulation of the real rules on how the others fail.
func (tr *trial) compare(before *diag.Snapshot, commands, configuration string) {
	dump([]*node{tr.node})
	after := tr.load()
	worked := make([]chan bool, len(tr.dials))
	for i := range tr.dials {
		worked[i] = make(chan bool, 1)
		go func() { worked[i] <- failures(tr.dials[i:i+1], 1) == nil }()
	}
	for i, d := range tr.dials {
		options := diag.TraceOptions{From: tr.from[i], To: d.to.String()}
		actual, err := diag.Trace(tr.t.Context(), after, options)
		must(tr.t, err)
		options.WhatIf = []string{"kube2: " + commands}
		predicted, err := diag.Trace(tr.t.Context(), before, options)
		must(tr.t, err)
		works := <-worked[i]
		tr.outcomes[works]++
		if works != (predicted.Outcomes.OK == 1) || predicted.Outcomes != actual.Outcomes {
			tr.t.Errorf("%s → %s: works: %t; predicted %+v: %s %s\nwith the real rules %+v: %s\n%s", tr.from[i], d.to, works,
				predicted.Outcomes, predicted.Paths[0].Summary,
				predicted.Paths[0].Reason, actual.Outcomes, actual.Paths[0].Summary, configuration)
		}
	}
}

// randomZone returns a zone's XML, with these members.
func (tr *trial) randomZone(members string) string {
	port := func() string {
		return fmt.Sprintf(`<port port="%s" protocol="tcp"/>`, tr.oneOf(append(trialPorts, "7002-7003")...))
	}
	zone := "<zone" + tr.oneOf("", "", ` target="ACCEPT"`, ` target="DROP"`, ` target="%%REJECT%%"`) + ">" + members + port() +
		tr.oneOf("", "<forward/>") + tr.oneOf("", "<masquerade/>") + tr.oneOf("", openTunnel, openTunnel, `<protocol value="udp"/>`)
	// Priorities differ, because the order of two rules that both stop a packet is not listed.
	for _, priority := range []string{"-5", "0", "5"} {
		zone += tr.oneOf("", fmt.Sprintf(`<rule family="ipv4" priority="%s"><source address="%s"%s/>%s<%s/></rule>`,
			priority, tr.oneOf(trialSources...), tr.oneOf("", "", ` invert="True"`), tr.oneOf("", port()),
			tr.oneOf("accept", "drop", "reject")))
	}
	return zone + "</zone>"
}

func TestEventFirewalldIsAsGenerated(t *testing.T) {
	t.Parallel()
	for seed, backend := range []string{"nftables", "iptables"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, uint64(seed))
			card := listed[link](tr.node, "ip-addr.json")[1].Ifname
			tr.node.startFirewalld(backend, "public", "")
			dump(tr.nodes)
			for range 3 {
				members := map[string]string{"public": `<interface name="` + card + `"/>`}
				for _, source := range trialSources {
					members[tr.oneOf("work", "home", "", "")] += `<source address="` + source + `"/>`
				}
				for _, name := range []string{"cni0", "flannel.1"} {
					members[tr.oneOf("public", "work", "home", "")] += `<interface name="` + name + `"/>`
				}
				var configuration string
				for _, name := range []string{"public", "work", "home"} {
					zone := tr.randomZone(members[name])
					tr.node.feed("cat > /etc/firewalld/zones/"+name+".xml", zone)
					configuration += name + ": " + zone + "\n"
				}
				// The daemon is slow to notice new files, so their listing is taken once it has loaded them.
				tr.node.reloadFirewalld()
				tr.node.dumpFirewalld()
				tr.compare(tr.load(), "firewall-cmd --reload", configuration)
			}
		})
	}
}

func (tr *trial) randomUFWRule() string {
	verdict := tr.oneOf("allow", "allow", "deny", "reject")
	port := tr.oneOf(append(trialPorts, "7002:7003")...)
	return "ufw " + tr.oneOf(
		verdict+" "+port+"/tcp",
		verdict+" proto tcp from "+tr.oneOf(trialSources...)+" to any port "+port,
		verdict+" from "+tr.oneOf(trialSources...),
		verdict+" in on "+tr.oneOf("cni0", "flannel.1"),
		verdict+" out 7001/tcp",
		"route "+verdict+" from "+tr.oneOf(trialSources...),
	)
}

func TestEventUFWIsAsGenerated(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, 2)
	tr.node.sh(privateConfig + `sed -i 's/^\(IPT_MODULES\|IPT_SYSCTL\)=.*/\1=""/' /etc/default/ufw`)
	tr.node.restoreRules()
	tr.node.sh(noAccepts + "ufw allow 8472/udp")
	dump(tr.nodes)
	for range 3 {
		tr.node.sh("cd " + tr.node.dumped() + "; cp --parents /etc/ufw/*.rules /etc/ufw/ufw.conf /etc/default/ufw .")
		first := tr.randomUFWRule()
		deleteFirst := strings.NewReplacer("ufw route ", "ufw route delete ", "ufw ", "ufw delete ").Replace(first)
		commands := strings.Join([]string{
			first, tr.randomUFWRule(),
			"ufw default " + tr.oneOf("allow", "deny", "reject") + " " + tr.oneOf("incoming", "routed"),
			"ufw --force enable",
			tr.randomUFWRule(), tr.oneOf(tr.randomUFWRule(), deleteFirst),
		}, "; ")
		before := tr.load()
		tr.node.sh(commands)
		tr.compare(before, commands, commands)
	}
}
