package iproute

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file reads what "grep -H" shows of the kernel's own files, on a host
// that has no ip. Each line starts with the name of its file.

const (
	procRoutes   = "/proc/net/route:"
	procRoutes6  = "/proc/net/ipv6_route:"
	procTrie     = "/proc/net/fib_trie:"
	sysfsLinks   = "/sys/class/net/"
	flagGateway  = 0x2
	flagReject   = 0x200
	flagsNotSent = 0x100000 | 0x1000000 // anycast, and cached
	flagLocal    = 0x80000000
)

// IsProcRouteLine reports whether a line is of a routing table in /proc/net.
func IsProcRouteLine(line string) bool {
	return strings.HasPrefix(line, procRoutes) || strings.HasPrefix(line, procRoutes6) || strings.HasPrefix(line, procTrie)
}

// IsSysfsLinkLine reports whether a line is of a link's folder in /sys.
func IsSysfsLinkLine(line string) bool { return strings.HasPrefix(line, sysfsLinks) }

// ParseProcRoutes reads IPv4's main table with the host's own addresses, which
// only fib_trie has and must come first, or all of IPv6's routes.
func ParseProcRoutes(in Input) (Network, []packet.Problem) {
	var p procReader
	problems := kernel.ReadLines(in.Text, in.Start, func(line string, at packet.Source) error {
		file, rest, _ := strings.Cut(line, ":")
		ok, fields := true, strings.Fields(rest)
		file += ":"
		switch {
		case file == procTrie:
			p.readTrie(fields, at)
		case file == procRoutes && len(fields) >= 8:
			ok = fields[0] == "Iface" || p.readRoute(fields, at)
		default:
			ok = file == procRoutes6 && len(fields) == 10 && p.readRoute6(fields, at)
		}
		if !ok {
			return fmt.Errorf("%.60q is not a route", line)
		}
		return nil
	})
	for _, own := range p.own {
		// The link of an address with no network of its own is not shown.
		link := cmp.Or(p.linkOf[own.Dst.Addr()], Loopback)
		p.add(own.Source, "local %s dev %s table local src %s", own.Dst, link, own.Dst.Addr())
	}
	n, more := in.routes(p.routes)
	return n, append(problems, more...)
}

type procReader struct {
	routes []routeText
	// own are the local routes, and linkOf the links of their addresses.
	own    []Route
	linkOf map[netip.Addr]string
	// leaf is the last address of the trie, unless that is of another table.
	leaf       netip.Addr
	otherTable bool
}

func (p *procReader) add(at packet.Source, format string, args ...any) {
	p.routes = append(p.routes, routeText{fmt.Sprintf(format, args...), at})
}

func (p *procReader) readTrie(fields []string, at packet.Source) {
	switch {
	case len(fields) == 0:
	case strings.HasSuffix(fields[len(fields)-1], ":"):
		p.otherTable = fields[0] != "Local:"
	case len(fields) == 2 && fields[0] == "|--":
		p.leaf, _ = netip.ParseAddr(fields[1])
	case len(fields) == 3 && fields[2] == "LOCAL" && !p.otherTable:
		if dst, err := netip.ParsePrefix(p.leaf.String() + fields[0]); err == nil {
			p.own = append(p.own, Route{Dst: dst, Source: at})
		}
	}
}

