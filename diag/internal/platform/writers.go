package platform

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file tells who would write a rule again, once a flush or a reboot has taken it away.

// Writer is a kind of program that writes rules. Writers can be joined with | to make a set.
type Writer uint8

// The writers.
const (
	// ByProxy is kube-proxy and the kubelet, in iptables. They notice when their canary chains are gone.
	ByProxy Writer = 1 << iota
	// ByProxyInNFT is kube-proxy in nftables mode. It notices a flush only when a Service next changes.
	ByProxyInNFT
	// ByAgent is the pod network, a policy engine or another agent. It looks after its rules.
	ByAgent
	// ByCNI is a plugin that runs only when a pod is created.
	ByCNI
	// ByDocker writes its rules when it starts, and when firewalld does.
	ByDocker
	// ByAdministrator is a host firewall, a file that is loaded at boot, a typed command, or a program that we do not know.
	ByAdministrator
)

const (
	// CanaryChain is the chain in table mangle whose absence makes kube-proxy write its rules again.
	CanaryChain = "KUBE-PROXY-CANARY"
	// kubeletChain is in the iptables backend that the node's own programs use.
	kubeletChain = "KUBE-KUBELET-CANARY"
	// dockerUserChain is made by Docker, for the administrator's rules.
	dockerUserChain = "DOCKER-USER"
	// cniChain starts the names of the chains of the bridge, firewall and portmap plugins.
	cniChain = "CNI-"
)

var (
	// agentChains start the names of agents' chains that no Component lists.
	agentChains = []string{"WEAVE", "IP-MASQ", "CILIUM_", "ANTREA-", "OVN-"}
	// agentMarks are parts of the rules that agents put straight into built-in chains.
	agentMarks = []string{
		CalicoComment, "flanneld", "cilium", "weave", "kube-router", "kube-bridge", "AWS",
		"node port traffic", "explicitly ACCEPT traffic",
	}
	dockerMarks = []string{"docker0", " br-"}
	writerWords = slices.Concat(agentChains, agentMarks, []string{CanaryChain, kubeletChain, dockerUserChain, cniChain, "docker0"})

	builtInChains = []string{"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"}
	jump          = regexp.MustCompile(`(?:^| )(?:-j|-g|jump|goto) (\S+)$`)
)

// IsShared reports whether several writers put rules in a chain.
func IsShared(p packet.Place) bool {
	if p.Chain == dockerUserChain {
		return true
	}
	if p.Backend == packet.NFTables {
		// nft lists the tables of iptables-nft too.
		usedByIPTables := slices.Contains([]string{"raw", "mangle", "nat", "filter", "security"}, p.Table) && p.Family != packet.Inet
		return usedByIPTables && slices.Contains(builtInChains, p.Chain)
	}
	return slices.Contains(builtInChains, p.Chain)
}

// WriterOfChain returns who makes a chain.
func WriterOfChain(p packet.Place) Writer {
	owner := OwnerOfChain(p)
	switch {
	case p.Table == ProxyTable:
		return ByProxyInNFT
	case owner == KubeProxy:
		return ByProxy
	case owner == Portmap, strings.HasPrefix(p.Chain, cniChain):
		return ByCNI
	case owner == Docker:
		return ByDocker
	case owner == Firewalld, owner == UFW:
		return ByAdministrator
	case owner != nil, p.Table == calicoTable, hasAnyPrefix(p.Chain, agentChains):
		return ByAgent
	}
	return ByAdministrator
}

// WriterOfRule returns who writes a rule.
func WriterOfRule(rule packet.Step) Writer {
	if rule.Place.Chain == dockerUserChain && rule.Text != "-A "+dockerUserChain+" -j RETURN" {
		return ByAdministrator
	}
	if !IsShared(rule.Place) || rule.Place.Chain == dockerUserChain {
		return WriterOfChain(rule.Place)
	}
	target := WriterOfChain(targetOf(rule))
	switch {
	case target != ByAdministrator:
		return target
	case containsAny(rule.Text, agentMarks):
		return ByAgent
	case containsAny(rule.Text, dockerMarks):
		return ByDocker
	}
	return ByAdministrator
}

var oldFlannelRule = regexp.MustCompile(
	`^-A (?:FORWARD -[sd] (\S+) -j ACCEPT|POSTROUTING (?:! )?-s (\S+) (?:! )?-d \S+ -j (?:RETURN|MASQUERADE.*))$`)

// OldFlannelNetwork returns the network of a rule that has the form of flannel's before it used chains and comments.
func OldFlannelNetwork(rule packet.Step) (netip.Prefix, bool) {
	found := oldFlannelRule.FindStringSubmatch(rule.Text)
	if found == nil {
		return netip.Prefix{}, false
	}
	network, err := netip.ParsePrefix(found[1] + found[2])
	return network, err == nil
}

// targetOf returns the chain that a rule jumps to. If there is none, the name is that of its verdict, or empty.
func targetOf(rule packet.Step) packet.Place {
	target := rule.Place
	target.Chain = ""
	if found := jump.FindStringSubmatch(rule.Text); found != nil {
		target.Chain = found[1]
	}
	return target
}

// IsAppended reports whether a rule's writer adds it at the end of its chain, and so after those of
// a firewall that was there first. Other programs insert theirs at the start.
func IsAppended(rule packet.Step, writer Writer) bool {
	owner := OwnerOfChain(targetOf(rule))
	switch writer {
	case ByCNI:
		return true
	case ByDocker:
		return rule.Place.Chain != "FORWARD"
	case ByAgent:
		return owner == Flannel || owner == nil
	}
	return false
}

// ShowsDefaultBackend reports whether a chain is written with the node's own iptables, and not with a pod's.
func ShowsDefaultBackend(p packet.Place) bool {
	owner := OwnerOfChain(p)
	isNodes := p.Chain == kubeletChain || slices.Contains([]*Component{Portmap, Docker, Firewalld, UFW}, owner)
	return isNodes && p.Backend != packet.NFTables
}
