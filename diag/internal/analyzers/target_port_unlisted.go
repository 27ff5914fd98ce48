package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// targetPortUnlisted is target-port-closed for a pod whose list of sockets is an empty file.
// That is what ss -H prints if nothing listens, and also what is left if the image has no ss.
var targetPortUnlisted = analysis.Analyzer{
	ID:           "target-port-closed",
	CheckCluster: checkEmptySocketFiles,
	Describe:     describeEmptySocketFile,
	Next:         func(*analysis.Group) []report.Command { return onKubectl(cluster.ReadByPod) },
}

func checkEmptySocketFiles(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, port := range scope.Ports {
		for _, e := range port.Endpoints {
			if e.Pod == nil || e.Pod.Object == nil || !e.Serving {
				continue
			}
			file := c.EmptySocketFile(e.Pod)
			if file == "" || c.ShowsSocketsOf(e.Pod) || passesProbeOn(e.Pod.Object, port.Protocol, e.Addr.Port()) {
				continue
			}
			d := analysis.New(report.Warning, e.Node, report.Evidence{File: file, Text: "the file is empty"})
			d.Port = port
			found = append(found, d.AsSuspicion())
		}
	}
	return found
}

func describeEmptySocketFile(group *analysis.Group) (string, []string) {
	const detail = "Either nothing listens in the pod, and it refuses every connection, or the command failed, as in an image without ss. " +
		"Without -H, ss prints a header even if nothing listens."
	return fmt.Sprintf("a backend of %s may listen on no port: its list of sockets is an empty file", group.ServiceList()), []string{detail}
}
