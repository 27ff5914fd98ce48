package rules

import (
	"fmt"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

func TestHostsShareALargeIPSetAndKeepTheirOwnFile(t *testing.T) {
	text := "create blocked hash:net family inet\n"
	for i := range 2000 {
		text += fmt.Sprintf("add blocked 45.%d.%d.0/24\n", i/256, i%256)
	}
	var reader Reader
	read := func(file, text string) *Dump {
		dump, err := reader.Read(Listing{Source: packet.Source{File: file, Line: 1}, Text: text})
		if err != nil {
			t.Fatal(err)
		}
		return dump
	}
	a, b, other := read("a", text), read("b", text), read("c", text+"add blocked 46.0.0.0/8\n")
	if a.ipsets[0].Set != b.ipsets[0].Set || b.ipsets[0].Source.File != "b" {
		t.Errorf("the second host has a set of its own, or is from %s", b.ipsets[0].Source)
	}
	if got := len(other.ipsets[0].Set.Elements); got != 2001 {
		t.Errorf("a listing that differs has %d members, want 2001", got)
	}
}
