package rules

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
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

// Mappings returns all that EachMapping finds. On a large host that is a lot.
func (h *Host) Mappings() (all []Mapping) {
	for m := range h.EachMapping(0) {
		all = append(all, *m)
		all[len(all)-1].Labels = slices.Clone(m.Labels)
	}
	return all
}

// EachMapping searches the rules and the IPVS table. If port is not 0, it keeps
// to that port and leaves out what is detached, which is much faster. A mapping
// is valid until the next.
func (h *Host) EachMapping(port uint16) iter.Seq[*Mapping] {
	return func(yield func(*Mapping) bool) {
		var m Mapping
		more := true
		for i := 0; more && i < len(h.tables); i++ {
			h.tables[i].Dispatches(port, func(d *ruleset.Dispatch) bool {
				m = newMapping(h.tables[i], d)
				more = yield(&m)
				return more
			})
		}
		for _, key := range slices.SortedFunc(maps.Keys(h.balancer), func(a, b virtualServer) int {
			return cmp.Or(a.addr.Compare(b.addr), cmp.Compare(a.protocol, b.protocol), cmp.Compare(a.mark, b.mark))
		}) {
			s := h.balancer[key]
			if port != 0 && s.Addr.Port() != port {
				continue
			}
			m = Mapping{Protocol: s.Protocol, Addr: s.Addr.Addr(), Port: s.Addr.Port(), IPv6: s.Addr.Addr().Is6(),
				Rule: packet.Step{Source: s.Source, Text: s.Text}}
			more = more && (len(s.Servers) > 0 || yield(&m))
			for _, server := range s.Servers {
				m.To, m.Rule = server.Addr, packet.Step{Source: server.Source, Text: server.Text}
				more = more && (server.Weight == 0 || yield(&m))
			}
		}
	}
}

// HasVirtualServers reports whether the host's IPVS table has any.
func (h *Host) HasVirtualServers() bool { return len(h.balancer) > 0 }

func newMapping(t *ruleset.Table, d *ruleset.Dispatch) Mapping {
	m := Mapping{
		Protocol: packet.Protocol(d.Protocol), Port: d.Port,
		Labels: d.Labels, Detached: d.Detached, Rule: t.Describe(d.Chain, d.Position),
	}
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
	return m
}
