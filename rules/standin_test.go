package rules

import (
	"maps"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

func TestOnlyAStandInsRulesAreAssumed(t *testing.T) {
	read := func(table string) *Dump {
		text := "table ip " + table + " {\nchain c {\ntype filter hook input priority 0; policy drop;\n}\n}\n"
		dump, err := new(Reader).Read(Listing{Text: text})
		if err != nil {
			t.Fatal(err)
		}
		return dump
	}
	host, _ := NewHost([]*Dump{read("real")}, true)
	assumed := map[string]bool{}
	for _, chain := range host.WithStandIn(read("generated")).Chains(func(packet.Place) bool { return true }) {
		assumed[chain.Policy.Place.Table] = chain.Policy.Place.Assumed
	}
	if want := map[string]bool{"real": false, "generated": true}; !maps.Equal(assumed, want) {
		t.Errorf("got %v, want %v", assumed, want)
	}
}
