# The cluster's DNS, and an admission webhook that no request matches.
apiVersion: v1
kind: Pod
metadata: {name: dns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  nodeName: node-2
  terminationGracePeriodSeconds: 1
  containers:
    - name: dns
      image: lab.test/dns:1
      command: [dnsmasq, --no-daemon, --user=, --group=, --no-resolv, --no-hosts, --address=/lab.test/192.0.2.1]
      ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP}]
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec:
  clusterIP: 10.96.0.10
  selector: {k8s-app: kube-dns}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
---
apiVersion: v1
kind: Pod
metadata: {name: webhook, namespace: acme, labels: {app: webhook}}
spec:
  nodeName: node-3
  terminationGracePeriodSeconds: 1
  containers:
    - {name: httpd, image: "lab.test/busybox:1", command: [httpd, -f, -p, "8443"], ports: [{containerPort: 8443}]}
---
apiVersion: v1
kind: Service
metadata: {name: webhook, namespace: acme}
spec:
  clusterIP: 10.96.0.20
  selector: {app: webhook}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
  - name: guard.lab.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: acme, name: webhook, port: 443}}
