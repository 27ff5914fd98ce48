package diag

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/synth"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// requireSameWithShortcuts walks all of a check's connections both ways, and
// returns how many paths failed.
func requireSameWithShortcuts(t *testing.T, c *cluster.Cluster, context string) (failing int) {
	p, err := plan.New(c, plan.Options{})
	if err != nil {
		t.Fatal(err)
	}
	plain, quick := sim.Walker{Cluster: c}, sim.Walker{Cluster: c, TakeShortcuts: true}
	var conn sim.Connection
	for e := range p.Entries {
		for target := range p.Targets {
			p.Connections(&p.Targets[target], &p.Entries[e], &conn, func(plan.Column) {
				want, got := plain.Walk(&conn), quick.Walk(&conn)
				if !slices.EqualFunc(want, got, func(a, b sim.Path) bool {
					failing += len(a.Bypassed) + map[bool]int{true: 1}[a.Outcome.Fails()]
					return math.Abs(a.Share-b.Share) < 1e-12 && a.Outcome == b.Outcome && a.Target == b.Target && a.Source == b.Source &&
						a.BackendName() == b.BackendName() && slices.Equal(a.NodesWithGaps, b.NodesWithGaps) && stopOf(&a) == stopOf(&b)
				}) {
					t.Fatalf("%s → %s after %s:\nplain %+v\nquick %+v", conn.From, conn.To, context, want, got)
				}
			})
		}
	}
	slices.Sort(plain.Assumptions)
	if slices.Sort(quick.Assumptions); !slices.Equal(plain.Assumptions, quick.Assumptions) {
		t.Errorf("assumptions %q, with shortcuts %q", plain.Assumptions, quick.Assumptions)
	}
	return failing
}

func stopOf(p *sim.Path) string {
	if p.Stop == nil {
		return ""
	}
	return fmt.Sprint(p.Stop.Action, p.Stop.Place, p.Stop.Kind, p.Stop.Source)
}

func TestShortcutsChangeNoRecordedAnswer(t *testing.T) {
	for _, r := range recordings(t) {
		if !strings.HasSuffix(r.name, ".fixed") {
			requireSameWithShortcuts(t, wholeCluster(t, recorded(r.name)), r.name)
		}
	}
}

// randomFaults applies a few commands, each on one node or on all, and returns them as --what-if takes them.
func randomFaults(random *rand.Rand, c *cluster.Cluster) (_ *cluster.Cluster, commands []string) {
	for range 1 + random.IntN(3) {
		nodes, command := c.Nodes, randomCommand(random, c)
		if random.IntN(4) > 0 {
			nodes = nodes[random.IntN(len(nodes)):][:1]
		}
		for _, n := range nodes {
			if edited, err := change.Apply(c, n, command); err == nil { // some fit only one shape
				c, commands = edited, append(commands, n.Name+": "+command)
			}
		}
	}
	return c, commands
}

// Each round singles out some endpoints, Services or nodes in ways that a shortcut might overlook.
func TestShortcutsChangeNoAnswer(t *testing.T) {
	random, effective, rounds := rand.New(rand.NewPCG(*shortcutSeed, 2)), 0, 0
	for _, shape := range shapes[:7] {
		shape.Nodes, shape.Services, shape.Endpoints = 5, 10, 3
		sound := wholeCluster(t, Input{FS: shape.Snapshot()})
		baseline := requireSameWithShortcuts(t, sound, "nothing")
		for range 60 {
			c, commands := randomFaults(random, sound)
			if rounds++; requireSameWithShortcuts(t, c, shape.name+"\n"+strings.Join(commands, "\n")) != baseline {
				effective++
			}
		}
	}
	if effective < rounds/2 {
		t.Errorf("only %d of %d rounds broke anything", effective, rounds)
	}
}

var shortcutSeed = flag.Uint64("shortcut-seed", 1, "the seed of the tests that compare shortcuts with the plain way")

