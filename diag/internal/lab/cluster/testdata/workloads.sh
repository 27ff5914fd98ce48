# Runs kube-proxy in a different way on each node, and a Service with two backends.
. "$LAB_NETWORK"
proxy() {
	cat <<END
---
apiVersion: v1
kind: Pod
metadata: {name: kube-proxy-$1, namespace: kube-system}
spec:
  nodeName: node-$1
  hostNetwork: true
  containers:
    - name: kube-proxy
      image: lab.test/$2:1
      command: [/lab/bin/kube-proxy, --kubeconfig=/work/admin.kubeconfig, --proxy-mode=$3, ${cluster_cidr:+--cluster-cidr=$cluster_cidr,}
        --conntrack-max-per-core=0, --oom-score-adj=1000, --iptables-sync-period=1h]
      env: [{name: PATH, value: "/$4:/bin"}]
      securityContext: {privileged: true}
      volumeMounts: [{name: lab, mountPath: /lab, readOnly: true}, {name: work, mountPath: /work, readOnly: true}]
  volumes: [{name: lab, hostPath: {path: "${LAB_BIN%/*}"}}, {name: work, hostPath: {path: "$PWD"}}]
END
}
# The network plugin's pod only gives it its name: set_up_node has done its work.
agent() {
	[ -z "$agent" ] || cat <<END
---
apiVersion: v1
kind: Pod
metadata: {name: $agent-$1, namespace: kube-system}
spec: {nodeName: node-$1, hostNetwork: true, containers: [{name: $agent, image: "lab.test/shell-less:1"}]}
END
}
web() {
	cat <<END
---
apiVersion: v1
kind: Pod
metadata: {name: storefront-$1, namespace: acme, labels: {app: storefront}, annotations: {note: planted-secret}}
spec:
  nodeName: node-$1
  containers:
    - name: httpd
      image: lab.test/busybox:1
      command: [httpd, -f, -p, "8080", -r, planted-secret]
      ports: [{containerPort: 8080}]
      env: [{name: PASSWORD, value: planted-secret}]
END
}
{
	cat <<END
apiVersion: v1
kind: Namespace
metadata: {name: acme}
---
apiVersion: v1
kind: Namespace
metadata: {name: guarded, labels: {pod-security.kubernetes.io/enforce: baseline}}
---
apiVersion: v1
kind: Secret
metadata: {name: password, namespace: acme}
stringData: {password: planted-secret}
---
apiVersion: v1
kind: Service
metadata: {name: storefront, namespace: acme, annotations: {note: planted-secret}}
spec:
  type: NodePort
  selector: {app: storefront}
  externalIPs: [203.0.113.80]
  ports: [{port: 80, targetPort: 8080, nodePort: 30080}]
END
	proxy 1 proxy iptables nft
	proxy 2 proxy iptables legacy
	proxy 3 shell-less nftables nft
	for n in 1 2 3; do agent $n; done
	web 1
	web 2
} | kubectl apply -f - -f "$REPOSITORY/docs/rbac"
kubectl create rolebinding tenants -n acme --clusterrole kubectl-nodeport-read --group tenants
for n in 1 2 3; do
	[ -z "$cluster_cidr" ] || kubectl patch node "node-$n" -p "{\"spec\": {\"podCIDR\": \"10.244.$n.0/24\"}}"
done
