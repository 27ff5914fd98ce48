package netlink

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"reflect"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

type object = map[string]any

// compact drops the fields that have their zero value, as ip does.
func compact(o object) object {
	maps.DeleteFunc(o, func(_ string, v any) bool { return v == nil || reflect.ValueOf(v).IsZero() })
	return o
}

// writeList writes an object on each line, so that a line number means something.
func writeList(out io.Writer, open string, list []object, end string) error {
	w := bufio.NewWriter(out) // it keeps its first error for Flush
	fmt.Fprint(w, open)
	for i, o := range list {
		data, err := json.Marshal(o)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "%s\n%s", ","[:min(i, 1)], data)
	}
	fmt.Fprintln(w, end)
	return w.Flush()
}

// listing writes what build makes of the host's links and their names by index.
func listing(w io.Writer, build func([]netlink.Link, map[int]string) ([]object, error)) error {
	links, err := netlink.LinkList()
	if err != nil {
		return err
	}
	names := map[int]string{}
	for _, link := range links {
		names[link.Attrs().Index] = link.Attrs().Name
	}
	list, err := build(links, names)
	if err != nil {
		return err
	}
	return writeList(w, "[", list, "]")
}

func address(ip net.IP) string {
	if len(ip) == 0 || ip.IsUnspecified() {
		return ""
	}
	return ip.String()
}

func family(ipv6 bool) int {
	if ipv6 {
		return netlink.FAMILY_V6
	}
	return netlink.FAMILY_V4
}

var scopes = map[int]string{
	unix.RT_SCOPE_UNIVERSE: "global", unix.RT_SCOPE_SITE: "site", unix.RT_SCOPE_LINK: "link", unix.RT_SCOPE_HOST: "host",
}

// Links writes what "ip -d -j addr" would.
func Links(w io.Writer) error {
	return listing(w, func(links []netlink.Link, names map[int]string) (list []object, err error) {
		all, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
		if err != nil {
			return nil, err
		}
		addresses := map[int][]object{}
		for _, a := range all {
			bits, _ := a.Mask.Size()
			secondary := a.IP.To4() != nil && a.Flags&unix.IFA_F_SECONDARY != 0
			addresses[a.LinkIndex] = append(addresses[a.LinkIndex],
				compact(object{"local": a.IP.String(), "prefixlen": bits, "scope": scopes[a.Scope], "secondary": secondary}))
		}
		for _, link := range links {
			a, flags := link.Attrs(), []string{"DOWN"}
			if a.RawFlags&unix.IFF_UP != 0 {
				flags[0] = "UP"
			}
			list = append(list, compact(object{
				"ifname": a.Name, "flags": flags, "mtu": a.MTU, "master": names[a.MasterIndex], "address": a.HardwareAddr.String(),
				"operstate": strings.ToUpper(strings.ReplaceAll(a.OperState.String(), "-", "")), "promiscuity": a.Promisc,
				"addr_info": append([]object{}, addresses[a.Index]...), "linkinfo": linkInfo(link, names),
			}))
		}
		return list, nil
	})
}

func linkInfo(link netlink.Link, names map[int]string) object {
	info := object{"info_kind": strings.NewReplacer("device", "", "tuntap", "tun").Replace(link.Type())}
	switch l := link.(type) {
	case *netlink.Vxlan:
		data := object{"id": l.VxlanId, "port": l.Port, "local": address(l.SrcAddr), "link": names[l.VtepDevIndex],
			"external": l.FlowBased, "udp_csum": l.UDPCSum}
		if !l.Group.IsMulticast() {
			data["remote"] = address(l.Group)
		}
		info["info_data"] = compact(data)
	case *netlink.Iptun:
		info["info_data"] = compact(object{
			"local": address(l.Local), "remote": address(l.Remote), "link": names[int(l.Link)], "external": l.FlowBased,
		})
	}
	if link.Attrs().MasterIndex != 0 {
		if port, err := netlink.LinkGetProtinfo(link); err == nil { // it fails for what is no bridge's port
			info["info_slave_data"] = object{"hairpin": port.Hairpin}
		}
	}
	return compact(info)
}

func tableName(id int) string {
	if name := map[int]string{unix.RT_TABLE_LOCAL: "local", unix.RT_TABLE_MAIN: "main", unix.RT_TABLE_DEFAULT: "default"}[id]; name != "" {
		return name
	}
	return strconv.Itoa(id)
}

var routeTypes = map[int]string{
	unix.RTN_LOCAL: "local", unix.RTN_BROADCAST: "broadcast", unix.RTN_ANYCAST: "anycast", unix.RTN_MULTICAST: "multicast",
	unix.RTN_BLACKHOLE: "blackhole", unix.RTN_UNREACHABLE: "unreachable", unix.RTN_PROHIBIT: "prohibit", unix.RTN_THROW: "throw",
}

