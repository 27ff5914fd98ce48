package diag

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/synth"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func expose(t testing.TB, s *Snapshot, opts ExposureOptions) *report.Exposure {
	t.Helper()
	got, err := Exposure(t.Context(), s, opts)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

// portLines gives "PORT/PROTOCOL KIND REACHES NODE,NODE" for each entry, and what it bypasses.
func portLines(entries []report.ExposedPort) (lines []string) {
	for _, e := range entries {
		line := strings.TrimSpace(fmt.Sprintf("%d/%s %s %s %s", e.Port, e.Protocol, e.Kind, e.Reaches, strings.Join(e.Nodes, ",")))
		for _, b := range e.Bypasses {
			line += fmt.Sprintf(" despite %s on %s", b.Despite, strings.Join(b.Nodes, ","))
		}
		lines = append(lines, line)
	}
	return lines
}

// The entries of the plain recording.
const (
	billingPort = "31906/tcp node port default/billing kube1,kube2,kube3"
	apiPort     = "6443/tcp program kube-apiserver kube1"
	tunnelPort  = "8472/udp program the node itself kube1,kube2,kube3"
	healthzPort = "10256/tcp program kube-proxy kube1,kube2,kube3"
)

// denyInput makes a default-deny firewall that lets the tunnel and some more rules' traffic in.
func denyInput(f *fixture, nodes string, more ...string) {
	f.rules(nodes, "filter", slices.Concat([]string{
		"-A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT", "-A INPUT -i lo -j ACCEPT",
		"-A INPUT -p udp -m udp --dport 8472 -j ACCEPT",
	}, more, []string{"-A INPUT -j DROP"})...)
}

func withoutUFWsNodePorts(f *fixture) {
	f.replace("nodes/*/iptables-nft-save.txt", `^-A ufw-user-input .*30000:32767.*\n`, "")
}

type exposureCase struct {
	name, from string
	edit       func(*fixture)
	opts       ExposureOptions
	// open has the entries that must be there. Of those with the same ports, there may be no others.
	open, unknown []string
	// closed are ports that must be in neither list.
	closed []uint16
	unseen []string
	status report.Status
}

