package diag

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const (
	// probeTries is how often each address is dialled. Each try may meet another backend.
	probeTries = 4
	// probeTimeout lets a lost SYN be sent twice more.
	probeTimeout = 4 * time.Second
	probesAtOnce = 32
	maxProbes    = 1000
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// probeTarget is one address, and the simulated connections to it: one for each node
// at which it may arrive.
type probeTarget struct {
	analysis.Probe
	connections []sim.Connection
}

// probe makes real connections, and puts them in the scope and the result. It
// returns the simulated ones that need explaining.
func (p *plan) probe(ctx context.Context, dial dialFunc, scope *analysis.Scope, result *report.Check) (suspects []sim.Connection, err error) {
	probes, skipped := p.probeTargets()
	if len(probes) > maxProbes {
		return nil, fmt.Errorf("--probe would dial %d addresses, and its limit is %d; name some Services, or use --node", len(probes), maxProbes)
	}
	if skipped {
		result.Notes = append(slices.Clip(result.Notes), "UDP and SCTP ports were simulated, but not probed.")
	}
	var dials errgroup.Group
	dials.SetLimit(probesAtOnce)
	for _, pr := range probes {
		dials.Go(func() error {
			pr.observe(ctx, dial)
			return ctx.Err()
		})
	}
	if err := dials.Wait(); err != nil {
		return nil, err
	}
	walker := &sim.Walker{Cluster: p.Cluster}
	for _, pr := range probes {
		if pr.predict(walker, p.prober(pr.Source, pr.connections[0].From)); pr.Predicted.OK < 1 {
			suspects = append(suspects, pr.connections...)
		}
		scope.Probes, result.Probes = append(scope.Probes, &pr.Probe), append(result.Probes, pr.Probe.Probe)
	}
	return suspects, nil
}

// probeTargets returns the TCP addresses that an outside client is promised.
func (p *plan) probeTargets() (probes []*probeTarget, skipped bool) {
	outside := *p
	outside.from = []namedClient{{}}
	byAddress := map[netip.AddrPort]*probeTarget{}
	var conn sim.Connection
	add := func(column) {
		switch {
		case conn.Frontend.Kind == cluster.HealthCheck: // promised only to the load balancer
			return
		case conn.Protocol != packet.TCP:
			skipped = true
			return
		case byAddress[conn.To] == nil:
			pr := &probeTarget{Probe: analysis.Probe{Offer: conn.Frontend, Probe: report.Probe{Service: conn.Frontend.Name(), Tries: probeTries}}}
			if conn.Frontend.Node != nil {
				pr.Node = conn.Frontend.Node.Name
			}
			byAddress[conn.To], probes = pr, append(probes, pr)
		}
		byAddress[conn.To].connections = append(byAddress[conn.To].connections, conn)
	}
	for t := range p.targets {
		for e := range p.entries {
			outside.connections(&p.targets[t], &p.entries[e], &conn, add)
		}
	}
	return probes, skipped
}

// prober returns this machine as a client. A lone --from external:ADDRESS says
// how the nodes see it, behind a NAT.
func (p *plan) prober(own netip.Addr, outsider sim.Client) sim.Client {
	owner := p.AddrOwner(own)
	pod := slices.IndexFunc(p.Pods, func(pod *cluster.Pod) bool { return !pod.HostNetwork && pod.Addr(own) == own })
	switch {
	case !own.IsValid():
		return outsider
	case pod >= 0:
		return sim.PodClient(p.Pods[pod])
	case owner.Node != nil:
		return sim.Client{Node: owner.Node}
	case len(p.from) == 1 && strings.HasPrefix(p.from[0].name, "external:") && p.from[0].IsOutside() && speaks(p.from[0].Client, own):
		return p.from[0].Client
	}
	return sim.Client{Addr: own}
}

// observe dials the address. A cloud node's own address is often private, so if
// nothing answers there, its public one counts instead.
func (pr *probeTarget) observe(ctx context.Context, dial dialFunc) {
	to := pr.connections[0].To
	pr.dial(ctx, dial, to)
	if pr.Offer.Node == nil {
		return
	}
	for _, public := range pr.Offer.Node.Public {
		if pr.Observed.OK == 0 && public.Is4() == to.Addr().Is4() && pr.Offer.Kind != cluster.LoadBalancer && pr.Offer.Kind != cluster.ExternalIP {
			pr.dial(ctx, dial, netip.AddrPortFrom(public, to.Port()))
		}
	}
}

func (pr *probeTarget) dial(ctx context.Context, dial dialFunc, to netip.AddrPort) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	pr.Address, pr.To, pr.Source = to, to.String(), netip.Addr{}
	// Connecting a UDP socket only chooses a route; it sends nothing.
	if route, err := dial(ctx, "udp", pr.To); err == nil {
		own, _ := netip.ParseAddrPort(route.LocalAddr().String())
		pr.Source = own.Addr().Unmap().WithZone("")
		route.Close()
	}
	ends := make([]sim.Path, probeTries)
	var tries sync.WaitGroup
	for i := range ends {
		tries.Go(func() {
			conn, err := dial(ctx, "tcp", pr.To)
			if ends[i].Share, ends[i].Outcome = 1.0/probeTries, outcomeOf(err); err == nil {
				conn.Close()
			}
		})
	}
	tries.Wait()
	pr.Observed = sim.Tally(ends)
}

func outcomeOf(err error) report.Outcome {
	const refusedOnWindows = syscall.Errno(10061)
	netErr, isNet := errors.AsType[net.Error](err)
	switch {
	case err == nil:
		return report.OK
	case errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, refusedOnWindows):
		return report.Refused
	case isNet && netErr.Timeout():
		return report.Timeout
	}
	return report.Unreachable
}

// predict simulates the probe. An address that no node holds arrives at each equally often.
func (pr *probeTarget) predict(walker *sim.Walker, from sim.Client) {
	if !from.IsOutside() { // it meets such an address on its own node
		pr.connections = pr.connections[:1]
		pr.connections[0].Entry = nil
	}
	var all []sim.Path
	for i := range pr.connections {
		pr.connections[i].From = from
		for _, walked := range walker.Walk(&pr.connections[i]) {
			stop := walked.Stop
			pr.MayConnect = pr.MayConnect || !walked.Outcome.Fails() || stop != nil && (stop.Kind == packet.Data || stop.Action == sim.PortHeld)
			all = append(all, sim.Path{Share: walked.Share / float64(len(pr.connections)), Outcome: walked.Outcome})
		}
	}
	pr.Client, pr.From, pr.Predicted = from, from.String(), rounded(sim.Tally(all))
}
