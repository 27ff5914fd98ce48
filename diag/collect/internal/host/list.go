// Package host reads one Linux host's state into a node's folder. list.go says
// what to read, once for every way of getting there; a Place is such a way.
package host

import (
	"io"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/netlink"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
)

// subject is one thing to know of a host. Its sources are tried in order.
type subject struct {
	// symbol is in /proc/kallsyms if the kernel has this at all. If it has not,
	// the file is empty and no tool is run, as the tool would load the module.
	symbol string
	// rules says that no connection can be judged without it.
	rules bool
	// inside says that it takes the host's own processes and files, not only its
	// network. Most hosts have nothing to say here, so no empty file is kept.
	inside bool
	// cilium says that only Cilium's agent can tell.
	cilium bool
	// neverEmpty says that every host has some of it, so that no output means a failure.
	neverEmpty bool
	sources    []source
}

// file names the subject in errors.txt.
func (s subject) file() string { return s.sources[0].file }

// source is one way to learn of a subject. It has either argv or native.
type source struct {
	file string
	argv []string
	// native reads over netlink, so it serves only on the host itself.
	native func(io.Writer) error
}

func run(file, command string) source  { return source{file: file, argv: strings.Fields(command)} }
func shell(file, script string) source { return source{file: file, argv: []string{"sh", "-c", script}} }

// Each backend is named, since plain iptables-save may be either. Without -t,
// none creates a table.
func iptablesNFT(tool string) subject {
	file := tool + "-nft-save.txt"
	return subject{symbol: "nft_register_expr", rules: true, sources: []source{
		run(file, tool+"-nft-save"),
		run(file, "xtables-nft-multi "+tool+"-save"),
	}}
}

func iptablesLegacy(tool, symbol, tableNames string) subject {
	file := tool + "-legacy-save.txt"
	return subject{symbol: symbol, rules: true, sources: []source{
		run(file, tool+"-legacy-save"),
		run(file, "xtables-legacy-multi "+tool+"-save"),
		run(file, "xtables-multi "+tool+"-save"),
		shell(file, "grep -q . "+tableNames+"; test $? = 1"), // no tool, but no table either
	}}
}

const (
	ipvsSymbol = "register_ip_vs_scheduler"
	ipsetFile  = "ipset-save.txt"
)

const firewalldRuns = "grep -qsx firewalld /proc/[0-9]*/comm"

// listeners picks the headers, and the sockets without a peer, from /proc/net/tcp and udp.
const listeners = `-E "local_address|:0000 0[A7] "`

