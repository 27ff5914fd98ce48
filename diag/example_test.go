package diag_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

// Check a saved cluster, and print each cause with its fix.
func Example() {
	ctx := context.Background()
	// For your own files, pass diag.Input{Path: "bundle.tar.gz"}.
	snapshot, err := diag.Load(ctx, diag.Demo())
	if err != nil {
		log.Fatal(err)
	}
	result, err := diag.Check(ctx, snapshot, diag.CheckOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, finding := range result.Findings {
		fmt.Println(finding.Severity, finding.ID, finding.Nodes)
		if finding.Fix == nil {
			continue
		}
		for _, command := range finding.Fix.Commands {
			fmt.Println(command.Run)
		}
	}
	// Output:
	// error forward-drop [kube2]
	// iptables-nft -A FORWARD -d 10.42.0.0/16 -m comment --comment kubectl-nodeport -j ACCEPT
	// iptables-nft -A FORWARD -s 10.42.0.0/16 -m comment --comment kubectl-nodeport -j ACCEPT
}

// Ask what a command would do to one connection, before running it.
func ExampleTrace() {
	ctx := context.Background()
	snapshot, err := diag.Load(ctx, diag.Demo())
	if err != nil {
		log.Fatal(err)
	}
	for _, whatIf := range [][]string{nil, {"kube2: iptables-nft -P FORWARD ACCEPT"}} {
		trace, err := diag.Trace(ctx, snapshot, diag.TraceOptions{To: "kube1:31906", WhatIf: whatIf})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%.0f%% work\n", 100*trace.Outcomes.OK)
	}
	// Output:
	// 50% work
	// 100% work
}
