package kernel

import (
	"slices"
	"strings"
)

// builtinChains lists the chains of each of iptables' tables.
var builtinChains = map[string][]string{
	"raw":      {"PREROUTING", "OUTPUT"},
	"mangle":   {"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"},
	"nat":      {"PREROUTING", "INPUT", "OUTPUT", "POSTROUTING"},
	"filter":   {"INPUT", "FORWARD", "OUTPUT"},
	"security": {"INPUT", "FORWARD", "OUTPUT"},
}

var iptablesTables = []string{"raw", "mangle", "nat", "filter", "security"}

// recentLists are all the lists that rules name, so that a probe can empty them.
var recentLists = []string{"seen", "masked"}

// iptablesWriter writes the chains that one built-in chain reaches.
type iptablesWriter struct {
	*generator
	script      Script
	legacy      bool
	table, hook string
	// finished are the chains that a rule can jump to without making a loop.
	finished []string
	// protocol is that of the rule being written.
	protocol string
}

// iptables writes a ruleset. A proxy's also sends node ports and virtual addresses to pods.
func (g *generator) iptables(proxy, legacy bool) Script {
	w := iptablesWriter{generator: g, legacy: legacy}
	for _, w.table = range iptablesTables {
		for _, w.hook = range builtinChains[w.table] {
			w.finished = nil
			if g.percent(map[string]int{"raw": 30, "mangle": 30, "nat": 40, "filter": 60, "security": 8}[w.table]) {
				w.chain(w.hook, 0)
			}
		}
	}
	if proxy {
		w.proxy()
	}
	return w.script
}

func (w *iptablesWriter) proxy() {
	w.script.add("nat -N SERVICE")
	for _, protocol := range []string{"tcp", "udp"} {
		if w.percent(40) {
			w.script.add("nat -A SERVICE -p "+protocol, "-m statistic --mode random --probability 0.5",
				"-j DNAT --to-destination "+w.withPort(w.anyPod(), "80"))
		}
		w.script.add("nat -A SERVICE -p "+protocol, "-j DNAT --to-destination "+w.withPort(w.anyPod(), "8080"))
	}
	w.script.add("nat -I SERVICE", w.maybe(30, "! -s "+w.podRange()), "-j MARK --or-mark 0x4000")
	for _, chain := range []string{"nat -A PREROUTING", "nat -A OUTPUT"} {
		w.script.add(chain, "-d "+w.serviceRange(), "-j SERVICE")
		for _, protocol := range []string{"tcp", "udp"} {
			w.script.add(chain, "-p "+protocol+" --dport 30080:30081", "-m addrtype --dst-type LOCAL", "-j SERVICE")
		}
	}
	if w.percent(85) {
		w.script.add("nat -A POSTROUTING", "-m mark --mark 0x4000/0x4000", "-j MASQUERADE"+w.maybe(50, " --random-fully"))
	}
}

func (w *iptablesWriter) chain(name string, depth int) {
	start := w.table + " -A " + name
	closed := depth == 0 && w.table != "nat" && w.percent(12)
	if closed && w.percent(80) {
		w.script.add(start, "-m conntrack --ctstate RELATED,ESTABLISHED", "-j ACCEPT")
	}
	for range 1 + w.IntN(4) {
		w.rule(start, depth)
	}
	if closed {
		w.script.add(start, w.not()+w.one("-s ", "-d ")+w.prefix(), "-j ACCEPT")
		w.script.add(w.table + " -P " + name + " DROP")
	}
}

