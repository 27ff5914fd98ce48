package objects

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// ParseNodeSelector reads a label selector, as kubectl's -l does.
func ParseNodeSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("--node-selector %q: %w", text, err)
	}
	return selector, nil
}

// SelectNodes returns the names of the nodes that match a label selector, or none if that is "".
// It fails where a node's labels are not shown, as a part of a pool would then pass for the whole.
func SelectNodes(nodes []*corev1.Node, text string) (names []string, err error) {
	if text == "" {
		return nil, nil
	}
	selector, err := ParseNodeSelector(text)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("--node-selector %q: there is no list of Nodes to choose from", text)
	}
	for _, node := range nodes {
		if node.Labels == nil {
			return nil, fmt.Errorf("--node-selector %q: the labels of node %q are not shown; kubectl get nodes -o yaml has them",
				text, node.Name)
		}
		if selector.Matches(labels.Set(node.Labels)) {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("--node-selector %q: no node has such labels", text)
	}
	return names, nil
}
