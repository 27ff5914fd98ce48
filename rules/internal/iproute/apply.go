package iproute

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Apply returns the network as it would be after a command of ip or bridge,
// whose name is the first argument. It leaves n as it is.
func (n Network) Apply(args []string) (Network, error) {
	w := &words{rest: args}
	program := w.next()
	for w.more() && strings.HasPrefix(w.rest[0], "-") {
		switch option := w.next(); option {
		case "-4", "-6":
			w.ipv6 = option == "-6"
		default:
			w.failf("%s %.40s is not supported", program, option)
		}
	}
	object, verb := w.next(), w.next()
	// ip takes any start of a word.
	is := func(word, full string, least int) bool { return len(word) >= least && strings.HasPrefix(full, word) }
	adds, deletes, replaces := is(verb, "add", 1), is(verb, "delete", 1), is(verb, "replace", 3)
	switch {
	case w.err != nil:
	case program == "ip" && is(object, "route", 1) && (adds || deletes || replaces):
		n.changeRoute(w, deletes, replaces)
	case program == "ip" && is(object, "rule", 2) && (adds || deletes):
		n.changeRule(w, deletes)
	case (program == "ip" || program == "bridge") && is(object, "link", 1) && verb == "set":
		n.changeLink(w, program)
	case program == "bridge" && object == "fdb" && replaces:
		n.replaceFDBEntry(w)
	case program == "ip" && is(object, "neighbour", 1) && replaces:
		n.replaceNeighbour(w)
	default:
		return Network{}, fmt.Errorf("%.20s %.20s %.20s is not supported; ip route add|replace|del, ip rule add|del, "+
			"ip link set, ip neigh replace, bridge link set and bridge fdb replace are", program, object, verb)
	}
	if w.err != nil {
		return Network{}, w.err
	}
	return n, nil
}

// linkIndex finds the link that a command names.
func (n *Network) linkIndex(w *words, name string) int {
	i := slices.IndexFunc(n.Links, func(l Link) bool { return l.Name == name || slices.Contains(l.Aliases, name) })
	if i < 0 {
		w.failf("there is no link %.40q", name)
	}
	return i
}

func (n *Network) changeRoute(w *words, deletes, replaces bool) {
	text := strings.Join(w.rest, " ")
	if len(w.rest) == 0 {
		w.failf("the route is missing")
	}
	r, foreign := w.route(MainTable)
	if r.Text = text; len(r.Hops) == 0 && r.Unsupported == hopNotShown && deletes {
		r.Unsupported = ""
	}
	if part := cmp.Or(foreign, r.Unsupported); part != "" {
		w.failf("a route with %.40s cannot be simulated", part)
	}
	if r.Type == Local && !strings.Contains(text, "table ") {
		r.Table = LocalTable
	}
	if r.Dst.Addr().Is6() && r.Metric == 0 && !deletes {
		r.Metric = 1024
	}
	samePlace := func(old Listed) bool { return old.Dst == r.Dst && old.Table == r.Table }
	if n.Routes = slices.Clone(n.Routes); deletes {
		n.deleteRoute(w, r, samePlace)
		return
	}
	for i := range r.Hops {
		n.resolveHop(w, &r.Hops[i])
	}
	switch i := slices.IndexFunc(n.Routes, func(old Listed) bool { return samePlace(old) && old.Metric == r.Metric }); {
	case i < 0:
		n.Routes = append(n.Routes, NewListed(r))
	case replaces:
		n.Routes[i] = NewListed(r)
	default:
		w.failf("there is a route to %s already; use replace", r.Dst)
	}
}

func (n *Network) deleteRoute(w *words, r Route, samePlace func(Listed) bool) {
	best := -1
	for i, old := range n.Routes {
		fits := samePlace(old) && (r.Metric == 0 || r.Metric == old.Metric) && (r.Type == Unicast || r.Type == old.Type)
		for _, h := range r.Hops {
			fits = fits && slices.ContainsFunc(old.Hops, func(o Hop) bool {
				return cmp.Or(h.Link, o.Link) == o.Link && cmp.Or(h.Gateway, o.Gateway) == o.Gateway
			})
		}
		if fits && (best < 0 || old.Metric < n.Routes[best].Metric) {
			best = i
		}
	}
	if best < 0 {
		w.failf("there is no route %.100q", r.Text)
		return
	}
	n.Routes = slices.Delete(n.Routes, best, best+1)
}

// resolveHop checks a hop's link, or finds the one on which its gateway is.
func (n *Network) resolveHop(w *words, h *Hop) {
	if h.Link != "" {
		if i := n.linkIndex(w, h.Link); i >= 0 {
			h.Link = n.Links[i].Name
		}
		return
	}
	bits := -1
	for _, r := range n.Routes {
		if r.Type == Unicast && len(r.Hops) == 1 && !r.Hops[0].Gateway.IsValid() && r.Dst.Contains(h.Gateway) && r.Dst.Bits() > bits {
			h.Link, bits = r.Hops[0].Link, r.Dst.Bits()
		}
	}
	if bits < 0 {
		w.failf("gateway %s is on none of the host's networks", h.Gateway)
	}
}

