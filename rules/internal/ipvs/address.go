package ipvs

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
)

const (
	// columnWidth is where "ipvsadm -L" cuts off a long name, with its port.
	columnWidth = 28
	// The usual range of node ports.
	firstNodePort, lastNodePort = 30000, 32767
)

func parseMark(text string) (uint32, error) {
	inHex := len(text) == 8 && text[0] == '0' && text[1] != 'x' // as in /proc/net/ip_vs
	if inHex {
		text = "0x" + text
	}
	mark, err := strconv.ParseUint(text, 0, 32)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a mark", text)
	}
	return uint32(mark), nil
}

// parseVirtualAddress reads a service's address. Without -n, every address of the
// host may print as its name, the cluster IPs on kube-ipvs0 among them. Only a
// node port is sure to be on the address that the name stands for.
func parseVirtualAddress(text string, hosts map[string]netip.Addr) (netip.AddrPort, error) {
	addr, byName, err := parseEndpoint(text, hosts)
	isNodePort := firstNodePort <= addr.Port() && addr.Port() <= lastNodePort
	if byName && !isNodePort {
		return netip.AddrPort{}, fmt.Errorf("%.60q may be on any of the host's addresses; run ipvsadm with -n", text)
	}
	return addr, err
}

// inProc matches an endpoint of /proc/net/ip_vs, which is all hexadecimal.
var inProc = regexp.MustCompile(`^(?:([0-9A-F]{8})|\[([0-9a-f:]{39})\]):([0-9A-F]{4})$`)

func parseEndpoint(text string, hosts map[string]netip.Addr) (endpoint netip.AddrPort, byName bool, err error) {
	if numeric, err := netip.ParseAddrPort(text); err == nil && numeric.Addr().Is4() { // as nearly all are
		return numeric, false, nil
	}
	if m := inProc.FindStringSubmatch(text); m != nil {
		data, _ := hex.DecodeString(m[1] + strings.ReplaceAll(m[2], ":", "")) // what is left of a bad one is no address
		port, _ := strconv.ParseUint(m[3], 16, 16)
		if addr, ok := netip.AddrFromSlice(data); ok {
			return netip.AddrPortFrom(addr, uint16(port)), false, nil
		}
	}
	colon := strings.LastIndexByte(text, ':')
	host := strings.Trim(text[:max(colon, 0)], "[]")
	addr, addrKnown := kernel.HostAddr(host, hosts)
	port, portKnown := kernel.ServicePort(text[colon+1:])
	_, notNumeric := netip.ParseAddr(host)
	byName = notNumeric != nil
	mayBeCutOff := byName && len(text) == columnWidth
	if !addrKnown || !portKnown || mayBeCutOff {
		return netip.AddrPort{}, false, fmt.Errorf("%.60q is not an address and a port; run ipvsadm with -n", text)
	}
	return netip.AddrPortFrom(addr, port), byName, nil
}
