package iproute

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file reads ifconfig, route and "netstat -r", as net-tools and BusyBox print them.

var (
	// ifconfigLink starts a link. Only the layout of net-tools 2 has the flags here.
	ifconfigLink = regexp.MustCompile(`^(\S+?)(?::\s+flags=-?\d+<([A-Z_,]*)>|\s+Link encap:)`)
	// ifconfigFlags is the line with a link's flags in the older layout.
	ifconfigFlags = regexp.MustCompile(`^([A-Z\[\] ]*)MTU:\d`)
	ifconfigMTU   = regexp.MustCompile(`(?:\bmtu |\bMTU:)(\d+)`)
	ifconfigMAC   = regexp.MustCompile(`(?i)(?:^ether|HWaddr)\s+(\S+)`)
	ifconfigIPv4  = regexp.MustCompile(`^inet\s+(?:addr:)?(\S+).*(?:netmask\s+|Mask:)(\S+)`)
	ifconfigIPv6  = regexp.MustCompile(`^inet6\s+(?:addr:\s*)?([^\s/]+)(?:/|\s+prefixlen\s+)(\d+)`)

	routeHeader = regexp.MustCompile(`^(?:Kernel IP routing table|Destination\s+Gateway\s+Genmask)`)
	routeRow    = regexp.MustCompile(`^\S+\s+\S+\s+(?:255|0)(?:\.\d+){3}\s+[U!][A-Z!]*\s+[\d-]+\s`)
)

// IsIfconfigLine reports whether a line starts a link in the output of ifconfig.
func IsIfconfigLine(line string) bool { return ifconfigLink.MatchString(line) }

// IsRouteTableLine reports whether a line is of the IPv4 table that route and "netstat -r" print.
func IsRouteTableLine(line string) bool {
	return routeHeader.MatchString(line) || routeRow.MatchString(line)
}

// ParseIfconfig reads the output of ifconfig.
func ParseIfconfig(in Input) (Network, []packet.Problem) {
	n := Network{Links: []Link{}}
	var current *Link
	problems := kernel.ReadLines(in.Text, in.Start, func(line string, at packet.Source) error {
		if m := ifconfigLink.FindStringSubmatch(line); m != nil {
			name, _, _ := strings.Cut(m[1], ":") // eth0:1 is a further address of eth0
			if current == nil || current.Name != name {
				n.Links = append(n.Links, Link{Name: name, Source: at})
				current = &n.Links[len(n.Links)-1]
			}
			current.setIfconfigFlags(strings.Split(m[2], ","))
		}
		if current == nil {
			return fmt.Errorf("%.60q belongs to no link", line)
		}
		return current.readIfconfig(line)
	})
	return n, problems
}

func (l *Link) setIfconfigFlags(flags []string) {
	l.setFlags(flags, "")
	l.Down = l.Down || !slices.Contains(flags, "RUNNING")
}

// readIfconfig passes over the lines that hold only counters.
func (l *Link) readIfconfig(line string) error {
	if strings.Contains(line, "Link encap:") {
		l.Down = false // its flags come on a later line
	}
	if m := ifconfigFlags.FindStringSubmatch(line); m != nil {
		l.setIfconfigFlags(strings.Fields(m[1]))
	}
	if m := ifconfigMTU.FindStringSubmatch(line); m != nil {
		l.MTU, _ = strconv.Atoi(m[1]) // 0 means that it is not shown
	}
	if m := ifconfigMAC.FindStringSubmatch(line); m != nil {
		l.MAC = macOrNone(strings.ToLower(m[1]))
	}
	if !strings.HasPrefix(line, "inet") {
		return nil
	}
	var address netip.Prefix
	if m := ifconfigIPv4.FindStringSubmatch(line); m != nil {
		addr, _ := netip.ParseAddr(m[1])
		address = withNetmask(addr, m[2])
	} else if m := ifconfigIPv6.FindStringSubmatch(line); m != nil {
		address, _ = netip.ParsePrefix(m[1] + "/" + m[2])
	}
	if !address.IsValid() {
		return fmt.Errorf("%.60q is not an address with its network", line)
	}
	if address.Bits() == 0 { // ifconfig prints the netmask 0.0.0.0 for some /32 addresses
		address = netip.PrefixFrom(address.Addr(), address.Addr().BitLen())
	}
	l.Addresses = append(l.Addresses, Address{Prefix: address, Global: isGlobalScope("", address.Addr())})
	return nil
}

// withNetmask returns an invalid prefix if the address or the mask is not IPv4's.
func withNetmask(addr netip.Addr, netmask string) netip.Prefix {
	mask, _ := netip.ParseAddr(netmask)
	bits, size := net.IPMask(mask.AsSlice()).Size()
	if size != 32 || !addr.Is4() {
		return netip.Prefix{}
	}
	return netip.PrefixFrom(addr, bits)
}

// networkNames are the names that /etc/networks usually has.
var networkNames = map[string]string{"default": "0.0.0.0", "loopback": "127.0.0.0", "link-local": "169.254.0.0"}

// The columns that route and "netstat -r" have in common.
const (
	destinationColumn = iota
	gatewayColumn
	netmaskColumn
	flagsColumn
	metricColumn // where netstat has the MSS
	linkColumn   = 7
)

// ParseRouteTable reads the main IPv4 table as route and "netstat -r" print it.
func ParseRouteTable(in Input) (Network, []packet.Problem) {
	n := Network{Routes: []Listed{}}
	hasMetric, inIPv6Table := true, false
	problems := kernel.ReadLines(in.Text, in.Start, func(line string, at packet.Source) error {
		switch {
		case routeHeader.MatchString(line):
			hasMetric = !strings.Contains(line, "MSS") || strings.Contains(line, "Metric")
			inIPv6Table = false
			return nil
		case inIPv6Table || strings.HasPrefix(line, "Kernel IPv6 routing table"):
			inIPv6Table = true
			return nil
		}
		cells := strings.Fields(line)
		r, err := parseRouteRow(cells, in.HostAddrs)
		if err != nil {
			return fmt.Errorf("%.60q %w", line, err)
		}
		if hasMetric {
			r.Metric, _ = strconv.Atoi(cells[metricColumn]) // "-" for a route that rejects
		}
		r.Source = at
		r.Text = line
		n.Routes = append(n.Routes, NewListed(r))
		return nil
	})
	return n, problems
}

func parseRouteRow(cells []string, hosts map[string]netip.Addr) (Route, error) {
	if len(cells) <= linkColumn {
		return Route{}, errors.New("is not a whole route")
	}
	destination := cells[destinationColumn]
	if network, named := networkNames[destination]; named {
		destination = network
	}
	addr, _ := kernel.HostAddr(destination, hosts)
	r := Route{Dst: withNetmask(addr, cells[netmaskColumn]).Masked(), Type: Unicast, Table: MainTable}
	flags := cells[flagsColumn]
	hop := Hop{Link: cells[linkColumn], Weight: 1}
	switch {
	case !r.Dst.IsValid():
		return Route{}, errors.New("has no address for its destination; run route with -n")
	case strings.Contains(flags, "!"):
		r.Type = Unreachable
		return r, nil
	case hop.Link == "*":
		r.Type = Blackhole
		return r, nil
	case strings.Contains(flags, "G"):
		var found bool
		hop.Gateway, found = kernel.HostAddr(cells[gatewayColumn], hosts)
		if !found {
			r.Unsupported = "a gateway that is listed by name"
		}
	}
	r.Hops = []Hop{hop}
	return r, nil
}
