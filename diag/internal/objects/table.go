package objects

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// rowForm is how kubectl get prints one kind. A row is recognised by its values
// and not by the positions of its columns, because pastes lose headers and runs of spaces.
type rowForm struct {
	kind string
	// columns is a part of the header.
	columns string
	// cells matches what follows the object's name.
	cells *regexp.Regexp
	read  func(tableRow) (item, error)
	// needsHeader says that rows of other kinds may match too.
	needsHeader bool
}

var rowForms = []rowForm{
	{
		kind: "Node", columns: "NAME STATUS ROLES", read: readNodeRow,
		cells: regexp.MustCompile(`^(?:Ready|NotReady|Unknown)\S* `),
	},
	{
		kind: "Service", columns: "NAME TYPE CLUSTER-IP", read: readServiceRow,
		cells: regexp.MustCompile(`^(?:ClusterIP|NodePort|LoadBalancer|ExternalName) \S+ \S+ \S+`),
	},
	{
		kind: "Pod", columns: "NAME READY STATUS", read: readPodRow,
		cells: regexp.MustCompile(`^\d+/\d+ [A-Z]\S+ \d+`),
	},
	{
		kind: "Deployment", columns: "NAME READY UP-TO-DATE", read: readDeploymentRow,
		cells: regexp.MustCompile(`^\d+/\d+ \d+ \d+ `),
	},
	{
		kind: "Endpoints", columns: "NAME ENDPOINTS", read: readEndpointsRow,
		cells: regexp.MustCompile(`^(?:<none> \S+$|\S+[.:]\S+:\d+\S*(?: |$)|\d[\d.,]+ |\d+[smhdy]\w*$)`),
	},
	{
		kind: "EndpointSlice", columns: "NAME ADDRESSTYPE", read: readSliceRow,
		cells: regexp.MustCompile(`^IPv[46] \S+ \S+`),
	},
	{
		kind: "Ingress", columns: "HOSTS ADDRESS PORTS", read: readIngressRow, needsHeader: true,
		cells: regexp.MustCompile(`^[^A-Z]* 80(?:, 443)? \d+[smhdy]`),
	},
	{
		kind: "IngressClass", columns: "NAME CONTROLLER PARAMETERS", read: readIngressClassRow, needsHeader: true,
		cells: regexp.MustCompile(`^\S+/\S+ \S+`),
	},
}

type tableRow struct {
	meta  metav1.ObjectMeta
	cells []string
	// header is empty if the table has lost it.
	header string
}

// tableReader reads one or more tables from a text.
type tableReader struct {
	*Batch
	origin  Origin
	command command
	header  string
	// firstItem and firstProblem are where the current table starts in the batch.
	firstItem, firstProblem int
}

var lastRestart = regexp.MustCompile(`\(\S+ ago\)`)

// ReadTable reads the tables that kubectl get prints, wide or not, with or
// without their headers.
func ReadTable(text string, origin Origin) *Batch {
	r := tableReader{Batch: &Batch{}, origin: origin, command: parseCommand(origin.Command)}
	for line := range strings.Lines(text) {
		r.readLine(line)
		r.origin.Source.Line++
	}
	r.endTable()
	return r.Batch
}

func (r *tableReader) readLine(line string) {
	cells := strings.Fields(lastRestart.ReplaceAllString(line, ""))
	switch {
	case len(cells) < 2:
	case cells[0] == "NAME" || cells[0] == "NAMESPACE":
		r.endTable()
		r.header = strings.Join(cells, " ")
	case strings.Contains(line, "No resources found"):
		if len(cells) > 4 { // "… in NAME namespace."
			r.command.namespace = cells[4]
		}
		r.whole = append(r.whole, r.command.scopes(nil)...)
	default:
		r.addRow(cells)
	}
}

func (r *tableReader) addRow(cells []string) {
	it, err := r.readRow(cells)
	switch {
	case err != nil:
		r.problem(r.origin.Source, "%v", err)
	case it.object == nil:
		r.Ignored++
	default:
		it.source = r.origin.Source
		r.command.setNamespace(it)
		r.items = append(r.items, it)
	}
}

// endTable notes what the current table lists in full.
func (r *tableReader) endTable() {
	rows := r.items[r.firstItem:]
	damaged := r.origin.Fragment || len(r.Problems) > r.firstProblem
	r.firstItem = len(r.items)
	r.firstProblem = len(r.Problems)
	if len(rows) == 0 || damaged {
		return
	}
	// Who leaves out the header has often left out rows too, above all of a long table.
	mayBeLong := !r.command.known || r.command.allNamespaces || clusterScoped(rows[0].kind)
	if r.header == "" && mayBeLong {
		return
	}
	if !r.command.known {
		r.whole = append(r.whole, evidentScopes(rows)...)
		return
	}
	thisKindOnly := r.command
	thisKindOnly.kinds = []string{kindOf(rows[0].kind)}
	r.whole = append(r.whole, thisKindOnly.scopes(rows)...)
}

// readRow returns no object for a row of a kind that is not read.
func (r *tableReader) readRow(cells []string) (item, error) {
	row := tableRow{header: r.header}
	if r.hasLabels() {
		row.meta.Labels = parseLabels(cells[len(cells)-1])
		cells = cells[:len(cells)-1]
	}
	var expected string
	for _, form := range rowForms {
		if !form.fitsHeader(r.header) {
			continue
		}
		expected = form.kind
		if row.split(cells, form) {
			it, err := form.read(row)
			it.kind = cmp.Or(it.kind, form.kind)
			return it, err
		}
	}
	if r.header != "" && expected != "" {
		return item{}, fmt.Errorf("this row does not fit the header of its %s table", expected)
	}
	return item{}, nil
}

func (r *tableReader) hasLabels() bool {
	if r.header == "" {
		return strings.Contains(r.origin.Command, "--show-labels")
	}
	return strings.HasSuffix(r.header, " LABELS")
}

func (f rowForm) fitsHeader(header string) bool {
	if header == "" {
		return !f.needsHeader
	}
	return strings.Contains(header, f.columns)
}

// split sets the row's namespace, name and other cells, if they fit the form.
func (r *tableRow) split(cells []string, form rowForm) bool {
	// The name is first, or second after a namespace.
	for nameColumn := range min(2, len(cells)-1) {
		hasNamespace := nameColumn == 1
		if r.header != "" && hasNamespace != strings.HasPrefix(r.header, "NAMESPACE") {
			continue
		}
		name, fits := form.nameIn(cells[nameColumn])
		rest := cells[nameColumn+1:]
		if !fits || !form.cells.MatchString(strings.Join(rest, " ")) {
			continue
		}
		if hasNamespace {
			r.meta.Namespace = cells[0]
		}
		r.meta.Name = name
		r.cells = rest
		return true
	}
	return false
}

// nameIn reads a cell such as "web" or "service/web". It reports false if that names another kind.
func (f rowForm) nameIn(cell string) (string, bool) {
	resource, name, hasResource := strings.Cut(cell, "/")
	if !hasResource {
		return cell, true
	}
	withoutGroup, _, _ := strings.Cut(resource, ".")
	return name, kindOf(resource) == f.kind || strings.HasPrefix(strings.ToLower(f.kind), withoutGroup)
}
