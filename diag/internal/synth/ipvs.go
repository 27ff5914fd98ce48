package synth

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// This file has what kube-proxy keeps in IPVS mode, without Local policies.

// ipvsRules writes the few iptables rules, which are the same for any number of Services.
func ipvsRules(nat *saveWriter) {
	for _, name := range []string{"KUBE-SERVICES", "KUBE-NODE-PORT", "KUBE-MARK-MASQ", "KUBE-POSTROUTING"} {
		nat.chain(name)
	}
	for _, rule := range []string{
		"PREROUTING -j KUBE-SERVICES", "OUTPUT -j KUBE-SERVICES", "POSTROUTING -j KUBE-POSTROUTING",
		"KUBE-MARK-MASQ -j MARK --set-xmark 0x4000/0x4000",
		"KUBE-NODE-PORT -p tcp -m set --match-set KUBE-NODE-PORT-TCP dst -j KUBE-MARK-MASQ",
		"KUBE-POSTROUTING -m set --match-set KUBE-LOOP-BACK dst,dst,src -j MASQUERADE",
		"KUBE-POSTROUTING -m mark ! --mark 0x4000/0x4000 -j RETURN",
		"KUBE-POSTROUTING -j MARK --set-xmark 0x4000/0x0",
		"KUBE-POSTROUTING -j MASQUERADE --random-fully",
		"KUBE-SERVICES ! -s " + podNetwork + " -m set --match-set KUBE-CLUSTER-IP dst,dst -j KUBE-MARK-MASQ",
		"KUBE-SERVICES -m addrtype --dst-type LOCAL -j KUBE-NODE-PORT",
		"KUBE-SERVICES -m set --match-set KUBE-CLUSTER-IP dst,dst -j ACCEPT",
	} {
		nat.rule("%s", rule)
	}
}

// ipvsState returns the output of ipvsadm-save and ipset save, and the link that holds the cluster IPs.
// Each node lists the Services in an order of its own.
func ipvsState(node int, services []service) (table, sets, link string) {
	var servers, clusterIPs, nodePorts, hairpins, addresses strings.Builder
	for _, i := range rand.New(rand.NewPCG(uint64(node), 0)).Perm(len(services)) {
		s := services[i]
		frontends := []string{fmt.Sprint(s.ip, ":80")}
		fmt.Fprintf(&clusterIPs, "add KUBE-CLUSTER-IP %s,tcp:80\n", s.ip)
		fmt.Fprintf(&addresses, "    inet %s/32 scope global kube-ipvs0\n", s.ip)
		if s.nodePort != 0 {
			frontends = append(frontends, fmt.Sprint(nodeAddr(node), ":", s.nodePort))
			fmt.Fprintf(&nodePorts, "add KUBE-NODE-PORT-TCP %d\n", s.nodePort)
		}
		for _, frontend := range frontends {
			fmt.Fprintf(&servers, "-A -t %s -s rr\n", frontend)
			for _, p := range s.pods {
				fmt.Fprintf(&servers, "-a -t %s -r %s:8080 -m -w 1\n", frontend, p.ip)
			}
		}
		for _, p := range s.podsOn(node) {
			fmt.Fprintf(&hairpins, "add KUBE-LOOP-BACK %s,tcp:8080,%[1]s\n", p.ip)
		}
	}
	sets = "create KUBE-CLUSTER-IP hash:ip,port family inet hashsize 1024 maxelem 65536\n" + clusterIPs.String() +
		"create KUBE-LOOP-BACK hash:ip,port,ip family inet hashsize 1024 maxelem 65536\n" + hairpins.String() +
		"create KUBE-NODE-PORT-TCP bitmap:port range 0-65535\n" + nodePorts.String()
	return servers.String(), sets, "9999: kube-ipvs0: <BROADCAST,NOARP> mtu 1500 state DOWN\n" + addresses.String()
}
