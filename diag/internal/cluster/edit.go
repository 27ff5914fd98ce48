package cluster

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// This file has the ways in which a command or an event changes a cluster. Each
// returns a copy, on which the usual analysis runs.

// WithHost returns the cluster with a node's own host replaced.
func (c *Cluster) WithHost(n *Node, own *rules.Host) (*Cluster, error) {
	state, err := c.buildState(n, own)
	if err != nil {
		return nil, err
	}
	state.inherit(c.State(n))
	return c.withState(n, state), nil
}

// WithBoot returns the cluster with a node's boot configuration replaced.
func (c *Cluster) WithBoot(n *Node, files map[string]string) *Cluster {
	state := *c.State(n)
	state.Boot = files
	return c.withState(n, &state)
}

// WithAssumption returns the cluster with one more thing that its results rest on.
func (c *Cluster) WithAssumption(assumption string) *Cluster {
	if slices.Contains(c.Predictions, assumption) {
		return c
	}
	edited := *c
	edited.Predictions = append(slices.Clip(c.Predictions), assumption)
	return &edited
}

// WithUnknownRules returns the cluster with a node's filter rules unknown, because
// what a command does to them cannot be predicted. why is a sentence.
func (c *Cluster) WithUnknownRules(n *Node, why string) *Cluster {
	state := *c.State(n)
	state.Unpredictable = why
	state.markUnpredictable()
	return c.withState(n, &state)
}

func (s *NodeState) markUnpredictable() {
	if s.Unpredictable != "" {
		s.RuleGaps[0] |= FilterUnknown
		s.RuleGaps[1] |= FilterUnknown
	}
}

func (c *Cluster) withState(n *Node, state *NodeState) *Cluster {
	edited := *c
	edited.states = slices.Clone(c.states)
	edited.states[n.index] = state
	return &edited
}

// WithObjects returns the cluster with other API objects. The nodes keep their rules as
// they are now. It is a new model: look nodes, pods and Services up again by their names.
func (c *Cluster) WithObjects(objects *snapshot.Objects) (*Cluster, error) {
	saved := *c.saved
	saved.Objects = *objects
	edited, err := build(&saved, 0, c)
	if err != nil {
		return nil, err
	}
	edited.Predictions = c.Predictions
	for _, pod := range edited.Pods {
		if before := c.Pod(pod.String()); before != nil {
			pod.PolicyChanged = before.PolicyChanged || !samePolicies(c, before, edited, pod)
		}
		edited.PolicyChanged = edited.PolicyChanged || pod.PolicyChanged
	}
	for _, n := range edited.Nodes {
		if before := c.Node(n.Name); before != nil {
			edited.State(n).inherit(c.State(before))
		}
	}
	return edited, nil
}

// inherit keeps what does not follow from a node's rules.
func (s *NodeState) inherit(before *NodeState) {
	s.Boot, s.Unpredictable = before.Boot, before.Unpredictable
	s.markUnpredictable()
}

func samePolicies(a *Cluster, inA *Pod, b *Cluster, inB *Pod) bool {
	return slices.Equal(a.PoliciesOn(inA, Ingress), b.PoliciesOn(inB, Ingress)) &&
		slices.Equal(a.PoliciesOn(inA, Egress), b.PoliciesOn(inB, Egress))
}
