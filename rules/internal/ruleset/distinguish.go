package ruleset

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Distinctions collects how some chains tell addresses and ports apart.
type Distinctions struct {
	Addr, Port Partition
	// SkipSources leaves out conditions on the packet's source.
	SkipSources bool
	IPSet       func(name string) *IPSet

	// Unbounded says that a rule computes with an address or port, or remembers
	// one, so that no classes describe it.
	Unbounded bool
	// BridgePorts and Untracks say that some rule reads a bridge port, or is a NOTRACK.
	BridgePorts, Untracks bool

	seen map[*Set]bool
	// namedSets counts the lookups whose sets differ from host to host.
	namedSets int
}

// EveryPacketChains returns the chains that more than a connection's first
// packet, on its way in, can meet: all but those that only destination NAT leads to.
func (t *Table) EveryPacketChains() map[*Chain]bool {
	reached := map[*Chain]bool{}
	var queue []*Chain
	for c := range t.Chains.All() {
		if b := c.Base; b != nil && (b.Type != NATChain || b.Hook != packet.Prerouting && b.Hook != packet.Output) {
			reached[c], queue = true, append(queue, c)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, r := range queue[0].Rules {
			for _, name := range t.Targets(r.Rule) {
				if c := t.Chains.Get(name); c != nil && !reached[c] {
					reached[c], queue = true, append(queue, c)
				}
			}
		}
	}
	return reached
}

// AddChain adds a chain's conditions.
func (d *Distinctions) AddChain(t *Table, c *Chain) {
	if d.SkipSources && c.indifferent.Load() {
		return
	}
	conditions, sets := d.Addr.count+d.Port.count, d.namedSets
	for _, r := range c.Rules {
		d.addStatements(t, r.Statements)
	}
	// Most chains are like that, and shared: the next node need not read them.
	if conditions == d.Addr.count+d.Port.count && sets == d.namedSets && !d.Unbounded && !d.BridgePorts {
		c.indifferent.Store(true)
	}
}

// addStatements must know every kind of statement: one that it does not makes
// the classes unusable, never wrong.
func (d *Distinctions) addStatements(t *Table, list []Statement) {
	for _, statement := range list {
		switch s := statement.(type) {
		case *Compare:
			if p := d.partitionOf(t, s.Expr); p != nil {
				p.Add(s.Range)
			}
		case *Member:
			d.addLookup(t, &s.Lookup, true)
		case *VerdictMap:
			d.addLookup(t, &s.Lookup, false)
		case *NAT:
			if s.Map != nil {
				d.addLookup(t, s.Map, false)
			}
		case *InIPSet:
			d.addIPSet(s.Name, true)
		case *SetMark:
			d.computes(t, s.Value)
		case *Recall:
			d.computes(t, s.Key...)
		case *Remember:
			d.computes(t, s.Key...)
		case WhenTracked:
			d.addStatements(t, s)
		case NoTrack:
			d.Untracks = true
		case Verdict, Reject, Chance, Never, Queue, UnknownMatch, UnknownAction, Missing,
			SocketMatch, HasLabel, SetLabel:
		default:
			d.Unbounded = true
		}
	}
}

// partitionOf returns the partition of a plain address or port, or nil.
func (d *Distinctions) partitionOf(t *Table, e Expr) *Partition {
	switch e := e.(type) {
	case Field:
		switch {
		case d.SkipSources && (e == SrcAddr || e == SrcPort):
		case e == SrcAddr, e == DstAddr, e == OriginalSrcAddr, e == OriginalDstAddr, e == ReplySrcAddr, e == ReplyDstAddr:
			return &d.Addr
		case e == SrcPort, e == DstPort, e >= OriginalSrcPort:
			return &d.Port
		case e == InBridgePort, e == OutBridgePort:
			d.BridgePorts = true
		}
	case *Binary:
		d.computes(t, e.Left, e.Right)
	case *Mapped:
		d.addLookup(t, &e.Lookup, false)
	case Constant, Random, Fib, ConnProtocol: // routes are the host's to add
	default:
		d.Unbounded = true
	}
	return nil
}

func (d *Distinctions) computes(t *Table, operands ...Expr) {
	for _, e := range operands {
		d.Unbounded = d.partitionOf(t, e) != nil || d.Unbounded
	}
}

func (d *Distinctions) addLookup(t *Table, l *Lookup, onlyMembership bool) {
	if l.Set == nil {
		d.namedSets++
	}
	parts := make([]*Partition, len(l.Key))
	for i, e := range l.Key {
		parts[i] = d.partitionOf(t, e)
	}
	d.addSet(l.resolve(t), parts, onlyMembership)
}

func (d *Distinctions) addIPSet(name string, followLists bool) {
	d.namedSets++
	set := d.IPSet(name)
	if set == nil || d.seen[set.Set] && set.Set != nil {
		return
	}
	if d.seen == nil {
		d.seen = map[*Set]bool{}
	}
	d.seen[set.Set] = len(set.Members) == 0
	for _, member := range set.Members {
		if followLists {
			d.addIPSet(member, false)
		}
	}
	var parts []*Partition
	for _, dimension := range set.Dimensions {
		parts = append(parts, [...][]*Partition{AddressDimension: {&d.Addr}, PortDimension: {&d.Port},
			ProtocolPortDimension: {nil, &d.Port}, LinkDimension: {nil}}[dimension]...)
	}
	d.addSet(set.Set, parts, true)
}

// addSet keeps the members of a plain set alike. In a set of several dimensions, it does
// so for the members that agree in all the others, such as the addresses that have one port.
func (d *Distinctions) addSet(set *Set, parts []*Partition, onlyMembership bool) {
	if set == nil {
		return
	}
	plain := onlyMembership && !slices.ContainsFunc(set.Elements, func(e Element) bool { return e.Excluded || len(e.Key) != len(parts) })
	if plain && len(parts) == 1 && parts[0] != nil && len(set.Elements) >= largeSet && set.union() != nil {
		parts[0].addUnion(set.union())
		return
	}
	for i, p := range parts {
		switch {
		case p == nil:
		case plain && len(parts) <= maxDimensions:
			for _, ranges := range d.groupedByTheRest(set, parts, i) {
				p.Add(ranges...)
			}
		default:
			for _, e := range set.Elements {
				if i < len(e.Key) {
					p.Add(e.Key[i])
				}
			}
		}
	}
}

const maxDimensions = 4

// groupedByTheRest returns the set's values in one dimension, in a list for each value of the other dimensions.
func (d *Distinctions) groupedByTheRest(set *Set, parts []*Partition, dimension int) (groups [][]Range) {
	position := map[[maxDimensions]Range]int{}
	for _, e := range set.Elements {
		var rest [maxDimensions]Range
		copy(rest[:], e.Key)
		for other, part := range parts {
			// A member with one address twice, as kube-proxy has for each pod, is for a pod that reaches itself.
			bothAreAddresses := part == &d.Addr && parts[dimension] == &d.Addr
			isSameAddress := bothAreAddresses && rest[other] == e.Key[dimension] && rest[other].Single()
			if other == dimension || isSameAddress {
				rest[other] = Range{From: Number(1)} // no member has this empty range
			}
		}
		i, known := position[rest]
		if !known {
			i = len(groups)
			position[rest] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], e.Key[dimension])
	}
	return groups
}
