package iproute

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var routeTypeNames = map[string]RouteType{
	"unicast": Unicast, "local": Local, "broadcast": Broadcast, "anycast": Anycast, "multicast": Multicast,
	"blackhole": Blackhole, "unreachable": Unreachable, "prohibit": Prohibit, "throw": Throw,
}

var (
	routeLine = regexp.MustCompile(`^(?:(?:blackhole|unreachable|prohibit|throw) +(?:default|[\da-f]*[.:][\da-f.:/]+)(?: |$)|` +
		`(?:(?:unicast|local|broadcast|anycast|multicast) +)?(?:default|[\da-f]*[.:][\da-f.:/]+) +(?:via|dev|nhid|encap|proto) )`)
	ruleLine = regexp.MustCompile(`^\d+:\s+(?:not +)?from `)
)

// IsRouteLine reports whether a line is one of "ip route".
func IsRouteLine(line string) bool {
	return routeLine.MatchString(line) && !strings.Contains(line, " uid ") // which "ip route get" prints
}

// IsRuleLine reports whether a line is one of "ip rule".
func IsRuleLine(line string) bool { return ruleLine.MatchString(line) }

// Input is the output of one command.
type Input struct {
	Text  string
	Start packet.Source
	// IPv6, Table and Link are what the command asked for, which its output leaves out.
	IPv6        bool
	Table, Link string
	// HostAddrs resolves the names that route prints without -n.
	HostAddrs map[string]netip.Addr
	// Cache, if set, has the routes of other hosts.
	Cache *RouteCache
}

// routeText is a route that is yet to be read.
type routeText struct {
	text   string
	source packet.Source
}

// ParseRoutes reads the text of "ip route".
func ParseRoutes(in Input) (Network, []packet.Problem) {
	var texts []routeText
	kernel.ReadLines(in.Text, in.Start, func(line string, at packet.Source) error {
		if n := len(texts) - 1; n >= 0 && strings.HasPrefix(line, "nexthop ") {
			texts[n].text += " " + line
		} else {
			texts = append(texts, routeText{line, at})
		}
		return nil
	})
	return in.routes(texts)
}

func (in Input) routes(texts []routeText) (Network, []packet.Problem) {
	n := Network{Routes: make([]Listed, 0, len(texts))}
	var problems []packet.Problem
	known, unlock := in.lockRoutes(false)
	defer unlock()
	for _, t := range texts {
		if known[t.text] == nil {
			r, err := in.route(t.text)
			if err != nil {
				problems = append(problems, packet.Problem{Source: t.source, Cause: err.Error()})
				continue
			}
			known[t.text] = r
		}
		n.Routes = append(n.Routes, Listed{known[t.text], t.source})
	}
	return n, problems
}

func (in Input) route(text string) (*Route, error) {
	w := words{rest: strings.Fields(text), ipv6: in.IPv6}
	r, _ := w.route(cmp.Or(in.Table, MainTable))
	for i := range r.Hops {
		r.Hops[i].Link = cmp.Or(r.Hops[i].Link, in.Link)
		if r.Hops[i].Link == "" {
			w.failf("the route names no link, so it is cut off")
		}
	}
	r.Text = text
	return &r, w.err
}

const hopNotShown = "no next hop"

