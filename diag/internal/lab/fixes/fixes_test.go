//go:build lab && linux

package fixes

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// The sound clusters that most scenarios start from.
const (
	// vxlan has iptables-nft, and backends on kube2 (10.42.1.2:80) and kube3, at node port 31906.
	vxlan = "forward-drop-one-node.fixed"
	// routed has iptables-nft, no tunnel, and backends on srv11 and srv12, at node port 31336.
	routed = "route-missing-host-gw.fixed"
	// hostNetwork has iptables-legacy, and a backend on kube2's own port 8000.
	hostNetwork = "healthy-hostnetwork"
)

// noAccepts takes away what lets pod traffic through a strict FORWARD chain.
const noAccepts = `
for tool in iptables-nft iptables-legacy; do
	$tool-save | grep -e '^-A FORWARD .*-j FLANNEL-FWD' -e '^-A FORWARD -[sd] .* ACCEPT' | sed 's/^-A/-D/' | xargs -r -L 1 $tool
done
`

// hardening writes a native table with one base chain.
func hardening(hook, policy, rules string) string {
	return "nft -f - << 'END'\ntable inet hardening {\nchain guard {\ntype filter hook " + hook + " priority 10; policy " + policy + "\n" + rules + "\n}\n}\nEND\n"
}

// The slowest come first.
var scenarios = []scenario{
	{cause: "firewalld-blocks", name: "nftables, tunnel and forwarding", recording: vxlan, node: "kube2", breaks: firewalld("nftables", "public", "")},
	{cause: "firewalld-blocks", name: "nftables, own zone and hostNetwork", recording: hostNetwork, node: "kube2", breaks: firewalld("nftables", "k8s_nodes", openTunnel)},
	{cause: "firewalld-blocks", name: "nftables, no tunnel", recording: routed, node: "srv11.lab.example", breaks: firewalld("nftables", "public", "<masquerade/>")},
	{cause: "firewalld-blocks", name: "iptables, tunnel and forwarding", recording: vxlan, node: "kube2", breaks: firewalld("iptables", "public", "")},
	{cause: "firewalld-blocks", name: "iptables, no tunnel", recording: routed, node: "srv11.lab.example", breaks: firewalld("iptables", "public", "")},

	{cause: "forward-drop", name: "iptables-nft", recording: vxlan, node: "kube2", sh: noAccepts + "iptables-nft -P FORWARD DROP"},
	{cause: "forward-drop", name: "iptables-legacy beside iptables-nft", recording: vxlan, node: "kube2", sh: "iptables-legacy -P FORWARD DROP"},
	{cause: "forward-drop", name: "closing reject", recording: hostNetwork, node: "kube2", sh: noAccepts + "iptables-legacy -A FORWARD -j REJECT --reject-with icmp-host-prohibited"},
	{cause: "forward-drop", name: "ip6tables", recording: "dual-stack-ip6tables-forward-drop.fixed", node: "elm", sh: "ip6tables-legacy -P FORWARD DROP"},
	{cause: "forward-drop", name: "nft policy", recording: hostNetwork, node: "kube1", sh: hardening("forward", "drop", "")},
	{cause: "forward-drop", name: "nft closing reject after an earlier fix", recording: vxlan, node: "kube2",
		sh: hardening("forward", "accept", "ip daddr 10.99.0.0/16 accept comment \"kubectl-nodeport\"\nct state established accept\nreject")},
	{cause: "forward-drop", name: "Calico's policy", recording: "calico-real-network-policy", node: "app01", sh: hardening("forward", "drop", ""),
		dials: toClusterIP("checkout"), denied: toClusterIP("curl")},
	{cause: "forward-drop", name: "kube-router's policy", recording: "kube-router-real-network-policy", node: "kube2", sh: "iptables-legacy -P FORWARD DROP",
		dials: toClusterIP("checkout"), denied: toClusterIP("debug")},

	{cause: "rule-blocks", name: "a rule with quotes", recording: vxlan, node: "kube2",
		sh: `iptables-nft -I FORWARD 2 -p tcp --sport 80 -m comment --comment 'it'\''s "$HOME"; a\b' -j DROP`},
	{cause: "rule-blocks", name: "several rules of a chain", recording: vxlan, node: "kube2", sh: `
		for port in 31906 1 80 2; do iptables-legacy -t mangle -A PREROUTING -p tcp --dport $port -j DROP; done
		iptables-legacy -t mangle -A PREROUTING -p tcp --sport 80 -j DROP`},
	{cause: "rule-blocks", name: "nft", recording: vxlan, node: "kube2", sh: hardening("forward", "accept", "tcp dport 23 drop\niifname ens3 tcp dport 80 drop")},
	{cause: "rule-blocks", name: "blocklist", recording: vxlan, node: "kube1", from: "external:" + farClient, dials: fromAfar(""), sh: `
		ipset create blocked hash:net; ipset add blocked 203.0.113.0/24
		iptables-nft -t raw -A PREROUTING -m set --match-set blocked src -j DROP`},
	{cause: "rule-blocks", name: "input policy", recording: hostNetwork, node: "kube2",
		sh: hardening("input", "drop", "ct state established accept\nudp dport 8472 accept")},
	{cause: "rule-blocks", name: "notrack", recording: vxlan, node: "kube1", sh: "iptables-nft -t raw -A PREROUTING -p tcp --dport 31906 -j NOTRACK"},

	{cause: "overlay-blocked", name: "input", recording: vxlan, node: "kube2", sh: "iptables-nft -A INPUT -p udp -j REJECT"},
	{cause: "overlay-blocked", name: "nft output", recording: vxlan, node: "kube2", sh: hardening("output", "accept", "udp dport 8472 drop")},
	{cause: "health-check-blocked", name: "nft", recording: "healthy-local-pod-on-every-node", node: "boreas", dials: healthChecks,
		sh: hardening("input", "drop", "ct state established accept\nudp dport 8472 accept")},

	{cause: "ufw-blocks", name: "tunnel and routing", recording: vxlan, node: "kube2", breaks: func(_ *cluster, n *node) { n.startUFW(); n.sh(noAccepts) }},
	{cause: "ufw-blocks", name: "outgoing", recording: vxlan, node: "kube2", breaks: ufw("allow 8472/udp", "deny out 8000:9000/udp")},
	{cause: "ufw-blocks", name: "a deny of the very port", recording: hostNetwork, node: "kube2", breaks: ufw("allow 8472/udp", "default allow routed", "deny 8000/tcp")},
	{cause: "ufw-blocks", name: "routing to hostNetwork", recording: hostNetwork, node: "kube1", breaks: ufw("allow 8472/udp"),
		essential: &essential{"default/kubernetes", podsToAPIService}},

	{cause: "forwarding-off", name: "IPv4", recording: vxlan, node: "kube2", sh: "sysctl -w net.ipv4.ip_forward=0"},
	{cause: "forwarding-off", name: "one link", recording: vxlan, node: "kube2", sh: "sysctl -w net.ipv4.conf.flannel/1.forwarding=0"},
	{cause: "forwarding-off", name: "IPv6", recording: "dual-stack-ip6tables-forward-drop.fixed", node: "elm", sh: "sysctl -w net.ipv6.conf.all.forwarding=0"},
	{cause: "bridge-netfilter-off", recording: "bridge-nf-call-off.fixed", node: "nuc-2", sh: "sysctl -w net.bridge.bridge-nf-call-iptables=0"},
	{cause: "hairpin-off", recording: vxlan, node: "kube2", sh: "bridge link set dev veth1 hairpin off"},
	{cause: "reverse-path-drop", recording: "rp-filter-two-nics.fixed", node: "app01", from: "external:" + farClient, dials: fromAfar("192.168.200.12"),
		sh: "sysctl -w net.ipv4.conf.all.rp_filter=1 net.ipv4.conf.ens224.rp_filter=1"},
	{cause: "route-missing", name: "tunnel", recording: vxlan, node: "kube1", sh: "ip route del 10.42.1.0/24"},
	{cause: "route-missing", name: "wrong gateway", recording: routed, node: "srv10.lab.example", sh: "ip route replace 10.42.2.0/24 via 192.168.56.1"},
	{cause: "route-missing", name: "blackhole", recording: routed, node: "srv10.lab.example", sh: "ip route replace blackhole 10.42.2.0/24"},
	{cause: "overlay-misaddressed", name: "address", recording: vxlan, node: "kube1",
		sh: "bridge fdb replace $(ip neigh show 10.42.1.0 dev flannel.1 | cut -d ' ' -f 3) dev flannel.1 dst 10.156.0.99 self permanent"},
	{cause: "overlay-misaddressed", name: "MAC", recording: vxlan, node: "kube1", sh: `
		bridge fdb del $(ip neigh show 10.42.1.0 dev flannel.1 | cut -d ' ' -f 3) dev flannel.1 dst 10.156.0.41 self
		bridge fdb add 02:00:00:00:00:99 dev flannel.1 dst 10.156.0.41 self permanent
		ip neigh replace 10.42.1.0 lladdr 02:00:00:00:00:99 dev flannel.1`},

	{cause: "reply-bypasses-nat", recording: routed, node: "srv10.lab.example", sh: "iptables-nft -t nat -F POSTROUTING; nft flush chain ip kube-proxy masquerading",
		essential: &essential{"kube-system/kube-dns", dnsToItself}},
	{cause: "traffic-diverted", name: "nft", recording: vxlan, node: "kube1",
		sh: "nft 'table ip proxy { chain catch { type nat hook prerouting priority -150; tcp dport 31906 redirect to 3128; }; }'"},
	{cause: "traffic-diverted", name: "iptables", recording: vxlan, node: "kube1", sh: "iptables-nft -t nat -I PREROUTING -p tcp --dport 31906 -j REDIRECT --to-ports 3128"},
	{cause: "hostport-stale", recording: "hostport-stale.fixed", node: "elm", sh: `
		iptables-nft -t nat -N CNI-DN-0123456789abcdef01234
		iptables-nft -t nat -A CNI-DN-0123456789abcdef01234 -p tcp --dport 80 -j DNAT --to-destination 10.217.1.99:80
		iptables-nft -t nat -I CNI-HOSTPORT-DNAT -p tcp -m comment --comment 'dnat name: "cbr0" id: "c52e"' -m multiport --dports 80 -j CNI-DN-0123456789abcdef01234`},
	{cause: "split-backends", name: "iptables-legacy", recording: vxlan, node: "kube1",
		sh: "iptables-nft-save -t nat | sed 's/10.42.1.2/10.42.1.99/g' | iptables-legacy-restore"},
	{cause: "split-backends", name: "nft", recording: vxlan, node: "kube1", final: true, sh: `nft -f - << 'END'
		table ip kube-proxy {
			chain service-ABCDEFGH-default/billing/tcp/main { meta l4proto tcp dnat to 10.42.1.99:80; }
			chain nat-prerouting {
				type nat hook prerouting priority dstnat
				fib daddr type local tcp dport 31906 goto service-ABCDEFGH-default/billing/tcp/main
			}
		}` + "\nEND"},

	{cause: "mtu-mismatch", recording: vxlan, node: "kube2", silent: true, final: true, sh: "ip link set ens3 mtu 1400"},
	{cause: "vxlan-checksum", recording: "hostnetwork-forward-drop-1.17.fixed", node: "kube1", silent: true,
		breaks: func(c *cluster, _ *node) { c.editObjects(`"kernelVersion": ?"[^"]*"`, `"kernelVersion":"3.10.0"`) }},
	// The real limit is the whole machine's, so a file stands in for it.
	{cause: "conntrack-full", recording: vxlan, node: "kube2", silent: true, sh: `
		echo 10 > /run/limit; echo 10 > /run/count
		mount --bind /run/limit /proc/sys/net/netfilter/nf_conntrack_max
		mount --bind /run/count /proc/sys/net/netfilter/nf_conntrack_count`},
}

