package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
)

// ErrNotInInput is wrapped by the error for a Service, node or pod that an option
// names and the snapshot lacks.
var ErrNotInInput = errors.New("the input has no")

// ExternalClientAssumption is listed wherever an outside client's address is made up.
const ExternalClientAssumption = "An outside client has an unused address on the entry node's network."

// parseClient reads a value of --from. For plain "external" the client has no
// address yet: that depends on where it enters.
func parseClient(c *cluster.Cluster, spec string) (sim.Client, error) {
	if addr, err := netip.ParseAddr(strings.Trim(spec, "[]")); err == nil {
		if pod := c.PodAt(addr.Unmap()); pod != nil {
			return sim.PodClient(pod), nil
		}
		spec = "external:" + addr.String()
	}
	kind, name, _ := strings.Cut(spec, ":")
	switch {
	case spec == "" || spec == "external":
		return sim.Client{}, nil
	case spec == "me":
		return sim.Client{}, errors.New("--from me needs a live cluster; with saved input, say external:ADDRESS")
	case kind == "external":
		addr, err := netip.ParseAddr(strings.Trim(name, "[]"))
		if err != nil {
			return sim.Client{}, fmt.Errorf("--from %s: %q is no IP address", spec, name)
		}
		if n := c.AddrOwner(addr.Unmap()).Node; n != nil && !n.AddrsArePlaceholders {
			return sim.Client{Node: n}, nil
		}
		return sim.Client{Addr: addr.Unmap().WithZone("")}, nil
	case kind == "node":
		n, err := findNode(c, name)
		return sim.Client{Node: n}, err
	case kind == "pod":
		if !strings.Contains(name, "/") {
			name = "default/" + name
		}
		if pod := c.Pod(name); pod != nil {
			return sim.PodClient(pod), nil
		}
		return sim.Client{}, fmt.Errorf("--from %s: %w running pod %s", spec, ErrNotInInput, name)
	}
	return sim.Client{}, fmt.Errorf("--from %q: expected an address, external, external:ADDRESS, node:NAME or pod:NAMESPACE/NAME", spec)
}

func findNode(c *cluster.Cluster, name string) (*cluster.Node, error) {
	if n := c.Node(name); n != nil {
		return n, nil
	}
	var names []string
	for _, n := range c.Nodes[:min(len(c.Nodes), 8)] {
		names = append(names, n.Name)
	}
	return nil, fmt.Errorf("%w node %q; it has %s", ErrNotInInput, name, strings.Join(names, ", "))
}

// clientOfService picks who dials a Service by its name, which only the cluster's DNS knows:
// a pod, in its namespace and no backend if there is such a one, or else a node.
func clientOfService(c *cluster.Cluster, s *cluster.Service) sim.Client {
	best, bestScore := sim.Client{Node: entryNodes(c)[0]}, 0
	for _, pod := range c.Pods {
		if pod.HostNetwork || pod.Terminating() || pod.Node.ExcludedReason != "" || !pod.Addr(s.ClusterIPs[0]).IsValid() {
			continue
		}
		score := 1
		if !slices.ContainsFunc(s.Ports, func(p *cluster.Port) bool { return p.HasBackend(pod) }) {
			score += 2
		}
		if pod.Namespace == s.Namespace {
			score++
		}
		if score > bestScore {
			best, bestScore = sim.PodClient(pod), score
		}
	}
	return best
}
