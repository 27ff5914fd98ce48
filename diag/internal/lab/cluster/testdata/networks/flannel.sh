# A pod network like flannel's: a bridge on each node, and VXLAN between them.
cluster_cidr=10.244.0.0/16 provider= agent=

# plug_in NAME PID runs beside the control plane, once a node has its first network card.
plug_in() { :; }

# set_up_node NUMBER runs on the node, before its kubelet.
set_up_node() {
	ip link add flannel.1 address "02:00:00:00:00:0$1" type vxlan id 1 dstport 8472 local "192.168.77.1$1" dev eth0 nolearning
	ip addr add "10.244.$1.0/32" dev flannel.1
	ip link set flannel.1 up
	for peer in 1 2 3; do
		[ "$peer" != "$1" ] || continue
		ip route add "10.244.$peer.0/24" via "10.244.$peer.0" dev flannel.1 onlink
		ip neigh add "10.244.$peer.0" lladdr "02:00:00:00:00:0$peer" dev flannel.1
		bridge fdb add "02:00:00:00:00:0$peer" dev flannel.1 dst "192.168.77.1$peer"
	done
	cat >/etc/cni/net.d/10-lab.conflist <<END
{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
 "hairpinMode": true, "mtu": 1450, "ipam": {"type": "host-local", "subnet": "10.244.$1.0/24"}}]}
END
}
