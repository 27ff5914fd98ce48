package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var failingSeverities = map[string][]report.Severity{
	"error":   {report.Error},
	"warning": {report.Error, report.Warning},
	"never":   nil,
}

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [SERVICE...]",
		Short: "Say what is broken, why, and the fix",
		Long: `Simulates connections to node ports, load balancers, external IPs and hostPorts,
entering at every node: from outside, from that node and from its pods.
A SERVICE is NAME or NAMESPACE/NAME; ingress/NAME, gateway/NAME and
httproute/NAME check the way through that object.
With none and no -n, all are checked.

--scope cluster adds DNS, the API Service, webhooks, aggregated APIs, pod to pod
and the nodes' other network cards. --scope all adds every other Service too.

Exit status: 0 works as configured; 1 a finding at or above --fail-on;
2 unusable call or input; 3 something could not be decided or, with --strict,
was not seen.`,
		Example: a.examples(`
			# Everything in the cluster that kubectl uses
			PROGRAM check

			# One Ingress, for a client at this address
			PROGRAM check ingress/shop --from 10.9.8.7

			# Gate the bring-up of a new cluster
			PROGRAM check --scope cluster --wait 5m --expect-nodes 3 --canary --probe -o junit

			# Everything in a saved snapshot
			PROGRAM check -f snapshot/

			# One Service, from the nodes' iptables-save output alone
			PROGRAM check shop/web -f cp-0=cp.txt -f worker-1=worker.txt

			# Would this mend it?
			PROGRAM check -f snapshot/ --what-if 'iptables -P FORWARD ACCEPT'

			# What has changed since this bundle was saved, and what did that break?
			PROGRAM check --since monday.tar.gz

			# A page to attach to a ticket
			PROGRAM check -f snapshot/ -o html > report.html`),
	}
	var (
		g             gate
		options       diag.CheckOptions
		allNamespaces bool
		older         []string
	)
	g.addFileFlag(cmd)
	out := addCheckOutput(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&options.Namespace, "namespace", "n", "", "check only this `namespace`")
	flags.BoolVarP(&allNamespaces, "all-namespaces", "A", false, "check every namespace, whatever -n says")
	flags.StringSliceVar(&options.Nodes, "node", nil, "enter only at this `node`; repeatable")
	flags.StringVar(&options.NodeSelector, "node-selector", "", "as --node, for each node that matches this label `selector`")
	flags.StringArrayVar(&options.From, "from", nil, "the `client`: "+clientForms+"; repeatable")
	scope := addChoice(cmd, "scope", "", "`what` to check", []string{"exposed", "cluster", "all"})
	addWhatIf(cmd, &options.WhatIf)
	flags.StringArrayVar(&older, "since", nil, "compare with the older input at this `path`, given as for -f; only new findings fail")
	failOn := addChoice(cmd, "fail-on", "", "the `level` that gives exit status 1", []string{"error", "warning", "never"})
	addStrict(cmd, &g.strict)
	flags.StringSliceVar(&options.Ignore, "ignore", nil, "expect this `finding`, as ID or ID:NS/SERVICE; repeatable")
	flags.IntVar(&options.ExpectNodes, "expect-nodes", 0, "do not pass with fewer than this `number` of ready nodes")
	g.addGateFlags(cmd)
	cmd.ValidArgsFunction = g.completeServices
	complete(cmd, "namespace", g.completeNames("Namespace"))
	complete(cmd, "node", g.completeNames("Node"))
	complete(cmd, "from", g.completeClients)
	complete(cmd, "ignore", completeFindingIDs)

	cmd.RunE = func(cmd *cobra.Command, services []string) error {
		path := firstPath(services)
		if isSurelyPath(path) {
			return usageError{errors.New(fileHint(path))}
		}
		options.Services = services
		options.Scope = scope.String()
		if allNamespaces {
			options.Namespace = ""
		}
		g.options.Nodes = options.Nodes
		g.options.NodeSelector = options.NodeSelector
		g.options.Services = services
		g.options.Scope = options.Scope
		g.options.Namespace = options.Namespace
		g.failOn = failingSeverities[failOn.String()]
		since, err := loadOlder(cmd.Context(), a, older)
		if err != nil {
			return err
		}
		options.Since = since
		result, err := g.run(cmd.Context(), a, options)
		if err != nil && result == nil && path != "" {
			return fmt.Errorf("%w\n%s", err, fileHint(path))
		}
		if result == nil {
			return err
		}
		a.status = result.Status(g.failOn...)
		if g.strict {
			a.status = render.Strictly(a.status, result.Unseen)
		}
		return errors.Join(err, out.write(a, result, g.strict, g.failOn...))
	}
	return cmd
}

// firstPath returns the first argument that names a file or folder, if any does.
// It may name a Service too, as when the Service's source is in a folder of its name.
func firstPath(args []string) string {
	for _, arg := range args {
		if _, err := os.Stat(arg); err == nil {
			return arg
		}
	}
	return ""
}

// isSurelyPath reports whether an existing path is spelled as no Service can be.
func isSurelyPath(path string) bool {
	return strings.ContainsAny(path, `.\`) || strings.Trim(path, "/") != path
}

func fileHint(path string) string {
	return fmt.Sprintf("%s is a file or folder; to read it, say -f %[1]s", path)
}

func (a *app) check(ctx context.Context, snapshot *diag.Snapshot, options diag.CheckOptions) (*report.Check, error) {
	progress := a.startProgress("Simulating…")
	defer progress.stop()
	options.Progress = func(done, total int) { progress.set(fmt.Sprintf("Simulating… %d of %d", done, total)) }
	return diag.Check(ctx, snapshot, options)
}
