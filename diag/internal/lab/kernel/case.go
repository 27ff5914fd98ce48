// Package kernel tests the simulator against the real kernel. It makes random
// rulesets, loads them into sealed network namespaces, dumps them with the real
// tools, and compares simulated connections with real ones. A disagreement is
// shrunk to a fixture that replays without root. See docs/accuracy.md.
//
// The files that need root have the build tag "lab".
package kernel

import (
	"fmt"
	"net/netip"
	"strings"
)

// Case is one experiment: a cluster of two nodes, and the connections to try.
type Case struct {
	Setup       Setup
	Nodes       [2]Rules
	Connections []Connection
}

// Setup is what takes new namespaces to change, so that many cases share it.
type Setup struct {
	IPv6 bool
	// Bridged puts the pods on a bridge, instead of a link and a route each.
	Bridged, Hairpin bool
	// VXLAN carries pod traffic between the nodes, instead of plain routes.
	VXLAN bool
	// Plain dumps ip, bridge and ipset as people see them, not as JSON or "save".
	Plain bool
	// IPSets is input for "ipset restore".
	IPSets string
}

// Rules is what one node is given, and how it is dumped.
type Rules struct {
	// Legacy and Compat are for iptables-legacy and iptables-nft. Each line
	// starts with its table.
	Legacy, Compat Script
	// Native is for nft, Routing for ip, and Settings has NAME VALUE of sysctls.
	Native, Routing, Settings Script

	IPTablesForm, NFTForm string
}

// The forms in which rules are dumped, as the tools' arguments.
var (
	iptablesForms = []string{"save", "save -c", "-S", "-L -nv"}
	nftForms      = []string{"list ruleset", "-a list ruleset", "-j list ruleset"}
)

func (r *Rules) scripts() []*Script {
	return []*Script{&r.Legacy, &r.Compat, &r.Native, &r.Routing, &r.Settings}
}

// Script is a list of commands. The shrinker leaves out lines, and clauses of a
// line other than its first and last.
type Script [][]string

func (s *Script) add(clauses ...string) { *s = append(*s, clauses) }

func (s Script) String() string {
	var b strings.Builder
	for _, line := range s {
		b.WriteString(strings.Join(line, " ") + "\n")
	}
	return b.String()
}

// Connection is one attempt to connect.
type Connection struct {
	// From is a node, a pod, or one of the two clients outside.
	From     string
	Protocol string
	To       netip.AddrPort
}

func (c Connection) String() string { return fmt.Sprint(c.From, " ", c.Protocol, " ", c.To) }

// The hosts. Pod i runs on node i/2.
const (
	nearClient = "near" // on the nodes' network
	farClient  = "far"  // behind the gateway
)

var (
	nodeNames = [2]string{"node-a", "node-b"}
	podNames  = [4]string{"a1", "a2", "b1", "b2"}
	// openPorts have a listener on every node and pod; the others have none.
	openPorts = []int{80, 8080}
)

const tunnelPort = 8472

func (s Setup) either(ipv4, ipv6 string) string {
	if s.IPv6 {
		return ipv6
	}
	return ipv4
}

func (s Setup) onLAN(host int) string {
	return fmt.Sprintf(s.either("192.168.7.%d", "fd00:7::%d"), host)
}

func (s Setup) inBlock(node, host int) string {
	format := s.either("10.244.%d.%d", "fd00:244:%d::%d")
	return netip.MustParseAddr(fmt.Sprintf(format, node+1, host)).String()
}

func (s Setup) gateway() string          { return s.onLAN(1) }
func (s Setup) node(i int) string        { return s.onLAN(10 + i) }
func (s Setup) secondary(i int) string   { return s.onLAN(20 + i) }
func (s Setup) near() string             { return s.onLAN(100) }
func (s Setup) far() string              { return s.either("198.51.100.10", "2001:db8:ffff::10") }
func (s Setup) loopback() string         { return s.either("127.0.0.1", "::1") }
func (s Setup) pod(i int) string         { return s.inBlock(i/2, 2+i%2) }
func (s Setup) bridge(node int) string   { return s.inBlock(node, 1) }
func (s Setup) endpoint(node int) string { return s.inBlock(node, 99) } // of the tunnel
func (s Setup) subnet() string           { return s.either("/24", "/64") }
func (s Setup) single() string           { return s.either("/32", "/128") }
func (s Setup) lan() string              { return s.either("192.168.7.0/24", "fd00:7::/64") }
func (s Setup) block(node int) string    { return s.inBlock(node, 0) + s.subnet() }
func (s Setup) podRange() string         { return s.either("10.244.0.0/16", "fd00:244::/32") }
func (s Setup) serviceRange() string     { return s.either("10.96.0.0/12", "fd00:96::/108") }

// service is a virtual address. Clients outside route it to that node.
func (s Setup) service(node int) string {
	return fmt.Sprintf(s.either("10.96.0.%d", "fd00:96::%d"), 10+node)
}

func podLink(pod int) string { return "veth" + podNames[pod] }

// objects is the cluster as the API would list it. A pod of kube-system shows
// that the list is whole.
func (s Setup) objects() string {
	var items []string
	for i, name := range nodeNames {
		items = append(items,
			fmt.Sprintf(`{"kind":"Node","apiVersion":"v1","metadata":{"name":%q},"spec":{"podCIDR":%q},`+
				`"status":{"addresses":[{"type":"InternalIP","address":%q},{"type":"InternalIP","address":%q}]}}`,
				name, s.block(i), s.node(i), s.secondary(i)),
			fmt.Sprintf(`{"kind":"Service","apiVersion":"v1","metadata":{"name":"via-%s","namespace":"default"},`+
				`"spec":{"clusterIP":%q,"ports":[{"port":9}]}}`,
				name, s.service(i)))
	}
	for i, name := range podNames {
		items = append(items, fmt.Sprintf(`{"kind":"Pod","apiVersion":"v1","metadata":{"name":%q,"namespace":%q},`+
			`"spec":{"nodeName":%q},"status":{"phase":"Running","podIP":%q}}`,
			name, podNamespace, nodeNames[i/2], s.pod(i)))
	}
	return `{"apiVersion":"v1","kind":"List","items":[` + "\n" + strings.Join(items, ",\n") + "]}\n"
}

const podNamespace = "kube-system"
