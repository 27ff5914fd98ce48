package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func (a *app) traceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace ADDRESS:PORT",
		Short: "Follow one connection, step by step",
		Long: `Follows one connection along every path that it can take, and shows the hops
and the rules that decide. A URL, NODE:PORT or SERVICE:PORT works too.
The client is outside the cluster or, for SERVICE:PORT, a pod; --from names another.

Exit status: 0 every connection works; 1 some fail; 2 unusable call or input;
3 something could not be decided or, with --strict, was not seen.`,
		Example: a.examples(`
			# The URL that fails
			PROGRAM trace http://192.168.1.10:30080/

			# From one client outside the cluster
			PROGRAM trace worker-1:30080 --from 10.9.8.7

			# From a pod to a Service in the current namespace
			PROGRAM trace billing:80

			# From a pod, with every rule met
			PROGRAM trace worker-1:30080 --from pod:shop/cart-0 -v -f snapshot/`),
		Args: arguments(1, 1, "one ADDRESS:PORT, NODE:PORT, SERVICE:PORT or URL"),
	}
	var (
		from    source
		options diag.TraceOptions
	)
	from.addFileFlag(cmd)
	out := addOutput(cmd, "show every path, hop and rule", func(f render.Format) render.Writer[report.Trace] { return f.Trace })
	cmd.Flags().StringVar(&options.From, "from", "", "the `client`: "+clientForms)
	cmd.Flags().StringVarP(&options.Namespace, "namespace", "n", "",
		"the `namespace` of a SERVICE (default the kubeconfig's, unless -f is given)")
	protocol := addChoice(cmd, "protocol", "", "use this `protocol`", []string{"tcp", "udp", "sctp"})
	cmd.Flags().StringVar(&options.Entry, "entry", "", "the `node` at which a load-balancer or external IP arrives (default each)")
	addWhatIf(cmd, &options.WhatIf)
	addStrict(cmd, &from.strict)
	cmd.Flags().StringSliceVar(&from.options.Nodes, "node", nil, "collect only this `node`, and those of the backends; repeatable")
	from.addClusterFlags(cmd)
	from.flags.AddFlag(cmd.Flags().Lookup("node"))
	cmd.ValidArgsFunction = from.completeTarget
	complete(cmd, "namespace", from.completeNames("Namespace"))
	complete(cmd, "node", from.completeNames("Node"))
	complete(cmd, "from", from.completeClients)
	complete(cmd, "entry", from.completeNames("Node"))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options.To = args[0]
		options.Protocol = protocol.String()
		if options.Namespace == "" && len(from.files) == 0 {
			options.Namespace = currentNamespace(cmd)
		}
		clients := []string{options.From}
		var result *report.Trace
		err := from.analyse(cmd.Context(), a, clients, func(ctx context.Context, s *diag.Snapshot) (_ doubts, err error) {
			defer a.startProgress("Simulating…").stop()
			options.From = clients[0]
			result, err = diag.Trace(ctx, s, options)
			if err != nil {
				return doubts{}, err
			}
			return doubts{result.Findings, result.Unseen}, nil
		})
		if err != nil || result == nil {
			return err
		}
		a.status = result.Status()
		if from.strict {
			a.status = render.Strictly(a.status, result.Unseen)
		}
		return out.write(a, result, from.strict)
	}
	return cmd
}
