package change

import (
	"errors"
	"path"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
)

// isKubeProxy reports whether a line is one that starts kube-proxy.
func isKubeProxy(commands [][]string) bool {
	return len(commands) == 1 && len(commands[0]) > 0 && path.Base(commands[0][0]) == "kube-proxy"
}

// kubeProxy returns the cluster as it would be once a node's kube-proxy has started with other flags.
func kubeProxy(*cluster.Cluster, *cluster.Node, []string) (*cluster.Cluster, error) {
	return nil, errors.New("kube-proxy: its flags cannot be simulated")
}
