package objects

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
)

// ReadManifests is ReadYAML for pasted text, whose documents may have lost
// their indentation or have it in tabs.
func ReadManifests(text string, origin Origin) *Batch {
	var lines []yamlLine
	for line := range strings.Lines(text) {
		lines = append(lines, parseYAMLLine(line))
	}
	var out strings.Builder
	for len(lines) > 0 {
		doc := lines[:documentLength(lines)]
		lines = lines[len(doc):]
		if schema := schemaOf(doc); schema != nil && isFlat(doc) {
			reindent(doc, schema)
		}
		for _, l := range doc {
			out.WriteString(strings.Repeat(" ", l.indent) + l.text + "\n")
		}
	}
	return ReadYAML(strings.NewReader(out.String()), origin)
}

type yamlLine struct {
	indent int
	// text is the line without its indentation; key and value are its parts.
	text, key, value string
	dashed           bool
}

var keyValue = regexp.MustCompile(`^["']?([\w./-]+)["']?:(?:\s+([^#].*?)?(?:\s*#.*)?)?$`)

const tabWidth = 8

func parseYAMLLine(line string) yamlLine {
	l := yamlLine{text: strings.TrimSpace(line)}
	for _, c := range line[:len(line)-len(strings.TrimLeft(line, " \t"))] {
		if c == '\t' {
			l.indent += tabWidth - l.indent%tabWidth
		} else {
			l.indent++
		}
	}
	l.value, l.dashed = strings.CutPrefix(l.text, "- ")
	if m := keyValue.FindStringSubmatch(strings.TrimSpace(l.value)); m != nil {
		l.key, l.value = m[1], m[2]
	}
	return l
}

// documentLength counts the lines up to a separator, or to another object's start.
func documentLength(lines []yamlLine) int {
	typed := false
	for i, l := range lines {
		if strings.HasPrefix(l.text, "---") {
			return i + 1
		}
		if i > 0 && l.indent <= lines[0].indent && statesType(lines[i-1], l) {
			if typed {
				return i - 1
			}
			typed = true
		}
	}
	return len(lines)
}

// statesType reports whether two lines are an object's apiVersion and kind, in either order.
func statesType(a, b yamlLine) bool {
	if a.key == "kind" {
		a, b = b, a
	}
	return a.key == "apiVersion" && b.key == "kind" && !a.dashed && !b.dashed
}

// isFlat reports whether a document's indentation no longer shows its nesting.
func isFlat(doc []yamlLine) bool {
	deepest := 0
	for i, l := range doc {
		deepest = max(deepest, l.indent)
		if l.key == "metadata" && l.value == "" {
			next := slices.IndexFunc(doc[i+1:], func(l yamlLine) bool { return l.key != "" })
			if next >= 0 && doc[i+1+next].indent <= l.indent {
				return true
			}
		}
	}
	return deepest <= 1
}

// schemaOf returns the Go type of the document's object, or nil for a list or a document without a kind.
func schemaOf(doc []yamlLine) reflect.Type {
	i := slices.IndexFunc(doc, func(l yamlLine) bool { return l.key == "kind" })
	if i < 0 || slices.ContainsFunc(doc[:i], func(l yamlLine) bool { return l.key == "items" }) {
		return nil
	}
	switch kind := strings.Trim(doc[i].value, `"'`); kind {
	case "Deployment":
		return reflect.TypeFor[appsv1.Deployment]()
	case "StatefulSet":
		return reflect.TypeFor[appsv1.StatefulSet]()
	case "DaemonSet":
		return reflect.TypeFor[appsv1.DaemonSet]()
	default:
		if object := newObject("v1", kind); object != nil {
			return reflect.TypeOf(object).Elem()
		}
		return reflect.TypeFor[struct {
			APIVersion string `json:"apiVersion"`
			Kind       string `json:"kind"`
		}]()
	}
}

// level is a struct, map or list that is open at some line.
type level struct {
	schema reflect.Type
	indent int
	seen   map[string]bool
}

