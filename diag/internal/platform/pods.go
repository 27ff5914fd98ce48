package platform

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// IsAgent reports whether a pod of that name is the component's agent on its node.
func (c *Component) IsAgent(podName string) bool {
	isNamed := isPodOf(podName, c.Agents) || c.isAgentOfRelease(podName)
	return isNamed && !isPodOf(podName, c.NotAgents)
}

// isAgentOfRelease recognises the names that Helm gives, such as lb-metallb-speaker-x7k2p and metallb-lan-speaker-x7k2p.
func (c *Component) isAgentOfRelease(podName string) bool {
	hasAgent := func(agent string) bool { return strings.Contains(podName, "-"+agent+"-") }
	return c.Chart != "" && strings.Contains(podName, c.Chart) && slices.ContainsFunc(c.Agents, hasAgent)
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

// IsSidecar reports whether a container is one that a service mesh adds to a pod.
func IsSidecar(container string) bool {
	return slices.ContainsFunc(All, func(c *Component) bool { return slices.Contains(c.Sidecars, container) })
}

// HidesSockets reports whether a pod answers on ports for which the node's kernel has no socket.
func HidesSockets(pod *corev1.Pod) bool {
	for _, c := range addOns {
		for key, value := range c.SocketlessPods {
			if pod.Labels[key] == value {
				return true
			}
		}
	}
	return false
}

// In reads the flag in an agent's pod. It is not shown if the container is there
// and its arguments are not, as in a bundle from before they were collected.
func (f *Flag) In(pod *corev1.Pod) (on, shown bool) {
	for _, container := range pod.Spec.Containers {
		if container.Name != f.Container {
			continue
		}
		args := slices.Concat(container.Command, container.Args)
		for _, arg := range args {
			if name, value, _ := strings.Cut(arg, "="); name == f.Name {
				on, _ = strconv.ParseBool(cmp.Or(value, "true"))
			}
		}
		return on, len(args) > 0
	}
	return false, true
}

// In reads the setting. It is not shown if its ConfigMap is not among those given.
func (s *Setting) In(configMaps []*corev1.ConfigMap) (on, shown bool) {
	i := slices.IndexFunc(configMaps, func(m *corev1.ConfigMap) bool { return m.Name == s.ConfigMap })
	if i < 0 {
		return false, false
	}
	value := configMaps[i].Data[s.Key]
	if s.Field != "" {
		value = s.fieldOf(value)
	}
	return !slices.Contains([]string{"", "false", "disabled"}, strings.ToLower(value)), true
}

// Name is what the setting is called in its product's manual.
func (s *Setting) Name() string { return cmp.Or(s.Field, s.Key) }

// fieldOf returns the value of the setting's field in a YAML file, at any depth, or "".
func (s *Setting) fieldOf(file string) string {
	for line := range strings.Lines(file) {
		if words := strings.Fields(line); len(words) >= 2 && words[0] == s.Field+":" {
			return words[1]
		}
	}
	return ""
}

// IsDataplaneAgent reports whether a pod's plugin always handles packets outside netfilter.
func IsDataplaneAgent(podName string) bool {
	return slices.ContainsFunc(PodNetworks, func(c *Component) bool {
		return c.Dataplane != nil && !c.Dataplane.Optional && c.IsAgent(podName)
	})
}

// IsMirror reports whether a pod only stands for a static one, so that deleting it restarts nothing.
// The kubelet names it after its node.
func IsMirror(pod *corev1.Pod) bool {
	_, annotated := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return annotated || strings.HasSuffix(pod.Name, "-"+pod.Spec.NodeName)
}
