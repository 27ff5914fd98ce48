package kernel

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	// casesPerSetup is how many cases in a row share their namespaces.
	casesPerSetup      = 40
	connectionsPerCase = 104
)

// Generate returns the nth case of a seed. Each case gives one node a new
// ruleset and leaves the other's as it was, which halves the cost of loading.
func Generate(seed uint64, n int) Case {
	block := n / casesPerSetup
	c := Case{Setup: newGenerator(Setup{}, seed, "setup", block).setup(block)}
	for _, i := range []int{n - 1, n} {
		g, lasting := newGenerator(c.Setup, seed, "rules", i), newGenerator(c.Setup, seed, "lasting", i>>3<<1|i&1)
		g.self, lasting.self = i&1, i&1
		c.Nodes[g.self] = g.rules(lasting)
	}
	c.Connections = newGenerator(c.Setup, seed, "connections", n).connections()
	return c
}

// generator draws from the few addresses, ports and marks that the connections
// use, so that rules do match.
type generator struct {
	Setup
	*rand.Rand
	// self is the node that the rules are for.
	self int
	// names counts the chains and sets made so far.
	names int
}

func newGenerator(s Setup, seed uint64, purpose string, n int) *generator {
	var key [32]byte
	copy(key[:], fmt.Sprintf("%c %x %d", purpose[0], seed, n))
	return &generator{Setup: s, Rand: rand.New(rand.NewChaCha8(key))}
}

func (g *generator) percent(p int) bool           { return g.IntN(100) < p }
func (g *generator) one(choices ...string) string { return choices[g.IntN(len(choices))] }

// word picks one of the words of a text.
func (g *generator) word(words string) string { return g.one(strings.Fields(words)...) }

func (g *generator) maybe(p int, text string) string {
	if g.percent(p) {
		return text
	}
	return ""
}

// several joins up to most different results of draw.
func (g *generator) several(most int, separator string, draw func() string) string {
	var drawn []string
	for range 1 + g.IntN(most) {
		if text := draw(); !slices.Contains(drawn, text) {
			drawn = append(drawn, text)
		}
	}
	return strings.Join(drawn, separator)
}

func (g *generator) words(most int, words string) string {
	return g.several(most, ",", func() string { return g.word(words) })
}

func (g *generator) name(prefix string) string {
	g.names++
	return prefix + strconv.Itoa(g.names)
}

func (g *generator) anyNode() string { return g.node(g.IntN(2)) }
func (g *generator) anyPod() string  { return g.pod(g.IntN(len(podNames))) }

func (g *generator) address() string {
	return g.one(g.anyNode(), g.anyNode(), g.anyPod(), g.anyPod(), g.anyPod(), g.near(), g.far(),
		g.service(g.IntN(2)), g.one(g.secondary(g.IntN(2)), g.loopback(), g.bridge(g.self), g.endpoint(g.IntN(2))))
}

func (g *generator) prefix() string {
	return g.one(g.lan(), g.podRange(), g.block(0), g.block(1), g.serviceRange(), g.pod(2*g.IntN(2))+g.either("/31", "/127"))
}

func (g *generator) network() string { return g.one(g.address(), g.prefix()) }

func (g *generator) addressRange() string {
	return g.one(g.pod(0)+"-"+g.pod(2), g.pod(1)+"-"+g.pod(3), g.node(1)+"-"+g.near(), g.node(0)+"-"+g.secondary(0))
}

func (g *generator) port() string { return g.word("80 80 8080 8080 81 30080 30081 8472") }

// ports never tells one ephemeral port from another, as the simulator has only one.
func (g *generator) ports(separator string) string {
	return strings.ReplaceAll(g.one(g.port(), g.port(), g.word("80-81 81-443 8080-8081 30080-30081 1-1023 1024-65535")), "-", separator)
}

func (g *generator) link() string {
	return g.one("eth0", "eth0", "lo", "cni0", "flannel.1", podLink(2*g.self), podLink(2*g.self+1))
}

