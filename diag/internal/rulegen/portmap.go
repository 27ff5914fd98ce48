package rulegen

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
)

// Names in the portmap plugin's rules.
const (
	HostPortsChain = "CNI-HOSTPORT-DNAT"
	// PodPortsChain starts the name of the chain for one pod.
	PodPortsChain = "CNI-DN-"
)

// Portmap writes what the portmap plugin adds to the nat table for a new pod.
// The ports are of one IP family, and podNetwork is the network of the pod's address.
func Portmap(pod string, podNetwork netip.Prefix, ports []HostPort) *Table {
	const (
		setMark    = "CNI-HOSTPORT-SETMARK"
		masquerade = "CNI-HOSTPORT-MASQ"
		toNode     = "-m addrtype --dst-type LOCAL"
	)
	nat := newTable()
	nat.Fixed[HostPortsChain] = nil
	nat.Fixed[setMark] = []string{comment("CNI portfwd masquerade mark") + " -j MARK --set-xmark 0x2000/0x2000"}
	nat.Fixed[masquerade] = []string{"-m mark --mark 0x2000/0x2000 -j MASQUERADE"}
	nat.jump("POSTROUTING", comment("CNI portfwd requiring masquerade"), masquerade)
	chain := fmt.Sprintf("%s%.21s", PodPortsChain, fmt.Sprintf("%x", sha256.Sum256([]byte(pod))))
	nat.Jumps = append(nat.Jumps,
		Jump{From: "PREROUTING", Match: toNode, To: HostPortsChain, Last: true},
		Jump{From: "OUTPUT", Match: toNode, To: HostPortsChain, Last: true},
		Jump{From: HostPortsChain, Match: comment("dnat"), To: chain, Last: true})
	for _, port := range ports {
		match := fmt.Sprintf("-p %s -m %[1]s --dport %d", port.Protocol, port.Port)
		if port.HostIP.IsValid() {
			match = fmt.Sprintf("-d %s %s", single(port.HostIP), match)
		}
		nat.add(chain, "-s %s %s -j %s", podNetwork, match, setMark)
		if podNetwork.Addr().Is4() {
			nat.add(chain, "-s 127.0.0.1/32 %s -j %s", match, setMark)
		}
		nat.add(chain, "%s -j DNAT --to-destination %s", match, port.To)
	}
	return nat
}
