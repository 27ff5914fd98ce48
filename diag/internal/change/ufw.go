package change

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file simulates ufw's commands for single rules. Each edits the rules in force, and user.rules.

var errUFW = errors.New(`ufw: only enable, disable, reload, default, ` +
	`"[route] [delete|prepend] allow|deny|reject [in|out] PORT[/PROTOCOL]" ` +
	`and the same with "[on LINK] [proto PROTOCOL] [from ADDRESS] [to ADDRESS [port PORT]]" can be simulated`)

// EveryPort as a source port means nothing to the kernel. It keeps ufw from
// skipping an allow as a repeat of a deny that has the same addresses and port.
const EveryPort = "1:65535"

var ufwTargets = map[string]string{"allow": "ACCEPT", "deny": "DROP", "reject": "REJECT"}

// ufwCommand adds or deletes a rule.
type ufwCommand struct {
	// direction ends the name of the chain: input, output or forward.
	direction, target string
	deletes, prepends bool
	// matches has iptables' arguments for the link and the source port.
	matches []string
	traffic []Traffic
}

func parseUFWCommand(args []string) (command ufwCommand, err error) {
	// take removes the next argument if it is this word.
	take := func(word string) bool {
		found := len(args) > 0 && args[0] == word
		if found {
			args = args[1:]
		}
		return found
	}
	routed := take("route")
	command.deletes = take("delete")
	command.prepends = take("prepend")
	if len(args) == 0 || ufwTargets[args[0]] == "" {
		return command, errUFW
	}
	command.target = ufwTargets[args[0]]
	args = args[1:]
	command.direction = "input"
	linkOption := "-i"
	if !take("in") && take("out") {
		command.direction = "output"
		linkOption = "-o"
	}
	if routed {
		command.direction = "forward"
	}
	if take("on") && len(args) > 0 {
		command.matches = []string{linkOption, args[0]}
		args = slices.Concat(args[1:], []string{"comment", ""}) // a link alone is a whole rule
	}
	command.matches = appendIf(command.matches, slices.Contains(args, EveryPort), "--sport", EveryPort)
	command.traffic, err = parseUFWRule(args)
	return command, err
}

// ufwRuleCommand carries out a command that adds or deletes a rule.
func (m *machine) ufwRuleCommand(args []string) error {
	command, err := parseUFWCommand(args)
	if err != nil {
		return err
	}
	found := false
	for _, ipv6 := range []bool{false, true} {
		name := "ufw-user-" + command.direction
		if ipv6 {
			name = "ufw6-user-" + command.direction
		}
		for _, chain := range m.host.Chains(func(p packet.Place) bool { return p.Chain == name }) {
			found = true
			if err := m.editUFWChain(command, chain, ipv6); err != nil {
				return err
			}
		}
		if file := boot.UFWRules("user", ipv6); m.files[file] != "" {
			found = true
			if err := m.editUFWFile(command, file, name, ipv6); err != nil {
				return err
			}
		}
	}
	if !found {
		return errors.New("ufw: the node has no ufw rules")
	}
	return nil
}

// editUFWChain makes the command's edits to a chain that is in force.
func (m *machine) editUFWChain(command ufwCommand, chain rules.Chain, ipv6 bool) error {
	at := chain.Policy.Place
	if at.Backend == packet.NFTables {
		return m.addToUFWChainInNFT(command, at, ipv6)
	}
	var lines []string
	for _, rule := range chain.Rules() {
		lines = append(lines, rule.Text)
	}
	edits, err := command.edits(lines, at.Chain, ipv6)
	for _, edit := range edits {
		verb := []string{"-I", at.Chain, strconv.Itoa(edit.index + 1)}
		switch {
		case edit.rule == nil:
			verb[0] = "-D"
		case edit.replaces:
			verb[0] = "-R"
		}
		if err := m.apply(slices.Concat(iptablesFor(at), verb, edit.rule)...); err != nil {
			return err
		}
	}
	return err
}

