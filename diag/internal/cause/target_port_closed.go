package cause

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var targetPortClosed = Cause{
	ID:    "target-port-closed",
	Title: "Nothing listens on the target port, or only on loopback",
	Explanation: `The network delivers the connection to the pod, and the pod refuses it. Either ´targetPort´ is not the port that the application listens on, or the application listens on 127.0.0.1, where only ´kubectl port-forward´ reaches it.

´containerPort´ is only a label and need not match. This is reported only when the pod's sockets are in the input. A readiness probe on the port keeps such a pod out of the Service.`,

	Claim: func(a *Attempt) *Claim {
		if !a.endedBy(packet.PortClosed) {
			return nil
		}
		if onHostNetwork := a.IsEndpoint(a.Target) || a.Conn.Offer.Kind == cluster.HostPort; a.Stop.Pod == nil && !onHostNetwork {
			return nil
		}
		found := a.blameStop()
		found.Variant = fmt.Sprint(a.Conn.Offer.Name(), a.Target.Port()) // each application is a cause of its own
		if a.Stop.Text != "" {
			return found.as(found.Variant + " on another address")
		}
		for _, s := range a.otherSockets() {
			found.Evidence = append(found.Evidence, quoteSource(s.Source, s.Text))
		}
		return found
	},
	Tell: func(c *Case) (string, []string) {
		a := c.First()
		who := a.Target.Addr().String()
		if a.Backend != nil {
			who = a.Backend.String()
		}
		if a.Stop.Text != "" {
			return fmt.Sprintf("a backend of %s listens on port %d, but not on its pod's address", c.services(), a.Target.Port()),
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
		return fmt.Sprintf("nothing listens on port %d, the target of %s", a.Target.Port(), c.services()), details
	},
	Mend: func(c *Case) []Remedy {
		return c.each("Change the manifest too.", func(found *Claim) []Command {
			port, sockets := found.Conn.Offer.Port, found.otherSockets()
			if found.Stop.Text != "" || port == nil || port.Service.Object == nil || len(sockets) != 1 {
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
func (a *Attempt) otherSockets() []rules.Socket {
	if a.Stop.Pod == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(a.Stop.Pod.Sockets), func(s rules.Socket) bool { return s.Protocol != a.Conn.Protocol || s.Addr.IsLoopback() })
}
