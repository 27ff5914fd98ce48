package platform

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the table in docs/platforms.md")

// phrases collects what applies to a component.
type phrases []string

func (p *phrases) addIf(applies bool, phrase string) {
	if applies {
		*p = append(*p, phrase)
	}
}

// decided says what follows from a component's row for a verdict.
func decided(c *Component) (p phrases) {
	isNetwork, isDistribution := slices.Contains(PodNetworks, c), slices.Contains(Distributions, c)
	bypassesNetfilter := c.Dataplane != nil && !c.Dataplane.Optional
	p.addIf(isDistribution, "as its pod network and kube-proxy allow")
	p.addIf(isNetwork && !bypassesNetfilter, "the whole path")
	p.addIf(!isNetwork && len(c.Tables)+len(c.Chains) > 0, "its rules")
	p.addIf(c.CloudRoutes, "pod traffic by the cloud's routes")
	p.addIf(c.WayIn != "", "the path from the node's own address")
	p.addIf(len(c.PolicyTables)+len(c.PolicyChains) > 0 || isNetwork && c.EnforcesPolicy && !bypassesNetfilter, "NetworkPolicy")
	if d := c.Dataplane; bypassesNetfilter {
		p.addIf(true, "what the API objects show")
		p.addIf(len(c.Agents) > 0, "an agent that is down")
		p.addIf(len(d.ReplacesProxy) > 0, "the way in, where kube-proxy serves it")
		p.addIf(c == Cilium, "its listings against the API")
		p.addIf(len(d.Tunnels) > 0, "a blocked tunnel")
		p.addIf(c.EnforcesPolicy, "a NetworkPolicy that admits nobody")
	}
	if balancer := c.LoadBalancer; balancer != nil {
		p.addIf(!balancer.ToClusterIP, "the path from a node on")
		p.addIf(balancer.ToClusterIP, "the path to the cluster IP")
		p.addIf(balancer.Announces, "that no node may announce an address")
		p.addIf(c == ServiceLB, "its hostPorts, and who has taken one")
	}
	if ingress := c.Ingress; ingress != nil {
		p.addIf(!ingress.MatchesTargetPort, "backend ports, by number or name")
		p.addIf(ingress.MatchesTargetPort, "backend ports, by number, name or targetPort")
		p.addIf(len(ingress.Apps) > 0 || ingress.ParentLabels[0] != "", "the path from its pods to the backends")
	}
	p.addIf(len(c.Sidecars) > 0, "the path to the pod")
	p.addIf(len(c.SocketlessPods) > 0, "the path to the pod")
	return p
}

// undecided says what a component's row leaves open.
func undecided(c *Component) (p phrases) {
	p.addIf(c.CloudRoutes, "the cloud's firewalls, routes and load balancers")
	p.addIf(c.WayIn != "", "the way from your machine to the node")
	p.addIf(len(c.RoutesByMark) > 0, "its routing rules, which are assumed if unread")
	p.addIf(c.PolicyFlag != nil, "whether its eBPF does what the policies say")
	p.addIf(slices.ContainsFunc(c.Links, func(l Link) bool { return l.Kind == "wireguard" }) && c.Dataplane == nil, "WireGuard")
	if d := c.Dataplane; d != nil {
		p.addIf(d.Optional, "connections through "+d.Name+" or WireGuard")
		p.addIf(!d.Optional, "whether a connection works")
	}
	p.addIf(c.LoadBalancer != nil && c.LoadBalancer.Announces, "whether ARP or BGP reaches the client")
	p.addIf(c.LoadBalancer != nil && !c.LoadBalancer.Announces, "the way from the client")
	p.addIf(c.Ingress != nil, "HTTP and TLS")
	p.addIf(len(c.Sidecars) > 0, "what the mesh does within the pod")
	p.addIf(len(c.SocketlessPods) > 0, "whether the guest listens")
	return p
}

func table() string {
	var text strings.Builder
	text.WriteString("| Platform | Decided | Not decided | Basis |\n|---|---|---|---|\n")
	for _, c := range All {
		if len(decided(c)) == 0 {
			continue // only its links are named
		}
		basis := "read"
		if c.Measured {
			basis = "measured"
		}
		fmt.Fprintf(&text, "| %s | %s | %s | %s |\n", c, strings.Join(decided(c), "; "), strings.Join(undecided(c), "; "), basis)
	}
	return text.String()
}

func TestTheManualHasTheTableOfAllRows(t *testing.T) {
	const path = "../../../docs/platforms.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(page), "| Platform |")
	want := prose + table()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Errorf("%s is out of date: run go test ./diag/internal/platform -update", path)
	}
}
