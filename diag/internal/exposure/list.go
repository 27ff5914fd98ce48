package exposure

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/parallel"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/sim"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// This file gathers sightings into the entries of a report.

// portList has the sightings that make up each entry.
type portList struct {
	index  map[entryKey]int
	groups [][]*sighting
}

type entryKey struct {
	port
	state   state
	kind    cluster.FrontendKind
	service *cluster.Service
}

// add takes one node's sightings. A node's are all added at once, so that they stay together in an entry.
func (l *portList) add(sightings []sighting) {
	if l.index == nil {
		l.index = map[entryKey]int{}
	}
	for i := range sightings {
		s := &sightings[i]
		key := entryKey{s.port, s.state, s.kind, s.service}
		at, listed := l.index[key]
		if !listed {
			at = len(l.groups)
			l.index[key] = at
			l.groups = append(l.groups, nil)
		}
		l.groups[at] = append(l.groups[at], s)
	}
}

// entries returns the report's two lists, each with the surprises first and then by port.
func (l *portList) entries(ctx context.Context, c *cluster.Cluster, clientsAreReal bool) (opened, undecided []report.ExposedPort) {
	entries := make([]report.ExposedPort, len(l.groups))
	parallel.Each(len(entries), func(i int) { entries[i] = newEntry(l.groups[i]) })
	var surprises []int
	for i := range entries {
		if l.groups[i][0].state == open && entries[i].Despite != "" {
			surprises = append(surprises, i)
		}
	}
	if len(surprises) > 0 {
		closer := newCloser(c, len(surprises), clientsAreReal)
		parallel.Each(len(surprises), func(i int) { entries[surprises[i]].Close = closer.close(ctx, l.groups[surprises[i]]) })
	}

	opened, undecided = []report.ExposedPort{}, []report.ExposedPort{}
	for i, entry := range entries {
		if l.groups[i][0].state == open {
			opened = append(opened, entry)
		} else {
			undecided = append(undecided, entry)
		}
	}
	slices.SortStableFunc(opened, compareEntries)
	slices.SortStableFunc(undecided, compareEntries)
	return opened, undecided
}

func compareEntries(a, b report.ExposedPort) int {
	rank := func(entry report.ExposedPort) int {
		if entry.Despite != "" {
			return 0
		}
		return 1
	}
	return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Reaches, b.Reaches))
}

// namesListed is how many pods or programs an entry names.
const namesListed = 1

func newEntry(sightings []*sighting) report.ExposedPort {
	first := sightings[0]
	entry := report.ExposedPort{
		Port: first.number, Protocol: first.protocol.String(), Kind: string(first.kind),
		Addresses: addressesIn(sightings), Nodes: []string{}, Reason: first.reason,
	}
	var reached []string
	for _, s := range sightings {
		reached = append(reached, s.reaches)
		if s.node != nil {
			entry.Nodes = append(entry.Nodes, s.node.Name)
		}
		if s.bypass != nil {
			entry.Bypasses = withBypass(entry.Bypasses, s)
			entry.Despite = entry.Bypasses[0].Despite
		}
	}
	entry.Nodes = slices.Compact(entry.Nodes)
	if first.service != nil {
		entry.Reaches = first.service.String()
	} else {
		slices.Sort(reached)
		entry.Reaches = english.List(slices.Compact(reached), namesListed)
	}
	return entry
}

// addressesIn returns the addresses at which a port was seen, with the public ones that are NATed to them.
func addressesIn(sightings []*sighting) []string {
	var addrs []netip.Addr
	var hostnames []string
	for _, s := range sightings {
		if s.node == nil {
			hostnames = append(hostnames, s.hostname)
			continue
		}
		if !s.node.AddrsArePlaceholders || !slices.Contains(s.node.Addrs, s.addr) {
			addrs = append(addrs, s.addr)
		}
		for _, public := range s.node.Public {
			if s.node.Addr(public) == s.addr {
				addrs = append(addrs, public)
			}
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	texts := []string{}
	for _, addr := range slices.Compact(addrs) {
		texts = append(texts, addr.String())
	}
	return append(texts, hostnames...)
}

func withBypass(bypasses []report.Bypass, s *sighting) []report.Bypass {
	for i := range bypasses {
		b := &bypasses[i]
		if b.Despite != s.bypass.name {
			continue
		}
		if b.Nodes[len(b.Nodes)-1] != s.node.Name {
			b.Nodes = append(b.Nodes, s.node.Name)
		}
		return bypasses
	}
	from := sim.Client{Addr: s.bypass.client}.String()
	return append(bypasses, report.Bypass{Despite: s.bypass.name, Nodes: []string{s.node.Name}, From: from, Evidence: s.bypass.evidence})
}
