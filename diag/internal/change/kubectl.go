package change

import (
	"errors"
	"path"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
)

// isKubectl reports whether a line starts with a kubectl command.
func isKubectl(line string) bool {
	commands, err := split(line)
	return err == nil && len(commands[0]) > 0 && path.Base(commands[0][0]) == "kubectl"
}

// Kubectl returns the cluster as it would be after a line of kubectl commands.
func Kubectl(*cluster.Cluster, string) (*cluster.Cluster, error) {
	return nil, errors.New("kubectl: what controllers do in answer cannot be simulated; run it, and check again")
}
