package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func (a *app) exposureCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exposure",
		Short: "List the ports that a client can reach",
		Long: `Lists the ports that a client can reach on the nodes and load balancers: node
ports, hostPorts, the hosts' own programs, and what other NAT rules publish.
It leads with those that a host's firewall or loadBalancerSourceRanges seems to
close, and says how to close them. It sends no packet to any of them.
The clients are a host on each of a node's networks and one behind its gateway;
--from names others.

Exit status: 0 the list is complete; 1 a port is open that --allow does not
name; 2 unusable call or input; 3 more ports may be open.`,
		Example: a.examples(`
			# What is open in the cluster that kubectl uses?
			PROGRAM exposure

			# What can this address reach, in a saved snapshot?
			PROGRAM exposure -f snapshot/ --from 198.51.100.7

			# Fail a pipeline if anything else is open to it
			PROGRAM exposure --from 198.51.100.7 --allow 22/tcp,80,443 -o junit`),
		Args: arguments(0, 0, "no arguments"),
	}
	var (
		from    source
		options diag.ExposureOptions
	)
	from.addFileFlag(cmd)
	out := addOutput(cmd, "cut no list short", func(f render.Format) render.Writer[report.Exposure] { return f.Exposure })
	cmd.Flags().StringArrayVar(&options.From, "from", nil, "the `client`: "+clientForms+"; repeatable")
	cmd.Flags().StringSliceVar(&options.Allow, "allow", nil, "exit 1 if any but these `ports` is open: 22,53/udp,30000-32767/tcp, or none")
	addWhatIf(cmd, &options.WhatIf)
	from.addClusterFlags(cmd)
	complete(cmd, "from", from.completeClients)
	complete(cmd, "allow", cobra.NoFileCompletions)
	// All that is unseen leaves the list incomplete, and so is a reason to look closer.
	from.strict = true

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// An unset variable in a pipeline must not turn the assertion off.
		if cmd.Flags().Changed("allow") && len(options.Allow) == 0 {
			return usagef("--allow names no port; to assert that none is open, say --allow none")
		}
		if err := options.Validate(); err != nil {
			return usageError{err}
		}
		var result *report.Exposure
		err := from.analyse(cmd.Context(), a, options.From, func(ctx context.Context, s *diag.Snapshot) (_ doubts, err error) {
			defer a.startProgress("Simulating…").stop()
			result, err = diag.Exposure(ctx, s, options)
			if err != nil {
				return doubts{}, err
			}
			readable := slices.DeleteFunc(slices.Clone(result.Unseen), func(u report.Unseen) bool { return u.Get == "" })
			return doubts{unseen: readable}, nil
		})
		if result == nil {
			return err
		}
		a.status = result.Status()
		return errors.Join(err, out.write(a, result, false))
	}
	return cmd
}
