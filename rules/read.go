package rules

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iptables"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ipvs"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/nft"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Reader reads listings. The dumps that it reads share the rules and routes they have in
// common. Its zero value is ready, and it is safe for concurrent use.
type Reader struct {
	iptables iptables.Parser
	nft      nft.Parser
	routes   iproute.RouteCache
	// ipsets has a func() parsedIPSets for each ipsetListing that was read.
	ipsets sync.Map
}

// Read reads a listing. Lines that it cannot read are the dump's Problems. The
// error is a packet.Problem, for a text of no known format or with nothing usable.
func (r *Reader) Read(l Listing) (*Dump, error) {
	l.Text = strings.TrimPrefix(l.Text, "\ufeff")
	f := formatOf(l.Text, l.Command)
	if f == nil {
		return nil, packet.Problem{Source: l.Source, Cause: "this is not the output of any known tool"}
	}
	d := &Dump{Format: f.name, Source: l.Source, shows: f.shows, whole: true, cut: l.Fragment}
	f.read(r, l, d)
	if len(d.Problems) > 0 && d.isEmpty() {
		return nil, d.Problems[0]
	}
	// An unreadable rule keeps its place in its chain; any other line is lost.
	if len(d.Problems) > 0 && d.tables == nil {
		d.cut = true
	}
	if d.cut || (d.isEmpty() && f.shows.isNeverEmpty()) {
		d.whole = false
	}
	return d, nil
}

func (d *Dump) isEmpty() bool {
	n := &d.network
	return len(d.tables)+len(d.ipsets)+len(d.balancer)+len(d.settings)+len(d.sockets)+len(d.flows)+
		len(n.Links)+len(n.Routes)+len(n.Rules)+len(n.Neighbours)+len(n.FDB) == 0
}

// isNeverEmpty reports whether every host has some of these, so that an empty listing is from a failed command.
func (s subject) isNeverEmpty() bool { return s == linkAddresses || s == policyRules || s == settings }

type readFunc func(*Reader, Listing, *Dump)

func readIPTables(parse func(*iptables.Parser, iptables.Input) iptables.Result) readFunc {
	return func(r *Reader, l Listing, d *Dump) {
		result := parse(&r.iptables, iptables.Input{Text: l.Text, Start: l.Source, Command: l.Command, Fragment: l.Fragment})
		d.Problems = result.Problems
		d.Rules = result.Rules
		d.OpaqueRules = result.Opaque
		d.tables = result.Tables
		d.backend = result.Backend
		d.ipv6 = result.Family == packet.IPv6
		d.legacyHint = result.LegacyHint
		d.ipsetsUsed = result.IPSetsUsed
		d.lostTable = result.LostTable || d.startsInUnknownTable()
		d.whole = result.Whole
		d.dates = result.Dates
		for _, date := range d.dates {
			if date.After(d.Date) {
				d.Date = date
			}
		}
	}
}

// startsInUnknownTable reports whether rules without a header were taken for a
// table that follows whole, and so belong to some other.
func (d *Dump) startsInUnknownTable() bool {
	if len(d.tables) < 2 || !d.tables[0].Partial {
		return false
	}
	return slices.ContainsFunc(d.tables[1:], func(t *ruleset.Table) bool { return sameTable(d.tables[0], t) })
}

func readNFT(r *Reader, l Listing, d *Dump) {
	d.backend = packet.NFTables
	d.tables, d.Problems = r.nft.Parse(l.Text, l.Source, l.Fragment)
	d.whole = !asksForOne.MatchString(l.Command)
	for _, t := range d.tables {
		rules, opaque := t.Count()
		d.Rules += rules
		d.OpaqueRules += opaque
		d.whole = d.whole && !t.Partial
	}
}

