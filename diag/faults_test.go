package diag

import (
	"regexp"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestRuleFaults(t *testing.T)    { runScenarios(t, ruleFaults) }
func TestNetworkFaults(t *testing.T) { runScenarios(t, networkFaults) }

func only(headline string) []string { return []string{headline} }

// withRules is an edit that adds iptables rules.
func withRules(nodes, table string, lines ...string) func(*fixture) {
	return func(f *fixture) { f.rules(nodes, table, lines...) }
}

// withFirewalld adds a stock firewalld, with its nftables backend.
func withFirewalld(nodes string) func(*fixture) {
	return func(f *fixture) {
		f.nft(nodes, f.borrow("firewalld-nft-vxlan-closed", "nodes/*/nft-ruleset.txt", `^table inet firewalld \{.*?^\}`))
	}
}

// withUFW adds a stock ufw, in iptables-legacy.
func withUFW(nodes string) func(*fixture) {
	return func(f *fixture) {
		table := f.borrow("ufw-healthy", "nodes/*/iptables-nft-save.txt", `^\*filter.*?^COMMIT`)
		f.append("nodes/"+nodes+"/iptables-legacy-save.txt", regexp.MustCompile(`(?m)^(.*(FLANNEL|KUBE)|-A ufw-user-(input|forward)).*\n`).ReplaceAllString(table, ""))
	}
}

func closeInput(f *fixture, nodes string) {
	f.rules(nodes, "filter", "-A INPUT -i lo -j ACCEPT", "-A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT")
	f.replace("nodes/"+nodes+"/iptables-nft-save.txt", `(\*filter\n):INPUT ACCEPT`, "$1:INPUT DROP")
}

var ruleFaults = listed([]scenario{
	{name: "FORWARD policy on every node is one finding",
		edit: func(f *fixture) {
			f.replace("nodes/*/iptables-nft-save.txt", `(\*filter\n.*\n):FORWARD ACCEPT`, "$1:FORWARD DROP")
		},
		want: only("error forward-drop kube1,kube2,kube3 fixed"), status: report.Failed},
	{name: "what-if mends it", from: "forward-drop-one-node", check: CheckOptions{WhatIf: []string{"kube2: iptables-nft -P FORWARD ACCEPT"}}},
	{name: "what-if breaks it", check: CheckOptions{WhatIf: []string{"kube3: sysctl -w net.ipv4.ip_forward=0"}},
		want: only("error forwarding-off kube3 fixed"), status: report.Failed},
	{name: "ignored", from: "forward-drop-one-node", check: CheckOptions{Ignore: []string{"forward-drop:default/billing"}}, want: only("error forward-drop kube2 fixed")},
	{name: "ignored for another Service", from: "forward-drop-one-node", check: CheckOptions{Ignore: []string{"forward-drop:default/other"}},
		want: only("error forward-drop kube2 fixed"), status: report.Failed},
	{name: "INPUT policy against the tunnel", edit: func(f *fixture) { closeInput(f, "kube2") },
		want: only("error overlay-blocked kube2 fixed"), status: report.Failed, says: []string{"-s 10.156.0.0/24 -p udp --dport 8472"}},
	{name: "nft input policy against the tunnel", edit: func(f *fixture) {
		f.nft("*", "table inet filter {\nchain input {\ntype filter hook input priority filter; policy drop;\nct state established,related accept\niif \"lo\" accept\n}\n}")
	}, want: []string{"error overlay-blocked kube1,kube2,kube3 fixed", "warning rule-blocks kube1 fixed"}, status: report.Failed,
		says: []string{"This breaks the API Service for pods."}},
	{name: "OUTPUT drops the tunnel", edit: withRules("kube1", "filter", "-A OUTPUT -p udp -m udp --dport 8472 -j DROP"),
		want: only("error overlay-blocked kube1 fixed"), status: report.Failed},
	{name: "raw drops Calico's tunnel", from: "calico-real-healthy", edit: withRules("boreas", "raw", "-A PREROUTING -p udp -m udp --dport 4789 -j DROP"),
		want: only("error overlay-blocked boreas fixed"), status: report.Failed},
	{name: "raw drops the node port", edit: withRules("kube1", "raw", "-A PREROUTING -p tcp -m tcp --dport 31906 -j DROP"),
		want: only("error rule-blocks kube1 fixed"), status: report.Failed},
	{name: "mangle drops the range", edit: withRules("*", "mangle", "-A PREROUTING -i ens3 -p tcp -m tcp --dport 30000:32767 -j DROP"),
		want: only("error rule-blocks kube1,kube2,kube3 fixed"), status: report.Failed},
	{name: "mangle drops the replies", edit: withRules("kube3", "mangle", "-A POSTROUTING -p tcp -m tcp --sport 80 -j DROP"),
		want: only("error rule-blocks kube3 fixed"), status: report.Failed},
	{name: "OUTPUT rejects the pods", edit: withRules("kube1", "filter", "-A OUTPUT -d 10.42.0.0/16 -p tcp -j REJECT --reject-with tcp-reset"),
		want: only("error rule-blocks kube1 fixed"), status: report.Failed},
	{name: "OUTPUT policy", edit: func(f *fixture) {
		f.replace("nodes/kube1/iptables-nft-save.txt", `(\*filter\n.*\n.*\n):OUTPUT ACCEPT`, "$1:OUTPUT DROP")
	}, want: []string{"error overlay-blocked kube1 fixed", "error rule-blocks kube1 fixed"}, status: report.Failed},
	{name: "DOCKER-USER drops all", edit: withRules("kube2", "filter", "-A DOCKER-USER -i flannel.1 -j DROP"),
		want: only("error rule-blocks kube2 fixed"), status: report.Failed},
	{name: "nft rule ahead of NAT", edit: func(f *fixture) {
		f.nft("kube3", "table inet guard {\nchain pre {\ntype filter hook prerouting priority raw; policy accept;\ntcp dport 30000-32767 drop\n}\n}")
	}, want: only("error rule-blocks kube3 fixed"), status: report.Failed},
	{name: "nft ingress hook", edit: func(f *fixture) {
		f.nft("kube3", "table netdev edge {\nchain in {\ntype filter hook ingress device \"ens3\" priority 0; policy accept;\ntcp dport 31906 drop\n}\n}")
	}, want: only("error rule-blocks kube3 fixed"), status: report.Failed},
	{name: "INPUT drop of the node port is harmless", edit: withRules("*", "filter", "-A INPUT -p tcp -m tcp --dport 31906 -j DROP")},
	{name: "INPUT drop of the node port under IPVS", from: "ipvs-healthy", edit: withRules("k8s-w1", "filter", "-A INPUT -p tcp -m tcp --dport 31832 -j DROP"),
		want: only("error rule-blocks k8s-w1 fixed"), status: report.Failed},
	{name: "NOTRACK of the node port", edit: withRules("kube1", "raw", "-A PREROUTING -p tcp -m tcp --dport 31906 -j NOTRACK"),
		want: only("error rule-blocks kube1 fixed"), status: report.Failed},
	{name: "NOTRACK of the replies", edit: withRules("kube2", "raw", "-A PREROUTING -p tcp -m tcp --sport 80 -j CT --notrack"),
		want: only("error rule-blocks kube2 fixed"), status: report.Failed},
	{name: "NOTRACK in nft", edit: func(f *fixture) {
		f.nft("kube1", "table ip fast {\nchain pre {\ntype filter hook prerouting priority raw; policy accept;\ntcp dport 31906 notrack\n}\n}")
	}, want: only("error rule-blocks kube1 fixed"), status: report.Failed},
	{name: "accept ahead of kube-proxy's NAT", edit: withRules("kube1", "nat", "-A PREROUTING -i ens3 -p tcp -j ACCEPT"),
		want: only("error rule-blocks kube1 fixed"), status: report.Failed},
	{name: "REDIRECT takes the node port", edit: withRules("kube1", "nat", "-A PREROUTING -p tcp -m tcp --dport 31906 -j REDIRECT --to-ports 3128"),
		want: only("error traffic-diverted kube1 fixed"), status: report.Failed},
	{name: "nft port forward takes the node port", edit: func(f *fixture) {
		f.nft("kube1", "table ip mine {\nchain pre {\ntype nat hook prerouting priority -110; policy accept;\ntcp dport 31906 dnat to 10.156.0.99:80\n}\n}")
	}, want: only("error traffic-diverted kube1 fixed"), status: report.Failed},
	{name: "Docker publishes the node port", edit: withRules("kube2", "nat", "-A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER",
		"-A DOCKER ! -i docker0 -p tcp -m tcp --dport 31906 -j DNAT --to-destination 172.17.0.2:80"),
		want: only("error traffic-diverted kube2 fixed"), status: report.Failed, says: []string{"Docker"}},
	{name: "masquerading is skipped", from: "forward-drop-all-nodes.fixed", edit: func(f *fixture) {
		f.replace("nodes/cp-0/iptables-legacy-save.txt", `^-A POSTROUTING .*\n`, "")
	}, want: only("error reply-bypasses-nat cp-0 fixed"), status: report.Failed},
	{name: "firewalld over VXLAN", edit: withFirewalld("*"), want: only("error firewalld-blocks kube1,kube2,kube3 fixed"), status: report.Failed},
	{name: "firewalld over host-gw", from: "hairpin-off.fixed", edit: withFirewalld("nuc-2"), want: only("error firewalld-blocks nuc-2 fixed"), status: report.Failed},
	{name: "firewalld with Calico", from: "calico-real-healthy", edit: withFirewalld("*"), want: only("error firewalld-blocks atlas,boreas,castor fixed"), status: report.Failed},
	{name: "firewalld with a hostNetwork backend", from: "healthy-hostnetwork-forward-drop-1.34", edit: withFirewalld("elm"),
		want: only("error firewalld-blocks elm fixed"), status: report.Failed},
	{name: "firewalld with IPVS", from: "ipvs-forward-drop.fixed", edit: withFirewalld("*"), want: only("error firewalld-blocks ash,elm,oak fixed"), status: report.Failed},
	{name: "firewalld in both families", from: "dual-stack-healthy", edit: withFirewalld("pool-x7f2"), want: only("error firewalld-blocks pool-x7f2 fixed"), status: report.Failed},
	{name: "ufw denies routed traffic on host-gw", from: "hairpin-off.fixed", edit: withUFW("*"), want: only("error ufw-blocks nuc-1,nuc-2,nuc-3 fixed"), status: report.Failed},
	{name: "ufw with IPVS", from: "ipvs-forward-drop.fixed", edit: withUFW("elm"), want: only("error ufw-blocks elm fixed"), status: report.Failed},
	{name: "ufw with a hostNetwork backend", from: "healthy-hostnetwork-forward-drop-1.34", edit: withUFW("*"), want: only("error ufw-blocks ash,elm,oak fixed"), status: report.Failed},
	{name: "INPUT policy with a hostNetwork backend", from: "healthy-hostnetwork-forward-drop-1.34", edit: func(f *fixture) { closeInput(f, "elm") },
		want: only("error rule-blocks elm fixed"), status: report.Failed},
	{name: "three faults, one behind the other", from: "forward-drop-one-node", edit: func(f *fixture) {
		closeInput(f, "kube2")
		f.replace("nodes/kube1/sysctl.txt", `(ip_forward|ipv4.*forwarding) = 1`, "$1 = 0")
	}, want: []string{"error forwarding-off kube1 fixed", "error overlay-blocked kube2 fixed", "error forward-drop kube2 fixed"}, status: report.Failed},
	{name: "a FORWARD drop beside a NetworkPolicy", from: "calico-real-network-policy", edit: func(f *fixture) {
		f.nft("app01", "table inet filter {\nchain forward {\ntype filter hook forward priority filter; policy drop;\n}\n}")
	}, want: []string{"error forward-drop app01 fixed", "error network-policy-blocks app01,app02"}, status: report.Failed},
})

var networkFaults = listed([]scenario{
	{name: "FDB names a node's old address", edit: func(f *fixture) { f.replace("nodes/kube1/bridge-fdb.json", `10\.156\.0\.41`, "10.156.0.77") },
		want: only("error overlay-misaddressed kube1 fixed"), status: report.Failed},
	{name: "FDB lacks a node", edit: func(f *fixture) { f.replace("nodes/kube1/bridge-fdb.json", `\{[^{]*10\.156\.0\.41[^}]*\},`, "") },
		want: only("error overlay-misaddressed kube1 fixed"), status: report.Failed},
	{name: "peers know a tunnel's old MAC", edit: func(f *fixture) { f.replace("nodes/kube2/ip-addr.json", "fe:08:88:ee:88:80", "fe:08:88:ee:88:81") },
		want: only("error overlay-misaddressed kube2 fixed"), status: report.Failed},
	{name: "one node missed a new MAC", edit: func(f *fixture) { f.replace("nodes/kube1", "fe:08:88:ee:88:80", "fe:08:88:ee:88:81") },
		want: only("error overlay-misaddressed kube1 fixed"), status: report.Failed},
	{name: "one tunnel has another port", edit: func(f *fixture) { f.replace("nodes/kube2/ip-addr.json", `"port":8472`, `"port":4789`) },
		want: only("error overlay-misaddressed kube2"), status: report.Failed},
	{name: "the tunnel is down", edit: func(f *fixture) {
		f.replace("nodes/kube2/ip-addr.json", `("flannel.1","flags":\["BROADCAST","MULTICAST"),"UP","LOWER_UP"(.*?"operstate":)"UNKNOWN"`, `$1$2"DOWN"`)
		f.replace("nodes/kube2/ip-route.json", `\{[^{]*"flannel.1","flags":\["onlink"\]\},`, "")
	}, want: only("error route-missing kube2"), status: report.Failed},
	{name: "no route through the tunnel", edit: func(f *fixture) { f.replace("nodes/kube1/ip-route.json", `\{"dst":"10.42.1.0/24"[^}]*\},`, "") },
		want: only("error route-missing kube1 fixed"), status: report.Failed},
	{name: "a blackhole route", edit: func(f *fixture) {
		f.replace("nodes/kube1/ip-route.json", `\{"dst":"10.42.1.0/24"[^}]*\}`, `{"type":"blackhole","dst":"10.42.1.0/24","flags":[]}`)
	}, want: only("error route-missing kube1 fixed"), status: report.Failed},
	{name: "pods outside podCIDR", edit: func(f *fixture) {
		f.replace("*", `10\.42\.1\.([12]|255)\b`, "10.88.0.$1")
		f.replace("nodes/kube2/ip-route.json", `10.42.1.0/24`, "10.88.0.0/24")
	}, want: only("error pod-cidr-mismatch kube2"), status: report.Failed},
	{name: "strict rp_filter with a second default route", edit: func(f *fixture) {
		f.replace("nodes/kube2/sysctl.txt", `rp_filter = 2`, "rp_filter = 1")
		f.replace("nodes/kube2/ip-route.json", `"gateway":"10.156.0.1","dev":"ens3"`, `"gateway":"172.17.0.254","dev":"docker0"`)
	}, trace: TraceOptions{To: "kube2:31906", From: "external:203.0.113.9"}, want: only("error reverse-path-drop kube2 fixed"), status: report.Failed},
	{name: "no route to two nodes", edit: func(f *fixture) { f.replace("nodes/kube1/ip-route.json", `\{"dst":"10.42.[12].0/24"[^}]*\},`, "") },
		want: only("error route-missing kube1 fixed"), status: report.Failed, says: []string{"the pods of kube2 and kube3"}},
	{name: "no hairpin", from: "hairpin-off", want: only("error hairpin-off nuc-2 fixed"), status: report.Failed},
	{name: "br_netfilter is not loaded", from: "bridge-nf-call-off.fixed", edit: func(f *fixture) { f.replace("nodes/nuc-2/sysctl.txt", `^net.bridge.*\n`, "") },
		want: only("error bridge-netfilter-off nuc-2 fixed"), status: report.Failed, says: []string{"modprobe br_netfilter"}},
	{name: "IPv6 forwarding is off", from: "dual-stack-healthy", edit: func(f *fixture) { f.replace("nodes/cp-0/sysctl.txt", `(ipv6.*forwarding) = 1`, "$1 = 0") },
		want: only("error forwarding-off cp-0 fixed"), status: report.Failed},
	{name: "the tunnel's MTU", edit: func(f *fixture) { f.replace("nodes/kube3/ip-addr.json", `"mtu":1450`, `"mtu":1500`) }, want: only("warning mtu-mismatch kube3 fixed")},
	{name: "conntrack is full", edit: func(f *fixture) {
		f.append("nodes/kube1/sysctl.txt", "net.netfilter.nf_conntrack_count = 131072\nnet.netfilter.nf_conntrack_max = 131072")
		f.append("nodes/kube2/sysctl.txt", "net.netfilter.nf_conntrack_count = 900\nnet.netfilter.nf_conntrack_max = 131072")
	}, want: only("error conntrack-full kube1 fixed"), status: report.Failed},
	{name: "conntrack holds a UDP client", from: "healthy-udp", edit: func(f *fixture) {
		f.write("nodes/app01/conntrack.txt", "udp      17 29 src=192.168.1.9 dst=192.168.1.26 sport=4000 dport=31613 [UNREPLIED] src=10.99.0.9 dst=192.168.1.26 sport=8125 dport=4000 mark=0 use=1\n")
	}, want: only("warning conntrack-stale app01 fixed")},
	{name: "checksum offload alone is no fault", edit: checksumOffload},
	{name: "checksum offload with a masqueraded tunnel", edit: func(f *fixture) {
		checksumOffload(f)
		f.replace("nodes/kube1/iptables-nft-save.txt", `^-A KUBE-POSTROUTING -j MARK.*\n`, "")
		f.replace("nodes/kube1/ip-addr.json", `"udp_csum":true`, `"udp_csum":false`)
	}, want: only("warning vxlan-checksum kube1 fixed")},
	{name: "a new kernel spoils a tunnel's checksum too", edit: masqueradedTunnelOnNewKernel, want: only("warning vxlan-checksum kube1 fixed")},
	{name: "but not that of a tunnel which has none", edit: func(f *fixture) {
		masqueradedTunnelOnNewKernel(f)
		f.replace("nodes/kube1/ip-addr.json", `"udp_csum":true`, `"udp_csum":false`)
	}},
	{name: "masquerading to an address that nobody has", edit: withRules("kube1", "nat", "-A POSTROUTING -o flannel.1 -j SNAT --to-source 10.156.0.99"),
		want: only("error unexplained kube2,kube3"), status: report.Failed},
})

func masqueradedTunnelOnNewKernel(f *fixture) {
	checksumOffload(f)
	f.patch("Node/*", `status: {nodeInfo: {kernelVersion: 6.8.0-45-generic}}`)
	f.replace("nodes/kube1/iptables-nft-save.txt", `^-A KUBE-POSTROUTING -j MARK.*\n`, "")
}

func checksumOffload(f *fixture) {
	f.patch("Node/*", `status: {nodeInfo: {kernelVersion: 4.18.0-80.el8.x86_64}}`)
	f.write("nodes/kube1/ethtool-k.txt", "Features for flannel.1:\nrx-checksumming: on\ntx-checksumming: on\n\ttx-checksum-ip-generic: on\n")
}