// requireSameReport checks a snapshot with and without shortcuts, and returns the findings.
func requireSameReport(t *testing.T, s *Snapshot, opts CheckOptions) []report.Finding {
	t.Helper()
	got := check(t, s, opts)
	defer func(usual int) { sim.RunsBeforeShortcuts = usual }(sim.RunsBeforeShortcuts)
	sim.RunsBeforeShortcuts = math.MaxInt
	want := check(t, s, opts)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("with shortcuts, after\n%s\n%s", strings.Join(opts.WhatIf, "\n"), diff)
	}
	return got.Findings
}

func TestShortcutsChangeNoReport(t *testing.T) {
	random, found := rand.New(rand.NewPCG(*shortcutSeed, 3)), map[string]bool{}
	for _, shape := range []int{0, 1, 3, 4, 5, 6} {
		c := shapes[shape].Cluster
		c.Nodes, c.Services, c.Endpoints = 4, 8, 3
		s := load(t, Input{FS: c.Snapshot()})
		for round := range 15 {
			var opts CheckOptions
			_, opts.WhatIf = randomFaults(random, wholeCluster(t, Input{FS: c.Snapshot()}))
			if round%4 == 0 {
				opts.Ignore = []string{"forward-drop:ns0/svc-0", "route-missing:ns4/svc-4", "rule-blocks:ns5/svc-5"}
			}
			for _, f := range requireSameReport(t, s, opts) {
				found[f.ID] = true
			}
		}
	}
	for _, id := range []string{"forward-drop", "forwarding-off", "route-missing", "rule-blocks", "stale-endpoints"} {
		if !found[id] {
			t.Errorf("no round led to %s", id)
		}
	}
}

// Random faults seldom have these shapes.
func TestShortcutsKeepApartWhatDiffers(t *testing.T) {
	s := load(t, Input{FS: synth.Cluster{Nodes: 3, Services: 8, Endpoints: 3}.Snapshot()})
	for name, commands := range map[string]string{
		"the fix names each node port": "iptables -t mangle -A PREROUTING -m conntrack --ctstate NEW -j ACCEPT && " +
			"iptables -t mangle -A PREROUTING ! -d 172.20.0.11 -j ACCEPT && iptables -t mangle -P PREROUTING DROP",
		"a set pairs each source with a pod": "nft add table ip t; nft add chain ip t c '{ type filter hook forward priority 5; }'; " +
			"nft add rule ip t c ip saddr . ip daddr { 10.128.1.2 . 10.128.0.6, 10.128.1.9 . 10.128.0.7 } drop",
	} {
		if found := requireSameReport(t, s, CheckOptions{WhatIf: []string{"node-0001: " + commands}}); found[0].ID != "rule-blocks" {
			t.Errorf("%s: got %+v, want rule-blocks", name, found)
		}
	}
}

