// Command kubectl-nodeport says why connections to a Kubernetes Service fail,
// and what to type. It runs on its own or as "kubectl nodeport".
package main

import (
	"os"

	"github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/cli"
)

func main() { os.Exit(cli.Main()) }
