# With read.yaml, enough for --via pod --pod-namespace kubectl-nodeport. The pods
# are privileged, so this amounts to root on every node.
apiVersion: v1
kind: Namespace
metadata:
  name: kubectl-nodeport
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-nodeport-pod
  namespace: kubectl-nodeport
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create] # get is for WebSocket
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubectl-nodeport-pod
  namespace: kubectl-nodeport
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubectl-nodeport-pod}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: nodeport-pod}
