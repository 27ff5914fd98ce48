package iptables

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const before = `*filter
:INPUT ACCEPT
:FORWARD DROP
:A -
-A INPUT -s 10.0.0.1/32 -p tcp -m multiport --dports 1,2 -m comment --comment "a b" -j A
-A INPUT -j LOG
COMMIT`

func argsOf(command string) []string {
	args, _ := appendWords(nil, command)
	return args
}

func TestApply(t *testing.T) {
	table := parse(before).Tables[0]
	for command, want := range map[string]string{
		"-w 5 -t filter -A FORWARD -j A": "A= FORWARD=Dr INPUT=Arr", "-D INPUT 2": "A= FORWARD=D INPUT=Ar",
		`-D INPUT -m comment --comment "a b" -p 6 -m multiport --dports 1,2 --source 10.0.0.1 -j A`: "A= FORWARD=D INPUT=Ar",
		"-R INPUT 1 -j DROP": "A= FORWARD=D INPUT=Arr", "--policy FORWARD ACCEPT": "A= FORWARD=A INPUT=Arr",
		"-F": "A= FORWARD=D INPUT=A", "-F INPUT": "A= FORWARD=D INPUT=A", "-N B": "A= B= FORWARD=D INPUT=Arr",
	} {
		got, err := Apply(table, argsOf(command))
		if err != nil || shape(got) != "filter "+want {
			t.Fatalf("%s: got %v, %v; want %s", command, got, err, want)
		}
	}
	if got := shape(table); got != "filter A= FORWARD=D INPUT=Arr" {
		t.Errorf("the original became %s", got)
	}
}

func TestAddedRuleIsSpelledAsSaved(t *testing.T) {
	got, err := Apply(parse(before).Tables[0], argsOf(`-I INPUT 2 -p tcp --destination-port=80 ! -s 10.0.0.9 -m comment --comment "-t x" -j ACCEPT`))
	if err != nil {
		t.Fatal(err)
	}
	const want = `-A INPUT ! -s 10.0.0.9/32 -p tcp -m tcp --dport 80 -m comment --comment "-t x" -j ACCEPT`
	if r := got.Chains.Get("INPUT").Rules[1]; r.Text != want || r.Line != 0 {
		t.Errorf("got %q at line %d", r.Text, r.Line)
	}
}

func TestApplyRefuses(t *testing.T) {
	for command, want := range map[string]string{
		"-L": "not supported", "-j DROP": "none of", "-A B -j DROP": "no chain", "-A INPUT -j B": "neither", "-A A -j A": "loop",
		"-I INPUT 4 -j DROP": "no place 4", "-D INPUT -j DROP": "no rule", "-D INPUT -j NFLOG": "no rule", "-R INPUT -j DROP": "number",
		"-D INPUT -s 10.0.0.1 -p tcp -m multiport --dports 1,2 -j A": "no rule", "-P A DROP": "no built-in", "-P INPUT REJECT": "ACCEPT or DROP",
		"-N A": "already", "-A INPUT -m limit --limit 1/s -j DROP": "cannot be simulated", "-A INPUT -s example.org": "cannot be simulated",
		"-A INPUT -s ::1": "family", "-A INPUT -j MASQUERADE": "only in table nat", "-A INPUT -o eth0": "does not work in INPUT",
		"-A INPUT -m tcp --dport 1": "needs -p", "-t nat -F": "for table",
	} {
		if _, err := Apply(parse(before).Tables[0], argsOf(command)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", command, err, want)
		}
	}
	if _, err := Apply(parse("-A INPUT -j DROP").Tables[0], argsOf("-D INPUT 1")); !strings.Contains(fmt.Sprint(err), "does not show") {
		t.Errorf("a number in a fragment: got %v", err)
	}
}

func TestEmptyTable(t *testing.T) {
	got, err := EmptyTable(packet.IPTables, packet.IPv4, TableOf(argsOf("-A OUTPUT --table=raw")))
	if err != nil || shape(got) != "raw OUTPUT=A PREROUTING=A" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := EmptyTable(packet.IPTables, packet.IPv4, "other"); err == nil {
		t.Error("made an unknown table")
	}
}

func FuzzApply(f *testing.F) {
	f.Add("-I INPUT 1 -p tcp -m multiport --dports 1,2 -j A")
	f.Add("-D INPUT 1")
	table := parse(before).Tables[0]
	f.Fuzz(func(t *testing.T, command string) {
		if got, err := Apply(table, argsOf(command)); (got == nil) == (err == nil) || shape(table) != "filter A= FORWARD=D INPUT=Arr" {
			t.Errorf("got %v, %v", got, err)
		}
	})
}
