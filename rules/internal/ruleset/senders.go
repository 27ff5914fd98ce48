package ruleset

import "math/bits"

// This file keeps track of Run.Senders.

// sourceIsIn tests the packet's source, and narrows Senders to the addresses that get the same answer.
func (r *Run) sourceIsIn(tested Range) bool {
	source, same := Address(r.Packet.Src.Addr()), tested
	switch {
	case source.below(tested.From):
		same = Range{Value{}, tested.From.previous()}
	case tested.To.below(source):
		same = Range{tested.To.following(), Everything().To}
	}
	r.Senders = r.Senders.Overlap(same)
	return tested.Contains(source)
}

// readSource narrows Senders to the packet's own source, for any other use of that.
func (r *Run) readSource() { r.Senders = Exactly(Address(r.Packet.Src.Addr())) }

// Overlap returns the values that two ranges have in common.
func (r Range) Overlap(other Range) Range {
	if r.From.below(other.From) {
		r.From = other.From
	}
	if other.To.below(r.To) {
		r.To = other.To
	}
	return r
}

func (v Value) previous() Value {
	lo, borrow := bits.Sub64(v.Lo, 1, 0)
	return Value{v.Hi - borrow, lo}
}

func (v Value) following() Value {
	lo, carry := bits.Add64(v.Lo, 1, 0)
	return Value{v.Hi + carry, lo}
}
