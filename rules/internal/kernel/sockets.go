package kernel

import (
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	ssLine = regexp.MustCompile(`^(?:(?:Netid\s+)?State\s+Recv-Q\s+Send-Q|` +
		`(?:(?:tcp|udp|sctp)\s+)?(?:LISTEN|UNCONN)\s+\d+\s+\d+\s+\S+:\S+\s)`)
	netstatLine = regexp.MustCompile(`^(?:Active Internet connections|Proto\s+Recv-Q\s+Send-Q|(?:tcp|udp|sctp)6?\s+\d+\s+\d+\s+\S+:\S+\s)`)
	// withoutProtocol matches ss when it lists one protocol, and so omits that column.
	withoutProtocol = regexp.MustCompile(`(?m)^\s*(?:State|LISTEN|UNCONN)\s`)
	programName     = regexp.MustCompile(`users:\(\("([^"]*)"|\s\d+/(\S+)`)
	// notASocket is a header or a remark.
	notASocket = regexp.MustCompile(`^(?:(?:Netid|State|Active|Proto)\s|\(Not all|\(No info|will not be shown)`)
	// otherSocket is one that is not of TCP, UDP or SCTP, or an association below an SCTP listener.
	otherSocket = regexp.MustCompile(`^(?:(?:[upv]_[a-z]{3}|ti_[a-z]{2}|nl|raw6?|icmp6|unix|mptcp|xdp|dccp)\s|\?\?\?|` + "`-)")
	// socketDetails is the further line of a socket that -e, -i and -m add.
	socketDetails = regexp.MustCompile(`^(?:[a-z][a-z_\d]*\s+)*` +
		`(?:skmem|wscale|rto|rtt|ato|mss|cwnd|users|timer|uid|ino|sk|cgroup|ver|locals):|` +
		`^(?:bpf filter|ring_[rt]x|fanout)\W|^(?:cubic|reno|bbr|dctcp)$`)
)

// IsSSLine reports whether only ss prints such a line.
func IsSSLine(line string) bool { return ssLine.MatchString(line) }

// IsNetstatLine reports whether only netstat prints such a line.
func IsNetstatLine(line string) bool { return netstatLine.MatchString(line) }

// ParseSockets reads the listeners in the output of ss or netstat.
func ParseSockets(text string, start packet.Source) ([]Socket, []packet.Problem) {
	var sockets []Socket
	problems := ReadLines(text, start, func(line string, at packet.Source) error {
		if notASocket.MatchString(line) || otherSocket.MatchString(line) || socketDetails.MatchString(line) {
			return nil
		}
		s := Socket{Source: at, Text: line}
		listens, err := s.parse(strings.Fields(line))
		if m := programName.FindStringSubmatch(line); m != nil {
			s.Program = m[1] + strings.TrimSuffix(m[2], ":")
		}
		if listens && err == nil {
			sockets = append(sockets, s)
		}
		return err
	})
	return sockets, problems
}

func (s *Socket) parse(fields []string) (listens bool, err error) {
	local := slices.IndexFunc(fields, func(f string) bool { return strings.Contains(f, ":") })
	if local < 1 || local > 4 {
		return false, fmt.Errorf("%.60q is not a socket", s.Text)
	}
	bound := slices.Contains(fields, "UNCONN")
	protocol, named := packet.ParseProtocol(strings.TrimSuffix(fields[0], "6"))
	switch {
	case named:
		s.Protocol = protocol
	case bound: // ss leaves out the column if it lists one protocol
		s.Protocol = packet.UDP
	default:
		s.Protocol = packet.TCP
	}
	unconnected := local+1 < len(fields) && strings.HasSuffix(fields[local+1], ":*")
	takesDatagrams := s.Protocol == packet.UDP && unconnected
	if !slices.Contains(fields, "LISTEN") && !takesDatagrams {
		return false, nil
	}
	colon := strings.LastIndexByte(fields[local], ':')
	host, port := fields[local][:colon], fields[local][colon+1:]
	host, s.Link, _ = strings.Cut(host, "%")
	s.Link = strings.TrimSuffix(s.Link, "]")
	var known bool
	s.Port, known = ServicePort(port)
	if !known {
		return false, fmt.Errorf("%.40q is not a port's number; list sockets with -n", port)
	}
	switch host {
	case "*", "::": // netstat and old ss do not say whether "::" takes IPv4 too, as it does by default
	case "localhost":
		s.Addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	default:
		if s.Addr, err = netip.ParseAddr(strings.Trim(host, "[]")); err != nil {
			return false, fmt.Errorf("%.60q is not an address; list sockets with -n", host)
		}
		s.Addr = s.Addr.Unmap()
	}
	return true, nil
}

// ListsAllListeners reports whether a listing has the listeners of both TCP and
// UDP, with no filter. Where the command is not known, its output has to tell.
func ListsAllListeners(command, text string) bool {
	if strings.Contains(text, "(w/o servers)") {
		return false
	}
	args := strings.Fields(command)
	start := slices.IndexFunc(args, func(arg string) bool { return path.Base(arg) == "ss" || path.Base(arg) == "netstat" })
	if start < 0 || start == len(args)-1 {
		netstatWithoutUDP := strings.Contains(text, "Proto ") && !strings.Contains(text, "\nudp")
		return !withoutProtocol.MatchString(text) && !netstatWithoutUDP
	}
	var flags string
	for _, arg := range args[start+1:] {
		if strings.Contains(arg, ">") {
			break
		}
		if !strings.HasPrefix(arg, "-") {
			return false
		}
		if strings.HasPrefix(arg, "--") { // --tcp, --udp, --all and --listening start with their letters
			arg = arg[:min(3, len(arg))]
		}
		flags += arg
	}
	return strings.ContainsAny(flags, "la") && !strings.ContainsAny(flags, "46x") &&
		strings.Contains(flags, "t") == strings.Contains(flags, "u")
}
