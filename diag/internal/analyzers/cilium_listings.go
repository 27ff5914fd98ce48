package analyzers

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cilium"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file looks a connection up in the listings of Cilium's agent.

// The type and the flags of a frontend, and the states of a backend, as Cilium spells them.
const (
	ciliumNodePort      = "NodePort"
	ciliumLocalRedirect = "LocalRedirect"
	ciliumLocal         = "Local"
	ciliumInternalLocal = "InternalLocal"
	ciliumEnvoy         = "l7-load-balancer"
	ciliumActive        = "active"
	ciliumTerminating   = "terminating"
)

// ciliumView is what the agent on the node that balances a connection lists for it.
type ciliumView struct {
	cluster *cluster.Cluster
	conn    *sim.Connection
	node    *cluster.Node
	port    *cluster.Port
	// listings are those that were read, the service list first.
	listings []*cilium.Listing
}

// viewInCilium returns nil unless Cilium balances the connection, and its listings should agree with the API.
func viewInCilium(pass *analysis.Pass) *ciliumView {
	doubt, frontend := pass.Path.Doubt, pass.Conn.Frontend
	if doubt == nil || doubt.Node == nil || doubt.Node.Cilium() == nil || !frontend.Proxied() {
		return nil
	}
	dataplane := pass.Cluster.State(doubt.Node).Dataplane
	if dataplane == nil || !frontend.Port.Service.Serves(pass.Conn.To.Addr()) || isExempt(dataplane, frontend.Port) {
		return nil
	}
	if dataplane.BesideProxy && frontend.Kind != cluster.ClusterIP {
		return nil // kube-proxy's rules serve the other addresses
	}
	view := &ciliumView{cluster: pass.Cluster, conn: pass.Conn, node: doubt.Node, port: frontend.Port}
	view.listings = listingsOf(view.node.Cilium())
	if len(view.listings) == 0 {
		return nil
	}
	return view
}

func listingsOf(agent *cilium.Agent) []*cilium.Listing {
	return slices.DeleteFunc([]*cilium.Listing{agent.Services, agent.BPF}, func(l *cilium.Listing) bool { return l == nil })
}

// isExempt reports whether Cilium rightly treats a port otherwise than the API says.
func isExempt(dataplane *cluster.Dataplane, port *cluster.Port) bool {
	object := port.Service.Object
	if object == nil || port.Endpoint(platform.CiliumEnvoyEndpoint) != nil {
		return true
	}
	return slices.ContainsFunc(dataplane.Exemptions, func(key string) bool { return object.Annotations[key] != "" })
}

// usesOuterFrontend reports whether the client is one for which the frontend dialled is all there is.
// Nodes and pods may be balanced at their socket, whichever address they dial.
func (v *ciliumView) usesOuterFrontend() bool {
	return v.conn.From.IsOutside() || v.conn.Frontend.Kind == cluster.ClusterIP
}

// rowsIn returns a listing's frontends for the port dialled. For a node port those are on all addresses.
func (v *ciliumView) rowsIn(listing *cilium.Listing) (rows []*cilium.Frontend) {
	conn := v.conn
	for i := range listing.Frontends {
		f := &listing.Frontends[i]
		if f.Addr.Port() != conn.To.Port() || f.Addr.Addr().Is4() != conn.To.Addr().Is4() {
			continue
		}
		sameProtocol := f.Protocol == 0 || f.Protocol == conn.Protocol
		isNodePort := conn.Frontend.Kind == cluster.NodePort && (f.Type == ciliumNodePort || f.Addr.Addr().IsUnspecified())
		if sameProtocol && (f.Addr == conn.To || isNodePort) {
			rows = append(rows, f)
		}
	}
	return rows
}

