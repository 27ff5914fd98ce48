package platform

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// This file tells the parts of a cluster that everything else depends on.

const (
	// NodeLocalDNSLink holds the addresses on which NodeLocal DNSCache answers.
	NodeLocalDNSLink = "nodelocaldns"
	// NodeLocalDNSUpstream is the Service, in kube-system, that it asks in turn.
	NodeLocalDNSUpstream = "kube-dns-upstream"
)

var (
	// dnsServices are the names that distributions give to cluster DNS, as NAMESPACE/NAME.
	dnsServices = []string{
		"kube-system/kube-dns", "kube-system/coredns", "kube-system/rke2-coredns-rke2-coredns", "openshift-dns/dns-default",
	}
	controlPlaneLabels = []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
)

// IsClusterDNS reports whether a Service, named NAMESPACE/NAME, is the cluster's DNS.
func IsClusterDNS(service string) bool { return slices.Contains(dnsServices, service) }

// IsControlPlane reports whether a node is labelled as one that runs the API server.
func IsControlPlane(node *corev1.Node) bool {
	return slices.ContainsFunc(controlPlaneLabels, func(label string) bool {
		_, labelled := node.Labels[label]
		return labelled
	})
}
