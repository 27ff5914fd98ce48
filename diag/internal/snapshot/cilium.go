package snapshot

import (
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cilium"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
)

// readCilium reports false if a piece is no output of Cilium's agent.
func (c *content) readCilium(piece paste.Piece, p part, command string) bool {
	format, ok := cilium.Recognize(piece.Text, command)
	if !ok {
		return false
	}
	agent, problems := cilium.Read(format, cilium.Output{Source: c.at(piece.Line), Text: piece.Text, Fragment: piece.Fragment})
	c.problems = append(c.problems, problems...)
	if agent == nil {
		return true
	}
	p.kind = string(format)
	p.cilium = agent
	for _, addr := range agent.OwnAddresses() {
		p.addresses = append(p.addresses, addr.String())
	}
	c.parts = append(c.parts, p)
	return true
}
