package cause

import (
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Case is all the claims that make one finding.
type Case struct {
	*cluster.Cluster
	Variant  string
	Severity report.Severity
	Nodes    []*cluster.Node
	Services []string
	// Claims has one example of each way in which the cause shows, the most
	// telling first.
	Claims []*Claim

	cause       *Cause
	ignored     bool
	undecided   bool
	connections []int
	obstacles   map[sim.Obstacle]bool
	seen        map[any]bool
}

// First returns the most telling claim.
func (c *Case) First() *Claim { return c.Claims[0] }

// file adds a claim to its case. Claims milder than the case add only their connection.
func (d *diagnosis) file(v verdict, conn int) *Case {
	v.allowForChange(d.Cluster)
	service := v.service()
	key := caseKey{v.cause, v.Variant, v.changing, d.ignore != nil && d.ignore(v.cause.ID, service)}
	c := d.byKey[key]
	if c == nil {
		c = &Case{Cluster: d.Cluster, Variant: v.Variant, cause: v.cause, ignored: key.ignored, obstacles: map[sim.Obstacle]bool{}}
		d.byKey[key], d.cases = c, append(d.cases, c)
	}
	if rank(v.Severity) > rank(c.Severity) {
		c.Severity, c.undecided, c.Nodes, c.Services, c.seen = v.Severity, false, nil, nil, map[any]bool{}
		c.Claims = slices.DeleteFunc(c.Claims, func(old *Claim) bool { return old.Attempt == nil || old.Stop == nil })
		for _, milder := range c.Claims {
			milder.Severity, milder.Evidence = "", nil
		}
	}
	if conn >= 0 {
		c.connections = append(c.connections, conn)
	}
	if v.Severity != c.Severity {
		return c
	}
	c.undecided = c.undecided || v.Undecided
	if v.Node != nil && c.isNew(v.Node) {
		c.Nodes = append(c.Nodes, v.Node)
	}
	if service != "" && c.isNew(service) {
		c.Services = append(c.Services, service)
	}
	c.keep(v.Claim)
	return c
}

func (c *Case) isNew(key any) bool {
	known := c.seen[key]
	c.seen[key] = true
	return !known
}

// keep holds on to a claim unless one that shows the same is kept already.
func (c *Case) keep(found *Claim) {
	type likeness struct {
		node     *cluster.Node
		evidence report.Evidence
		outside  bool
		fromPod  bool
		offer    cluster.OfferKind
		traffic  change.Traffic
		place    packet.Place
		note     string
		remedy   Command
		telling  bool
	}
	like := likeness{node: found.Node, note: found.Note, telling: !found.onlyForFix()}
	if len(found.Remedy) > 0 {
		like.remedy = found.Remedy[0]
	}
	if len(found.Evidence) > 0 {
		like.evidence = found.Evidence[0]
	}
	if a := found.Attempt; a != nil {
		like.outside, like.offer = a.Conn.From.IsOutside(), a.Conn.Offer.Kind
		if a.metObstacle() {
			like.traffic, like.place, like.fromPod = a.stoppedTraffic(), a.Stop.Place, a.fromPod()
		}
	}
	if c.isNew(like) {
		c.Claims = append(c.Claims, found)
	}
}
