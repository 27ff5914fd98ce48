package kernel

import (
	"fmt"
	"strconv"
	"strings"
)

// nftWriter writes the chains that one base chain reaches.
type nftWriter struct {
	*generator
	script                    Script
	family, table, kind, hook string
	// finished are the chains that a rule can jump to without making a loop.
	finished []string
	// protocol is that of the rule being written.
	protocol string
}

// nftables writes a ruleset. A proxy's also sends node ports and virtual addresses to pods.
func (g *generator) nftables(proxy bool) Script {
	w := nftWriter{generator: g}
	for range 1 + g.IntN(2) {
		w.newTable(g.one("inet", w.ip()))
		for range 1 + g.IntN(4) {
			w.kind, w.hook, _ = strings.Cut(g.word("filter:prerouting filter:prerouting filter:input "+
				"filter:forward filter:forward filter:output "+
				"filter:postrouting route:output nat:prerouting nat:output nat:postrouting nat:input"), ":")
			w.baseChain("", w.priority())
		}
	}
	if w.kind = "filter"; g.percent(15) {
		w.newTable("netdev")
		w.hook = g.word("ingress egress")
		w.baseChain(` device "`+g.one(g.links(g.self)...)+`"`, 0)
	}
	if g.Bridged && g.percent(25) {
		w.newTable("bridge")
		w.hook = g.word("prerouting input forward output postrouting")
		w.baseChain("", []int{-300, -200, 10, 100}[g.IntN(4)])
	}
	if proxy {
		w.proxy()
	}
	return w.script
}

func (w *nftWriter) ip() string       { return w.either("ip", "ip6") }
func (w *nftWriter) addrType() string { return w.either("ipv4_addr", "ipv6_addr") }
func (w *nftWriter) belowIP() bool    { return w.family == "netdev" || w.family == "bridge" }

func (w *nftWriter) at(hooks string) bool { return strings.Contains(hooks, w.hook) }

func (w *nftWriter) newTable(family string) {
	w.family, w.table = family, family+" "+w.name("t")
	w.script.add("add table " + w.table + w.maybe(2, " { flags dormant; }"))
}

// priority is near one of the kernel's own, and now and then the same.
func (w *nftWriter) priority() int {
	usual := []int{-300, -200, -150, -100, 0, 0, 50, 100}
	if w.kind == "nat" {
		usual = usual[2:]
	}
	priority := usual[w.IntN(len(usual))]
	if w.percent(92) {
		priority += (1 + w.IntN(20)) * (1 - 2*w.IntN(2))
	}
	return priority
}

func (w *nftWriter) proxy() {
	w.newTable(w.one("inet", w.ip()))
	rule, ip := "add rule "+w.table, w.ip()
	w.script.add("add chain " + w.table + " service")
	w.script.add(rule+" service", w.maybe(30, ip+" saddr != "+w.podRange()), "meta mark set meta mark | 0x4000")
	if w.percent(40) {
		w.script.add(rule+" service meta l4proto { tcp, udp }",
			fmt.Sprintf("dnat %s addr . port to numgen random mod 2 map { 0 : %s . 80, 1 : %s . 8080 }", ip, w.anyPod(), w.anyPod()))
	}
	w.script.add(rule+" service meta l4proto { tcp, udp }", "dnat "+ip+" to "+w.withPort(w.anyPod(), "8080"))
	for _, hook := range []string{"prerouting", "output", "postrouting"} {
		w.script.add(fmt.Sprintf("add chain %s %s { type nat hook %[2]s priority %d; }", w.table, hook, w.IntN(260)-130))
		if hook != "postrouting" {
			w.script.add(rule+" "+hook, ip+" daddr "+w.serviceRange(), "jump service")
			w.script.add(rule+" "+hook, "fib daddr type local",
				"meta l4proto . th dport vmap { tcp . 30080 : goto service, udp . 30080 : goto service, tcp . 30081 : goto service }")
		}
	}
	if w.percent(85) {
		w.script.add(rule+" postrouting", "meta mark & 0x4000 != 0", "masquerade"+w.maybe(50, " fully-random"))
	}
}

func (w *nftWriter) baseChain(device string, priority int) {
	name, closed := w.name("base"), w.kind != "nat" && w.percent(10)
	w.finished = nil
	w.script.add(fmt.Sprintf("add chain %s %s { type %s hook %s%s priority %d;", w.table, name, w.kind, w.hook, device, priority),
		when(closed, "policy drop;"), "}")
	start := "add rule " + w.table + " " + name
	if closed && !w.belowIP() && w.percent(80) {
		w.script.add(start, "ct state established,related", "accept")
	}
	w.fill(name, 0)
	if closed {
		w.script.add(start, w.addressField()+w.not()+w.prefix(), "accept")
	}
}