func TestFix(t *testing.T) {
	var running errgroup.Group
	running.SetLimit(6) // more than t.Parallel would allow on two cores: they mostly wait
	for _, s := range scenarios {
		running.Go(func() error {
			t.Run(strings.TrimSuffix(s.cause+"/"+s.name, "/"), s.prove)
			return nil
		})
	}
	must(t, running.Wait())
}

const openTunnel = `<port port="8472" protocol="udp"/>`

func firewalld(backend, zone, elements string) func(*cluster, *node) {
	return func(_ *cluster, n *node) { n.startFirewalld(backend, zone, elements) }
}

func ufw(commands ...string) func(*cluster, *node) {
	return func(_ *cluster, n *node) { n.startUFW(commands...) }
}

// toClusterIP dials the Service from the pod whose name starts so.
func toClusterIP(client string) func(*cluster) []dial {
	return func(c *cluster) []dial {
		return slices.DeleteFunc(c.promised(), func(d dial) bool {
			return d.to.Addr().String() != c.services[0].Spec.ClusterIP || !strings.HasPrefix(d.from.name, client)
		})
	}
}

// podsToAPIService dials the API Service from every pod.
func podsToAPIService(c *cluster) (dials []dial) {
	for _, p := range c.pods {
		dials = append(dials, dial{from: p.namespace, to: c.clusterAddr("kubernetes", 443)})
	}
	return dials
}

