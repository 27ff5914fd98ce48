package excerpt

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
)

func excerptOf(text string) string {
	return Of(text, func(word string) bool { return word == "w3" })
}

const listings = `It fails on one node only.

On w1:

*filter
:FORWARD DROP [0:0]
COMMIT

And this is from w2:

$ sudo iptables -S | head
-P FORWARD ACCEPT
admin@w4:~$ iptables-legacy-save
admin@w4:~$ ssh w5 ip route
default via 10.0.0.1 dev eth0
$ kubectl -n shop exec web-0 -- ss -lnt
State  Recv-Q Send-Q Local Address:Port Peer Address:Port
LISTEN 0      128    0.0.0.0:8080       0.0.0.0:*
$ kubectl describe netpol db
Name:         db
Namespace:    shop
Spec:
  PodSelector:     app=db
  Allowing ingress traffic:
    To Port Range: 6000-6010/UDP
    From:
      IPBlock:
        CIDR: 10.0.0.0/8
    ----------
    To Port: 80/TCP
  Not affecting egress traffic
  Policy Types: Ingress
$ sh step.sh
# node w6
# iptables-nft-save
*filter
:FORWARD DROP [0:0]
COMMIT
# iptables-legacy-save
# ipvsadm -Sn
sh: 1: ipvsadm: not found
# sysctl -a | grep forward
net.ipv4.ip_forward = 1
# end
# node w7
# ip route
default via 10.0.0.1 dev eth0
...
# end
`

func TestPiecesAreFoundAgainAsTheyWere(t *testing.T) {
	want, _ := paste.Split(listings)
	got, _ := paste.Split(excerptOf(listings))
	diff := cmp.Diff(want, got, cmpopts.IgnoreFields(paste.Piece{}, "Line", "Caption"), cmpopts.IgnoreFields(paste.Block{}, "Line"))
	if diff != "" || len(want) != 11 {
		t.Errorf("%d pieces\n%s", len(want), diff)
	}
}

func TestOf(t *testing.T) {
	const service = `{"apiVersion":"v1","kind":"Service","metadata":{"name":"web"}}`
	const list = `{"apiVersion": "v1", "kind": "List", "items": [` + "\n" + service + "\n]}\n"
	for _, test := range []struct{ name, text, want string }{
		{"prose", "Nothing works.\n", ""},
		{"a dump alone", "*nat\nCOMMIT\n", "*nat\nCOMMIT\n"},
		{"a caption", "My colleague ran this at w3 today\n\n*nat\nCOMMIT\n", "See w3:\n*nat\nCOMMIT\n"},
		{"a dump that is cut off", "*nat\n-A PREROUTING -j KU", "*nat\n-A PREROUTING -j KU"},
		{"a stray rule", "me@w1:~$ ls\nI added -p tcp -j DROP\n", "user@w1:~$\n" + Unreadable},
		{"an object stays alone", "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n", service + "\n"},
		{"a list stays a list", "apiVersion: v1\nitems:\n- " + service + "\nkind: List\n", list},
		{"items take their list's kind", `{"items": [{"metadata": {"name": "web"}}], "kind": "ServiceList", "apiVersion": "v1"}`, list},
		{"logs", service + "\n==== START logs for a ====\n{\"kind\": \"Pod\"}\n==== END logs for a ====\n", service + "\n"},
		{
			"a page stays a page", `{"kind": "List", "metadata": {"continue": "token"}, "items": []}`,
			`{"apiVersion": "v1", "kind": "List", "metadata": {"continue": "yes"}, "items": [` + "\n]}\n",
		},
		{
			"the Host header", "$ curl -k -H 'Host: a.example' -H 'Key: b' 10.0.0.5\nHTTP/1.1 404 Not Found\nSet-Cookie: c\n",
			"$ curl -H 'Host: a.example' 10.0.0.5\nHTTP/1.1 404 Not Found\n$\n",
		},
	} {
		if got := excerptOf(test.text); got != test.want {
			t.Errorf("%s: got\n%swant\n%s", test.name, got, test.want)
		}
	}
}

func FuzzOf(f *testing.F) {
	f.Add(listings)
	f.Add("apiVersion: v1\nitems:\n- kind: Pod\n  spec: {containers: [1]}\nkind: List\n")
	f.Add(`[{"kind": "Node", "items": null}] $ curl -v a.b` + "\n^C\n")
	f.Fuzz(func(t *testing.T, text string) {
		const prose = "My password is a secret of mine."
		if strings.Contains(excerptOf(prose+"\n\n"+paste.Clean(text)), prose) && !strings.Contains(text, prose) {
			t.Error("the prose is still there")
		}
	})
}
