package ipvs

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	saveLine = regexp.MustCompile(`^-[Aa] +(-[tuf]|--sctp-service) `)
	listLine = regexp.MustCompile(`^(IP Virtual Server version|Prot +LocalAddress:Port|(TCP|UDP|SCTP) +\S+:[\w-]+ +[a-z]{2,5}\b)`)
)

// IsSaveLine reports whether only "ipvsadm -S" prints such a line.
func IsSaveLine(line string) bool { return saveLine.MatchString(line) }

// IsListLine reports whether only "ipvsadm -L" prints such a line.
func IsListLine(line string) bool { return listLine.MatchString(line) }

// protocols has each form's word for a kind of service; 0 is a firewall mark.
var protocols = map[string]packet.Protocol{
	"-t": packet.TCP, "-u": packet.UDP, "--sctp-service": packet.SCTP, "-f": 0,
	"TCP": packet.TCP, "UDP": packet.UDP, "SCTP": packet.SCTP, "FWM": 0,
}

// Result is what a listing shows.
type Result struct {
	// Services are those that are shown with all of their real servers.
	Services []Service
	Problems []packet.Problem
	// OnlyStatistics says that the listing has real servers only in tables such
	// as that of --stats, which do not say whether a server gets new connections.
	OnlyStatistics bool
}

// Parse reads the output of "ipvsadm -S" or "ipvsadm -L", or /proc/net/ip_vs.
// hosts resolves the names that ipvsadm prints without -n.
func Parse(text string, start packet.Source, hosts map[string]netip.Addr) Result {
	r := reader{hosts: hosts, saved: map[[2]string]*entry{}}
	result := Result{Problems: kernel.ReadLines(text, start, r.read)}
	hasSetup := slices.ContainsFunc(r.entries, func(e *entry) bool { return !e.statistics && len(e.Servers) > 0 })
	result.Services = slices.Grow(result.Services, len(r.entries))
	for _, e := range r.entries {
		mayHaveServers := e.unknown || len(e.Servers) > 0
		switch {
		case e.statistics && hasSetup:
		case e.statistics && mayHaveServers:
			result.OnlyStatistics = true
		case !e.unknown:
			result.Services = append(result.Services, e.Service)
		}
	}
	return result
}

// entry is a service that is being read.
type entry struct {
	Service
	// unknown says that its address, or one of its real servers, cannot be read.
	unknown bool
	// statistics says that it is from a table with counters in place of weights.
	statistics bool
}

type reader struct {
	hosts   map[string]netip.Addr
	entries []*entry
	// saved has the entries by their kind and name, as "ipvsadm -S" refers to them.
	saved map[[2]string]*entry
	// fields is reused from line to line.
	fields []string
}

// line is one line of the listing.
type line struct {
	text   string
	source packet.Source
	fields []string
}

// after returns the field that follows a word.
func (l line) after(word, otherwise string) string {
	i := slices.Index(l.fields, word)
	if i < 0 || i == len(l.fields)-1 {
		return otherwise
	}
	return l.fields[i+1]
}

// hasCounters reports whether a number stands where the usual table has a scheduler or a forwarding method.
func (l line) hasCounters() bool { return '0' <= l.fields[2][0] && l.fields[2][0] <= '9' }

func (r *reader) read(text string, at packet.Source) error {
	r.fields = slices.AppendSeq(r.fields[:0], strings.FieldsSeq(text))
	l := line{text: text, source: at, fields: r.fields}
	f := l.fields
	switch {
	case f[0] == "IP" || f[0] == "Prot" || strings.HasPrefix(text, "-> RemoteAddress"):
		return nil
	case len(f) < 3:
		return r.stray(l)
	case f[0] == "-A":
		return r.addService(l, f[1], f[2], l.after("-s", "wlc"))
	case f[0] == "-a":
		e := r.saved[[2]string{f[1], f[2]}]
		if e == nil {
			return fmt.Errorf("service %.60q is not declared above", f[2])
		}
		return r.addServer(e, l, l.after("-r", ""), l.after("-w", "1"), slices.Contains(f, "-m"))
	case f[0] == "->":
		return r.addListedServer(l)
	}
	return r.addService(l, f[0], f[1], l.after("IPv6", f[2]))
}

// stray handles a line that cannot be read. It may have been a real server of the service above.
func (r *reader) stray(l line) error {
	if len(r.entries) > 0 {
		r.entries[len(r.entries)-1].unknown = true
	}
	return fmt.Errorf("%.60q is neither a service nor a real server", l.text)
}

func (r *reader) addService(l line, kind, name, scheduler string) (err error) {
	protocol, known := protocols[kind]
	if !known {
		return r.stray(l)
	}
	e := &entry{Service: Service{Protocol: protocol, Scheduler: scheduler, Source: l.source, Text: l.text}}
	e.statistics = l.fields[0] != "-A" && l.hasCounters()
	if protocol == 0 {
		e.Mark, err = parseMark(name)
	} else {
		e.Addr, err = parseVirtualAddress(name, r.hosts)
	}
	e.unknown = err != nil
	if n := len(r.entries); n > 0 { // most likely it has as many as the last
		e.Servers = slices.Grow(e.Servers, min(len(r.entries[n-1].Servers), 8))
	}
	r.entries = append(r.entries, e)
	r.saved[[2]string{kind, name}] = e
	if e.statistics {
		return nil // the usual table has the same row, and is where the problem counts
	}
	return err
}

func (r *reader) addListedServer(l line) error {
	if len(r.entries) == 0 {
		return errors.New("this real server follows no service")
	}
	e := r.entries[len(r.entries)-1]
	if l.hasCounters() {
		e.statistics = true
		e.Servers = append(e.Servers, Server{})
		return nil
	}
	if len(l.fields) < 4 {
		return r.stray(l)
	}
	return r.addServer(e, l, l.fields[1], l.fields[3], l.fields[2] == "Masq")
}

func (r *reader) addServer(e *entry, l line, addr, weight string, masquerade bool) (err error) {
	if e.unknown {
		return nil // one problem is enough for a service
	}
	e.unknown = true // until the server has been read
	s := Server{Masquerade: masquerade, Source: l.source, Text: l.text}
	s.Addr, _, err = parseEndpoint(addr, r.hosts)
	if err != nil {
		return err
	}
	s.Weight, err = strconv.Atoi(weight)
	if err != nil || s.Weight < 0 {
		return fmt.Errorf("%.40q is not a weight", weight)
	}
	e.Servers = append(e.Servers, s)
	e.unknown = false
	return nil
}
