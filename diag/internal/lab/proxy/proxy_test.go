//go:build lab && linux

package proxy

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

var seed = flag.Uint64("seed", 2, "picks the Services")

const services = 6

// backends are the recording's pods that the Services can select, each with an address in both families.
var backends = []struct {
	name, node string
	addrs      [2]string
}{
	{"gitea-ch7mm", "pool-x7f2", [2]string{"10.244.1.2", "fde1:95ae:244:1::2"}},
	{"gitea-ztcnx", node, [2]string{"10.244.2.2", "fde1:95ae:244:2::2"}},
}

// service is what stays the same of one. Each of its families, 0 for IPv4 and 1 for IPv6, has three addresses.
type service struct {
	number   int
	families []int
}

func (s service) name() string  { return fmt.Sprint("random-", s.number) }
func (s service) nodePort() int { return 31000 + s.number }

func (s service) addrs(formats ...string) (addrs []string) {
	for _, family := range s.families {
		addrs = append(addrs, fmt.Sprintf(formats[family], s.number+1))
	}
	return addrs
}

func (s service) clusterIPs() []string      { return s.addrs("10.254.7.%d", "fde1:95ae:96::7:%d") }
func (s service) loadBalancerIPs() []string { return s.addrs("192.0.2.%d", "2001:db8:1::%d") }
func (s service) externalIPs() []string     { return s.addrs("192.0.2.10%d", "2001:db8:2::%d") }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// roll returns the Service with a random spec, and the slices that the endpoint controller would write for it.
func (s service) roll(random *rand.Rand) (manifest object, endpointSlices []object) {
	selector := pick(random, object{"app": "gitea"}, object{"app": "gitea"}, object{"pod": backends[0].name},
		object{"pod": backends[0].name}, object{"pod": backends[1].name}, object{"pod": "none"})
	spec := object{
		"type": "LoadBalancer", "selector": selector, "clusterIP": s.clusterIPs()[0], "clusterIPs": s.clusterIPs(),
		"ports":                 []object{{"name": "web", "protocol": "TCP", "port": 80, "targetPort": 8443, "nodePort": s.nodePort()}},
		"externalTrafficPolicy": pick(random, "Cluster", "Local"),
		"internalTrafficPolicy": pick(random, "Cluster", "Cluster", "Local"),
		"sessionAffinity":       pick(random, "None", "ClientIP"),
		"externalIPs":           pick(random, nil, s.externalIPs()),
		"loadBalancerSourceRanges": pick(random, nil, []string{"198.51.100.0/24"}, []string{"203.0.113.0/24", "2001:db8:9::/48"},
			[]string{"172.31.16.0/24", "fde1:95ae:1::/64"}),
		"sessionAffinityConfig": object{"clientIP": object{"timeoutSeconds": 600}},
	}
	if spec["externalTrafficPolicy"] == "Local" {
		spec["healthCheckNodePort"] = s.nodePort() + 100
	}
	var ingress []object
	for i, family := range s.families {
		ingress = append(ingress, object{"ip": s.loadBalancerIPs()[i]})
		spec["ipFamilies"] = append(stringsOf(spec["ipFamilies"]), []string{"IPv4", "IPv6"}[family])
		endpointSlices = append(endpointSlices, s.slice(family, selector))
	}
	return object{
		"apiVersion": "v1", "kind": "Service", "metadata": object{"namespace": "staging", "name": s.name()},
		"spec": spec, "status": object{"loadBalancer": object{"ingress": ingress}},
	}, endpointSlices
}

func stringsOf(list any) []string {
	texts, _ := list.([]string)
	return texts
}

func (s service) slice(family int, selector object) object {
	var endpoints []object
	for _, pod := range backends {
		if selector["app"] != nil || selector["pod"] == pod.name {
			endpoints = append(endpoints, object{"addresses": []string{pod.addrs[family]}, "nodeName": pod.node})
		}
	}
	return object{
		"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": []string{"IPv4", "IPv6"}[family],
		"metadata": object{
			"namespace": "staging", "name": fmt.Sprint(s.name(), "-", family), "labels": object{"kubernetes.io/service-name": s.name()},
		},
		"ports": []object{{"name": "web", "protocol": "TCP", "port": 8443}}, "endpoints": endpoints,
	}
}

