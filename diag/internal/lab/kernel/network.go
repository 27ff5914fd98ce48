//go:build lab

package kernel

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// network is a Setup made real. The far client's namespace is also the gateway,
// and holds the switch that joins the near client and the nodes.
type network struct {
	Setup
	hosts map[string]*namespace
}

// The last bytes of MACs. Every neighbour is static, so that nothing waits for
// ARP and no rule can break it.
const (
	gatewayMAC, nearMAC                              = 1, 2
	nodeMAC, bridgeMAC, tunnelMAC, podMAC, podEndMAC = 0x10, 0x20, 0x30, 0x40, 0x50
)

func mac(last int) string { return fmt.Sprintf("02:00:00:00:00:%02x", last) }

func newNetwork(s Setup) *network {
	n := &network{s, map[string]*namespace{}}
	for _, name := range append(append([]string{farClient, nearClient}, nodeNames[:]...), podNames[:]...) {
		n.hosts[name] = newNamespace()
		// A new namespace copies some IPv4 settings from the machine's.
		for _, conf := range []string{"all", "default", "lo"} {
			const settings = "rp_filter accept_redirects send_redirects route_localnet accept_local src_valid_mark forwarding"
			for _, setting := range strings.Fields(settings) {
				n.hosts[name].set("net/ipv4/conf/"+conf+"/"+setting, "0")
			}
			n.hosts[name].set("net/ipv6/conf/"+conf+"/accept_redirects", "0", "net/ipv6/conf/"+conf+"/accept_dad", "0",
				"net/ipv6/conf/"+conf+"/router_solicitations", "0", "net/ipv6/conf/"+conf+"/disable_ipv6", s.either("1", "0"))
		}
		n.hosts[name].set("net/ipv4/icmp_ratelimit", "0", "net/ipv4/icmp_ratemask", "0",
			"net/ipv6/icmp/ratelimit", "0", "net/ipv6/icmp/ratemask", "",
			"net/ipv4/tcp_synack_retries", "0") // so that a half-open connection dies in silence
	}
	n.addOutside()
	for i := range nodeNames {
		n.addNode(i)
	}
	for i := range podNames {
		n.addPod(i)
	}
	return n
}

func (n *network) close() {
	for _, host := range n.hosts {
		host.close()
	}
}

func (n *network) ip(host string, s Script) {
	n.hosts[host].run(n.either("ip -4", "ip -6")+" -batch -", s.String())
}

func (s *Script) neighbour(addr string, last int, link string) {
	s.add("neigh replace", addr, "lladdr", mac(last), "nud permanent dev", link)
}

// joinLAN returns the commands that put a link on the nodes' network.
func (n *network) joinLAN(link string, addrs ...string) (s Script) {
	s.add("link set lo up")
	s.add("link set", link, "up")
	for _, addr := range addrs {
		s.add("addr add", addr+n.subnet(), "dev", link)
	}
	for addr, last := range map[string]int{n.gateway(): gatewayMAC, n.near(): nearMAC,
		n.node(0): nodeMAC, n.secondary(0): nodeMAC, n.node(1): nodeMAC + 1, n.secondary(1): nodeMAC + 1} {
		if addr != addrs[0] && addr != addrs[len(addrs)-1] {
			s.neighbour(addr, last, link)
		}
	}
	return s
}

// fuse ends the loops that no TTL does, which would take all the machine's CPUs:
// NAT or a refusal of a tunnel's outer packet can send it back into the tunnel.
const fuse = `table bridge fuse {
	chain frames {
		type filter hook prerouting priority 0
		meta length > 700 drop
		limit rate over 5000/second burst 10000 packets drop
	}
}
`

// awaitQuiet waits until no packet moves on the nodes. If some go on for ever,
// it cuts the links and fails.
func (n *network) awaitQuiet() {
	counters := func() (all string) {
		for _, name := range nodeNames {
			n.hosts[name].enter()
			all += string(must(os.ReadFile("/proc/thread-self/net/dev")))
		}
		return all
	}
	for range 50 {
		if before := counters(); counters() == before {
			return
		}
		time.Sleep(2 * time.Millisecond)
	}
	for i, name := range nodeNames {
		for _, link := range n.links(i) {
			n.hosts[name].run("ip link set "+link+" down", "")
		}
	}
	check(errors.New("the rules keep packets going round for ever"))
}

