package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/render"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

const (
	// The pause between rounds doubles from the first to the longest.
	firstPause, longestPause = time.Second, 10 * time.Second
	// canaryPatience is how long a round of --wait waits for the canary in silence.
	canaryPatience = 15 * time.Second
	// canaryMargin is how long a canary may outlive --wait, for the last round.
	canaryMargin = time.Hour
)

// gate runs a check, with the flags that make it a gate for a cluster's bring-up.
type gate struct {
	source
	wait             time.Duration
	useCanary, probe bool
	trustProbes      bool
	canary           collect.Canary
	failOn           []report.Severity
	// bundle and result are those of the last round that read the cluster.
	bundle *collect.Bundle
	result *report.Check
}

func (g *gate) addGateFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.DurationVar(&g.wait, "wait", 0, "repeat until the check passes, or this `time` is up")
	flags.BoolVar(&g.useCanary, "canary", false, "also check a temporary NodePort Service, with a small pod on each node")
	flags.StringVar(&g.canary.Image, "canary-image", collect.DefaultCanaryImage, "the canary's `image`, which must have BusyBox's httpd")
	flags.StringVar(&g.canary.Namespace, "canary-namespace", "", "the canary's `namespace` (default that of -n, or default)")
	flags.BoolVar(&g.probe, "probe", false, "also make real connections from this machine, and compare")
	flags.BoolVar(&g.trustProbes, "trust-probes", false, "as --probe, and let real connections decide where the rules cannot")
	g.addClusterFlags(cmd)
	for _, name := range []string{"wait", "canary", "canary-image", "canary-namespace", "probe", "trust-probes"} {
		g.flags.AddFlag(flags.Lookup(name))
	}
}

// run returns no result after a dry run. It returns both a result and an error
// if what failed came after a round that had findings.
func (g *gate) run(ctx context.Context, a *app, options diag.CheckOptions) (*report.Check, error) {
	g.probe = g.probe || g.trustProbes
	options.TrustProbes = g.trustProbes
	switch {
	case g.wait < 0 || options.ExpectNodes < 0:
		return nil, usagef("--wait and --expect-nodes cannot be negative")
	case !g.useCanary && (g.flags.Changed("canary-image") || g.canary.Namespace != ""):
		return nil, usagef("--canary-image and --canary-namespace need --canary")
	case options.Namespace != "" && g.canary.Namespace != "" && g.canary.Namespace != options.Namespace:
		return nil, usagef("-n %s would leave a canary in %s unchecked", options.Namespace, g.canary.Namespace)
	case g.probe && len(options.WhatIf) > 0:
		return nil, usagef("--probe tests the cluster as it is, so it takes no --what-if")
	}
	if err := options.Validate(); err != nil {
		return nil, err
	}
	g.canary.Namespace = cmp.Or(g.canary.Namespace, options.Namespace)
	g.canary.Lifetime = g.wait + canaryMargin
	if len(g.files) > 0 || g.dryRun {
		err := g.analyse(ctx, a, options.From, g.checker(a, options))
		if err == nil && g.dryRun {
			err = g.printExtras(a)
		}
		return g.result, err
	}
	if err := g.prepare(options.From); err != nil {
		return nil, err
	}
	if g.probe {
		options.Probe = dialProbe
	}
	err := g.repeat(ctx, a, options)
	if left := g.canary.Remove(ctx); left != nil {
		a.warn(left.Error())
	}
	if g.bundle != nil {
		defer g.bundle.Close()
		err = errors.Join(err, g.keep(ctx, a, g.bundle))
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return g.result, err
}

// printExtras ends a dry run's plan.
func (g *gate) printExtras(a *app) error {
	extras := ""
	if g.probe {
		extras = "\nWould make TCP connections from this machine to the addresses checked.\n"
	}
	if g.useCanary && g.trustProbes {
		extras += "Would run nc and nslookup in the canary's pods, to reach DNS, the API Service and each other.\n"
	}
	if g.useCanary {
		plan, err := g.canary.Plan()
		if err != nil {
			return err
		}
		extras += "\n" + plan
	}
	return a.printLines(extras)
}

// repeat runs rounds until one passes. A round that has begun is finished, even
// past the deadline, so that the last findings are whole.
func (g *gate) repeat(ctx context.Context, a *app, options diag.CheckOptions) error {
	start := time.Now()
	said := ""
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		mayMend, err := g.round(ctx, a, options)
		passed := err == nil && g.passes()
		inVain := err != nil && !mayMend
		if g.wait == 0 || ctx.Err() != nil || passed || inVain {
			return err
		}
		left := g.wait - time.Since(start)
		if left <= 0 {
			fmt.Fprintf(a.Err, "Gave up after %v.\n", time.Since(start).Round(time.Second))
			return err
		}
		if reason := g.obstacle(err); reason != said {
			said = reason
			fmt.Fprintf(a.Err, "Waiting, %v left: %s\n", left.Round(time.Second), render.Escape(reason))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(pause, left)):
		}
	}
}

