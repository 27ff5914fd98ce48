package exposure

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// Ports is a set of ports that are expected to be open.
type Ports []portRange

type portRange struct {
	first, last uint16
	// protocol is "" for any.
	protocol string
}

// ParsePorts reads the values of --allow.
func ParsePorts(specs []string) (ports Ports, err error) {
	for _, spec := range specs {
		if spec == "none" {
			continue
		}
		r, ok := parseRange(strings.ToLower(strings.TrimSpace(spec)))
		if !ok {
			return nil, fmt.Errorf("--allow %q: expected a port such as 22, 53/udp or 30000-32767/tcp, or none", spec)
		}
		ports = append(ports, r)
	}
	return ports, nil
}

func parseRange(spec string) (portRange, bool) {
	numbers, protocol, hasProtocol := strings.Cut(spec, "/")
	if hasProtocol && !slices.Contains([]string{"tcp", "udp", "sctp"}, protocol) {
		return portRange{}, false
	}
	from, to, isRange := strings.Cut(numbers, "-")
	if !isRange {
		to = from
	}
	first, badFirst := strconv.ParseUint(from, 10, 16)
	last, badLast := strconv.ParseUint(to, 10, 16)
	return portRange{uint16(first), uint16(last), protocol}, badFirst == nil && badLast == nil && first > 0 && first <= last
}

// Mark sets Allowed in the entries that are in the set.
func (p Ports) Mark(entries []report.ExposedPort) {
	for i := range entries {
		entries[i].Allowed = slices.ContainsFunc(p, func(r portRange) bool { return r.contains(&entries[i]) })
	}
}

func (r portRange) contains(entry *report.ExposedPort) bool {
	sameProtocol := r.protocol == "" || r.protocol == entry.Protocol
	return sameProtocol && r.first <= entry.Port && entry.Port <= r.last
}
