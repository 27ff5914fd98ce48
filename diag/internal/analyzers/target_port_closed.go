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
	ID:           "target-port-closed",
	CheckPath:    checkTargetPortClosed,
	Describe:     describeTargetPortClosed,
	SuggestFixes: suggestTargetPort,
}

// Each application has its own fault, so the variant of targetPortClosed is NAMESPACE/NAME:PORT.
// It has this prefix if the port is open, but on another address.
const otherAddress = "other-address:"

// checkTargetPortClosed reports a connection that reached its backend, where nothing listens.
func checkTargetPortClosed(pass *analysis.Pass) *analysis.Diagnostic {
	if !pass.EndedBy(packet.PortClosed) {
		return nil
	}
	frontend := pass.Conn.Frontend
	target := pass.Path.Target
	reachedBackend := pass.Path.Stop.Pod != nil || pass.Cluster.IsEndpoint(target) || frontend.Kind == cluster.HostPort
	if !reachedBackend {
		return nil
	}
	application := fmt.Sprintf("%s:%d", frontend.Name(), target.Port())
	if listensOnOtherAddress(pass) {
		return pass.BlameStop().As(otherAddress + application)
	}
	d := pass.BlameStop().As(application)
	for _, socket := range openSockets(pass) {
		d.Evidence = append(d.Evidence, quoteSource(socket.Source, socket.Text))
	}
	return d
}

func describeTargetPortClosed(group *analysis.Group) (string, []string) {
	pass := group.First().Pass
	target := pass.Path.Target
	backend := target.Addr().String()
	if pass.Path.Backend != nil {
		backend = pass.Path.Backend.String()
	}
	if listensOnOtherAddress(pass) {
		summary := fmt.Sprintf("a backend of %s listens on port %d, but not on its pod's address", group.ServiceList(), target.Port())
		return summary, []string{fmt.Sprintf("Make the application in %s listen on 0.0.0.0 or ::.", backend)}
	}
	var ports []string
	for _, socket := range openSockets(pass) {
		ports = append(ports, fmt.Sprint(socket.Port))
	}
	detail := fmt.Sprintf("The network is fine: %s itself refuses the connection.", backend)
	if len(ports) > 0 {
		detail += fmt.Sprintf(" It listens on %s.", analysis.List(slices.Compact(ports)))
	}
	return fmt.Sprintf("nothing listens on port %d, the target of %s", target.Port(), group.ServiceList()), []string{detail}
}

// suggestTargetPort points targetPort at the pod's socket, if it has exactly one.
func suggestTargetPort(group *analysis.Group) []analysis.SuggestedFix {
	return fixForEach(group, persistManifest, func(d *analysis.Diagnostic) []analysis.Command {
		port := d.Pass.Conn.Frontend.Port
		sockets := openSockets(d.Pass)
		if listensOnOtherAddress(d.Pass) || port == nil || port.Service.Object == nil || len(sockets) != 1 {
			return nil
		}
		return []analysis.Command{{Run: patchTargetPort(port, sockets[0].Port), Undo: patchTargetPort(port, port.Target)}}
	})
}

// patchTargetPort returns the kubectl command that sets a port's targetPort to a number or a name.
func patchTargetPort(port *cluster.Port, target any) string {
	service := port.Service
	value, _ := json.Marshal(target)
	patch := fmt.Sprintf(`[{"op":"replace","path":"/spec/ports/%d/targetPort","value":%s}]`, slices.Index(service.Ports, port), value)
	return kubectl(service.Namespace, "patch", "service", service.Name, "--type=json", "-p", patch)
}

// listensOnOtherAddress reports whether the closed port is open on another address. The stop then quotes that socket.
func listensOnOtherAddress(pass *analysis.Pass) bool { return pass.Path.Stop.Text != "" }

// openSockets returns the sockets on which the pod that refused could be reached.
func openSockets(pass *analysis.Pass) (sockets []rules.Socket) {
	pod := pass.Path.Stop.Pod
	if pod == nil {
		return nil
	}
	for _, socket := range pod.Sockets {
		if socket.Protocol == pass.Conn.Protocol && !socket.Addr.IsLoopback() {
			sockets = append(sockets, socket)
		}
	}
	return sockets
}
