package paste

import (
	"regexp"
	"strings"
)

// This file reads the headings of a Block. The output under each is split like any other.

// blockDraft is a Block that has not ended yet.
type blockDraft struct {
	*Block
	node string
	// elided says that some line of it stands for lines left out.
	elided bool

	// heading is the line of the last "# COMMAND", or 0 before the first.
	heading int
	// firstPiece is the index that the first piece under that heading has, or will have.
	firstPiece int
	// message is the first line under that heading that is no tool's output.
	message Piece
}

var blockStart = regexp.MustCompile(`^# node ([\w.-]+)$`)

// commandIn returns the command of a heading, or "".
func commandIn(heading string) string {
	if command, ok := strings.CutPrefix(heading, "# "); ok && knownCommand.MatchString(command) {
		return command
	}
	return ""
}

// takeBlockLine reports whether a line is a heading of a block, and takes it if so.
func (s *splitter) takeBlockLine(head string) bool {
	if m := blockStart.FindStringSubmatch(head); m != nil && commandIn(s.nextLine()) != "" {
		s.endOutput()
		s.cutBlock()
		s.block = &blockDraft{Block: &Block{Line: s.number}, node: m[1]}
		s.setCommand(command{host: m[1]})
		return true
	}
	b := s.block
	if b == nil {
		return false
	}
	if head == "# end" {
		s.endSection()
		b.Whole = !b.elided
		s.block = nil
		s.caption = ""
		s.setCommand(command{})
		return true
	}
	line := commandIn(head)
	if line == "" {
		return false
	}
	s.endSection()
	b.heading = s.number
	b.firstPiece = len(s.pieces)
	b.message = Piece{}
	s.caption = ""
	s.setCommand(newCommand(b.node, line))
	return true
}

// noteMessage keeps a line of prose that may be the error of a block's command.
func (s *splitter) noteMessage(line string) {
	if s.block != nil && s.block.message.Text == "" {
		s.block.message = Piece{Kind: Failure, Line: s.number, Text: line}
	}
}

// endSection ends the output under a heading. If that held no listing, it
// adds a Failure, or else an empty listing.
func (s *splitter) endSection() {
	s.close()
	b := s.block
	if b.heading == 0 || s.outputs > 0 || s.elided {
		return
	}
	piece := Piece{Kind: HostState, Line: b.heading, Fragment: s.command.filtered()}
	if b.message.Text != "" {
		piece = b.message
	}
	piece.Command = strings.TrimSpace(afterCall.ReplaceAllString(s.command.line, ""))
	piece.Host = b.node
	piece.Block = b.Block
	s.pieces = append(s.pieces, piece)
}

// cutBlock ends a block that lacks its last line.
func (s *splitter) cutBlock() {
	b := s.block
	if b == nil {
		return
	}
	for i := b.firstPiece; i < len(s.pieces); i++ {
		s.pieces[i].Fragment = true
	}
	s.lose("the output of node " + b.node + ` is cut off: its last line, "# end", is missing`)
	s.block = nil
	s.command = command{}
}