// dnsToItself starts the pods of DNS, and dials their own Service from each.
func dnsToItself(c *cluster) (dials []dial) {
	others := len(c.pods)
	for _, object := range objects[corev1.Pod](c, "Pod") {
		if strings.HasPrefix(object.Name, "coredns-") {
			c.startPod(object)
		}
	}
	for _, p := range c.pods[others:] {
		dials = append(dials, dial{from: p.namespace, to: c.clusterAddr("kube-dns", 53)})
	}
	return dials
}

// clusterAddr returns a port at the cluster IP of a Service.
func (c *cluster) clusterAddr(name string, port uint16) netip.AddrPort {
	services := objects[corev1.Service](c, "Service")
	i := slices.IndexFunc(services, func(s corev1.Service) bool { return s.Name == name })
	return netip.AddrPortFrom(netip.MustParseAddr(services[i].Spec.ClusterIP), port)
}

// fromAfar dials the node port from behind the gateway, at an address or else at the first node.
func fromAfar(addr string) func(*cluster) []dial {
	return func(c *cluster) []dial {
		to := c.nodes[0].addrs[0]
		if addr != "" {
			to = netip.MustParseAddr(addr)
		}
		return []dial{{c.outside, netip.AddrPortFrom(to, uint16(c.services[0].Spec.Ports[0].NodePort)), netip.MustParseAddr(farClient)}}
	}
}

