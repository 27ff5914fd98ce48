package attempt

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Each run is a command, then its output. A prompt follows it, unless it ends in "EOF".
var runs = []struct{ run, want string }{
	{"curl 10.0.0.5:30080\ncurl: (7) Failed to connect to 10.0.0.5 port 30080: Connection refused",
		"10.0.0.5:30080/tcp refused http://10.0.0.5:30080"},
	{"curl -sm5 http://10.0.0.5/a?token=x\ncurl: (7) Failed connect to 10.0.0.5:80; No route to host",
		"10.0.0.5:80/tcp unreachable http://10.0.0.5/a"},
	{"curl -k --max-time 4 'https://me:secret@[fd00::5]'\ncurl: (28) Connection timed out after 4001 milliseconds",
		"[fd00::5]:443/tcp timeout https://[fd00::5]"},
	{"curl w1:81\ncurl: (7) Failed to connect to w1 port 81 after 0 ms: Couldn't connect to server", "w1:81/tcp refused? http://w1:81"},
	{"curl w1:81\ncurl: (7) Failed to connect to w1 port 81 after 3071 ms: Could not connect to server",
		"w1:81/tcp unreachable http://w1:81"},
	{"curl w1:81\ncurl: (28) Failed to connect to w1 port 81 after 75002 ms: Couldn't connect to server", "w1:81/tcp timeout http://w1:81"},
	{"curl -v w1:81\n*   Trying 10.0.0.5:81...\n* connect to 10.0.0.5 port 81 failed: No route to host\n" +
		"curl: (7) Failed to connect to w1 port 81 after 1 ms: Couldn't connect to server", "w1:81/tcp=10.0.0.5 unreachable http://w1:81"},
	{"curl -v localhost:81\n*   Trying ::1...\n* connect to ::1 port 81 failed: Connection refused\n*   Trying 127.0.0.1...\n" +
		"* Connected to localhost (127.0.0.1) port 81 (#0)\nGET / HTTP/1.1\n^C", "localhost:81/tcp timeout http://localhost:81"},
	{"curl -v w1\n*   Trying 10.0.0.5:80...\n^C", "w1:80/tcp=10.0.0.5 timeout http://w1"},
	{"curl w1\n^C", "w1:80/tcp timeout http://w1"},
	{"curl -s w1\ncommand terminated with exit code 28", "w1:80/tcp timeout http://w1"},
	{"curl -sI -H 'Host: shop.example' 10.0.0.5/cart\nHTTP/1.1 504 Gateway Timeout", "10.0.0.5:80/tcp ok http://shop.example/cart"},
	{"curl --resolve a.example:443:10.0.0.5 https://a.example\ncurl: (60) SSL certificate problem",
		"10.0.0.5:443/tcp ok https://a.example"},
	{"curl -L w1\nHTTP/1.1 302 Found\ncurl: (7) Failed to connect to w1 port 443: Connection refused", "w1:80/tcp ok http://w1"},
	{"time curl w1 2>/dev/null # from my desk\nHello from web-0", "w1:80/tcp ok http://w1"},
	{"curl w1\npong\n\nWhy?EOF", "w1:80/tcp ok http://w1"},
	{"curl w1 | head -1\n<!DOCTYPE html>EOF", "w1:80/tcp ok http://w1"},
	{"curl -so /dev/null -w '%{http_code}' w1\n404", "w1:80/tcp ok http://w1"},
	{"curl $(minikube ip):$PORT\ncurl: (7) Failed to connect to 192.168.49.2 port 30007: Connection refused",
		"192.168.49.2:30007/tcp refused"},
	{"curl http://<node-ip>:30080\ncurl: (28) Connection timed out", "<node-ip>:30080/tcp timeout http://<node-ip>:30080"},
	{"\ncurl: (7) Failed to connect to 10.0.0.5 port 81: Connection timed out", "10.0.0.5:81/tcp timeout"},

	{"curl w1\n", ""},
	{"curl w1\n(hangs)", ""},
	{"curl w1\nno response", ""},
	{"curl w1\nI expected the welcome page here.EOF", ""},
	{"curl w1\n\nThanksEOF", ""},
	{"curl w1\nThat says Connection refused every time", ""},
	{"curl -s w1 | wc -l\n12", ""},
	{"curl -so /dev/null -w '%{http_code}' w1\n000", "w1:80/tcp unknown http://w1"},
	{"curl web\ncurl: (6) Could not resolve host: web", ""},
	{"curl -m 2 web\ncurl: (28) Resolving timed out after 2000 milliseconds", ""},
	{"curl w1\ncurl: (52) Empty reply from server", "w1:80/tcp unknown http://w1"},
	{"curl w1\nbash: curl: command not found", ""},
	{"curl w1\ncurl: (7) Failed to connect to proxy port 3128: Connection refused", "proxy:3128/tcp refused"},
	{"curl -x proxy:3128 w1\nHTTP/1.1 503 Service Unavailable", ""},
	{"curl w1; curl w2\ncurl: (28) Connection timed out", ""},
	{"curl w1:80 on the other nodes always fails\n^C", ""},

	{"wget w1:81\n--2025-01-01 10:00:00--  http://w1:81/\nConnecting to w1 (w1)|10.0.0.5|:81... failed: Connection refused.",
		"w1:81/tcp=10.0.0.5 refused http://w1:81"},
	{"wget -O - w1\nConnecting to w1:80... connected.\nHTTP request sent, awaiting response... 403 Forbidden", "w1:80/tcp ok http://w1"},
	{"wget -qO- -T 2 web\nwget: download timed out", "web:80/tcp timeout http://web"},
	{"wget -qO- web\nwget: can't connect to remote host (10.96.0.7): Host is unreachable", "web:80/tcp=10.96.0.7 unreachable http://web"},
	{"wget --spider web\nConnecting to web (10.96.0.7:80)\nremote file exists", "web:80/tcp=10.96.0.7 ok http://web"},
	{"wget web\nwget: bad address 'web'", ""},

	{"nc -zvw3 w1 81\nConnection to w1 81 port [tcp/*] succeeded!", "w1:81/tcp ok"},
	{"nc -zv -w 3 w1 81\nnc: connect to w1 port 81 (tcp) timed out: Operation now in progress", "w1:81/tcp timeout"},
	{"nc -v 10.0.0.5 81\n10.0.0.5: inverse host lookup failed: Unknown host\n(UNKNOWN) [10.0.0.5] 81 (?) : Connection refused",
		"10.0.0.5:81/tcp refused"},
	{"nc -zv w1 81\nw1 (10.0.0.5:81) open", "w1:81/tcp ok"},
	{"ncat -zv w1 81\nNcat: Version 7.92 ( https://nmap.org/ncat )\nNcat: TIMEOUT.", "w1:81/tcp timeout"},
	{"nc -uvz w1 53\nNcat: Connected to 10.0.0.5:53.\nNcat: Connection refused.", "w1:53/udp refused"},
	{"nc -uvz w1 8472\nConnection to w1 8472 port [udp/*] succeeded!", ""},
	{"nc w1 81\n^C", ""},
	{"nc -l 0.0.0.0 81\n^C", ""},

	{"telnet 10.0.0.5 81\nTrying 10.0.0.5...\nConnected to 10.0.0.5.\nEscape character is '^]'.\n^C", "10.0.0.5:81/tcp ok"},
	{"telnet 10.0.0.5 81\nTrying 10.0.0.5...\n^C", "10.0.0.5:81/tcp timeout"},
	{"telnet fd00::5 81\ntelnet: Unable to connect to remote host: No route to host", "[fd00::5]:81/tcp unreachable"},
	{"telnet 10.0.0.5 81\nTrying 10.0.0.5...", "10.0.0.5:81/tcp timeout"},
	{"telnet 10.0.0.5 81\nTrying 10.0.0.5...EOF", "10.0.0.5:81/tcp unknown"},
	{"curl $IP:$PORT\ncurl: (28) Connection timed out", "/tcp timeout"},
	{"\ncurl: (56) Recv failure: Connection reset by peer", "/tcp unknown"},
	{"date; curl -s w1\nTue 11 Mar", ""},
	{"nc -z w1 81; echo $?\n0", "w1:81/tcp ok"},
	{"nc -z w1 81 | cat; echo $?\n0", ""},
	{"for i in 1 2; do curl -I w1; done\nHTTP/1.1 200 OK\ncurl: (28) Connection timed out", "w1:80/tcp timeout http://w1"},

	{"nmap -Pn -p 80,81 w1\n\nNmap scan report for w1 (10.0.0.5)\nPORT STATE SERVICE\n80/tcp open http\n81/tcp closed x",
		"10.0.0.5:80/tcp ok; 10.0.0.5:81/tcp refused"},
	{"nmap -p- 10.0.0.5\nNmap scan report for 10.0.0.5\n111/tcp filtered rpcbind\n30080/tcp filtered unknown",
		"10.0.0.5:30080/tcp timeout"},
	{"nmap -sU -p8472 10.0.0.5\nNmap scan report for 10.0.0.5\n8472/udp open|filtered otv", ""},
}

