package kernel

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Fixture is a connection that the simulator once got wrong, with what the
// kernel did and the dumps that replay it.
type Fixture struct {
	Connection Connection
	Real       Ending
	// Rules is what the nodes were given, for the reader.
	Rules string
	Dumps Dumps
	// Unknowable says that the right answer is unknown. Whoever mends the fault
	// sets it, by a line "unknowable: WHY" among the Rules.
	Unknowable bool
}

// Format gives the fixture as a txtar archive, whose first line is the
// connection and its real ending.
func (f *Fixture) Format() []byte {
	archive := txtar.Archive{Comment: fmt.Appendf(nil, "%s => %s\n\n%s", f.Connection, f.Real, f.Rules)}
	for _, name := range slices.Sorted(maps.Keys(f.Dumps)) {
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: []byte(f.Dumps[name])})
	}
	return txtar.Format(&archive)
}

// ParseFixture is the reverse of Format.
func ParseFixture(data []byte) (*Fixture, error) {
	archive := txtar.Parse(data)
	first, rules, _ := strings.Cut(string(archive.Comment), "\n\n")
	words := strings.Fields(first)
	if len(words) < 5 {
		return nil, fmt.Errorf("%q: expected CLIENT PROTOCOL ADDRESS => OUTCOME", first)
	}
	words = append(words, "", "", "")
	to, err := netip.ParseAddrPort(words[2])
	f := &Fixture{Connection{words[0], words[1], to}, Ending{report.Outcome(words[4]), words[5], words[6], words[7]}, rules, Dumps{},
		strings.Contains("\n"+rules, "\nunknowable: ")}
	for _, file := range archive.Files {
		f.Dumps[file.Name] = string(file.Data)
	}
	return f, err
}

// describe lists what the nodes are given.
func (c *Case) describe() string {
	s := c.Setup
	text := fmt.Sprintf("bridged=%t hairpin=%t vxlan=%t\n", s.Bridged, s.Hairpin, s.VXLAN)
	for i := range c.Nodes {
		for k, script := range c.Nodes[i].scripts() {
			for line := range strings.Lines(script.String()) {
				tool := []string{"iptables-legacy -t", "iptables-nft -t", "nft", "ip", "sysctl"}[k]
				text += fmt.Sprintf("%s: %s %s\n", nodeNames[i], tool, strings.Join(strings.Fields(line), " "))
			}
		}
	}
	return text
}
