package snapshot

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// This file places the output of commands that ran in a pod.

// podIndex has each pod under NAMESPACE/NAME and under /NAME.
type podIndex map[string]*corev1.Pod

func podsByName(pods []*corev1.Pod) podIndex {
	index := make(podIndex, 2*len(pods))
	for _, pod := range pods {
		index[pod.Namespace+"/"+pod.Name] = pod
		index["/"+pod.Name] = pod
	}
	return index
}

// find returns the pod that kubectl exec named, or nil. After "exec deploy/NAME"
// that is the workload's pod, if it has just one.
func (index podIndex) find(name string) *corev1.Pod {
	if pod := index[name]; pod != nil || name == "" {
		return pod
	}
	var only *corev1.Pod
	for candidate, pod := range index {
		if !strings.HasPrefix(candidate, name+"-") {
			continue
		}
		if only != nil {
			return nil
		}
		only = pod
	}
	return only
}

// onHostNetwork goes by a pod's name too, as kubectl's tables do not show hostNetwork.
func onHostNetwork(pod *corev1.Pod) bool {
	return pod.Spec.HostNetwork || platform.IsNodeAgent(pod.Name)
}

// ownerOf returns the pod whose own network a part shows, or "". If the part is
// from a pod on its node's network, it sets the part's owner to that node.
func (index podIndex) ownerOf(p *part, names *namer) string {
	name := p.pod
	isPodsPrompt := index["/"+p.owner.name] != nil && names.byName(p.owner.name) == ""
	if name == "" && isPodsPrompt {
		name = "/" + p.owner.name
	}
	if name == "" {
		return ""
	}
	pod := index.find(name)
	showsNode := p.cilium != nil || platform.IsNodeAgent(path.Base(name))
	if pod != nil {
		name = pod.Namespace + "/" + pod.Name
		showsNode = showsNode || onHostNetwork(pod)
	}
	// Sockets that were asked of a pod by its full name are that pod's, on whichever network.
	isPodsSockets := p.pod == name && name[0] != '/' && p.kind == "ss"
	switch {
	case isPodsSockets:
		return name
	case showsNode && pod != nil && pod.Spec.NodeName != "":
		p.owner = owner{name: pod.Spec.NodeName}
	case showsNode && p.owner.name != "":
	case showsNode:
		p.owner = owner{hint: path.Base(name)}
	case name[0] == '/':
		return corev1.NamespaceDefault + name
	default:
		return name
	}
	return ""
}

// addSockets reports whether a part lists all of a pod's sockets that matter, and keeps them if so.
func (s *Snapshot) addSockets(pod string, p *part) bool {
	if p.dump == nil {
		return false
	}
	sockets, whole := p.dump.Sockets()
	if whole && p.isEmptyFile {
		s.EmptySocketFiles[pod] = p.in.name
		return true
	}
	tcpIsEnough := !whole && p.dump.ListsAllTCP() && !slices.ContainsFunc(s.Objects.Services, servesUDP)
	if !whole && !tcpIsEnough {
		return false
	}
	s.PodSockets[pod] = sockets
	return true
}

// servesUDP leaves cluster DNS aside, which every cluster has.
func servesUDP(s *corev1.Service) bool {
	isUDP := func(p corev1.ServicePort) bool { return p.Protocol == corev1.ProtocolUDP }
	return s.Name != "kube-dns" && slices.ContainsFunc(s.Spec.Ports, isUDP)
}
