package report

import "slices"

// Exposure lists the ports that clients can reach on the nodes and load balancers.
type Exposure struct {
	SchemaVersion int `json:"schemaVersion"`
	// From are the clients that were asked about, spelled as for --from. It is empty for the default ones.
	From []string `json:"from,omitempty"`
	// Open has the ports on which some connections succeed, those with a Despite first.
	Open []ExposedPort `json:"open"`
	// Unknown has the ports that may be open.
	Unknown []ExposedPort `json:"unknown"`
	// Unseen is what was not read, and may open ports that are in neither list.
	Unseen []Unseen `json:"unseen,omitempty"`
	// Allow are the ports that were asserted to be the only open ones. It is empty if nothing was asserted.
	Allow []string `json:"allow,omitempty"`
	// NodeCount counts the nodes whose addresses were tried.
	NodeCount int `json:"nodeCount"`

	// The rest is as in Check.

	Connections int      `json:"connections"`
	Platform    Platform `json:"platform,omitzero"`
	WhatIf      []string `json:"whatIf,omitempty"`
	Inputs      []Input  `json:"inputs"`
	Assumptions []string `json:"assumptions"`
	Notes       []string `json:"notes,omitempty"`
}

// ExposedPort is one port, with all the addresses at which it leads to the same kind of thing.
type ExposedPort struct {
	Port     uint16 `json:"port"`
	Protocol string `json:"protocol"`
	// Kind is "node port", "load balancer", "external IP", "health check", "hostPort", "program" or "NAT rule".
	Kind string `json:"kind"`
	// Addresses may include a load balancer's host name. It lacks the addresses that the input does not show.
	Addresses []string `json:"addresses"`
	// Nodes are where the connections arrive.
	Nodes []string `json:"nodes"`
	// Reaches names the Service, or else the pods, programs or addresses that answer.
	Reaches string `json:"reaches"`
	// Despite names what seems to close the port and does not. It is that of the first of Bypasses.
	Despite  string   `json:"despite,omitempty"`
	Bypasses []Bypass `json:"bypasses,omitempty"`
	// Close is a way to close an open port that has Bypasses, if one worked in simulation.
	Close *Closing `json:"close,omitempty"`
	// Allowed says that the port is in Exposure.Allow.
	Allowed bool `json:"allowed,omitempty"`
	// Reason says why a port is unknown.
	Reason string `json:"reason,omitempty"`
}

// SourceRanges is the Despite of a port that gets round a Service's loadBalancerSourceRanges.
const SourceRanges = "loadBalancerSourceRanges"

// Bypass is something that seems to close a port, and that connections get round.
type Bypass struct {
	// Despite is "ufw", "firewalld", the chain of another firewall, or SourceRanges.
	Despite string   `json:"despite"`
	Nodes   []string `json:"nodes"`
	// From is a client that gets round it on the first of the nodes, spelled as for --from.
	From string `json:"from"`
	// Evidence quotes what would stop that client.
	Evidence Evidence `json:"evidence"`
}

// Closing is what to type to close a port, on the nodes of its Bypasses.
type Closing struct {
	Scripts []Script `json:"scripts"`
	// Effect says who can still connect afterwards.
	Effect string `json:"effect"`
	// TriedOn counts the nodes on which it was simulated. It is less than all only in a large cluster.
	TriedOn int `json:"triedOn"`
}

// Script is lines for a POSIX shell, to run in order and as root on each of some nodes.
type Script struct {
	Nodes []string `json:"nodes"`
	Run   []string `json:"run"`
	Undo  []string `json:"undo"`
}

// Status fails only an assertion: with Allow set, if another port is open.
func (e *Exposure) Status() Status {
	notAllowed := func(p ExposedPort) bool { return !p.Allowed }
	switch {
	case len(e.Allow) > 0 && slices.ContainsFunc(e.Open, notAllowed):
		return Failed
	case len(e.Unseen) > 0 || len(e.Unknown) > 0:
		return Undecided
	}
	return Passed
}
