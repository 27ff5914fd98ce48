package diag

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file tells of the outside addresses that --what-if takes from Services. The check of the
// changed cluster no longer dials them. They are warnings, as only their clients could say whether they are missed.

// withdrawnAddresses returns a finding for each Service that was asked about and loses an address.
func withdrawnAddresses(before, after *cluster.Cluster, opts CheckOptions, ignore analysis.Ignored) (found []report.Finding) {
	if before.Objects == after.Objects {
		return nil
	}
	for _, old := range servicesAskedAbout(before, opts) {
		kept := outsideAddresses(after.Service(old.Namespace, old.Name))
		lost := slices.DeleteFunc(outsideAddresses(old), func(address string) bool { return slices.Contains(kept, address) })
		hadNoBackend := old.EndpointsKnown && !slices.ContainsFunc(old.Ports, func(p *cluster.Port) bool { return len(p.Endpoints) > 0 })
		if len(lost) == 0 || hadNoBackend {
			continue
		}
		const id = "address-not-served"
		detail := "Its clients will have to dial another address."
		if len(kept) > 0 {
			detail += " It would be reached at " + analysis.List(kept) + "."
		}
		source := before.Objects.Sources[old.Object]
		found = append(found, report.Finding{
			ID: id, Severity: report.Warning, Ignored: ignore.Has(id, old.String()),
			Summary: fmt.Sprintf("%s would no longer lead to %s", analysis.List(lost), old),
			Details: []string{detail}, Nodes: []string{}, Services: []string{old.String()},
			Evidence: []report.Evidence{{File: source.File, Text: "Service " + old.String() + ": " + analysis.List(lost)}},
		})
	}
	return found
}

// servicesAskedAbout returns the Services that a check of a cluster would dial.
func servicesAskedAbout(c *cluster.Cluster, opts CheckOptions) (services []*cluster.Service) {
	asked, found := narrowedToInput(c, CheckOptions{Services: opts.Services, Namespace: opts.Namespace})
	p, err := newPlan(c, nil, asked)
	if !found || err != nil {
		return nil // the commands have created what was asked about
	}
	seen := map[*cluster.Service]bool{}
	for _, target := range p.Targets {
		if target.Port != nil && !seen[target.Port.Service] {
			seen[target.Port.Service] = true
			services = append(services, target.Port.Service)
		}
	}
	return services
}

// outsideAddresses words a Service's node ports, load-balancer addresses and external IPs. The Service may be nil.
func outsideAddresses(s *cluster.Service) (addresses []string) {
	if s == nil {
		return nil
	}
	for _, port := range s.Ports {
		if port.NodePort != 0 {
			addresses = append(addresses, fmt.Sprintf("node port %d/%s", port.NodePort, port.Protocol))
		}
		for _, addr := range slices.Concat(s.LoadBalancerIPs, s.ProxiedIPs, s.ExternalIPs) {
			addresses = append(addresses, fmt.Sprintf("%s/%s", netip.AddrPortFrom(addr, port.Port), port.Protocol))
		}
	}
	return addresses
}
