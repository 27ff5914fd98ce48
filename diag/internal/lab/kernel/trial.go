//go:build lab

package kernel

import (
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// trial is a case that is loaded into a lab and into the simulator.
type trial struct {
	*lab
	*Simulator
	dumps  Dumps
	recent []int
}

func (l *lab) start(c *Case) *trial {
	l.awaitQuiet()
	t := &trial{lab: l, dumps: l.load(c.Nodes)}
	t.Simulator = must(l.reader.Read(t.dumps))
	t.recent = l.openRecent()
	l.forget()
	return t
}

func (t *trial) end() {
	for _, fd := range t.recent {
		check(unix.Close(fd))
	}
	t.recent = nil
}

// connect probes as a client that no "recent" list knows, which is the one simulated.
func (t *trial) connect(conn Connection, patience time.Duration) Ending {
	for _, fd := range t.recent {
		must(unix.Write(fd, []byte("/")))
	}
	return t.probe(conn, patience)
}

// verdict is what the simulator and the kernel make of one connection.
type verdict struct {
	Prediction
	real Ending
	// repeated says that the first, hasty probe was not believed.
	repeated bool
}

func (v verdict) agrees() bool { return v.Allows(v.real) }

// judge compares one connection. A probe that disagrees is repeated once, slowly
// and with what the nodes remember emptied: the kernel may have put off a packet,
// or two connections may have drawn the same port for NAT or for the tunnel.
func (t *trial) judge(conn Connection) verdict {
	v := verdict{Prediction: t.Predict(conn), real: t.connect(conn, 0)}
	if v.agrees() {
		return v
	}
	// Where chance has a say, a second draw could hide a wrong answer. Only silence is doubted.
	if len(v.Endings) > 1 && v.real.Outcome != report.Timeout && t.recurs(conn, v.real) {
		return v
	}
	if v.real.Outcome == report.Timeout && !t.IPv6 && slices.Contains(v.Endings, Ending{Outcome: report.Unreachable}) &&
		len(t.loaded[0].Routing)+len(t.loaded[1].Routing) > 0 {
		time.Sleep(1050 * time.Millisecond) // for net.ipv4.route.error_cost
	}
	t.forget()
	t.emptyDynamicSets()
	v.real, v.repeated = t.connect(conn, 12*time.Millisecond), true
	if !v.agrees() && v.real.Outcome == report.Timeout && conn.Protocol == "tcp" &&
		slices.ContainsFunc(v.Endings, func(e Ending) bool { return e.Outcome.Fails() }) {
		// TCP ignores an error about the answer to its SYN that comes before connect
		// has returned, as it can over veth. It hears it when it sends the SYN again.
		t.forget()
		v.real = t.connect(conn, 1200*time.Millisecond)
	}
	return v
}

var dynamicSet = regexp.MustCompile(`(?m)^add (set \S+ \S+ \S+) .*flags dynamic`)

func (t *trial) emptyDynamicSets() {
	for node, loaded := range t.loaded {
		for _, found := range dynamicSet.FindAllStringSubmatch(loaded.Native.String(), -1) {
			t.host(node).run("nft flush "+found[1], "")
		}
	}
}

// recurs reports whether a connection ends that way again in a few more tries.
func (t *trial) recurs(conn Connection, real Ending) bool {
	for range 12 {
		if t.forget(); t.connect(conn, 0) == real {
			return true
		}
	}
	return false
}

// shrink leaves out of a case all that a disagreement does not need.
func (l *lab) shrink(c Case, best *Fixture) *Fixture {
	conn := best.Connection
	// try keeps a change to a script if the disagreement survives it.
	try := func(script *Script, changed Script) {
		before, survives := *script, false
		*script = changed
		_ = attempt(func() { // what is left may not load
			t := l.start(&c)
			defer t.end()
			if v := t.judge(conn); !v.agrees() {
				best, survives = &Fixture{Connection: conn, Real: v.real, Rules: c.describe(), Dumps: t.dumps}, true
			}
		})
		if !survives {
			*script = before
		}
	}
	scripts := append(c.Nodes[0].scripts(), c.Nodes[1].scripts()...)
	for _, s := range scripts {
		if len(*s) > 0 {
			try(s, nil)
		}
	}
	for _, s := range scripts {
		// From the end, since a line needs only those before it.
		for size := (len(*s) + 1) / 2; size > 0; size /= 2 {
			for end := len(*s); end > 0; end -= size {
				try(s, slices.Concat((*s)[:max(end-size, 0)], (*s)[end:]))
			}
		}
		for i := range *s {
			for k := len((*s)[i]) - 2; k > 0; k-- {
				if changed := slices.Clone(*s); changed[i][k] != "" {
					changed[i] = slices.Concat(changed[i][:k], changed[i][k+1:])
					try(s, changed)
				}
			}
		}
	}
	return best
}