var exposureCases = []exposureCase{
	{name: "no firewall", open: []string{apiPort, tunnelPort, healthzPort, billingPort}, closed: []uint16{2379, 10249}},
	{name: "default deny", edit: func(f *fixture) { denyInput(f, "kube2") }, open: []string{
		billingPort + " despite iptables-nft filter INPUT on kube2", "10256/tcp program kube-proxy kube1,kube3"}},
	{name: "the firewall opens the node port", open: []string{billingPort},
		edit: func(f *fixture) { denyInput(f, "*", "-A INPUT -p tcp -m tcp --dport 31906 -j ACCEPT") }, closed: []uint16{6443, 10256}},
	{name: "the firewall admits only its own network", open: []string{billingPort + " despite iptables-nft filter INPUT on kube1", apiPort},
		edit: func(f *fixture) { denyInput(f, "kube1", "-A INPUT -s 10.156.0.0/24 -j ACCEPT") }},
	{name: "a client that the firewall admits", opts: ExposureOptions{From: []string{"10.156.0.9"}}, open: []string{billingPort},
		edit: func(f *fixture) { denyInput(f, "kube1", "-A INPUT -s 10.156.0.0/24 -j ACCEPT") }},
	{name: "ufw beside kube-proxy's nftables", from: "ufw-healthy", edit: withoutUFWsNodePorts, closed: []uint16{10256},
		open: []string{"32610/tcp node port demo/whoami nuc-1,nuc-2,nuc-3 despite ufw on nuc-1,nuc-2,nuc-3"}},
	{name: "ufw with the node ports opened", from: "ufw-healthy", open: []string{"32610/tcp node port demo/whoami nuc-1,nuc-2,nuc-3"}},
	{name: "firewalld", from: "firewalld-nft-healthy",
		edit: func(f *fixture) { f.replace("nodes/ctl01/nft-ruleset.txt", `^.*dport 30000-32767.*\n`, "") },
		open: []string{"30036/tcp node port demo/grafana app01,app02,ctl01 despite firewalld on ctl01"}},
	{name: "source ranges", from: "source-ranges-iptables", closed: []uint16{443}, opts: ExposureOptions{From: []string{"192.0.2.9"}},
		open: []string{"32614/tcp node port default/frontend atlas,boreas,castor despite loadBalancerSourceRanges on atlas,boreas,castor"}},
	{name: "a client in the source ranges", from: "source-ranges-iptables", opts: ExposureOptions{From: []string{"198.51.100.9"}},
		open: []string{
			"443/tcp load balancer default/frontend atlas,boreas,castor", "32614/tcp node port default/frontend atlas,boreas,castor"}},
	{name: "a load balancer's address behind a firewall", from: "healthy-loadbalancer-routed", opts: ExposureOptions{
		WhatIf: []string{"iptables -A INPUT -p tcp --dport 80 -j DROP"}},
		open: []string{"80/tcp load balancer default/gen k8s-cp,k8s-w1,k8s-w2 despite iptables-nft filter INPUT on k8s-cp,k8s-w1,k8s-w2"}},
	{name: "a load balancer that connects itself", from: "healthy-loadbalancer-appliance", open: []string{"80/tcp load balancer default/gen"},
		edit: func(f *fixture) {
			f.patch("Service/gen", "{status: {loadBalancer: {ingress: [{hostname: lb.example.com}]}}}")
		}},
	{name: "a load balancer that publishes the cluster IP", open: []string{"80/tcp load balancer default/billing kube1,kube2,kube3"},
		edit: func(f *fixture) {
			f.patch("Service/billing", "{spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{ip: 10.254.160.127}]}}}")
		}},
	{name: "source ranges that only a load balancer enforces", from: "healthy-loadbalancer-appliance", status: report.Undecided,
		unknown: []string{"80/tcp load balancer default/gen"}, edit: func(f *fixture) {
			f.patch("Service/gen", "{status: {loadBalancer: {ingress: [{ip: 192.0.2.1, ipMode: Proxy}]}}}")
			f.patch("Service/gen", "{spec: {loadBalancerSourceRanges: [192.0.2.0/24]}}")
		}},
	{name: "hostPort", from: "healthy-ingress-hostport",
		opts: ExposureOptions{WhatIf: []string{"app01: iptables -I INPUT -p tcp --dport 80 -j DROP"}},
		open: []string{"80/tcp hostPort ingress-nginx/nginx-ingress-controller-9sccm and ingress-nginx/nginx-ingress-controller-tbfhb " +
			"app01,app02 despite iptables-legacy filter INPUT on app01"}},
	{name: "both families", from: "dual-stack-healthy", opts: ExposureOptions{
		WhatIf: []string{"cp-0: iptables -A INPUT -p tcp -j DROP", "cp-0: ip6tables -A INPUT -p tcp -j DROP"}},
		open: []string{"32549/tcp node port staging/gitea cp-0,pool-m9q4,pool-x7f2 " +
			"despite iptables-legacy filter INPUT on cp-0 despite ip6tables-legacy filter INPUT on cp-0"}},

	{name: "a DNAT rule", open: []string{"8080/tcp NAT rule default/billing-6zm5p kube2 despite iptables-nft filter INPUT on kube2"},
		edit: func(f *fixture) {
			denyInput(f, "kube2")
			f.rules("kube2", "nat", "-A PREROUTING -p tcp -m addrtype --dst-type LOCAL -m tcp --dport 8080 -j DNAT --to-destination 10.42.1.2:80")
		}},
	{name: "a DNAT rule for a range", closed: []uint16{6999, 7002},
		open: []string{"7000/tcp NAT rule default/billing-6zm5p kube2", "7001/tcp NAT rule default/billing-6zm5p kube2"},
		edit: func(f *fixture) {
			f.rules("kube2", "nat", "-A PREROUTING -d 10.156.0.41/32 -p tcp -m tcp --dport 7000:7001 -j DNAT --to-destination 10.42.1.2:80")
		}},
	{name: "a DNAT rule for every port", unseen: []string{"all the ports of NAT rules for wide ranges"}, status: report.Undecided,
		edit: func(f *fixture) {
			f.rules("kube2", "nat", "-A PREROUTING -d 10.156.0.41/32 -p tcp -j DNAT --to-destination 10.42.1.2:80")
		}},
	{name: "a redirection", open: []string{"443/tcp NAT rule 10.156.0.40:6443 kube1"},
		edit: func(f *fixture) {
			f.rules("kube1", "nat", "-A PREROUTING -p tcp -m tcp --dport 443 -j REDIRECT --to-ports 6443")
		}},
	{name: "a socket that is bound to a bridge", closed: []uint16{67},
		edit: func(f *fixture) { f.append("nodes/kube2/ss.txt", "udp UNCONN 0 0 0.0.0.0%cni0:67 0.0.0.0:*") }},

	{name: "a match that is not modelled", open: []string{"10256/tcp program kube-proxy kube2,kube3"}, status: report.Undecided,
		unknown: []string{"10256/tcp program kube-proxy kube1"},
		edit: func(f *fixture) {
			f.rules("kube1", "filter", "-A INPUT -p tcp -m tcp --dport 10256 -m geoip --source-country XX -j DROP")
		}},
	{name: "an unknown port that is allowed", open: []string{"10256/tcp program kube-proxy kube2,kube3"}, status: report.Undecided,
		unknown: []string{"10256/tcp program kube-proxy kube1"}, opts: ExposureOptions{Allow: []string{"1-65535"}},
		edit: func(f *fixture) {
			f.rules("kube1", "filter", "-A INPUT -p tcp -m tcp --dport 10256 -m geoip --source-country XX -j DROP")
		}},
	{name: "dropped or rejected", closed: []uint16{6443}, edit: func(f *fixture) {
		f.rules("kube1", "filter", "-A INPUT -p tcp -m tcp --dport 6443 -m geoip --source-country XX -j DROP",
			"-A INPUT -p tcp -m tcp --dport 6443 -j REJECT")
	}},
	{name: "sockets not read", edit: func(f *fixture) { f.remove("nodes/kube1/ss.txt") }, unseen: []string{"listening sockets"},
		status: report.Undecided, opts: ExposureOptions{Allow: []string{"1-65535"}}},
	{name: "an empty list of sockets", edit: func(f *fixture) { f.write("nodes/kube1/ss.txt", "") }, unseen: []string{"listening sockets"},
		status: report.Undecided},
	{name: "no node read", edit: (*fixture).apiOnly, unknown: []string{billingPort},
		unseen: []string{"rules", "listening sockets", "addresses"}, status: report.Undecided},

	{name: "all allowed", opts: ExposureOptions{Allow: []string{"6443", "8472/udp", "10256/TCP", "30000-32767/tcp"}}},
	{name: "allowed for the other protocol", opts: ExposureOptions{Allow: []string{"1-65535/tcp"}}, status: report.Failed},
	{name: "none allowed", opts: ExposureOptions{Allow: []string{"none"}}, status: report.Failed},
}