func parseRun(text string) Run {
	text, open := strings.CutSuffix(text, "EOF")
	command, output, _ := strings.Cut(text, "\n")
	return Run{Command: command, Output: output + "\n", Ended: !open}
}

func describe(r Result) string {
	text := r.To + "/" + r.Protocol.String()
	if r.Addr.IsValid() && !strings.Contains(r.To, r.Addr.String()) {
		text += "=" + r.Addr.String()
	}
	text += " " + string(r.Outcome)
	if r.OrUnreachable {
		text += "?"
	}
	return strings.TrimSpace(fmt.Sprint(text, " ", r.URL))
}

func TestRead(t *testing.T) {
	for _, test := range runs {
		var got []string
		for _, result := range Read(parseRun(test.run)) {
			got = append(got, describe(result))
		}
		if strings.Join(got, "; ") != test.want {
			t.Errorf("%s\n got %q\nwant %q", test.run, got, test.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, test := range runs {
		f.Add(test.run)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, result := range Read(parseRun(text)) {
			_, port, err := net.SplitHostPort(result.To)
			hasTarget := err == nil && isPort(port)
			failsAtUnknownTarget := result.To == "" && result.Outcome != report.OK
			if !hasTarget && !failsAtUnknownTarget {
				t.Fatalf("got %+v", result)
			}
		}
	})
}
