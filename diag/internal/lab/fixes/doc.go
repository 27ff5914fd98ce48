// Package fixes proves the printed fixes against the kernel, firewalld and ufw.
// Each test rebuilds a recorded cluster in sealed namespaces, breaks it, and
// types what check prints: a fix, or the next step. It has only tests, which need root:
//
//	go test -tags lab ./diag/internal/lab/fixes
package fixes
