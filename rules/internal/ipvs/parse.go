package ipvs

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	saveLine = regexp.MustCompile(`^-[Aa] +(-[tuf]|--sctp-service) `)
	listLine = regexp.MustCompile(`^(IP Virtual Server version|Prot +LocalAddress:Port|(TCP|UDP|SCTP) +\S+:\w+ +[a-z]{2,5}\b)`)
)

// IsSaveLine reports whether only "ipvsadm -S" prints such a line.
func IsSaveLine(line string) bool { return saveLine.MatchString(line) }

// IsListLine reports whether only "ipvsadm -L" prints such a line.
func IsListLine(line string) bool { return listLine.MatchString(line) }

// protocols has each form's word for a kind of service; 0 is a firewall mark.
var protocols = map[string]packet.Protocol{
	"-t": packet.TCP, "-u": packet.UDP, "--sctp-service": packet.SCTP, "-f": 0,
	"TCP": packet.TCP, "UDP": packet.UDP, "SCTP": packet.SCTP, "FWM": 0,
}

// Parse reads the output of "ipvsadm -Sn" or "ipvsadm -Ln", or /proc/net/ip_vs.
func Parse(text string, start packet.Source) ([]Service, []packet.Problem) {
	t := table{byName: map[string]int{}, last: -1}
	problems := kernel.ReadLines(text, start, func(line string, at packet.Source) error {
		err := t.read(line, at)
		if err != nil && !strings.HasPrefix(line, "->") {
			t.last = -1
		}
		return err
	})
	return t.services, problems
}

type table struct {
	services []Service
	byName   map[string]int
	// last is the service that a listed real server belongs to.
	last int
}

func (t *table) read(line string, at packet.Source) error {
	f := strings.Fields(line)
	after := func(option, otherwise string) string {
		for i := 1; i < len(f); i++ {
			if f[i-1] == option {
				return f[i]
			}
		}
		return otherwise
	}
	switch {
	case f[0] == "IP" || f[0] == "Prot" || strings.HasPrefix(line, "-> RemoteAddress"):
		return nil
	case len(f) < 3:
		return fmt.Errorf("%.60q is neither a service nor a real server", line)
	case f[0] == "-A":
		return t.addService(f[1], f[2], Service{Scheduler: after("-s", "wlc"), Source: at, Text: line})
	case f[0] == "-a":
		var declared bool
		if t.last, declared = t.byName[f[1]+f[2]]; !declared {
			return fmt.Errorf("service %.60q is not declared above", f[2])
		}
		return t.addServer(after("-r", ""), after("-w", "1"), Server{Masquerade: strings.Contains(line+" ", " -m "), Source: at, Text: line})
	case f[0] == "->" && len(f) > 3:
		if f[2][0] <= '9' {
			return errors.New("the listing has statistics in place of weights; use ipvsadm -Ln")
		}
		return t.addServer(f[1], f[3], Server{Masquerade: f[2] == "Masq", Source: at, Text: line})
	}
	return t.addService(f[0], f[1], Service{Scheduler: after("IPv6", f[2]), Source: at, Text: line})
}

func (t *table) addService(kind, name string, s Service) (err error) {
	var known bool
	if s.Protocol, known = protocols[kind]; !known {
		return fmt.Errorf("%.60q is neither a service nor a real server", s.Text)
	}
	if len(name) == 8 && name[0] == '0' && name[1] != 'x' { // a mark in /proc/net/ip_vs
		name = "0x" + name
	}
	if s.Protocol != 0 {
		s.Addr, err = parseEndpoint(name)
	} else if mark, bad := strconv.ParseUint(name, 0, 32); bad != nil {
		err = fmt.Errorf("%.40q is not a mark", name)
	} else {
		s.Mark = uint32(mark)
	}
	if err == nil {
		t.last = len(t.services)
		t.services, t.byName[kind+name] = append(t.services, s), t.last
	}
	return err
}

func (t *table) addServer(addr, weight string, s Server) (err error) {
	if t.last < 0 {
		return errors.New("this real server follows no service")
	}
	if s.Addr, err = parseEndpoint(addr); err != nil {
		return err
	}
	if s.Weight, err = strconv.Atoi(weight); err != nil || s.Weight < 0 {
		return fmt.Errorf("%.40q is not a weight", weight)
	}
	t.services[t.last].Servers = append(t.services[t.last].Servers, s)
	return nil
}

// inProc matches an endpoint of /proc/net/ip_vs, which is all hexadecimal.
var inProc = regexp.MustCompile(`^(?:([0-9A-F]{8})|\[([0-9a-f:]{39})\]):([0-9A-F]{4})$`)

func parseEndpoint(text string) (netip.AddrPort, error) {
	if m := inProc.FindStringSubmatch(text); m != nil {
		data, _ := hex.DecodeString(m[1] + strings.ReplaceAll(m[2], ":", "")) // what is left of a bad one is no address
		port, _ := strconv.ParseUint(m[3], 16, 16)
		if addr, ok := netip.AddrFromSlice(data); ok {
			return netip.AddrPortFrom(addr, uint16(port)), nil
		}
	}
	if colon := strings.LastIndexByte(text, ':'); colon > 0 {
		addr, err := netip.ParseAddr(strings.Trim(text[:colon], "[]"))
		if port, known := kernel.ServicePort(text[colon+1:]); known && err == nil {
			return netip.AddrPortFrom(addr, port), nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("%.60q is not an address and a port; run ipvsadm with -n", text)
}
