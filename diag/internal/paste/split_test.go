package paste

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const filter = "*filter\n:FORWARD DROP [0:0]\n-A FORWARD -i cni0 -j ACCEPT\nCOMMIT\n"

func TestSplit(t *testing.T) {
	const rule = "-A INPUT -j DROP\n"
	const route = "default via 10.0.0.1 dev eth0\n"
	const row = "web NodePort 10.96.0.7 <none> 80:30080/TCP 3d\n"
	tests := []struct {
		name, text string
		want       []Piece
		skips      []int
	}{
		{"clean dump", filter, []Piece{{Kind: HostState, Line: 1, Text: filter}}, nil},
		{"prose only", "Have you tried `iptables -A FORWARD -j ACCEPT` there?\nName: it depends\n", nil, nil},
		{"fence and prompt", "Look:\n```console\nroot@w1:~# sudo iptables-save\n" + filter + "```\nThanks\n",
			[]Piece{{Kind: HostState, Line: 4, Text: filter, Command: "iptables-save", Host: "w1", Caption: "Look:"}}, nil},
		{"grep", "[root@w1 ~]# iptables -t nat -S | grep DROP\n" + rule,
			[]Piece{{Kind: HostState, Line: 2, Text: rule, Command: "iptables -t nat -S", Host: "w1", Fragment: true}}, nil},
		{"grep with numbers", "$ grep -n DROP saved\n17:" + rule, []Piece{{Kind: HostState, Line: 2, Text: rule, Fragment: true}}, nil},
		{"pager", "w1:~ # ip r | less\n" + route, []Piece{{Kind: HostState, Line: 2, Text: route, Command: "ip r", Host: "w1"}}, nil},
		{"elision", rule + "[...]\n" + rule, []Piece{{Kind: HostState, Line: 1, Text: rule + "\n" + rule, Fragment: true}}, nil},
		{"elision in a table", "*nat\n<snip>\nCOMMIT\n" + filter, []Piece{{Kind: HostState, Line: 1, Text: "*nat\n...\nCOMMIT\n" + filter}}, nil},
		{"elision above", "...\n" + rule, []Piece{{Kind: HostState, Line: 2, Text: rule, Fragment: true}}, nil},
		{"remark inside", rule + "and many more like it\n" + rule, []Piece{{Kind: HostState, Line: 1, Text: rule + "\n" + rule, Fragment: true}}, nil},
		{"banner between tables", filter + "=== NAT ===\n*nat\nCOMMIT\n", []Piece{{Kind: HostState, Line: 1, Text: filter + "\n*nat\nCOMMIT\n"}}, nil},
		{"the same table twice", filter + filter, []Piece{{Kind: HostState, Line: 1, Text: filter}, {Kind: HostState, Line: 5, Text: filter}}, nil},
		{"a chain named like a hook", "Chain PREROUTING (policy ACCEPT)\n\nChain PREROUTING_direct (1 references)\n",
			[]Piece{{Kind: HostState, Line: 1, Text: "Chain PREROUTING (policy ACCEPT)\n\nChain PREROUTING_direct (1 references)\n"}}, nil},
		{"quoted", "> > $ ip route\n> > " + route, []Piece{{Kind: HostState, Line: 2, Text: route, Command: "ip route"}}, nil},
		{"indented", "    " + rule + "    " + rule, []Piece{{Kind: HostState, Line: 1, Text: rule + rule}}, nil},
		{"wrapped by mail", "-A INPUT -p tcp\n--dport 22 -j\nACCEPT\n" + rule,
			[]Piece{{Kind: HostState, Line: 1, Text: "-A INPUT -p tcp --dport 22 -j ACCEPT\n\n\n" + rule}}, nil},
		{"HTML", "<pre><code>$ kubectl get svc\nweb NodePort 10.96.0.7 &lt;none&gt; 80:30080/TCP 3d\n</code></pre>\n",
			[]Piece{{Kind: Table, Line: 2, Text: row, Command: "kubectl get svc"}}, nil},
		{"captions", "On worker-1:\n" + route + "On worker-2:\n" + route, []Piece{
			{Kind: HostState, Line: 2, Text: route, Caption: "On worker-1:", Hint: "worker-1"},
			{Kind: HostState, Line: 4, Text: route, Caption: "On worker-2:", Hint: "worker-2"},
		}, nil},
		{"command in a caption", "From `iptables-legacy -S | head`:\n\n" + rule, []Piece{
			{Kind: HostState, Line: 3, Text: rule, Command: "iptables-legacy -S", Caption: "From `iptables-legacy -S | head`:", Fragment: true},
		}, nil},
		{"two-line prompt", "┌──(me㉿w1)-[~]\n└─$ ip r\n" + route, []Piece{{Kind: HostState, Line: 3, Text: route, Command: "ip r", Host: "w1"}}, nil},
		{"ifconfig", "eth0: flags=4163<UP>  mtu 1500\n        inet 10.0.0.7  netmask 255.0.0.0\n", nil, []int{1}},
		{"label in capitals", "kind: Service\nselector:\nApp: web\n", []Piece{{Kind: YAML, Line: 1, Text: "kind: Service\nselector:\nApp: web\n"}}, nil},
		{"JSON after ufw", "Status: inactive\n{\"a\": 1}\n", []Piece{{Kind: UFW, Line: 1, Text: "Status: inactive\n"}, {Kind: JSON, Line: 2, Text: "{\"a\": 1}\n"}}, nil},
		{"ssh", "me@laptop:~$ ssh -i key core@w2 sudo ip route\n" + route, []Piece{{Kind: HostState, Line: 2, Text: route, Command: "ip route", Host: "w2"}}, nil},
		{"ansible", "$ ansible all -a 'ip r | head'\nw1 | CHANGED | rc=0 >>\n" + route + "w2 | CHANGED | rc=0 >>\n" + route, []Piece{
			{Kind: HostState, Line: 3, Text: route, Command: "ip r", Host: "w1", Fragment: true},
			{Kind: HostState, Line: 5, Text: route, Command: "ip r", Host: "w2", Fragment: true},
		}, nil},
		{"a loop over hosts", "me@laptop:~$ for n in w1 w2; do ssh $n ip route; done\n" + route + route, nil, []int{2, 3}},
		{"a loop that names them", "me@laptop:~$ for n in w1 w2; do echo $n; ssh $n ip route; done\nw1\n" + route + "w2\n" + route, []Piece{
			{Kind: HostState, Line: 3, Text: route, Caption: "w1", Hint: "w1"},
			{Kind: HostState, Line: 5, Text: route, Caption: "w2", Hint: "w2"},
		}, nil},
		{"in a pod", "$ kubectl -n shop exec web-0 -- ss -lnt\nLISTEN 0 128 *:80 *:*\n",
			[]Piece{{Kind: HostState, Line: 2, Text: "LISTEN 0 128 *:80 *:*\n", Command: "ss -lnt", Pod: "shop/web-0"}}, nil},
		{"proc file", "$ cat /proc/sys/net/ipv4/conf/flannel.1/rp_filter\n1\n",
			[]Piece{{Kind: HostState, Line: 2, Text: "net.ipv4.conf.flannel/1.rp_filter = 1\n"}}, nil},
		{"empty output", "root@w1:~# iptables-legacy-save\nroot@w1:~#\n", []Piece{{Kind: HostState, Line: 1, Command: "iptables-legacy-save", Host: "w1"}}, nil},
		{"a list of commands", "$ iptables-save\n$ ip route\n", nil, nil},
		{"configuration", "$ cat /etc/sysctl.conf\nnet.ipv4.ip_forward = 1\n", nil, []int{2}},
		{"another namespace", "$ sudo ip netns exec cni-1 ip route\n" + route, nil, []int{2}},
		{"a rule in a log", "Oct 3 w1 restore: -A INPUT -p tcp -j DROP\n", nil, []int{1}},
		{"manifest", "My Service:\napiVersion: v1\nkind: Service\nspec:\n  type: NodePort\nIt fails.\n",
			[]Piece{{Kind: YAML, Line: 2, Text: "apiVersion: v1\nkind: Service\nspec:\n  type: NodePort\n", Caption: "My Service:"}}, nil},
		{"nft", "table ip t {\n\tchain c {\n\t\tdrop\n\t}\n}\nWhy?\n", []Piece{{Kind: HostState, Line: 1, Text: "table ip t {\n\tchain c {\n\t\tdrop\n\t}\n}\n"}}, nil},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			pieces, skips := Split(test.text)
			if diff := cmp.Diff(test.want, pieces); diff != "" {
				t.Errorf("pieces (-want +got):\n%s", diff)
			}
			var lines []int
			for _, skip := range skips {
				lines = append(lines, skip.Line)
			}
			if !cmp.Equal(test.skips, lines) {
				t.Errorf("skipped %v, want lines %v", skips, test.skips)
			}
		})
	}
}

