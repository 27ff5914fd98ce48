package render

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var (
	//go:embed html/page.html
	pageHTML string
	//go:embed html/page.css
	pageCSS string
	//go:embed html/page.js
	pageJS string
)

// checkHTML writes the whole report as markup. The script only shows and hides
// parts of it, so no text from a dump is ever handled as code.
func checkHTML(w io.Writer, c *report.Check, _ Options) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"apartNames": apartNames, "clientName": clientName, "detailBlocks": detailBlocks, "findingLabel": findingLabel,
		"inputLine": inputLine, "inputSummary": inputSummary, "join": strings.Join, "list": list, "place": place,
		"scripts": scripts, "simulation": simulation, "spans": spans, "stops": stops, "trim": strings.TrimSpace,
		"labelled": func(label string, lines []string) commandBox { return commandBox{label, lines} },
	}).Parse(pageHTML)
	if err != nil {
		return err
	}
	// A browser hashes a script with its line ends as LF, whatever the checkout had.
	css, js := strings.ReplaceAll(pageCSS, "\r", ""), strings.ReplaceAll(pageJS, "\r", "")
	return page.Execute(w, map[string]any{
		"Check": c, "Verdict": verdict(c), "Matrix": newMatrix(c.Reachability), "NotChecked": notChecked(c.Probes),
		"Probes": newProbeTable(c.Probes),
		"CSS":    template.CSS(css), "JS": template.JS(js),
		"Policy": fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; base-uri 'none'; form-action 'none'", hashSource(css), hashSource(js)),
	})
}

func hashSource(content string) string {
	sum := sha256.Sum256([]byte(content))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// commandBox is some commands with a button that copies them.
type commandBox struct {
	Label string
	Lines []string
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
