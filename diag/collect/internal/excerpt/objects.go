package excerpt

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// This file cuts JSON and YAML objects down to their allowed fields, and writes them as JSON.
// A list stays a list and an object stays alone, as only a list can show that something is absent.

// unreadableObject stands for an object that could not be read. It cannot be read either, so its list does not pass for whole.
const unreadableObject = `{"apiVersion": "v1", "kind": "Service", "metadata": "an object that could not be read is left out here"}`

type object = map[string]any

// document is one object, or a list of them.
type document struct {
	// fields are all but a list's items.
	fields object
	isList bool
	// items are those that are already cut down, and pending those whose kind only the list can tell.
	items   []string
	pending []object
}

func (d *document) addItem(item object) {
	if item["kind"] == nil && d.fields["kind"] == nil {
		d.pending = append(d.pending, item)
		return
	}
	if item["kind"] == nil {
		listKind, _ := d.fields["kind"].(string)
		item["kind"] = strings.TrimSuffix(listKind, "List")
		item["apiVersion"] = d.fields["apiVersion"]
	}
	if kept := trimObject(item); kept != "" {
		d.items = append(d.items, kept)
	}
}

func (d *document) writeTo(out *strings.Builder) {
	kind, _ := d.fields["kind"].(string)
	if !d.isList && !strings.HasSuffix(kind, "List") {
		d.addItem(d.fields)
		for _, item := range d.items {
			out.WriteString(item + "\n")
		}
		return
	}
	for _, item := range d.pending {
		d.addItem(item)
	}
	out.WriteString(`{"apiVersion": "v1", "kind": "List", `)
	if metadata, _ := d.fields["metadata"].(object); metadata["continue"] != nil && metadata["continue"] != "" {
		out.WriteString(`"metadata": {"continue": "yes"}, `)
	}
	out.WriteString(`"items": [` + "\n")
	if len(d.items) > 0 {
		out.WriteString(strings.Join(d.items, ",\n") + "\n")
	}
	out.WriteString("]}\n")
}

// builtInGroup keeps out the namesakes of Kubernetes' kinds, such as Knative's Service, whose spec has an environment.
var builtInGroup = regexp.MustCompile(`^(?:(?:apps|extensions|[\w.]+\.k8s\.io)/)?[^/]*$`)

// trimObject returns "" for an object of which nothing is kept.
func trimObject(whole object) string {
	apiVersion, _ := whole["apiVersion"].(string)
	kept, _ := kube.Trim(whole).(object)
	if kept == nil || !builtInGroup.MatchString(apiVersion) {
		return ""
	}
	// A UID or a version is what tells a stored object from a manifest.
	metadata, _ := whole["metadata"].(object)
	if keptMetadata, ok := kept["metadata"].(object); ok && metadata["uid"] == nil && metadata["resourceVersion"] != nil {
		keptMetadata["resourceVersion"] = metadata["resourceVersion"]
	}
	// The readers know an object by its first key.
	var line strings.Builder
	separator := "{"
	for _, key := range slices.SortedFunc(maps.Keys(kept), typeFirst) {
		field, _ := json.Marshal(object{key: kept[key]}) // it came from JSON
		line.WriteString(separator + string(field[1:len(field)-1]))
		separator = ","
	}
	return line.String() + "}"
}

func typeFirst(a, b string) int {
	rank := func(key string) int { return -slices.Index([]string{"kind", "apiVersion"}, key) }
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// withoutLogs leaves the JSON of what kubectl cluster-info dump prints.
func withoutLogs(text string) string {
	if !strings.Contains(text, objects.LogsStart) {
		return text
	}
	var out strings.Builder
	inLog := false
	for line := range strings.Lines(text) {
		inLog = inLog || strings.HasPrefix(line, objects.LogsStart)
		if !inLog && !strings.HasPrefix(line, "Cluster info dumped to ") {
			out.WriteString(line)
		}
		inLog = inLog && !strings.Contains(line, "==== END logs for ")
	}
	return out.String()
}

func trimJSON(text string) string {
	var out strings.Builder
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for {
		opening, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return out.String()
		}
		d := &document{fields: object{}}
		if err == nil {
			err = d.readJSON(decoder, opening)
		}
		if err != nil {
			d.isList = true
			d.items = append(d.items, unreadableObject)
		}
		d.writeTo(&out)
		if err != nil {
			return out.String()
		}
	}
}

