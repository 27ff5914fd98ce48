package collect

import (
	"context"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/host"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
)

// Plan says what Cluster would run and create. It lists the API objects to find
// that out, and touches no node.
func Plan(ctx context.Context, o Options) (string, error) {
	c, err := start(ctx, o)
	if err != nil {
		return "", err
	}
	defer c.Close()
	if err := c.listFirst(ctx); err != nil {
		return "", err
	}
	nodes, err := c.chooseNodes()
	if err != nil {
		return "", err
	}
	var plan strings.Builder
	var kinds []string
	for _, kind := range kube.Kinds {
		kinds = append(kinds, kind.Name)
	}
	fmt.Fprintf(&plan, "Would list: %s\n", strings.Join(kinds, ", "))
	fmt.Fprintf(&plan, "Would get from kube-system the ConfigMaps: %s\n", strings.Join(configMapNames(), ", "))
	for _, gap := range c.Gaps() {
		fmt.Fprintf(&plan, "  but %s\n", gap)
	}
	if len(nodes) == 0 {
		return plan.String(), nil
	}
	plan.WriteString("\nWould read:\n")
	for _, n := range nodes {
		fmt.Fprintf(&plan, "  %s: %s\n", n.name, c.describeWay(n))
	}
	if c.Via == Auto || c.Via == Pod {
		pod, err := indentedYAML(c.collector("NODE"))
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&plan, "\nA temporary pod, created only if you allow it, would be:\n%s", pod)
	}
	return plan.String() + "\n" + LocalPlan(), nil
}

// LocalPlan says what is run on each node.
func LocalPlan() string {
	return "Would run on each node:\n" + indented(host.Commands())
}

func indented(lines []string) string { return "  " + strings.Join(lines, "\n  ") + "\n" }

func indentedYAML(object any) (string, error) {
	text, err := yaml.Marshal(object)
	return indented(strings.Split(strings.TrimSpace(string(text)), "\n")), err
}

func (c *collection) describeWay(n *node) string {
	var agents []string
	for _, pod := range n.agents {
		agents = append(agents, pod.Namespace+"/"+pod.Name)
	}
	if err := n.whyUnreadable(c.Via); err != nil {
		return "not at all, as " + err.Error()
	}
	onlyByPod := c.Via == Auto && len(agents) == 0
	switch {
	case c.Via == SSH:
		return strings.Join(host.SSHCommand(c.SSH, n.name), " ")
	case c.Via == Pod || onlyByPod:
		return "in a temporary pod"
	case len(agents) == 0:
		return "not at all, as " + c.whyNoAgent().Error()
	case c.Via == Auto:
		return "by exec in " + strings.Join(agents, ", ") + "; if that cannot read its rules, in a temporary pod"
	}
	return "by exec in " + strings.Join(agents, ", ")
}
