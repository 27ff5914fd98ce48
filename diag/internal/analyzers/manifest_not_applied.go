package analyzers

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var manifestNotApplied = analysis.Analyzer{
	ID:           "manifest-not-applied",
	CheckCluster: checkManifestsApplied,
	Describe:     describeManifestNotApplied,
	Next:         tryManifest,
}

// checkManifestsApplied reports the manifests that the cluster's objects contradict. The variant is their file.
func checkManifestsApplied(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, manifest := range scope.Cluster.Objects.NotApplied {
		if !bearsOn(scope, manifest) {
			continue
		}
		name := manifest.Namespace + "/" + manifest.Name
		d := analysis.New(report.Warning, nil, paraphrase(manifest.Source, manifest.Kind+" "+name)).As(manifest.Source.File).AsSuspicion()
		d.Note = fmt.Sprintf("The cluster's %s %s differs from it, and is what was checked.", manifest.Kind, name)
		if manifest.New {
			d.Note = fmt.Sprintf("The cluster has no %s %s, so that was not checked.", manifest.Kind, name)
		}
		d.Service = name
		found = append(found, d)
	}
	return found
}

// bearsOn reports whether a manifest may change what was asked about.
func bearsOn(scope *analysis.Scope, manifest objects.NotApplied) bool {
	if scope.AllServices {
		return scope.Namespace == "" || scope.Namespace == manifest.Namespace
	}
	return slices.ContainsFunc(scope.Ports, func(port *cluster.Port) bool {
		isOtherService := manifest.Kind == "Service" && manifest.Name != port.Service.Name
		return manifest.Namespace == port.Service.Namespace && !isOtherService
	})
}

func describeManifestNotApplied(group *analysis.Group) (string, []string) {
	summary := fmt.Sprintf("the manifest of %s in %s has not been applied", group.ServiceList(), group.Variant)
	return summary, append(group.Notes(), "Apply it and check again, or first see what it would do with --what-if.")
}

func tryManifest(group *analysis.Group) []report.Command {
	apply := shellLine("kubectl", "apply", "-f", group.Variant)
	if apply == "" {
		return nil
	}
	return onKubectl(shellLine("kubectl", "nodeport", "check", "--what-if", apply))
}