// reindent restores the indentation of a flat document. Each line goes to the innermost
// open level whose Go type has such a field, still unset. Lines that fit nowhere, such
// as those of a block of text, are blanked.
func reindent(doc []yamlLine, schema reflect.Type) {
	open := []level{{schema: schema, seen: map[string]bool{}}}
	for i := range doc {
		l := &doc[i]
		if strings.HasPrefix(l.text, "---") {
			l.indent = 0
			continue
		}
		depth := len(open) - 1
		for depth >= 0 && !fits(open[:depth+1], doc[i:]) {
			depth--
		}
		if depth < 0 {
			*l = yamlLine{}
			continue
		}
		open = open[:depth+1]
		l.indent = open[depth].indent
		if l.dashed {
			l.text = "- " + strings.TrimSpace(l.text[2:])
			if element := deref(open[depth].schema.Elem()); !isScalar(element) {
				open = append(open, level{element, l.indent + 2, map[string]bool{}})
			}
		}
		if l.key == "" {
			continue
		}
		innermost := open[len(open)-1]
		innermost.seen[l.key] = true
		child := fieldType(innermost.schema, l.key)
		if child != nil && !isScalar(child) && l.value == "" {
			open = append(open, level{child, innermost.indent + 2, map[string]bool{}})
		}
	}
}

// fits reports whether the first of the lines can belong to the last open level.
func fits(open []level, lines []yamlLine) bool {
	innermost := open[len(open)-1]
	l := lines[0]
	kind := innermost.schema.Kind()
	switch {
	case l.dashed != (kind == reflect.Slice):
		return false
	case l.dashed:
		element := deref(innermost.schema.Elem())
		isPlainValue := isScalar(element) && l.key == ""
		return isPlainValue || hasRoom(level{schema: element}, l) || strings.HasPrefix(l.value, "{")
	case kind == reflect.Map:
		return fitsMap(open, lines)
	}
	return hasRoom(innermost, l)
}

// fitsMap is fits for a map, such as labels, whose keys may be anything.
func fitsMap(open []level, lines []yamlLine) bool {
	seen := open[len(open)-1].seen
	l := lines[0]
	if l.key == "" || l.value == "" || seen[l.key] {
		return false
	}
	// A key such as "name" may be a field of an outer level instead. It is the map's
	// if the map would be empty otherwise, or if the key comes again for that field.
	couldBeField := slices.ContainsFunc(open, func(outer level) bool { return hasRoom(outer, l) })
	return !couldBeField || len(seen) == 0 || repeats(lines)
}

// capitalised tells the API's values of "type", such as NodePort, from a label of that name.
var capitalised = regexp.MustCompile(`^["']?[A-Z]`)

// hasRoom reports whether the level is a struct with an unset field that the line could be.
func hasRoom(at level, l yamlLine) bool {
	field := fieldType(at.schema, l.key)
	switch {
	case field == nil || at.seen[l.key]:
		return false
	case l.key == "type":
		return capitalised.MatchString(l.value)
	case isScalar(field):
		return l.value != ""
	}
	return l.value == "" || l.value == "null" || l.value[0] == '{' || l.value[0] == '['
}

// repeats reports whether the first line's key comes again before anything nested does.
func repeats(lines []yamlLine) bool {
	for _, l := range lines[1:min(len(lines), 32)] {
		opensLevel := l.key != "" && l.value == ""
		if l.dashed || opensLevel {
			break
		}
		if l.key == lines[0].key {
			return true
		}
	}
	return false
}

// fieldType returns the type of the field that JSON calls name, or nil.
func fieldType(t reflect.Type, name string) reflect.Type {
	if t.Kind() != reflect.Struct || name == "" {
		return nil
	}
	for f := range t.Fields() {
		tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if tag == name {
			return deref(f.Type)
		}
		if tag == "" && f.Anonymous {
			if inner := fieldType(f.Type, name); inner != nil {
				return inner
			}
		}
	}
	return nil
}

func deref(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func isScalar(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct, reflect.Map, reflect.Slice:
		return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) // such as a time or an IntOrString
	default:
		return true
	}
}
