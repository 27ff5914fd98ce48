# What every way needs. By itself it is enough for --api-only and --via ssh.
# Put your own user, group or service account in place of the subject.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-nodeport-read
rules:
  - apiGroups: [""]
    resources: [nodes, namespaces, services, pods]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses, networkpolicies]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, httproutes, grpcroutes, tcproutes, referencegrants]
    verbs: [list]
  # These are for --scope cluster.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubectl-nodeport-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubectl-nodeport-read}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: nodeport-read}
---
# Whether the network plugin replaces kube-proxy. Without this, a check goes on, and knows less.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-nodeport-read
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [antrea-config, cilium-config]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubectl-nodeport-read
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubectl-nodeport-read}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: nodeport-read}