// Routes writes what "ip -j route show table all" would.
func Routes(ipv6 bool) func(io.Writer) error {
	return func(w io.Writer) error {
		return listing(w, func(_ []netlink.Link, names map[int]string) (list []object, err error) {
			routes, err := netlink.RouteListFiltered(family(ipv6), &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
			for _, r := range routes {
				route := hop(r.Gw, r.Via, r.Encap, names[r.LinkIndex], r.Flags)
				maps.Copy(route, object{
					"type": routeTypes[r.Type], "dst": "default", "table": tableName(r.Table),
					"prefsrc": address(r.Src), "metric": r.Priority, "tos": r.Tos,
				})
				if r.Dst != nil {
					route["dst"] = r.Dst.String()
				}
				if r.MTU != 0 {
					route["metrics"] = []object{{"mtu": r.MTU}}
				}
				var hops []object
				for _, h := range r.MultiPath {
					next := hop(h.Gw, h.Via, h.Encap, names[h.LinkIndex], h.Flags)
					next["weight"] = h.Hops + 1
					hops = append(hops, next)
				}
				route["nexthops"] = hops
				list = append(list, compact(route))
			}
			return list, err
		})
	}
}

func hop(gateway net.IP, via netlink.Destination, encap netlink.Encap, link string, flags int) object {
	o := object{"gateway": address(gateway), "dev": link}
	if other, ok := via.(*netlink.Via); ok {
		o["via"] = object{"family": "inet6", "host": address(other.Addr)}
	}
	if encap != nil {
		o["encap"] = "unknown"
	}
	if flags&unix.RTNH_F_DEAD != 0 {
		o["flags"] = []string{"dead"}
	}
	return compact(o)
}

// Rules writes what "ip -j rule" would.
func Rules(ipv6 bool) func(io.Writer) error {
	return func(w io.Writer) error {
		rules, err := netlink.RuleList(family(ipv6))
		if err != nil {
			return err
		}
		var list []object
		for _, r := range rules {
			rule := compact(object{"iif": r.IifName, "oif": r.OifName, "ipproto": r.IPProto, "tos": r.Tos})
			rule["priority"], rule["src"] = max(r.Priority, 0), "all"
			set := func(when bool, key string, value func() any) {
				if when {
					rule[key] = value()
				}
			}
			set(r.Invert, "not", func() any { return nil })
			set(r.Src != nil, "src", func() any { return r.Src.String() })
			set(r.Dst != nil, "dst", func() any { return r.Dst.String() })
			set(r.Mark != 0 || r.Mask != nil, "fwmark", func() any { return fmt.Sprintf("%#x", r.Mark) })
			set(r.Mask != nil, "fwmask", func() any { return fmt.Sprintf("%#x", *r.Mask) })
			set(r.Sport != nil, "sport", func() any { return fmt.Sprintf("%d-%d", r.Sport.Start, r.Sport.End) })
			set(r.Dport != nil, "dport", func() any { return fmt.Sprintf("%d-%d", r.Dport.Start, r.Dport.End) })
			set(r.UIDRange != nil, "uidrange", func() any { return fmt.Sprintf("%d-%d", r.UIDRange.Start, r.UIDRange.End) })
			set(r.SuppressPrefixlen >= 0, "suppress_prefixlen", func() any { return r.SuppressPrefixlen })
			set(r.Goto > 0, "goto", func() any { return r.Goto })
			set(r.Table > 0, "table", func() any { return tableName(r.Table) })
			// The library does not tell blackhole, prohibit, nop and l3mdev apart.
			set(r.Table <= 0 && r.Goto <= 0, "action", func() any { return "unknown-action" })
			list = append(list, rule)
		}
		return writeList(w, "[", list, "]")
	}
}

// Neighbours writes what "ip -j neigh" would.
func Neighbours(w io.Writer) error {
	return listing(w, func(_ []netlink.Link, names map[int]string) (list []object, err error) {
		neighbours, err := netlink.NeighList(0, netlink.FAMILY_ALL)
		for _, n := range neighbours {
			if n.Family != unix.AF_BRIDGE && address(n.IP) != "" && n.State != netlink.NUD_NOARP {
				list = append(list, compact(object{
					"dst": address(n.IP), "dev": names[n.LinkIndex], "lladdr": n.HardwareAddr.String(), "state": []string{},
				}))
			}
		}
		return list, err
	})
}

// FDB writes what "bridge -j fdb" would.
func FDB(w io.Writer) error {
	return listing(w, func(_ []netlink.Link, names map[int]string) (list []object, err error) {
		entries, err := netlink.NeighList(0, unix.AF_BRIDGE)
		for _, e := range entries {
			list = append(list, compact(object{
				"mac": e.HardwareAddr.String(), "ifname": names[e.LinkIndex], "master": names[e.MasterIndex],
				"dst": address(e.IP), "flags": []string{},
			}))
		}
		return list, err
	})
}
