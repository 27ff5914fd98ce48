# Starts etcd and the API server at 192.168.77.1, and writes a kubeconfig for each
# user. Arguments are further flags of the API server.
openssl ecparam -name prime256v1 -genkey -noout -out key.pem
openssl req -x509 -key key.pem -subj /CN=lab -addext subjectAltName=IP:192.168.77.1,IP:10.96.0.1 -days 2 -out cert.pem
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
	--disable-admission-plugins ServiceAccount,TaintNodesByCondition "$@" >apiserver.log 2>&1 &