// Each ruleset is added to one node, and singles out a pod, a Service or a peer without naming it to the class.
func TestShortcutsSeeWhatNoAddressShows(t *testing.T) {
	table := func(family string, lines ...string) string {
		return "table " + family + " t {\n" + strings.Join(lines, "\n") + "\n}\n"
	}
	for name, ruleset := range map[string]string{
		"the policy of a bridge port's chain": table("netdev",
			"chain c {", `type filter hook ingress device "veth8" priority 0; policy drop;`, "}"),
		"a label that is set before the DNAT": table("ip",
			"chain pre {", "type nat hook prerouting priority -110;", "tcp dport != 30006 ct label set 1", "}",
			"chain on {", "type filter hook forward priority 5;", "ct label 1 accept", "drop", "}"),
		"an SNAT that changes nothing for the first peer": table("ip",
			"chain post {", "type nat hook postrouting priority 90;", `ip saddr 172.20.0.0/16 oifname "cni0" snat to 172.20.0.10`, "}"),
		"a reply that is the first to meet NAT": table("ip",
			"chain raw {", "type filter hook prerouting priority -300;", `iifname "eth0" tcp dport 8080 notrack`, "}",
			"chain pre {", "type nat hook prerouting priority -110;", `ip daddr 172.20.0.13 tcp sport 8080 dnat to 172.20.0.14`, "}"),
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{t: t, files: synth.Cluster{Nodes: 8, Services: 16, Endpoints: 3}.Snapshot()}
			const node = "nodes/node-0001/"
			var neighbours, fdb string
			for i := 2; i < 10; i++ {
				f.append(node+"ip-addr.txt", fmt.Sprintf("1%d: veth%[1]d@if2: <BROADCAST,UP,LOWER_UP> mtu 1450 master cni0 state UP\n", i))
				neighbours += fmt.Sprintf("10.128.1.%d dev cni0 lladdr 02:00:00:00:00:0%[1]d REACHABLE\n", i)
				fdb += fmt.Sprintf("02:00:00:00:00:0%d dev veth%[1]d master cni0\n", i)
			}
			f.replace(node+"iptables-nft-save.txt", `^-A POSTROUTING`, "-A POSTROUTING -d 172.20.0.0/16 -j ACCEPT\n$0")
			f.write(node+"ip-neigh.txt", neighbours)
			f.write(node+"bridge-fdb.txt", fdb)
			f.write(node+"nft-ruleset.txt", ruleset)
			requireSameWithShortcuts(t, wholeCluster(t, Input{FS: f.files}), ruleset)
		})
	}
}

func TestEveryNodeIsStale(t *testing.T) {
	files := synth.Cluster{Nodes: 6, Services: 12, Endpoints: 3}.Snapshot()
	for name, file := range files {
		if strings.HasSuffix(name, "iptables-nft-save.txt") {
			file.Data = regexp.MustCompile(`(--to-destination 10\.128\.\d+\.)`).ReplaceAll(file.Data, []byte("${1}10"))
		}
	}
	found := requireSameReport(t, load(t, Input{FS: files}), CheckOptions{})
	if len(found) != 1 || found[0].ID != "stale-endpoints" || len(found[0].Nodes) != 6 || len(found[0].Services) != 12 {
		t.Errorf("want stale-endpoints alone, on every node and for every Service; got %+v", found)
	}
}

func TestAServiceWithManyEndpoints(t *testing.T) {
	c := sized(synth.Cluster{}, 4, 2, 60)
	requireSameWithShortcuts(t, wholeCluster(t, Input{FS: c.Snapshot()}), "nothing")
	requireSameReport(t, load(t, Input{FS: c.Snapshot()}), CheckOptions{})
}