func (g *generator) mark() string { return g.word("0x1 0x1 0x2 0x3 0x4000 0x4001") }

// backend is an address that a connection may be sent to.
func (g *generator) backend() string {
	if g.percent(85) {
		return g.anyPod()
	}
	return g.one(g.anyNode(), g.anyNode(), g.service(g.IntN(2)), g.loopback())
}

func (g *generator) backendPort() string { return g.word("80 80 80 8080 8080 8080 81 30080") }

// alias is an address that a connection may seem to come from.
func (g *generator) alias() string {
	return g.one(g.node(g.self), g.node(g.self), g.secondary(g.self), g.secondary(g.self), g.anyNode(), g.anyPod(), g.service(g.self))
}

func (g *generator) withPort(addr, port string) string {
	return g.either(addr, "["+addr+"]") + ":" + port
}

// setup goes through the eight kinds of network in turn.
func (g *generator) setup(block int) Setup {
	g.Setup = Setup{IPv6: block&1 != 0, Bridged: block&2 != 0, VXLAN: block&4 != 0, Hairpin: g.percent(70), Plain: g.percent(40)}
	g.IPSets = g.ipsets()
	return g.Setup
}

func (g *generator) ipsets() string {
	var s Script
	service := func() string { return g.word("tcp: udp:") + g.port() }
	create := func(name, kind string, member func() string) {
		s.add("create", name, kind, g.maybe(100*strings.Count(kind, "hash"), g.either("family inet", "family inet6")))
		for range 2 + g.IntN(6) {
			s.add("add", name, member())
		}
	}
	create("ip", "hash:ip", g.address)
	create("net", "hash:net", func() string { return g.network() + g.maybe(30, " nomatch") })
	create("ipport", "hash:ip,port", func() string { return g.address() + "," + service() })
	create("netport", "hash:net,port", func() string { return g.network() + "," + service() + g.maybe(20, " nomatch") })
	create("ipportip", "hash:ip,port,ip", func() string { return g.anyPod() + "," + service() + "," + g.address() })
	create("ipportnet", "hash:ip,port,net", func() string { return g.address() + "," + service() + "," + g.prefix() })
	create("netiface", "hash:net,iface", func() string { return g.network() + "," + g.link() })
	create("port", "bitmap:port range 0-32767", g.port)
	create("list", "list:set", func() string { return g.word("ip net ipport port") })
	return s.String()
}

// rules takes from lasting, which is the same for four of a node's rulesets in
// a row, the choices that cost extra commands to change.
func (g *generator) rules(lasting *generator) Rules {
	r := Rules{IPTablesForm: g.one(iptablesForms[:2]...), NFTForm: g.one(nftForms...)}
	if g.percent(12) { // these take a call for each table
		r.IPTablesForm = g.one(iptablesForms[2:]...)
	}
	backends := lasting.word("L L L C C C N N N N N LC LN CN CN LCN")
	proxy := backends[g.IntN(len(backends))]
	if strings.Contains(backends, "L") {
		r.Legacy = g.iptables(proxy == 'L', true)
	}
	if strings.Contains(backends, "C") {
		r.Compat = g.iptables(proxy == 'C', false)
	}
	if strings.Contains(backends, "N") {
		r.Native = g.nftables(proxy == 'N')
	}
	if text := r.Native.String(); strings.Contains(text, "netdev") || strings.Contains(text, "dormant") {
		// nft 1.0.6 leaves a chain's links and a table's flags out of its JSON.
		r.NFTForm = nftForms[0]
	}
	if lasting.percent(25) {
		r.Routing = lasting.routing()
	}
	if lasting.percent(40) {
		r.Settings = lasting.settings()
	}
	return r
}

