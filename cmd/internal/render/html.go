package render

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var (
	//go:embed html/page.html
	pageHTML string
	//go:embed html/since.html
	sinceHTML string
	//go:embed html/page.css
	pageCSS string
	//go:embed html/page.js
	pageJS string
)

// checkHTML writes the whole report as markup. The script only shows and hides
// parts of it, so no text from a dump is ever handled as code.
func checkHTML(w io.Writer, c *report.Check, o Options) error {
	page, err := template.New("page").Funcs(htmlFuncs).Parse(sinceHTML + pageHTML)
	if err != nil {
		return err
	}
	// A browser hashes a script with its line ends as LF, whatever the checkout had.
	css := strings.ReplaceAll(pageCSS, "\r", "")
	js := strings.ReplaceAll(pageJS, "\r", "")
	const policy = "default-src 'none'; style-src %s; script-src %s; base-uri 'none'; form-action 'none'"

	var undecided []string
	for _, r := range filtered(c.Reachability, isUnknown) {
		undecided = append(undecided, mapped(r.Ports, portName)...)
	}
	buffered := bufio.NewWriter(w)
	err = page.Execute(buffered, map[string]any{
		"Check":      c,
		"Answer":     checkAnswer(c, o),
		"Closing":    checkClosing(c, o),
		"Matrix":     newMatrix(slices.DeleteFunc(slices.Clone(c.Reachability), isUnknown)),
		"InDoubt":    len(c.Unseen) > 0 || realConnections(c).anyFails(),
		"Undecided":  undecided,
		"RealTables": realTables(c),
		"NotChecked": notChecked(c.Probes),
		"CSS":        template.CSS(css),
		"JS":         template.JS(js),
		"Policy":     fmt.Sprintf(policy, hashSource(css), hashSource(js)),
	})
	if err != nil {
		return err
	}
	return buffered.Flush()
}

var htmlFuncs = template.FuncMap{
	"apartNames":   apartNames,
	"clientName":   clientName,
	"detailPoints": detailPoints,
	"findingLabel": findingLabel,
	"fixPurpose":   fixPurpose,
	"heading":      script.heading,
	"inputLine":    inputLine,
	"inputSummary": inputSummary,
	"join":         strings.Join,
	"labelled":     func(label string, commands []string) point { return point{Label: label, Commands: commands} },
	"list":         list,
	"nextPurpose":  nextPurpose,
	"place":        place,
	"scripts":      scripts,
	"simulation":   simulation,
	"spans":        spans,
	"stops":        stops,
	"trim":         strings.TrimSpace,
	"words":        words,
}

// piece is a stretch of text, and then a name. A line may break before the name or,
// if the name is wider than the page, between its parts.
type piece struct {
	Text string
	Name []string
}

// breakable matches a word inside which a browser would break the line, as it does after a hyphen.
var breakable = regexp.MustCompile(`\S*[-/]\S*`)

// words sets the names, paths and flags in a text apart, so that none is broken in the middle.
func words(text string) []piece {
	var pieces []piece
	end := 0
	for _, match := range breakable.FindAllStringIndex(text, -1) {
		name := text[match[0]:match[1]]
		pieces = append(pieces, piece{Text: text[end:match[0]], Name: strings.SplitAfter(name, "/")})
		end = match[1]
	}
	return append(pieces, piece{Text: text[end:]})
}

func hashSource(content string) string {
	sum := sha256.Sum256([]byte(content))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// stop is one box in the drawing of a path.
type stop struct {
	Text string
	// End is what stops the connection here, or leaves it open.
	End phrase
}

// stops takes apart "client → cp-0:31118 → worker-1 ✗ filter FORWARD".
func stops(path string) []stop {
	return mapped(strings.Split(path, " → "), func(text string) stop {
		if before, after, found := strings.Cut(text, "✗"); found {
			return stop{strings.TrimSpace(before), phrase{bad, strings.TrimSpace(after)}}
		}
		if before, after, found := strings.Cut(text, " ? "); found {
			return stop{before, phrase{unsure, after}}
		}
		return stop{Text: text}
	})
}
