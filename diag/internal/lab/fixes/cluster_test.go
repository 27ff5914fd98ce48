//go:build lab && linux

package fixes

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// cluster is a recording brought back to life, without its control plane.
type cluster struct {
	t *testing.T
	// recording is the folder of the unpacked snapshot.
	recording string
	// outside is the nodes' network, their gateway and the outside client.
	outside  *namespace
	nodes    []*node
	pods     []*pod
	services []corev1.Service
}

type node struct {
	*namespace
	dir   string
	addrs []netip.Addr
}

type pod struct {
	*namespace
	corev1.Pod
	node *node
	// link is the node's end of its veth pair; "" on the host's network.
	link string
}

type link struct {
	Ifname, Address string
	MTU             int
	Linkinfo        struct {
		Kind string `json:"info_kind"`
		Data struct {
			ID, Port    int
			Local, Link string
		} `json:"info_data"`
	}
	Addrs []struct {
		Local     netip.Addr
		Prefixlen int
		Scope     string
	} `json:"addr_info"`
}

type route struct {
	Type, Dst, Gateway, Dev, Protocol string
	Flags                             []string
}

// farClient is an outside client behind the nodes' gateway.
const farClient = "203.0.113.50"

func restore(t *testing.T, recording string) *cluster {
	c := &cluster{t: t, recording: t.TempDir(), outside: newNamespace(t, "outside")}
	must(t, exec.Command("tar", "-xf", "../../../../testdata/recorded/"+recording+".tar.gz", "-C", c.recording).Run())
	c.outside.sh("ip addr add " + farClient + " dev lo")
	for _, object := range objects[corev1.Node](c, "Node") {
		n := &node{namespace: newNamespace(t, object.Name), dir: filepath.Join(c.recording, "nodes", object.Name)}
		for _, a := range object.Status.Addresses {
			if a.Type == corev1.NodeInternalIP {
				n.addrs = append(n.addrs, netip.MustParseAddr(a.Address))
			}
		}
		c.nodes = append(c.nodes, n)
		c.restoreLinks(n)
		n.restoreRules()
		n.serve(n.name, n.read("ss.txt"))
	}
	for i, object := range objects[corev1.Pod](c, "Pod") {
		if object.Namespace != "kube-system" {
			c.startPod(object)
		} else if n := c.node(object.Spec.NodeName); n.routeTo(object) != "" {
			n.sh(fmt.Sprintf("ip link add %s up type veth peer name idle%d; ip link set idle%[2]d up; ip route add %s dev %[1]s",
				n.routeTo(object), i, object.Status.PodIP))
		}
	}
	c.services = slices.DeleteFunc(objects[corev1.Service](c, "Service"), func(s corev1.Service) bool { return s.Spec.Ports[0].NodePort == 0 })
	return c
}

func objects[T any](c *cluster, kind string) (found []T) {
	var list struct{ Items []json.RawMessage }
	must(c.t, json.Unmarshal([]byte(readFile(c.t, c.recording, "cluster.json")), &list))
	for _, item := range list.Items {
		var head struct{ Kind string }
		if must(c.t, json.Unmarshal(item, &head)); head.Kind == kind {
			found = append(found, *new(T))
			must(c.t, json.Unmarshal(item, &found[len(found)-1]))
		}
	}
	return found
}

// readFile returns "" for a file that the recording leaves out as empty.
func readFile(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	if !os.IsNotExist(err) {
		must(t, err)
	}
	return string(text)
}

func (n *node) read(name string) string { return readFile(n.t, n.dir, name) }

func listed[T any](n *node, name string) (items []T) {
	must(n.t, json.Unmarshal([]byte(n.read(name)), &items))
	return items
}

func (c *cluster) node(name string) *node {
	i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.name == name })
	if i < 0 {
		c.t.Fatalf("there is no node %q", name)
	}
	return c.nodes[i]
}

// script collects shell lines.
type script struct{ strings.Builder }