// frontendIn returns the row that serves the client, or nil. It prefers the address
// dialled to the row for a node port as such, and for a client inside, the inner twin.
func (v *ciliumView) frontendIn(listing *cilium.Listing) (best *cilium.Frontend) {
	conn := v.conn
	for _, f := range v.rowsIn(listing) {
		switch {
		case f.Internal && conn.From.IsOutside():
		case f.Addr != conn.To && !f.Addr.Addr().IsUnspecified():
		case best == nil, f.Internal && !best.Internal, f.Internal == best.Internal && f.Addr == conn.To:
			best = f
		}
	}
	return best
}

// isRedirected reports whether the connection goes to Envoy or to a pod that a redirect policy picks.
func (v *ciliumView) isRedirected() bool {
	return slices.ContainsFunc(v.listings, func(listing *cilium.Listing) bool {
		f := v.frontendIn(listing)
		return f != nil && (f.Type == ciliumLocalRedirect || slices.Contains(f.Flags, ciliumEnvoy))
	})
}

// isLocal reports whether a Local traffic policy holds for the frontend.
func (v *ciliumView) isLocal(f *cilium.Frontend) bool {
	if f.Internal || v.conn.Frontend.Kind == cluster.ClusterIP {
		return v.port.Service.InternalPolicyLocal || slices.Contains(f.Flags, ciliumInternalLocal)
	}
	return v.port.Service.ExternalPolicyLocal || slices.Contains(f.Flags, ciliumLocal)
}

// isEmpty reports whether a frontend is known to have no backend that takes connections.
func isEmpty(listing *cilium.Listing, f *cilium.Frontend) bool {
	serves := func(b cilium.Backend) bool { return isActive(b) || b.State == ciliumTerminating }
	return listing.Whole && !slices.ContainsFunc(f.Backends, serves)
}

// isActive counts a backend whose state is not shown.
func isActive(b cilium.Backend) bool { return b.State == "" || b.State == ciliumActive }

// servedElsewhere returns the rows of a node port if a listing has it only on other addresses
// of the node. From 1.18 the service list names no address at all, and so proves nothing.
func (v *ciliumView) servedElsewhere(listing *cilium.Listing) []*cilium.Frontend {
	if !listing.Whole || !v.conn.From.IsOutside() || v.conn.Frontend.Kind != cluster.NodePort || v.node.AddrsArePlaceholders {
		return nil
	}
	rows := slices.DeleteFunc(v.rowsIn(listing), func(f *cilium.Frontend) bool { return f.Addr.Addr().IsUnspecified() })
	if slices.ContainsFunc(rows, func(f *cilium.Frontend) bool { return f.Addr == v.conn.To }) {
		return nil
	}
	return rows
}

// isProgrammed reports whether the listings agree with the API on the address dialled, and on the port's node port too.
func (v *ciliumView) isProgrammed() bool {
	disagrees := func(view *ciliumView) bool { return !view.agrees() }
	return v.port.Service.EndpointsKnown && !slices.ContainsFunc(v.withNodePort(), disagrees)
}

// withNodePort returns the view, and that of an outside client of the port's node port, if it has one.
func (v *ciliumView) withNodePort() []*ciliumView {
	if v.port.NodePort == 0 {
		return []*ciliumView{v}
	}
	fromOutside := *v
	fromOutside.conn = &sim.Connection{
		To: netip.AddrPortFrom(v.node.Addr(v.conn.To.Addr()), v.port.NodePort), Protocol: v.port.Protocol,
		Frontend: cluster.Frontend{Kind: cluster.NodePort, Port: v.port, Node: v.node},
	}
	return []*ciliumView{v, &fromOutside}
}

// unusedEndpoint finds a ready endpoint that the traffic policy allows, and that is no active backend.
// It returns the line that shows it, and a sentence, which is empty if there is none.
func (v *ciliumView) unusedEndpoint() (cilium.Line, string) {
	for _, listing := range v.listings {
		f := v.frontendIn(listing)
		if f == nil || v.isRedirected() {
			continue
		}
		var on *cluster.Node
		if v.isLocal(f) {
			if !backendsArePlaced(v.port) {
				continue
			}
			on = v.node
		}
		for _, e := range v.port.Usable(v.conn.To.Addr(), on) {
			i := slices.IndexFunc(f.Backends, func(b cilium.Backend) bool { return b.Addr == e.Addr })
			switch {
			case !e.Ready:
			case i < 0:
				return f.Line, fmt.Sprintf("The API lists %s as ready, and it is not among Cilium's backends.", e.Addr)
			case !isActive(f.Backends[i]):
				return f.Backends[i].Line, fmt.Sprintf("The API lists %s as ready, and Cilium has it in the state %s.", e.Addr, f.Backends[i].State)
			}
		}
	}
	return cilium.Line{}, ""
}

