package kernel

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var procSocketLine = regexp.MustCompile(`^/proc/(?:\d+/)?net/(tcp|udp)6?:(.*)`)

// IsProcSocketLine reports whether a line is one of "grep -H" in /proc/net/tcp and the like.
func IsProcSocketLine(line string) bool { return procSocketLine.MatchString(line) }

// ProcAddress reads an address as /proc/net shows it on a little-endian host: in
// hexadecimal, with each four bytes reversed.
func ProcAddress(text string) (netip.Addr, bool) {
	data, err := hex.DecodeString(text)
	for word := range slices.Chunk(data, 4) {
		slices.Reverse(word)
	}
	addr, ok := netip.AddrFromSlice(data)
	return addr, ok && err == nil
}

// ParseProcSockets reads the listeners in such lines. It is whole if both TCP's
// and UDP's table show.
func ParseProcSockets(text string, start packet.Source) (sockets []Socket, whole bool, problems []packet.Problem) {
	const listening, unconnected = "0A", "07"
	shown := map[string]bool{}
	problems = ReadLines(text, start, func(line string, at packet.Source) error {
		bad := fmt.Errorf("%.60q is not a socket", line)
		m := procSocketLine.FindStringSubmatch(line)
		if m == nil || len(strings.Fields(m[2])) < 4 {
			return bad
		}
		shown[m[1]] = true
		fields := strings.Fields(m[2])
		connectedTCP := m[1] == "tcp" && fields[3] != listening
		connectedUDP := m[1] == "udp" && fields[3] != unconnected
		if connectedTCP || connectedUDP {
			return nil
		}
		host, portText, _ := strings.Cut(fields[1], ":")
		addr, ok := ProcAddress(host)
		port, err := strconv.ParseUint(portText, 16, 16)
		if !ok || err != nil {
			return bad
		}
		s := Socket{Addr: addr.Unmap(), Port: uint16(port), Source: at}
		s.Protocol, _ = packet.ParseProtocol(m[1])
		s.Text = fmt.Sprintf("%s listens on %s", m[1], netip.AddrPortFrom(s.Addr, s.Port))
		if addr == netip.IPv6Unspecified() { // by default it takes IPv4 too, and the table does not say
			s.Addr = netip.Addr{}
		}
		sockets = append(sockets, s)
		return nil
	})
	return sockets, shown["tcp"] && shown["udp"], problems
}