func (w *iptablesWriter) rule(start string, depth int) {
	target, conditions := "", w.IntN(3)
	if depth < 3 && w.percent(20) {
		if len(w.finished) == 0 || w.percent(70) {
			name := w.name("CHAIN-")
			w.script.add(w.table + " -N " + name)
			w.chain(name, depth+1)
			w.finished = append(w.finished, name)
		}
		target = w.one("-j ", "-j ", "-g ") + w.one(w.finished[max(0, len(w.finished)-2):]...)
	}
	w.protocol = w.one("", "", "", "", "tcp", "tcp", "tcp", "udp", "udp", w.one("icmp", "icmp", "sctp"))
	if target == "" {
		target = w.target()
	}
	line := []string{start}
	// What ends a connection is narrow, or few would get far.
	if containsAny(target, "DROP", "REJECT", "NAT", "REDIRECT") {
		if conditions = 1 + w.IntN(2); w.percent(60) {
			line = append(line, w.one("-s ", "-d ")+w.network())
		}
	} else if strings.Contains(target, "QUEUE") {
		line = append(line, "-s "+w.address(), "-d "+w.address())
	}
	switch {
	case w.protocol == "icmp":
		line = append(line, w.either("-p icmp", "-p ipv6-icmp"))
	case w.protocol != "":
		line = append(line, "-p "+w.protocol)
	case w.percent(6):
		line = append(line, "! -p "+w.word("tcp udp"))
	}
	for conditions > 0 {
		match := w.match()
		kind := func(clause string) []string {
			words := strings.Fields(strings.TrimPrefix(clause, "! "))
			if words[0] == "-m" {
				return words[1:2]
			}
			return words[:1]
		}
		if match != "" && !slices.ContainsFunc(line, func(clause string) bool { return slices.Equal(kind(clause), kind(match)) }) {
			line, conditions = append(line, match), conditions-1
		}
	}
	w.script.add(append(line, target)...)
}

func (w *iptablesWriter) not() string          { return w.maybe(25, "! ") }
func (w *iptablesWriter) at(hooks string) bool { return strings.Contains(hooks, w.hook) }
func (w *iptablesWriter) hasPorts() bool       { return w.protocol == "tcp" || w.protocol == "udp" }
func (w *iptablesWriter) linkPattern() string {
	return w.one(w.link(), w.link(), w.word("veth+ e+ flannel+"))
}
func (w *iptablesWriter) markAndMask() string {
	return w.one(w.mark(), "0x0") + w.maybe(60, "/"+w.mark())
}
func (w *iptablesWriter) option(o string) string { return " " + w.not() + o + " " }

func when(allowed bool, text string) string {
	if allowed {
		return text
	}
	return ""
}