// unlessCut takes the certainty from a diagnostic that rests on what a listing lacks, if its end may be lost.
func (v *ciliumView) unlessCut(listing *cilium.Listing, d *analysis.Diagnostic) *analysis.Diagnostic {
	if d != nil && v.mayBeCut(listing) {
		d.Certain = false
		d.Note = strings.TrimSpace(d.Note + " Nothing shows where the listing ends, so it may have been cut off. " +
			"To settle that, include the prompt that follows it.")
	}
	return d
}

// mayBeCut reports whether a listing's end may be lost. Our own collector saves whole outputs.
func (v *ciliumView) mayBeCut(listing *cilium.Listing) bool {
	return listing.EndsMidLine || (listing.EndUnmarked && !v.cluster.FromBundle)
}

// agrees reports whether every listing has the frontend, with backends that are all serving endpoints.
func (v *ciliumView) agrees() bool {
	isUnsound := func(b cilium.Backend) bool {
		endpoint := v.port.Endpoint(b.Addr)
		isServing := endpoint != nil && !endpoint.Gone && (endpoint.Ready || endpoint.Serving)
		return isActive(b) && !isServing
	}
	for _, listing := range v.listings {
		f := v.frontendIn(listing)
		if f == nil || !listing.Whole || len(v.servedElsewhere(listing)) > 0 || slices.ContainsFunc(f.Backends, isUnsound) {
			return false
		}
		rightlyEmpty := v.isLocal(f) && !v.port.RunsOn(v.node)
		if isEmpty(listing, f) && !rightlyEmpty {
			return false
		}
	}
	return true
}

// mayHideAnnotations reports whether the Service could be exempt, for all that the input shows.
func (v *ciliumView) mayHideAnnotations() bool {
	return v.cluster.Objects.Partial[v.port.Service.Object]
}

// ciliumServesNodePorts reports whether an agent's output, which may be nil, shows that it does.
func ciliumServesNodePorts(agent *cilium.Agent) bool {
	if agent == nil {
		return false
	}
	if status := agent.Status; status != nil {
		if status.NodePort != cilium.NotShown {
			return status.NodePort == cilium.Enabled
		}
		if status.KubeProxyReplacement == "True" || status.KubeProxyReplacement == "Strict" {
			return true
		}
	}
	isNodePort := func(f cilium.Frontend) bool { return f.Type == ciliumNodePort }
	return slices.ContainsFunc(listingsOf(agent), func(l *cilium.Listing) bool { return slices.ContainsFunc(l.Frontends, isNodePort) })
}

func quoteLine(line cilium.Line) report.Evidence { return quoteSource(line.Source, line.Text) }

// suggestAgentRestart makes the data plane's agent program its node anew.
func suggestAgentRestart(group *analysis.Group) []analysis.SuggestedFix {
	var fix analysis.SuggestedFix
	for _, n := range group.Nodes {
		if agent := group.Cluster.State(n).Dataplane.Agent; agent != nil {
			fix.Commands = append(fix.Commands, deletePod(agent))
		}
	}
	return []analysis.SuggestedFix{fix}
}

// showAgentLog proposes a look at the log of the data plane's agent on the first node.
func showAgentLog(group *analysis.Group) []report.Command {
	agent := group.Cluster.State(group.Nodes[0]).Dataplane.Agent
	if agent == nil {
		return onKubectl("kubectl get pods -A -o wide")
	}
	return showLog(agent.Object)
}