func (w *nftWriter) fill(chain string, depth int) {
	for range 1 + w.IntN(4) {
		if depth < 3 && w.percent(20) {
			name := w.name("chain")
			w.script.add("add chain " + w.table + " " + name)
			w.fill(name, depth+1)
			w.finished = append(w.finished, name)
			w.rule(chain, func() string { return w.one("jump ", "jump ", "goto ") + name })
		} else {
			w.rule(chain, w.action)
		}
	}
}

// rule writes one rule. A draw gives "" if what it drew does not fit the rule.
func (w *nftWriter) rule(chain string, drawAction func() string) {
	w.protocol = w.one("", "", "", "", "tcp", "tcp", "tcp", "udp", "udp", w.one("icmp", "icmp", w.word("sctp dccp udplite")))
	line, action, conditions := []string{"add rule " + w.table + " " + chain}, "", w.IntN(3)
	for action == "" {
		action = drawAction()
	}
	// What ends a connection is narrow, or few would get far.
	if containsAny(action, "drop", "reject", "nat", "redirect") {
		if conditions = 1 + w.IntN(2); w.percent(60) {
			line = append(line, w.addressField()+" "+w.network())
		}
	}
	if w.protocol != "" {
		line = append(line, w.one("meta l4proto ", "meta l4proto ", w.either("ip protocol ", "ip6 nexthdr "))+w.header())
	}
	for conditions > 0 {
		// nft would join two tests of one header into a raw payload expression.
		header := func(clause string) string { return strings.Fields(clause)[0] }
		match := w.match()
		if strings.Contains(match, " > ") && strings.Contains(line[len(line)-1], " < ") {
			continue // nft 1.0.6 lists "x < a x > b" wrongly, as "x != a-b"
		}
		if match != "" && (header(match) == "ct" || header(match) == "meta" || header(match) != header(line[len(line)-1])) {
			line, conditions = append(line, match), conditions-1
		}
	}
	w.script.add(append(line, w.maybe(20, w.one("counter", `log prefix "drop "`)), action+w.maybe(5, ` comment "accept; drop"`))...)
}

func (w *nftWriter) header() string {
	if w.protocol == "icmp" {
		return w.either("icmp", "icmpv6")
	}
	return w.protocol
}

func (w *nftWriter) not() string          { return w.one(" ", " ", " ", " != ") }
func (w *nftWriter) hasPorts() bool       { return w.protocol == "tcp" || w.protocol == "udp" }
func (w *nftWriter) addressField() string { return w.ip() + w.one(" saddr", " daddr") }
func (w *nftWriter) portField() string {
	return w.one(w.protocol, w.protocol, "th") + w.one(" dport", " dport", " sport")
}
func (w *nftWriter) quotedLink() string { return strconv.Quote(w.link()) }

func (w *nftWriter) list(draw func() string) string { return "{ " + w.several(4, ", ", draw) + " }" }

// set returns an anonymous set or map, or declares a named one.
func (w *nftWriter) set(keyword, declaration, elements string) string {
	if w.percent(50) {
		return elements
	}
	name := w.name("s")
	w.script.add(fmt.Sprintf("add %s %s %s { type %s; elements = %s; }", keyword, w.table, name, declaration, elements))
	return "@" + name
}

// lookup returns "KEY map MAP" or "KEY vmap MAP".
func (w *nftWriter) lookup(verb, dataType string, data func() string) string {
	key, keyType, draw := w.addressField(), w.addrType(), w.address
	switch {
	case w.hasPorts() && w.percent(40):
		key, keyType, draw = w.portField(), "inet_service", w.port
	case w.hasPorts() && w.percent(40): //nolint:gocritic // a second draw
		key, keyType, draw = key+" . "+w.portField(), keyType+" . inet_service", func() string { return w.address() + " . " + w.port() }
	case w.percent(20):
		key, keyType, draw = "meta mark", "mark", func() string { return w.one(w.mark(), "0x0") }
	case verb == "vmap" && w.percent(20):
		key, keyType, draw = w.word("iifname oifname"), "ifname", w.quotedLink
	case verb == "vmap" && !w.belowIP() && w.percent(20):
		key, keyType, draw = "ct state", "ct_state", func() string { return w.word("new established related invalid untracked") }
	}
	elements := strings.Split(w.several(5, ",", draw), ",")
	for i := range elements {
		elements[i] += " : " + data()
	}
	return key + " " + verb + " " + w.set("map", keyType+" : "+dataType, "{ "+strings.Join(elements, ", ")+" }")
}

