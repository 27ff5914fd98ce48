//go:build lab && linux

package fixes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// TestNextStepIsEnough posts kubectl's tables, runs just what the report asks for, and appends that to the post.
func TestNextStepIsEnough(t *testing.T) {
	for _, s := range []scenario{
		{name: "iptables-nft", cause: "forward-drop", recording: vxlan, node: "kube2", sh: noAccepts + "iptables-nft -P FORWARD DROP"},
		{name: "iptables-legacy", cause: "overlay-blocked", recording: hostNetwork, node: "kube2",
			sh: "iptables-legacy -A INPUT -p udp -j DROP"},
		{name: "nftables", cause: "forwarding-off", recording: "stale-one-endpoint-nftables.fixed", sh: "sysctl -w net.ipv4.ip_forward=0"},
		{name: "a route", cause: "route-missing", recording: vxlan, node: "kube1", sh: "ip route del 10.42.1.0/24"},
		{name: "no fault", recording: hostNetwork},
		{name: "only plain iptables", cause: "rule-blocks", recording: hostNetwork, node: "kube2", breaks: keepOnlyPlainIptables,
			sh: "iptables-legacy -t raw -A PREROUTING -p tcp --dport 8000 -j DROP"},
	} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			c := restore(t, s.recording)
			broken := c.node(cmp.Or(s.node, c.pods[0].node.name))
			broken.sh(s.sh)
			if s.breaks != nil {
				s.breaks(c, broken)
			}

			post := c.tables()
			for _, command := range nextSteps(checkPost(t, post)) {
				// Each node gets its name, as the namespaces share this machine's.
				out, err := c.node(command.Node).try("unshare --uts sh", "hostname "+command.Node+"\n"+ownPath+command.Run+"\n")
				must(t, err)
				post += out
			}

			findings := checkPost(t, post)
			var causes, want []string
			for _, f := range findings {
				if f.Severity != report.Info {
					causes = append(causes, fmt.Sprint(f.Severity, " ", f.ID, " ", f.Nodes))
				}
			}
			if s.cause != "" {
				want = []string{fmt.Sprint(report.Error, " ", s.cause, " ", []string{broken.name})}
			}
			if !slices.Equal(slices.Compact(causes), want) {
				t.Errorf("got %q, want %q: %+v", causes, want, findings)
			}
		})
	}
}

// ownPath makes a node use only the programs in /run/bin, if it has that folder.
const ownPath = "[ ! -d /run/bin ] || PATH=/run/bin\n"

// keepOnlyPlainIptables leaves a node the programs of an old host.
func keepOnlyPlainIptables(_ *cluster, n *node) {
	n.sh(`mkdir /run/bin; cd /run/bin
		for program in sh uname ip bridge ss sysctl; do ln -s "$(command -v $program)" .; done
		for family in iptables ip6tables; do ln -s "$(command -v $family-legacy-save)" $family-save; done`)
}

func checkPost(t *testing.T, post string) []report.Finding {
	s, err := diag.Load(t.Context(), diag.Input{Path: "post.txt", Reader: strings.NewReader(post)})
	must(t, err)
	result, err := diag.Check(t.Context(), s, diag.CheckOptions{})
	must(t, err)
	return result.Findings
}

func nextSteps(findings []report.Finding) (commands []report.Command) {
	for _, f := range findings {
		commands = append(commands, f.Next...)
	}
	return commands
}

// tables writes the nodes, and the first Service with its pods, as people post them.
func (c *cluster) tables() string {
	var post script
	post.add("$ kubectl get nodes -o wide\nNAME STATUS ROLES AGE VERSION INTERNAL-IP EXTERNAL-IP")
	for _, n := range c.nodes {
		post.add("%s Ready <none> 9d v1.30.1 %s <none>", n.name, n.addrs[0])
	}
	service := c.services[0]
	port := service.Spec.Ports[0]
	post.add("$ kubectl -n %s get service %s\nNAME TYPE CLUSTER-IP EXTERNAL-IP PORT(S) AGE", service.Namespace, service.Name)
	post.add("%s NodePort %s <none> %d:%d/TCP 1h", service.Name, service.Spec.ClusterIP, port.Port, port.NodePort)
	post.add("$ kubectl -n %s get pods -o wide\nNAME READY STATUS RESTARTS AGE IP NODE", service.Namespace)
	var endpoints []string
	for _, p := range c.pods {
		if p.Namespace != service.Namespace {
			continue
		}
		post.add("%s 1/1 Running 0 1h %s %s", p.Name, p.Status.PodIP, p.node.name)
		if labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(p.Labels)) {
			endpoints = append(endpoints, fmt.Sprintf("%s:%d", p.Status.PodIP, p.Spec.Containers[0].Ports[0].ContainerPort))
		}
	}
	post.add("$ kubectl -n %s get endpoints %s\nNAME ENDPOINTS AGE", service.Namespace, service.Name)
	post.add("%s %s 1h", service.Name, strings.Join(endpoints, ","))
	return post.String()
}
