package iproute

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

func randomListing(random *rand.Rand) (text, json string) {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	var lines, objects []string
	for range random.IntN(12) {
		dst := pick("default", "10.1.0.0/24", "10.1.1.0/24", "10.1.0.0/16", "10.1.0.7", "fd00::/64")
		link := pick("a", "b")
		metric := random.IntN(3)
		line := fmt.Sprintf("%s dev %s metric %d", dst, link, metric)
		object := fmt.Sprintf(`{"dst":%q,"dev":%q,"metric":%d,"flags":[]}`, dst, link, metric)
		if random.IntN(30) == 0 {
			line = pick("nonsense", "default via 10.0.0.1", "nexthop dev c", "")
			object = pick(`{"dst":"x"}`, `{"dst":"default","gateway":"10.0.0.1"}`, "7", "null", "{}", "[]", `{"dst":`, `{"dst":"default","dev":"a"} {"dst":"default","dev":"b"}`, "",
				`{"dev":"}\"{"}`, "][")
		}
		lines = append(lines, line)
		objects = append(objects, pick("", "\n", " \n\n")+object)
	}
	return strings.Join(lines, "\n"), pick("", "\n") + "[" + strings.Join(objects, ",") + pick("]", "]", "\n]\n", "]", "]", "]x", "")
}

func TestSharedRoutesReadLikeEachHostsOwn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var cache RouteCache
	all, distinct := 0, map[*Route]bool{}
	for host := range 1000 {
		text, json := randomListing(random)
		alone := Input{Start: packet.Source{File: fmt.Sprint(host), Line: random.IntN(3)}, IPv6: random.IntN(4) == 0}
		alone.Table = []string{"", "", "7"}[random.IntN(3)]
		alone.Link = []string{"", "", "c"}[random.IntN(3)]
		for _, form := range []struct {
			text         string
			quick, plain parser
		}{{text, ParseRoutes, ParseRoutes}, {json, ParseRoutesJSON, Input.decodeRoutesJSON}} {
			alone.Text = form.text
			shared := alone
			shared.Cache = &cache
			got, problems := form.quick(shared)
			want, wantProblems := form.plain(alone)
			if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(problems, wantProblems) {
				t.Fatalf("%q:\n got %v, %v\nwant %v, %v", form.text, got.Routes, problems, want.Routes, wantProblems)
			}
			for _, r := range got.Routes {
				all++
				distinct[r.Route] = true
			}
		}
	}
	if len(distinct) > all/5 {
		t.Errorf("%d routes are held for %d", len(distinct), all)
	}
}

func TestTheRouterFindsWhatAPlainSearchDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		text, _ := randomListing(random)
		n, _ := ParseRoutes(Input{Text: text})
		router := NewRouter(n)
		for _, dst := range []string{"10.1.0.7", "10.1.0.8", "10.1.1.1", "10.1.2.1", "192.0.2.1", "fd00::1"} {
			query := Query{Flow: packet.Flow{Dst: netip.AddrPortFrom(netip.MustParseAddr(dst), 0)}, Out: []string{"", "a"}[random.IntN(2)]}
			var want *Listed
			for i, r := range n.Routes {
				fits := r.Dst.Contains(query.Dst.Addr()) && (query.Out == "" || r.Uses(query.Out))
				if fits && (want == nil || r.Dst.Bits() > want.Dst.Bits() || r.Dst == want.Dst && r.Metric < want.Metric) {
					want = &n.Routes[i]
				}
			}
			if got := router.Lookup(&query); got != want {
				t.Fatalf("%s to %s: got %v, want %v", text, dst, got, want)
			}
		}
	}
}
