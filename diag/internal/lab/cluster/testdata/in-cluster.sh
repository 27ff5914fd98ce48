# Runs a check in a pod that has no kubeconfig, only a service account with the roles for exec. The lab
# has no admission plugin to mount the token, and no route from the pod network to the API server.
cat >in-cluster.yaml <<END
apiVersion: v1
kind: ServiceAccount
metadata: {name: in-cluster, namespace: acme}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: in-cluster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-nodeport-read}
subjects: [{kind: ServiceAccount, name: in-cluster, namespace: acme}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: in-cluster, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubectl-nodeport-exec}
subjects: [{kind: ServiceAccount, name: in-cluster, namespace: acme}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: in-cluster, namespace: acme}
binaryData: {ca.crt: $(base64 -w 0 cert.pem)}
---
apiVersion: v1
kind: Pod
metadata: {name: in-cluster, namespace: acme}
spec:
  nodeName: node-1
  hostNetwork: true
  serviceAccountName: in-cluster
  restartPolicy: Never
  containers:
    - name: check
      image: lab.test/proxy:1
      command: [/program/kubectl-nodeport, check, --via=exec]
      volumeMounts:
        - {name: program, mountPath: /program, readOnly: true}
        - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: program, hostPath: {path: "$PWD/bin"}}
    - {name: account, projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: in-cluster}}]}}
    - {name: tmp, emptyDir: {}}
END
kubectl apply -f in-cluster.yaml
