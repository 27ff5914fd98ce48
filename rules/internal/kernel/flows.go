package kernel

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	flowLine = regexp.MustCompile(`^(?:ipv[46]\s+\d+\s+)?\w+\s+(\d+)\s+(?:\d+\s+)?(?:[A-Z_\d]+\s+)?src=`)
	// flowCounters matches the closing count of "conntrack -L", and the lines of "conntrack -S".
	flowCounters = regexp.MustCompile(`^(?:conntrack v\S+ \(conntrack-tools\): \d+ flow|cpu=\d+\s+\w+=\d)`)
)

// IsFlowLine reports whether a line is one of conntrack or /proc/net/nf_conntrack.
func IsFlowLine(line string) bool {
	return flowLine.MatchString(line) || flowCounters.MatchString(line)
}

// ParseFlows reads the output of "conntrack -L". It passes over counters, and
// over the headings that a log collector puts between the two.
func ParseFlows(text string, start packet.Source) ([]TrackedFlow, []packet.Problem) {
	var flows []TrackedFlow
	problems := ReadLines(text, start, func(line string, at packet.Source) error {
		if flowCounters.MatchString(line) || strings.HasPrefix(line, "***") {
			return nil
		}
		if m := flowLine.FindStringSubmatch(line); m != nil {
			protocol, known := packet.ParseProtocol(m[1])
			reply := strings.LastIndex(line, " src=") + 1
			f := TrackedFlow{parseFlow(protocol, line[:reply]), parseFlow(protocol, line[reply:]), at, line}
			if known && f.Original.Protocol != 0 && f.Reply.Protocol != 0 {
				flows = append(flows, f)
				return nil
			}
		}
		return fmt.Errorf("%.60q is not a conntrack entry", line)
	})
	return flows, problems
}

// parseFlow returns the zero flow if the text holds none.
func parseFlow(protocol packet.Protocol, text string) packet.Flow {
	end := func(addrKey, portKey string) netip.AddrPort {
		addr, _ := netip.ParseAddr(valueOf(text, addrKey))
		port, err := strconv.ParseUint(valueOf(text, portKey), 10, 16)
		if err != nil && protocol.HasPorts() {
			return netip.AddrPort{}
		}
		return netip.AddrPortFrom(addr, uint16(port))
	}
	if f := (packet.Flow{Protocol: protocol, Src: end("src=", "sport="), Dst: end("dst=", "dport=")}); f.Src.IsValid() && f.Dst.IsValid() {
		return f
	}
	return packet.Flow{}
}

func valueOf(text, key string) string {
	_, rest, _ := strings.Cut(text, key)
	value, _, _ := strings.Cut(rest, " ")
	return value
}
