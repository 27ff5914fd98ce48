//go:build lab && linux

package fixes

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestExposureAgreesWithRealConnectionsPastUFW(t *testing.T) {
	const nodePort, allowedPort, deniedPort = 31906, 22, 5432
	c := restore(t, vxlan)
	n := c.node("kube2")
	n.listen(n.name, "22")
	n.listen(n.name, "5432")
	n.startUFW("allow 8472/udp", "default allow routed")
	inside := slices.DeleteFunc(c.promised(), func(d dial) bool { return d.from == c.outside })
	if !eventually(func() bool { return failures(inside, 2) == nil }) {
		t.Fatalf("the cluster does not work:\n%s", lines(failures(inside, 2)))
	}

	// agree compares exposure with real connections to the node, from its network and from afar.
	agree := func(when string, want ...uint16) *report.Exposure {
		t.Helper()
		dump([]*node{n})
		var last *report.Exposure
		for _, client := range []string{farClient, firstAddr(netip.PrefixFrom(n.addrs[0], 24)).String()} {
			var err error
			last, err = diag.Exposure(t.Context(), c.load(), diag.ExposureOptions{From: []string{client}})
			must(t, err)
			really := c.reachable(netip.MustParseAddr(client), n.addrs[0], allowedPort, deniedPort, 10256, nodePort)
			if listed := tcpPortsAt(last, n.addrs[0]); !slices.Equal(listed, want) || !slices.Equal(really, want) {
				t.Fatalf("%s, from %s: %v are listed and %v answer; want %v", when, client, listed, really, want)
			}
		}
		return last
	}

	dump(c.nodes)
	surprise := agree("at first", allowedPort, nodePort).Open[0]
	if surprise.Port != nodePort || surprise.Despite != "ufw" || surprise.Close == nil {
		t.Fatalf("want the node port despite ufw, and a way to close it; got %+v", surprise)
	}
	script := surprise.Close.Scripts[0]
	if len(surprise.Close.Scripts) != 1 || !slices.Equal(script.Nodes, []string{n.name}) {
		t.Fatalf("want commands for %s alone; got %+v", n.name, surprise.Close)
	}

	n.sh(strings.Join(script.Run, "\n"))
	agree("after the commands", allowedPort)
	if failed := failures(inside, attempts); failed != nil {
		t.Errorf("after the commands, connections from nodes and pods fail:\n%s", lines(failed))
	}

	n.sh(strings.Join(script.Undo, "\n"))
	agree("after the undo", allowedPort, nodePort)
	if rules := n.sh("iptables-nft-save -t mangle"); strings.Contains(rules, "close-") {
		t.Errorf("the undo leaves:\n%s", rules)
	}
}

// reachable returns those of an address's ports that answer an outside client.
func (c *cluster) reachable(client, addr netip.Addr, ports ...uint16) []uint16 {
	const tries = 2
	var dials []dial
	for _, port := range ports {
		dials = append(dials, dial{from: c.outside, source: client, to: netip.AddrPortFrom(addr, port)})
	}
	failed := strings.Join(failures(dials, tries), "\n")
	return slices.DeleteFunc(ports, func(port uint16) bool {
		return strings.Count(failed, netip.AddrPortFrom(addr, port).String()+": ") == tries
	})
}

func tcpPortsAt(e *report.Exposure, addr netip.Addr) (ports []uint16) {
	for _, entry := range e.Open {
		if entry.Protocol == "tcp" && slices.Contains(entry.Addresses, addr.String()) {
			ports = append(ports, entry.Port)
		}
	}
	slices.Sort(ports)
	return ports
}
