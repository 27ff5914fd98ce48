package diag

import (
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestFaultsInOtherModes(t *testing.T) { runScenarios(t, modeFaults) }

const (
	nftMode   = "local-nftables-no-masquerade.fixed"
	app01Nft  = "nodes/app01/nft-ruleset.txt"
	w1Servers = "nodes/k8s-w1/ipvsadm-save.txt"
)

// turnAwayInNft has app01 reject echo-server, as kube-proxy does with no endpoints.
func turnAwayInNft(f *fixture) {
	f.replace(app01Nft, `tcp \. 31080 : goto external.*\n\s*`, "")
	f.replace(app01Nft, `^.*\. 31080 : goto service.*\n`, "")
	f.replace(app01Nft, `service nodeports with no endpoints"`, "$0\nelements = { tcp . 31080 : goto reject-chain }")
	f.replace(app01Nft, `packets to services with no endpoints"`, "$0\nelements = { 10.233.24.218 . tcp . 31080 : goto reject-chain }")
}

// modeFaults are faults that iptables mode shows in one way, and kube-proxy's
// other modes or other firewalls in another.
var modeFaults = listed([]scenario{
	{name: "nftables: affinity", from: nftMode, edit: func(f *fixture) {
		f.replace(app01Nft, `\tchain reject-chain`, "set affinity-a {\ntype ipv4_addr\nsize 65535\nflags dynamic,timeout\ntimeout 3h\nelements = { 10.10.0.81 expires 2h59m58s }\n}\n$0")
		f.replace(app01Nft, `chain endpoint-77ZRCCOU.*`, "$0\nupdate @affinity-a { ip saddr }")
		f.replace(app01Nft, `chain service-LRXK557U.*\n.*`, "$0\nip saddr @affinity-a goto endpoint-77ZRCCOU-echo-test/echo-server/tcp/http__10.128.1.2/80")
	}},
	{name: "nftables: rules still reject", from: nftMode, edit: turnAwayInNft, want: only("error stale-endpoints app01 fixed"), status: report.Failed},
	{name: "nftables: a new Service is missing", from: nftMode, edit: func(f *fixture) {
		f.replace(app01Nft, `tcp \. 31080 : goto external.*\n\s*`, "")
		f.replace(app01Nft, `^.*\. 31080 : goto service.*\n`, "")
	}, want: only("error proxy-rules-missing app01 fixed"), status: report.Failed},
	{name: "nftables: the ruleset was flushed", from: nftMode, edit: func(f *fixture) {
		f.write(app01Nft, "table ip filter {\n\tchain KUBE-KUBELET-CANARY {\n\t}\n}\n") // the kubelet puts this back
		f.write("nodes/app01/iptables-nft-save.txt", "")
	},
		want: only("error proxy-rules-missing app01 fixed"), status: report.Failed},
	{name: "nftables: the wrong address is served", from: nftMode, edit: func(f *fixture) { f.replace(app01Nft, `\{ 10\.10\.0\.82 \}`, "{ 10.128.1.1 }") },
		want: only("error address-not-served app01"), status: report.Failed},
	{name: "nftables: no address is served", from: nftMode, edit: func(f *fixture) { f.replace(app01Nft, `elements = \{ 10\.10\.0\.82 \}`, "") },
		want: only("error address-not-served app01"), status: report.Failed},
	{name: "nftables: another node name", from: nftMode, check: CheckOptions{From: []string{"external"}, Nodes: []string{"app01"}}, edit: func(f *fixture) {
		f.patch("Service/echo-server-local", `spec: {externalTrafficPolicy: Local}`)
		f.replace(app01Nft, `(chain external-JQPRFR5P.*)\n.*\n.*`, "$1")
		f.replace(app01Nft, `service nodeports with no endpoints"`, "$0\nelements = { tcp . 31081 : drop }")
	}, want: only("error proxy-node-name app01"), status: report.Failed},
	{name: "IPVS: another node name", from: "ipvs-healthy", edit: func(f *fixture) { f.replace(w1Servers, `^-a .*:30201 .*\n`, "") },
		want: only("error proxy-node-name k8s-w1"), status: report.Failed},
	{name: "IPVS: no servers", from: "ipvs-healthy", edit: func(f *fixture) { f.replace(w1Servers, `^-a .*(:31832|10.99.173.171:80) .*\n`, "") },
		want: only("error stale-endpoints k8s-w1"), status: report.Failed},
	{name: "IPVS: the table was cleared", from: "ipvs-healthy", edit: func(f *fixture) { f.write(w1Servers, "") },
		want: only("error proxy-rules-missing k8s-w1"), status: report.Failed},
	{name: "IPVS: the nat table was flushed", from: "ipvs-forward-drop.fixed", edit: func(f *fixture) {
		f.replace("nodes/oak/iptables-nft-save.txt", `^-A (POSTROUTING .*|(PREROUTING|OUTPUT) .*KUBE-SERVICES)\n`, "")
	}, want: only("error reply-bypasses-nat oak fixed"), status: report.Failed},
	{name: "IPVS: a draining server", from: "ipvs-healthy", edit: func(f *fixture) {
		f.replace(w1Servers, `^-A -t 10.7.33.115:31832.*`, "$0\n-a -t 10.7.33.115:31832 -r 10.233.66.99:8080 -m -w 0")
	}},
	{name: "firewalld's iptables backend closes the tunnel", from: "firewalld-iptables-healthy", edit: func(f *fixture) {
		f.replace("nodes/srv12*/iptables-legacy-save.txt", `^.*--dport 8472.*\n`, "")
	}, want: only("error firewalld-blocks srv12.lab.example fixed"), status: report.Failed},
	{name: "ufw denies the client", from: "ufw-healthy", check: CheckOptions{From: []string{"external:192.168.122.9"}},
		edit: withRules("nuc-2", "filter", "-A ufw-before-forward -s 192.168.122.9/32 -j DROP"), want: only("error ufw-blocks nuc-2"), status: report.Failed},
	{name: "firewalld and the health check", from: "healthy-local-pod-on-every-node", edit: func(f *fixture) {
		withHealthCheck(f)
		withFirewalld("boreas")(f)
		f.replace("nodes/boreas/nft-ruleset.txt", `^.*30000-32767.*\n`, "")
	}, check: CheckOptions{From: []string{"external"}},
		want: only("error health-check-blocked boreas fixed"), status: report.Failed},
	{name: "ufw and the health check", from: "healthy-local-pod-on-every-node", edit: func(f *fixture) {
		withHealthCheck(f)
		withUFW("boreas")(f)
	}, check: CheckOptions{From: []string{"external"}},
		want: []string{"error ufw-blocks boreas fixed", "error health-check-blocked boreas fixed"}, status: report.Failed},
	{name: "a hostPort behind a FORWARD policy", from: "hostport-stale.fixed", edit: withChain("filter hook forward priority 0", "drop", "")("elm"),
		want: only("error forward-drop elm fixed"), status: report.Failed},
	{name: "a bridge kept another node's block", edit: func(f *fixture) {
		f.replace("*", `10\.42\.1\.1\b`, "10.42.2.101")
		f.replace("*", `10\.42\.1\.2\b`, "10.42.2.102")
		f.replace("nodes/kube2/ip-route.json", `\{"dst":"10.42.2.0/24"[^}]*\},`, "")
		f.replace("nodes/kube2/ip-route.json", `10.42.1.0/24`, "10.42.2.0/24")
	}, want: only("error pod-cidr-mismatch kube2"), status: report.Failed},
	{name: "Docker's bridge overlaps a node's pods", edit: func(f *fixture) {
		f.replace("nodes/kube2/ip-*", `172\.17\.0\.0/16`, "10.42.2.0/25")
		f.replace("nodes/kube2/ip-*", `172\.17\.0\.1"(,"prefixlen":16)?`, `10.42.2.126"$1`)
	}, want: only("error route-missing kube2"), status: report.Failed, says: []string{"docker0 overlaps"}},
	{name: "a route through a node that is gone", from: "hairpin-off.fixed", edit: func(f *fixture) {
		f.replace("nodes/nuc-1/ip-route.json", `"gateway":"192.168.178.87"`, `"gateway":"192.168.178.250"`)
	}, want: only("error route-missing nuc-1 fixed"), status: report.Failed},
	{name: "Calico lacks the route to its own pod", from: "calico-real-policy-allows-lan", edit: func(f *fixture) {
		f.replace("nodes/worker1/ip-route.json", `\{"dst":"[\d.]+","dev":"cali[^}]*\},`, "")
	}, want: []string{"error route-missing worker1", "warning incomplete-input worker1"}, status: report.Failed},
})