// readJSON reads a document after its opening bracket. Of a list, it holds one whole item at a time.
func (d *document) readJSON(decoder *json.Decoder, opening json.Token) error {
	if opening != json.Delim('{') {
		return d.readItems(decoder, opening)
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err == nil {
			err = d.readField(decoder, key.(string)) // the decoder admits no other key
		}
		if err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

func (d *document) readField(decoder *json.Decoder, key string) error {
	if key == "items" {
		opening, err := decoder.Token()
		if err != nil {
			return err
		}
		return d.readItems(decoder, opening)
	}
	var value any
	err := decoder.Decode(&value)
	d.fields[key] = value
	return err
}

func (d *document) readItems(decoder *json.Decoder, opening json.Token) error {
	d.isList = true
	if opening == nil {
		return nil
	}
	if opening != json.Delim('[') {
		return errors.New("this is neither an object nor a list")
	}
	for decoder.More() {
		var item object
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if item != nil {
			d.addItem(item)
		}
	}
	_, err := decoder.Token()
	return err
}

var documentBreak = regexp.MustCompile(`(?m)^---.*$`)

func trimYAML(text string) string {
	var out strings.Builder
	for _, source := range documentBreak.Split(text, -1) {
		if d, ok := readYAML(source); ok {
			d.writeTo(&out)
		} else {
			out.WriteString(trimDamagedYAML(source))
		}
	}
	return out.String()
}

// readYAML reports false for a document that is not valid as it stands.
func readYAML(source string) (*document, bool) {
	rest, items := cutItems(source)
	d := &document{isList: len(items) > 0}
	if yaml.UnmarshalStrict([]byte(rest), &d.fields) != nil {
		return nil, false
	}
	inline, hasItems := d.fields["items"].([]any)
	d.isList = d.isList || hasItems
	_, hasMetadata := d.fields["metadata"].(object)
	if !d.isList && !hasMetadata {
		return nil, false // it may have lost its indentation
	}
	for _, item := range inline {
		if item, ok := item.(object); ok {
			d.addItem(item)
		}
	}
	for _, item := range items {
		var one []object
		if yaml.Unmarshal([]byte(item), &one) != nil || len(one) != 1 || one[0] == nil {
			d.items = append(d.items, unreadableObject)
		} else {
			d.addItem(one[0])
		}
	}
	// kubectl prints a list's kind after its items. Without it, the list was cut off.
	if d.isList && d.fields["kind"] == nil {
		d.items = append(d.items, unreadableObject)
	}
	return d, true
}

// cutItems takes the items out of a list as kubectl prints it, as parsing it in one go takes many times its size.
func cutItems(source string) (rest string, items []string) {
	before, list, found := strings.Cut("\n"+source, "\nitems:\n")
	if !found || !strings.HasPrefix(list, "- ") {
		return source, nil
	}
	start, end := 0, 0
	for line := range strings.Lines(list) {
		if !strings.ContainsAny(line[:1], "- #\n") {
			break
		}
		if line[0] == '-' && end > 0 {
			items = append(items, list[start:end])
			start = end
		}
		end += len(line)
	}
	return before + "\n" + list[end:], append(items, list[start:end])
}

// trimDamagedYAML goes through the reader of pasted manifests, which can put back lost indentation.
func trimDamagedYAML(source string) string {
	batch := objects.ReadManifests(source, objects.Origin{})
	var lines []string
	for typed := range objects.Merge([]*objects.Batch{batch}).Sources {
		var whole object
		if data, err := json.Marshal(typed); err != nil || json.Unmarshal(data, &whole) != nil {
			continue
		}
		if metadata, ok := whole["metadata"].(object); ok && !strings.Contains(source, "namespace:") {
			delete(metadata, "namespace") // the reader's guess, which other input may yet correct
		}
		if kept := trimObject(whole); kept != "" {
			lines = append(lines, kept+"\n")
		}
	}
	slices.Sort(lines)
	if len(batch.Problems) > 0 {
		lines = append(lines, unreadableObject+"\n")
	}
	return strings.Join(lines, "")
}
