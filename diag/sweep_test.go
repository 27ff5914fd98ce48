package diag

import (
	"encoding/json"
	"flag"
	"maps"
	"math/rand/v2"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var thorough = flag.Bool("thorough", false, "try every case of the property tests, not a sample")

// sampled reports whether a case is among the one in n that a quick run tries.
func sampled(random *rand.Rand, n int) bool { return random.IntN(n) == 0 || *thorough }

// soundRecordings are those in which check finds nothing wrong.
func soundRecordings(t *testing.T) (sound []recording) {
	for _, r := range recordings(t) {
		if len(r.Causes)+len(r.AlsoTrue) == 0 && slices.Equal(r.Exit, []report.Status{report.Passed}) {
			sound = append(sound, r)
		}
	}
	return sound
}

func (f *fixture) nodeNames() (names []string) {
	for _, file := range f.glob("nodes/*/sysctl.txt") {
		names = append(names, path.Base(path.Dir(file)))
	}
	return names
}

// withChain returns an edit that gives a node an nft base chain of its own.
func withChain(hook, policy, rules string) func(string) func(*fixture) {
	return func(node string) func(*fixture) {
		return func(f *fixture) {
			f.nft(node, "table inet mine {\nchain c {\ntype "+hook+"; policy "+policy+";\n"+rules+"\n}\n}")
		}
	}
}

const established = "ct state established,related accept\n"

// nodeUse is a way in which a node took part in a real connection that worked. It is read from
// a recording's measurements, so that what a fault must break does not come from the simulation.
type nodeUse int

const (
	// servesNodePort: an outside client reached a backend by one of the node's TCP node ports.
	servesNodePort nodeUse = iota
	// forwardsToPod: that backend was in the pod network, so the node forwarded at least the replies.
	forwardsToPod
	// forwardsRequest: the node forwarded the request too. IPVS does not: it takes a request at the input hook.
	forwardsRequest
	// dialsOthers: the node itself connected to another node.
	dialsOthers
	// endsTunnel: a connection that entered at another node came through a tunnel to a pod on this one.
	endsTunnel
)

// portableFault can be put on any node of any cluster.
type portableFault struct {
	name string
	on   func(node string) func(*fixture)
	// ids are the findings that may name it.
	ids string
	// breaks is a use of the node that the fault is sure to end.
	breaks nodeUse
}

var portableFaults = []portableFault{
	{"forward policy", withChain("filter hook forward priority 0", "drop", ""),
		"forward-drop", forwardsToPod},
	{"forward catch-all", withChain("filter hook forward priority 10", "accept", established+"reject with icmpx admin-prohibited"),
		"forward-drop", forwardsRequest},
	{"input policy", withChain("filter hook input priority 0", "drop", established+`iif "lo" accept`),
		"overlay-blocked rule-blocks health-check-blocked", endsTunnel},
	{"output policy", withChain("filter hook output priority 0", "drop", established+`oif "lo" accept`),
		"overlay-blocked rule-blocks", dialsOthers},
	{"early drop", withChain("filter hook prerouting priority -300", "accept", "th dport 30000-32767 drop"),
		"rule-blocks health-check-blocked", servesNodePort},
	{"notrack", withChain("filter hook prerouting priority -300", "accept", "th dport 30000-32767 notrack"),
		"rule-blocks", forwardsToPod},
	{"redirect", withChain("nat hook prerouting priority -110", "accept", "tcp dport 30000-32767 redirect to :3128"),
		"traffic-diverted", servesNodePort},
	{"replies", withChain("filter hook forward priority -150", "accept", "ct direction reply drop"),
		"rule-blocks", forwardsToPod},
	{"firewalld", withFirewalld, "firewalld-blocks health-check-blocked", endsTunnel},
	{"ufw", withUFW, "ufw-blocks health-check-blocked", endsTunnel},
	{"forwarding", withoutForwarding, "forwarding-off", forwardsToPod},
}

func withoutForwarding(node string) func(*fixture) {
	return func(f *fixture) { f.replace("nodes/"+node+"/sysctl.txt", `(ip_forward|forwarding) = 1`, "$1 = 0") }
}

// Whatever the pod network and kube-proxy's mode, a fault that breaks a connection is
// named, on its node and with a fix that works, and nothing else is blamed.
func TestAFaultIsNamedInAnyCluster(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, r := range soundRecordings(t) {
		for _, fault := range portableFaults {
			pick := random.Int()
			// Every fault is tried in one cluster where it must be found, whatever the sample.
			everyFaultBreaks := r.name == "flannel-real-healthy"
			if !sampled(random, 12) && !everyFaultBreaks {
				continue
			}
			t.Run(r.name+"/"+fault.name, func(t *testing.T) {
				t.Parallel()
				f := unpack(t, r.name)
				nodes := f.nodeNames()
				broken := f.nodesByUse(r.Probes)[fault.breaks]
				if everyFaultBreaks {
					if len(broken) == 0 {
						t.Fatal("the recording has no connection that the fault would break")
					}
					nodes = broken
				}
				node := nodes[pick%len(nodes)]
				fault.try(f, node, slices.Contains(broken, node))
			})
		}
	}
}

// try puts the fault on a node, and checks the findings.
func (fault portableFault) try(f *fixture, node string, mustBeFound bool) {
	t := f.t
	isFirewall := fault.name == "firewalld" || fault.name == "ufw"
	if isFirewall && f.hasFirewall(node) {
		t.Skip("a second firewall would clash with the node's own")
	}
	fault.on(node)(f)
	named := false
	for _, found := range check(t, f.load(), CheckOptions{}).Findings {
		switch {
		case slices.Contains(strings.Fields(fault.ids), found.ID) && headline(found) == "error "+found.ID+" "+node+" fixed":
			named = true
		case found.Severity != report.Info:
			t.Errorf("on %s: %s", node, wording([]report.Finding{found}))
		}
	}
	if mustBeFound && !named {
		t.Errorf("on %s the fault breaks a connection that worked, but there is no finding of: %s", node, fault.ids)
	}
}

// hasFirewall reports whether the node has firewalld, ufw or an iptables-legacy filter table.
func (f *fixture) hasFirewall(node string) bool {
	hasLegacyFilter := strings.Contains(f.read("nodes/"+node+"/iptables-legacy-save.txt"), "*filter")
	return hasLegacyFilter || f.matches("nodes/"+node, firewallChain)
}

// What a node's dumps show of its setup, as text or as JSON.
var (
	firewallChain = regexp.MustCompile(`IN_public|ufw-`)
	tunnelRoute   = regexp.MustCompile(`dev\W+(flannel\.1|vxlan\.calico|tunl0)`)
	ipvsLink      = regexp.MustCompile(`kube-ipvs0`)
)

// matches reports whether an expression is found in any of the files that match a pattern.
func (f *fixture) matches(pattern string, expression *regexp.Regexp) bool {
	return slices.ContainsFunc(f.glob(pattern), func(name string) bool { return expression.MatchString(f.read(name)) })
}

// nodesByUse returns the nodes that had each use in the recorded connections to node ports. A node may be listed twice.
func (f *fixture) nodesByUse(probes []recordedProbe) map[nodeUse][]string {
	nodeAt, podNodes := f.placements()
	nodes := map[nodeUse][]string{}
	for _, probe := range probes {
		to, err := netip.ParseAddrPort(probe.To)
		f.must(err)
		entry := nodeAt[to.Addr().String()]
		isNodePort := entry != "" && probe.Protocol == "tcp" && to.Port() >= 30000 && to.Port() <= 32767
		if !isNodePort || len(probe.Backends) == 0 {
			continue
		}
		kind, client, _ := strings.Cut(probe.From, ":")
		if kind == "node" && client != entry {
			nodes[dialsOthers] = append(nodes[dialsOthers], client)
		}
		if kind != "external" {
			continue
		}
		nodes[servesNodePort] = append(nodes[servesNodePort], entry)
		hasTunnel := f.matches("nodes/"+entry+"/ip-route*", tunnelRoute)
		usesIPVS := f.matches("nodes/"+entry+"/ip-addr*", ipvsLink)
		for _, backend := range slices.Sorted(maps.Keys(probe.Backends)) {
			backendNode, inPodNetwork := podNodes[backend]
			if !inPodNetwork {
				continue
			}
			nodes[forwardsToPod] = append(nodes[forwardsToPod], entry)
			if !usesIPVS {
				nodes[forwardsRequest] = append(nodes[forwardsRequest], entry)
			}
			if hasTunnel && backendNode != entry {
				nodes[endsTunnel] = append(nodes[endsTunnel], backendNode)
			}
		}
	}
	return nodes
}

// placements returns the node that has each address, and the node of each pod in the pod network, by NAMESPACE/NAME.
func (f *fixture) placements() (nodeAt, podNodes map[string]string) {
	var list struct {
		Items []struct {
			Kind     string
			Metadata struct{ Namespace, Name string }
			Spec     struct {
				NodeName    string
				HostNetwork bool
			}
			Status struct{ Addresses []struct{ Address string } }
		}
	}
	f.must(json.Unmarshal([]byte(f.read("cluster.json")), &list))
	nodeAt, podNodes = map[string]string{}, map[string]string{}
	for _, item := range list.Items {
		for _, address := range item.Status.Addresses {
			nodeAt[address.Address] = item.Metadata.Name
		}
		if item.Kind == "Pod" && !item.Spec.HostNetwork {
			podNodes[item.Metadata.Namespace+"/"+item.Metadata.Name] = item.Spec.NodeName
		}
	}
	return nodeAt, podNodes
}
