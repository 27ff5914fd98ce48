package snapshot

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file makes the output of a report's next step, a paste.Block, count like a node's folder.

// The files of the two iptables backends. A node that has both is Whole.
const (
	nftSaveFile    = "iptables-nft-save.txt"
	legacySaveFile = "iptables-legacy-save.txt"
)

// notInstalled is the collector's wording too.
const notInstalled = "the tool is not installed"

var (
	// notFound matches what dash, bash, zsh, sudo and env say of a missing program.
	notFound = regexp.MustCompile(`: (?:command )?not found|^env: .*No such file`)

	filesOfPrograms = map[string]string{"nft": "nft-ruleset.txt", "ipset": "ipset-save.txt", "ipvsadm": "ipvsadm-save.txt"}
	ipObject        = regexp.MustCompile(`^ip (?:-\w+ )*(addr|route|rule|link|neigh)`)
)

func programOf(command string) string {
	program, _, _ := strings.Cut(command, " ")
	return path.Base(program)
}

// fileOf returns the name that a command's output has in a node's folder.
func fileOf(command string) string {
	if m := ipObject.FindStringSubmatch(command); m != nil {
		return "ip-" + m[1] + ".txt"
	}
	program := programOf(command)
	if strings.HasSuffix(command, " /proc/net/ip_vs") {
		program = "ipvsadm"
	}
	return cmp.Or(filesOfPrograms[program], program+".txt")
}

// addFailure takes the message that a command of a block printed in place of output.
func (c *content) addFailure(p *part, command, message string) {
	p.failure = notInstalled
	if !notFound.MatchString(message) {
		p.failure = strings.Clone(message)
		p.problems = []packet.Problem{{Source: c.at(p.line), Cause: fmt.Sprintf("%s failed: %s", command, message)}}
	}
	c.add(p, "")
}

// addFailure records why a command of a block gave no listing.
func (n *Node) addFailure(p *part) {
	if p.failure == notInstalled {
		n.NotInstalled = append(n.NotInstalled, p.file)
	}
	// Few hosts have nft and every iptables. What they would list is left unknown,
	// as in any paste without them, and does not count as lost.
	isRuleLister := strings.Contains(p.file, "tables") || strings.HasPrefix(p.file, "nft")
	if p.failure != notInstalled || !isRuleLister {
		n.Failed[p.file] = p.failure
	}
}

// showsBothBackends reports whether a node's parts show all of its iptables rules.
func showsBothBackends(parts []*part) bool {
	var hasNFT, hasLegacy, lacksLegacyTool, warned bool
	for _, p := range parts {
		if p.block != nil && !p.block.Whole {
			continue
		}
		hasNFT = hasNFT || (p.file == nftSaveFile && p.dump != nil)
		hasLegacy = hasLegacy || (p.file == legacySaveFile && p.dump != nil)
		lacksLegacyTool = lacksLegacyTool || (p.file == legacySaveFile && p.failure == notInstalled)
		warned = warned || p.warnsOfLegacy
	}
	// iptables-nft-save warns if there are legacy tables.
	provenNoLegacy := lacksLegacyTool && !warned
	return hasNFT && (hasLegacy || provenNoLegacy)
}

// subjectOf returns what a part shows, such that a newer part of the same subject replaces it.
// It is "" for the state that package rules merges by itself.
func subjectOf(p *part) string {
	for _, subject := range []string{"iptables", "nft", "ipset", "ipvsadm"} {
		if strings.HasPrefix(p.kind, subject) {
			return subject
		}
	}
	return ""
}

// lastWholeBlock returns the index of the first part of the last whole block, or -1.
func lastWholeBlock(parts []*part) int {
	var block *paste.Block
	for _, p := range parts {
		if p.block != nil && p.block.Whole {
			block = p.block
		}
	}
	if block == nil {
		return -1
	}
	return slices.IndexFunc(parts, func(p *part) bool { return p.block == block })
}

// supersede drops those of a node's parts that a later block shows again in full.
// Two backends' tables have the same names, so merging could not tell that.
func supersede(parts []*part) {
	start := lastWholeBlock(parts)
	if start < 0 {
		return
	}
	first := parts[start]
	inBlock := slices.DeleteFunc(slices.Clone(parts[start:]), func(p *part) bool { return p.block != first.block })
	shown := map[string]bool{}
	for _, p := range inBlock {
		shown[subjectOf(p)] = true
	}
	shown[""] = false
	shown["iptables"] = showsBothBackends(inBlock)
	for _, p := range parts[:start] {
		gaveNothing := p.kind == "" && shown["iptables"]
		if gaveNothing || shown[subjectOf(p)] {
			p.drop(fmt.Sprintf("the later output of the same node, at %v, is used instead", first.in.at(first.block.Line)))
		}
	}
}

func (p *part) drop(cause string) {
	p.dropped = true
	p.in.skip(p.line, cause)
}
