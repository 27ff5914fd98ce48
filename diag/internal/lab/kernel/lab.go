//go:build lab

package kernel

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// lab is a cluster in namespaces. It changes, and dumps again, only what
// differs from one case to the next.
type lab struct {
	*network
	*prober
	loaded [2]Rules
	dumps  Dumps
	reader Reader
}

func newLab(s Setup) *lab {
	l := &lab{network: newNetwork(s), dumps: Dumps{"cluster.json": s.objects()}}
	l.prober = newProber(l.network)
	l.awaitLinks()
	for _, name := range podNames {
		l.dumps["pods/"+podNamespace+"/"+name+"/ss.txt"] = l.hosts[name].run("ss -Hlntu", "")
	}
	for i := range nodeNames {
		l.dump(i, "ss.txt", "ss -Hlntu")
		l.dumpIP(i, "ip-addr", "ip -d", "addr")
		l.dumpIP(i, l.either("ip", "ip6")+"-neigh", l.either("ip -4", "ip -6"), "neigh")
		l.dumpIP(i, "bridge-fdb", "bridge", "fdb")
		l.dumpIP(i, "bridge-link", "bridge -d", "link")
		l.dump(i, "ipset-save.txt", when(s.Plain, "ipset list")+when(!s.Plain, "ipset save"))
		for _, tool := range []string{"iptables-legacy", "iptables-nft", l.iptables("legacy"), l.iptables("nft")} {
			l.dumps[nodeFile(i, tool+"-save.txt")] = ""
		}
		l.loadRouting(i, nil)
		l.loadSettings(i, nil)
	}
	return l
}

var unready = regexp.MustCompile(`NO-CARRIER|state DOWN|tentative`)

