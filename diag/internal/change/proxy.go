package change

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path"
	"slices"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/rulegen"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file predicts what kube-proxy does when it starts, and when a Service changes.

// kube-proxy's modes.
const (
	iptablesMode = "iptables"
	nftablesMode = "nftables"
	ipvsMode     = "ipvs"
)

// primaryAddress is the value of --nodeport-addresses that stands for the node's own address.
const primaryAddress = "primary"

// unpredictable is an error after which a node's rules are unknown. It is a sentence.
type unpredictable string

func (u unpredictable) Error() string { return string(u) }

// errNotFollowing is for a node whose kube-proxy has missed earlier changes.
var errNotFollowing = errors.New("kube-proxy does not follow the API")

// proxyRun is one node's kube-proxy writing its rules.
type proxyRun struct {
	node *cluster.Node
	// starts says that it has just started. Otherwise it runs on, and sees a Service change.
	starts bool
	// mode and nodePortAddresses are empty for flags that stay as they were.
	mode              string
	nodePortAddresses []string

	// The node's rules were written for the objects of before, and will be for those of after.
	before, after *cluster.Cluster
	reader        *rules.Reader
	assumptions   []string
}

// isKubeProxy reports whether a line is one that starts kube-proxy.
func isKubeProxy(commands [][]string) bool {
	return len(commands) == 1 && len(commands[0]) > 0 && path.Base(commands[0][0]) == "kube-proxy"
}

// kubeProxy returns the cluster as it would be once a node's kube-proxy has started with other flags.
func kubeProxy(c *cluster.Cluster, n *cluster.Node, args []string) (*cluster.Cluster, error) {
	run := proxyRun{node: n, starts: true}
	flags := pflag.NewFlagSet("kube-proxy", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&run.mode, "proxy-mode", "", "")
	flags.StringSliceVar(&run.nodePortAddresses, "nodeport-addresses", nil, "")
	if flags.Parse(args) != nil || flags.NArg() > 0 {
		return nil, errors.New("kube-proxy: only --proxy-mode and --nodeport-addresses can be simulated")
	}
	if !slices.Contains([]string{"", iptablesMode, nftablesMode, ipvsMode}, run.mode) {
		return nil, fmt.Errorf("kube-proxy: --proxy-mode is iptables, nftables or ipvs, not %q", run.mode)
	}
	for _, text := range run.nodePortAddresses {
		if _, err := netip.ParsePrefix(text); err != nil && text != primaryAddress {
			return nil, fmt.Errorf("kube-proxy: --nodeport-addresses takes networks or \"primary\", not %q", text)
		}
	}
	if minor := proxyVersion(c, n); run.mode == nftablesMode && minor < rulegen.HasNFTablesMode {
		return nil, fmt.Errorf("kube-proxy is at 1.%d, and its nftables mode needs 1.%d", minor, rulegen.HasNFTablesMode)
	}
	return runProxies(c, c, []proxyRun{run})
}

// runProxies returns the cluster after, with the rules that kube-proxy writes for it on some nodes.
func runProxies(before, after *cluster.Cluster, runs []proxyRun) (*cluster.Cluster, error) {
	hosts, failures := make([]*rules.Host, len(runs)), make([]error, len(runs))
	var reader rules.Reader
	parallel.Each(len(runs), func(i int) {
		runs[i].before, runs[i].after, runs[i].reader = before, after, &reader
		hosts[i], failures[i] = runs[i].predict()
	})
	c := after
	var notFollowing []string
	for i, run := range runs {
		var why unpredictable
		switch {
		case errors.Is(failures[i], errNotFollowing):
			notFollowing = append(notFollowing, run.node.Name)
			continue
		case errors.As(failures[i], &why):
			c = c.WithUnknownRules(run.node, string(why))
		case failures[i] != nil:
			return nil, fmt.Errorf("predicting kube-proxy's rules on %s: %w", run.node.Name, failures[i])
		}
		var err error
		c, err = c.WithHost(run.node, hosts[i])
		if err != nil {
			return nil, err
		}
		for _, assumption := range run.assumptions {
			c = c.WithAssumption(assumption)
		}
	}
	if len(runs) > 0 && usesTopologyHints(after) {
		c = c.WithAssumption("kube-proxy uses all of a Service's endpoints, though topology hints may keep it to those of a node's zone.")
	}
	if len(notFollowing) > 0 {
		const named = 5
		c = c.WithAssumption("On " + english.List(notFollowing, named) + ", kube-proxy's rules are missing or out of date, and stay so.")
	}
	return c, nil
}

