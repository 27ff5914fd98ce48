# With read.yaml, enough for --via exec. kube-proxy's pod is privileged, so this
# amounts to root on every node. Repeat it for your network plugin's namespace,
# if that is another: its pods often have tools that kube-proxy's lacks.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-nodeport-exec
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create] # get is for WebSocket
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubectl-nodeport-exec
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubectl-nodeport-exec}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: nodeport-exec}