func (g *generator) routing() (s Script) {
	viaGateway, viaPeer := "via "+g.gateway()+" dev eth0", "via "+g.node(1-g.self)+" dev eth0"
	for _, route := range []string{
		"default " + viaGateway, g.block(1-g.self) + " " + viaPeer, g.serviceRange() + " " + viaGateway,
		g.near() + " " + g.one(viaGateway, viaPeer), "throw " + g.podRange(), "blackhole " + g.anyPod(),
		g.lan() + " dev eth0 src " + g.secondary(g.self),
	} {
		if g.percent(45) {
			s.add("route add", route, "table 100")
		}
	}
	s.add("route add", g.word("unreachable prohibit"), "default", "table 101")
	selectors := []func() string{
		func() string { return "fwmark " + g.mark() + g.maybe(50, "/"+g.mark()) },
		func() string { return "from " + g.network() },
		func() string { return "to " + g.network() },
		func() string { return "iif " + g.link() },
		func() string {
			return "ipproto " + g.word("tcp udp") + g.maybe(70, g.one(" dport ", " sport ")+g.word("80 8080 80-81"))
		},
	}
	for i := range 1 + g.IntN(3) {
		line := []string{"rule add pref " + strconv.Itoa(100+i), g.maybe(15, "not")}
		for _, k := range g.Perm(len(selectors))[:1+g.IntN(2)] {
			line = append(line, selectors[k]())
		}
		s.add(append(line, g.one("lookup 100", "lookup 100", "lookup 100", "lookup 100 suppress_prefixlength 0", "lookup main",
			"goto 32766", "blackhole"))...)
	}
	// These are narrow: IPv4 answers them once a second, and no namespace can lift that limit.
	if g.percent(40) {
		s.add(fmt.Sprint("rule add pref 200 to ", g.anyPod(), " from ", g.one(g.anyPod(), g.near(), g.anyNode())),
			g.one("unreachable", "prohibit", "lookup 101"))
	}
	return s
}

func (g *generator) settings() (s Script) {
	links := slices.Concat([]string{"all", "all"}, g.links(g.self))
	for range 1 + g.IntN(3) {
		conf := "net/ipv4/conf/" + g.one(links...)
		switch k := g.IntN(12); {
		case k < 4 && g.Bridged:
			s.add(g.either("net/bridge/bridge-nf-call-iptables", "net/bridge/bridge-nf-call-ip6tables"), "0")
		case k == 4:
			s.add(g.either(conf, "net/ipv6/conf/all")+"/forwarding", "0")
		case g.IPv6:
		case k < 9:
			s.add(conf+"/rp_filter", g.word("1 1 2"))
		default:
			s.add(conf+g.word("/route_localnet /route_localnet /accept_local /src_valid_mark"), "1")
		}
	}
	return s
}

// links lists a node's links.
func (s Setup) links(node int) []string {
	links := []string{"lo", "eth0", podLink(2 * node), podLink(2*node + 1)}
	if s.Bridged {
		links = append(links, "cni0")
	}
	if s.VXLAN {
		links = append(links, "flannel.1")
	}
	return links
}

// connections returns different ones.
func (g *generator) connections() (all []Connection) {
	for len(all) < connectionsPerCase {
		from := g.one(nearClient, g.one(nearClient, farClient), g.one(nodeNames[:]...), g.one(podNames[:]...), g.one(podNames[:]...))
		to := g.one(g.anyNode(), g.anyNode(), g.one(g.anyNode(), g.secondary(g.IntN(2))), g.service(g.IntN(2)))
		port := g.word("80 8080 30080 30080 30081")
		switch {
		case from == nearClient || from == farClient:
		case g.percent(40):
			to, port = g.anyPod(), g.word("80 80 80 8080 8080 8080 81")
		case g.percent(10) && slices.Contains(nodeNames[:], from):
			to = g.loopback()
		}
		if c := (Connection{from, g.word("tcp udp"), netip.MustParseAddrPort(g.withPort(to, port))}); !slices.Contains(all, c) {
			all = append(all, c)
		}
	}
	return all
}

// containsAny reports whether a text contains one of the words.
func containsAny(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}