var (
	// asksForOne matches a command that names the one table, set or service to list.
	asksForOne = regexp.MustCompile(`list[ _]+(?:table|chain|set|map|ruleset +(?:ip|arp|inet|bridge|netdev))|` +
		`ipset +(?:-\S+ +)*(?:list|save|-L|-S) +[^-|>\s]|` +
		`ipvsadm.* -[tuf] `)
	asksForV6  = regexp.MustCompile(`ip6|ipv6|inet6|[ _]-6(?:[ _]|$)`)
	tableAsked = regexp.MustCompile(`[ _]table[ _]+(\w+)`)
	linkAsked  = regexp.MustCompile(` dev +(\S+)`)
	// narrowed matches a command of ip or bridge that selects among what it lists.
	narrowed = regexp.MustCompile(`\b(?:ip|bridge) +(?:-\S+ +)*\w+ +(?:s|sh|show|l|ls|list) +(?:[^-|>t\s]|t[^a])`)
)

func readIPSets(r *Reader, l Listing, d *Dump) {
	d.ipsets, d.Problems = r.parseIPSets(l)
	someIncomplete := slices.ContainsFunc(d.ipsets, func(s *ruleset.IPSet) bool { return s.Set.Incomplete != "" })
	d.whole = !someIncomplete && !asksForOne.MatchString(l.Command)
}

func readIPVS(_ *Reader, l Listing, d *Dump) {
	result := ipvs.Parse(l.Text, l.Source, l.hostAddrs())
	d.balancer = result.Services
	d.Problems = result.Problems
	d.cut = d.cut || result.OnlyStatistics || asksForOne.MatchString(l.Command)
}

func readNetwork(parse func(iproute.Input) (iproute.Network, []packet.Problem)) readFunc {
	return func(r *Reader, l Listing, d *Dump) {
		in := iproute.Input{Text: l.Text, Start: l.Source, IPv6: asksForV6.MatchString(l.Command), HostAddrs: l.hostAddrs(), Cache: &r.routes}
		if m := tableAsked.FindStringSubmatch(l.Command); m != nil && m[1] != "all" && m[1] != "0" {
			in.Table = m[1]
		}
		if m := linkAsked.FindStringSubmatch(l.Command); m != nil {
			in.Link = m[1]
		}
		d.network, d.Problems = parse(in)
		d.cut = d.cut || narrowed.MatchString(l.Command)
		d.whole = in.Table == ""
		switch n := d.network; {
		case len(n.Routes) > 0:
			d.ipv6 = !slices.ContainsFunc(n.Routes, func(r iproute.Listed) bool { return r.Dst.Addr().Is4() })
		case len(n.Rules) > 0:
			d.ipv6 = n.Rules[0].IPv6
		default:
			d.ipv6 = in.IPv6
		}
	}
}

func readIfconfig(r *Reader, l Listing, d *Dump) {
	readNetwork(iproute.ParseIfconfig)(r, l, d)
	d.whole = false // ifconfig shows only the first IPv4 address of each link
}

func readSettings(parse func(string, packet.Source) ([]Setting, []packet.Problem)) readFunc {
	return func(_ *Reader, l Listing, d *Dump) { d.settings, d.Problems = parse(l.Text, l.Source) }
}

func readSockets(_ *Reader, l Listing, d *Dump) {
	d.sockets, d.Problems = kernel.ParseSockets(l.Text, l.Source)
	if d.cut || len(d.Problems) > 0 {
		d.whole = false
		return
	}
	hasOptions := strings.Contains(l.Command, " -")
	d.wholeForTCP = hasOptions && kernel.ListsAllListeners(l.Command+" -u", l.Text)
	d.whole = kernel.ListsAllListeners(l.Command, l.Text)
}

func readProcSockets(_ *Reader, l Listing, d *Dump) {
	d.sockets, d.whole, d.Problems = kernel.ParseProcSockets(l.Text, l.Source)
}

func readFlows(_ *Reader, l Listing, d *Dump) {
	d.flows, d.Problems = kernel.ParseFlows(l.Text, l.Source)
}
