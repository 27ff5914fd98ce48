package analysis

import (
	"cmp"
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Attempt is a connection that the input shows someone making, beside the simulated one.
type Attempt struct {
	report.Attempt
	// Host is the address dialled. It is zero for a name or a placeholder.
	Host netip.Addr
	Port uint16
	// Client is who was simulated. ClientKnown says that the input shows where the command ran.
	Client      sim.Client
	ClientKnown bool
	// Frontend is what is meant to answer. Its Node is set only if the input shows that this node was dialled.
	Frontend cluster.Frontend
	// Simulated is false if the input does not tell what was dialled.
	Simulated bool
	// Tentative is how it ends if every guess is right, and the missing rules change nothing.
	Tentative report.Outcomes
	// Nodes are those that it crosses.
	Nodes []*cluster.Node
}

// FromInside reports whether the command is known to have run on a node or in a pod.
func (a *Attempt) FromInside() bool { return a.ClientKnown && !a.Client.IsOutside() }

// Unexplained reports whether it failed although nothing in the input stops it.
func (a *Attempt) Unexplained() bool {
	return a.Simulated && a.Observed.Fails() && a.Tentative.Failing() == 0
}

// Target names what was meant to answer: a Service, a pod, or else the address.
func (a *Attempt) Target() string { return cmp.Or(a.Frontend.Name(), a.To) }

// Diagnostic returns an error about the attempt, which quotes its command.
func (a *Attempt) Diagnostic() *Diagnostic {
	d := New(report.Error, nil, a.Command)
	d.Port = a.Frontend.Port
	d.Service = a.Target()
	return d
}
