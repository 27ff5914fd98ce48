package objects

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const clusterList = `apiVersion: v1
items:
- kind: Service
  metadata: {name: web, namespace: shop, uid: a, resourceVersion: "20"}
  spec: {type: NodePort, clusterIP: 10.96.0.7, selector: {app: web}, sessionAffinity: None, externalTrafficPolicy: Cluster,
    internalTrafficPolicy: Cluster, ports: [{port: 80, targetPort: 80, nodePort: 30080, protocol: TCP}]}
- kind: NetworkPolicy
  metadata: {name: in, namespace: shop, uid: b, resourceVersion: "21"}
  spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{ports: [{port: 80, protocol: TCP}]}]}
- kind: Deployment
  metadata: {name: web, namespace: shop, uid: c, resourceVersion: "22"}
  spec: {template: {spec: {containers: [{name: main, ports: [{containerPort: 80, protocol: TCP}]}]}}}
kind: List
`

func TestManifestsBesideTheClustersObjects(t *testing.T) {
	document := func(kind, metadata, spec string) string {
		return fmt.Sprintf("kind: %s\nmetadata: {%s}\nspec: {%s}\n", kind, metadata, spec)
	}
	const nodePort = "type: NodePort, selector: {app: web}, "
	const edited = nodePort + "clusterIP: 10.96.0.7, ports: [{port: 80, targetPort: 81}]"
	const differs = "[{Service shop web manifest:1 false}]"
	for name, c := range map[string]struct{ manifest, want string }{
		"applied":        {document("Service", "name: web", nodePort+"ports: [{port: 80}]"), "[]"},
		"target port":    {document("Service", "name: web", nodePort+"ports: [{port: 80, targetPort: 81}]"), differs},
		"node port":      {document("Service", "name: web", nodePort+"ports: [{port: 80, nodePort: 30081}]"), differs},
		"type":           {document("Service", "name: web", "selector: {app: web}, ports: [{port: 80}]"), differs},
		"selector":       {document("Service", "name: web", "type: NodePort, ports: [{port: 80}]"), differs},
		"traffic policy": {document("Service", "name: web", nodePort+"externalTrafficPolicy: Local, ports: [{port: 80}]"), differs},
		"with its IP":    {document("Service", "name: web", edited), differs},
		"edited export":  {document("Service", `name: web, uid: a, resourceVersion: "20"`, edited), differs},
		"new":            {document("Service", "name: api, namespace: shop", ""), "[{Service shop api manifest:1 true}]"},
		"applied policy": {document("NetworkPolicy", "name: in", "ingress: [{ports: [{port: 80}]}]"), "[]"},
		"policy":         {document("NetworkPolicy", "name: in", "ingress: []"), "[{NetworkPolicy shop in manifest:1 false}]"},
		"container port": {
			document("Deployment", "name: web", "template: {spec: {containers: [{name: main, ports: [{containerPort: 81}]}]}}"),
			"[{Deployment shop web manifest:1 false}]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := ReadManifests(clusterList, Origin{Command: "kubectl get svc,netpol,deploy -A -o yaml"})
			set := Merge([]*Batch{cluster, ReadManifests(c.manifest, Origin{Source: packet.Source{File: "manifest"}})})
			if got := fmt.Sprint(set.NotApplied); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if len(set.Sources) != 3 {
				t.Errorf("got %d objects, want the cluster's 3", len(set.Sources))
			}
			for object, source := range set.Sources {
				if source.File == "manifest" {
					t.Errorf("the manifest is taken for the cluster's object: %v", object)
				}
			}
		})
	}
}

func TestAManifestThatARowContradicts(t *testing.T) {
	got := outline(reading{ReadManifests, "", flatService}, reading{ReadTable, "", "web ClusterIP 10.96.0.7 <none> 80/TCP 3d"})
	if len(got) != 2 || !strings.Contains(got[0], "ClusterIP 10.96.0.7") || got[1] != "1 not applied: Service default/web, new=false" {
		t.Errorf("got %q", got)
	}
}

func TestPodsKeepWhatAnalysisNeeds(t *testing.T) {
	pod := Merge([]*Batch{ReadManifests(`kind: Pod
metadata:
  name: a
  creationTimestamp: "2026-01-02T03:04:05Z"
  annotations: {a: b}
  ownerReferences: [{kind: DaemonSet, name: proxy}]
spec:
  containers:
  - {name: c, command: [run], args: [--fast], readinessProbe: {tcpSocket: {port: 81}}, env: [{name: KEY, value: secret}]}
`, Origin{})}).Pods[0]
	c := pod.Spec.Containers[0]
	got := fmt.Sprintln(pod.CreationTimestamp.UTC().Hour(), pod.Annotations, pod.OwnerReferences[0].Name,
		c.Command, c.Args, c.ReadinessProbe.TCPSocket.Port.IntVal, c.Env)
	if want := "3 map[a:b] proxy [run] [--fast] 81 []\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
