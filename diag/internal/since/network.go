package since

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// This file compares a node's links and routes. Those of single pods are left out.

// links returns the links that the input shows, but for those of single pods.
func (s side) links() map[string]*rules.Link {
	links := map[string]*rules.Link{}
	for _, l := range s.host.Links() {
		if l.Source.File != "" && !isPodLink(l) && l.Name != platform.IPVSLink {
			links[l.Name] = l
		}
	}
	return links
}

func isPodLink(l *rules.Link) bool { return l.Kind == "veth" && len(globalAddresses(l)) == 0 }

func globalAddresses(l *rules.Link) (addresses []netip.Prefix) {
	for _, a := range l.Addresses {
		if a.Global {
			addresses = append(addresses, a.Prefix)
		}
	}
	return addresses
}

func (p *nodePair) bothShowLinks() bool {
	return p.before.host.Shows(false).Addresses && p.now.host.Shows(false).Addresses
}

func (p *nodePair) compareLinks() {
	if !p.bothShowLinks() {
		return
	}
	before, now := p.before.links(), p.now.links()
	for _, name := range keysOfBoth(before, now) {
		was, is := before[name], now[name]
		switch {
		case p.followsPods(was, is):
		case is == nil:
			p.add(network, "Link "+name+" is gone", older(quoteLink(was)))
		case was == nil:
			p.add(network, "Link "+name+" has appeared", quoteLink(is))
		default:
			if phrases := linkDifferences(was, is); phrases != nil {
				p.add(network, "Link "+name+": "+strings.Join(phrases, ", "), older(quoteLink(was)), quoteLink(is))
			}
		}
	}
	p.compareHairpin()
}

// followsPods reports whether a link is the pods' bridge on a node that has gained its
// first pod or lost its last. Such a bridge appears, or loses its carrier, by itself.
func (p *nodePair) followsPods(before, now *rules.Link) bool {
	l := cmp.Or(now, before)
	inPodBlock := func(a rules.Address) bool {
		return slices.ContainsFunc(p.now.Blocks, func(block netip.Prefix) bool { return block.Contains(a.Addr()) })
	}
	return l.Kind == "bridge" && slices.ContainsFunc(l.Addresses, inPodBlock) && p.before.hasPodLinks() != p.now.hasPodLinks()
}

func (s side) hasPodLinks() bool { return slices.ContainsFunc(s.host.Links(), isPodLink) }

func linkDifferences(before, now *rules.Link) []string {
	state := map[bool]string{true: "down", false: "up"}
	fields := []field{
		{"state", state[before.Down], state[now.Down]},
		{"addresses", joined(globalAddresses(before)), joined(globalAddresses(now))},
		{"master", before.Master, now.Master},
	}
	if before.MTU > 0 && now.MTU > 0 {
		fields = append(fields, field{"MTU", strconv.Itoa(before.MTU), strconv.Itoa(now.MTU)})
	}
	// A tunnel whose setup is not shown has the usual one, with no local address.
	if was, is := before.Tunnel, now.Tunnel; was.Local.IsValid() && is.Local.IsValid() {
		fields = append(fields,
			field{"VNI", fmt.Sprint(was.VNI), fmt.Sprint(is.VNI)},
			field{"port", fmt.Sprint(was.Port), fmt.Sprint(is.Port)},
			field{"local address", was.Local.String(), is.Local.String()},
			field{"device", was.Link, is.Link},
		)
	}
	return differing(fields...)
}

func quoteLink(l *rules.Link) report.Evidence {
	return paraphrase(l.Source, strings.TrimSpace(fmt.Sprintf("%s: mtu %d %s", l.Name, l.MTU, joined(globalAddresses(l)))))
}

func (p *nodePair) compareHairpin() {
	isOff := func(l *rules.Link) bool { return l.HairpinOff && isPodLink(l) }
	before, now := p.before.host.Links(), p.now.host.Links()
	was, is := slices.IndexFunc(before, isOff), slices.IndexFunc(now, isOff)
	switch {
	case was < 0 && is >= 0 && p.before.hasPodLinks():
		p.add(network, "Hairpin mode is now off for pods", paraphrase(now[is].Source, now[is].Name+": hairpin off"))
	case was >= 0 && is < 0 && p.now.hasPodLinks():
		p.add(network, "Hairpin mode is no longer off for pods", older(paraphrase(before[was].Source, before[was].Name+": hairpin off")))
	}
}

// route is where a node sends one network.
type route struct {
	rules.Route
	// way has all next hops, also those of further routes to the same network.
	way string
}

// routes returns the node's routes by their destinations, but for those that come
// and go with a pod, or with a link or a node that the other input lacks.
func (s side) routes(other side, linksShown bool) map[string]route {
	routes := map[string]route{}
	for _, r := range s.host.Routes() {
		if r.Source.File == "" || s.followsOthers(r, other, linksShown) {
			continue
		}
		name := r.Dst.String()
		if r.Table != "main" {
			name += " in table " + r.Table
		}
		ways := strings.Fields(routes[name].way)
		for _, hop := range r.Hops {
			peer, _ := s.host.TunnelPeer(hop.Link, hop.Gateway)
			ways = append(ways, fmt.Sprintf("%s,%s,%s", hop.Gateway, hop.Link, peer.Remote))
		}
		routes[name] = route{r, strings.Join(sortedSet(ways), " ")}
	}
	return routes
}

func (s side) followsOthers(r rules.Route, other side, linksShown bool) bool {
	addr := r.Dst.Addr()
	toOnePod := r.Dst.IsSingleIP() && s.cluster.PodAt(addr) != nil
	if toOnePod || addr.IsLinkLocalUnicast() || addr.IsMulticast() {
		return true
	}
	if owner := s.cluster.BlockOwner(addr); owner != nil && owner != s.Node && other.cluster.Node(owner.Name) == nil {
		return true
	}
	if !linksShown || len(r.Hops) == 0 {
		return false
	}
	own, twin := s.host.Link(r.Hops[0].Link), other.host.Link(r.Hops[0].Link)
	return own == nil || twin == nil || isPodLink(own) || own.Down != twin.Down
}

func (p *nodePair) compareRoutes() {
	if !p.before.host.Shows(false).Routes || !p.now.host.Shows(false).Routes {
		return
	}
	before, now := p.before.routes(p.now, p.bothShowLinks()), p.now.routes(p.before, p.bothShowLinks())
	destinations := map[string][]string{}
	evidence := map[string][]report.Evidence{}
	for _, name := range keysOfBoth(before, now) {
		was, had := before[name]
		is, has := now[name]
		ipv6 := cmp.Or(was.Dst, is.Dst).Addr().Is6()
		var verb string
		switch {
		case !p.before.host.Shows(ipv6).Routes || !p.now.host.Shows(ipv6).Routes:
			continue
		case !has:
			verb = "removed"
		case !had:
			verb = "added"
		case was.way != is.way:
			verb = "changed"
		default:
			continue
		}
		destinations[verb] = append(destinations[verb], name)
		evidence[verb] = append(evidence[verb], older(paraphrase(was.Source, was.Text)), paraphrase(is.Source, is.Text))
	}
	for _, verb := range []string{"removed", "changed", "added"} {
		switch names := destinations[verb]; len(names) {
		case 0:
		case 1:
			p.add(network, "The route to "+names[0]+" was "+verb, evidence[verb]...)
		default:
			p.add(network, "The routes to "+analysis.List(names)+" were "+verb, evidence[verb]...)
		}
	}
}
