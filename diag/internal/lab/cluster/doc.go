// Package cluster tests collection against a real cluster: etcd, the API server,
// the controller manager, and three nodes with kubelet, containerd, kube-proxy
// and sshd. The test binary moves itself into new network, mount and process
// namespaces, so no packet can leave and no process outlives it.
//
// It needs root, cgroup v1, and the programs that .ci/lab-tools installs:
//
//	eval "$(.ci/lab-tools)" && go test -tags lab ./diag/internal/lab/cluster
//
// The scripts in testdata build the cluster, once for each pod network in
// testdata/networks; -networks chooses among those. -record rewrites testdata/bundles
// at the top of the repository. With -scale there are no real nodes and no
// tests, and BenchmarkScale collects up to 1,000 imaginary nodes through a real
// API server.
package cluster
