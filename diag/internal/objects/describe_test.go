package objects

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const describedPolicy = `Name:         db
Namespace:    shop
Created on:   2026-01-02 03:04:05 +0000 UTC
Labels:       <none>
Annotations:  <none>
Spec:
  PodSelector:     app=db,tier in (a,b)
  Allowing ingress traffic:
    To Port: 5432/TCP
    To Port Range: 6000-6010/UDP
    From:
      IPBlock:
        CIDR: 10.0.0.0/8
        Except: 10.1.0.0/16, 10.2.0.0/16
    From:
      NamespaceSelector: <none>
      PodSelector: app=web
    ----------
    To Port: metrics/TCP
    From: <any> (traffic not restricted by source)
  Allowing egress traffic:
    To Port: <any> (traffic allowed to all ports)
    To:
      PodSelector: <none>
  Policy Types: Ingress, Egress
`

const writtenPolicy = `kind: NetworkPolicy
metadata: {name: db, namespace: shop}
spec:
  podSelector: {matchLabels: {app: db}, matchExpressions: [{key: tier, operator: In, values: [a, b]}]}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports: [{port: 5432, protocol: TCP}, {port: 6000, endPort: 6010, protocol: UDP}]
    from:
    - ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16, 10.2.0.0/16]}
    - {namespaceSelector: {}, podSelector: {matchLabels: {app: web}}}
  - ports: [{port: metrics, protocol: TCP}]
  egress: [{to: [{podSelector: {}}]}]
`

func TestADescribedPolicyEqualsItsManifest(t *testing.T) {
	for description, manifest := range map[string]string{
		describedPolicy: writtenPolicy,
		`Name: deny
Spec:
PodSelector: <none> (Allowing the specific traffic to all pods in this namespace)
Allowing ingress traffic:
<none> (Selected pods are isolated for ingress connectivity)
Not affecting egress traffic
Policy Types: Ingress`: "kind: NetworkPolicy\nmetadata: {name: deny}\nspec: {policyTypes: [Ingress]}",
	} {
		got := Merge([]*Batch{ReadDescription(description, Origin{})})
		want := Merge([]*Batch{ReadManifests(manifest, Origin{})}).NetworkPolicies[0].Spec
		if len(got.NetworkPolicies) != 1 || len(got.Partial) != 0 {
			t.Fatalf("got %v, partial: %v", got.NetworkPolicies, got.Partial)
		}
		if !equality.Semantic.DeepEqual(want, got.NetworkPolicies[0].Spec) {
			t.Errorf("(-want +got):\n%s", cmp.Diff(want, got.NetworkPolicies[0].Spec))
		}
	}
}

func TestADescribedPolicyOverrulesAManifest(t *testing.T) {
	edited := strings.Replace(writtenPolicy, "5432", "5433", 1)
	set := Merge([]*Batch{ReadDescription(describedPolicy, Origin{}), ReadManifests(edited, Origin{})})
	if port := set.NetworkPolicies[0].Spec.Ingress[0].Ports[0].Port.IntVal; port != 5432 || len(set.NotApplied) != 1 {
		t.Errorf("got port %d, and not applied: %v", port, set.NotApplied)
	}
}

func TestAPartOfAPolicyIsNotUsed(t *testing.T) {
	for text, want := range map[string]string{
		strings.Split(describedPolicy, "    From:")[0]:        "f:1: NetworkPolicy db is not shown whole",
		strings.Replace(describedPolicy, "5432/TCP", "54", 1): "f:9: NetworkPolicy db has a To Port that cannot be read",
	} {
		b := ReadDescription(text, Origin{Source: packet.Source{File: "f", Line: 1}})
		if b.Len() != 0 || len(b.Problems) != 1 || !strings.HasPrefix(b.Problems[0].Error(), want) {
			t.Errorf("got %d objects and %v, want %q", b.Len(), b.Problems, want)
		}
	}
}

const crashingPod = `Name: web-0
Node: w1/192.0.2.1
Status: Running
IP: 10.0.0.1
Containers:
  main:
    State: Waiting
      Reason: CrashLoopBackOff
    Last State: Terminated
      Reason: Error
`

func TestWhyAPodIsNotReady(t *testing.T) {
	for _, c := range []struct {
		reading
		want string
	}{
		{reading{ReadDescription, "", crashingPod}, "Running CrashLoopBackOff False"},
		{reading{ReadTable, "", "web-0 0/1 CrashLoopBackOff 7 (2m ago) 1h"}, "Running CrashLoopBackOff False"},
		{reading{ReadTable, "", "web-0 0/1 Init:ImagePullBackOff 0 1h"}, "Pending Init:ImagePullBackOff False"},
		{reading{ReadTable, "", "web-0 0/1 Pending 0 1h <none> <none>"}, "Pending  False"},
	} {
		status := Merge([]*Batch{c.read(c.text, Origin{})}).Pods[0].Status
		if got := fmt.Sprintf("%s %s %s", status.Phase, status.Reason, status.Conditions[0].Status); got != c.want {
			t.Errorf("%s: got %q, want %q", c.text, got, c.want)
		}
	}
}
