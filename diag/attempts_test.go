package diag

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analyzers"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Pieces of the posts below. The cluster has the nodes ash and yew, and the Service
// default/menu, with port 80, node port 30500 and one pod on yew that it sends to on 9000.
const (
	twoNodes = `$ kubectl get nodes -o wide
NAME   STATUS   ROLES    AGE   VERSION   INTERNAL-IP   EXTERNAL-IP
ash    Ready    <none>   9d    v1.30.1   10.7.0.1      <none>
yew    Ready    <none>   9d    v1.30.1   10.7.0.2      <none>
`
	menuRow = `$ kubectl get svc -o wide
NAME   TYPE       CLUSTER-IP   EXTERNAL-IP   PORT(S)        AGE   SELECTOR
menu   NodePort   10.96.4.4    <none>        80:30500/TCP   1h    app=menu
`
	menuEndpoints = `$ kubectl get ep menu
NAME   ENDPOINTS         AGE
menu   10.244.1.6:9000   1h
`
	podsHeader = "$ kubectl get pods -o wide\nNAME READY STATUS RESTARTS AGE IP NODE\n"
	menuPod    = podsHeader + "menu-x 1/1 Running 0 1h 10.244.1.6 yew\n"
	menuTables = twoNodes + menuRow + menuEndpoints + menuPod

	dockersFilter = `root@yew:~# iptables-save -t filter
*filter
:INPUT ACCEPT [0:0]
:FORWARD DROP [0:0]
:OUTPUT ACCEPT [0:0]
:KUBE-FORWARD - [0:0]
-A FORWARD -j KUBE-FORWARD
-A FORWARD -i docker0 ! -o docker0 -j ACCEPT
%s-A KUBE-FORWARD -m mark --mark 0x4000/0x4000 -j ACCEPT
COMMIT
`
	menuPolicy = "```" + `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: guard
spec:
  podSelector:
    matchLabels:
      app: %s
  ingress:
  - %s
` + "```\n"
)

var curlSays = map[report.Outcome]string{
	report.OK:          "HTTP/1.1 200 OK",
	report.Timeout:     "curl: (28) Connection timed out after 5001 milliseconds",
	report.Refused:     "curl: (7) Failed to connect: Connection refused",
	report.Unreachable: "curl: (7) Failed to connect: No route to host",
}

// curl returns an attempt as a terminal shows it. The host may be "".
func curl(host, to string, outcome report.Outcome) string {
	if host != "" {
		host = "me@" + host + ":~"
	}
	return fmt.Sprintf("%s$ curl %s\n%s\n", host, to, curlSays[outcome])
}

func checkPost(t *testing.T, post string, opts CheckOptions) *report.Check {
	return check(t, load(t, Input{Path: "post.txt", Reader: strings.NewReader(post)}), opts)
}

// causesIn gives "SEVERITY ID" of each finding but incomplete-input.
func causesIn(result *report.Check) string {
	var causes []string
	for _, f := range result.Findings {
		if f.ID != "incomplete-input" {
			causes = append(causes, fmt.Sprint(f.Severity, " ", f.ID))
		}
	}
	return strings.Join(causes, ", ")
}

