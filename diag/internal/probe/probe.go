// Package probe makes real TCP connections to the addresses that a check
// simulates, and sets the model's prediction beside each.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const (
	// tries is how often each address is dialled. Each try may meet another backend.
	tries = 4
	// timeout lets a lost SYN be sent twice more.
	timeout      = 4 * time.Second
	atOnce       = 32
	maxAddresses = 1000
)

// DialFunc is a net.Dialer's DialContext.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Result is what the probes showed.
type Result struct {
	Probes []*analysis.Probe
	// ToExplain are the simulated connections that do not plainly work.
	ToExplain []sim.Connection
	// Skipped says that some ports are not TCP's, and were not probed.
	Skipped bool
}

// target is one address, and the simulated connections to it: one for each node
// at which it may arrive.
type target struct {
	analysis.Probe
	connections []sim.Connection
}

// Run probes the TCP addresses that the plan promises to an outside client.
func Run(ctx context.Context, p *plan.Plan, dial DialFunc) (*Result, error) {
	targets, skipped := findTargets(p)
	if len(targets) > maxAddresses {
		return nil, fmt.Errorf("--probe would dial %d addresses, and its limit is %d; name some Services, or use --node",
			len(targets), maxAddresses)
	}
	var dials errgroup.Group
	dials.SetLimit(atOnce)
	for _, t := range targets {
		dials.Go(func() error {
			t.observe(ctx, dial)
			return ctx.Err()
		})
	}
	if err := dials.Wait(); err != nil {
		return nil, err
	}
	result := &Result{Skipped: skipped}
	walker := &sim.Walker{Cluster: p.Cluster}
	for _, t := range targets {
		t.predict(walker, thisMachine(p, t.Source, t.connections[0].From))
		if t.Predicted.OK < 1 {
			result.ToExplain = append(result.ToExplain, t.connections...)
		}
		result.Probes = append(result.Probes, &t.Probe)
	}
	return result, nil
}

func findTargets(p *plan.Plan) (targets []*target, skipped bool) {
	fromOutside := *p
	fromOutside.From = []plan.NamedClient{{}}
	byAddress := map[netip.AddrPort]*target{}
	var conn sim.Connection
	add := func(column plan.Column) {
		// A wider scope adds connections between pods, and from the networks of other cards.
		if !conn.From.IsOutside() || conn.Frontend.Kind == cluster.PodPort || column.Where != "" {
			return
		}
		if conn.Frontend.Kind == cluster.HealthCheck { // it is promised only to the load balancer
			return
		}
		if conn.Protocol != packet.TCP {
			skipped = true
			return
		}
		t := byAddress[conn.To]
		if t == nil {
			t = newTarget(conn.Frontend)
			byAddress[conn.To] = t
			targets = append(targets, t)
		}
		t.connections = append(t.connections, conn)
	}
	for t := range p.Targets {
		for e := range p.Entries {
			fromOutside.Connections(&p.Targets[t], &p.Entries[e], &conn, add)
		}
	}
	return targets, skipped
}

func newTarget(frontend cluster.Frontend) *target {
	t := &target{Probe: analysis.Probe{Frontend: frontend}}
	t.Service, t.Tries = frontend.Name(), tries
	if frontend.Node != nil {
		t.Node = frontend.Node.Name
	}
	return t
}

// thisMachine returns the client that has the probes' source address, or the
// fallback if there is no such address.
func thisMachine(p *plan.Plan, source netip.Addr, fallback sim.Client) sim.Client {
	if !source.IsValid() {
		return fallback
	}
	if pod := p.Cluster.PodAt(source); pod != nil {
		return sim.PodClient(pod)
	}
	if n := p.Cluster.AddrOwner(source).Node; n != nil {
		return sim.Client{Node: n}
	}
	// A lone --from external:ADDRESS says how the nodes see this machine, behind a NAT.
	if len(p.From) == 1 && p.From[0].Addr.IsValid() && p.From[0].HasFamilyOf(source) {
		return p.From[0].Client
	}
	return sim.Client{Addr: source}
}

// observe dials the address. A cloud node's own address is often private, so if
// nothing answers there, its public one counts instead.
func (t *target) observe(ctx context.Context, dial DialFunc) {
	to := t.connections[0].To
	t.dial(ctx, dial, to)
	isServiceAddr := t.Frontend.Kind == cluster.LoadBalancer || t.Frontend.Kind == cluster.ExternalIP
	if t.Frontend.Node == nil || isServiceAddr {
		return
	}
	for _, public := range t.Frontend.Node.Public {
		if t.Observed.OK == 0 && public.Is4() == to.Addr().Is4() {
			t.dial(ctx, dial, netip.AddrPortFrom(public, to.Port()))
		}
	}
}

func (t *target) dial(ctx context.Context, dial DialFunc, to netip.AddrPort) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	t.Address, t.To = to, to.String()
	t.Source = sourceAddr(ctx, dial, t.To)
	ends := make([]sim.Path, tries)
	var dialling sync.WaitGroup
	for i := range ends {
		dialling.Go(func() {
			conn, err := dial(ctx, "tcp", t.To)
			ends[i] = sim.Path{Share: 1.0 / tries, Outcome: outcomeOf(err)}
			if err == nil {
				conn.Close()
			}
		})
	}
	dialling.Wait()
	t.Observed = sim.Tally(ends)
}

// sourceAddr returns this machine's address towards another, or zero if it has no route there.
func sourceAddr(ctx context.Context, dial DialFunc, to string) netip.Addr {
	// Connecting a UDP socket only chooses a route; it sends nothing.
	socket, err := dial(ctx, "udp", to)
	if err != nil {
		return netip.Addr{}
	}
	defer socket.Close()
	own, _ := netip.ParseAddrPort(socket.LocalAddr().String())
	return own.Addr().Unmap().WithZone("")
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
func (t *target) predict(walker *sim.Walker, from sim.Client) {
	if !from.IsOutside() { // a client inside meets such an address on its own node
		t.connections = t.connections[:1]
		t.connections[0].Entry = nil
	}
	var ends []sim.Path
	for i := range t.connections {
		t.connections[i].From = from
		for _, path := range walker.Walk(&t.connections[i]) {
			t.MayConnect = t.MayConnect || path.MayHandshake()
			ends = append(ends, sim.Path{Share: path.Share / float64(len(t.connections)), Outcome: path.Outcome})
		}
	}
	t.Client, t.From = from, from.String()
	t.Predicted = sim.Rounded(sim.Tally(ends))
}
