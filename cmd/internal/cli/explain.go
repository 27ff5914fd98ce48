package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain [ID]",
		Short: "Give the long form of a finding, or the list of them",
		Example: a.examples(`
			PROGRAM explain
			PROGRAM explain forward-drop`),
		Args: arguments(0, 1, "at most one finding ID"),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeFindingIDs(cmd, args, prefix)
		},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return render.Topics(a.Out, diag.Topics(), a.layout())
			}
			var near []string
			for _, topic := range diag.Topics() {
				if topic.ID == args[0] {
					return render.Topic(a.Out, topic, a.layout())
				}
				if strings.Contains(topic.ID, strings.ToLower(args[0])) {
					near = append(near, topic.ID)
				}
			}
			if len(near) > 0 && len(near) <= 4 {
				return fmt.Errorf("no finding is called %q; did you mean %s?", args[0], strings.Join(near, " or "))
			}
			return fmt.Errorf("no finding is called %q; '%s explain' lists them", args[0], a.program)
		},
	}
}

func completeFindingIDs(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var ids []string
	for _, topic := range diag.Topics() {
		if strings.HasPrefix(topic.ID, prefix) {
			ids = append(ids, cobra.CompletionWithDesc(topic.ID, topic.Title))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
