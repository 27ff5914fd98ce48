package excerpt

import (
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/attempt"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
)

// trimAttempt leaves out credentials, headers and the server's answer.
func trimAttempt(piece paste.Piece) (paste.Piece, bool) {
	run, ok := attempt.Trim(piece.Run())
	piece.Command = run.Command
	piece.Text = strings.TrimSuffix(run.Output, "\n")
	piece.Fragment = false
	return piece, ok
}