func (s *script) add(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

// veth joins two namespaces. The pair is made inside them, and never exists on this machine's network.
func veth(a *namespace, aName string, b *namespace, bName string) {
	a.sh(fmt.Sprintf("ip link add %s type veth peer name %s netns %s", aName, bName, b.netPath()))
}

func (c *cluster) restoreLinks(n *node) {
	var own, lan script
	for _, l := range listed[link](n, "ip-addr.json") {
		switch data := l.Linkinfo.Data; {
		case l.Linkinfo.Kind == "bridge":
			own.add("link add %s type bridge", l.Ifname)
		case l.Linkinfo.Kind == "vxlan":
			own.add("link add %s type vxlan id %d local %s dev %s dstport %d nolearning", l.Ifname, data.ID, data.Local, data.Link, data.Port)
		case l.Linkinfo.Kind == "veth" && len(l.Addrs) > 0 && l.Addrs[0].Scope == "global":
			c.plugIn(n, l, &lan)
		default:
			continue // lo, or a pod's
		}
		own.add("link set %s address %s mtu %d up", l.Ifname, l.Address, l.MTU)
		for _, a := range l.Addrs {
			if a.Scope == "global" {
				own.add("addr add %s/%d dev %s", a.Local, a.Prefixlen, l.Ifname)
			}
		}
	}
	for _, r := range slices.Concat(listed[route](n, "ip-route.json"), listed[route](n, "ip6-route.json")) {
		if r.Gateway != "" {
			own.add("route add %s via %s dev %s %s", r.Dst, r.Gateway, r.Dev, strings.Join(r.Flags, " "))
		} else if r.Type == "blackhole" {
			own.add("route add blackhole %s", r.Dst)
		}
	}
	for _, e := range listed[struct {
		Dst, Dev, Lladdr string
		State            []string
	}](n, "ip-neigh.json") {
		if slices.Contains(e.State, "PERMANENT") && !strings.HasPrefix(e.Dev, "cali") {
			own.add("neigh add %s lladdr %s dev %s", e.Dst, e.Lladdr, e.Dev)
		}
	}
	c.outside.feed("ip -batch -", lan.String())
	n.feed("ip -batch -", own.String())
	own.Reset()
	for _, e := range listed[struct{ Mac, Ifname, Dst string }](n, "bridge-fdb.json") {
		if e.Dst != "" {
			own.add("fdb add %s dev %s dst %s self permanent", e.Mac, e.Ifname, e.Dst)
		}
	}
	n.feed("bridge -batch -", own.String())
	n.feed("sysctl -q -e -p -", n.read("sysctl.txt")) // all under net, and so the namespace's own
}

// plugIn connects a network card to the switch of its name, which has the network's first address.
func (c *cluster) plugIn(n *node, l link, lan *script) {
	port := fmt.Sprintf("%s-%d", l.Ifname, len(c.nodes))
	veth(n.namespace, l.Ifname, c.outside, port)
	if len(c.nodes) == 1 {
		lan.add("link add %s up address 02:00:00:00:00:01 type bridge mcast_snooping 0", l.Ifname)
		for _, a := range l.Addrs {
			if a.Scope == "global" {
				lan.add("addr add %s/%d dev %s", firstAddr(netip.PrefixFrom(a.Local, a.Prefixlen)), a.Prefixlen, l.Ifname)
			}
		}
	}
	lan.add("link set %s master %s up", port, l.Ifname)
}

func firstAddr(network netip.Prefix) netip.Addr { return network.Masked().Addr().Next() }

// routeTo returns the link of the recorded route to just this pod, if there is one.
func (n *node) routeTo(p corev1.Pod) string {
	for _, r := range listed[route](n, "ip-route.json") {
		if r.Dst == p.Status.PodIP && r.Type == "" {
			return r.Dev
		}
	}
	return ""
}

// startPod attaches a pod as Calico does if the node has a route to it, or else as the bridge plugin does.
func (c *cluster) startPod(object corev1.Pod) {
	n := c.node(object.Spec.NodeName)
	p := &pod{namespace: n.namespace, Pod: object, node: n}
	if c.pods = append(c.pods, p); object.Spec.HostNetwork {
		return
	}
	p.namespace, p.link = newNamespace(c.t, object.Name), fmt.Sprint("veth", len(c.pods))
	var inner, outer script
	inner.add("link set eth0 mtu 1450 up")
	if own := n.routeTo(object); own != "" {
		p.link = own
		outer.add("link set %s address ee:ee:ee:ee:ee:ee up\nroute add %s dev %[1]s", p.link, object.Status.PodIP)
		inner.add("addr add %s dev eth0\nneigh add 169.254.1.1 lladdr ee:ee:ee:ee:ee:ee dev eth0", object.Status.PodIP)
		inner.add("route add default via 169.254.1.1 dev eth0 onlink")
	} else {
		outer.add("link set %s master cni0 mtu 1450 up\nlink set %[1]s type bridge_slave hairpin on", p.link)
		for _, ip := range object.Status.PodIPs {
			addr := netip.MustParseAddr(ip.IP)
			network := netip.PrefixFrom(addr, map[bool]int{false: 24, true: 64}[addr.Is6()])
			inner.add("addr add %s dev eth0\nroute add default via %s", network, firstAddr(network))
		}
	}
	veth(n.namespace, p.link, p.namespace, "eth0")
	n.feed("ip -batch -", outer.String())
	p.feed("ip -batch -", inner.String())
	p.serve(object.Name, readFile(c.t, c.recording, "pods", object.Namespace, object.Name, "ss.txt"))
}

var (
	// nfacct counts into an object that would have to be made first, and matches everything.
	nfacct      = regexp.MustCompile(`-m nfacct --nfacct-name +\S+ `)
	nativeTable = regexp.MustCompile(`(?ms)^table \w+ (kube-proxy|hardening) \{$.*?^\}\n`)
	builtinRule = regexp.MustCompile(`^-A (INPUT|FORWARD|OUTPUT|PREROUTING|POSTROUTING) (.*-j KUBE-.*)`)
	builtinHead = regexp.MustCompile(`^:\w+ ACCEPT `)
)

// restoreRules adds the recorded rules to what is there, as their owners would:
// kube-proxy's jumps go first, and the pod network's last.
func (n *node) restoreRules() {
	n.feed("ipset restore -exist", n.read("ipset-save.txt"))
	for _, tool := range []string{"iptables-nft", "iptables-legacy", "ip6tables-nft", "ip6tables-legacy"} {
		var rules script
		inserted := map[string]int{}
		for line := range strings.Lines(nfacct.ReplaceAllString(n.read(tool+"-save.txt"), "")) {
			if jump := builtinRule.FindStringSubmatch(line); jump != nil {
				inserted[jump[1]]++
				rules.add("-I %s %d %s", jump[1], inserted[jump[1]], jump[2])
			} else if !builtinHead.MatchString(line) {
				rules.WriteString(line)
			}
			if line == "COMMIT\n" {
				clear(inserted)
			}
		}
		n.feed(tool+"-restore --noflush", rules.String())
	}
	n.feed("nft -f -", strings.Join(nativeTable.FindAllString(n.read("nft-ruleset.txt"), -1), ""))
}
