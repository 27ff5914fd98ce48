package rules

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestKernelFiles(t *testing.T) {
	const zeros = "00000000000000000000000000000000"
	for name, tc := range map[string]struct {
		text string
		want []string
	}{
		"routes": {`/proc/net/fib_trie:Main:
/proc/net/fib_trie:     |-- 10.0.0.5
/proc/net/fib_trie:        /32 host LOCAL
/proc/net/fib_trie:Local:
/proc/net/fib_trie:     |-- 10.0.0.5
/proc/net/fib_trie:        /32 host LOCAL
/proc/net/fib_trie:     |-- 10.96.0.1
/proc/net/fib_trie:        /32 host LOCAL
/proc/net/route:Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT
/proc/net/route:eth0 00000000 0100000A 0003 0 0 100 00000000 0 0 0
/proc/net/route:eth0 0000000A 00000000 0001 0 0 0 00FFFFFF 0 0 0
/proc/net/route:* 0001F40A 00000000 0001 0 0 0 C0FFFFFF 0 0 0
`, []string{
			"0.0.0.0/0 via 10.0.0.1 dev eth0 metric 100", "10.0.0.0/24 dev eth0 src 10.0.0.5 metric 0", "blackhole 10.244.1.0/26 metric 0",
			"local 10.0.0.5/32 dev eth0 table local src 10.0.0.5", "local 10.96.0.1/32 dev lo table local src 10.96.0.1",
		}},
		"IPv6 routes": {`/proc/net/ipv6_route:` + zeros + ` 00 ` + zeros + ` 00 fe800000000000000000000000000001 00000400 00000001 00000000 00000003 eth0
/proc/net/ipv6_route:fd000000000000000000000000000005 80 ` + zeros + ` 00 ` + zeros + ` 00000000 00000002 00000000 80200001 eth0
/proc/net/ipv6_route:` + zeros + ` 00 ` + zeros + ` 00 ` + zeros + ` ffffffff 00000001 00000000 00200200 lo
`, []string{"::/0 via fe80::1 dev eth0 metric 1024", "local fd00::5/128 dev eth0 table local"}},
		"links": {`/sys/class/net/cni0/flags:0x1003
/sys/class/net/veth1/flags:0x1002
/sys/class/net/cni0/mtu:1450
/sys/class/net/cni0/uevent:DEVTYPE=bridge
/sys/class/net/veth1/brport/hairpin_mode:0
/sys/class/net/cni0/brif/veth1/port_no:0x1
`, []string{"cni0 kind=bridge mtu=1450 master= down=false hairpinOff=false", "veth1 kind= mtu=0 master=cni0 down=true hairpinOff=true"}},
		"sockets": {`/proc/net/tcp:  sl  local_address rem_address   st
/proc/net/tcp:   0: 0100007F:1F90 00000000:0000 0A
/proc/net/tcp:   1: 0100007F:1F90 0100007F:9000 01
/proc/net/udp6:  0: ` + zeros + `:0035 ` + zeros + `:0000 07
`, []string{"tcp listens on 127.0.0.1:8080", "udp listens on [::]:53"}},
		"IPVS": {`IP Virtual Server version 1.2.1 (size=4096)
Prot LocalAddress:Port Scheduler Flags
  -> RemoteAddress:Port Forward Weight ActiveConn InActConn
TCP  0A600001:01BB rr
  -> C0A84D01:192B      Masq    1      0          0
TCP  [fd00:0000:0000:0000:0000:0000:0000:0001]:0050 rr
  -> [fd00:0000:0000:0000:0000:0000:0001:0002]:1F90      Masq    1      0          0
`, []string{"10.96.0.1:443 to 192.168.77.1:6443", "[fd00::1]:80 to [fd00::1:2]:8080"}},
	} {
		d, err := new(Reader).Read(Listing{Text: tc.text})
		if err != nil || len(d.Problems) > 0 || !d.whole {
			t.Fatalf("%s: %+v, %v", name, d, err)
		}
		var got []string
		for _, r := range d.network.Routes {
			got = append(got, r.Text)
		}
		for _, l := range d.network.Links {
			got = append(got, fmt.Sprintf("%s kind=%s mtu=%d master=%s down=%t hairpinOff=%t", l.Name, l.Kind, l.MTU, l.Master, l.Down, l.HairpinOff))
		}
		for _, s := range d.sockets {
			got = append(got, s.Text)
		}
		for _, s := range d.balancer {
			got = append(got, fmt.Sprint(s.Addr, " to ", s.Servers[0].Addr))
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