func (p *procReader) readRoute(fields []string, at packet.Source) bool {
	addr, ok1 := kernel.ProcAddress(fields[1])
	gateway, ok2 := kernel.ProcAddress(fields[2])
	mask, _ := kernel.ProcAddress(fields[7])
	bits, size := net.IPMask(mask.AsSlice()).Size()
	flags, err := strconv.ParseUint(fields[3], 16, 32)
	if !ok1 || !ok2 || size != 32 || err != nil {
		return false
	}
	dst, link, metric := netip.PrefixFrom(addr, bits), fields[0], fields[6]
	switch i := slices.IndexFunc(p.own, func(own Route) bool { return dst.Contains(own.Dst.Addr()) }); {
	case flags&flagReject != 0:
		p.add(at, "unreachable %s metric %s", dst, metric)
	case link == "*":
		p.add(at, "blackhole %s metric %s", dst, metric)
	case flags&flagGateway != 0:
		p.add(at, "%s via %s dev %s metric %s", dst, gateway, link, metric)
	case i >= 0 && bits > 0:
		src := p.own[i].Dst.Addr()
		p.add(at, "%s dev %s src %s metric %s", dst, link, src, metric)
		if p.linkOf == nil {
			p.linkOf = map[netip.Addr]string{}
		}
		p.linkOf[src] = cmp.Or(p.linkOf[src], link)
	default:
		p.add(at, "%s dev %s metric %s", dst, link, metric)
	}
	return true
}

func (p *procReader) readRoute6(fields []string, at packet.Source) bool {
	ok := true
	address := func(text string) netip.Addr {
		data, _ := hex.DecodeString(text) // what is left of a bad one is no address
		addr, _ := netip.AddrFromSlice(data)
		ok = ok && addr.Is6()
		return addr
	}
	number := func(text string) uint64 {
		n, err := strconv.ParseUint(text, 16, 32)
		ok = ok && err == nil
		return n
	}
	dst, gateway := netip.PrefixFrom(address(fields[0]), int(number(fields[1]))), address(fields[4])
	switch metric, flags, link := number(fields[5]), number(fields[8]), fields[9]; {
	case !ok, metric == 1<<32-1, flags&flagsNotSent != 0, dst.Addr().IsMulticast():
	case flags&flagLocal != 0:
		p.add(at, "local %s dev %s table local", dst, link)
	case flags&flagReject != 0:
		p.add(at, "unreachable %s metric %d", dst, metric)
	case flags&flagGateway != 0:
		p.add(at, "%s via %s dev %s metric %d", dst, gateway, link, metric)
	default:
		p.add(at, "%s dev %s metric %d", dst, link, metric)
	}
	return ok
}

// ParseSysfsLinks reads the links in /sys/class/net, which shows neither their
// addresses nor a tunnel's settings.
func ParseSysfsLinks(in Input) (Network, []packet.Problem) {
	n, position := Network{Links: []Link{}}, map[string]int{}
	problems := kernel.ReadLines(in.Text, in.Start, func(line string, at packet.Source) error {
		link := func(name string) *Link {
			if _, seen := position[name]; !seen {
				position[name], n.Links = len(n.Links), append(n.Links, Link{Name: name, Source: at})
			}
			return &n.Links[position[name]]
		}
		path, value, _ := strings.Cut(strings.TrimPrefix(line, sysfsLinks), ":")
		name, file, found := strings.Cut(path, "/")
		if !found || !IsSysfsLinkLine(line) {
			return fmt.Errorf("%.60q is not a link's file", line)
		}
		number, _ := strconv.ParseInt(value, 0, 64) // 0 for the files that hold words
		switch l := link(name); file {
		case "flags":
			const up, loopback, promiscuous = 0x1, 0x8, 0x100
			l.Down, l.Promiscuous = l.Down || number&up == 0, number&promiscuous != 0
			if number&loopback != 0 {
				l.Kind = "loopback"
			}
		case "operstate":
			l.Down = l.Down || strings.HasSuffix(value, "down")
		case "mtu":
			l.MTU = int(number)
		case "address":
			l.MAC = macOrNone(value)
		case "uevent":
			if kind, ok := strings.CutPrefix(value, "DEVTYPE="); ok && kind != "wlan" {
				l.Kind = kind
			}
		case "brport/hairpin_mode":
			l.HairpinOff = number == 0
			if l.HairpinOff {
				l.Source = at
			}
		default:
			if port, ok := strings.CutPrefix(file, "brif/"); ok {
				link(strings.TrimSuffix(port, "/port_no")).Master = name
			}
		}
		return nil
	})
	return n, problems
}
