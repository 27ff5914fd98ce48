package ruleset

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// randomTable has most of a common stock of chains, at lines and handles of its own.
func randomTable(seed uint64, stock []*Rule, sharer *Sharer) *Table {
	random := rand.New(rand.NewPCG(seed, 0))
	t := NewTable(packet.NFTables, packet.IPv4, "t", packet.Source{File: "dump"})
	size := shareFrom * []int{1, 3, 3, 3, 8}[random.IntN(5)]
	if random.IntN(2) == 0 {
		sharer.Expect(t)
	}
	line, handle := int32(1), random.Int32N(99)
	for i := range size + 20 {
		c := &Chain{Name: fmt.Sprint("c", i)}
		if random.IntN(20) == 0 {
			c.Name = fmt.Sprint("c", random.IntN(9*shareFrom))
		}
		for j := range i % 4 {
			line, handle = line+1+random.Int32N(20)/19, handle+1+random.Int32N(20)/19
			c.Rules = append(c.Rules, Listed{Rule: stock[(i+j+random.IntN(20)/19)%len(stock)], Line: line, Handle: handle})
		}
		t.Chains.Put(c)
	}
	return t
}

func requireSameChains(t *testing.T, got, want *Table) {
	t.Helper()
	count := 0
	for c := range got.Chains.All() {
		count++
		twin := want.Chains.Get(c.Name)
		if twin == nil || got.Chains.Get(c.Name) != c || len(c.Rules) != len(twin.Rules) {
			t.Fatalf("chain %s is %+v, want %+v", c.Name, c, twin)
		}
		for position := 1; position <= len(c.Rules); position++ {
			if a, b := got.Describe(c, position), want.Describe(twin, position); a != b {
				t.Fatalf("got %+v, want %+v", a, b)
			}
		}
	}
	if count != want.Chains.Len() || count != got.Chains.Len() {
		t.Fatalf("%d chains, counted as %d; want %d", count, got.Chains.Len(), want.Chains.Len())
	}
}

func TestASharedTableReadsLikeItsOwnDump(t *testing.T) {
	stock := []*Rule{{Text: "a"}, {Text: "b"}, {Text: "c"}, {Text: "d"}, {Text: "e"}}
	var sharer Sharer
	var tables []*Table
	for seed := range uint64(40) {
		tables = append(tables, randomTable(seed, stock, &sharer))
		sharer.Share(tables[seed])
	}
	all, distinct := 0, map[*Chain]bool{}
	for seed, got := range tables {
		want := randomTable(uint64(seed), stock, &Sharer{})
		edited, _ := got.Edit("c7")
		requireSameChains(t, edited, want)
		edited.Chains.Delete("c5")
		edited.Chains.Put(&Chain{Name: "new"})
		requireSameChains(t, got, want)
		for c := range got.Chains.All() {
			all, distinct[c] = all+1, true
		}
	}
	if len(distinct) > all*9/10 {
		t.Errorf("%d chains are held for %d", len(distinct), all)
	}
}
