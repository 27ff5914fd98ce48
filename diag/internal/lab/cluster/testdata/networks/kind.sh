# A pod network like kind's: a point-to-point link for each pod, and plain routes between the nodes.
# flannel.sh says when each function runs.
cluster_cidr=10.244.0.0/16 provider=kind://docker/lab agent=kindnet

plug_in() { :; }

set_up_node() {
	for peer in 1 2 3; do
		[ "$peer" = "$1" ] || ip route add "10.244.$peer.0/24" via "192.168.77.1$peer"
	done
	iptables-nft -t nat -N KIND-MASQ-AGENT
	iptables-nft -t nat -A KIND-MASQ-AGENT -d $cluster_cidr -j RETURN
	iptables-nft -t nat -A KIND-MASQ-AGENT -j MASQUERADE
	iptables-nft -t nat -A POSTROUTING -m addrtype ! --dst-type LOCAL -j KIND-MASQ-AGENT
	cat >/etc/cni/net.d/10-lab.conflist <<END
{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "ptp",
 "ipam": {"type": "host-local", "subnet": "10.244.$1.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
}
