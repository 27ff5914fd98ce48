package diag

import (
	"flag"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var thorough = flag.Bool("thorough", false, "try every case of the property tests, not a sample")

// sampled reports whether a case is among the one in n that a quick run tries.
func sampled(random *rand.Rand, n int) bool { return random.IntN(n) == 0 || *thorough }

// soundRecordings are those in which check finds nothing wrong.
func soundRecordings(t *testing.T) (names []string) {
	for _, r := range recordings(t) {
		if len(r.Causes)+len(r.AlsoTrue) == 0 && slices.Equal(r.Exit, []report.Status{report.Passed}) {
			names = append(names, r.name)
		}
	}
	return names
}

func (f *fixture) nodeNames() (names []string) {
	for _, file := range f.glob("nodes/*/sysctl.txt") {
		names = append(names, path.Base(path.Dir(file)))
	}
	return names
}

func withChain(hook, policy, rules string) func(string) func(*fixture) {
	return func(node string) func(*fixture) {
		return func(f *fixture) {
			f.nft(node, "table inet mine {\nchain c {\ntype "+hook+"; policy "+policy+";\n"+rules+"\n}\n}")
		}
	}
}

const established = "ct state established,related accept\n"

// portableFaults can be put on any node of any cluster.
var portableFaults = []struct {
	name string
	on   func(node string) func(*fixture)
	ids  string
}{
	{"forward policy", withChain("filter hook forward priority 0", "drop", ""), "forward-drop"},
	{"forward catch-all", withChain("filter hook forward priority 10", "accept", established+"reject with icmpx admin-prohibited"), "forward-drop"},
	{"input policy", withChain("filter hook input priority 0", "drop", established+`iif "lo" accept`), "overlay-blocked rule-blocks health-check-blocked"},
	{"output policy", withChain("filter hook output priority 0", "drop", established+`oif "lo" accept`), "overlay-blocked rule-blocks"},
	{"early drop", withChain("filter hook prerouting priority -300", "accept", "th dport 30000-32767 drop"), "rule-blocks health-check-blocked"},
	{"notrack", withChain("filter hook prerouting priority -300", "accept", "th dport 30000-32767 notrack"), "rule-blocks"},
	{"redirect", withChain("nat hook prerouting priority -110", "accept", "tcp dport 30000-32767 redirect to :3128"), "traffic-diverted"},
	{"replies", withChain("filter hook forward priority -150", "accept", "ct direction reply drop"), "rule-blocks"},
	{"firewalld", withFirewalld, "firewalld-blocks health-check-blocked"},
	{"ufw", withUFW, "ufw-blocks health-check-blocked"},
	{"forwarding", func(node string) func(*fixture) {
		return func(f *fixture) { f.replace("nodes/"+node+"/sysctl.txt", `(ip_forward|forwarding) = 1`, "$1 = 0") }
	}, "forwarding-off"},
}

// Whatever the pod network and kube-proxy's mode, a fault is harmless or is
// named, on its node and with a fix that works, and nothing else is blamed.
func TestAFaultIsNamedInAnyCluster(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range soundRecordings(t) {
		for _, fault := range portableFaults {
			pick := random.Int()
			if !sampled(random, 12) {
				continue
			}
			t.Run(name+"/"+fault.name, func(t *testing.T) {
				t.Parallel()
				f := unpack(t, name)
				nodes := f.nodeNames()
				node := nodes[pick%len(nodes)]
				if f.hasFirewall(node) && (fault.name == "firewalld" || fault.name == "ufw") {
					return
				}
				fault.on(node)(f)
				for _, found := range check(t, f.load(), CheckOptions{}).Findings {
					right := slices.Contains(strings.Fields(fault.ids), found.ID) && headline(found) == "error "+found.ID+" "+node+" fixed"
					if found.Severity != report.Info && !right {
						t.Errorf("on %s: %s", node, wording([]report.Finding{found}))
					}
				}
			})
		}
	}
}

// hasFirewall reports whether a second firewall would clash with what the node has.
func (f *fixture) hasFirewall(node string) bool {
	return strings.Contains(f.read("nodes/"+node+"/iptables-legacy-save.txt"), "*filter") || slices.ContainsFunc(f.glob("nodes/"+node), func(name string) bool {
		return strings.Contains(f.read(name), "IN_public") || strings.Contains(f.read(name), "ufw-")
	})
}
