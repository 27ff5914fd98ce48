package probe

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file probes from inside the cluster: DNS, the API Service, and from pod to pod.

const (
	// maxPeers bounds the other pods that each one dials.
	maxPeers   = 4
	podsAtOnce = 16
)

// Canary is a Service whose pods can make real connections.
type Canary interface {
	// Service returns its NAMESPACE/NAME.
	Service() string
	// Probe has one of its pods connect once to each of tcp, and ask each of dns once
	// over UDP. It returns how each ended, those of tcp first.
	Probe(ctx context.Context, pod string, tcp, dns []netip.AddrPort) ([]report.Outcome, error)
}

// AddInside adds the probes of the canary's pods. If one of them cannot probe, it adds none.
func (r *Result) AddInside(ctx context.Context, c *cluster.Cluster, canary Canary) error {
	namespace, name, _ := strings.Cut(canary.Service(), "/")
	service := c.Service(namespace, name)
	if service == nil || len(service.Ports) == 0 {
		return fmt.Errorf("there is no Service %s", canary.Service())
	}
	servers := oneForEachPod(service.Ports[0].Endpoints)
	if len(servers) == 0 {
		return fmt.Errorf("%s has no ready pod", service)
	}
	var all []*target
	var execs errgroup.Group
	execs.SetLimit(podsAtOnce)
	for i, server := range servers {
		others := slices.Concat(servers[i+1:], servers[:i])
		targets := targetsOfPod(c, server.Pod, others[:min(len(others), maxPeers)])
		all = append(all, targets...)
		execs.Go(func() error { return observeFrom(ctx, canary, server.Pod, targets) })
	}
	if err := execs.Wait(); err != nil {
		return err
	}
	walker := &sim.Walker{Cluster: c}
	for _, t := range all {
		t.predict(walker, t.connections[0].From)
		if t.Predicted.Failing() > 0 {
			r.ToExplain = append(r.ToExplain, t.connections...)
		}
		r.Probes = append(r.Probes, &t.Probe)
	}
	return nil
}

func oneForEachPod(endpoints []cluster.Endpoint) (chosen []cluster.Endpoint) {
	seen := map[*cluster.Pod]bool{}
	for _, e := range endpoints {
		if e.Ready && e.Pod != nil && !seen[e.Pod] {
			seen[e.Pod] = true
			chosen = append(chosen, e)
		}
	}
	return chosen
}

// targetsOfPod returns those of TCP first.
func targetsOfPod(c *cluster.Cluster, pod *cluster.Pod, peers []cluster.Endpoint) []*target {
	client := sim.PodClient(pod)
	byProtocol := map[packet.Protocol][]*target{}
	add := func(service string, frontend cluster.Frontend, to netip.AddrPort, protocol packet.Protocol) {
		if !client.HasFamilyOf(to.Addr()) {
			return
		}
		t := newTarget(frontend)
		t.Service, t.ByCanary = service, true
		t.Address, t.To = to, to.String()
		t.Source = pod.Addrs[0]
		if protocol != packet.TCP {
			t.Protocol = protocol.String()
		}
		t.connections = []sim.Connection{{From: client, To: to, Protocol: protocol, Frontend: frontend}}
		byProtocol[protocol] = append(byProtocol[protocol], t)
	}
	for _, port := range plan.EssentialPorts(c) {
		for _, addr := range port.Service.ClusterIPs {
			to := netip.AddrPortFrom(addr, port.Port)
			add(port.Service.String(), c.FrontendAt(pod.Node, to, port.Protocol), to, port.Protocol)
		}
	}
	for _, peer := range peers {
		add(plan.PodToPod, cluster.Frontend{Kind: cluster.PodPort, Pod: peer.Pod}, peer.Addr, packet.TCP)
	}
	return append(byProtocol[packet.TCP], byProtocol[packet.UDP]...)
}

func observeFrom(ctx context.Context, canary Canary, pod *cluster.Pod, targets []*target) error {
	addresses := map[packet.Protocol][]netip.AddrPort{}
	for _, t := range targets {
		protocol := t.connections[0].Protocol
		addresses[protocol] = append(addresses[protocol], slices.Repeat([]netip.AddrPort{t.Address}, tries)...)
	}
	outcomes, err := canary.Probe(ctx, pod.Name, addresses[packet.TCP], addresses[packet.UDP])
	if err != nil {
		return fmt.Errorf("pod %s: %w", pod, err)
	}
	if len(outcomes) != tries*len(targets) {
		return fmt.Errorf("pod %s told of %d of %d connections", pod, len(outcomes), tries*len(targets))
	}
	for i, t := range targets {
		var ends []sim.Path
		for _, outcome := range outcomes[i*tries:][:tries] {
			ends = append(ends, sim.Path{Share: 1.0 / tries, Outcome: outcome})
		}
		t.Observed = sim.Tally(ends)
	}
	return nil
}