// round checks once. If it cannot, mayMend says whether waiting could help.
func (g *gate) round(ctx context.Context, a *app, options diag.CheckOptions) (mayMend bool, err error) {
	if g.useCanary {
		service, err := g.startCanary(ctx, a)
		if err != nil {
			return mayPass(err), err
		}
		options.Canary = &g.canary
		if len(options.Services) > 0 {
			options.Services = append(slices.Clip(options.Services), service)
			g.options.Services = options.Services
		}
	}
	bundle, err := g.collect(ctx, a)
	if err != nil {
		return mayPass(err), err
	}
	if g.bundle != nil {
		if ctx.Err() != nil { // a round that was cut short is worth less than the last
			return false, errors.Join(ctx.Err(), bundle.Close())
		}
		g.bundle.Close()
	}
	g.bundle = bundle
	g.result = nil
	err = g.examine(ctx, a, bundle, options.From, g.checker(a, options))
	return errors.Is(err, diag.ErrNotInInput) || errors.As(err, new(loadError)), err
}

// checker returns an analyser that keeps its result in the gate.
func (g *gate) checker(a *app, options diag.CheckOptions) analyser {
	return func(ctx context.Context, snapshot *diag.Snapshot) (_ doubts, err error) {
		g.result, err = a.check(ctx, snapshot, options)
		if err != nil {
			return doubts{}, err
		}
		return doubts{g.result.Findings, g.result.Unseen}, nil
	}
}

// passes reports whether the last result gives exit status 0.
func (g *gate) passes() bool {
	status := g.result.Status(g.failOn...)
	if g.strict {
		status = render.Strictly(status, g.result.Unseen)
	}
	return status == report.Passed
}

// mayPass reports whether the error of a collection could go away as the cluster comes up.
func mayPass(err error) bool {
	return !errors.As(err, new(usageError)) && !errors.Is(err, collect.ErrKubeconfig)
}

func (g *gate) startCanary(ctx context.Context, a *app) (service string, err error) {
	options, err := g.complete(a)
	if err != nil {
		return "", err
	}
	if g.wait > 0 {
		options.NodeTimeout = min(options.NodeTimeout, canaryPatience)
	}
	defer a.startProgress("Starting the canary…").stop()
	service, err = g.canary.Start(ctx, options)
	return service, a.withAdvice(err)
}

// obstacle says in one line what kept a round from passing.
func (g *gate) obstacle(err error) string {
	if err != nil {
		line, _, _ := strings.Cut(err.Error(), "\n")
		return line
	}
	var reasons []string
	for _, f := range g.result.Findings {
		if (&report.Check{Findings: []report.Finding{f}}).Status(g.failOn...) != report.Passed {
			reasons = append(reasons, f.Summary)
		}
	}
	if len(reasons) == 0 {
		return notSeen(g.result.Unseen)
	}
	reasons, more := render.Cut(reasons, 3)
	if more > 0 {
		reasons = append(reasons, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(reasons, "; ")
}

// dialProbe makes the connections of --probe. Tests replace it, to stay on loopback.
var dialProbe = new(net.Dialer).DialContext