// predict returns the node's host with the new rules. Beside an unpredictable error,
// it returns a host on which a connection can still be followed.
func (r *proxyRun) predict() (*rules.Host, error) {
	state := r.after.State(r.node)
	if d := state.Dataplane; d != nil && !d.BesideProxy {
		return state.Own, unpredictable("What " + d.Plugin.Name + " does after this change cannot be predicted.")
	}
	// A stand-in from an earlier change is written anew, if it is still needed.
	own := state.Own.WithoutTables(func(p packet.Place) bool { return p.Assumed && p.Table == platform.ProxyTable })
	own = r.withSockets(own)
	host := own
	for _, like := range r.families() {
		var err error
		host, err = r.predictFamily(host, like)
		var why unpredictable
		if errors.As(err, &why) {
			return r.withStandIns(own, why)
		}
		if err != nil {
			return nil, err
		}
	}
	return host, nil
}

// families returns an address of each IP family that needs rules. It leaves out
// one whose rules are not in the input, as package cluster has a stand-in for those.
func (r *proxyRun) families() (families []netip.Addr) {
	for _, like := range cluster.ExternalAddrs {
		serves := func(s *cluster.Service) bool { return len(s.ClusterIPs) > 0 && s.Serves(like) }
		inUse := slices.ContainsFunc(r.before.Services, serves) || slices.ContainsFunc(r.after.Services, serves)
		if inUse && r.after.RuleGaps(r.node, like)&cluster.NATUnknown == 0 {
			families = append(families, like)
		}
	}
	return families
}

func (r *proxyRun) predictFamily(host *rules.Host, like netip.Addr) (*rules.Host, error) {
	for _, service := range r.after.Services {
		if service.FromRules || r.after.Objects.Partial[service.Object] {
			return nil, unpredictable("kube-proxy's rules cannot be predicted without the whole object of every Service, such as " +
				service.String() + ".")
		}
	}
	setup, err := r.findSetup(host, like)
	if err != nil {
		return nil, err
	}
	if r.mode == ipvsMode {
		return nil, errIPVS
	}
	if r.starts {
		r.assume("kube-proxy starts, reaches the API server, and writes all its rules.")
		r.applyFlags(setup, host)
	} else {
		r.assume("kube-proxy rewrites its rules with the settings that they show now. Pods and their sockets stay as they are.")
	}
	var known, unknown []rulegen.ServicePort
	for _, port := range servicePorts(r.after, r.node, like) {
		if setup.hasWrongNodeName {
			port.LocalEndpoints = nil
		}
		if port.EndpointsKnown || len(port.Endpoints) > 0 {
			known = append(known, port)
		} else {
			unknown = append(unknown, port)
		}
	}
	host, err = r.writeRules(host, setup, known)
	if err != nil || len(unknown) == 0 {
		return host, err
	}
	return r.withStandIn(host, rulegen.Proxy{IPv6: like.Is6(), Ports: unknown})
}

// withStandIns overrides rules that cannot be predicted, which would else be reported as out of date.
func (r *proxyRun) withStandIns(host *rules.Host, why unpredictable) (_ *rules.Host, err error) {
	for _, like := range r.families() {
		ports := servicePorts(r.after, r.node, like)
		host, err = r.withStandIn(host, rulegen.Proxy{IPv6: like.Is6(), PodRange: podRange(r.after, like), Ports: ports, Overrides: true})
		if err != nil {
			return nil, err
		}
	}
	return host, why
}

func (r *proxyRun) withStandIn(host *rules.Host, proxy rulegen.Proxy) (*rules.Host, error) {
	dump, err := readGenerated(r.reader, rulegen.KubeProxy(proxy), "")
	if err != nil {
		return nil, err
	}
	return host.WithStandIn(dump), nil
}

