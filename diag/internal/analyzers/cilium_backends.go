package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cilium"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file has the analyzers that compare the backends of a frontend in Cilium with the API's endpoints.

var ciliumStaleBackends = analysis.Analyzer{
	ID:           "stale-endpoints",
	Transient:    true,
	CheckPath:    checkCiliumStaleBackends,
	Describe:     describeCiliumStaleBackends,
	SuggestFixes: suggestAgentRestart,
	Next:         showAgentLog,
}

// checkCiliumStaleBackends reports a backend that is no endpoint, or a frontend that has none and should.
// To have only some of the endpoints may be right, as with topology hints, so otherDataplane tells of that.
func checkCiliumStaleBackends(pass *analysis.Pass) *analysis.Diagnostic {
	v := viewInCilium(pass)
	if v == nil || !v.port.Service.EndpointsKnown || v.isRedirected() {
		return nil
	}
	// Only the service list shows which of the kernel's slots are out of use.
	outOfUse := map[netip.AddrPort]bool{}
	for _, listing := range v.listings {
		f := v.frontendIn(listing)
		if f == nil {
			continue
		}
		for _, backend := range f.Backends {
			outOfUse[backend.Addr] = outOfUse[backend.Addr] || !isActive(backend)
			if !outOfUse[backend.Addr] && isStale(v.port, backend.Addr) && !v.isOtherProtocols(f, backend) {
				return v.staleBackend(backend)
			}
		}
		if isEmpty(listing, f) && v.usesOuterFrontend() && v.shouldHaveBackend(f) {
			d := analysis.New(report.Error, v.node, quoteLine(f.Line)).AsCertain()
			d.Note = fmt.Sprintf("It has no backend for %s, though the API lists %s.", v.port.Service, listEndpoints(v.port))
			// The service list has a frontend's first backend on the same line, so no later line can add one.
			lineProvesIt := listing == v.node.Cilium().Services && len(f.Backends) == 0 && !listing.EndsMidLine
			if lineProvesIt {
				return d
			}
			return v.unlessCut(listing, d)
		}
	}
	return nil
}

// isOtherProtocols reports whether a backend is that of another of the Service's ports, with which
// this one shares an entry: up to 1.16, Cilium does not tell TCP from UDP.
func (v *ciliumView) isOtherProtocols(f *cilium.Frontend, backend cilium.Backend) bool {
	hasIt := func(other *cluster.Port) bool {
		return other.Protocol != v.port.Protocol && other.Endpoint(backend.Addr) != nil
	}
	return f.Protocol == 0 && slices.ContainsFunc(v.port.Service.Ports, hasIt)
}

func (v *ciliumView) staleBackend(backend cilium.Backend) *analysis.Diagnostic {
	c := v.cluster
	d := analysis.New(report.Error, v.node, quoteLine(backend.Line))
	if !backend.Addr.IsValid() {
		d.Note = fmt.Sprintf("The kernel's map for %s names a backend that does not exist.", v.port.Service)
		return d.AsCertain()
	}
	d.Note = fmt.Sprintf("It sends %s to %s, which is no endpoint; the API lists %s.", v.port.Service, backend.Addr, listEndpoints(v.port))
	// A Service that is annotated as global has backends in other clusters.
	d.Certain = !v.mayHideAnnotations() || c.BlockOwner(backend.Addr.Addr()) != nil
	return d
}

// shouldHaveBackend reports whether the API has an endpoint that the frontend's traffic policy allows.
func (v *ciliumView) shouldHaveBackend(f *cilium.Frontend) bool {
	like := v.conn.To.Addr()
	policyHidden := v.cluster.Objects.Partial[v.port.Service.Object]
	if v.isLocal(f) || policyHidden {
		return backendsArePlaced(v.port) && len(v.port.Usable(like, v.node)) > 0
	}
	return len(v.port.Usable(like, nil)) > 0
}

func describeCiliumStaleBackends(group *analysis.Group) (string, []string) {
	return fmt.Sprintf("Cilium on %s is out of date for %s", group.NodeList(), group.ServiceList()),
		append(group.Notes(), "If pods were being replaced just then, check again first.")
}

var ciliumLocalPolicy = analysis.Analyzer{
	ID:        "local-policy",
	CheckPath: checkCiliumLocalPolicy,
	Describe:  describeLocalPolicy,
}

// checkCiliumLocalPolicy reports a frontend that is empty because the node runs no backend.
func checkCiliumLocalPolicy(pass *analysis.Pass) *analysis.Diagnostic {
	v := viewInCilium(pass)
	if v == nil || !v.usesOuterFrontend() || v.isRedirected() || v.port.RunsOn(v.node) {
		return nil
	}
	for _, listing := range v.listings {
		f := v.frontendIn(listing)
		if f == nil || !isEmpty(listing, f) || !v.isLocal(f) {
			continue
		}
		d := analysis.New(report.Info, v.node, quoteLine(f.Line))
		if pass.Conn.Frontend.Kind == cluster.ClusterIP {
			return d.As(droppedByInternalPolicy)
		}
		return d.As(droppedByExternalPolicy)
	}
	return nil
}
