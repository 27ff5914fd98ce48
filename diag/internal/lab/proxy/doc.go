// Package proxy holds the predicted rules of kube-proxy to the real program. The
// real one runs in a network namespace of its own, against an API server that only
// lists objects, and its rules take the place of one node's in a recorded cluster.
//
// It needs root, and the programs that .ci/lab-tools installs:
//
//	eval "$(.ci/lab-tools)" && go test -tags lab ./diag/internal/lab/proxy
package proxy
