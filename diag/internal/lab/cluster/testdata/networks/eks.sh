# A pod network like that of EKS: pods have addresses of the nodes' subnet, which belong to a second
# network card, and routing rules send their packets out by it. flannel.sh says when each function runs.
cluster_cidr= provider=aws:///lab-1a agent=aws-node

# The gateway passes on what pods send to it, as the cloud's router does.
plug_in() {
	ip link add "$1-eth1" up master switch type veth peer name eth1 netns "$2"
	sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.switch.send_redirects=0
}

set_up_node() {
	until ip link set eth1 up 2>/dev/null; do sleep 0.1; done
	sysctl -qw net.ipv4.conf.all.rp_filter=1 net.ipv4.conf.eth0.rp_filter=2 net.ipv4.conf.all.arp_ignore=1 net.ipv4.neigh.eth1.proxy_delay=0
	ip addr add "192.168.77.2$1/24" dev eth1 noprefixroute
	ip route add 192.168.77.1 dev eth1 table 2
	ip route add default via 192.168.77.1 dev eth1 table 2
	ip rule add priority 32765 from "192.168.77.2$1" table 2

	# A connection that came to the first card, as to a node port, is answered by it.
	ip rule add priority 1024 fwmark 0x80/0x80 table main
	iptables-nft-restore --noflush <<END
*mangle
-A PREROUTING -i eth0 -m comment --comment "AWS, primary ENI" -m addrtype --dst-type LOCAL --limit-iface-in -j CONNMARK --set-mark 0x80/0x80
-A PREROUTING -i eni+ -m comment --comment "AWS, primary ENI" -j CONNMARK --restore-mark --mask 0x80
COMMIT
*nat
:AWS-SNAT-CHAIN-0 -
-A POSTROUTING -m comment --comment "AWS SNAT CHAIN" -j AWS-SNAT-CHAIN-0
-A AWS-SNAT-CHAIN-0 -d 192.168.0.0/16 -m comment --comment "AWS SNAT CHAIN" -j RETURN
-A AWS-SNAT-CHAIN-0 -m comment --comment "AWS, SNAT" -m addrtype ! --dst-type LOCAL -j SNAT --to-source 192.168.77.1$1
COMMIT
END
	install "${LAB_NETWORK%/*}/eni" /run/cni-plugins
	echo "1${1}0" >/run/last-pod-address
	echo '{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "eni"}]}' >/etc/cni/net.d/10-lab.conflist
}