func TestExposure(t *testing.T) {
	for _, tc := range exposureCases {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			f := unpack(t, cmp.Or(tc.from, plain))
			if tc.edit != nil {
				tc.edit(f)
			}
			snapshot := f.load()
			got := expose(t, snapshot, tc.opts)
			tc.compare(t, got)
			for _, entry := range got.Open {
				if entry.Despite != "" {
					requireCloses(t, snapshot, tc.opts, entry)
				}
			}
		})
	}
}

func (tc *exposureCase) compare(t *testing.T, got *report.Exposure) {
	open := portLines(got.Open)
	asked := slices.DeleteFunc(slices.Clone(open), func(line string) bool {
		port, _, _ := strings.Cut(line, " ")
		return !slices.ContainsFunc(tc.open, func(want string) bool { return strings.HasPrefix(want, port+" ") })
	})
	if unknown := portLines(got.Unknown); !slices.Equal(asked, tc.open) || !slices.Equal(unknown, tc.unknown) {
		t.Errorf("open: %q\nwant  %q\nunknown: %q\nwant     %q", open, tc.open, unknown, tc.unknown)
	}
	for _, entry := range slices.Concat(got.Open, got.Unknown) {
		if slices.Contains(tc.closed, entry.Port) {
			t.Errorf("port %d is not closed: %+v", entry.Port, entry)
		}
	}
	var unseen []string
	for _, u := range got.Unseen {
		unseen = append(unseen, u.What)
	}
	if !slices.Equal(unseen, tc.unseen) || got.Status() != tc.status {
		t.Errorf("status %d with %q unseen, want %d and %q", got.Status(), unseen, tc.status, tc.unseen)
	}
}

