package since

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// side is a node in one of the two inputs.
type side struct {
	*cluster.Node
	cluster *cluster.Cluster
	// host has no generated rules in place of kube-proxy's.
	host *rules.Host
}

func newSide(c *cluster.Cluster, n *cluster.Node) side { return side{n, c, c.State(n).Own} }

// shows reports whether none of these gaps is in the node's IPv4 rules.
func (s side) shows(gaps cluster.RuleGaps) bool { return s.cluster.State(s.Node).RuleGaps[0]&gaps == 0 }

// nodePair is a node that both inputs have.
type nodePair struct {
	before, now side
	services    []servicePair

	changes []*change
	// told has the programs whose changes are already in better words than a list of rules.
	told map[*platform.Component]bool
	// partly says that some rules could not be compared.
	partly bool
}

func (c *comparer) pairNodes() (pairs []*nodePair) {
	pair := func(before, now *cluster.Node) {
		pairs = append(pairs, &nodePair{
			before: newSide(c.before, before), now: newSide(c.now, now), services: c.services, told: map[*platform.Component]bool{},
		})
	}
	// Two bare dumps are named after their files, and are taken to be of one node.
	if before, now := onlyUnnamed(c.before), onlyUnnamed(c.now); before != nil && now != nil {
		pair(before, now)
		return pairs
	}
	for _, now := range c.now.Nodes {
		if before := c.before.Node(now.Name); before != nil && !now.Placeholder {
			pair(before, now)
		}
	}
	return pairs
}

// onlyUnnamed returns the node of a cluster that has the dumps of just one, and no name for it. Otherwise it returns nil.
func onlyUnnamed(c *cluster.Cluster) *cluster.Node {
	read := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return n.Saved == nil })
	if len(read) == 1 && read[0].Saved.Unnamed {
		return read[0]
	}
	return nil
}

// currentNames returns what the newer input calls some nodes of the older.
func currentNames(names []string, pairs []*nodePair) []string {
	current := slices.Clone(names)
	for _, pair := range pairs {
		if i := slices.Index(names, pair.before.Name); i >= 0 {
			current[i] = pair.now.Name
		}
	}
	return current
}

// compare finds the node's changes. The rules come after all that can put them in better words.
func (p *nodePair) compare() {
	if p.before.Saved == nil || p.now.Saved == nil {
		p.partly = p.before.Saved != p.now.Saved
		return
	}
	p.compareFirewalld()
	p.compareUFW()
	p.compareProxy()
	p.compareHostPorts()
	p.compareRules()
	p.compareSettings()
	p.compareLinks()
	p.compareRoutes()
	p.compareRoutingRules()
	p.compareBoot()
}

// add adds a change on this node. The name of the node will follow the words.
func (p *nodePair) add(s subject, words string, evidence ...report.Evidence) *change {
	c := &change{subject: s, words: words + " on " + theNodes, nodes: []string{p.now.Name}, evidence: evidence}
	p.changes = append(p.changes, c)
	return c
}

// bothShow reports whether neither input has any of these gaps in the node's rules.
func (p *nodePair) bothShow(gaps cluster.RuleGaps) bool {
	return p.before.shows(gaps) && p.now.shows(gaps)
}

// nodeChanges tells of the nodes that have joined or left, or have begun or ceased to take traffic.
func (c *comparer) nodeChanges(pairs []*nodePair) (changes []*change) {
	add := func(words string, n *cluster.Node, evidence report.Evidence) {
		found := &change{subject: membership, words: words, nodes: []string{n.Name}, evidence: []report.Evidence{evidence}}
		changes = append(changes, found)
	}
	onlyIn := func(one, other *cluster.Cluster) []*cluster.Node {
		return slices.DeleteFunc(slices.Clone(one.Nodes), func(n *cluster.Node) bool {
			return n.Object == nil || other.Node(n.Name) != nil || !other.Objects.Listed["Node"]
		})
	}
	for _, n := range onlyIn(c.before, c.now) {
		add(theNodes+" left the cluster", n, older(quoteObject(c.before, n.Object, "Node "+n.Name)))
	}
	for _, n := range onlyIn(c.now, c.before) {
		add(theNodes+" joined the cluster", n, quoteObject(c.now, n.Object, "Node "+n.Name))
	}
	for _, pair := range pairs {
		before, now := pair.before.Node, pair.now.Node
		if before.Object == nil || now.Object == nil || before.ExcludedReason == now.ExcludedReason {
			continue
		}
		if now.ExcludedReason == "" {
			add(theNodes+" became ready for traffic", now, quoteObject(c.now, now.Object, "Node "+now.Name))
		} else {
			add(theNodes+" stopped taking traffic", now, quoteObject(c.now, now.Object, "Node "+now.Name+": "+now.ExcludedReason))
		}
	}
	return changes
}
