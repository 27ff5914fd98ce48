package ruleset

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

type namedLinks struct{ Host }

func (namedLinks) LinkName(link string) string { return link }
func (namedLinks) GuessesLinkNames() bool      { return false }

func TestTheIndexKeepsEveryRuleThatMatchesInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	addr := func() netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(random.IntN(6))}) }
	link := func() string { return []string{"", "eth0", "pod1", "pod12"}[random.IntN(4)] }
	condition := func() Statement {
		c := &Compare{Expr: DstAddr, Range: Exactly(Address(addr())), Not: random.IntN(5) == 0}
		if random.IntN(2) == 0 {
			first := random.IntN(6)
			c.Expr, c.Range = []Field{DstPort, SrcPort}[random.IntN(2)], Range{Number(first), Number(first + random.IntN(4)/3)}
		}
		if random.IntN(3) == 0 {
			c.Expr, c.Range = []Field{InLink, OutLink}[random.IntN(2)], []Range{Exactly(Name(link())), NamePrefix("pod")}[random.IntN(6)/5]
		}
		return c
	}
	skipped := 0
	for range 300 {
		c := &Chain{}
		for range 2 * indexFrom {
			statements := []Statement{condition(), condition(), NoTrack{}}
			random.Shuffle(3, func(i, j int) { statements[i], statements[j] = statements[j], statements[i] })
			c.Rules = append(c.Rules, Listed{Rule: &Rule{Statements: statements}})
		}
		r := &Run{Host: namedLinks{}, In: link(), Out: link(), Packet: packet.Packet{Flow: packet.Flow{Protocol: packet.TCP,
			Src: netip.AddrPortFrom(addr(), 1), Dst: netip.AddrPortFrom(addr(), uint16(random.IntN(6)))}}}
		var offered []int
		candidates := r.candidates(c)
		for i, more := candidates.next(); more; i, more = candidates.next() {
			offered = append(offered, i)
		}
		if skipped += len(c.Rules) - len(offered); !slices.IsSorted(offered) {
			t.Fatalf("out of order: %v", offered)
		}
		for i, rule := range c.Rules {
			conditions := rule.Statements[:slices.Index(rule.Statements, Statement(NoTrack{}))]
			if !slices.Contains(offered, i) && !slices.ContainsFunc(conditions, func(s Statement) bool { return s.(match).holds(r) == no }) {
				t.Fatalf("rule %d acts on %s, but the index skips it", i, r.Packet.Flow)
			}
		}
	}
	if skipped == 0 {
		t.Error("the index skipped nothing")
	}
}

func TestValuesShareAClassOnlyIfNoConditionPartsThem(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 100 {
		var p Partition
		var conditions [][]Range
		for range 6 {
			a, b := random.IntN(20), 20+random.IntN(20)
			ranges := []Range{{Number(a), Number(a + random.IntN(20-a))}, {Number(b), []Value{Number(b), Everything().To}[random.IntN(2)]}}
			conditions = append(conditions, ranges)
			p.Add(ranges...)
		}
		p.Finish()
		for pair := range 45 * 45 {
			x, y := Number(pair/45), Number(pair%45)
			parted := slices.ContainsFunc(conditions, func(r []Range) bool {
				return (r[0].Contains(x) || r[1].Contains(x)) != (r[0].Contains(y) || r[1].Contains(y))
			})
			if parted != (p.Class(x) != p.Class(y)) {
				t.Fatalf("%v and %v: parted %t, classes %x and %x", x, y, parted, p.Class(x), p.Class(y))
			}
		}
	}
}