func (n *network) addOutside() {
	n.hosts[farClient].set("net/bridge/bridge-nf-call-iptables", "0", "net/bridge/bridge-nf-call-ip6tables", "0", n.forwarding(), "1")
	s := Script{{"link add switch address", mac(gatewayMAC), "type bridge mcast_snooping 0"}}
	for host, last := range map[string]int{nearClient: nearMAC, nodeNames[0]: nodeMAC, nodeNames[1]: nodeMAC + 1} {
		s.add("link add to-"+host, "type veth peer name eth0 address", mac(last), "netns", n.hosts[host].path())
		s.add("link set to-"+host, "master switch up")
	}
	s = append(s, n.joinLAN("switch", n.gateway())...)
	s.add("addr add", n.far(), "dev lo")
	s.add("route add blackhole default")
	// Only what the clients send goes to a node; the gateway drops what it is given.
	var services Script
	for i := range nodeNames {
		services.add("route add", n.service(i), "via", n.node(i), "table 7")
	}
	services.add("rule add iif lo lookup 7")
	n.ip(farClient, append(s, services...))
	n.hosts[farClient].run("nft -f -", fuse)
	s = n.joinLAN("eth0", n.near())
	s.add("route add default via", n.gateway())
	n.ip(nearClient, append(s, services...))
}

func (s Setup) forwarding() string {
	return s.either("net/ipv4/conf/all/forwarding", "net/ipv6/conf/all/forwarding")
}

func (n *network) addNode(i int) {
	host, peer := n.hosts[nodeNames[i]], 1-i
	host.set(n.forwarding(), "1")
	s := n.joinLAN("eth0", n.node(i), n.secondary(i))
	s.add("route add default via", n.gateway())
	var fdb Script
	if n.Bridged {
		s.add("link add cni0 address", mac(bridgeMAC+i), "up type bridge mcast_snooping 0")
		s.add("addr add", n.bridge(i)+n.subnet(), "dev cni0")
	}
	for pod := 2 * i; pod < 2*i+2; pod++ {
		link := podLink(pod)
		s.add("link add", link, "address", mac(podEndMAC+pod), "up type veth peer name eth0 address", mac(podMAC+pod),
			"netns", n.hosts[podNames[pod]].path())
		if n.Bridged {
			s.add("link set", link, "master cni0")
			s.add("link set", link, "type bridge_slave hairpin", when(n.Hairpin, "on")+when(!n.Hairpin, "off"))
			s.neighbour(n.pod(pod), podMAC+pod, "cni0")
			fdb.add("fdb add", mac(podMAC+pod), "dev", link, "master static")
		} else {
			s.add("route add", n.pod(pod), "dev", link)
			s.neighbour(n.pod(pod), podMAC+pod, link)
		}
	}
	if n.VXLAN {
		s.add("link add flannel.1 address", mac(tunnelMAC+i), fmt.Sprint("up type vxlan id 1 dstport ", tunnelPort),
			"local", n.node(i), "dev eth0 nolearning")
		s.add("addr add", n.endpoint(i)+n.single(), "dev flannel.1")
		s.add("route add", n.block(peer), "via", n.endpoint(peer), "dev flannel.1 onlink")
		s.neighbour(n.endpoint(peer), tunnelMAC+peer, "flannel.1")
		fdb.add("fdb add", mac(tunnelMAC+peer), "dev flannel.1 dst", n.node(peer))
	} else {
		s.add("route add", n.block(peer), "via", n.node(peer))
	}
	n.ip(nodeNames[i], s)
	if fdb != nil {
		host.run("bridge -batch -", fdb.String())
	}
	host.run("ipset -exist restore", n.IPSets)
	host.addAccount()
}

func (n *network) addPod(pod int) {
	s, node := Script{{"link set lo up"}, {"link set eth0 up"}}, pod/2
	if n.Bridged {
		s.add("addr add", n.pod(pod)+n.subnet(), "dev eth0")
		s.add("route add default via", n.bridge(node))
		s.neighbour(n.bridge(node), bridgeMAC+node, "eth0")
		s.neighbour(n.endpoint(node), bridgeMAC+node, "eth0")
		s.neighbour(n.pod(pod^1), podMAC+(pod^1), "eth0")
	} else {
		router := n.either("169.254.1.1", "fe80::1")
		s.add("addr add", n.pod(pod)+n.single(), "dev eth0")
		s.add("route add default via", router, "dev eth0 onlink")
		s.neighbour(router, podEndMAC+pod, "eth0")
	}
	n.ip(podNames[pod], s)
}