func (w *nftWriter) match() string {
	switch k := w.IntN(26); {
	case k < 3:
		return w.addressField() + w.not() + w.one(w.network(), w.network(), w.addressRange())
	case k == 3:
		return w.addressField() + w.not() + w.set("set", w.addrType()+"; flags interval; auto-merge", w.list(w.network))
	case k < 8:
		return w.transport()
	case k == 8 && w.hasPorts():
		return w.addressField() + " . " + w.portField() + w.not() +
			w.set("set", w.addrType()+" . inet_service", w.list(func() string { return w.address() + " . " + w.port() }))
	case k == 9 && w.hasPorts():
		return w.addressField() + " . " + w.portField() + w.not() + w.set("set", w.addrType()+" . inet_service; flags interval",
			fmt.Sprintf("{ %s . %s, %s . %s }", w.block(w.IntN(2)), w.ports("-"), w.lan(), w.ports("-")))
	case k == 10 || k == 11:
		return w.one("meta iifname", "meta oifname") + w.not() + w.one(w.quotedLink(), w.list(w.quotedLink), w.word(`"veth*" "e*"`))
	case k == 12:
		return w.one("meta iif", "meta oif") + w.not() + strconv.Quote(w.one(w.links(w.self)...))
	case k == 13 || k == 14:
		return "meta mark" + w.markTest()
	case k == 15:
		return w.rarity()
	case k == 16 && w.protocol == "":
		return "meta l4proto" + w.not() + w.one("tcp", "udp", "{ tcp, udp }")
	case k < 17 || w.belowIP():
		return ""
	case k < 20:
		const states = "new new established related invalid untracked"
		return "ct state" + w.not() + w.one(w.words(3, states), w.list(func() string { return w.word(states) }))
	case k == 20:
		return "ct mark" + w.markTest()
	case k == 21:
		return w.one("ct direction"+w.not()+w.word("original reply"),
			"ct status"+w.one(" ", " ", " ! ")+w.words(2, "dnat snat confirmed seen-reply assured"))
	case k == 22:
		return "ct " + w.word("original reply") + " " + w.addressField() + w.not() + w.network()
	case k == 23:
		return when(w.hasPorts(), "ct "+w.word("original reply")+" "+w.word("proto-src proto-dst")+w.not()+w.ports("-"))
	case k == 24:
		via := w.one("", when(w.at("prerouting input forward"), " . iif"), when(w.at("forward output postrouting"), " . oif"))
		return "fib " + w.word("saddr daddr") + via + " type" + w.not() + w.one("local", "local", "unicast", "{ local, broadcast }")
	}
	return when(w.at("prerouting input forward"),
		"fib "+w.one("saddr . iif oif", "saddr . mark . iif oif", "saddr oif", "daddr oif")+w.one(" missing", " exists", ` "eth0"`))
}

func (w *nftWriter) markTest() string {
	return w.one(w.not()+w.one(w.mark(), "0x0"), " & "+w.mark()+w.one(" == ", " != ")+w.word("0x0 0x1"),
		w.one(" < ", " >= ", " > ")+w.mark())
}

func (w *nftWriter) transport() string {
	switch {
	case w.protocol == "":
		return ""
	case w.protocol == "icmp":
		return w.header() + w.one(" type"+w.not()+w.word("destination-unreachable echo-request"), " code"+w.not()+w.word("1 3 4"))
	case w.protocol == "tcp" && w.percent(30):
		return "tcp flags " + w.one("syn", "syn,rst", "!= syn", "== syn", "& (syn | ack) == syn",
			"& (fin | syn | rst | ack) != syn", "& ack == 0", "{ syn, syn | ack }", "psh")
	}
	return w.portField() + w.one(w.not()+w.ports("-"), w.not()+w.ports("-"), w.not()+w.list(w.port),
		w.one(" < ", " >= ")+"1024", w.one(" <= ", " > ")+"80")
}