func TestWhatAPostSettles(t *testing.T) {
	inMenuPod := func(to string, outcome report.Outcome) string {
		return strings.Replace(curl("", to, outcome), "curl", "kubectl exec menu-x -- curl", 1)
	}
	onMinikube := menuRow + podsHeader + "menu-x 1/1 Running 0 1h 10.244.0.6 minikube\n"
	for _, test := range []struct{ name, post, want, says string }{
		{"a node with the Service's port", menuTables + curl("", "10.7.0.1", report.Refused),
			"error wrong-address", "dial port 30500 there"},
		{"a wrong pair beside a right one that fails",
			menuTables + curl("", "10.7.0.2", report.Refused) + curl("", "10.7.0.2:30500", report.Refused),
			"warning target-port-closed, warning proxy-rules-missing", "may not listen"},
		{"a cluster IP from a host that is no node", menuTables + curl("desk", "10.96.4.4", report.Timeout),
			"error wrong-address", "is a cluster IP"},
		{"a cluster IP from an unnamed host", menuTables + curl("", "10.96.4.4", report.Timeout),
			"warning wrong-address, warning overlay-blocked, warning forward-drop", "may have run elsewhere"},
		{"an unknown host with the Service's port", menuRow + curl("", "203.0.113.7", report.Refused),
			"warning wrong-address", "if 203.0.113.7:80 is on a node"},
		{"an unknown host and port", menuTables + curl("", "203.0.113.7:25", report.Refused), "", "203.0.113.7:25 is no address that the input shows"},
		{"a cluster IP with the node port", menuTables + curl("", "10.96.4.4:30500", report.Timeout),
			"error wrong-address", "from a node or pod, or a node's port 30500 from outside"},
		{"localhost, and a node named as kind does",
			strings.ReplaceAll(onMinikube, "minikube", "dev-control-plane") + menuEndpoints + curl("", "localhost:30500", report.Refused),
			"warning wrong-address, warning target-port-closed, warning proxy-rules-missing", "named like a node of kind"},
		{"localhost on minikube", onMinikube + curl("", "localhost:30500", report.Refused), "error nested-node", "minikube service"},
		{"localhost on Docker Desktop",
			strings.ReplaceAll(onMinikube, "minikube", "docker-desktop") + curl("", "localhost:30500", report.OK),
			"info nested-node", "forwards ports"},
		{"the pod refuses its target port",
			menuTables + curl("yew", "10.244.1.6:9000", report.Refused) + curl("yew", "10.244.1.6:3000", report.OK),
			"warning target-port-closed", `targetPort","value":3000`},
		{"the pod listens on loopback",
			menuTables + curl("yew", "10.244.1.6:9000", report.Refused) + inMenuPod("localhost:9000", report.OK),
			"warning target-port-closed", "listen on 0.0.0.0"},
		{"the pod refuses on its own loopback", menuTables + inMenuPod("localhost:9000", report.Refused),
			"error target-port-closed", "nothing listens on port 9000"},

		{"works on the pod's node only",
			menuTables + curl("desk", "10.7.0.2:30500", report.OK) + curl("desk", "10.7.0.1:30500", report.Timeout),
			"warning overlay-blocked, warning forward-drop, warning local-policy", "8472"},
		{"works from the node only", menuTables + curl("yew", "10.7.0.2:30500", report.OK) + curl("desk", "10.7.0.2:30500", report.Timeout),
			"warning outside-the-nodes, warning forward-drop", "security group"},
		{"refused, with only the Service", menuRow + curl("", "<node-ip>:30500", report.Refused),
			"warning no-endpoints, warning target-port-closed, warning proxy-rules-missing", "selector"},
		{"no route to host", menuTables + curl("desk", "10.7.0.1:30500", report.Unreachable),
			"warning firewalld-blocks, warning route-missing", "No route to host"},

		{"the only pod crashes",
			menuRow + podsHeader + "cook-1 0/1 CrashLoopBackOff 4 1h 10.244.1.6 yew\n" + curl("", "10.7.0.1:30500", report.Refused),
			"error no-endpoints", "logs cook-1 --previous"},
		{"a namesake is not ready",
			menuRow + podsHeader + "menu-x 0/1 ImagePullBackOff 0 1h 10.244.1.6 yew\ndb-0 1/1 Running 0 1h 10.244.1.7 yew\n",
			"warning no-endpoints", "ImagePullBackOff"},
		{"another pod crashes", menuRow + menuPod + "db-0 0/1 CrashLoopBackOff 4 1h 10.244.1.7 yew\n", "", ""},
		{"a policy admits only pods", menuRow + menuEndpoints + fmt.Sprintf(menuPolicy, "menu", "from: [{podSelector: {}}]"),
			"warning network-policy-blocks", "admits no outside client"},
		{"a policy names the Service's port", menuRow + menuEndpoints + fmt.Sprintf(menuPolicy, "menu", "ports: [{port: 80}]"),
			"warning network-policy-blocks", "the Service's port 80, but sees the target port 9000"},
		{"a policy names the target port", menuRow + menuEndpoints + fmt.Sprintf(menuPolicy, "menu", "ports: [{port: 9000}]"), "", ""},
		{"a policy is for other pods", menuRow + menuEndpoints + fmt.Sprintf(menuPolicy, "db", "from: [{podSelector: {}}]"), "", ""},

		{"rules alone drop", fmt.Sprintf(dockersFilter, ""), "warning forward-drop", "filter FORWARD"},
		{"rules alone accept a network", fmt.Sprintf(dockersFilter, "-A FORWARD -d 10.42.0.0/16 -j ACCEPT\n"), "", ""},
		{"rules alone accept a link", fmt.Sprintf(dockersFilter, "-A FORWARD -o cali+ -j ACCEPT\n"), "", ""},
		{"rules alone jump to an unseen chain", fmt.Sprintf(dockersFilter, "-A FORWARD -j SITE\n"), "", ""},
		{"kube-proxy's comment in a list", `root@ash:~# iptables -nL KUBE-SERVICES
Chain KUBE-SERVICES (2 references)
target prot opt source destination
REJECT tcp -- 0.0.0.0/0 0.0.0.0/0 /* a/b: has no endpoints */ ADDRTYPE match dst-type LOCAL tcp dpt:30001 reject-with icmp-port-unreachable
`, "error no-endpoints", "a/b has no ready endpoint"},
		{"kube-proxy's comments", `root@ash:~# iptables-save | grep 'has no'
-A KUBE-EXTERNAL-SERVICES -p tcp -m comment --comment "a/b has no endpoints" -m addrtype --dst-type LOCAL -m tcp --dport 30001 -j REJECT
-A KUBE-EXTERNAL-SERVICES -p tcp -m comment --comment "a/c:x has no local endpoints" -m addrtype --dst-type LOCAL -m tcp --dport 30002 -j DROP
-A KUBE-SERVICES -d 10.96.0.9/32 -p tcp -m comment --comment "a/inner has no endpoints" -m tcp --dport 80 -j REJECT
`, "error no-endpoints, info local-policy", "ash runs no pod of a/c"},
	} {
		t.Run(test.name, func(t *testing.T) {
			result := checkPost(t, test.post, CheckOptions{})
			if text := wording(result.Findings); causesIn(result) != test.want || !strings.Contains(text, test.says) {
				t.Errorf("got %q, want %q, saying %q:\n%s", causesIn(result), test.want, test.says, text)
			}
		})
	}
}