func randomCommand(random *rand.Rand, c *cluster.Cluster) string {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	index := random.IntN(len(c.Services))
	s := c.Services[index]
	port := s.Ports[0]
	pod := port.Endpoints[random.IntN(len(port.Endpoints))].Addr.Addr()
	network := fmt.Sprintf("%s/%d", pod, 29+random.IntN(4))
	peer, other := c.Nodes[random.IntN(len(c.Nodes))], c.Nodes[random.IntN(len(c.Nodes))]
	block := peer.Blocks[0]
	fromPeer := pick("-s "+peer.Addrs[0].String(), "-s "+block.String())
	match := pick("-d "+network, "-s "+network, fromPeer, "-d "+peer.Addrs[0].String(), "-d "+block.String(), "-d "+s.ClusterIPs[0].String(), "-s "+s.ClusterIPs[0].String(),
		fmt.Sprint("-p tcp --sport ", port.NodePort), fmt.Sprint("-p tcp -m multiport --ports 1,", port.NodePort),
		fmt.Sprint("-m conntrack --ctorigdstport ", port.NodePort), "-m conntrack --ctorigdst "+s.ClusterIPs[0].String(),
		"-m conntrack --ctstate DNAT --ctreplsrc "+network, "-d 0.0.0.5/0.0.0.7", fmt.Sprintf("-m iprange --dst-range %s-%s", pod, pod.Next()),
		"-d "+network+" -m statistic --mode random --probability 0.5", "-d "+network+" -m limit --limit 1/s")
	endpointChain := fmt.Sprintf("KUBE-SEP-%016X", pod.AsSlice())
	return pick(
		"iptables -I FORWARD "+match+" -j "+pick("DROP", "REJECT"),
		"iptables -t mangle -I "+pick("PREROUTING ", "POSTROUTING ", "OUTPUT ")+match+" -j "+pick("DROP", "MARK --set-mark 0"),
		"iptables -t raw -I PREROUTING "+match+" -j "+pick("DROP", "NOTRACK"),
		"iptables -t nat -I POSTROUTING "+match+" -j "+pick("ACCEPT", "SNAT --to-source 192.0.2.1", "SNAT --to-source "+other.Addrs[0].String()),
		"iptables -t nat -I PREROUTING -d "+network+" -j DNAT --to-destination 192.0.2.1",
		"iptables -t nat -I "+endpointChain+" -j "+pick("RETURN", "MARK --set-mark 1", "CONNMARK --set-mark 1")+
			" && iptables -I FORWARD -m "+pick("mark", "connmark")+" --mark 1 -j DROP",
		"iptables -t nat -I "+pick(endpointChain, "KUBE-SERVICES", "POSTROUTING")+" -m statistic --mode random --probability 0.25 -j MARK --set-mark 1"+
			" && iptables -I FORWARD -d "+network+" -m mark --mark 1 -j DROP",
		"nft insert rule ip kube-proxy nat-postrouting ip daddr { "+pod.String()+", 192.0.2.1 } drop",
		"ip route add "+pick("blackhole ", "unreachable ")+pod.String(),
		"ip rule add "+pick("to ", "from ")+pick(pod.String(), block.String(), peer.Addrs[0].String())+" blackhole",
		"iptables -t mangle -I PREROUTING -m conntrack --ctstate ESTABLISHED -p tcp --dport 30000:32767 -j DROP",
		"nft add table ip t; nft add chain ip t c '{ type filter hook forward priority 5; }'; nft add rule ip t c "+pick(
			fmt.Sprintf("ip saddr . ip daddr { %s . %[1]s, %s . %[2]s } drop", pod, nth(block, 3)),
			fmt.Sprintf("ip saddr . ip daddr { %s . %s, %[1]s . %[3]s, %[3]s . %[3]s } drop", nth(block, 2), pod, nth(block, 3)),
			fmt.Sprintf("ip daddr . tcp dport { %s . 8080, %s . 8080, %s . 80 } drop", pod, nth(block, 2), nth(block, 3))),
		"ip route del "+block.String(),
		"ip route replace "+pick(block.String(), peer.Addrs[0].String())+" via "+pick(other.Addrs[0].String(), "172.20.0.1", "172.20.9.9")+" dev eth0",
		"iptables -t nat -I PREROUTING "+fromPeer+" -p tcp --dport 8080 -j DNAT --to-destination "+pod.String()+":8080",
		"iptables -t nat -I "+endpointChain+" -p tcp -j DNAT --to-destination "+pick(nth(block, 2), nth(block, 200), nth(block, 201))+":8080",
		pick("iptables -P FORWARD DROP", "iptables -A FORWARD -j REJECT", "sysctl -w net.ipv4.ip_forward=0", "sysctl -w net.ipv4.conf.all.rp_filter=1"),
		pick("iptables -P FORWARD DROP", "sysctl -w net.ipv4.ip_forward=0", "iptables -I INPUT "+fromPeer+" -j DROP"),
	)
}

// nth returns an address in a /24.
func nth(block netip.Prefix, n byte) string {
	b := block.Addr().As4()
	b[3] = n
	return netip.AddrFrom4(b).String()
}
