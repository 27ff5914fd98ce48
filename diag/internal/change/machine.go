package change

import (
	"cmp"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// machine is a node on which commands are being run. They edit it in place.
type machine struct {
	cluster *cluster.Cluster
	node    *cluster.Node
	host    *rules.Host
	files   boot.Files
	// filesChanged says that files is no longer the cluster's.
	filesChanged bool
	assumptions  []string
	// unknown says why the rules cannot be predicted. It is empty if they can.
	unknown string
	// mayLoseMore is the same for rules that are predicted but for some that may be lost as well.
	mayLoseMore string
}

func newMachine(c *cluster.Cluster, n *cluster.Node) *machine {
	return &machine{cluster: c, node: n, host: c.State(n).Own, files: c.State(n).Boot}
}

// result returns the cluster with the node as it is now.
func (m *machine) result() (c *cluster.Cluster, err error) {
	c = m.cluster
	if m.host != c.State(m.node).Own {
		c, err = c.WithHost(m.node, m.host)
		if err != nil {
			return nil, err
		}
	}
	if m.filesChanged {
		c = c.WithBoot(m.node, m.files)
	}
	if why := cmp.Or(m.unknown, m.mayLoseMore); why != "" {
		sentence := "The rules after the command cannot be predicted: " + why + "."
		return c.WithUnknownRules(m.node, sentence).WithAssumption(sentence), nil
	}
	for _, assumption := range m.assumptions {
		c = c.WithAssumption(assumption)
	}
	return c, nil
}

// apply runs a command that the host itself knows.
func (m *machine) apply(args ...string) error {
	changed, err := m.host.Apply(args)
	if err == nil {
		m.host = changed
	}
	return err
}

func (m *machine) setFiles(files boot.Files) {
	m.files = files
	m.filesChanged = true
}

func (m *machine) assume(assumption string) {
	if !slices.Contains(m.assumptions, assumption) {
		m.assumptions = append(m.assumptions, assumption)
	}
}

// predict plays an event. If that fails, the host stays as it was, and its rules are unknown.
func (m *machine) predict(event func() error) {
	before := m.host
	if err := event(); err != nil {
		m.host = before
		m.unknown = cmp.Or(m.unknown, err.Error())
	}
}
