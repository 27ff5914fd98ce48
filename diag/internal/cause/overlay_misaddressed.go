package cause

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/owner"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/path"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var overlayMisaddressed = Cause{
	ID:    "overlay-misaddressed",
	Title: "The tunnel between nodes sends to the wrong address, port or MAC",
	Explanation: `A tunnel works only if both ends agree. Each node must send to an address at which the other can be reached, with the other's UDP port, VNI and MAC address.

flannel and Calico pick the address of the default route's link. On a machine with two cards that is often the wrong one: in VirtualBox it is 10.0.2.15, behind NAT. Name the right card with flannel's ´--iface´ or Calico's ´IP_AUTODETECTION_METHOD´. An FDB or neighbour entry that is missing or out of date means that the plugin's agent on that node has stopped following the cluster: restart it.`,

	Claim: func(a *Attempt) *Claim {
		if a.Stop == nil || a.Stop.Tunnel == "" && !a.endedBy(path.NoTunnelPeer) || a.endedByRule() && a.stopper() != owner.Calico {
			return nil
		}
		outer := a.Stop.Packet
		for _, n := range a.Nodes {
			for _, l := range a.Host(n).Links() {
				if local := l.Tunnel.Local; a.Stop.Tunnel != "" && (local == outer.Src.Addr() || local == outer.Dst.Addr()) && !slices.Contains(n.Addrs, local) {
					found := claim(report.Error, n, describeAt(l.Source, fmt.Sprintf("%s: local %s", l.Name, local)))
					found.Note = fmt.Sprintf("%s on %s uses %s, but the node's address is %s.", l.Name, n.Name, local, n.Addr(local))
					return found.as("card")
				}
			}
		}
		if a.metObstacle() {
			return nil
		}
		// The sender's tables are wrong, or the two ends are set up differently.
		found := claim(report.Error, a.Stop.Node, describeAt(a.Stop.Source, a.Stop.Text))
		for _, h := range a.Hops {
			if h.Tunnel != "" && h.In == "" && (!a.endedBy(path.TunnelUnclaimed) || a.Stop.In != "") && a.Stop.Tunnel != "" {
				found.Node = h.Node
			}
		}
		found.Note = sentence(a.Stop.String())
		return found
	},
	Tell: func(c *Case) (string, []string) {
		if c.Variant == "card" {
			return fmt.Sprintf("the tunnel on %s uses another network card's address", c.nodes()), append(c.notes(),
				"Tell the network plugin which card to use: --iface for flannel, IP_AUTODETECTION_METHOD for Calico. Then restart its pod there.")
		}
		return fmt.Sprintf("the tunnel on %s does not match its peers", c.nodes()), append(c.notes(),
			"Its FDB, neighbour table, port or VNI is out of step. Restart the network plugin's pod there.")
	},
	Mend: func(c *Case) []Remedy {
		if c.Variant == "card" {
			return nil
		}
		return c.each("", func(found *Claim) []Command {
			if agent := c.RunsPod(found.Node, "kube-flannel", "calico-node", "canal"); agent != nil {
				return []Command{{Run: kubectl(agent.Namespace, "delete", "pod", agent.Name)}}
			}
			return nil
		})
	},
}
