package rules

import (
	"cmp"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/conntrack"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// stage is one thing registered at a hook: a base chain, or a part of the kernel.
type stage struct {
	priority int
	table    *ruleset.Table
	chain    *ruleset.Chain
	// builtin runs in place of a chain, and reports whether the packet goes on.
	builtin func(*Session) bool
}

// schedule is a hook's stages in order of priority. Those of one inner list
// share a priority: the kernel runs the newest first, which no dump records.
type schedule [][]stage

// hooks is what a host runs where. The first index is the IP family.
type hooks struct {
	ip, nat [2][packet.Postrouting + 1]schedule
	bridge  [packet.Postrouting + 1]schedule
	device  []stage // ingress and egress
}

func newHooks(tables []*ruleset.Table) (h hooks) {
	var ip, nat [2][packet.Postrouting + 1][]stage
	var bridge [packet.Postrouting + 1][]stage
	for _, t := range tables {
		for c := range t.Chains.All() {
			if c.Base == nil || t.Dormant || len(c.Rules) == 0 && c.Base.Policy == packet.Accepted {
				continue
			}
			s, hook := stage{priority: c.Base.Priority, table: t, chain: c}, c.Base.Hook
			if hook > packet.Postrouting {
				h.device = append(h.device, s)
				continue
			}
			if t.Family == packet.Bridge {
				bridge[hook] = append(bridge[hook], s)
			}
			lists := &ip
			if c.Base.Type == ruleset.NATChain {
				lists = &nat
			}
			for i, family := range []packet.Family{packet.IPv4, packet.IPv6} {
				if t.Family == family || t.Family == packet.Inet {
					lists[i][hook] = append(lists[i][hook], s)
				}
			}
		}
	}
	for hook := range packet.Postrouting + 1 {
		h.bridge[hook] = newSchedule(bridge[hook])
		for i := range ip {
			h.ip[i][hook], h.nat[i][hook] = newSchedule(append(ip[i][hook], builtinStages(hook)...)), newSchedule(nat[i][hook])
		}
	}
	h.device = slices.Concat(newSchedule(h.device)...)
	return h
}

// builtinStages are conntrack, NAT and IPVS, at the kernel's priorities. All
// NAT chains run inside the one NAT stage, whatever their own priority.
func builtinStages(hook packet.Hook) []stage {
	track := stage{priority: -200, builtin: (*Session).track}
	dnat := stage{priority: -100, builtin: func(s *Session) bool { return s.translate(conntrack.Destination) }}
	snat := stage{priority: 100, builtin: func(s *Session) bool { return s.translate(conntrack.Source) }}
	switch hook {
	case packet.Prerouting:
		return []stage{track, dnat}
	case packet.Input:
		return []stage{{priority: 99, builtin: (*Session).balance}, snat}
	case packet.Forward:
		return []stage{{priority: 99, builtin: (*Session).unbalance}}
	case packet.Output:
		return []stage{track, dnat, {priority: -98, builtin: (*Session).balance}}
	}
	return []stage{snat}
}

func newSchedule(stages []stage) (s schedule) {
	slices.SortStableFunc(stages, func(a, b stage) int {
		if a.chain == nil || b.chain == nil || a.priority != b.priority {
			return cmp.Compare(a.priority, b.priority)
		}
		return cmp.Or(cmp.Compare(a.table.Backend, b.table.Backend), cmp.Compare(a.table.Family, b.table.Family),
			cmp.Compare(a.table.Name, b.table.Name), cmp.Compare(a.chain.Name, b.chain.Name))
	})
	for i, st := range stages {
		if i == 0 || stages[i-1].priority != st.priority {
			s = append(s, nil)
		}
		s[len(s)-1] = append(s[len(s)-1], st)
	}
	return s
}

// pass takes the packet through an IP hook, and reports whether it goes on.
func (s *Session) pass(hook packet.Hook, in, out *link) bool {
	s.enter(hook, in.name(), out.name())
	return s.follow(s.host.hooks.ip[s.family()][hook])
}

func (s *Session) enter(hook packet.Hook, in, out string) {
	s.hook, s.run.In, s.run.Out = hook, in, out
}

// follow runs a schedule of chains that filter.
func (s *Session) follow(stages schedule) bool {
	for _, tied := range stages {
		if len(tied) > 1 {
			tied = s.order(tied)
		}
		for i := range tied {
			if st := &tied[i]; st.builtin != nil && !st.builtin(s) || st.builtin == nil && !s.filter(st) {
				return false
			}
		}
	}
	return true
}

func (s *Session) filter(st *stage) bool {
	mark := s.run.Packet.Mark
	if result := s.run.Evaluate(st.table, st.chain); result.Action != packet.Accepted {
		return s.endByRule(result)
	}
	return st.chain.Base.Type != ruleset.RouteChain || s.run.Packet.Mark == mark || s.reroute()
}

// passDevice runs the ingress or egress chains of a link.
func (s *Session) passDevice(hook packet.Hook, name string) bool {
	for i := range s.host.hooks.device {
		st := &s.host.hooks.device[i]
		if st.chain.Base.Hook != hook || !slices.Contains(st.chain.Base.Links, name) {
			continue
		}
		if s.enter(hook, name, ""); hook == packet.Egress {
			s.enter(hook, "", name)
		}
		if !s.filter(st) {
			return false
		}
	}
	return true
}

// order puts stages of one priority in sequence. It asks the guide only if the
// sequence can matter for this packet, which a rehearsal of each chain tells.
func (s *Session) order(tied []stage) []stage {
	var before rehearsal // all the chains so far
	var matters bool
	var example packet.Step
	for i := range tied {
		if tied[i].builtin != nil {
			matters = true
			continue
		}
		r := s.rehearse(&tied[i])
		matters = matters || r.remembers || r.affects(before) || before.affects(r)
		before = rehearsal{decides: before.decides || r.decides, usesMark: before.usesMark || r.usesMark, changes: before.changes || r.changes}
		if r.decides || example.Text == "" {
			example = tied[i].table.Describe(tied[i].chain, 0)
		}
	}
	if !matters {
		return tied
	}
	example.Hook = s.hook
	doubt := packet.Doubt{Kind: packet.ChainOrder, Step: example,
		Why: "chains of the same priority compete, and no dump shows which the kernel runs first"}
	return s.sequence(tied, doubt)
}

// sequence has the guide pick an order, which then holds for the connection.
func (s *Session) sequence(tied []stage, doubt packet.Doubt) []stage {
	if chosen, ok := s.orders[&tied[0]]; ok {
		return chosen
	}
	chosen := slices.Clone(tied)
	for i := range len(chosen) - 1 {
		j := i + s.run.Guide.Guess(len(chosen)-i, doubt)
		chosen[i], chosen[j] = chosen[j], chosen[i]
	}
	if s.orders == nil {
		s.orders = map[*stage][]stage{}
	}
	s.orders[&tied[0]] = chosen
	return chosen
}

// rehearsal is what a chain would do if it ran first.
type rehearsal struct {
	packet.Guide
	decides, usesMark, changes bool
	// remembers says that it adds to a list or exempts the packet from conntrack.
	remembers bool
}

// affects reports whether a chain may do otherwise, or not run at all, after this one.
func (r rehearsal) affects(other rehearsal) bool {
	return r.decides && (other.decides || other.changes) || r.changes && other.usesMark
}

func (s *Session) rehearse(st *stage) rehearsal {
	saved, remembered, aliases := s.run, len(s.memory), len(s.aliases)
	var entry conntrack.Entry
	if saved.Tracking.Entry != nil {
		entry = *saved.Tracking.Entry
		s.run.Tracking.Entry = &entry
	}
	r := &rehearsal{Guide: saved.Guide}
	s.run.Guide, s.run.Shortcut, s.run.UsedMark = r, nil, false
	r.decides = s.run.Evaluate(st.table, st.chain).Action != packet.Accepted || r.decides
	r.usesMark = r.usesMark || s.run.UsedMark
	r.changes = r.changes || s.run.Packet.Mark != saved.Packet.Mark || saved.Tracking.Entry != nil && entry.Mark != saved.Tracking.Entry.Mark
	trackingChanged := s.run.Tracking.State != saved.Tracking.State || s.run.Tracking.Templated != saved.Tracking.Templated
	r.remembers = len(s.memory) > remembered || trackingChanged
	s.run, s.memory, s.aliases = saved, s.memory[:remembered], s.aliases[:aliases]
	return *r
}

// A rehearsal takes one branch only, so at a fork it must expect anything.
func (r *rehearsal) fork() { r.decides, r.usesMark, r.changes = true, true, true }

func (r *rehearsal) Chance(float64) bool         { r.fork(); return true }
func (r *rehearsal) Guess(int, packet.Doubt) int { r.fork(); return 0 }
func (r *rehearsal) Recording() bool             { return false }
