package ruleset

// WhenTracked is the rest of an iptables conntrack match that has --ctstate.
// The kernel tests these matches only on a packet that has an entry; for any
// other packet, the state alone decides.
type WhenTracked []Statement

func (WhenTracked) statement() {}

func (w WhenTracked) holds(r *Run) truth {
	all := yes
	for i := 0; r.Tracking.Entry != nil && i < len(w) && all != no; i++ {
		if one := w[i].(match).holds(r); one != yes {
			all = one
		}
	}
	return all
}

// ConnProtocol is the protocol of the packet's conntrack entry. For an ICMP
// error it is that of the flow which the error is about.
type ConnProtocol struct{}

func (ConnProtocol) eval(r *Run) (Value, truth) {
	if r.Tracking.Entry == nil {
		return Value{}, no
	}
	return Number(r.Tracking.Entry.Original.Protocol), yes
}