// requireCloses gives an entry's commands to --what-if. The port must then bypass nothing, and do so again after the undo.
func requireCloses(t *testing.T, s *Snapshot, opts ExposureOptions, entry report.ExposedPort) {
	if entry.Close == nil {
		t.Errorf("there is no way to close port %d", entry.Port)
		return
	}
	bypassesAfter := func(lines func(report.Script) []string) bool {
		for _, script := range entry.Close.Scripts {
			for _, node := range script.Nodes {
				opts.WhatIf = append(slices.Clip(opts.WhatIf), node+": "+strings.Join(lines(script), " && "))
			}
		}
		return slices.ContainsFunc(expose(t, s, opts).Open, func(e report.ExposedPort) bool { return e.Port == entry.Port && e.Despite != "" })
	}
	// --what-if cannot delete a chain. The lab runs the whole undo.
	deletesChain := func(line string) bool { return strings.Contains(line, " -X ") }
	if bypassesAfter(func(script report.Script) []string { return script.Run }) {
		t.Errorf("port %d is still open after %+v", entry.Port, entry.Close)
	}
	if !bypassesAfter(func(script report.Script) []string { return slices.DeleteFunc(slices.Clone(script.Undo), deletesChain) }) {
		t.Errorf("port %d is still closed after the undo of %+v", entry.Port, entry.Close)
	}
}

func TestClosingAPortBreaksNothingInside(t *testing.T) {
	f := unpack(t, plain)
	denyInput(f, "*")
	snapshot := f.load()
	script := expose(t, snapshot, ExposureOptions{}).Open[0].Close.Scripts[0]
	closing := []string{strings.Join(script.Run, " && ")}
	for from, want := range map[string]float64{"external": 0, "node:kube1": 1, "node:kube2": 1, "pod:default/billing-pbss4": 1} {
		if got := trace(t, snapshot, TraceOptions{To: "kube2:31906", From: from, WhatIf: closing}).Outcomes.OK; got != want {
			t.Errorf("from %s, a share of %v works; want %v", from, got, want)
		}
	}
}

// Where pods have addresses on the nodes' network, no network tells them from a neighbour.
func TestOnlyARealClientIsKeptOutByItsAddress(t *testing.T) {
	snapshot := load(t, recorded("vpc-cni-healthy"))
	opts := ExposureOptions{WhatIf: []string{"iptables -A INPUT -p tcp --dport 30000:32767 -j DROP"}}
	if got := expose(t, snapshot, opts).Open[0]; got.Despite == "" || got.Close != nil {
		t.Errorf("for made-up clients: %+v, closed by %+v", got, got.Close)
	}
	opts.From = []string{"192.168.32.103"}
	requireCloses(t, snapshot, opts, expose(t, snapshot, opts).Open[0])
}

func TestExposureTriesSecondCards(t *testing.T) {
	for from, want := range map[string][]string{
		"external":     {"192.168.200.11", "192.168.200.12", "192.168.200.13"},
		"203.0.113.50": {"192.168.200.13"}, // the others filter by reverse path
	} {
		open := expose(t, load(t, recorded("rp-filter-two-nics")), ExposureOptions{From: []string{from}}).Open
		want = append([]string{"192.168.178.19", "192.168.178.20", "192.168.178.21"}, want...)
		if got := open[len(open)-1]; got.Port != 32089 || !slices.Equal(got.Addresses, want) {
			t.Errorf("from %s, port %d is open at %v; want 32089 at %v", from, got.Port, got.Addresses, want)
		}
	}
}

func TestExposureRefusesBadOptions(t *testing.T) {
	snapshot := load(t, recorded(plain))
	for _, spec := range []string{"", "0", "65536", "ssh", "22/icmp", "22/", "30-20", "1-", "-1"} {
		_, err := Exposure(t.Context(), snapshot, ExposureOptions{Allow: []string{spec}})
		if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("--allow %q", spec)) {
			t.Errorf("--allow %q: %v", spec, err)
		}
	}
	// No port is open to a client that cannot dial any, and that must not pass for a result.
	if _, err := Exposure(t.Context(), snapshot, ExposureOptions{From: []string{"2001:db8::1"}}); err == nil {
		t.Error("an IPv6 client of an IPv4 cluster is no error")
	}
}

func BenchmarkExposure(b *testing.B) {
	files := sized(synth.Cluster{}, 100, 1000, 5).Snapshot()
	for name, whatIf := range map[string][]string{"plain": nil, "all-bypassed": {"iptables-nft -A INPUT -p tcp -j DROP"}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				got := expose(b, load(b, Input{FS: files}), ExposureOptions{WhatIf: whatIf})
				if len(got.Open) < 1000 || (got.Open[0].Close != nil) != (whatIf != nil) {
					b.Fatalf("%d ports are open, the first %+v", len(got.Open), got.Open[0])
				}
			}
		})
	}
}
