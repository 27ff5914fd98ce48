package diag

import (
	"slices"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestScopes(t *testing.T) { runScenarios(t, scopeCases) }

var clusterScope = CheckOptions{Scope: "cluster"}

func dropDNS(node string) func(*fixture) {
	return withRules(node, "raw", "-A PREROUTING -d 10.254.0.10/32 -p udp -m udp --dport 53 -j DROP")
}

// withWebhook makes the API server call a Service on a port.
func withWebhook(service, port string) func(*fixture) {
	return func(f *fixture) {
		f.add(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard},
			webhooks: [{name: guard.example.org, clientConfig: {service: {namespace: kube-system, name: ` + service + `, port: ` + port + `}}}]}`)
	}
}

func blockedWebhook(f *fixture) {
	withWebhook("kube-dns", "53")(f)
	f.rules("kube1", "filter", "-A OUTPUT -p tcp -m tcp --dport 53 -j DROP")
}

// withOutsideEndpoint moves the API server off the nodes, and takes flannel's masquerading from kube2.
func withOutsideEndpoint(f *fixture) {
	f.replace("nodes/*/iptables-nft-save.txt", `10\.156\.0\.40:6443`, "192.0.2.77:6443")
	f.patch("EndpointSlice/kubernetes", `endpoints: [{addresses: [192.0.2.77]}]`)
	f.replace("nodes/kube2/iptables-nft-save.txt", `^-A FLANNEL-POSTRTG -s .* -j MASQUERADE.*\n`, "")
}

var scopeCases = listed([]scenario{
	{name: "a sound cluster", check: clusterScope},
	{name: "every Service of a sound cluster", check: CheckOptions{Scope: "all"}},
	{name: "DNS is dropped", check: clusterScope, edit: dropDNS("kube2"), want: only("error rule-blocks kube2 fixed"), status: report.Failed},
	{name: "DNS is dropped, out of scope", edit: dropDNS("kube2"), want: only("warning rule-blocks kube2 fixed"),
		says: []string{"This breaks DNS", "--scope cluster"}},
	{name: "one cause breaks DNS too", from: "ip-forward-off", want: only("error forwarding-off pool-x7f2 fixed"), status: report.Failed,
		says: []string{"The same cause breaks DNS"}},
	{name: "a webhook is blocked", check: clusterScope, edit: blockedWebhook, want: only("error rule-blocks kube1 fixed"), status: report.Failed},
	{name: "a blocked webhook is out of scope", edit: blockedWebhook},
	{name: "a webhook has no Service", check: clusterScope, edit: withWebhook("gone", "443"),
		want: only("error no-endpoints"), status: report.Failed, says: []string{"kube-system/gone"}},
	{name: "pods of two nodes cannot talk", check: clusterScope,
		edit: withRules("kube3", "filter", "-A FORWARD -s 10.42.1.0/24 -d 10.42.2.0/24 -m conntrack ! --ctstate DNAT,ESTABLISHED -j DROP"),
		want: only("error rule-blocks kube3 fixed"), status: report.Failed},
	{name: "pods are not masqueraded", check: clusterScope, edit: withOutsideEndpoint,
		want: only("error masquerade-missing kube2 fixed"), status: report.Failed},
	{name: "loopback worked before", check: CheckOptions{WhatIf: []string{"kube2: iptables-nft -t nat -I OUTPUT -d 127.0.0.1 -j ACCEPT"}},
		want: only("error rule-blocks kube2 fixed"), status: report.Failed},
	{name: "every way past an unseen chain fails", edit: func(f *fixture) {
		f.rules("kube2", "filter", "-A FORWARD -j NOT-SHOWN")
		withChain("filter hook forward priority 10", "drop", "")("kube2")(f)
	}, trace: TraceOptions{To: "kube2:31906"}, status: report.Failed,
		want: []string{"error forward-drop kube2 fixed", "warning incomplete-input kube2"}},
	{name: "an unseen chain alone decides nothing", edit: withRules("kube2", "filter", "-A FORWARD -j NOT-SHOWN"),
		trace: TraceOptions{To: "kube2:31906"}, want: only("warning incomplete-input kube2"), status: report.Undecided},
})

func TestAFaultOutOfScopeSetsNoExitStatus(t *testing.T) {
	f := unpack(t, plain)
	dropDNS("kube2")(f)
	if got := check(t, f.load(), CheckOptions{}); len(got.Findings) != 1 || got.Status(report.Error, report.Warning) != report.Passed {
		t.Errorf("status %d with %s", got.Status(report.Error, report.Warning), wording(got.Findings))
	}
}

func TestOtherCardsAreTriedInTheClusterScope(t *testing.T) {
	f := unpack(t, plain)
	f.replace("nodes/kube2/ip-addr.json", `^\[`, `[{"ifindex":90,"ifname":"eth1","flags":["UP","LOWER_UP"],`+
		`"addr_info":[{"family":"inet","local":"198.18.0.2","prefixlen":24,"scope":"global"}]},`)
	f.append("nodes/kube2/sysctl.txt", "net.ipv4.conf.eth1.forwarding = 0")
	f.replace("nodes/kube2/ip-route.json", `^\[`, `[{"dst":"198.18.0.0/24","dev":"eth1"},`+
		`{"type":"local","dst":"198.18.0.2","dev":"eth1","table":"local","scope":"host"},`)
	if got := headlines(check(t, f.load(), CheckOptions{}).Findings); got != nil {
		t.Errorf("the default scope finds %q", got)
	}
	if got, want := headlines(check(t, f.load(), clusterScope).Findings), only("error forwarding-off kube2 fixed"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
