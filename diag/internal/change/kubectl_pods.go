package change

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/rulegen"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file has the pods whose restart writes rules: kube-proxy's, and those with a hostPort.

func (r *kubectlRun) restartDaemonSet(k *kubectlCommand) error {
	kind, names, err := targets(k.words[1:])
	if err != nil {
		return err
	}
	if kind != "DaemonSet" || !slices.Equal(names, []string{platform.KubeProxy.Name}) {
		return errKubectl
	}
	before := len(r.restarted)
	for _, n := range r.cluster.Nodes {
		pod := r.cluster.Agent(n, platform.KubeProxy)
		mayBeUnlisted := k.namespace == metav1.NamespaceSystem && !r.cluster.Lists("Pod", k.namespace)
		if mayBeUnlisted || (pod != nil && pod.Namespace == k.namespaceOrDefault()) {
			r.restarted = append(r.restarted, n.Name)
		}
	}
	if len(r.restarted) == before {
		return fmt.Errorf("the input has no pod of kube-proxy in the namespace %q", k.namespaceOrDefault())
	}
	return nil
}

func (r *kubectlRun) deletePods(k *kubectlCommand, names []string) error {
	pods, err := r.findPods(k, names)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		switch {
		case pod.HostNetwork && platform.KubeProxy.IsAgent(pod.Name):
			r.restarted = append(r.restarted, pod.Node.Name)
		case !pod.HostNetwork && len(pod.HostPorts()) > 0:
			r.recreated = append(r.recreated, pod)
		default:
			return fmt.Errorf("%s is not kube-proxy's and has no hostPort, so what its successor does cannot be simulated", pod)
		}
	}
	return nil
}

// findPods goes by the names, or by the command's selector.
func (r *kubectlRun) findPods(k *kubectlCommand, names []string) (pods []*cluster.Pod, err error) {
	namespace := k.namespaceOrDefault()
	if (len(names) > 0) == (k.selector != "") {
		return nil, errors.New("expected delete pod NAME, or delete pod -l SELECTOR")
	}
	for _, name := range names {
		pod := r.cluster.Pod(namespace + "/" + name)
		if pod == nil {
			return nil, fmt.Errorf("the pod %s/%s %w", namespace, name, objects.ErrNotFound)
		}
		pods = append(pods, pod)
	}
	if len(names) > 0 {
		return pods, nil
	}
	selector, err := labels.Parse(k.selector)
	if err != nil {
		return nil, err
	}
	for _, pod := range r.cluster.Pods {
		if pod.Namespace == namespace && pod.Object != nil && selector.Matches(labels.Set(pod.Object.Labels)) {
			pods = append(pods, pod)
		}
	}
	if len(pods) == 0 {
		return nil, fmt.Errorf("no pod in the namespace %q matches %q", namespace, k.selector)
	}
	return pods, nil
}

// runPortmap returns the cluster as it would be once a pod with hostPorts has been replaced.
func runPortmap(c *cluster.Cluster, pod *cluster.Pod) (*cluster.Cluster, error) {
	c = c.WithAssumption("A controller replaces the pod on the same node, and the portmap plugin writes its rules. " +
		"The old pod's name and address stand for the new one's.")
	n := pod.Node
	host := c.State(n).Own
	if c.State(n).Dataplane != nil || hasOtherHostPortRules(host) {
		return c.WithUnknownRules(n, "hostPorts can be predicted only where the portmap plugin writes them with iptables."), nil
	}
	var reader rules.Reader
	for _, addr := range pod.Addrs {
		nat := packet.Place{Backend: portmapBackend(host), Family: familyOfAddr(addr), Table: "nat"}
		host = withoutPortsOf(host, nat, addr)
		table := rulegen.Portmap(pod.String(), podNetworkOf(host, pod, addr), hostPortsAt(pod, addr))
		var err error
		host, err = loadTable(&reader, host, nat, table, true)
		if err != nil {
			return nil, fmt.Errorf("predicting the hostPort rules of %s: %w", pod, err)
		}
	}
	return c.WithHost(n, host)
}

// hasOtherHostPortRules reports whether the hostPorts are in nftables, or written by an old kubelet or CRI-O.
func hasOtherHostPortRules(host *rules.Host) bool {
	return len(host.Chains(func(p packet.Place) bool {
		inPortmapsIPTables := p.Backend != packet.NFTables && strings.HasPrefix(p.Chain, "CNI-")
		return platform.OwnerOfChain(p) == platform.Portmap && !inPortmapsIPTables
	})) > 0
}

func portmapBackend(host *rules.Host) packet.Backend {
	if chains := host.Chains(func(p packet.Place) bool { return p.Chain == rulegen.HostPortsChain }); len(chains) > 0 {
		return chains[0].Policy.Place.Backend
	}
	return usualIPTables(host)
}

// withoutPortsOf removes the chain that leads to a pod's address, as the plugin does when the pod goes.
func withoutPortsOf(host *rules.Host, nat packet.Place, addr netip.Addr) *rules.Host {
	leadsToPod := map[packet.Place]bool{}
	for m := range host.EachMapping(0) {
		if m.To.Addr() == addr && strings.HasPrefix(m.Rule.Place.Chain, rulegen.PodPortsChain) {
			nat.Chain = m.Rule.Place.Chain
			leadsToPod[nat] = true
		}
	}
	return host.WithoutChains(func(p packet.Place) bool { return leadsToPod[p] })
}

// podNetworkOf returns the network of the bridge that a pod is on, or else its address alone.
func podNetworkOf(host *rules.Host, pod *cluster.Pod, addr netip.Addr) netip.Prefix {
	if link := host.Link(pod.Link); link != nil {
		for _, own := range link.Addresses {
			if own.Contains(addr) {
				return own.Masked()
			}
		}
	}
	return netip.PrefixFrom(addr, addr.BitLen())
}

func hostPortsAt(pod *cluster.Pod, addr netip.Addr) (ports []rulegen.HostPort) {
	for _, declared := range pod.HostPorts() {
		port := rulegen.HostPort{
			Protocol: cluster.ProtocolOf(declared.Protocol), Port: uint16(declared.HostPort),
			To: netip.AddrPortFrom(addr, uint16(declared.ContainerPort)),
		}
		hostIP, _ := netip.ParseAddr(declared.HostIP)
		if hostIP.IsValid() && hostIP.Is4() != addr.Is4() {
			continue
		}
		if !hostIP.IsUnspecified() {
			port.HostIP = hostIP
		}
		ports = append(ports, port)
	}
	return ports
}