func TestAttemptsFollowTheQuestion(t *testing.T) {
	post := twoNodes + menuRow + "tea NodePort 10.96.4.5 <none> 81:30501/TCP 1h app=tea\n" +
		curl("desk", "10.7.0.1:30500", report.Timeout) + curl("desk", "10.7.0.1:30500", report.Timeout) +
		curl("ash", "10.7.0.1:30501", report.OK) + curl("", "localhost:8001", report.Refused)
	const menu, tea = "external:10.7.0.101 10.7.0.1:30500 timeout", "node:ash 10.7.0.1:30501 ok"
	for _, test := range []struct {
		opts CheckOptions
		want []string
	}{
		{CheckOptions{}, []string{menu, tea}},
		{CheckOptions{Services: []string{"tea"}}, []string{tea}},
		{CheckOptions{Namespace: "other"}, nil},
		{CheckOptions{WhatIf: []string{"sysctl -w net.ipv4.ip_forward=1"}}, nil},
	} {
		var got []string
		for _, a := range checkPost(t, post, test.opts).Attempts {
			got = append(got, fmt.Sprint(a.From, " ", a.To, " ", a.Observed))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%+v: got %q, want %q", test.opts, got, test.want)
		}
	}
}

func TestEveryFailedAttemptIsRead(t *testing.T) {
	const to, timedOut = "10.7.0.1:30500", "\ncurl: (28) Connection timed out after 8002 milliseconds"
	for session, want := range map[string]string{
		"$ curl -m 8 \\\n>   " + to + timedOut:                                                           to + " timeout",
		"$ curl \\\n  -A x \\\n  " + to + timedOut:                                                       to + " timeout",
		"$ date; curl " + to + timedOut:                                                                  to + " timeout",
		"$ no_proxy=* curl " + to + timedOut:                                                             to + " timeout",
		"$ for i in 1 2; do curl " + to + "; done" + timedOut:                                            to + " timeout",
		"$ curl -s " + to + "\n$ echo $?\n28":                                                            to + " timeout",
		"$ curl -v " + to + "\n*   Trying " + to + "...":                                                 to + " timeout",
		"$ curl -sw '%{http_code}' " + to + "\n000":                                                      to + " unknown",
		"$ nc -z 10.7.0.1 30500; echo $?\n1":                                                             to + " unknown",
		"$ curl " + to + "\ncurl: (52) Empty reply from server":                                          to + " unknown",
		"C:\\>telnet 10.7.0.1 30500\nConnecting To 10.7.0.1...Could not open connection: Connect failed": to + " unknown",
		"$ ./smoke.sh" + timedOut:                                                                        " timeout",
		"It said curl: (28) Connection timed out":                                                        "",
	} {
		var got []string
		for _, a := range checkPost(t, menuTables+"```\n"+session+"\n```\n", CheckOptions{Services: []string{"menu"}}).Attempts {
			got = append(got, fmt.Sprint(a.To, " ", a.Observed))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s\ngot %q, want %q", session, got, want)
		}
	}
}