// healthChecks puts a load balancer in front of the Service, and dials as it would.
func healthChecks(c *cluster) []dial {
	c.editObjects(`"type": ?"NodePort"\s*\},\s*"status": ?\{\s*"loadBalancer": ?\{\}`,
		`"type":"LoadBalancer","healthCheckNodePort":32000},"status":{"loadBalancer":{"ingress":[{"hostname":"lb.example"}]}`)
	dials := c.promised()
	for _, n := range c.nodes {
		n.listen(n.name, "32000")
		dials = append(dials, dial{from: c.outside, to: netip.AddrPortFrom(n.addrs[0], 32000)})
	}
	return dials
}

// A deleted entry cannot be put back, so this fix has no undo.
func TestStaleConntrackEntryIsDeleted(t *testing.T) {
	t.Parallel()
	c := restore(t, "healthy-udp")
	n := c.node("app01")
	var flow net.Conn
	open := func() {
		must(t, c.outside.inside(func() (err error) { flow, err = net.Dial("udp", "192.168.1.26:31613"); return err }))
	}
	answered := func() bool {
		_, _ = flow.Write([]byte("?"))
		must(t, flow.SetReadDeadline(time.Now().Add(time.Second)))
		_, err := flow.Read(make([]byte, 64))
		return err == nil
	}
	if open(); !eventually(answered) {
		t.Fatal("the sound cluster does not work")
	}
	must(t, flow.Close())

	const goneEndpoint = " PREROUTING -p udp --dport 31613 -j DNAT --to-destination 172.28.189.99:9125"
	n.sh("iptables-nft -t nat -I" + goneEndpoint)
	open()
	defer func() { _ = flow.Close() }()
	answered()
	if n.sh("iptables-nft -t nat -D" + goneEndpoint); answered() {
		t.Fatal("the flow did not stay with the old endpoint")
	}
	fix, _ := scenario{cause: "conntrack-stale"}.fix(c)
	c.run(fix, func(command report.Command) string { return command.Run })
	if !eventually(answered) {
		t.Error("after the fix, the flow gets no answer")
	}
}
