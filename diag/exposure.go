package diag

import (
	"context"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/exposure"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// ExposureOptions say whose view to take, and what is expected to be open.
type ExposureOptions struct {
	// From replaces the default clients, which are a host on each of a node's
	// networks and one behind its gateway; see TraceOptions.From.
	From []string
	// WhatIf are commands to apply first: "COMMAND" or "NODE: COMMAND".
	WhatIf []string
	// Allow asserts that no other ports are open. Each is such as 22, 53/udp or
	// 30000-32767/tcp; "none" asserts that no port is.
	Allow []string
}

// Validate reports what is wrong with the options, whatever the cluster.
func (o ExposureOptions) Validate() error {
	_, err := exposure.ParsePorts(o.Allow)
	return err
}

// Exposure lists the ports that clients can reach on the nodes and load balancers.
func Exposure(ctx context.Context, s *Snapshot, opts ExposureOptions) (*report.Exposure, error) {
	allowed, err := exposure.ParsePorts(opts.Allow)
	if err != nil {
		return nil, err
	}
	c, assumptions, err := s.after(ctx, opts.WhatIf)
	if err != nil {
		return nil, err
	}
	found, err := exposure.Scan(ctx, c, opts.From)
	if err != nil {
		return nil, err
	}
	allowed.Mark(found.Open)
	allowed.Mark(found.Unknown)
	notes := slices.Clone(c.Notes)
	for _, problem := range c.Problems {
		notes = append(notes, problem.Error())
	}
	return &report.Exposure{
		SchemaVersion: report.SchemaVersion,
		From:          opts.From,
		Open:          found.Open,
		Unknown:       found.Unknown,
		Unseen:        found.Unseen,
		Allow:         opts.Allow,
		NodeCount:     found.Nodes,
		Connections:   found.Connections,
		Platform:      c.Platform(),
		WhatIf:        opts.WhatIf,
		Inputs:        s.inputs,
		Assumptions:   withAssumptions(assumptions, found.Assumptions...),
		Notes:         notes,
	}, nil
}