func TestAttemptsAreQuotedWithoutCredentials(t *testing.T) {
	const refused = "\ncurl: (7) Failed to connect: Connection refused\n"
	result := checkPost(t, menuTables+
		"$ KEY=s3cret curl -u bob:s3cret 'http://10.7.0.1:30500/s3cret?key=s3cret' \\\n -H 'Authorization: s3cret' -d s3cret"+refused+
		"$ wget --password=s3cret http://bob:s3cret@10.7.0.2:30500/\nwget: download timed out\n"+
		"$ curl -u bob:s3cret $IP:$PORT"+refused, CheckOptions{})
	text, err := json.Marshal(result)
	if err != nil || len(result.Attempts) != 3 || strings.Contains(string(text), "s3cret") {
		t.Fatalf("got %s, %v", text, err)
	}
	if first := result.Attempts[0]; first.Command.Text != "curl 'http://10.7.0.1:30500/…'" || !first.ClientAssumed {
		t.Errorf("got %+v", first)
	}
}

func TestPasteWithAnIngressAndANamelessNode(t *testing.T) {
	const ingress = "```\napiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: door}\n" +
		"spec: {defaultBackend: {service: {name: menu, port: {number: 80}}}}\n```\n"
	var summaries string
	for _, f := range checkPost(t, "-A INPUT -i lo -j ACCEPT\n"+menuRow+ingress, CheckOptions{}).Findings {
		summaries += f.Summary + "\n"
	}
	if !strings.Contains(summaries, "restart of firewalld") || !strings.Contains(summaries, "the rules of the node are") {
		t.Errorf("got\n%s", summaries)
	}
}

