package cilium

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const (
	serviceText = `ID   Frontend              Service Type   Backend
7    0.0.0.0:31744/TCP     NodePort       1 => 10.1.0.3:8080/TCP (active)
                                          2 => 10.1.1.8:8080/TCP (terminating)
8    [fd00::1]:53/UDP/i    LoadBalancer
`
	serviceEntry = `{
  "spec": {"frontend-address": {"ip": "0.0.0.0", "port": 1}},
  "status": {"realized": {
    "backend-addresses": [
      {"ip": "10.1.0.3", "port": 8080, "state": "active"},
      {"ip": "10.1.1.8", "port": 8080, "state": "quarantined"}],
    "flags": {"type": "NodePort", "namespace": "shop", "name": "web", "extTrafficPolicy": "Local"},
    "frontend-address": {"ip": "10.0.0.5",
      "port": 31744, "protocol": "TCP", "scope": "internal"}}}}`
	statusText = `KVStore:                Ok   Disabled
KubeProxyReplacement:   False
KubeProxyReplacement Details:
  Status:      False
  Devices:     eth0  10.0.0.5 fe80::1 (Direct Routing), eth1 10.9.0.5
  Mode:        DSR
  Services:
  - NodePort:       Enabled (Range: 30000-32767)
Encryption:   Wireguard
  Mode:   Strict
`
)

var outputs = []struct {
	name, text string
	fragment   bool
	want       []string
}{
	{"service list", serviceText, false, []string{
		"whole", "2: 0.0.0.0:31744 tcp NodePort []", "2: > 10.1.0.3:8080 active", "3: > 10.1.1.8:8080 terminating",
		"4: [fd00::1]:53 udp LoadBalancer internal []"}},
	{"before protocols", "ID Frontend Service Type Backend\n1 10.96.0.1:443 ClusterIP 1 => 10.0.0.5:6443 (active)\n", false,
		[]string{"whole", "2: 10.96.0.1:443 ClusterIP []", "2: > 10.0.0.5:6443 active"}},
	{"no IDs", "Frontend Service Type Backend\n10.96.0.1:443/TCP ClusterIP\n", false,
		[]string{"whole", "2: 10.96.0.1:443 tcp ClusterIP []"}},
	{"grep", "7 0.0.0.0:31744 NodePort 1 => 10.1.0.3:80 (active)\n  3 => 10.1.0.9:80 (active)\n", true,
		[]string{"part", "1: 0.0.0.0:31744 NodePort []", "1: > 10.1.0.3:80 active"}},
	{"cut in a row", "Frontend Service Type Backend\n0.0.0.0:31744 NodePort 1 => 10.1.\n", false,
		[]string{"part", "2: 0.0.0.0:31744 NodePort []", "f:2: this is not a row of Cilium's service list"}},
	{"JSON", "[" + serviceEntry + "]", false, []string{
		"whole", "9: 10.0.0.5:31744 tcp NodePort shop/web internal [Local]", "5: > 10.1.0.3:8080 active",
		"6: > 10.1.1.8:8080 quarantined"}},
	{"JSON cut off", `[{"spec": {"frontend-address": {"ip": "0.0.0.0", "port": 1}}}`, false,
		[]string{"part", "1: 0.0.0.0:1 []", "f:1: Cilium's service list is cut off or is not valid JSON: EOF"}},
	{"empty JSON", "[]\n", false, []string{"whole"}},
	{"bpf lb list", `SERVICE ADDRESS          BACKEND ADDRESS (REVNAT_ID) (SLOT)
10.0.0.5:31744/TCP (1)   10.1.0.3:8080/TCP (6) (1)
10.96.0.7:0/ANY (0)      0.0.0.0:0 (0) (0) [ClusterIP, non-routable]
10.0.0.5:31744/TCP (0)   0.0.0.0:0 (6) (0) [NodePort, Local, l7-load-balancer] (L7LB Proxy Port: 1234)
10.0.0.5:31744/TCP (2)   backend 12 not found
`, false, []string{"whole", "4: 10.0.0.5:31744 tcp NodePort [Local l7-load-balancer]", "2: > 10.1.0.3:8080", "5: > invalid AddrPort"}},
	{"older bpf lb list", "SERVICE ADDRESS BACKEND ADDRESS\n10.96.0.7:80 10.1.0.3:8080 (8) (1)\n  0.0.0.0:0 (8) (0) [ClusterIP]\n", false,
		[]string{"whole", "3: 10.96.0.7:80 ClusterIP []", "2: > 10.1.0.3:8080"}},
	{"another frontend's row", "10.96.0.7:80 10.1.0.3:8080 (8) (1)\n  10.1.0.4:8080 (9) (1)\n", true,
		[]string{"part", "1: 10.96.0.7:80 []", "1: > 10.1.0.3:8080"}},
	{"status", statusText, false, []string{"4: False", "8: node ports 1", "5: [{eth0 [10.0.0.5 fe80::1]} {eth1 [10.9.0.5]}]", "6: DSR"}},
	{"brief status", "KubeProxyReplacement:   Strict   [eth0 10.0.0.5]\n", false,
		[]string{"1: Strict", "0: node ports 0", "1: [{eth0 [10.0.0.5]}]", "0:"}},
	{"status as JSON", `{"kube-proxy-replacement": {` + "\n" + `"deviceList": [{"name": "eth0", "ip": ["10.0.0.5"]}],` + "\n" +
		`"features": {"nodePort": {}}, "mode": "False"}}`, false, []string{"1: False", "3: node ports 2", "2: [{eth0 [10.0.0.5]}]", "0:"}},
}