// connections returns those to all of the Service's addresses, from each kind of client that the node handles.
func (s service) connections() (all []diag.TraceOptions) {
	add := func(addr string, port int, from, entry string) {
		all = append(all, diag.TraceOptions{To: net.JoinHostPort(addr, fmt.Sprint(port)), From: from, Entry: entry})
	}
	for i, family := range s.families {
		outside := "external:" + []string{"198.51.100.7", "2001:db8:9::7"}[family]
		for _, from := range []string{"node:" + node, "pod:staging/" + backends[1].name} {
			add(nodeAddrs[family], s.nodePort(), from, "")
			add(s.clusterIPs()[i], 80, from, "")
			add(s.loadBalancerIPs()[i], 80, from, "")
		}
		add(nodeAddrs[family], s.nodePort(), outside, "")
		add(s.loadBalancerIPs()[i], 80, outside, node)
		add(s.externalIPs()[i], 80, outside, node)
		add([]string{"127.0.0.1", "::1"}[family], s.nodePort(), "node:"+node, "")
	}
	return all
}

// lab is the recording with random Services, as the real kube-proxy last wrote its rules.
type lab struct {
	random   *rand.Rand
	services []service
	recorded []object
	// items are all the objects now.
	items []object
	now   *diag.Snapshot
	// outcomes counts how the compared connections end.
	outcomes map[string]int
}

// roll changes every Service, and returns the command that does so.
func (l *lab) roll(t *testing.T) string {
	var manifests []object
	l.items = slices.Clone(l.recorded)
	for _, s := range l.services {
		manifest, endpointSlices := s.roll(l.random)
		manifests = append(manifests, manifest)
		l.items = append(append(l.items, manifest), endpointSlices...)
	}
	file := filepath.Join(t.TempDir(), "services.json")
	writeList(t, file, manifests)
	return "kubectl apply -f '" + file + "'"
}

func (l *lab) record(t *testing.T, flags ...string) {
	var err error
	l.now, err = diag.Load(t.Context(), diag.Input{Path: record(t, l.items, flags...)})
	must(t, err)
}

// compare predicts what a command does, and then has the real kube-proxy write its rules with some flags.
func (l *lab) compare(t *testing.T, command string, flags ...string) {
	before := l.now
	l.record(t, flags...)
	for _, s := range l.services {
		for _, conn := range s.connections() {
			want := l.ends(t, l.now, conn)
			conn.WhatIf = []string{command}
			if got := l.ends(t, before, conn); !slices.Equal(got, want) {
				t.Errorf("%s → %s (%s):\npredicted %q\nreal      %q", conn.From, conn.To, s.name(), got, want)
			}
		}
	}
}

// ends says what share of a connection ends how, at which pod, and with which source address.
func (l *lab) ends(t *testing.T, s *diag.Snapshot, conn diag.TraceOptions) (ends []string) {
	result, err := diag.Trace(t.Context(), s, conn)
	must(t, err)
	shares := map[string]float64{}
	for _, path := range result.Paths {
		shares[fmt.Sprint(path.Outcome, " ", path.Backend, " ", path.SeenSource)] += path.Share
		l.outcomes[string(path.Outcome)]++
	}
	for _, end := range slices.Sorted(maps.Keys(shares)) {
		ends = append(ends, fmt.Sprintf("%.2f %s", shares[end], end))
	}
	return ends
}

func TestPredictedRulesDoWhatRealOnesDo(t *testing.T) {
	addCard(t)
	l := &lab{random: rand.New(rand.NewPCG(*seed, 0)), outcomes: map[string]int{}}
	_, l.recorded = unpack(t)
	for _, item := range l.recorded {
		if metadata := item["metadata"].(object); item["kind"] == "Pod" {
			metadata["labels"].(object)["pod"] = metadata["name"]
		}
	}
	for number := range services {
		l.services = append(l.services, service{number, [][]int{{0, 1}, {0}, {1}}[number%3]})
	}
	const iptables, nftables = "--proxy-mode=iptables", "--proxy-mode=nftables"
	l.roll(t)
	l.record(t, iptables)
	t.Run("apply in iptables mode", func(t *testing.T) { l.compare(t, l.roll(t), iptables) })
	t.Run("switch to nftables mode", func(t *testing.T) { l.compare(t, node+": kube-proxy "+nftables, nftables) })
	t.Run("apply in nftables mode", func(t *testing.T) { l.compare(t, l.roll(t), nftables) })
	t.Run("switch to iptables mode", func(t *testing.T) { l.compare(t, node+": kube-proxy "+iptables, iptables) })
	l.record(t, iptables, "--masquerade-all")
	t.Run("apply with masqueradeAll", func(t *testing.T) { l.compare(t, l.roll(t), iptables, "--masquerade-all") })
	t.Logf("paths by outcome: %v", l.outcomes)
	if l.outcomes["ok"] == 0 || l.outcomes["timeout"] == 0 || l.outcomes["refused"] == 0 {
		t.Error("the connections are too much alike to prove anything")
	}
}