// withSockets opens the health-check ports that kube-proxy has to, and closes the ports that no Service has any longer.
func (r *proxyRun) withSockets(host *rules.Host) *rules.Host {
	sockets, listed := host.Sockets()
	if !listed {
		return host
	}
	isOnNodes := func(c *cluster.Cluster, s rules.Socket) bool {
		return c.OnNodes(s.Port, s.Protocol).Kind != cluster.NoFrontend
	}
	sockets = slices.DeleteFunc(slices.Clone(sockets), func(s rules.Socket) bool {
		return platform.IsProxyProgram(s.Program) && isOnNodes(r.before, s) && !isOnNodes(r.after, s)
	})
	for _, service := range r.after.Services {
		socket := rules.Socket{Protocol: packet.TCP, Port: service.HealthCheckPort, Program: platform.KubeProxy.Name}
		opens := r.starts || !isOnNodes(r.before, socket)
		isOpen := func(s rules.Socket) bool { return s.Protocol == socket.Protocol && s.Port == socket.Port }
		if socket.Port != 0 && opens && !slices.ContainsFunc(sockets, isOpen) {
			sockets = append(sockets, socket)
		}
	}
	return host.WithSockets(sockets)
}

func (r *proxyRun) assume(assumption string) { r.assumptions = append(r.assumptions, assumption) }

// servicePorts returns all that kube-proxy on a node makes its rules from, in the family of like.
func servicePorts(c *cluster.Cluster, n *cluster.Node, like netip.Addr) (ports []rulegen.ServicePort) {
	for _, s := range c.Services {
		if len(s.ClusterIPs) == 0 || !s.Serves(like) {
			continue
		}
		for _, p := range s.Ports {
			port := rulegen.ServicePort{
				Namespace: s.Namespace, Service: s.Name, Name: p.Name,
				Protocol: p.Protocol, Port: p.Port, NodePort: p.NodePort,
				ClusterIPs: s.ClusterIPs, ExternalIPs: s.ExternalIPs, LoadBalancerIPs: s.LoadBalancerIPs, SourceRanges: s.SourceRanges,
				ExternalPolicyLocal: s.ExternalPolicyLocal, InternalPolicyLocal: s.InternalPolicyLocal,
				HealthCheckPort: s.HealthCheckPort, AffinitySeconds: affinitySeconds(s.Object),
				EndpointsKnown: s.EndpointsKnown,
			}
			// The endpoints that were recovered from old rules say nothing of a Service that has changed.
			if s.EndpointsKnown || !c.Objects.Unapplied[s.Object] {
				port.Endpoints = endpointAddrs(p.Usable(like, nil))
				port.LocalEndpoints = endpointAddrs(p.Usable(like, n))
			}
			ports = append(ports, port)
		}
	}
	return ports
}

// endpointAddrs lists each once, though two slices may have it.
func endpointAddrs(endpoints []*cluster.Endpoint) (addrs []netip.AddrPort) {
	for _, endpoint := range endpoints {
		addrs = append(addrs, endpoint.Addr)
	}
	slices.SortFunc(addrs, netip.AddrPort.Compare)
	return slices.Compact(addrs)
}

func affinitySeconds(service *corev1.Service) int32 {
	if service == nil || service.Spec.SessionAffinity != corev1.ServiceAffinityClientIP {
		return 0
	}
	if config := service.Spec.SessionAffinityConfig; config != nil && config.ClientIP != nil && config.ClientIP.TimeoutSeconds != nil {
		return *config.ClientIP.TimeoutSeconds
	}
	return corev1.DefaultClientIPServiceAffinitySeconds
}

func usesTopologyHints(c *cluster.Cluster) bool {
	asksForHints := slices.ContainsFunc(c.Objects.Services, func(s *corev1.Service) bool { return s.Spec.TrafficDistribution != nil })
	return asksForHints || slices.ContainsFunc(c.Objects.EndpointSlices, func(slice *discoveryv1.EndpointSlice) bool {
		return len(slice.Endpoints) > 0 && slice.Endpoints[0].Hints != nil
	})
}
