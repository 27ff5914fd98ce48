package report

// Age says whether an older input had a finding too.
type Age string

// The ages.
const (
	New Age = "new" // some of its nodes or Services are new, or it has become graver
	Old Age = "old"
)

// Change is one difference from an older input, however many nodes and rules it touches.
type Change struct {
	// Summary is a headline that stands alone.
	Summary string `json:"summary"`
	// Nodes names where it happened. It is empty for a change to an API object.
	Nodes []string `json:"nodes"`
	// Services is empty unless the change is about particular ones.
	Services []string   `json:"services"`
	Evidence []Evidence `json:"evidence"`
}

// Compared reports whether the check was compared with an older input.
func (c *Check) Compared() bool { return c.Changes != nil }
