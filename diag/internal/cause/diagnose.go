package cause

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/path"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const (
	// maxLayers bounds how many obstacles are lifted one behind the other.
	maxLayers = 12
	// batchSize is how many connections' recorded paths are in memory at once.
	batchSize = 256
	// maxEvidence bounds a finding's quotes; one cause may be on every node.
	maxEvidence = 12
)

// Diagnosis is the findings, the gravest first.
type Diagnosis struct {
	Findings []report.Finding
	// Explains has, for each connection, the indexes of the findings about it.
	Explains [][]int
}

// Ignorer reports whether a finding is expected for a Service.
type Ignorer func(id, service string) bool

type diagnosis struct {
	*Scope
	connections []path.Connection
	ignore      Ignorer
	cases       []*Case
	byKey       map[caseKey]*Case
}

type caseKey struct {
	cause   *Cause
	variant string
	ignored bool
}

// Diagnose explains the connections, which should be all that are not plainly fine.
func Diagnose(ctx context.Context, scope *Scope, connections []path.Connection, ignore Ignorer) (*Diagnosis, error) {
	d := &diagnosis{Scope: scope, connections: connections, ignore: ignore, byKey: map[caseKey]*Case{}}
	pending := make([]int, len(connections))
	for i := range pending {
		pending[i] = i
	}
	lifted := map[path.Obstacle]bool{}
	for layer := 0; layer < maxLayers && len(pending) > 0 && ctx.Err() == nil; layer++ {
		pending = d.lookBehind(ctx, pending, lifted)
	}
	for _, cause := range catalogue() {
		if cause.Inspect != nil {
			for _, found := range cause.Inspect(scope) {
				d.file(verdict{cause, found}, -1)
			}
		}
	}
	slices.SortStableFunc(d.cases, func(a, b *Case) int {
		return cmp.Or(btoi(a.cause == &incompleteInput)-btoi(b.cause == &incompleteInput), rank(b.Severity)-rank(a.Severity), btoi(a.undecided)-btoi(b.undecided))
	})
	result := &Diagnosis{Findings: []report.Finding{}, Explains: make([][]int, len(connections))}
	for i, c := range d.cases {
		slices.Sort(c.connections)
		c.connections = slices.Compact(c.connections)
		for _, conn := range c.connections {
			result.Explains[conn] = append(result.Explains[conn], i)
		}
	}
	for _, c := range d.cases {
		result.Findings = append(result.Findings, d.finding(ctx, c))
	}
	return result, ctx.Err()
}

// lookBehind walks the connections with the known obstacles lifted, and files
// what it finds. It lifts the new obstacles, and returns the connections that met one.
func (d *diagnosis) lookBehind(ctx context.Context, pending []int, lifted map[path.Obstacle]bool) (again []int) {
	met := map[path.Obstacle]bool{}
	d.judgeAll(ctx, d.Cluster, pending, lifted, func(conn int, attempts []*Attempt, verdicts []verdict) {
		for _, v := range verdicts {
			c := d.file(v, conn)
			if stop := v.Stop; stop != nil && v.Severity != report.Info && slices.Contains(stopping, v.cause) {
				if obstacle, liftable := stop.Obstacle(); liftable {
					met[obstacle], c.obstacles[obstacle] = true, true
					again = append(again, conn)
				}
			}
		}
		for _, a := range attempts {
			d.notePassed(a)
		}
	})
	maps.Copy(lifted, met)
	return slices.Compact(again)
}

// notePassed shows each case the later packets that its obstacles would stop,
// such as replies, so that its fix covers them too.
func (d *diagnosis) notePassed(a *Attempt) {
	for i := range a.Passed {
		obstacle, _ := a.Passed[i].Obstacle()
		for _, c := range d.cases {
			if c.obstacles[obstacle] {
				stopped := *a.Path
				stopped.Stop = &a.Passed[i]
				c.keep(&Claim{Node: stopped.Stop.Node, Attempt: &Attempt{a.Cluster, a.Conn, &stopped}})
			}
		}
	}
}

// judgeAll walks and judges connections on all cores, and visits them in order.
func (d *diagnosis) judgeAll(ctx context.Context, c *cluster.Cluster, which []int, lifted map[path.Obstacle]bool, visit func(int, []*Attempt, []verdict)) {
	walkers := make([]path.Walker, parallel.Cores())
	for i := range walkers {
		// A path that takes a shortcut has fewer hops to show, so only where it pays.
		walkers[i] = path.Walker{Cluster: c, Lift: lifted, KeepHops: true, TakeShortcuts: len(which) > batchSize}
	}
	for batch := range slices.Chunk(which, batchSize) {
		if ctx.Err() != nil {
			return
		}
		attempts, verdicts := make([][]*Attempt, len(batch)), make([][]verdict, len(batch))
		parallel.Spread(len(batch), func(core, i int) {
			conn := &d.connections[batch[i]]
			for _, p := range walkers[core].Walk(conn) {
				a := &Attempt{c, conn, &p}
				attempts[i], verdicts[i] = append(attempts[i], a), append(verdicts[i], judge(a)...)
			}
			// A cause that names the open question says more than "cannot tell".
			if slices.ContainsFunc(verdicts[i], func(v verdict) bool { return v.Undecided && v.cause != &incompleteInput }) {
				verdicts[i] = slices.DeleteFunc(verdicts[i], func(v verdict) bool { return v.Variant == cannotTell })
			}
		})
		for i, conn := range batch {
			visit(conn, attempts[i], verdicts[i])
		}
	}
}