func TestGapsLeadToOneStep(t *testing.T) {
	manyNodes := twoNodes
	for i := range 5 {
		manyNodes += fmt.Sprintf("n%d Ready <none> 9d v1.30.1 10.7.0.1%d <none>\n", i, i)
	}
	withoutTools := "# node %s\n# iptables-nft-save\nsh: 1: iptables-nft-save: not found\n# ip rule\n0: from all lookup local\n# end\n"
	for _, test := range []struct {
		name, post string
		want       []string
	}{
		{"only a Service", menuRow, []string{"$ objects", "the node dialled and the pod's node$ node"}},
		{"all tables", menuTables, []string{"ash$ node", "yew$ node"}},
		{"many nodes", manyNodes + menuRow + menuEndpoints + menuPod + curl("desk", "10.7.0.13:30500", report.Timeout),
			[]string{"n3$ node", "yew$ node", "ash$ node"}},
		{"one node has answered", menuTables + fmt.Sprintf(withoutTools, "ash"), []string{"yew$ node"}},
		{"all have answered", menuTables + fmt.Sprintf(withoutTools, "ash") + fmt.Sprintf(withoutTools, "yew"),
			[]string{"$ kubectl nodeport check --via pod"}},
	} {
		short := strings.NewReplacer(paste.NodeStep, "node", paste.ObjectsStep, "objects")
		var got []string
		for _, f := range checkPost(t, test.post, CheckOptions{}).Findings {
			for _, command := range f.Next {
				got = append(got, command.Node+"$ "+short.Replace(command.Run))
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestAsked(t *testing.T) { runScenarios(t, asked) }

func withAttempts(attempts ...string) func(*fixture) {
	return func(f *fixture) { f.write("tried.txt", strings.Join(attempts, "")) }
}

const otherBilling = `apiVersion: v1
kind: Service
metadata: {name: billing, namespace: default}
spec: {type: NodePort, selector: {app: other}, ports: [{port: 81}]}
`

var asked = listed([]scenario{
	{name: "an attempt works", edit: withAttempts(curl("desk", "10.156.0.40:31906", report.OK))},
	{name: "an attempt times out before the nodes", edit: withAttempts(curl("desk", "10.156.0.40:31906", report.Timeout)),
		want: only("warning outside-the-nodes kube1"), status: report.Undecided, says: []string{"security group in front", "port 31906"}},
	{name: "an attempt times out, and sysctls are unseen", edit: func(f *fixture) {
		withAttempts(curl("desk", "10.156.0.40:31906", report.Timeout))(f)
		f.remove("nodes/kube2/sysctl.txt")
	}, want: only("warning outside-the-nodes kube1"), status: report.Undecided,
		says: []string{"security group in front", "what was not read (sysctls)", "kube2$ sh -c"}},
	{name: "an attempt works where the rules drop it", edit: func(f *fixture) {
		withAttempts(curl("desk", "10.156.0.40:31906", report.OK))(f)
		f.rules("kube1", "raw", "-A PREROUTING -p tcp -m tcp --dport 31906 -j DROP")
	}, want: []string{"error rule-blocks kube1 fixed", "warning model-wrong"}, status: report.Failed},
	{name: "a manifest is not applied", edit: func(f *fixture) { f.write("billing.yaml", otherBilling) },
		want: only("warning manifest-not-applied"), status: report.Undecided,
		says: []string{"--what-if 'kubectl apply -f billing.yaml'"}},
	{name: "a node does not answer", edit: func(f *fixture) {
		f.remove("nodes/kube1")
		f.write("nodes/kube1/errors.txt", "iptables-nft-save.txt: the node does not answer within 1m\n")
	}, want: only("warning incomplete-input kube1"), status: report.Undecided, says: []string{": kube1 does not answer"}},
	{name: "a bundle lacks a node", edit: func(f *fixture) {
		f.remove("nodes/kube1")
		f.write("manifest.json", `{"bundleFormatVersion": 1}`)
	}, want: only("warning incomplete-input kube1"), status: report.Undecided, says: []string{"\n$ kubectl nodeport check --via pod"}},
})

func TestFailedAttemptIsNoPass(t *testing.T) {
	result := report.Check{Attempts: []report.Attempt{{Observed: report.Unknown}}, Findings: []report.Finding{{Severity: report.Info}}}
	if got := result.Status(report.Error); got != report.Undecided {
		t.Errorf("got status %d", got)
	}
	result.Findings[0].Ignored = true
	if got := result.Status(report.Error); got != report.Passed {
		t.Errorf("with the cause ignored, got status %d", got)
	}
}

func TestAnUnpredictableCommandAsksForNoDumps(t *testing.T) {
	c, err := unpack(t, plain).load().cluster()
	if err != nil {
		t.Fatal(err)
	}
	const why = "The file that kube1 would load is not in the input."
	scope := &analysis.Scope{Cluster: c.WithUnknownRules(c.Node("kube1"), why), Entries: c.Nodes}
	diagnosis, err := analysis.Diagnose(t.Context(), analyzers.Suite, scope, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := "warning incomplete-input kube1: what the commands do to the rules of kube1 cannot be predicted\n\n" + why
	if got := wording(diagnosis.Findings); got != want {
		t.Errorf("got %q", got)
	}
}

func TestTheKernelsIPVSTableStandsInForIpvsadm(t *testing.T) {
	result := checkPost(t, menuTables+`# node ash
# ipvsadm -Sn
sh: 1: ipvsadm: not found
# cat /proc/net/ip_vs
IP Virtual Server version 1.2.1 (size=4096)
Prot LocalAddress:Port Scheduler Flags
  -> RemoteAddress:Port Forward Weight ActiveConn InActConn
TCP  0A070001:7724 rr
  -> 0AF40163:2328      Masq    1      0          0
# end
`, CheckOptions{})
	text := wording(result.Findings)
	usesTable := strings.Contains(text, "10.244.1.99") && strings.Contains(text, "stale-endpoints ash")
	if !usesTable || strings.Contains(text, "not installed") {
		t.Errorf("got\n%s", text)
	}
}
