# Starts the nodes' switch and the control plane, at 192.168.77.1. That is also
# the nodes' gateway, and has no route onwards.
ip link set lo up
ip link add switch type bridge
ip addr add 192.168.77.1/24 dev switch
ip link set switch up

openssl ecparam -name prime256v1 -genkey -noout -out key.pem
openssl req -x509 -key key.pem -subj /CN=lab -addext subjectAltName=IP:192.168.77.1 -days 2 -out cert.pem
while read -r user groups; do
	token=$(openssl rand -hex 16)
	echo "$token,$user,$user,\"$groups\"" >>tokens.csv
	cat >"$user.kubeconfig" <<-END
		{"apiVersion": "v1", "kind": "Config", "current-context": "lab",
		 "clusters": [{"name": "lab", "cluster": {"server": "https://192.168.77.1:6443", "certificate-authority": "cert.pem"}}],
		 "users": [{"name": "lab", "user": {"token": "$token"}}],
		 "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}]}
	END
done <<END
admin system:masters
reader nodeport-read
exec nodeport-read,nodeport-exec
pod nodeport-read,nodeport-pod
tenant tenants
END

etcd --data-dir etcd --unsafe-no-fsync >etcd.log 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address 192.168.77.1 --cert-dir . \
	--tls-cert-file cert.pem --tls-private-key-file key.pem --token-auth-file tokens.csv --authorization-mode RBAC \
	--service-account-key-file key.pem --service-account-signing-key-file key.pem --service-account-issuer lab \
	--service-cluster-ip-range 10.96.0.0/16 --allow-privileged --kubelet-preferred-address-types InternalIP \
	--disable-admission-plugins ServiceAccount,TaintNodesByCondition >apiserver.log 2>&1 &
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
