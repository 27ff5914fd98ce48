package cli

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// output is the flags that say how to write a report.
type output[R any] struct {
	format  *choice
	writers []render.Writer[R]
	verbose bool
}

func addCheckOutput(cmd *cobra.Command) *output[report.Check] {
	return addOutput(cmd, "cut no list short", func(f render.Format) render.Writer[report.Check] { return f.Check })
}

// addOutput offers the formats for which writer returns something.
func addOutput[R any](cmd *cobra.Command, verboseUsage string, writer func(render.Format) render.Writer[R]) *output[R] {
	o := &output[R]{}
	var names []string
	for _, f := range render.Formats {
		write := writer(f)
		if write != nil {
			names = append(names, f.Name)
			o.writers = append(o.writers, write)
		}
	}
	o.format = addChoice(cmd, "output", "o", "write in this `format`", names)
	cmd.Flags().BoolVarP(&o.verbose, "verbose", "v", false, verboseUsage)
	return o
}

// write writes a report to stdout. strict and failOn say what counts as a pass.
func (o *output[R]) write(a *app, result *R, strict bool, failOn ...report.Severity) error {
	options := a.layout()
	options.Verbose = o.verbose
	options.Strict = strict
	options.FailOn = failOn
	return o.writers[o.format.index](a.Out, result, options)
}