func (n *Network) changeRule(w *words, deletes bool) {
	text := strings.Join(w.rest, " ")
	r := w.rule()
	if r.Unsupported != "" {
		w.failf("a rule with %.40s cannot be simulated", r.Unsupported)
	}
	n.Rules = slices.Clone(n.Rules)
	if !slices.ContainsFunc(n.Rules, func(old Rule) bool { return old.IPv6 == r.IPv6 }) {
		n.Rules = append(n.Rules, startingRules(r.IPv6)...)
	}
	if deletes {
		if i := slices.IndexFunc(n.Rules, r.describes); i >= 0 && text != "" {
			n.Rules = slices.Delete(n.Rules, i, i+1)
		} else {
			w.failf("there is no rule %.100q", text)
		}
		return
	}
	if r.Table == "" && r.Goto == 0 && r.Fail == Unspecified && !strings.Contains(text, "nop") {
		r.Table = MainTable
	}
	if r.Priority < 0 { // the kernel puts it before the family's second rule
		family := slices.DeleteFunc(slices.Clone(n.Rules), func(old Rule) bool { return old.IPv6 != r.IPv6 })
		if r.Priority = 0; len(family) > 1 {
			r.Priority = max(family[1].Priority-1, 0)
		}
	}
	r.Text = fmt.Sprintf("%d: %s", r.Priority, text)
	n.Rules = append(n.Rules, r)
	slices.SortStableFunc(n.Rules, func(a, b Rule) int { return cmp.Compare(a.Priority, b.Priority) })
}

// startingRules are those of a host on which nobody has added any.
func startingRules(ipv6 bool) []Rule {
	text := "0: from all lookup local\n32766: from all lookup main\n"
	if !ipv6 {
		text += "32767: from all lookup default"
	}
	n, _ := ParseRules(Input{Text: text, IPv6: ipv6})
	for i := range n.Rules {
		n.Rules[i].Source.Line = 0
	}
	return n.Rules
}

// describes reports whether a rule has every part that r gives.
func (r Rule) describes(old Rule) bool {
	return old.IPv6 == r.IPv6 && (r.Priority < 0 || r.Priority == old.Priority) &&
		given(r.Src, old.Src) && given(r.Dst, old.Dst) && given(r.Mark, old.Mark) && given(r.Mask, old.Mask) &&
		given(r.In, old.In) && given(r.Out, old.Out) && given(r.Protocol, old.Protocol) && given(r.SrcPort, old.SrcPort) &&
		given(r.DstPort, old.DstPort) && given(r.Table, old.Table) && given(r.Goto, old.Goto) && given(r.Fail, old.Fail) &&
		given(r.MinPrefix, old.MinPrefix)
}

func given[T comparable](want, have T) bool { return cmp.Or(want, have) == have }

func (n *Network) changeLink(w *words, program string) {
	w.skip("dev")
	i := n.linkIndex(w, w.next())
	if len(w.rest) == 0 {
		w.failf("the command sets nothing")
	}
	for n.Links = slices.Clone(n.Links); w.more(); {
		switch l, key := &n.Links[i], w.next(); program + " " + key {
		case "ip up", "ip down":
			l.Down = key == "down"
		case "ip mtu":
			if l.MTU = w.number(); l.MTU < 68 {
				w.failf("an MTU is at least 68")
			}
		case "bridge hairpin":
			if l.HairpinOff = w.skip("off"); !l.HairpinOff && !w.skip("on") {
				w.failf("hairpin is on or off")
			}
		default:
			w.failf("%s link set … %.40s is not supported", program, key)
		}
	}
}

func (n *Network) replaceFDBEntry(w *words) {
	e, foreign := w.fdbEntry()
	if foreign != "" {
		w.failf("an entry with %.40s cannot be simulated", foreign)
	}
	if i := n.linkIndex(w, e.Link); i >= 0 {
		e.Link = n.Links[i].Name
	}
	n.FDB = append(slices.DeleteFunc(slices.Clone(n.FDB), func(old FDBEntry) bool { return old.MAC == e.MAC && old.Link == e.Link }), e)
}

func (n *Network) replaceNeighbour(w *words) {
	var e Neighbour
	var err error
	if e.Addr, err = netip.ParseAddr(w.next()); err != nil {
		w.failf("expected the neighbour's address")
	}
	for w.more() {
		switch key, value := w.next(), w.next(); {
		case key == "lladdr":
			e.MAC = strings.ToLower(value)
		case key == "dev":
			n.linkIndex(w, value)
			e.Link = value
		case key != "nud" || value != "permanent":
			w.failf("%.40s %.40s is not supported", key, value)
		}
	}
	if e.MAC == "" || e.Link == "" {
		w.failf("a neighbour needs lladdr and dev")
	}
	isReplaced := func(old Neighbour) bool { return old.Addr == e.Addr && old.Link == e.Link }
	n.Neighbours = append(slices.DeleteFunc(slices.Clone(n.Neighbours), isReplaced), e)
}
