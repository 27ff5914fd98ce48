package analyzers

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file says what the input shows: as a finding's evidence, or as a sentence.

// quoteSource quotes a line of the input.
func quoteSource(source packet.Source, text string) report.Evidence {
	return report.Evidence{File: source.File, Line: source.Line, Text: text}
}

// paraphrase points at a place in the input, with a text that is not what stands there. It gives
// a line number only in JSON and YAML, because in other files a line number promises an exact quote.
func paraphrase(source packet.Source, text string) report.Evidence {
	if !strings.HasSuffix(source.File, ".json") && !strings.HasSuffix(source.File, ".yaml") {
		source.Line = 0
	}
	return quoteSource(source, text)
}

// quoteObject points at an API object, with a text that describes it.
func quoteObject(c *cluster.Cluster, object any, text string) report.Evidence {
	return paraphrase(c.Objects.Sources[object], text)
}
