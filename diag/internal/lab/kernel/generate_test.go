package kernel

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// notGenerated has the reason for each supported word that no random rule has.
var notGenerated = map[string]string{
	"-j LED": "the kernel under test lacks it", "-j ULOG": "Linux dropped it in 3.17",
	"-j AUDIT": "it writes to the machine's audit log", "-j IDLETIMER": "its timers are the machine's, not the namespace's",
	"-j RATEEST": "it feeds only the rateest match, which is not modelled", "-j SECMARK": "it needs an SELinux or Smack policy",
	"-j TEE": "its copy would be a second connection",

	"--helper": "no helper fits the servers", "--expevents": "it needs a helper", "--timeout": "it needs an nfct timeout policy",
	"--rttl":   "it compares TTLs, which are not simulated",
	"--fragid": noHeader, "--fraglen": noHeader, "--fragres": noHeader, "--fragfirst": noHeader, "--fraglast": noHeader,
	"--rt-segsleft": noHeader, "--rt-len": noHeader, "--rt-0-res": noHeader, "--rt-0-addrs": noHeader, "--rt-0-not-strict": noHeader,

	"queue": "the kernel under test lacks nft's queue",
	"limit": unmodelled, "quota": unmodelled, "meter": unmodelled, "flow": unmodelled, "tproxy": unmodelled,
	"synproxy": unmodelled, "dup": unmodelled, "fwd": unmodelled, "delete": unmodelled,
	"last": "nft 1.0.6 lacks it", "xt": "nft cannot load it; it shows in the listings of iptables-nft's tables",
}

const (
	noHeader   = "no probe has that header, so one option stands for all"
	unmodelled = "it is read, but its effect is unknown"
)

// The parsers' tables are internal to package rules, so their source is read.
func TestEverySupportedWordIsGenerated(t *testing.T) {
	var iptables, nft strings.Builder
	for n := range 4000 {
		g := newGenerator(Setup{IPv6: n&1 != 0, Bridged: true}, 1, "rules", n)
		r := g.rules(g)
		iptables.WriteString(r.Legacy.String() + r.Compat.String())
		nft.WriteString(r.Native.String())
	}
	var options []string
	for _, file := range []string{"iptables/matches.go", "iptables/targets.go"} {
		options = append(options, optionsIn(t, file)...)
	}
	for _, kind := range []struct {
		prefix, rules string
		supported     []string
	}{
		{"-m ", iptables.String(), keysOf(t, "iptables/matches.go", "matches")},
		{"-j ", iptables.String(), keysOf(t, "iptables/targets.go", "targets")},
		{"", iptables.String(), options},
		{"", nft.String(), keysOf(t, "nft/selector.go", "selectors")},
		{"", nft.String(), keysOf(t, "nft/statement.go", "verdictKinds")},
		{"", nft.String(), casesOf(t, "nft/statement.go", "statement")},
	} {
		if len(kind.supported) == 0 {
			t.Error("one of the parsers' tables has moved")
		}
		rules := strings.ReplaceAll(kind.rules, "\n", " ")
		for _, word := range kind.supported {
			word = kind.prefix + word
			switch generated := strings.Contains(rules, " "+word+" "); {
			case !generated && notGenerated[word] == "":
				t.Errorf("%q is supported but never generated", word)
			case generated && notGenerated[word] != "":
				t.Errorf("%q is generated, so it needs no excuse", word)
			}
		}
	}
}

func inspect(t *testing.T, file string, visit func(ast.Node) bool) {
	t.Helper()
	parsed, err := parser.ParseFile(token.NewFileSet(), "../../../../rules/internal/"+file, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	ast.Inspect(parsed, visit)
}

// text returns "" unless the node is a string.
func text(n ast.Node) (s string) {
	if literal, ok := n.(*ast.BasicLit); ok {
		s, _ = strconv.Unquote(literal.Value)
	}
	return s
}

// keysOf lists a map's keys, but not those whose value is "unmodelled".
func keysOf(t *testing.T, file, variable string) (keys []string) {
	inspect(t, file, func(n ast.Node) bool {
		if spec, ok := n.(*ast.ValueSpec); ok && spec.Names[0].Name == variable {
			for _, element := range spec.Values[0].(*ast.CompositeLit).Elts {
				pair := element.(*ast.KeyValueExpr)
				if value, named := pair.Value.(*ast.Ident); !named || value.Name != "unmodelled" {
					keys = append(keys, text(pair.Key))
				}
			}
		}
		return true
	})
	return keys
}

// optionsIn lists the options that a file names, each by its first spelling.
func optionsIn(t *testing.T, file string) []string {
	options := map[string]bool{}
	inspect(t, file, func(n ast.Node) bool {
		for word := range strings.FieldsSeq(text(n)) {
			if name, _, _ := strings.Cut(strings.TrimRight(word, "=,"), "|"); strings.HasPrefix(name, "--") {
				options[name] = true
			}
		}
		return true
	})
	return slices.Sorted(maps.Keys(options))
}

// casesOf lists the words that a function's switches know.
func casesOf(t *testing.T, file, function string) (words []string) {
	inspect(t, file, func(n ast.Node) bool {
		if clause, ok := n.(*ast.CaseClause); ok {
			for _, word := range clause.List {
				words = append(words, text(word))
			}
		}
		declared, ok := n.(*ast.FuncDecl)
		return !ok || declared.Name.Name == function
	})
	return slices.DeleteFunc(words, func(word string) bool { return len(word) < 2 })
}

func TestGenerateIsSeeded(t *testing.T) {
	c, next := Generate(1, 2), Generate(1, 3)
	if !reflect.DeepEqual(c, Generate(1, 2)) || reflect.DeepEqual(c.Nodes, Generate(2, 2).Nodes) {
		t.Error("a case must depend on its seed and number, and on nothing else")
	}
	if !reflect.DeepEqual(c.Nodes[0], next.Nodes[0]) || reflect.DeepEqual(c.Nodes[1], next.Nodes[1]) {
		t.Error("the next case must change one node's rules")
	}
}
