package diag

import (
	"context"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/probe"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

type fakeConn struct {
	net.Conn
	own string
}

func (c fakeConn) Close() error { return nil }
func (c fakeConn) LocalAddr() net.Addr {
	return net.UDPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(c.own), 50000))
}

// network stands in for a dialer at the address own, and opens no socket.
// Connections to each address in ends meet its errors in turn; others succeed.
func network(own string, ends map[string][]error) probe.DialFunc {
	var mu sync.Mutex
	tries := map[string]int{}
	return func(_ context.Context, protocol, address string) (net.Conn, error) {
		mu.Lock()
		defer mu.Unlock()
		host, _, _ := net.SplitHostPort(address)
		if own == "" {
			return nil, syscall.ENETUNREACH
		} else if errs := ends[host]; protocol == "tcp" && errs != nil {
			tries[host]++
			return fakeConn{own: own}, errs[tries[host]%len(errs)]
		}
		return fakeConn{own: own}, nil
	}
}

const laptop = "10.156.0.9"

var (
	silence      = []error{os.ErrDeadlineExceeded}
	blocksLaptop = func(f *fixture) { f.rules("kube1", "raw", "-A PREROUTING -s "+laptop+"/32 -j DROP") }
	publicKube1  = func(f *fixture) {
		f.patch("Node/kube1", `status: {addresses: [{type: InternalIP, address: 10.156.0.40}, {type: ExternalIP, address: 203.0.113.40}]}`)
	}
)

var probeCases = listed([]scenario{
	{name: "all agree", check: CheckOptions{Probe: network(laptop, nil)}},
	{
		name: "one node is cut off", check: CheckOptions{Probe: network(laptop, map[string][]error{"10.156.0.41": silence})},
		want: []string{"error outside-the-nodes kube2"}, status: report.Failed, says: []string{"Allow TCP port 31906 from 10.156.0.9."},
	},
	{
		name:  "traffic between the nodes is lost",
		check: CheckOptions{Probe: network(laptop, map[string][]error{"10.156.0.40": silence, "10.156.0.41": {nil, os.ErrDeadlineExceeded}})},
		want:  []string{"error outside-the-nodes kube1,kube2"}, status: report.Failed, says: []string{"UDP 8472"},
	},
	{
		name: "refused", check: CheckOptions{Probe: network(laptop, map[string][]error{"10.156.0.40": {syscall.ECONNREFUSED}})},
		want: []string{"error outside-the-nodes kube1"}, status: report.Failed, says: []string{"does not listen"},
	},
	{
		name: "no route", check: CheckOptions{Probe: network("", nil)},
		want: []string{"warning outside-the-nodes kube1,kube2,kube3"}, status: report.Undecided, says: []string{"no route"},
	},
	{
		name: "a rule stops only this machine", edit: blocksLaptop, check: CheckOptions{Probe: network(laptop, map[string][]error{"10.156.0.40": silence})},
		want: []string{"error rule-blocks kube1 fixed"}, status: report.Failed,
	},
	{
		name: "what should fail works", edit: blocksLaptop, check: CheckOptions{Probe: network(laptop, nil)},
		want: []string{"error rule-blocks kube1 fixed", "warning model-wrong kube1"}, status: report.Failed, says: []string{"the model is wrong"},
	},
	{
		name: "a NAT hides this machine", edit: blocksLaptop,
		check: CheckOptions{From: []string{"external:198.51.100.7"}, Probe: network(laptop, map[string][]error{"10.156.0.41": silence})},
		want:  []string{"error outside-the-nodes kube2"}, status: report.Failed, says: []string{"from 198.51.100.7."},
	},
	{
		name: "only data is lost, so a handshake proves nothing", check: CheckOptions{Probe: network(laptop, nil)},
		edit: func(f *fixture) {
			f.rules("kube1", "raw", "-A PREROUTING -s "+laptop+"/32 -p tcp -m tcp ! --tcp-flags SYN SYN -j DROP")
		},
		want: []string{"error rule-blocks kube1 fixed"}, status: report.Failed,
	},
	{name: "the public address answers", edit: publicKube1, check: CheckOptions{Probe: network(laptop, map[string][]error{"10.156.0.40": silence})}},
	{
		name: "nor does the public address answer", edit: publicKube1,
		check: CheckOptions{Probe: network(laptop, map[string][]error{"10.156.0.40": silence, "203.0.113.40": silence})},
		want:  []string{"error outside-the-nodes kube1"}, status: report.Failed, says: []string{"that it is NATed to"},
	},
	{name: "enough nodes", check: CheckOptions{ExpectNodes: 3}},
	{
		name: "too few nodes", check: CheckOptions{ExpectNodes: 4},
		want: []string{"warning incomplete-input"}, status: report.Undecided, says: []string{"3 of the 4 expected"},
	},
})

func TestProbes(t *testing.T) { runScenarios(t, probeCases) }

func TestProbesStandBesideTheirPrediction(t *testing.T) {
	s := unpack(t, plain).load()
	for own, from := range map[string]string{laptop: "external:" + laptop, "10.156.0.41": "node:kube2", "10.42.1.2": "pod:default/billing"} {
		got := check(t, s, CheckOptions{Nodes: []string{"kube1"}, Probe: network(own, map[string][]error{"10.156.0.40": {nil, syscall.EHOSTUNREACH}})}).Probes
		if len(got) == 1 && strings.HasPrefix(got[0].From, from) {
			from = got[0].From
		}
		want := []report.Probe{{Service: "default/billing", Node: "kube1", From: from, To: "10.156.0.40:31906",
			Predicted: report.Outcomes{OK: 1}, Observed: report.Outcomes{OK: 0.5, Unreachable: 0.5}, Tries: 4}}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}
