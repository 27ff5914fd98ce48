package ruleset

import (
	"math/bits"
	"slices"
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

// Add adds the condition "is in one of these ranges". A class is the sum of a
// random 64-bit number for each condition that holds.
func (p *Partition) Add(ranges ...Range) {
	if p.count++; len(ranges) == 1 {
		if p.last != nil && ranges[0] == *p.last { // as with thousands of rules for port 80
			return
		}
		if p.last == nil {
			p.last = new(Range)
		}
		*p.last = ranges[0]
	}
	id := mix(p.Salt<<32 + p.count)
	for _, r := range ranges {
		p.edges = append(p.edges, edge{r.From, id})
		lo, carry := bits.Add64(r.To.Lo, 1, 0)
		if hi, overflow := bits.Add64(r.To.Hi, 0, carry); overflow == 0 {
			p.edges = append(p.edges, edge{Value{hi, lo}, -id})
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
	slices.SortFunc(p.edges, func(a, b edge) int { return a.at.Compare(b.at) })
	var class uint64
	merged := p.edges[:0]
	for i, e := range p.edges {
		class += e.class
		if last := i+1 == len(p.edges) || p.edges[i+1].at != e.at; last && (len(merged) == 0 || merged[len(merged)-1].class != class) {
			merged = append(merged, edge{e.at, class})
		}
	}
	p.edges = slices.Clone(merged)
}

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
