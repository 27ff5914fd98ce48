package platform

import (
	"slices"
	"strings"
)

// IsAgent reports whether a pod of that name is the component's agent on its node.
func (c *Component) IsAgent(podName string) bool {
	return isPodOf(podName, c.Agents) && !isPodOf(podName, c.NotAgents)
}

// isPodOf reports whether a pod is named after one of the workloads.
func isPodOf(podName string, workloads []string) bool {
	return slices.ContainsFunc(workloads, func(workload string) bool {
		rest, found := strings.CutPrefix(podName, workload)
		return found && (rest == "" || rest[0] == '-')
	})
}

// AgentRank says how good a pod is for reading its node's rules: the lower the
// better, and -1 if it is of no use. kube-proxy is best, as its tools wrote the rules.
func AgentRank(podName string) int {
	return slices.IndexFunc(All, func(c *Component) bool { return c.HasTools && c.IsAgent(podName) })
}

// debugPod starts the name of the pod that "kubectl debug node/NAME" creates.
const debugPod = "node-debugger-"

// IsNodeAgent reports whether a command run in a pod of that name shows the node's own network.
func IsNodeAgent(podName string) bool {
	return AgentRank(podName) >= 0 || strings.HasPrefix(podName, debugPod)
}
