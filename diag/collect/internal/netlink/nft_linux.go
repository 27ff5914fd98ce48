package netlink

import (
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"strings"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// attributes are one level of a netlink message, by type.
type attributes map[uint16][]byte

func decodeList(data []byte) [][]byte {
	list, _ := netlink.UnmarshalAttributes(data) // the kernel's own are well formed
	values := make([][]byte, len(list))
	for i, a := range list {
		values[i] = a.Data
	}
	return values
}

func decode(data []byte) attributes {
	list, _ := netlink.UnmarshalAttributes(data) // the kernel's own are well formed
	a := attributes{}
	for _, each := range list {
		a[each.Type&^(netlink.Nested|netlink.NetByteOrder)] = each.Data
	}
	return a
}

func (a attributes) has(key uint16) bool       { return a[key] != nil }
func (a attributes) text(key uint16) string    { return strings.TrimRight(string(a[key]), "\x00") }
func (a attributes) number(key uint16) uint64  { return bigEndian(a[key]) }
func (a attributes) value(key uint16) []byte   { return decode(a[key])[unix.NFTA_DATA_VALUE] }
func (a attributes) sub(key uint16) attributes { return decode(a[key]) }

func bigEndian(data []byte) (n uint64) {
	for _, b := range data {
		n = n<<8 | uint64(b)
	}
	return n
}

// kernel asks for rules and sets in the raw. Package nftables would drop the
// expressions that it does not know, and misread some that it does.
type kernel struct{ *netlink.Conn }

func (k kernel) ask(message int, flags netlink.HeaderFlags, family nftables.TableFamily, names ...string) ([]attributes, error) {
	encoder := netlink.NewAttributeEncoder()
	for i, name := range names { // the table is always attribute 1, and a set 2
		encoder.String(uint16(i+1), name)
	}
	data, err := encoder.Encode()
	if err != nil {
		return nil, err
	}
	replies, err := k.Execute(netlink.Message{
		Header: netlink.Header{Type: netlink.HeaderType(unix.NFNL_SUBSYS_NFTABLES<<8 | message), Flags: netlink.Request | flags},
		Data:   append([]byte{byte(family), unix.NFNETLINK_V0, 0, 0}, data...),
	})
	var all []attributes
	for _, reply := range replies {
		all = append(all, decode(reply.Data[min(4, len(reply.Data)):]))
	}
	return all, err
}

func (k kernel) generation() (uint64, error) {
	replies, err := k.ask(unix.NFT_MSG_GETGEN, 0, 0)
	if len(replies) == 0 {
		return 0, err
	}
	return replies[0].number(unix.NFTA_GEN_ID), err
}

// Ruleset writes what "nft -j list ruleset" would.
func Ruleset(w io.Writer) error {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	k := kernel{conn}
	for range 5 {
		before, err := k.generation()
		if err != nil {
			return err
		}
		list, err := k.ruleset()
		if after, _ := k.generation(); after != before {
			continue
		} else if err != nil {
			return err
		}
		return writeList(w, `{"nftables": [`, list, "]}")
	}
	return errors.New("the rules kept changing while they were read")
}

var familyNames = map[nftables.TableFamily]string{
	nftables.TableFamilyIPv4: "ip", nftables.TableFamilyIPv6: "ip6", nftables.TableFamilyINet: "inet",
	nftables.TableFamilyBridge: "bridge", nftables.TableFamilyARP: "arp", nftables.TableFamilyNetdev: "netdev",
}

func (k kernel) ruleset() ([]object, error) {
	var conn nftables.Conn
	tables, err := conn.ListTables()
	if err != nil {
		return nil, err
	}
	chains, err := conn.ListChains()
	if err != nil {
		return nil, err
	}
	list := []object{{"metainfo": object{"json_schema_version": 1}}}
	for _, table := range tables {
		add := func(kind string, o object) {
			o["family"], o["table"] = familyNames[table.Family], table.Name
			list = append(list, object{kind: o})
		}
		header := object{"family": familyNames[table.Family], "name": table.Name}
		if (table.Flags|bits.ReverseBytes32(table.Flags))&unix.NFT_TABLE_F_DORMANT != 0 { // the library swaps their bytes
			header["flags"] = []string{"dormant"}
		}
		list = append(list, object{"table": header})
		sets, err := k.sets(table)
		if err != nil {
			return nil, err
		}
		for _, s := range sets {
			if kind, declaration := s.declare(); declaration != nil {
				add(kind, declaration)
			}
		}
		for _, chain := range chains {
			if chain.Table.Name == table.Name && chain.Table.Family == table.Family {
				add("chain", declareChain(chain))
			}
		}
		rules, err := k.ask(unix.NFT_MSG_GETRULE, netlink.Dump, table.Family, table.Name)
		if err != nil {
			return nil, err
		}
		byName := map[string]*set{}
		for _, s := range sets {
			byName[s.name] = s
		}
		for _, r := range rules {
			add("rule", compact(object{
				"chain": r.text(unix.NFTA_RULE_CHAIN), "handle": r.number(unix.NFTA_RULE_HANDLE),
				"comment": comment(r[unix.NFTA_RULE_USERDATA]),
				"expr":    translate(table.Family, byName, r[unix.NFTA_RULE_EXPRESSIONS]),
			}))
		}
	}
	return list, nil
}

func declareChain(c *nftables.Chain) object {
	o := object{"name": c.Name}
	if c.Hooknum == nil || c.Priority == nil {
		return o
	}
	hooks := []string{"prerouting", "input", "forward", "output", "postrouting", "ingress"}
	switch c.Table.Family {
	case nftables.TableFamilyNetdev:
		hooks = []string{"ingress", "egress"}
	case nftables.TableFamilyARP:
		hooks = []string{"input", "output"}
	}
	o["type"], o["hook"], o["prio"], o["policy"] = c.Type, nameOf(hooks, uint64(*c.Hooknum)), *c.Priority, "accept"
	if c.Policy != nil && *c.Policy == nftables.ChainPolicyDrop {
		o["policy"] = "drop"
	}
	return o
}

// nameOf gives a number that has no name one that nothing will understand.
func nameOf(names []string, n uint64) string {
	if n < uint64(len(names)) && names[n] != "" {
		return names[n]
	}
	return "unknown"
}

// comment reads nft's own record in a rule: type 0, a length, and the text.
func comment(data []byte) string {
	for len(data) >= 2 && len(data) >= 2+int(data[1]) {
		if data[0] == 0 {
			return strings.TrimRight(string(data[2:2+int(data[1])]), "\x00")
		}
		data = data[2+int(data[1]):]
	}
	return ""
}

func hostOrder(data []byte) uint64 {
	if len(data) == 4 {
		return uint64(binary.NativeEndian.Uint32(data))
	}
	return bigEndian(data)
}
