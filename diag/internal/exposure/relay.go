package exposure

import (
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file tries the load balancers that make connections of their own to the nodes or pods.

// relays is the scan of those load balancers.
type relays struct {
	cluster *cluster.Cluster
	clients []sim.Client
	walker  sim.Walker

	sightings   []sighting
	connections int
	assumptions []string
}

func scanRelays(ctx context.Context, c *cluster.Cluster, clients []sim.Client) *relays {
	r := &relays{cluster: c, clients: clients, walker: sim.Walker{Cluster: c, Done: ctx.Done()}}
	for _, s := range c.Services {
		for _, host := range relayHosts(s) {
			for _, p := range s.Ports {
				if ctx.Err() == nil {
					r.try(host, p)
				}
			}
		}
	}
	return r
}

// relayHosts returns the addresses and names of a Service's load balancer that never reach a node as such.
func relayHosts(s *cluster.Service) (hosts []string) {
	for _, addr := range s.ProxiedIPs {
		hosts = append(hosts, addr.String())
	}
	if s.Object == nil {
		return hosts
	}
	for _, ingress := range s.Object.Status.LoadBalancer.Ingress {
		if ingress.IP == "" && ingress.Hostname != "" {
			hosts = append(hosts, ingress.Hostname)
		}
	}
	return hosts
}

func (r *relays) try(host string, p *cluster.Port) {
	seen := sighting{port: port{p.Port, p.Protocol}, hostname: host, kind: cluster.LoadBalancer, service: p.Service}
	to := net.JoinHostPort(host, strconv.Itoa(int(p.Port)))
	onward, err := plan.Resolve(r.cluster, plan.TraceOptions{To: to, Protocol: p.Protocol.String()})
	if err != nil {
		seen.state = unknown
		seen.reason = "the input does not show where the load balancer sends connections"
		r.sightings = append(r.sightings, seen)
		return
	}
	r.assumptions = append(r.assumptions, onward.Assumptions...)
	for i := 0; i < len(onward.Connections) && seen.state != open; i++ {
		r.connections++
		state, path := judge(r.walker.Walk(&onward.Connections[i]))
		if state > seen.state {
			seen.state = state
			seen.reason = path.Reason()
		}
	}
	if seen.state == open && !slices.ContainsFunc(r.clients, func(client sim.Client) bool { return admits(p.Service, client.Addr) }) {
		seen.state = unknown
		seen.reason = "only the load balancer, which is not seen, enforces " + report.SourceRanges
	}
	if seen.state != closed {
		r.sightings = append(r.sightings, seen)
	}
}