func TestClean(t *testing.T) {
	const warned = "# Warning: iptables-legacy tables present, use iptables-legacy-save to see them"
	for text, want := range map[string]string{
		"\ufeffa\r\nb\r\r\nc\rd":                 "a\nb\nc\nd",
		"\x1b[?2004l\r\x1b[01;31mDROP\x1b[m":     "DROP",
		"–dport\u00a022 –j “x”":                  `--dport 22 -j "x"`,
		"-A X -j AC" + warned + "\nCEPT\nCOMMIT": "-A X -j ACCEPT\n" + warned + "\nCOMMIT",
		`--comment "say “hi”"`:                   `--comment "say “hi”"`,
		"a\xa0\x93b\x94":                         `a "b"`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestHostIn(t *testing.T) {
	for caption, want := range map[string]string{
		"### worker-1":                   "worker-1",
		"On attic:":                      "attic",
		"(node 231, which runs no pod)":  "231",
		"The rules on `10.0.0.5`:":       "10.0.0.5",
		"and from the other node":        "other",
		"/* from 10.0.0.5 to the pod */": "",
		"=== IPv4 ===":                   "",
		"It fails on 80 and on eth0 too": "",
	} {
		if got := hostIn(caption); got != want {
			t.Errorf("hostIn(%q) = %q, want %q", caption, got, want)
		}
	}
}

const question = "It times out from outside, see below.\n\n```\nroot@w1:~# iptables-save | grep -v KUBE\n" + filter +
	"```\n> $ kubectl get svc\n> web NodePort 10.96.0.7 &lt;none&gt; 80:30080/TCP 3d\n\napiVersion: v1\nkind: Service\n"

func FuzzSplit(f *testing.F) {
	f.Add(question)
	f.Add("Name: a\nNamespace: b\nEvents:\npublic (active)\n target: x\n{\"a\":[\n-A X -p\ntcp -j\n$ ssh\n$ kubectl exec -n\n")
	f.Fuzz(func(t *testing.T, text string) {
		pieces, _ := Split(Clean(text))
		for i, p := range pieces {
			if p.Kind == 0 || p.Line < 1 || i > 0 && p.Line < pieces[i-1].Line {
				t.Fatalf("piece %d is out of order or of no kind: %+v", i, p)
			}
		}
	})
}

// BenchmarkSplit shows by an equal MB/s at both sizes that the time is linear.
func BenchmarkSplit(b *testing.B) {
	for _, unit := range []struct{ name, text string }{
		{"paste", question}, {"blank", "word\n" + strings.Repeat("\n", 1000)}, {"one-line", "a "},
		{"dump", "-A KUBE-SERVICES -d 10.96.0.7/32 -p tcp -m tcp --dport 80 -j KUBE-SVC-ABCDEFGHIJKLMNOP\n"},
	} {
		for _, megabytes := range []int{1, 10} {
			text := strings.Repeat(unit.text, megabytes<<20/len(unit.text))
			b.Run(fmt.Sprintf("%s/%dMB", unit.name, megabytes), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					Split(Clean(text))
				}
			})
		}
	}
}
