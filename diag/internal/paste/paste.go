// Package paste finds tools' output in free text: among prose, shell prompts,
// Markdown, quoting and HTML. It says where each piece is, what printed it on
// which host, and whether lines may be missing, so that the parsers can stay strict.
package paste

// Kind says which reader a piece is for.
type Kind uint8

// The kinds of piece.
const (
	HostState   Kind = iota + 1 // rules, addresses, routes, settings or sockets
	JSON                        // host state, Cilium's state or API objects
	YAML                        // API objects
	Table                       // kubectl get
	Description                 // kubectl describe
	Firewalld                   // firewall-cmd --list-all
	UFW                         // ufw status
	Cilium                      // the text that Cilium's agent prints
	Attempt                     // a line that runs curl, wget, nc, telnet or nmap, then its output
	Failure                     // the error that a command of a Block printed in place of output
)

// Piece is the output of one command.
type Piece struct {
	Kind Kind
	// Line is the number of Text's first line. What is left out of Text
	// leaves a blank line, so the others keep their numbers too.
	Line int
	Text string
	// Command printed it, if the text shows that. It has no sudo, and no pipe
	// except in an Attempt.
	Command string
	// Host is from a prompt, ssh or a Block.
	Host string
	// Pod is NAMESPACE/NAME, or /NAME, after kubectl exec or run. It is "/" for an
	// Attempt in a pod whose name is not shown.
	Pod string
	// Caption is the short line of prose above the piece.
	Caption string
	// Hint is the word by which that caption, or an earlier one, seems to name a node.
	Hint string
	// Fragment says that lines may be missing, as after grep or "...". Of an
	// Attempt it says that nothing marks the output off from prose.
	Fragment bool
	// Block is nil unless the piece is part of one.
	Block *Block
}

// Block is the output of the one shell line that a report asks for as its next
// step. That prints "# node NAME", then "# COMMAND" before the output of each
// command, then "# end".
type Block struct {
	// Line is that of "# node NAME".
	Line int
	// Whole says that it reaches "# end", and that nothing in it stands for lines left out.
	Whole bool
}

// Skip is text that was left out, though a reader might expect it to count.
type Skip struct {
	Line  int
	Cause string
	// Lost says that it may be a rule of a host, which is now unknown.
	Lost bool
	// Host is from the prompt above it, if any.
	Host string
}
