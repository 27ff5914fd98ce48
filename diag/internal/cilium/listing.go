package cilium

import (
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file reads the text forms of service list and bpf lb list.

const (
	// endpoint is an address and port, with an optional protocol and /i.
	endpoint     = `(?:\[[\da-f:.@]+]|\d[\d.@]+):\d+(?:/\w+){0,2}`
	frontendType = `ClusterIP|NodePort|LoadBalancer|ExternalIPs|HostPort|LocalRedirect|NONE`
	// numberedBackend captures a backend's number, endpoint and state.
	numberedBackend = `(\d+) => (` + endpoint + `)(?: \(([\w-]*)\))?(?: \(preferred\))?`
)

var (
	serviceHeader = regexp.MustCompile(`^(?:ID\s+)?Frontend\s+Service Type\s+Backend`)
	serviceRow    = regexp.MustCompile(`^(?:\d+\s+)?(` + endpoint + `)\s+(` + frontendType + `)(?: \(Remote\))?(?:\s+(\d+ =>.*))?$`)
	backendRow    = regexp.MustCompile(`^` + numberedBackend + `$`)

	bpfHeader = regexp.MustCompile(`^SERVICE ADDRESS\s+BACKEND ADDRESS`)
	// bpfRow captures the frontend, the backend, the frontend's ID and the flags.
	// Older releases leave the frontend out of all but its first row.
	bpfRow = regexp.MustCompile(`^(?:(` + endpoint + `)(?: \(\d+\))?\s+)?` +
		`(?:(` + endpoint + `) \((\d+)\)(?: \(\d+\))?(?: \[([^]]*)].*)?|backend \d+ not found)$`)
	isType = regexp.MustCompile(`^(?:` + frontendType + `)$`)
	// clusterID follows the address of a backend in another cluster of a mesh.
	clusterID = regexp.MustCompile(`@\d+`)
)

// parseEndpoint returns a frontend with just its address, protocol and scope.
func parseEndpoint(text string) (Frontend, bool) {
	parts := strings.Split(clusterID.ReplaceAllString(text, ""), "/")
	addr, err := netip.ParseAddrPort(parts[0])
	f := Frontend{Addr: addr}
	for _, part := range parts[1:] {
		if part == "i" {
			f.Internal = true
		} else {
			f.Protocol = protocolOf(part)
		}
	}
	return f, err == nil
}

// protocolOf returns 0 for ANY and NONE.
func protocolOf(name string) packet.Protocol {
	if protocol, ok := packet.ParseProtocol(strings.ToLower(name)); ok && protocol.HasPorts() {
		return protocol
	}
	return 0
}

// table is a listing that is being read.
type table struct {
	Listing
	command   string
	hasHeader bool
	problems  []packet.Problem
}

func (t *table) reject(line Line, cause string) {
	t.problems = append(t.problems, packet.Problem{Source: line.Source, Cause: cause})
}

func (t *table) rejectRow(line Line) { t.reject(line, "this is not a row of Cilium's "+t.command) }

func (t *table) finish(out Output) (*Listing, []packet.Problem) {
	if !t.hasHeader && len(t.Frontends) == 0 {
		return nil, t.problems
	}
	listing := &Listing{Source: out.Source, Whole: t.hasHeader && !out.Fragment && len(t.problems) == 0}
	isText := t.command != "" // JSON shows its own end
	listing.EndsMidLine = isText && !strings.HasSuffix(out.Text, "\n")
	listing.EndUnmarked = isText && out.EndUnmarked
	for _, f := range t.Frontends {
		// Port 0 is an entry for the address as such, not for a Service's port.
		if f.Addr.Port() != 0 {
			listing.Frontends = append(listing.Frontends, f)
		}
	}
	return listing, t.problems
}

func readServiceList(out Output) (*Listing, []packet.Problem) {
	t := table{command: "service list"}
	var current *Frontend
	for _, line := range out.lines() {
		if serviceHeader.MatchString(line.Text) {
			t.hasHeader = true
			continue
		}
		backend := line.Text
		if m := serviceRow.FindStringSubmatch(line.Text); m != nil {
			f, ok := parseEndpoint(m[1])
			if !ok {
				t.rejectRow(line)
				current = nil
				continue
			}
			f.Type, f.Line = m[2], line
			t.Frontends = append(t.Frontends, f)
			current, backend = &t.Frontends[len(t.Frontends)-1], m[3]
		}
		if backend == "" {
			continue
		}
		m := backendRow.FindStringSubmatch(backend)
		if m == nil {
			t.rejectRow(line)
			current = nil
			continue
		}
		target, ok := parseEndpoint(m[2])
		inTurn := current != nil && m[1] == strconv.Itoa(len(current.Backends)+1)
		switch {
		case !ok:
			t.rejectRow(line)
		case inTurn:
			current.Backends = append(current.Backends, Backend{Addr: target.Addr, State: m[3], Line: line})
		case !out.Fragment:
			t.reject(line, "the row before this backend is missing")
		}
	}
	return t.finish(out)
}

func readBPFList(out Output) (*Listing, []packet.Problem) {
	t := table{command: "bpf lb list"}
	// The rows are in no order, so they are joined by their frontend.
	index := map[frontendKey]int{}
	current, currentID := -1, ""
	for _, line := range out.lines() {
		if bpfHeader.MatchString(line.Text) {
			t.hasHeader = true
			continue
		}
		m := bpfRow.FindStringSubmatch(line.Text)
		if m == nil {
			t.rejectRow(line)
			current = -1
			continue
		}
		frontend, backend, id, flags := m[1], m[2], m[3], m[4]
		if f, ok := parseEndpoint(frontend); ok {
			if _, seen := index[f.key()]; !seen {
				f.Line = line
				index[f.key()] = len(t.Frontends)
				t.Frontends = append(t.Frontends, f)
			}
			current, currentID = index[f.key()], id
		} else if otherID := id != "" && currentID != "" && id != currentID; otherID || frontend != "" || current < 0 {
			if !out.Fragment {
				t.reject(line, "this row's frontend is missing or cannot be read")
			}
			continue
		}
		if !t.Frontends[current].addSlot(backend, flags, line) {
			t.rejectRow(line)
		}
	}
	return t.finish(out)
}

// addSlot adds a row of bpf lb list. Slot 0 has the frontend's flags, and no backend.
func (f *Frontend) addSlot(backend, flags string, line Line) bool {
	target, ok := parseEndpoint(backend)
	if !ok && backend != "" {
		return false
	}
	if !target.Addr.Addr().IsUnspecified() {
		f.Backends = append(f.Backends, Backend{Addr: target.Addr, Line: line})
		return true
	}
	f.Line = line
	for flag := range strings.SplitSeq(flags, ", ") {
		if isType.MatchString(flag) {
			f.Type = flag
		} else if flag != "" {
			f.Flags = append(f.Flags, flag)
		}
	}
	return true
}