// awaitLinks waits until the kernel has noticed every link's carrier and taken
// up every address, before which packets are lost.
func (l *lab) awaitLinks() {
	for _, name := range slices.Concat(podNames[:], nodeNames[:], []string{nearClient, farClient}) {
		for range 200 {
			if state := l.hosts[name].run("ip addr", ""); !unready.MatchString(state) {
				break
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
}

func (l *lab) close() {
	l.prober.close()
	l.network.close()
}

func nodeFile(node int, name string) string { return "nodes/" + nodeNames[node] + "/" + name }

func (l *lab) host(node int) *namespace { return l.hosts[nodeNames[node]] }

func (l *lab) dump(node int, file, command string) {
	l.dumps[nodeFile(node, file)] = l.host(node).run(command, "")
}

func (l *lab) dumpIP(node int, file, tool, arguments string) {
	if l.Plain {
		l.dump(node, file+".txt", tool+" "+arguments)
	} else {
		l.dump(node, file+".json", tool+" -j "+arguments)
	}
}

// load gives the nodes their rules, and returns the dumps.
func (l *lab) load(nodes [2]Rules) Dumps {
	differ := func(a, b Script) bool { return !slices.EqualFunc(a, b, slices.Equal) }
	// What a failure leaves half loaded differs from every script.
	unknown := Script{{"unknown"}}
	for i, r := range nodes {
		old := &l.loaded[i]
		if differ(old.Legacy, r.Legacy) {
			old.Legacy = unknown
			l.loadIPTables(i, "legacy", r.Legacy, r.IPTablesForm)
			old.Legacy = r.Legacy
		}
		if differ(old.Compat, r.Compat) || differ(old.Native, r.Native) {
			flush := len(old.Compat)+len(old.Native) > 0
			old.Native = unknown
			l.loadNFTables(i, r, flush)
			old.Compat, old.Native = r.Compat, r.Native
		}
		if differ(old.Routing, r.Routing) {
			old.Routing = unknown
			l.loadRouting(i, r.Routing)
			old.Routing = r.Routing
		}
		if differ(old.Settings, r.Settings) {
			l.loadSettings(i, r.Settings)
			old.Settings = r.Settings
		}
	}
	return maps.Clone(l.dumps)
}

func (l *lab) iptables(backend string) string { return l.either("iptables-", "ip6tables-") + backend }

func (l *lab) loadIPTables(node int, backend string, script Script, form string) {
	var input strings.Builder
	var tables []string
	for _, table := range iptablesTables {
		var lines string
		for _, line := range script {
			if rest, ok := strings.CutPrefix(strings.Join(line, " "), table+" "); ok {
				lines += rest + "\n"
			}
		}
		if lines != "" || table == "filter" || table == "nat" {
			tables = append(tables, table)
		} else if backend != "legacy" { // whose tables cannot be deleted, only emptied
			continue
		}
		input.WriteString("*" + table + "\n")
		for _, chain := range builtinChains[table] {
			input.WriteString(":" + chain + " ACCEPT [0:0]\n")
		}
		input.WriteString(lines + "COMMIT\n")
	}
	tool := l.iptables(backend)
	l.host(node).run(tool+"-restore", input.String())
	switch l.clearIPTablesDump(node, backend); {
	case len(script) == 0:
	case strings.HasPrefix(form, "save"):
		l.dump(node, tool+"-save.txt", tool+"-"+form)
	default:
		for _, table := range tables {
			command := tool + " -t " + table + " " + form
			l.dumps[nodeFile(node, tool+"-tables.txt")] += "root@" + nodeNames[node] + ":~# " + command + "\n" +
				l.host(node).run(command, "")
		}
	}
}

// clearIPTablesDump leaves an empty "save" file, which says that the backend has
// no rules beyond those that are listed table by table.
func (l *lab) clearIPTablesDump(node int, backend string) {
	l.dumps[nodeFile(node, l.iptables(backend)+"-save.txt")] = ""
	delete(l.dumps, nodeFile(node, l.iptables(backend)+"-tables.txt"))
}

// loadNFTables loads both kinds of rules that live in nf_tables.
func (l *lab) loadNFTables(node int, r Rules, flush bool) {
	if flush || len(r.Native) > 0 {
		l.host(node).run("nft -f -", "flush ruleset\n"+r.Native.String())
	}
	l.clearIPTablesDump(node, "nft")
	if len(r.Compat) > 0 {
		l.loadIPTables(node, "nft", r.Compat, r.IPTablesForm)
	}
	delete(l.dumps, nodeFile(node, "nft-ruleset.txt"))
	delete(l.dumps, nodeFile(node, "nft-ruleset.json"))
	if file := "nft-ruleset.txt"; len(r.Native) > 0 {
		if strings.HasPrefix(r.NFTForm, "-j") {
			file = "nft-ruleset.json"
		}
		l.dump(node, file, "nft "+r.NFTForm)
	}
}

func (l *lab) loadRouting(node int, script Script) {
	tool, file := l.either("ip -4", "ip -6"), l.either("ip", "ip6")
	// Flushing a table that never had a route is an error.
	reset := Script{{"rule flush"}, {"rule add pref 32766 lookup main"}, {"route replace blackhole default table 100 metric 9"},
		{"route replace blackhole default table 101 metric 9"}, {"route flush table 100"}, {"route flush table 101"}}
	l.ip(nodeNames[node], append(reset, script...))
	l.dumpIP(node, file+"-rule", tool, "rule")
	l.dumpIP(node, file+"-route", tool, "route show table all")
}

func (l *lab) loadSettings(node int, script Script) {
	settings := []string{l.forwarding(), "1", "net/bridge/bridge-nf-call-iptables", "1", "net/bridge/bridge-nf-call-ip6tables", "1"}
	for _, link := range append(l.links(node), "all") {
		if conf := "net/ipv4/conf/" + link; !l.IPv6 {
			settings = append(settings, conf+"/forwarding", "1", conf+"/rp_filter", "0", conf+"/route_localnet", "0",
				conf+"/accept_local", "0", conf+"/src_valid_mark", "0")
		}
	}
	command := "sysctl"
	for i := 0; i < len(settings); i += 2 {
		command += " " + settings[i]
	}
	l.host(node).set(slices.Concat(settings, slices.Concat(script...), []string{"net/ipv4/route/flush", "1"})...)
	l.dump(node, "sysctl.txt", command)
}