// subjects are read in this order: noShell checks each dump of rules against those before it.
//
// grep fails if any of its files is missing, and some always are. Each "|| grep -q"
// tells that from a real failure, by reading a file that every host has.
var subjects = []subject{
	{symbol: "nft_register_expr", rules: true, sources: []source{
		run("nft-ruleset.txt", "nft list ruleset"),
		{file: "nft-ruleset.json", native: netlink.Ruleset},
	}},
	iptablesNFT("iptables"),
	iptablesLegacy("iptables", "ipt_do_table", "/proc/net/ip_tables_names"),
	iptablesNFT("ip6tables"),
	iptablesLegacy("ip6tables", "ip6t_do_table", "/proc/net/ip6_tables_names"),
	{symbol: "ip_set_type_register", sources: []source{run(ipsetFile, "ipset save")}},
	{symbol: ipvsSymbol, sources: []source{
		run("ipvsadm-save.txt", "ipvsadm -S -n"),
		run("ipvsadm-save.txt", "cat /proc/net/ip_vs"),
	}},
	{neverEmpty: true, sources: []source{
		run("ip-addr.json", "ip -d -j addr"),
		{file: "ip-addr.json", native: netlink.Links},
		run("ip-addr.txt", "ip -d addr"),
		shell("sys-class-net.txt", "n=/sys/class/net; grep -sH . $n/*/flags $n/*/mtu $n/*/address $n/*/operstate $n/*/uevent "+
			"$n/*/brport/hairpin_mode $n/*/brif/*/port_no || grep -q . $n/lo/mtu"),
	}},
	{neverEmpty: true, sources: []source{
		run("ip-route.json", "ip -4 -j route show table all"),
		{file: "ip-route.json", native: netlink.Routes(false)},
		run("ip-route.txt", "ip -4 route show table all"),
		run("proc-route.txt", "grep -H . /proc/net/fib_trie /proc/net/route"),
	}},
	{sources: []source{
		run("ip6-route.json", "ip -6 -j route show table all"),
		{file: "ip6-route.json", native: netlink.Routes(true)},
		run("ip6-route.txt", "ip -6 route show table all"),
		run("proc-ipv6-route.txt", "grep -H . /proc/net/ipv6_route"),
	}},
	ipListing("ip-rule", "ip -4", "rule", netlink.Rules(false)),
	ipListing("ip6-rule", "ip -6", "rule", netlink.Rules(true)),
	ipListing("ip-neigh", "ip", "neigh", netlink.Neighbours),
	ipListing("bridge-fdb", "bridge", "fdb", netlink.FDB),
	{neverEmpty: true, sources: []source{
		shell("sysctl.txt", "n=/proc/sys/net; c=$n/ipv4/conf; grep -sH . $n/ipv4/ip_forward $n/ipv?/conf/*/forwarding $c/*/rp_filter "+
			"$c/*/route_localnet $c/*/accept_local $c/*/src_valid_mark $n/bridge/bridge-nf-call-ip* "+
			"$n/netfilter/nf_conntrack_count $n/netfilter/nf_conntrack_max || grep -q . $n/ipv4/ip_forward"),
	}},
	{sources: []source{
		run("ss.txt", "ss -lntup"),
		shell("proc-sockets.txt", "n=/proc/net; grep -sH "+listeners+" $n/tcp $n/tcp6 $n/udp $n/udp6 || grep -q . $n/udp"),
	}},
	{symbol: "ctnetlink_dump_table", sources: []source{
		// This keeps the status of conntrack, which a pipe would lose. 141 means that grep has had enough.
		shell("conntrack.txt", "exec 3>&1; s=$({ { conntrack -L -p udp --dst-nat; echo $? >&4; } | grep -m 5000 . >&3; } 4>&1); "+
			"test $s = 141 || exit $s"),
		shell("conntrack.txt", `grep -m 5000 " udp " /proc/net/nf_conntrack; test $? -le 1`),
	}},
	{sources: []source{
		shell("ethtool.txt", "for f in $(grep -ls DEVTYPE=vxlan /sys/class/net/*/uevent); do f=${f%/*}; ethtool -k ${f##*/} || exit; done"),
	}},
	{inside: true, sources: []source{
		shell("firewalld.txt", "if "+firewalldRuns+"; then firewall-cmd --list-all-zones; fi"),
	}},
	{inside: true, sources: []source{ // asked while it is off, ufw would create the filter table
		shell("ufw.txt", "if grep -qs ^ENABLED=yes /etc/ufw/ufw.conf; then ufw status verbose; fi"),
	}},
	{inside: true, sources: []source{
		shell(bundle.PodSocketsFile, `grep -sHoE "pod[0-9a-f_-]{36}" /proc/[0-9]*/cgroup | sort -t/ -k3n | while read -r l; do `+
			`case $seen in *"${l#*:}"*) continue; esac; seen=$seen${l#*:}; n=${l%/cgroup*}/net; echo "$l"; `+
			`grep -sH `+listeners+` $n/tcp $n/tcp6 $n/udp $n/udp6 || :; done`),
	}},
}

// ciliumSubjects are read where there is an agent of Cilium. Its Services are in eBPF maps, which no firewall dump shows.
var ciliumSubjects = []subject{
	ciliumListing("cilium-service-list.json", "service list -o json"),
	ciliumListing("cilium-bpf-lb-list.txt", "bpf lb list"),
	ciliumListing("cilium-status.txt", "status --verbose"),
}

// ciliumListing also tries the name that the program had up to Cilium 1.14.
func ciliumListing(file, arguments string) subject {
	return subject{cilium: true, neverEmpty: true, sources: []source{run(file, "cilium-dbg "+arguments), run(file, "cilium "+arguments)}}
}

func ipListing(name, tool, object string, native func(io.Writer) error) subject {
	return subject{sources: []source{
		run(name+".json", tool+" -j "+object),
		{file: name + ".json", native: native},
		run(name+".txt", tool+" "+object),
	}}
}

// everyKernel has this symbol. If it is not found, /proc/kallsyms is hidden, and says nothing of the others.
const everyKernel = "netlink_unicast"

// probe lists which of the subjects' symbols the kernel has.
func probe() []string {
	argv := []string{"grep", "-owF", "-e", everyKernel}
	for _, s := range subjects {
		if s.symbol != "" && !strings.Contains(strings.Join(argv, " "), s.symbol) {
			argv = append(argv, "-e", s.symbol)
		}
	}
	return append(argv, "/proc/kallsyms")
}

// morePath has root's tools, and then those that k3s, k0s and MicroK8s bring.
const morePath = "/usr/sbin:/sbin:/usr/bin:/bin:/var/lib/rancher/k3s/data/current/bin/aux:/var/lib/rancher/k3s/data/current/bin:" +
	"/var/lib/k0s/bin:/snap/microk8s/current/sbin"

// Commands returns what is run on a node, a line each. A line that starts with
// "or" is run only if the one above it fails.
func Commands() []string {
	lines := []string{quote(probe())}
	for _, s := range slices.Concat(subjects, []subject{etcFiles}, bootSubjects, ciliumSubjects) {
		prefix := ""
		for _, source := range s.sources {
			if source.argv != nil {
				lines = append(lines, prefix+quote(source.argv))
				prefix = "  or "
			}
		}
	}
	return lines
}

// quote spells a command for a POSIX shell.
func quote(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = word
		if word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-") != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