// match returns "" if what it drew does not fit the rule.
func (w *iptablesWriter) match() string {
	hasIn, hasOut := w.at("PREROUTING INPUT FORWARD"), w.at("FORWARD OUTPUT POSTROUTING")
	const states = "NEW NEW ESTABLISHED RELATED INVALID UNTRACKED"
	switch w.IntN(30) {
	case 0, 1, 2:
		return w.not() + w.one("-s ", "-d ") +
			w.one(w.network(), w.network(), w.network(), w.either("10.244.0.2/255.255.0.255", "fd00:244::2/ffff:ffff::ffff"))
	case 3, 4:
		return when(hasIn, w.not()+"-i "+w.linkPattern())
	case 5, 6:
		return when(hasOut, w.not()+"-o "+w.linkPattern())
	case 7, 8, 9, 10:
		return w.transport()
	case 11:
		return when(w.hasPorts(), "-m multiport"+w.option(w.word("--dports --dports --sports --ports"))+
			w.several(3, ",", func() string { return w.ports(":") }))
	case 12, 13:
		return "-m mark" + w.option("--mark") + w.markAndMask()
	case 14:
		return "-m connmark" + w.option("--mark") + w.markAndMask()
	case 15:
		return "-m state" + w.option("--state") + w.words(3, states)
	case 16, 17:
		return "-m conntrack" + w.option("--ctstate") + w.words(3, states+" DNAT DNAT SNAT") + w.maybe(25, w.conntrackOption())
	case 18, 19:
		return "-m conntrack" + w.conntrackOption()
	case 20:
		return "-m iprange" + w.option(w.word("--src-range --dst-range")) + w.addressRange()
	case 21, 22:
		return "-m addrtype" + w.option(w.word("--src-type --dst-type")) +
			w.word("LOCAL LOCAL LOCAL UNICAST "+w.either("LOCAL,BROADCAST", "MULTICAST")) +
			w.maybe(30, w.one(when(hasIn, " --limit-iface-in"), when(hasOut, " --limit-iface-out")))
	case 23, 24:
		const sets = "ip:1 net:1 port:1 ipport:2 netport:2 netiface:2 list:2 ipportip:3 ipportnet:3 ipport:1"
		set, dimensions, _ := strings.Cut(w.word(sets), ":")
		sides := []string{w.word("src dst"), w.word("src dst dst"), w.word("src dst")}
		return "-m set" + w.option("--match-set") + set + " " + strings.Join(sides[:dimensions[0]-'0'], ",") +
			w.maybe(10, w.one(" ! --update-counters", " ! --update-subcounters"))
	case 25:
		port := " " + w.one(podLink(2*w.self), podLink(2*w.self+1), "veth+")
		return when(w.Bridged && hasIn, "-m physdev "+w.not()+w.one("--physdev-in"+port, "--physdev-is-in",
			w.one("--physdev-is-bridged", "--physdev-is-out", "--physdev-out"+port)))
	case 26:
		if w.hook == "OUTPUT" || w.hook == "POSTROUTING" {
			// The user is never known, so a rule on it is decided only for a packet without a socket.
			return "-m owner " + w.not() + w.one("--socket-exists", "--uid-owner 0", "--gid-owner 0"+w.maybe(50, " --suppl-groups"))
		}
		return when(w.hook == "PREROUTING" && w.table != "nat",
			"-m rpfilter"+w.maybe(30, " --loose")+w.maybe(30, " --validmark")+w.maybe(30, " --accept-local")+w.maybe(50, " --invert"))
	case 27:
		list := w.one(" --name seen", " --name masked --mask "+w.either("255.255.255.0", "ffff:ffff:ffff::")) +
			w.one(" --rsource", " --rdest")
		return "-m recent " + w.one("--set", "--set",
			w.not()+w.word("--rcheck --update")+w.maybe(50, " --seconds 600"+w.maybe(50, " --reap"))+w.maybe(30, " --hitcount 2")) + list
	case 28:
		return w.maybe(40, "-m statistic --mode "+
			w.one("random"+w.option("--probability")+w.word("0.0 0.3 1.0"), "nth"+w.option("--every")+"3 --packet 0"))
	}
	return w.one(`-m comment --comment "a -j DROP /* b"`, "-m nfacct --nfacct-name "+accountName,
		"-m pkttype"+w.option("--pkt-type")+w.word("unicast broadcast multicast"),
		w.either(w.not()+"-f", w.one("-m rt"+w.option("--rt-type")+"0", "-m frag --fragmore")))
}

const accountName = "counted"

func (w *iptablesWriter) transport() string {
	switch {
	case w.protocol == "":
		return ""
	case w.protocol == "icmp":
		return w.either("-m icmp"+w.option("--icmp-type")+w.word("3 3/3 3/1 3/13 8 any"),
			"-m icmp6"+w.option("--icmpv6-type")+w.word("1 1/4 1/1 1/3 128"))
	case w.protocol == "tcp" && w.percent(30):
		return "-m tcp " + w.not() + w.one("--syn", "--tcp-flags SYN,ACK SYN,ACK", "--tcp-flags RST RST",
			"--tcp-flags ALL NONE", "--tcp-flags SYN,ACK ACK", "--tcp-flags PSH PSH")
	}
	return "-m " + w.protocol + w.option(w.word("--dport --dport --sport")) + w.ports(":")
}

func (w *iptablesWriter) conntrackOption() string {
	return w.one(
		w.option(w.word("--ctorigsrc --ctorigdst --ctreplsrc --ctrepldst"))+w.network(),
		w.option(w.word("--ctorigsrcport --ctorigdstport --ctreplsrcport --ctrepldstport"))+w.ports(":"),
		w.option("--ctstatus")+w.words(2, "SEEN_REPLY ASSURED CONFIRMED EXPECTED"),
		w.one(" --ctdir "+w.word("ORIGINAL REPLY"), w.option("--ctproto")+w.word("tcp udp")))
}

