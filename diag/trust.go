package diag

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/plan"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/probe"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file lets real connections decide what the rules cannot.

// Canary is a Service whose pods can make real connections. collect.Canary is one.
type Canary = probe.Canary

func (o CheckOptions) validateTrust() error {
	isInside := func(client string) bool {
		return strings.HasPrefix(client, "pod:") || strings.HasPrefix(client, "node:")
	}
	if o.TrustProbes && (len(o.From) > 1 || slices.ContainsFunc(o.From, isInside)) {
		return errors.New("--trust-probes connects from this machine, so it cannot answer for the clients of --from")
	}
	return nil
}

// runProbes connects from this machine, and from the canary's pods. If those cannot, the result says so.
func runProbes(ctx context.Context, p *plan.Plan, opts CheckOptions, result *report.Check) (*probe.Result, error) {
	if err := opts.validateTrust(); err != nil {
		return nil, err
	}
	probed, err := probeRealAddresses(ctx, p, opts.Probe, result)
	if err != nil || !opts.TrustProbes || opts.Canary == nil {
		return probed, err
	}
	if err := probed.AddInside(ctx, p.Cluster, opts.Canary); err != nil {
		unseen := report.Unseen{What: "real connections from the canary's pods (" + err.Error() + ")", Nodes: []string{}}
		result.Unseen = append(slices.Clip(result.Unseen), unseen)
	}
	return probed, nil
}

var errMadeUp = errors.New("the address is made up")

// probeRealAddresses never dials the placeholder of a node whose address is unknown, as that may be a stranger's.
func probeRealAddresses(ctx context.Context, p *plan.Plan, dial probe.DialFunc, result *report.Check) (*probe.Result, error) {
	madeUp := map[netip.Addr]bool{}
	var nodes []string
	for _, e := range p.Entries {
		if !e.Node.AddrsArePlaceholders {
			continue
		}
		nodes = append(nodes, e.Node.Name)
		for _, addr := range e.Node.Addrs {
			madeUp[addr] = true
		}
	}
	probed, err := probe.Run(ctx, p, func(ctx context.Context, network, address string) (net.Conn, error) {
		to, err := netip.ParseAddrPort(address)
		if err != nil || madeUp[to.Addr()] {
			return nil, errMadeUp
		}
		return dial(ctx, network, address)
	})
	if err != nil || nodes == nil {
		return probed, err
	}
	probed.Probes = slices.DeleteFunc(probed.Probes, func(p *analysis.Probe) bool { return madeUp[p.Address.Addr()] })
	result.Unseen = append(slices.Clip(result.Unseen), report.Unseen{What: "an address for real connections", Nodes: nodes})
	return probed, nil
}

// trustProbes settles the undecided findings that are only about ports at which every real connection works.
func trustProbes(result *report.Check, probes []*analysis.Probe) {
	tested, stillOpen := map[int]bool{}, map[int]bool{}
	var unproven []string
	for _, group := range result.Reachability {
		others := slices.DeleteFunc(slices.Clone(group.Ports), func(port report.Port) bool { return isProven(port, probes) })
		for _, r := range undecidedResults(group) {
			for _, port := range others {
				unproven = append(unproven, port.Service+" ("+port.Protocol+")")
			}
			for _, i := range r.Findings {
				stillOpen[i] = stillOpen[i] || len(others) > 0
				tested[i] = tested[i] || isTestedBy(&result.Findings[i], r)
			}
		}
	}
	for i := range result.Findings {
		f := &result.Findings[i]
		if tested[i] && !stillOpen[i] && f.Undecided && f.Severity != report.Error {
			f.Severity, f.Undecided = report.Info, false
			f.Details = append(f.Details, "Every real connection works, so under --trust-probes this sets no exit status.")
			result.RestsOnProbes = true
		}
	}
	if len(unproven) > 0 {
		slices.Sort(unproven)
		note := "Real connections have not shown that these work: " + english.List(slices.Compact(unproven), 10) + "."
		for i := range result.Findings {
			if f := &result.Findings[i]; tested[i] && f.Undecided {
				f.Details = append(f.Details, note)
			}
		}
	}
}

func undecidedResults(group report.Reachability) (results []report.Result) {
	for _, entry := range group.Entries {
		for _, r := range entry.Results {
			if r.Outcomes.Unknown > 0 {
				results = append(results, r)
			}
		}
	}
	return results
}

// isTestedBy reports whether probes can answer a finding that explains a result. They can stand in for
// a node's rules. They cannot for missing objects or nodes, or for a suspected rule that they do not meet.
func isTestedBy(f *report.Finding, r report.Result) bool {
	if f.ID == "incomplete-input" || f.ID == "other-dataplane" {
		return len(f.Nodes) > 0
	}
	return strings.HasPrefix(r.Client, "external")
}

// isProven reports whether a port was probed, and answers wherever it is meant to.
func isProven(port report.Port, probes []*analysis.Probe) bool {
	answered := false
	for _, p := range probes {
		if !isProbeOf(port, p) || p.MeetsNoBackend() {
			continue
		}
		if p.Observed.OK < 1 {
			return false
		}
		answered = true
	}
	return answered
}

func isProbeOf(port report.Port, p *analysis.Probe) bool {
	switch {
	case p.Service != port.Service:
		return false
	case port.Service == plan.PodToPod:
		return true
	case p.Frontend.Port != nil:
		return (&plan.Target{Port: p.Frontend.Port}).Describe() == port
	}
	return port.Protocol == "TCP" && port.NodePort == p.Address.Port()
}
