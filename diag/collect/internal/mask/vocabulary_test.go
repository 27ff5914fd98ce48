package mask

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

var update = flag.Bool("update", false, "rewrite readers.txt")

// readers are the folders whose code reads or writes what a bundle holds.
var readers = []string{
	"rules", "diag/internal/attempt", "diag/internal/bundle", "diag/internal/cilium", "diag/internal/objects", "diag/internal/paste",
	"diag/internal/snapshot", "diag/collect/internal/excerpt", "diag/collect/internal/host", "diag/collect/internal/kube",
	"diag/collect/internal/netlink",
}

// keptWhole are the API types of which a bundle keeps every field.
var keptWhole = []any{
	corev1.Service{}, corev1.ContainerPort{}, corev1.Probe{}, discoveryv1.EndpointSlice{},
	networkingv1.Ingress{}, networkingv1.IngressClass{}, networkingv1.NetworkPolicy{}, admissionv1.ServiceReference{},
}

// A reader could not read a masked bundle if a word that it looks for were replaced.
func TestVocabulary(t *testing.T) {
	words := wordSet{}
	for _, folder := range readers {
		err := filepath.WalkDir(filepath.Join("../../../..", folder), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			return words.addLiterals(path)
		})
		if err != nil && !os.IsNotExist(err) {
			t.Fatal(err)
		}
	}
	for _, value := range keptWhole {
		words.addFieldNames(reflect.TypeOf(value))
	}
	sorted := slices.Sorted(maps.Keys(words))
	if *update {
		const header = "# Written by: go test ./diag/collect/internal/mask -run TestVocabulary -update\n"
		if err := os.WriteFile("readers.txt", []byte(header+strings.Join(sorted, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		return
	}
	if missing := slices.DeleteFunc(sorted, isHarmless); len(missing) > 0 {
		t.Errorf("masking would replace %q; run this test with -update", missing)
	}
}

type wordSet map[string]bool

func (words wordSet) add(text string) {
	for _, word := range anyWord.FindAllString(text, -1) {
		isASCII := !strings.ContainsFunc(word, func(r rune) bool { return r >= 0x80 })
		if len(word) > 1 && isASCII && !consistsOf(word, decimalDigits) {
			words[toLower(word)] = true
		}
	}
}

// messages are the functions whose arguments are sentences for the user.
var messages = regexp.MustCompile(`^(?:Errorf|New|problem|fail|skip|reject|warn)$`)

func (words wordSet) addLiterals(path string) error {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	if err != nil {
		return err
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.ImportSpec:
			return false
		case *ast.CallExpr:
			function, isSelector := node.Fun.(*ast.SelectorExpr)
			return !isSelector || !messages.MatchString(function.Sel.Name)
		case *ast.BasicLit:
			if text, err := strconv.Unquote(node.Value); err == nil {
				words.addLiteral(text)
			}
		}
		return true
	})
	return nil
}

var formatVerb = regexp.MustCompile(`%[\d.#+\[\]]*[a-zA-Z]`)

// addLiteral takes a text for a pattern if it can be one, so that "ip6?tables" gives two words.
func (words wordSet) addLiteral(text string) {
	text = formatVerb.ReplaceAllString(text, " ")
	pattern, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		pattern, err = syntax.Parse("(?:"+text, syntax.Perl) // the last part of a pattern that is put together
	}
	if err != nil {
		words.add(regexp.MustCompile(`\\[a-zA-Z]`).ReplaceAllString(text, " "))
		return
	}
	if !strings.ContainsAny(text, `\?^`) {
		words.add(text)
	}
	for _, spelling := range spellings(pattern) {
		words.add(spelling)
	}
}

// spellings returns texts that have every word that a pattern spells out. All else in the pattern becomes a space.
func spellings(pattern *syntax.Regexp) []string {
	switch pattern.Op {
	case syntax.OpLiteral:
		return []string{string(pattern.Rune)}
	case syntax.OpEmptyMatch:
		return []string{""}
	case syntax.OpCharClass:
		return fewCharacters(pattern.Rune)
	case syntax.OpCapture:
		return spellings(pattern.Sub[0])
	case syntax.OpQuest:
		return append(spellings(pattern.Sub[0]), "")
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		return []string{" " + strings.Join(spellings(pattern.Sub[0]), " ") + " "}
	case syntax.OpAlternate:
		var all []string
		for _, sub := range pattern.Sub {
			all = append(all, spellings(sub)...)
		}
		return all
	case syntax.OpConcat:
		return joinedSpellings(pattern.Sub)
	}
	return []string{" "}
}

func fewCharacters(ranges []rune) (characters []string) {
	for bounds := range slices.Chunk(ranges, 2) {
		for r := bounds[0]; r <= bounds[1]; r++ {
			if len(characters) == 4 {
				return []string{" "}
			}
			characters = append(characters, string(r))
		}
	}
	return characters
}

// joinedSpellings carries on only the unfinished last word of each spelling, or their number would explode.
func joinedSpellings(parts []*syntax.Regexp) []string {
	var finished []string
	open := []string{""}
	for _, part := range parts {
		var next []string
		for _, ending := range spellings(part) {
			for _, start := range open {
				text := start + ending
				cut := strings.LastIndexFunc(text, func(r rune) bool { return r < 0x80 && !isWordByte(byte(r)) })
				if cut >= 0 {
					finished = append(finished, text[:cut+1])
					text = " " + text[cut+1:]
				}
				next = append(next, text)
			}
		}
		open = slices.Compact(slices.Sorted(slices.Values(next)))
	}
	return append(slices.Compact(slices.Sorted(slices.Values(finished))), open...)
}

func (words wordSet) addFieldNames(t reflect.Type) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return
	}
	for field := range t.Fields() {
		if tag, hasTag := field.Tag.Lookup("json"); hasTag {
			name, _, _ := strings.Cut(tag, ",")
			words.add(name)
			words.addFieldNames(field.Type)
		}
	}
}
