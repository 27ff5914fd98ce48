# Starts the nodes' switch and the control plane, at 192.168.77.1. That is also
# the nodes' gateway, and has no route onwards.
ip link set lo up
ip link add switch type bridge
ip addr add 192.168.77.1/24 dev switch
ip link set switch up

. "$REPOSITORY/diag/internal/lab/cluster/testdata/api-server.sh"
(
	until kubectl get --raw /readyz; do sleep 0.5; done
	exec kube-controller-manager --kubeconfig admin.kubeconfig --leader-elect=false --secure-port 0 --controllers endpointslice
) >controllers.log 2>&1 &

ssh-keygen -q -t ed25519 -N '' -f ssh-user
ssh-keygen -q -t ed25519 -N '' -f ssh-host
echo "* $(cat ssh-host.pub)" >known_hosts
cat >ssh_config <<END
Host node-1
	HostName 192.168.77.11
Host node-2
	HostName 192.168.77.12
Host node-3
	HostName 192.168.77.13
Host *
	User ops
	IdentityFile $PWD/ssh-user
	IdentityAgent none
	UserKnownHostsFile $PWD/known_hosts
END
