package rules

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Mapping is one thing that a host is set up to do with a port: send it to
// another address, or discard it. It tells what the rules are meant for; only
// a Session tells what they do.
type Mapping struct {
	Protocol packet.Protocol
	// Addr is the zero address if the rules name no single one. Port is 0 if a
	// fragment does not show it.
	Addr netip.Addr
	Port uint16
	// To is the zero value if the rules discard the packet.
	To   netip.AddrPort
	IPv6 bool
	// Labels are the chain names and comments on the way. IPVS has none.
	Labels []string
	// Detached says that the chain is there, but nothing jumps to it.
	Detached bool
	// Rule is the last rule on the way, or the IPVS server.
	Rule packet.Step
}

// Mappings searches all rules and the IPVS table. It takes time in proportion
// to their size.
func (h *Host) Mappings() []Mapping {
	var found []Mapping
	for _, t := range h.tables {
		for _, d := range t.Dispatches() {
			m := Mapping{Protocol: packet.Protocol(d.Protocol), Port: d.Port, Labels: d.Labels, Detached: d.Detached,
				Rule: t.Describe(d.Chain, d.Position)}
			m.IPv6 = t.Family == packet.IPv6 || d.Addr.Hi != 0 || d.ToAddr != nil && d.ToAddr.From.Hi != 0
			if d.HasAddr {
				m.Addr = d.Addr.Addr(m.IPv6)
			}
			if port := d.Port; d.ToAddr != nil {
				if d.ToPort != nil {
					port = uint16(d.ToPort.From.Lo)
				}
				m.To = netip.AddrPortFrom(d.ToAddr.From.Addr(m.IPv6), port)
			}
			found = append(found, m)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(h.balancer), func(a, b virtualServer) int {
		return cmp.Or(a.addr.Compare(b.addr), cmp.Compare(a.protocol, b.protocol), cmp.Compare(a.mark, b.mark))
	}) {
		s := h.balancer[key]
		m := Mapping{Protocol: s.Protocol, Addr: s.Addr.Addr(), Port: s.Addr.Port(), IPv6: s.Addr.Addr().Is6(),
			Rule: packet.Step{Source: s.Source, Text: s.Text}}
		if len(s.Servers) == 0 {
			found = append(found, m)
		}
		for _, server := range s.Servers {
			if m.To, m.Rule = server.Addr, (packet.Step{Source: server.Source, Text: server.Text}); server.Weight > 0 {
				found = append(found, m)
			}
		}
	}
	return found
}