// route reads a route. It also gives the first word that it does not know.
func (w *words) route(table string) (r Route, foreign string) {
	r = Route{Type: Unicast, Table: table}
	if len(w.rest) > 0 && routeTypeNames[w.rest[0]] != Unspecified {
		r.Type = routeTypeNames[w.next()]
	}
	w.skip("to")
	r.Dst = w.prefix().Masked()
	hop, dead := Hop{Weight: 1}, false
	endHop := func() {
		shown := hop.Link != "" || hop.Gateway.IsValid()
		if shown && !dead && r.Type < Blackhole {
			r.Hops = append(r.Hops, hop)
		}
		hop, dead = Hop{Weight: 1}, false
	}
	for w.more() {
		switch key := w.next(); key {
		case "via":
			routeIsIPv6 := w.ipv6
			ofOtherFamily := w.skip("inet6") || w.skip("inet")
			hop.Gateway = w.addr()
			if ofOtherFamily {
				w.ipv6 = routeIsIPv6
			}
		case "dev", "oif":
			hop.Link = w.next()
		case "weight":
			hop.Weight = max(w.number(), 1)
		case "dead":
			dead = true
		case "nexthop":
			endHop()
		case "table":
			r.Table = w.table()
		case "metric", "priority", "preference":
			r.Metric = w.number()
		case "src":
			r.Src = w.addr()
		case "mtu":
			w.skip("lock")
			r.MTU = w.number()
		case "pref":
			w.next()
			w.ipv6 = true
		case "nhid":
			w.next()
			foreign = cmp.Or(foreign, key)
		case "encap", "from", "tos", "dsfield":
			r.Unsupported = cmp.Or(r.Unsupported, key)
			for w.more() && w.rest[0] != "via" && w.rest[0] != "dev" && w.rest[0] != "table" && w.rest[0] != "metric" {
				w.next()
			}
		case "proto", "protocol", "scope", "expires", "error", "realm", "advmss", "hoplimit", "initcwnd", "initrwnd":
			w.next()
		case "onlink", "linkdown", "pervasive", "offload", "notify":
		default:
			foreign = cmp.Or(foreign, key)
		}
	}
	endHop()
	if len(r.Hops) == 0 && r.Type == Unicast {
		r.Unsupported = cmp.Or(r.Unsupported, foreign, hopNotShown)
	}
	if !r.Dst.IsValid() {
		r.Dst = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
		if w.ipv6 {
			r.Dst = netip.PrefixFrom(netip.IPv6Unspecified(), 0)
		}
	}
	return r, foreign
}

// ParseRules reads the text of "ip rule".
func ParseRules(in Input) (Network, []packet.Problem) {
	var listed []Rule
	kernel.ReadLines(in.Text, in.Start, func(line string, at packet.Source) error {
		listed = append(listed, Rule{Source: at, Text: line})
		return nil
	})
	return in.rules(listed)
}

// rules completes rules that have only their source and their text.
func (in Input) rules(listed []Rule) (Network, []packet.Problem) {
	n := Network{Rules: []Rule{}}
	var problems []packet.Problem
	for _, l := range listed {
		priority, rest, _ := strings.Cut(l.Text, ":")
		w := words{rest: append([]string{"priority", priority}, strings.Fields(rest)...), ipv6: in.IPv6}
		r := w.rule()
		r.Source = l.Source
		r.Text = l.Text
		if w.err != nil {
			problems = append(problems, packet.Problem{Source: l.Source, Cause: w.err.Error()})
		} else {
			n.Rules, in.IPv6 = append(n.Rules, r), w.ipv6
		}
	}
	for i := range n.Rules { // one listing has one family, which few of its rules show
		n.Rules[i].IPv6 = in.IPv6
	}
	return n, problems
}

// rule reads a policy rule. Its priority is -1 if none is given.
func (w *words) rule() Rule {
	r := Rule{Priority: -1}
	for w.more() {
		switch key := w.next(); key {
		case "priority", "pref", "prio", "preference", "order":
			r.Priority = w.number()
		case "not":
			r.Not = true
		case "from":
			r.Src = w.prefix().Masked()
		case "to":
			r.Dst = w.prefix().Masked()
		case "fwmark":
			mark, mask, masked := strings.Cut(w.next(), "/")
			r.Mask = ^uint32(0)
			if masked {
				r.Mask = w.toNumber(mask, 32)
			}
			r.Mark = w.toNumber(mark, 32) & r.Mask
		case "iif", "dev":
			r.In = w.next()
		case "oif":
			r.Out = w.next()
		case "ipproto":
			var known bool
			r.Protocol, known = packet.ParseProtocol(strings.TrimPrefix(w.next(), "ipproto-"))
			if !known {
				r.Unsupported = key
			}
		case "sport":
			r.SrcPort = w.ports()
		case "dport":
			r.DstPort = w.ports()
		case "lookup", "table":
			r.Table = w.table()
			if r.Table == "[l3mdev-table]" {
				r.Table, r.Unsupported = "", "l3mdev"
			}
		case "goto":
			r.Goto = w.number()
		case "blackhole", "unreachable", "prohibit":
			r.Fail = routeTypeNames[key]
		case "suppress_prefixlength":
			r.MinPrefix = w.number() + 1
		case "proto", "protocol", "realms":
			w.next()
		case "nop", "[detached]", "[unresolved]":
		default:
			r.Unsupported = cmp.Or(r.Unsupported, key)
		}
	}
	r.IPv6 = w.ipv6
	return r
}

func (w *words) ports() [2]uint16 {
	text := w.next()
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	return [2]uint16{uint16(w.toNumber(first, 16)), uint16(w.toNumber(last, 16))}
}
