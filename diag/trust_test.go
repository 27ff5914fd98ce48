package diag

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// fakeCanary makes default/billing the canary. It opens no socket.
type fakeCanary struct {
	silentDNS bool
	err       error
}

func (fakeCanary) Service() string { return "default/billing" }

func (c fakeCanary) Probe(_ context.Context, _ string, tcp, dns []netip.AddrPort) ([]report.Outcome, error) {
	outcomes := slices.Repeat([]report.Outcome{report.OK}, len(tcp)+len(dns))
	if c.silentDNS {
		outcomes[len(tcp)] = report.Timeout
	}
	return outcomes, c.err
}

func trusting(ends map[string][]error, o CheckOptions) CheckOptions {
	o.TrustProbes, o.Probe = true, network(laptop, ends)
	return o
}

func withoutRules(patch string) func(*fixture) {
	return func(f *fixture) {
		f.apiOnly()
		f.patch("Service/billing", patch)
	}
}

const (
	rulesUnread  = "warning incomplete-input kube1,kube2,kube3"
	rulesTrusted = "info incomplete-input kube1,kube2,kube3"
)

var trustCases = listed([]scenario{
	{name: "all work", edit: withoutRules("{}"), check: trusting(nil, CheckOptions{}), want: only(rulesTrusted)},
	{
		name: "without trust", edit: withoutRules("{}"), check: CheckOptions{Probe: network(laptop, nil)},
		want: only(rulesUnread), status: report.Undecided,
	},
	{
		name: "one fails", edit: withoutRules("{}"), check: trusting(map[string][]error{"10.156.0.41": silence}, CheckOptions{}),
		want: []string{"error outside-the-nodes kube2", rulesUnread}, status: report.Failed,
	},
	{
		name: "a Local policy turns one away", edit: withoutRules("spec: {externalTrafficPolicy: Local}"),
		check: trusting(map[string][]error{"10.156.0.40": silence}, CheckOptions{}),
		want:  []string{"info local-policy kube1", "info local-policy kube1,kube2,kube3", rulesTrusted},
	},
	{
		name: "a certain error", edit: blocksLaptop, check: trusting(nil, CheckOptions{}),
		want: []string{"error rule-blocks kube1 fixed", "warning model-wrong kube1"}, status: report.Failed,
	},
	{
		name: "too few nodes", edit: withoutRules("{}"), check: trusting(nil, CheckOptions{ExpectNodes: 4}),
		want: []string{rulesTrusted, "warning incomplete-input"}, status: report.Undecided,
	},
	{
		name: "a UDP port", check: trusting(nil, CheckOptions{}),
		edit: func(f *fixture) {
			f.apiOnly()
			f.patch("Service/kube-dns", "spec: {type: NodePort, ports: [{name: dns, port: 53, protocol: UDP, nodePort: 30053}]}")
		},
		want: only(rulesUnread), status: report.Undecided, says: []string{"kube-system/kube-dns (UDP)"},
	},
	{
		name: "the cluster's own needs, with no canary", edit: withoutRules("{}"), check: trusting(nil, CheckOptions{Scope: "cluster"}),
		want: only(rulesUnread), status: report.Undecided, says: []string{"default/kubernetes (TCP)", "pod to pod"},
	},
	{
		name: "the canary reaches them", edit: withoutRules("{}"),
		check: trusting(nil, CheckOptions{Scope: "cluster", Canary: fakeCanary{}}), want: only(rulesTrusted),
	},
	{
		name: "the canary loses a query", edit: withoutRules("{}"), check: trusting(nil, CheckOptions{Canary: fakeCanary{silentDNS: true}}),
		want: []string{"error outside-the-nodes kube2,kube3", rulesTrusted}, status: report.Failed, says: []string{"kube-system/kube-dns"},
	},
	{
		name: "the canary cannot probe", edit: withoutRules("{}"),
		check: trusting(nil, CheckOptions{Scope: "cluster", Canary: fakeCanary{err: errors.New("forbidden")}}),
		want:  only(rulesUnread), status: report.Undecided,
	},
})

func TestTrustProbes(t *testing.T) { runScenarios(t, trustCases) }

func TestThisMachineProbesNoPodInAWideScope(t *testing.T) {
	probes := check(t, unpack(t, plain).load(), CheckOptions{Scope: "all", Probe: network(laptop, nil)}).Probes
	isNotOfANode := func(p report.Probe) bool { return p.Node == "" }
	if len(probes) != 3 || slices.ContainsFunc(probes, isNotOfANode) {
		t.Errorf("got %+v, want the node port of each node", probes)
	}
}

func TestAPassSaysWhetherItRestsOnProbes(t *testing.T) {
	f := unpack(t, plain)
	if check(t, f.load(), trusting(nil, CheckOptions{Canary: fakeCanary{}})).RestsOnProbes {
		t.Error("the rules decide, yet the pass rests on probes")
	}
	f.apiOnly()
	if !check(t, f.load(), trusting(nil, CheckOptions{})).RestsOnProbes {
		t.Error("there are no rules, yet the pass does not rest on probes")
	}
}

func TestAMadeUpAddressIsNotDialled(t *testing.T) {
	f := unpack(t, plain)
	f.apiOnly()
	f.patch("Node/kube1", "status: {addresses: []}")
	f.patch("Pod/*", "status: {hostIP: ''}")
	fake := network(laptop, nil)
	got := check(t, f.load(), CheckOptions{Probe: func(ctx context.Context, protocol, address string) (net.Conn, error) {
		if address != "10.156.0.41:31906" && address != "10.156.0.42:31906" {
			t.Errorf("%s is dialled", address)
		}
		return fake(ctx, protocol, address)
	}})
	if unseen := got.Unseen[len(got.Unseen)-1]; len(got.Probes) != 2 || !slices.Equal(unseen.Nodes, []string{"kube1"}) {
		t.Errorf("got the probes %v, and %v as unseen", got.Probes, unseen)
	}
}
