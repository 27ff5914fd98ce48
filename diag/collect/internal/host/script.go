package host

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
)

//go:embed script.sh
var script string

// Script returns a POSIX shell script that saves the host it runs on.
func Script() string {
	var steps strings.Builder
	for _, s := range subjects {
		file := s.sources[0].file
		if s.symbol != "" {
			fmt.Fprintf(&steps, "absent %s %s ||\n\t", s.symbol, file)
		}
		for _, source := range s.sources {
			if source.argv != nil {
				fmt.Fprintf(&steps, "save %s %s ||\n\t", source.file, quote(source.argv))
			}
		}
		fmt.Fprintf(&steps, "failed %s\n", file)
		if s.inside {
			fmt.Fprintf(&steps, "[ -s \"$dir/%s\" ] || rm -f \"$dir/%[1]s\"\n", file)
		}
	}
	return strings.NewReplacer(
		"{{.Path}}", morePath, "{{.Probe}}", quote(probe()), "{{.EveryKernel}}", everyKernel, "{{.Steps}}", steps.String(),
		"{{.Version}}", strconv.Itoa(bundle.Version), "{{.ManifestFile}}", bundle.ManifestFile,
		"{{.ObjectsFile}}", bundle.ObjectsFile, "{{.ErrorsFile}}", bundle.ErrorsFile,
	).Replace(script)
}
