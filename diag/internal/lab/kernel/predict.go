package kernel

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Dumps is a snapshot folder: the text of each file.
type Dumps map[string]string

// Ending is how a connection ends. All but Outcome is set only if that is ok.
type Ending struct {
	Outcome report.Outcome
	// Backend is the pod that answers, or "node". Target is the address at which it
	// does, and Source the client's address as it sees it. A prediction leaves
	// Source empty if it cannot tell.
	Backend, Target, Source string
}

func (e Ending) String() string {
	return strings.TrimSpace(fmt.Sprint(e.Outcome, " ", e.Backend, " ", e.Target, " ", e.Source))
}

// Simulator answers from dumps alone, by the code behind check and trace.
type Simulator struct{ walker sim.Walker }

// Reader reads dumps. It reads a listing of a node's network again only if it
// has changed, as those would take most of the time.
type Reader struct{ listings map[string]listing }

type listing struct {
	text  string
	dumps []*rules.Dump
}

// ssHeader stands for an empty list of sockets. The lab lists them with -H, and an empty file would count as not read.
const ssHeader = "Netid State Recv-Q Send-Q Local Address:Port Peer Address:Port\n"

// Read returns an error if any part of the dumps cannot be read.
func (r *Reader) Read(dumps Dumps) (*Simulator, error) {
	if r.listings == nil {
		r.listings = map[string]listing{}
	}
	var listings []string
	folder := fstest.MapFS{}
	for _, name := range slices.Sorted(maps.Keys(dumps)) {
		file := &fstest.MapFile{Data: []byte(dumps[name])}
		if strings.HasSuffix(name, "/ss.txt") && dumps[name] == "" {
			file.Data = []byte(ssHeader)
		}
		if !strings.HasPrefix(name, "nodes/") || strings.Contains(name, "tables") || strings.Contains(name, "nft") {
			folder[name] = file
			continue
		}
		if listings = append(listings, name); r.listings[name].text != string(file.Data) {
			alone, err := load(fstest.MapFS{name: file, "cluster.json": {Data: []byte(dumps["cluster.json"])}})
			if err != nil {
				return nil, err
			}
			r.listings[name] = listing{text: string(file.Data)}
			for _, node := range alone.Nodes {
				r.listings[name] = listing{string(file.Data), node.Dumps}
			}
		}
	}
	saved, err := load(folder)
	if err != nil {
		return nil, err
	}
	for _, node := range saved.Nodes {
		for _, name := range listings {
			if strings.HasPrefix(name, "nodes/"+node.Name+"/") {
				node.Dumps = append(node.Dumps, r.listings[name].dumps...)
			}
		}
	}
	c, err := cluster.New(saved, 0)
	return &Simulator{sim.Walker{Cluster: c}}, err
}

func load(folder fstest.MapFS) (*snapshot.Snapshot, error) {
	saved, err := snapshot.Load(context.Background(), snapshot.Input{Path: "dumps", FS: folder})
	if err == nil && len(saved.Problems) > 0 {
		err = fmt.Errorf("unreadable dumps: %v", saved.Problems)
	}
	return saved, err
}

func (s *Simulator) connection(conn Connection) *sim.Connection {
	c, setup := s.walker.Cluster, Setup{IPv6: conn.To.Addr().Is6()}
	simulated := &sim.Connection{To: conn.To}
	simulated.Protocol, _ = packet.ParseProtocol(conn.Protocol)
	switch {
	case conn.From == nearClient:
		simulated.From.Addr = netip.MustParseAddr(setup.near())
	case conn.From == farClient:
		simulated.From.Addr = netip.MustParseAddr(setup.far())
	case c.Node(conn.From) != nil:
		simulated.From.Node = c.Node(conn.From)
	default:
		simulated.From = sim.PodClient(c.Pod(podNamespace + "/" + conn.From))
	}
	for i, name := range nodeNames {
		if simulated.From.IsOutside() && conn.To.Addr().String() == setup.service(i) {
			simulated.Entry = c.Node(name)
		}
	}
	simulated.Frontend = c.FrontendAt(simulated.From.Node, conn.To, simulated.Protocol)
	return simulated
}

// Prediction is the endings that a connection can have.
type Prediction struct {
	Endings []Ending
	// Doubt says why some share is unknown. It is empty if none is.
	Doubt string
}

// Predict simulates a connection.
func (s *Simulator) Predict(conn Connection) (p Prediction) {
	for _, way := range s.walker.Walk(s.connection(conn)) {
		e := Ending{Outcome: way.Outcome}
		switch way.Outcome {
		case report.Unknown:
			if p.Doubt = "missing input"; way.Doubt != nil {
				p.Doubt = way.Doubt.Why
			}
			continue
		case report.OK:
			if e.Backend, e.Target, e.Source = "node", way.Target.String(), way.Source.String(); way.Backend != nil {
				e.Backend = way.Backend.Name
			}
			if way.SourceUnsure {
				e.Source = ""
			}
		}
		if !slices.Contains(p.Endings, e) {
			p.Endings = append(p.Endings, e)
		}
	}
	return p
}

// Allows reports whether the prediction leaves room for what really happened.
func (p Prediction) Allows(real Ending) bool {
	anySource := Ending{real.Outcome, real.Backend, real.Target, ""}
	return p.Doubt != "" || slices.Contains(p.Endings, real) || slices.Contains(p.Endings, anySource)
}

// Explain gives the simulated paths of a connection, hop by hop.
func (s *Simulator) Explain(conn Connection) string {
	var b strings.Builder
	walker, simulated := sim.Walker{Cluster: s.walker.Cluster, KeepHops: true}, s.connection(conn)
	for _, way := range walker.Walk(simulated) {
		shown := way.Report(simulated)
		fmt.Fprintf(&b, "%.2f %s %s %s %s\n", shown.Share, shown.Outcome, shown.Backend, shown.SeenSource, shown.Reason)
		for _, hop := range shown.Hops {
			fmt.Fprintf(&b, "  %s %s %s>%s %s", hop.Node, hop.Packet, hop.In, hop.Out, hop.Flow)
			for _, step := range hop.Steps {
				fmt.Fprintf(&b, " [%s]", strings.TrimSpace(step.Action+" "+step.Detail))
			}
			b.WriteByte('\n')
		}
	}
	return b.String()
}
