package analyzers

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var targetPortClosed = analysis.Analyzer{
	ID: "target-port-closed",

	CheckPath: func(pass *analysis.Pass) *analysis.Diagnostic {
		if !pass.EndedBy(packet.PortClosed) {
			return nil
		}
		if onHostNetwork := pass.Cluster.IsEndpoint(pass.Path.Target) || pass.Conn.Frontend.Kind == cluster.HostPort; pass.Path.Stop.Pod == nil && !onHostNetwork {
			return nil
		}
		diagnostic := pass.BlameStop()
		diagnostic.Variant = fmt.Sprint(pass.Conn.Frontend.Name(), pass.Path.Target.Port()) // each application is a cause of its own
		if pass.Path.Stop.Text != "" {
			return diagnostic.As(diagnostic.Variant + " on another address")
		}
		for _, s := range otherSockets(pass) {
			diagnostic.Evidence = append(diagnostic.Evidence, quoteSource(s.Source, s.Text))
		}
		return diagnostic
	},
	Describe: func(group *analysis.Group) (string, []string) {
		a := group.First()
		who := a.Pass.Path.Target.Addr().String()
		if a.Pass.Path.Backend != nil {
			who = a.Pass.Path.Backend.String()
		}
		if a.Pass.Path.Stop.Text != "" {
			return fmt.Sprintf("a backend of %s listens on port %d, but not on its pod's address", group.ServiceList(), a.Pass.Path.Target.Port()),
				[]string{fmt.Sprintf("Make the application in %s listen on 0.0.0.0 or ::.", who)}
		}
		var ports []string
		for _, s := range otherSockets(a.Pass) {
			ports = append(ports, fmt.Sprint(s.Port))
		}
		details := []string{fmt.Sprintf("The network is fine: %s itself refuses the connection.", who)}
		if len(ports) > 0 {
			details[0] += fmt.Sprintf(" It listens on %s.", analysis.List(slices.Compact(ports)))
		}
		return fmt.Sprintf("nothing listens on port %d, the target of %s", a.Pass.Path.Target.Port(), group.ServiceList()), details
	},
	SuggestFixes: func(group *analysis.Group) []analysis.SuggestedFix {
		return fixForEach(group, "Change the manifest too.", func(diagnostic *analysis.Diagnostic) []analysis.Command {
			port, sockets := diagnostic.Pass.Conn.Frontend.Port, otherSockets(diagnostic.Pass)
			if diagnostic.Pass.Path.Stop.Text != "" || port == nil || port.Service.Object == nil || len(sockets) != 1 {
				return nil
			}
			s := port.Service
			retarget := func(to any) string {
				value, _ := json.Marshal(to)
				return kubectl(s.Namespace, "patch", "service", s.Name, "--type=json", "-p",
					fmt.Sprintf(`[{"op":"replace","path":"/spec/ports/%d/targetPort","value":%s}]`, slices.Index(s.Ports, port), value))
			}
			return []analysis.Command{{Run: retarget(sockets[0].Port), Undo: retarget(port.Target)}}
		})
	},
}

// otherSockets returns what the pod that refused does listen on.
func otherSockets(pass *analysis.Pass) []rules.Socket {
	if pass.Path.Stop.Pod == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pass.Path.Stop.Pod.Sockets), func(s rules.Socket) bool { return s.Protocol != pass.Conn.Protocol || s.Addr.IsLoopback() })
}
