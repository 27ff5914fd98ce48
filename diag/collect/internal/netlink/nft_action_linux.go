package netlink

import "golang.org/x/sys/unix"

// natFlags leaves out the two that only say that an address or a port is given.
func natFlags(flags uint64) []string {
	flags &^= unix.NF_NAT_RANGE_MAP_IPS | unix.NF_NAT_RANGE_PROTO_SPECIFIED
	return flagNames([]string{2: "random", 3: "persistent", 4: "fully-random"}, flags)
}

func (t *translation) nat(a attributes) bool {
	nat, typ := compact(object{"family": "ip", "flags": natFlags(a.number(unix.NFTA_NAT_FLAGS))}), ipv4Address
	if a.number(unix.NFTA_NAT_FAMILY) == unix.NFPROTO_IPV6 {
		nat["family"], typ = "ip6", ipv6Address
	}
	ok := t.target(nat, "addr", a, unix.NFTA_NAT_REG_ADDR_MIN, unix.NFTA_NAT_REG_ADDR_MAX, typ)
	if withPort := len(t.registers[index(a.number(unix.NFTA_NAT_REG_ADDR_MIN))].types) == 2; !withPort { // else one map gives both
		ok = ok && t.target(nat, "port", a, unix.NFTA_NAT_REG_PROTO_MIN, unix.NFTA_NAT_REG_PROTO_MAX, port)
	}
	return ok && t.add(nameOf([]string{"snat", "dnat"}, a.number(unix.NFTA_NAT_TYPE)), nat)
}

// target sets the address or the port of a translation, unless it is a range.
func (t *translation) target(nat object, name string, a attributes, first, last uint16, typ *datatype) bool {
	if !a.has(first) {
		return true
	}
	nat[name] = t.registers[index(a.number(first))].spell(typ)
	return nat[name] != nil && (!a.has(last) || a.number(last) == a.number(first))
}

func (t *translation) redirect(a attributes) bool {
	nat := compact(object{"flags": natFlags(a.number(unix.NFTA_REDIR_FLAGS))})
	return t.target(nat, "port", a, unix.NFTA_REDIR_REG_PROTO_MIN, unix.NFTA_REDIR_REG_PROTO_MAX, port) && t.add("redirect", nat)
}

func (t *translation) masquerade(a attributes) bool {
	return t.add("masquerade", compact(object{"flags": natFlags(a.number(unix.NFTA_MASQ_FLAGS))}))
}

var rejectCodes = map[string][]string{
	"icmpx": {"no-route", "port-unreachable", "host-unreachable", "admin-prohibited"},
	"icmp": {
		"net-unreachable", "host-unreachable", "prot-unreachable", "port-unreachable",
		9: "net-prohibited", "host-prohibited", 13: "admin-prohibited",
	},
	"icmpv6": {"no-route", "admin-prohibited", 3: "addr-unreachable", "port-unreachable", "policy-fail", "reject-route"},
}

func (t *translation) reject(a attributes) bool {
	kind := "icmpx"
	switch a.number(unix.NFTA_REJECT_TYPE) {
	case unix.NFT_REJECT_TCP_RST:
		return t.add("reject", object{"type": "tcp reset"})
	case unix.NFT_REJECT_ICMP_UNREACH:
		kind = map[uint64]string{unix.NFPROTO_IPV4: "icmp", unix.NFPROTO_IPV6: "icmpv6"}[t.ipVersion]
	}
	return kind != "" && t.add("reject", object{"type": kind, "expr": nameOf(rejectCodes[kind], a.number(unix.NFTA_REJECT_ICMP_CODE))})
}

func (t *translation) limit(a attributes) bool {
	per := map[uint64]string{1: "second", 60: "minute", 3600: "hour", 86400: "day"}[a.number(unix.NFTA_LIMIT_UNIT)]
	return per != "" && a.number(unix.NFTA_LIMIT_TYPE) == unix.NFT_LIMIT_PKTS && t.add("limit", object{
		"rate": a.number(unix.NFTA_LIMIT_RATE), "per": per, "burst": a.number(unix.NFTA_LIMIT_BURST),
		"inv": a.number(unix.NFTA_LIMIT_FLAGS)&unix.NFT_LIMIT_F_INV != 0,
	})
}
