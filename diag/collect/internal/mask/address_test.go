package mask

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

func TestAddressesKeepTheirNetworks(t *testing.T) {
	m, random := New([]byte("key")), rand.New(rand.NewPCG(1, 2))
	isReserved := func(addr netip.Addr) bool {
		return slices.ContainsFunc(reserved, func(p netip.Prefix) bool { return p.Contains(addr) })
	}
	for range 2000 {
		a := [4]byte{byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32())}
		b, bit := a, random.IntN(32)
		b[bit/8] ^= 0x80 >> (bit % 8)
		first, second := m.address(netip.AddrFrom4(a)), m.address(netip.AddrFrom4(b))
		if !netip.PrefixFrom(first, bit).Contains(second) || netip.PrefixFrom(first, bit+1).Contains(second) {
			t.Fatalf("%v and %v share %d bits, but %v and %v do not", a, b, bit, first, second)
		}
		if was := netip.AddrFrom4(a); isReserved(was) && first != was || isReserved(was) != isReserved(first) {
			t.Fatalf("%v became %v", was, first)
		}
	}
}

func TestEverySpellingOfAnAddressIsMasked(t *testing.T) {
	m := New([]byte("key"))
	lines := func(v4, v6 netip.Addr) []string {
		b := v4.As4()
		return []string{
			fmt.Sprintf("-d %s --to %s:80\n", netip.PrefixFrom(v4, 16).Masked(), v4),
			fmt.Sprintf("ip6 daddr %s dnat to [%s]:80 via fe80::1 10.0.0.1\n", netip.PrefixFrom(v6, 48).Masked(), v6),
			fmt.Sprintf("TCP  %X:0050 rr\n", b),
			fmt.Sprintf("TCP  [%s]:0050 rr\n", v6.StringExpanded()),
			fmt.Sprintf("/proc/7/net/tcp: 0: %X:0050 00000000:0000 0A\n", []byte{b[3], b[2], b[1], b[0]}),
			fmt.Sprintf("/proc/net/route:eth0\t0000%X\t%X\t0003\t0\t0\t0\t0000FFFF\n", []byte{b[1], b[0]}, []byte{b[3], b[2], b[1], b[0]}),
			fmt.Sprintf("/proc/net/ipv6_route:%X 80 %032d 00 %032[2]d\n", v6.As16(), 0),
		}
	}
	v4, v6 := netip.MustParseAddr("93.184.216.34"), netip.MustParseAddr("2606:2800:220:1::1946")
	want := lines(m.address(v4), m.address(v6))
	for i, line := range lines(v4, v6) {
		if got := string(m.AppendDump(nil, line)); got != want[i] || got == line {
			t.Errorf("%q became %q, want %q", line, got, want[i])
		}
	}
}
