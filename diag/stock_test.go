package diag

import (
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestStockClusters(t *testing.T) { runScenarios(t, stockClusters) }

const denyAll = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: default}, spec: {podSelector: {}}}`

func withQueue(f *fixture) {
	f.nft("*", "table inet kindnet-network-policies {\nchain postrouting {\ntype filter hook postrouting priority srcnat - 5; policy accept;\n"+
		"ct state established,related accept\nip daddr 10.42.0.0/16 queue flags bypass to 101\n}\n}")
}

// withSvclb gives default/billing k3s's load balancer, on kube1.
func withSvclb(f *fixture) {
	f.add(`{apiVersion: v1, kind: Pod, status: {phase: Running, podIP: 10.42.0.50}, spec: {nodeName: kube1, containers: [{name: lb, ports: [{containerPort: 80, hostPort: 80}]}]},
		metadata: {name: svclb-billing-x, namespace: kube-system, labels: {svccontroller.k3s.cattle.io/svcname: billing, svccontroller.k3s.cattle.io/svcnamespace: default}}}`)
	f.write("pods/kube-system/svclb-billing-x/ss.txt", "")
	withLoadBalancer(f, "10.156.0.40")
	f.rules("kube1", "nat", ":CNI-HOSTPORT-DNAT - [0:0]", "-A PREROUTING -m addrtype --dst-type LOCAL -j CNI-HOSTPORT-DNAT",
		"-A CNI-HOSTPORT-DNAT -p tcp -m tcp --dport 80 -j DNAT --to-destination 10.42.0.50:80")
}

// withTunnel turns flannel's VXLAN into another kind of tunnel.
func withTunnel(f *fixture, name, kind string) {
	f.replace("nodes/*/ip-addr.json", `"info_kind":"vxlan","info_data":\{.*?"udp_zero_csum6_rx":false\}`, `"info_kind":"`+kind+`"`)
	f.replace("nodes", `flannel[./]1`, name)
	f.replace("nodes/*/ip-route.json", `"gateway":"10\.42\.(\d)\.0"`, `"gateway":"10.156.0.4$1"`)
}

func onlyLocalEndpoints(f *fixture) {
	f.replace("nodes/kube2/iptables-nft-save.txt", `^(-A KUBE-SVC.*billing -> .*) -m statistic.* (-j .*)\n.*billing -> .*`, "$1 $2")
}

func notReady(f *fixture, node string) {
	f.patch("Node/"+node, `status: {conditions: [{type: Ready, status: Unknown}]}`)
	f.remove("nodes/" + node)
}

var stockClusters = listed([]scenario{
	{name: "k3s's svclb", edit: withSvclb},
	{name: "k3s's svclb, traced", edit: withSvclb, trace: TraceOptions{To: "10.156.0.40:80"}},
	{name: "kind's queue rule", edit: withQueue},
	{name: "kind's queue rule with a policy", edit: func(f *fixture) { withQueue(f); f.add(denyAll) },
		want: only("error network-policy-blocks kube2,kube3"), status: report.Failed},
	{name: "a policy that nothing enforces", edit: func(f *fixture) { f.add(denyAll) }},
	{name: "kind's ptp routes", edit: func(f *fixture) {
		f.remove("nodes/kube2/bridge-*")
		f.replace("nodes/kube2/ip-addr.json", `"info_kind":"bridge"`, `"info_kind":"veth"`)
		f.replace("nodes/kube2/ip-addr.json", `"10.42.1.1","prefixlen":24`, `"10.42.1.1","prefixlen":32`)
		f.replace("nodes/kube2/ip-route.json", `10.42.1.0/24`, "10.42.1.2")
		f.replace("nodes/kube2", `cni0`, "veth0a1b2c3d")
	}},
	{name: "a load balancer with only a name", trace: TraceOptions{To: "http://lb.example.org"}, says: []string{"kube1:31906"}, edit: func(f *fixture) {
		f.patch("Service/billing", `{spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: lb.example.org}]}}}`)
	}},
	{name: "a load balancer that proxies", edit: func(f *fixture) {
		f.patch("Service/billing", `{spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{ip: 203.0.113.7, ipMode: Proxy}]}}}`)
	}},
	{name: "a load balancer straight to pods", from: "vpc-cni-healthy", trace: TraceOptions{To: "lb.example.org:80"}, edit: func(f *fixture) {
		f.replace("cluster.json", `"nodePort":30051,"port":\d+`, `"port":80`)
		f.patch("Service/tiles", `{spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false}, status: {loadBalancer: {ingress: [{hostname: lb.example.org}]}}}`)
	}},
	{name: "a cloud's routes carry pod traffic", from: "hairpin-off.fixed", edit: func(f *fixture) {
		f.patch("Node/*", `spec: {providerID: "gce://project/zone/node"}`)
		f.replace("nodes/*/ip-route.json", `\{"dst":"[^"]*/24","gateway"[^}]*\},`, "")
		for _, name := range f.glob("*") {
			f.write(name, strings.NewReplacer("flannel", "kubenet", "FLANNEL", "KUBENET").Replace(f.read(name)))
		}
	}},
	{name: "NodeLocal DNS", check: CheckOptions{Services: []string{"kube-system/kube-dns", "billing"}}, edit: func(f *fixture) {
		f.replace("nodes/*/ip-addr.json", `^\[`, `[{"ifindex":90,"ifname":"nodelocaldns","flags":["NOARP"],"operstate":"DOWN","linkinfo":{"info_kind":"dummy"},`+
			`"addr_info":[{"family":"inet","local":"10.254.0.10","prefixlen":32,"scope":"global"}]},`)
		f.replace("nodes/*/ip-route.json", `^\[`, `[{"type":"local","dst":"10.254.0.10","dev":"nodelocaldns","table":"local","scope":"host","prefsrc":"10.254.0.10"},`)
		for _, protocol := range []string{"tcp", "udp"} {
			f.append("nodes/*/ss.txt", protocol+` LISTEN 0 0 10.254.0.10:53 0.0.0.0:* users:(("node-cache",pid=9,fd=3))`)
			f.rules("*", "raw", "-A PREROUTING -d 10.254.0.10/32 -p "+protocol+" --dport 53 -j NOTRACK", "-A OUTPUT -d 10.254.0.10/32 -p "+protocol+" --dport 53 -j NOTRACK",
				"-A OUTPUT -s 10.254.0.10/32 -p "+protocol+" --sport 53 -j NOTRACK")
		}
	}},
	{name: "Tailscale", edit: func(f *fixture) {
		f.rules("*", "filter", ":ts-input - [0:0]", ":ts-forward - [0:0]", "-A INPUT -j ts-input", "-A FORWARD -j ts-forward",
			"-A ts-forward -i tailscale0 -j MARK --set-xmark 0x40000/0xff0000", "-A ts-forward -m mark --mark 0x40000/0xff0000 -j ACCEPT",
			"-A ts-forward -s 100.64.0.0/10 -o tailscale0 -j DROP", "-A ts-input -s 100.64.0.0/10 ! -i tailscale0 -j DROP")
		f.replace("nodes/*/ip-rule.json", `\{"priority":32766`, `{"priority":5210,"src":"all","fwmark":"0x80000","fwmask":"0xff0000","table":"main"},`+
			`{"priority":5250,"src":"all","fwmark":"0x80000","fwmask":"0xff0000","action":"unreachable"},{"priority":5270,"src":"all","table":"52"},$0`)
	}},
	{name: "fail2ban", edit: withRules("*", "filter", ":f2b-sshd - [0:0]", "-A INPUT -p tcp -m multiport --dports 22 -j f2b-sshd",
		"-A f2b-sshd -s 203.0.113.66/32 -j REJECT --reject-with icmp-port-unreachable", "-A f2b-sshd -j RETURN")},
	{name: "IP-in-IP", edit: func(f *fixture) { withTunnel(f, "tunl0", "ipip") }, trace: TraceOptions{To: "kube1:31906"}, says: []string{"IP-in-IP"}},
	{name: "IP-in-IP against an INPUT policy", edit: func(f *fixture) { withTunnel(f, "tunl0", "ipip"); closeInput(f, "kube3") },
		want: only("error overlay-blocked kube3 fixed"), status: report.Failed},
	{name: "IP-in-IP against firewalld", edit: func(f *fixture) { withTunnel(f, "tunl0", "ipip"); withFirewalld("kube3")(f) },
		want: only("error firewalld-blocks kube3 fixed"), status: report.Failed},
	{name: "IP-in-IP against ufw", edit: func(f *fixture) { withTunnel(f, "tunl0", "ipip"); withUFW("kube3")(f) },
		want: only("error ufw-blocks kube3 fixed"), status: report.Failed},
	{name: "WireGuard", edit: func(f *fixture) { withTunnel(f, "flannel-wg", "wireguard") },
		want: only(blindEveryone), status: report.Undecided, says: []string{"(wireguard) is not modelled"}},
	{name: "terminating endpoints", edit: func(f *fixture) {
		f.replace("cluster.json", `"ready":true,"serving":true,"terminating":false`, `"ready":false,"serving":true,"terminating":true`)
	}},
	{name: "topology hints", edit: onlyLocalEndpoints},
	{name: "internalTrafficPolicy Local", edit: func(f *fixture) {
		f.patch("Service/billing", `spec: {internalTrafficPolicy: Local}`)
		f.replace("nodes/kube1/iptables-nft-save.txt", `^-A KUBE-SERVICES .*billing cluster IP.*\n`, "")
		f.rules("kube1", "filter", `-A KUBE-SERVICES -d 10.254.160.127/32 -p tcp -m comment --comment "default/billing has no local endpoints" -j DROP`)
		f.rules("kube[23]", "nat", "-A KUBE-SERVICES -d 10.254.160.127/32 -m addrtype --src-type LOCAL -j KUBE-MARK-MASQ")
		f.rules("kube2", "nat", "-A KUBE-SERVICES -d 10.254.160.127/32 -j KUBE-SEP-NBDKBSA4K7A43N6E")
		f.rules("kube3", "nat", "-A KUBE-SERVICES -d 10.254.160.127/32 -j KUBE-SEP-36HSXIKPOC2AJCJE")
	}, want: only("info local-policy kube1"), says: []string{"internalTrafficPolicy"}},
	{name: "a node that is not ready", edit: func(f *fixture) { notReady(f, "kube1") }},
	{name: "a node that is not ready, and still gets traffic", edit: func(f *fixture) { notReady(f, "kube3") },
		want: only("warning incomplete-input kube3"), status: report.Undecided},
	{name: "IPv6 only", from: "dual-stack-healthy", edit: func(f *fixture) {
		f.replace("cluster.json", `"clusterIP":"[\d.]+","clusterIPs":\["[\d.]+",("[^"]+")\]`, `"clusterIP":$1,"clusterIPs":[$1]`)
		f.replace("cluster.json", `\{"address":"[\d.]+","type":"InternalIP"\},`, "")
	}},
	{name: "Cilium", edit: func(f *fixture) {
		f.replace("nodes/*/ip-addr.json", `^\[`, `[{"ifindex":90,"ifname":"cilium_host","flags":["UP"],"addr_info":[]},`)
		f.replace("nodes/*/iptables-nft-save.txt", `^.*KUBE-.*\n`, "")
	}, want: only("warning other-dataplane kube1,kube2,kube3"), status: report.Undecided, says: []string{"cilium-dbg service list"}},
	{name: "Antrea, from the API alone", edit: func(f *fixture) { f.apiOnly(); f.replace("cluster.json", "kube-flannel-ds", "antrea-agent") },
		want: only("warning other-dataplane kube1,kube2,kube3"), status: report.Undecided, says: []string{"antctl"}},
	{name: "a Windows node", edit: func(f *fixture) {
		f.patch("Node/kube1", `metadata: {labels: {kubernetes.io/os: windows}}`)
		f.remove("nodes/kube1")
	}, want: only("warning other-dataplane kube1"), status: report.Undecided},
})
