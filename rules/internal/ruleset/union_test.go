package ruleset

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

func randomRanges(random *rand.Rand, count int) (ranges []Range) {
	for range count {
		from := random.IntN(2000)
		ranges = append(ranges, Range{From: Number(from), To: Number(from + random.IntN(12))})
	}
	return ranges
}

func TestAUnionHasWhatItsRangesHave(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 50 {
		ranges := randomRanges(random, random.IntN(200))
		u := newUnion(slices.Clone(ranges))
		for v := range 2020 {
			want := slices.ContainsFunc(ranges, func(r Range) bool { return r.Contains(Number(v)) })
			if u.contains(Number(v)) != want {
				t.Fatalf("%d in %v: want %v", v, ranges, want)
			}
		}
	}
}

// A large set finds the same element as a plain search, and its members have other classes than the rest.
func TestALargeSetAnswersLikeAPlainSearch(t *testing.T) {
	set := &Set{}
	ranges := randomRanges(rand.New(rand.NewPCG(7, 8)), 2*largeSet)
	for _, r := range ranges {
		set.Elements = append(set.Elements, Element{Key: []Range{r}})
	}
	var d Distinctions
	d.addSet(set, []*Partition{&d.Addr}, true)
	d.Addr.Finish()
	for v := range 2020 {
		want := slices.ContainsFunc(ranges, func(r Range) bool { return r.Contains(Number(v)) })
		if found := set.find(&[MaxKeyParts]Value{Number(v)}) != nil; found != want {
			t.Fatalf("%d is found: %v, want %v", v, found, want)
		}
		if apart := d.Addr.Class(Number(v)) != d.Addr.Class(Number(9999)); apart != want {
			t.Fatalf("%d is told from a value outside the set: %v, want %v", v, apart, want)
		}
	}
}

func TestTheIndexKeepsEveryRuleThatASourceMatches(t *testing.T) {
	ranges := randomRanges(rand.New(rand.NewPCG(9, 10)), 2*indexFrom)
	chain := &Chain{}
	for _, r := range ranges {
		chain.Rules = append(chain.Rules, Listed{Rule: &Rule{Statements: []Statement{&Compare{Expr: SrcAddr, Range: r}}}})
	}
	for v := range 2020 {
		src := netip.AddrFrom4([4]byte{0, 0, byte(v >> 8), byte(v)})
		run := Run{Packet: packet.Packet{Flow: packet.Flow{Src: netip.AddrPortFrom(src, 1)}}}
		offered := map[int]bool{}
		for list := run.candidates(chain); ; {
			i, more := list.next()
			if !more {
				break
			}
			offered[i] = true
		}
		matchesAny := false
		for i, r := range ranges {
			if r.Contains(Address(src)) {
				matchesAny = true
				if !offered[i] {
					t.Fatalf("rule %d matches %s, and is skipped", i, src)
				}
			}
		}
		if !matchesAny && len(offered) > 0 {
			t.Fatalf("no rule matches %s, and %d are tried", src, len(offered))
		}
	}
}
