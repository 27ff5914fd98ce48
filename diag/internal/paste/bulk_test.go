package paste

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBulkLinesAreSplitAsByThePatterns(t *testing.T) {
	listings := [][]string{
		{"-A -t 10.96.0.1:443 -s rr", "-a -t 10.96.0.1:443 -r 10.0.0.1:6443 -m -w 1", "-A -u 10.96.0.10:53 -s rr"},
		{"TCP  10.96.0.1:443 rr", "  -> 10.0.0.1:6443                Masq    1      0          0", "TCP  0A600001:01BB rr"},
		{"2: eth0: <UP> mtu 1500", "    inet 10.0.0.2/24 scope global eth0", "       valid_lft forever preferred_lft forever"},
		{"default via 10.0.0.1 dev eth0", "10.1.0.0/24 via 10.0.0.3 dev eth0", "fd00::/64 via fe80::1 dev eth0"},
		{"table ip t {", "\tset s {", "\t\t\t     10.96.0.1 . tcp . 443 : goto service-a/b,", "\t}", "}"},
	}
	others := []string{"", "...", "```", "On worker-1:", "root@w1:~# ipvsadm -S", "$ ip route | grep -n via", "# node w1", "# end",
		"Here is some more of it.", "$ curl 10.0.0.1:80", " $ ip addr", "> ", " snip -", "  "}
	random := rand.New(rand.NewPCG(1, 2))
	shortcuts := bulkLines
	defer func() { bulkLines = shortcuts }()
	for range 1000 {
		var text strings.Builder
		lines := listings[random.IntN(len(listings))]
		for i := range 20 {
			line := lines[min(i, random.IntN(len(lines)))]
			switch other := others[random.IntN(len(others))]; random.IntN(16) {
			case 0:
				lines = listings[random.IntN(len(listings))]
			case 1, 2:
				line = other
			case 3:
				line = line[:random.IntN(len(line))] + other
			case 4:
				line = other + line
			}
			text.WriteString(line + "\n")
		}
		bulkLines = shortcuts
		got, gotSkips := Split(text.String())
		bulkLines = nil
		want, wantSkips := Split(text.String())
		if diff := cmp.Diff(want, got) + cmp.Diff(wantSkips, gotSkips); diff != "" {
			t.Fatalf("%s\n%s", &text, diff)
		}
	}
}