type verdict struct {
	cause *Cause
	*Claim
}

// judge finds the causes of one path.
func judge(a *Attempt) (verdicts []verdict) {
	try := func(causes ...*Cause) bool {
		for _, cause := range causes {
			found := cause.Claim(a)
			if found == nil {
				continue
			}
			if found.Attempt = a; a.Outcome == report.Unknown && !found.Certain {
				found.Undecided = true
				if found.Severity == report.Error {
					found.Severity = report.Warning
				}
			}
			verdicts = append(verdicts, verdict{cause, found})
			return true
		}
		return false
	}
	// A connection that went astray ends as it must. Only if it was translated,
	// and then met an obstacle, is there a second fault.
	// A rule that is only partly shown is no suspect: a better dump settles that.
	hidden := a.Doubt != nil && a.Stop != nil && a.Doubt.Kind == packet.MissingRules && a.Doubt.Step.Place == a.Stop.Place
	if (!try(steering...) || a.translated() && a.metObstacle()) && !hidden {
		try(stopping...)
	}
	if len(verdicts) == 0 {
		try(&unexplained)
	}
	if a.lacksInput() || a.Outcome == report.Unknown && !slices.ContainsFunc(verdicts, func(v verdict) bool { return v.Undecided || v.Severity == report.Error }) {
		try(&incompleteInput)
	}
	return verdicts
}

// file adds a claim to its case. Claims milder than the case add only their connection.
func (d *diagnosis) file(v verdict, conn int) *Case {
	service := ""
	if v.Attempt != nil {
		service = v.Conn.Offer.Name()
	}
	if v.Port != nil {
		service = v.Port.Service.String()
	}
	key := caseKey{v.cause, v.Variant, d.ignore != nil && d.ignore(v.cause.ID, service)}
	c := d.byKey[key]
	if c == nil {
		c = &Case{Cluster: d.Cluster, Variant: v.Variant, cause: v.cause, ignored: key.ignored, obstacles: map[path.Obstacle]bool{}}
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
		telling  bool
	}
	like := likeness{node: found.Node, note: found.Note, telling: found.Severity != ""}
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

func (d *diagnosis) finding(ctx context.Context, c *Case) report.Finding {
	slices.SortFunc(c.Nodes, func(a, b *cluster.Node) int { return strings.Compare(a.Name, b.Name) })
	slices.Sort(c.Services)
	// The case of an outside client is the one that people come with.
	telling := func(found *Claim) int {
		return 2*btoi(found.Severity != "") + btoi(found.Attempt != nil && found.Conn.From.IsOutside())
	}
	slices.SortStableFunc(c.Claims, func(a, b *Claim) int { return telling(b) - telling(a) })
	f := report.Finding{ID: c.cause.ID, Severity: c.Severity, Nodes: []string{}, Services: append([]string{}, c.Services...),
		Evidence: []report.Evidence{}, Undecided: c.undecided, Ignored: c.ignored}
	f.Summary, f.Details = c.cause.Tell(c)
	for _, n := range c.Nodes {
		f.Nodes = append(f.Nodes, n.Name)
	}
	for _, found := range c.Claims {
		for _, e := range found.Evidence {
			if e.Text != "" && len(f.Evidence) < maxEvidence && !slices.Contains(f.Evidence, e) {
				f.Evidence = append(f.Evidence, e)
			}
		}
	}
	if first := c.First(); first.Attempt != nil && c.cause != &incompleteInput {
		if f.Path = first.Summary(first.Conn); first.Outcome == report.Unknown && first.Stop != nil && !first.Certain {
			f.Details = append(f.Details, sentence(first.Reason()))
		}
	}
	if c.cause.Next != nil {
		f.Next = c.cause.Next(c)
	}
	// A fix for what may not be broken would do more harm than a better dump.
	if first := c.First(); c.cause.Mend != nil && (first.Attempt == nil || first.Doubt == nil || first.Doubt.Kind == packet.ChainOrder || !first.Undecided) {
		f.Fix = d.prove(ctx, c, c.cause.Mend(c))
	}
	return f
}

func rank(s report.Severity) int {
	return slices.Index([]report.Severity{report.Info, report.Warning, report.Error}, s)
}

func btoi(b bool) int {
	if b {
		return 1
	}
	return 0
}