// addToUFWChainInNFT is for a chain that only nft has listed, or that stands for the output of ufw status.
func (m *machine) addToUFWChainInNFT(command ufwCommand, at packet.Place, ipv6 bool) error {
	hasLink := len(command.matches) > 0 && command.matches[0] != "--sport"
	if command.deletes || command.target != "ACCEPT" || hasLink {
		return errors.New("ufw: this command needs the output of iptables-save")
	}
	if command.prepends {
		at.Position = atStart
	}
	for _, t := range command.trafficOf(ipv6) {
		if err := m.apply(slices.Concat(addCommand(at), t.nft(), []string{"accept"})...); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) editUFWFile(command ufwCommand, file, chain string, ipv6 bool) error {
	var own, others []string
	for line := range strings.SplitSeq(m.files[file], "\n") {
		if strings.HasPrefix(line, "-A "+chain+" ") {
			own = append(own, line)
		} else if !strings.HasPrefix(line, "### tuple") {
			others = append(others, line)
		}
	}
	end := slices.Index(others, "COMMIT")
	if end < 0 {
		return fmt.Errorf("ufw: /%s has no COMMIT", file)
	}
	edits, err := command.edits(own, chain, ipv6)
	for _, edit := range edits {
		own = edit.appliedTo(own, chain)
	}
	m.setFiles(m.files.With(file, strings.Join(slices.Insert(others, end, own...), "\n")))
	return err
}

// ufwEdit inserts or replaces the rule at an index of a chain, or deletes it if rule is nil.
type ufwEdit struct {
	index    int
	replaces bool
	rule     []string
}

func (e ufwEdit) appliedTo(lines []string, chain string) []string {
	if e.replaces {
		lines = slices.Delete(slices.Clone(lines), e.index, e.index+1)
	}
	if e.rule == nil {
		return lines
	}
	return slices.Insert(slices.Clone(lines), e.index, "-A "+chain+" "+strings.Join(e.rule, " "))
}

func (c ufwCommand) trafficOf(ipv6 bool) []Traffic {
	return slices.DeleteFunc(slices.Clone(c.traffic), func(t Traffic) bool {
		hasAddress := t.Src.IsValid() || t.Dst.IsValid()
		return hasAddress && t.isIPv6() != ipv6
	})
}

// edits returns what the command does to a chain's rules, to be done in order.
func (c ufwCommand) edits(lines []string, chain string, ipv6 bool) (edits []ufwEdit, err error) {
	for _, t := range c.trafficOf(ipv6) {
		rule := slices.Concat(t.IPTables(), c.matches, []string{"-j", c.target})
		rule = appendIf(rule, c.target == "REJECT" && t.Protocol == packet.TCP, "--reject-with", "tcp-reset")
		edit := ufwEdit{index: indexOfTerms(lines, rule), replaces: true, rule: rule}
		sameTarget := edit.index >= 0 && strings.Contains(lines[edit.index], " -j "+c.target)
		switch {
		case edit.index >= 0 && c.isAmbiguous(lines, t):
			if sameTarget && !c.deletes {
				continue
			}
			return nil, errors.New("ufw: the node has rules for this port that may be one rule or two; that cannot be simulated")
		case c.deletes && sameTarget:
			edit.rule = nil
		case c.deletes, sameTarget:
			continue
		case edit.index >= 0 && (c.prepends || c.target == "ACCEPT"):
			// As a fix, an allow that replaced a deny could not be undone by deleting it.
			return nil, errors.New("ufw: the node has another rule for this very traffic, which ufw would replace or keep; " +
				"that cannot be simulated")
		case c.prepends:
			edit = ufwEdit{rule: rule}
		case edit.index < 0:
			edit = ufwEdit{index: len(lines), rule: rule}
		}
		edits = append(edits, edit)
		lines = edit.appliedTo(lines, chain)
	}
	return edits, nil
}

// isAmbiguous reports whether the lines for some traffic may not be those of the command's rule. To
// ufw, "53" is another rule than "53/tcp" and "53/udp", though they give the same lines.
func (c ufwCommand) isAmbiguous(lines []string, t Traffic) bool {
	if t.Ports == "" {
		return false
	}
	if len(c.traffic) > 1 && t.Protocol == packet.UDP {
		return false // its TCP half has been judged
	}
	twin := t
	twin.Protocol = packet.TCP
	if t.Protocol == packet.TCP {
		twin.Protocol = packet.UDP
	}
	hasTwin := indexOfTerms(lines, slices.Concat(twin.IPTables(), c.matches)) >= 0
	return hasTwin != (len(c.traffic) > 1)
}

// indexOfTerms finds the line that matches the same packets as a rule, whatever its target.
func indexOfTerms(lines, rule []string) int {
	want := termsOf(rule)
	return slices.IndexFunc(lines, func(line string) bool { return maps.Equal(termsOf(strings.Fields(line)), want) })
}

// termsOf returns a rule's options, spelled alike whether ufw or iptables-save wrote them.
func termsOf(words []string) map[string]string {
	terms := map[string]string{}
	for pair := range slices.Chunk(words, 2) {
		option := strings.Replace(pair[0], "ports", "port", 1)
		value := pair[len(pair)-1]
		if network, err := parseNetwork(value); err == nil {
			value = network.String()
		}
		if !slices.Contains([]string{"-A", "-m", "-j", "--comment", "--reject-with"}, option) {
			terms[option] = value
		}
	}
	return terms
}

var ufwServices = map[string]string{"ssh": "22/tcp", "OpenSSH": "22/tcp", "http": "80/tcp"}

// ufwRule is what follows "allow", with its ports and protocol still as text.
type ufwRule struct {
	src, dst        netip.Prefix
	ports, protocol string
}

// parseUFWRule reads ufw's short syntax, PORT[/PROTOCOL], or its long one, which is pairs of a keyword and a value.
func parseUFWRule(args []string) ([]Traffic, error) {
	var rule ufwRule
	shortWithComment := len(args) == 3 && args[1] == "comment"
	if len(args) == 1 || shortWithComment {
		rule.ports, rule.protocol, _ = strings.Cut(cmp.Or(ufwServices[args[0]], args[0]), "/")
		return rule.traffic()
	}
	if len(args) == 0 || len(args)%2 != 0 {
		return nil, errUFW
	}
	var previous string
	for pair := range slices.Chunk(args, 2) {
		keyword, value := pair[0], pair[1]
		var err error
		switch {
		case keyword == "proto":
			rule.protocol = value
		case keyword == "from":
			rule.src, err = parseUFWNetwork(value)
		case keyword == "to":
			rule.dst, err = parseUFWNetwork(value)
		case keyword == "port" && previous == "to":
			rule.ports = value
		case keyword == "port" && previous == "from" && value == EveryPort:
		case keyword == "comment":
		default:
			return nil, errUFW
		}
		if err != nil {
			return nil, fmt.Errorf("ufw: %w", err)
		}
		previous = keyword
	}
	return rule.traffic()
}

// parseUFWNetwork reads a network, an address, or "any".
func parseUFWNetwork(text string) (netip.Prefix, error) {
	if text == "any" {
		return netip.Prefix{}, nil
	}
	return parseNetwork(text)
}

// traffic returns what the rule allows. A port without a protocol is both TCP and UDP.
func (r ufwRule) traffic() (all []Traffic, err error) {
	t := Traffic{Src: r.src, Dst: r.dst}
	if r.ports == "" {
		if err := t.setProtocol(r.protocol); err != nil {
			return nil, errUFW
		}
		return []Traffic{t}, nil
	}
	for _, protocol := range strings.Fields(cmp.Or(r.protocol, "tcp udp")) {
		if err := t.setPorts(r.ports, protocol); err != nil {
			return nil, fmt.Errorf("ufw: %w", err)
		}
		all = append(all, t)
	}
	return all, nil
}
