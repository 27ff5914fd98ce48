package ruleset

import (
	"cmp"
	"slices"
	"sync"
)

// Partition sorts values into classes, such that no condition added to it can
// tell two values of one class apart. Add every condition, then call Finish.
type Partition struct {
	// Salt sets this partition's classes apart from another's.
	Salt  uint64
	edges []edge
	count uint64
	last  *Range
	// unions are conditions that are too large to be copied into edges for each host.
	unions []unionCondition
}

type unionCondition struct {
	values union
	class  uint64
}

// addUnion adds the condition "is in this union".
func (p *Partition) addUnion(values union) {
	p.count++
	p.unions = append(p.unions, unionCondition{values, mix(p.Salt<<32 + p.count)})
}

// edge is where the class changes: by delta until Finish, and to it afterwards.
type edge struct {
	at    Value
	class uint64
}

// Add adds the condition "is in one of these ranges". A class is the sum of a hash of
// each condition that holds, so it does not depend on the order in which they are added.
// It may overwrite the ranges.
func (p *Partition) Add(ranges ...Range) {
	p.count++
	switch {
	case len(ranges) > 1:
		ranges = newUnion(ranges)
	case len(ranges) == 0 || p.last != nil && ranges[0] == *p.last: // as with thousands of rules for port 80
		return
	case p.last == nil:
		p.last = new(ranges[0])
	default:
		*p.last = ranges[0]
	}
	id := mix(p.Salt)
	for _, r := range ranges {
		for _, part := range [...]uint64{r.From.Hi, r.From.Lo, r.To.Hi, r.To.Lo} {
			id = mix(id + part)
		}
	}
	if len(p.edges)+2*len(ranges) > cap(p.edges) {
		p.edges = slices.Grow(p.edges, len(p.edges)+2*len(ranges)) // append's small steps would leave far more garbage
	}
	for _, r := range ranges {
		p.edges = append(p.edges, edge{r.From, id})
		if r.To != Everything().To {
			p.edges = append(p.edges, edge{r.To.following(), -id})
		}
	}
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Finish makes the partition ready for Class.
func (p *Partition) Finish() {
	slices.SortFunc(p.edges, func(a, b edge) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.class, b.class)) })
	p.edges = slices.Compact(p.edges) // a condition counts once
	var class uint64
	merged := p.edges[:0]
	for i, e := range p.edges {
		class += e.class
		if last := i+1 == len(p.edges) || p.edges[i+1].at != e.at; last && (len(merged) == 0 || merged[len(merged)-1].class != class) {
			merged = append(merged, edge{e.at, class})
		}
	}
	if last, ok := lastEdges.Load(p.Salt); ok && slices.Equal(last.([]edge), merged) {
		p.edges = last.([]edge)
		return
	}
	p.edges = slices.Clone(merged)
	lastEdges.Store(p.Salt, p.edges)
}

// lastEdges has, for each salt, the edges of the partition that was finished last. Most
// hosts have the same Services, and so can share the largest of their partitions.
var lastEdges sync.Map

// Class returns a value's class.
func (p *Partition) Class(v Value) uint64 {
	low, high := 0, len(p.edges)
	for low < high {
		if middle := (low + high) / 2; !v.below(p.edges[middle].at) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	var class uint64
	if low > 0 {
		class = p.edges[low-1].class
	}
	for _, u := range p.unions {
		if u.values.contains(v) {
			class += u.class
		}
	}
	return class
}