func (w *iptablesWriter) target() string {
	for {
		if target := w.drawTarget(); target != "" {
			return "-j " + target
		}
	}
}

func (w *iptablesWriter) drawTarget() string {
	switch k := w.IntN(20); {
	case w.table == "nat" && w.percent(55):
		return w.nat()
	case w.table == "raw" && w.percent(20):
		return w.one("NOTRACK", "CT --notrack", "CT --notrack", "CT --ctevents new")
	case w.table == "filter" && w.percent(25):
		return "REJECT" + w.maybe(80, " --reject-with "+
			w.one(when(w.protocol == "tcp", "tcp-reset")+when(w.protocol != "tcp", "port-unreach"),
				w.word(w.either("net-unreach host-unreach proto-unreach net-prohib host-prohib admin-prohib",
					"no-route adm-prohibited addr-unreach policy-fail reject-route"))))
	case k < 3:
		return "ACCEPT"
	case k < 7:
		return when(w.table != "nat", "DROP")
	case k < 9:
		return "RETURN"
	case k < 14:
		return "MARK " + w.markChange()
	case k < 16:
		return "CONNMARK " + w.markChange()
	case k < 18:
		return "CONNMARK " + w.word("--save-mark --restore-mark") +
			w.one("", " --mask "+w.mark(), " --nfmask "+w.mark()+" --ctmask "+w.mark())
	case w.percent(4):
		return when(w.table != "nat", w.one("NFQUEUE --queue-num 7 --queue-bypass",
			"NFQUEUE --queue-balance 1:2 --queue-cpu-fanout", when(w.legacy, "QUEUE")))
	}
	mangle, tcp := w.table == "mangle", w.protocol == "tcp"
	// Filling in a tunnel's outer checksum shows that NAT has spoilt it, which is not modelled.
	checksum := when(tcp || !w.VXLAN, "CHECKSUM --checksum-fill")
	return w.one(`LOG --log-prefix "-j DROP "`, "NFLOG --nflog-group 5", when(w.table == "raw", "TRACE"), when(mangle, w.one(
		checksum, "DSCP --set-dscp 8", "TOS --set-tos 0x20",
		when(w.hook == "INPUT", w.either("TTL --ttl-set 9", "HL --hl-set 9")), "CONNSECMARK --save",
		when(w.at("FORWARD OUTPUT POSTROUTING"), "CLASSIFY --set-class 1:1"), when(tcp && !w.IPv6, "ECN --ecn-tcp-remove"),
		when(tcp, "TCPOPTSTRIP --strip-options sack-permitted"), when(tcp, "TCPMSS --set-mss 1200 -m tcp --syn"))))
}

func (w *iptablesWriter) markChange() string {
	return w.one(w.word("--set-xmark --set-mark")+" "+w.markAndMask(),
		w.word("--set-mark --or-mark --or-mark --xor-mark --and-mark")+" "+w.mark())
}

func (w *iptablesWriter) nat() string {
	to := func(addr, port string) string {
		if w.hasPorts() && w.percent(70) {
			return w.withPort(addr, port)
		}
		return addr
	}
	switch {
	case w.at("PREROUTING OUTPUT") && w.percent(75):
		return "DNAT --to-destination " + to(w.backend(), w.backendPort()) + w.maybe(10, " --persistent")
	case w.at("PREROUTING OUTPUT"):
		return "REDIRECT" + when(w.hasPorts(), w.maybe(80, " --to-ports "+w.backendPort()))
	case w.hook == "INPUT" || w.percent(50):
		return "SNAT --to-source " + to(w.alias(), "61000-65000") + w.maybe(20, w.one(" --random", " --random-fully", " --persistent"))
	}
	return "MASQUERADE" + when(w.hasPorts(), w.maybe(20, " --to-ports 61000-65000")) + w.maybe(20, " --random")
}
