package analysis

import (
	"net/netip"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Probe is the real connections to one address, beside the simulated ones.
type Probe struct {
	report.Probe
	Frontend cluster.Frontend
	Address  netip.AddrPort
	// Source is this machine's address, if it has a route there. Client is who was simulated.
	Source netip.Addr
	Client sim.Client
	// MayConnect says that the model allows a handshake, which is all that a
	// probe tests, even if later packets are lost.
	MayConnect bool
	// ByCanary says that a pod of the canary made the connections, and not this machine.
	ByCanary bool
}

// MeetsNoBackend reports whether the node is meant to turn the probe away, under a Local policy.
func (p *Probe) MeetsNoBackend() bool {
	f := p.Frontend
	return f.Kind == cluster.NodePort && f.Port.Service.ExternalPolicyLocal && !f.Port.RunsOn(f.Node)
}
