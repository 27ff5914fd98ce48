package mask

import (
	"cmp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
)

// causes are the phrases of error messages that are worth keeping. The rest of a message may name a user or a server.
var causes = []string{
	"not installed", "not in view", "no shell", "not found", "no such file", "interrupted", "context deadline exceeded", "no answer",
	bundle.NoAnswer,
	"timed out", "permission denied", "not permitted", "forbidden", "unauthorized", "connection refused", "connection reset",
	"no route to host", "no API objects",
}

// Cause reduces an error's message to the well-known phrases in it.
func Cause(message string) string {
	if message == "" {
		return ""
	}
	var found []string
	for _, cause := range causes {
		if strings.Contains(toLower(message), toLower(cause)) {
			found = append(found, cause)
		}
	}
	return cmp.Or(strings.Join(found, ", "), "the cause is masked")
}