func read(text string, fragment bool) (*Agent, []packet.Problem) {
	format, ok := Recognize(text, "cilium-dbg service list -o json")
	if !ok {
		return nil, nil
	}
	return Read(format, Output{Source: packet.Source{File: "f", Line: 1}, Text: text, Fragment: fragment})
}

func outline(agent *Agent, problems []packet.Problem) []string {
	var lines []string
	add := func(at Line, values ...any) {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintf("%d: %s", at.Source.Line, fmt.Sprintln(values...))), " "))
	}
	for _, listing := range []*Listing{agent.Services, agent.BPF} {
		if listing == nil {
			continue
		}
		lines = append(lines, map[bool]string{true: "whole", false: "part"}[listing.Whole])
		for _, f := range listing.Frontends {
			protocol := map[bool]string{true: f.Protocol.String()}[f.Protocol != 0]
			add(f.Line, f.Addr, protocol, f.Type, f.Service, map[bool]string{true: "internal"}[f.Internal], f.Flags)
			for _, b := range f.Backends {
				add(b.Line, ">", b.Addr, b.State)
			}
		}
	}
	if s := agent.Status; s != nil {
		add(s.Line, s.KubeProxyReplacement)
		add(s.NodePortLine, "node ports", s.NodePort)
		add(s.DevicesLine, s.Devices)
		add(s.ModeLine, s.Mode)
	}
	for _, p := range problems {
		lines = append(lines, p.Error())
	}
	return lines
}

func TestRead(t *testing.T) {
	for _, test := range outputs {
		agent, problems := read(test.text, test.fragment)
		if agent == nil {
			t.Errorf("%s: nothing was read: %v", test.name, problems)
		} else if diff := cmp.Diff(test.want, outline(agent, problems)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.name, diff)
		}
	}
}

func TestWithKeepsTheFullerOutput(t *testing.T) {
	var agent *Agent
	for _, text := range []string{serviceText, statusText, "9 0.0.0.0:1 NodePort\n", "KubeProxyReplacement: False\n"} {
		later, _ := read(text, false)
		agent = agent.With(later)
	}
	if !agent.Services.Whole || len(agent.Services.Frontends) != 2 || agent.Status.NodePort != Enabled || len(agent.OwnAddresses()) != 3 {
		t.Errorf("got %q", outline(agent, nil))
	}
}

func FuzzRead(f *testing.F) {
	for _, test := range outputs {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		agent, problems := read(text, false)
		if agent == nil {
			return
		}
		lines := strings.Split(text, "\n")
		for _, listing := range []*Listing{agent.Services, agent.BPF} {
			if listing == nil {
				continue
			}
			if listing.Whole && len(problems) > 0 {
				t.Fatalf("whole in spite of %v", problems)
			}
			for _, f := range listing.Frontends {
				if !strings.Contains(lines[f.Source.Line-1], f.Text) {
					t.Fatalf("%q is not on line %d", f.Text, f.Source.Line)
				}
			}
		}
	})
}
