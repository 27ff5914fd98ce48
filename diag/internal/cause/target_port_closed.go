package cause

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var targetPortClosed = Analyzer{
	ID:    "target-port-closed",
	Title: "Nothing listens on the target port, or only on loopback",
	Explanation: `The network delivers the connection to the pod, and the pod refuses it. Either ´targetPort´ is not the port that the application listens on, or the application listens on 127.0.0.1, where only ´kubectl port-forward´ reaches it.

´containerPort´ is only a label and need not match. This is reported only when the pod's sockets are in the input. A readiness probe on the port keeps such a pod out of the Service.`,

	CheckPath: func(pass *Pass) *Diagnostic {
		if !pass.endedBy(packet.PortClosed) {
			return nil
		}
		if onHostNetwork := pass.IsEndpoint(pass.Target) || pass.Conn.Frontend.Kind == cluster.HostPort; pass.Stop.Pod == nil && !onHostNetwork {
			return nil
		}
		diagnostic := pass.blameStop()
		diagnostic.Variant = fmt.Sprint(pass.Conn.Frontend.Name(), pass.Target.Port()) // each application is a cause of its own
		if pass.Stop.Text != "" {
			return diagnostic.as(diagnostic.Variant + " on another address")
		}
		for _, s := range pass.otherSockets() {
			diagnostic.Evidence = append(diagnostic.Evidence, quoteSource(s.Source, s.Text))
		}
		return diagnostic
	},
	Describe: func(group *Group) (string, []string) {
		a := group.First()
		who := a.Target.Addr().String()
		if a.Backend != nil {
			who = a.Backend.String()
		}
		if a.Stop.Text != "" {
			return fmt.Sprintf("a backend of %s listens on port %d, but not on its pod's address", group.services(), a.Target.Port()),
				[]string{fmt.Sprintf("Make the application in %s listen on 0.0.0.0 or ::.", who)}
		}
		var ports []string
		for _, s := range a.otherSockets() {
			ports = append(ports, fmt.Sprint(s.Port))
		}
		details := []string{fmt.Sprintf("The network is fine: %s itself refuses the connection.", who)}
		if len(ports) > 0 {
			details[0] += fmt.Sprintf(" It listens on %s.", list(slices.Compact(ports)))
		}
		return fmt.Sprintf("nothing listens on port %d, the target of %s", a.Target.Port(), group.services()), details
	},
	SuggestFixes: func(group *Group) []SuggestedFix {
		return group.each("Change the manifest too.", func(diagnostic *Diagnostic) []Command {
			port, sockets := diagnostic.Conn.Frontend.Port, diagnostic.otherSockets()
			if diagnostic.Stop.Text != "" || port == nil || port.Service.Object == nil || len(sockets) != 1 {
				return nil
			}
			s := port.Service
			retarget := func(to any) string {
				value, _ := json.Marshal(to)
				return kubectl(s.Namespace, "patch", "service", s.Name, "--type=json", "-p",
					fmt.Sprintf(`[{"op":"replace","path":"/spec/ports/%d/targetPort","value":%s}]`, slices.Index(s.Ports, port), value))
			}
			return []Command{{Run: retarget(sockets[0].Port), Undo: retarget(port.Target)}}
		})
	},
}

// otherSockets returns what the pod that refused does listen on.
func (pass *Pass) otherSockets() []rules.Socket {
	if pass.Stop.Pod == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pass.Stop.Pod.Sockets), func(s rules.Socket) bool { return s.Protocol != pass.Conn.Protocol || s.Addr.IsLoopback() })
}
