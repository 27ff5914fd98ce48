package analyzers

import (
	"fmt"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var policyShutsOff = analysis.Analyzer{
	ID:           "network-policy-blocks",
	CheckCluster: checkPolicyShutsOff,
	Describe:     describePolicyShutsOff,
}

// checkPolicyShutsOff reports a backend to which NetworkPolicies admit no source at all, where a data
// plane enforces them. Less than that cannot be judged, as such a plugin knows sources by other than
// their addresses. The variant is the plugin's name.
func checkPolicyShutsOff(scope *analysis.Scope) (found []*analysis.Diagnostic) {
	c := scope.Cluster
	for _, port := range scope.Ports {
		if podLabelsAreHidden(c, port) {
			continue // policyBySelector judges those
		}
		for i := range port.Endpoints {
			endpoint := &port.Endpoints[i]
			if !endpoint.Ready || endpoint.Pod == nil {
				continue
			}
			dataplane := c.State(endpoint.Pod.Node).Dataplane
			if dataplane == nil || !dataplane.Plugin.EnforcesPolicy || !c.Lists("NetworkPolicy", endpoint.Pod.Namespace) {
				continue
			}
			for _, policy := range c.ShutOffBy(endpoint) {
				d := analysis.New(report.Warning, nil, quoteObject(c, policy, policyName(policy))).As(dataplane.Plugin.Name).AsSuspicion()
				d.Port = port
				d.Note = fmt.Sprintf("No policy of %s opens %s port %d.", endpoint.Pod, port.Protocol, endpoint.Addr.Port())
				found = append(found, d)
			}
		}
	}
	return found
}

func describePolicyShutsOff(group *analysis.Group) (string, []string) {
	caveat := group.Variant + "'s own kinds of policy are not read, and could admit it. Nor is it known whether enforcement is on."
	return "NetworkPolicies admit no client to backends of " + group.ServiceList(), append(group.Notes(), caveat)
}