// rarity is a match that few packets pass, or few fail.
func (w *nftWriter) rarity() string {
	switch {
	case w.belowIP():
		return w.one("ether type ", "meta protocol ") + w.ip()
	case w.percent(25):
		return "numgen " + w.word("random inc") + " mod 4" + w.one(" 0", " < 2", " offset 1 >= 1", " > 3")
	}
	return w.one("meta pkttype"+w.not()+w.word("host broadcast"), w.ip()+" version "+w.either("4", "6"),
		when(w.family == "inet", "meta nfproto "+w.either("ipv4", "ipv6")),
		w.either("ip frag-off & 0x1fff"+w.one(" == 0", " != 0"), "exthdr "+w.word("frag rt hbh dst mh")+w.one(" exists", " missing")))
}

func (w *nftWriter) verdict() string {
	if len(w.finished) > 0 && w.percent(30) {
		return w.one("jump ", "goto ") + w.one(w.finished...)
	}
	return w.word("accept drop return continue")
}

func (w *nftWriter) action() string {
	switch k := w.IntN(24); {
	case w.kind == "nat" && w.percent(55):
		return w.nat()
	case k < 3:
		return "accept"
	case k < 6:
		return "drop"
	case k < 8:
		return w.verdict()
	case k < 10:
		return w.lookup("vmap", "verdict", w.verdict)
	case k < 13:
		return "meta mark set " + w.one(w.mark(), "meta mark "+w.word("| | ^ &")+" "+w.mark(), "meta mark "+w.word("<< >>")+" 1")
	case k == 13:
		return "meta mark set " + w.lookup("map", "mark", w.mark)
	case k == 14 && w.family == "inet" && w.protocol == "": // the other family's packets, which there are none of
		w.script.add("add chain " + w.table + " other")
		w.script.add("add rule "+w.table+" other", w.either("ip6 saddr != ::2", "ip saddr != 192.0.2.1"), "drop")
		return "jump other"
	case w.belowIP() || k < 15:
		return ""
	case k < 17:
		return w.one("ct mark set "+w.mark(), "ct mark set meta mark", "meta mark set ct mark",
			"ct mark set ct mark | "+w.mark()) + w.maybe(20, " accept")
	case k == 17:
		return when(w.at("prerouting output") && w.kind != "nat", "notrack")
	case k == 18:
		return w.one("meta nftrace set 1", w.ip()+" dscp set cs1", "meta priority set 1:1", when(w.hasPorts(), w.remember()))
	}
	with := w.one("", " with "+w.either("icmp "+w.word("host-unreachable net-unreachable admin-prohibited port-unreachable"),
		"icmpv6 "+w.word("no-route admin-prohibited port-unreachable")),
		when(w.family == "inet", " with icmpx "+w.word("no-route host-unreachable admin-prohibited port-unreachable")),
		when(w.protocol == "tcp", " with tcp reset"))
	return when(w.hook != "postrouting", "reject"+with)
}

// remember drops a packet like one seen before. The key has both ports, so
// that earlier connections leave nothing that a later one finds.
func (w *nftWriter) remember() string {
	name, key := w.name("seen"), w.addressField()+" . th sport . th dport"
	w.script.add(fmt.Sprintf("add set %s %s { type %s . inet_service . inet_service; flags dynamic,timeout; timeout 1h; }",
		w.table, name, w.addrType()))
	w.script.add("add chain " + w.table + " " + name)
	w.script.add("add rule "+w.table+" "+name, key+" @"+name, "drop")
	w.script.add("add rule "+w.table+" "+name, w.word("add update")+" @"+name+" { "+key+" }")
	return "jump " + name
}

func (w *nftWriter) nat() string {
	ports := w.hasPorts() && w.percent(70)
	switch k := w.IntN(10); {
	case w.at("prerouting output") && k < 2:
		return "redirect" + when(ports, " to :"+w.backendPort())
	case w.at("prerouting output") && k < 4 && ports:
		return "dnat " + w.ip() + " addr . port to " +
			w.lookup("map", w.addrType()+" . inet_service", func() string { return w.backend() + " . " + w.backendPort() })
	case w.at("prerouting output") && k < 5:
		return "dnat " + w.ip() + " to " + w.lookup("map", w.addrType(), w.backend)
	case w.at("prerouting output") && ports:
		return "dnat " + w.ip() + " to " + w.withPort(w.backend(), w.backendPort())
	case w.at("prerouting output"):
		return "dnat " + w.ip() + " to " + w.backend()
	case w.hook == "postrouting" && k < 5:
		return "masquerade" + when(ports, w.maybe(30, " to :61000-65000")) + w.maybe(20, " random")
	case k == 9:
		return "snat " + w.ip() + " to " + w.lookup("map", w.addrType(), w.alias)
	}
	return "snat " + w.ip() + " to " + w.alias() + w.maybe(20, " persistent")
}
