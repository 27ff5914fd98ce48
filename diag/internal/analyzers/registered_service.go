package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// registeredServiceMissing is the part of no-endpoints that is about webhooks and aggregated APIs.
var registeredServiceMissing = analysis.Analyzer{
	ID:           "no-endpoints",
	CheckCluster: checkRegisteredServices,
	Describe: func(group *analysis.Group) (string, []string) {
		return "the API server is told to call " + group.ServiceList() + ", where there is no such port or Service", group.Notes()
	},
}

func checkRegisteredServices(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	for _, missing := range scope.MissingServices {
		name := missing.Registration.Kind + " " + missing.Registration.Name
		d := analysis.New(report.Error, nil, quoteObject(scope.Cluster, missing.Registration, name))
		d.Service = missing.Service.Namespace + "/" + missing.Service.Name
		d.Note = fmt.Sprintf("%s names port %d of %s, so the requests that it handles fail.", name, missing.Service.Port, d.Service)
		found = append(found, d)
	}
	return found
}
