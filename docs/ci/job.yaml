# Checks a cluster from inside. Build the Dockerfile, push the image where your
# nodes can pull it, and name it at the end of this file.
apiVersion: v1
kind: Namespace
metadata:
  name: nodeport-check
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodeport-check, namespace: nodeport-check}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodeport-check}
rules:
  - {apiGroups: [""], resources: [nodes, namespaces, services, pods], verbs: [list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, ingressclasses, networkpolicies], verbs: [list]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, httproutes, grpcroutes, tcproutes, referencegrants], verbs: [list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], verbs: [list]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodeport-check}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeport-check}
subjects: [{kind: ServiceAccount, name: nodeport-check, namespace: nodeport-check}]
---
# To read the nodes' rules, and the network plugin's settings.
# kube-proxy's pod is privileged, so this amounts to root on every node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nodeport-check, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [antrea-config, cilium-config], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nodeport-check, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeport-check}
subjects: [{kind: ServiceAccount, name: nodeport-check, namespace: nodeport-check}]
---
# For --canary.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nodeport-check, namespace: nodeport-check}
rules:
  - {apiGroups: [""], resources: [services, pods], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nodeport-check, namespace: nodeport-check}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeport-check}
subjects: [{kind: ServiceAccount, name: nodeport-check, namespace: nodeport-check}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: nodeport-check, namespace: nodeport-check}
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: nodeport-check
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: {type: RuntimeDefault}
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
        - name: check
          image: registry.example/kubectl-nodeport
          command: [/bin/kubectl-nodeport]
          args: [check, --scope=cluster, --wait=5m, --via=exec, --canary, --canary-namespace=nodeport-check]
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
