package platform

import (
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	// kube-proxy and kube-router hash a name in base 32; the CNI plugins use hexadecimal.
	hashedName = regexp.MustCompile(`-[A-Z2-7]{16}$|[0-9a-f]{16}`)
	// kube-proxy's comment on a rule for one Service starts with its namespace and name.
	serviceInComment = regexp.MustCompile(`comment "?[a-z0-9][-a-z0-9]*/[a-z0-9]`)
)

// IsPerWorkload reports whether a program wrote a rule for one Service or pod, so that it
// comes and goes with them. target is the chain that the rule jumps to, if any.
func IsPerWorkload(rule packet.Step, target string) bool {
	if hashedName.MatchString(rule.Place.Chain) || hashedName.MatchString(target) {
		return true
	}
	if OwnerOfChain(rule.Place) != KubeProxy {
		return false
	}
	// In nftables mode, the names of such chains hold NAMESPACE/NAME.
	return strings.Contains(rule.Place.Chain+target, "/") || serviceInComment.MatchString(rule.Text)
}
