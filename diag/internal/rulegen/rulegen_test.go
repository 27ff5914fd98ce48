package rulegen

import (
	"flag"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func requireGolden(t *testing.T, name, got string) {
	t.Helper()
	dump, err := new(rules.Reader).Read(rules.Listing{Text: got})
	if err != nil || len(dump.Problems) > 0 {
		t.Fatalf("the rules do not parse: %v %v", err, dump)
	}
	file := filepath.Join("testdata", name+".nft")
	if *update {
		if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, _ := os.ReadFile(file); got != string(want) {
		t.Errorf("%s differs; got:\n%s", file, got)
	}
}

func webPort() ServicePort {
	here, there := netip.MustParseAddrPort("10.244.0.7:8080"), netip.MustParseAddrPort("10.244.1.7:8080")
	return ServicePort{
		Protocol: packet.TCP, Port: 80, NodePort: 30080,
		ClusterIPs:      []netip.Addr{netip.MustParseAddr("10.96.0.5")},
		LoadBalancerIPs: []netip.Addr{netip.MustParseAddr("203.0.113.9"), netip.MustParseAddr("2001:db8::9")},
		SourceRanges:    []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
		Endpoints:       []netip.AddrPort{here, there}, LocalEndpoints: []netip.AddrPort{here}, EndpointsKnown: true,
	}
}

func TestKubeProxyForEachTrafficPolicy(t *testing.T) {
	for name, edit := range map[string]func(*ServicePort){
		"cluster":        func(*ServicePort) {},
		"external-local": func(p *ServicePort) { p.ExternalPolicyLocal = true },
		"internal-local": func(p *ServicePort) { p.InternalPolicyLocal = true },
	} {
		port := webPort()
		edit(&port)
		requireGolden(t, name, KubeProxy(Proxy{PodRange: netip.MustParsePrefix("10.244.0.0/16"), Ports: []ServicePort{port}}))
	}
}

func TestSourceRangesApplyOnlyToTheirOwnFamily(t *testing.T) {
	port := webPort()
	port.Endpoints = []netip.AddrPort{netip.MustParseAddrPort("[fd00::7]:8080")}
	got := KubeProxy(Proxy{IPv6: true, Ports: []ServicePort{port}})
	if strings.Contains(got, "drop") || !strings.Contains(got, "ip6 daddr 2001:db8::9 tcp dport 80") {
		t.Errorf("IPv4 ranges must leave IPv6 clients alone; got:\n%s", got)
	}
}

func TestFirewallSummaries(t *testing.T) {
	requireGolden(t, "firewalld", Firewalld([]snapshot.Zone{
		{Name: "public", Default: true, Interfaces: []string{"eth0"}, Services: []string{"own", "ssh"}, Ports: []string{"8472/udp"}},
		{Name: "trusted", Target: "ACCEPT", Sources: []string{"10.244.0.0/16"}},
	}))
	requireGolden(t, "ufw", UFW([]snapshot.UFWRule{
		{To: "30000:32767/tcp", Action: "ALLOW IN", From: "Anywhere"},
		{To: "Anywhere on eth1", Action: "DENY", From: "192.0.2.7"},
	}))
}
