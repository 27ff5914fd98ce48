package cli

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func (a *app) demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Check a recorded, broken cluster that is built in",
		Long: `Runs the same analysis as check on a recording of a broken three-node cluster.
It needs no cluster, and exits 0 in spite of what it finds.`,
		Example: a.examples(`
			PROGRAM demo
			PROGRAM demo -o html > demo.html`),
		Args:              arguments(0, 0, "no arguments"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := addCheckOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		snapshot, err := loadSnapshot(cmd.Context(), diag.Demo())
		if err != nil {
			return err
		}
		result, err := a.check(cmd.Context(), snapshot, diag.CheckOptions{})
		if err != nil {
			return err
		}
		return out.write(a, result, false, report.Error)
	}
	return cmd
}
