//go:build lab && linux

package fixes

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

const dumpNode = `
for tool in iptables-nft iptables-legacy ip6tables-nft ip6tables-legacy; do $tool-save > $tool-save.txt; done
nft list ruleset > nft-ruleset.txt
ipset save > ipset-save.txt
ip -d -j addr > ip-addr.json
ip -4 -j route show table all > ip-route.json
ip -6 -j route show table all > ip6-route.json
ip -j rule > ip-rule.json
ip -j neigh > ip-neigh.json
bridge -j fdb > bridge-fdb.json
bridge -d -j link > bridge-link.json
ss -lntu > ss.txt
conntrack -L -p udp > conntrack.txt
[ ! -e /proc/sys/net/ipv4/conf/flannel.1 ] || ethtool -k flannel.1 > ethtool-k.txt
sysctl -r '\.(ip_forward|forwarding|rp_filter|route_localnet|accept_local|bridge-nf-call-.*|nf_conntrack_(max|count))$' net.ipv4.ip_forward net.ipv4.conf net.ipv6.conf.all net.bridge net.netfilter > sysctl.txt`

// dump saves these nodes as a user would.
func dump(nodes []*node) {
	for _, n := range nodes {
		n.sh("mkdir -p " + n.dumped() + "; cd " + n.dumped() + dumpNode)
	}
}

// dumped is the node's folder in the new snapshot, quoted for a shell.
func (n *node) dumped() string {
	return "'" + filepath.Join(n.dir, "../../now/nodes", n.name) + "'"
}

// load reads the last dumps, with the recorded API objects and pods' sockets.
func (c *cluster) load() *diag.Snapshot {
	now := filepath.Join(c.recording, "now")
	must(c.t, os.WriteFile(filepath.Join(now, "cluster.json"), []byte(readFile(c.t, c.recording, "cluster.json")), 0o600))
	must(c.t, os.RemoveAll(filepath.Join(now, "pods")))
	must(c.t, os.CopyFS(filepath.Join(now, "pods"), os.DirFS(filepath.Join(c.recording, "pods"))))
	s, err := diag.Load(c.t.Context(), diag.Input{Path: now})
	must(c.t, err)
	return s
}

// editObjects replaces text in the API objects.
func (c *cluster) editObjects(pattern, replacement string) {
	old := readFile(c.t, c.recording, "cluster.json")
	edited := regexp.MustCompile(pattern).ReplaceAllString(old, replacement)
	if edited == old {
		c.t.Fatalf("the objects have no %s", pattern)
	}
	must(c.t, os.WriteFile(filepath.Join(c.recording, "cluster.json"), []byte(edited), 0o600))
}

// settings lists all that a fix may change, and nothing that changes by itself.
// firewalld keeps the chains of a zone that was once in use.
func settings(nodes []*node) (all []string) {
	for _, n := range nodes {
		all = append(all, strings.Split(n.sh(`
			exec 2> /dev/null
			for tool in iptables-nft iptables-legacy ip6tables-nft ip6tables-legacy; do $tool-save; done | sed '/^#/d; /^\(:\|-A \)[A-Z]*_trusted/d; s/ \[[0-9:]*\]$//'
			nft --stateless list ruleset | sed '/chain [a-z]*_[A-Z]*_trusted\|chain [A-Z]*_trusted/,/}/d; /^$/d'
			ip route; ip -6 route; ip -d link | grep -o 'mtu [0-9]*\|hairpin o[nf]*'
			ip neigh show nud permanent | sort; bridge fdb | grep ' dst ' | sort
			cd /proc/sys/net; grep . ipv?/conf/*/forwarding ipv4/conf/*/rp_filter bridge/* netfilter/nf_conntrack_max`), "\n")...)
	}
	return all
}
