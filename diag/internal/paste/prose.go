package paste

import (
	"regexp"
	"strings"
)

// This file takes from prose the little that it says of the next piece: which
// command printed that, and on which node.

const (
	// captionLength is the longest line of prose that counts as a caption.
	captionLength = 160
	// headingLength is the longest caption that needs no colon to lead into a piece.
	headingLength = 60
)

var (
	// ruleLike matches what may be a rule, or the tail of one.
	ruleLike = regexp.MustCompile(`(?:^|\s)-[AI]\s+[A-Za-z][\w-]+\s+(?:\d+\s+)?[-!]|(?:^|\s)-[jg]\s+[A-Z]{2}|` +
		`\s--\s+\S+\s+\S+\s+\S+/\d+\s|` +
		`\b(?:(?:tcp|udp|th) [sd]port|ip6? [sd]addr|ct state|[io]ifname|meta (?:mark|l4proto))\s.*` +
		`\b(?:accept|drop|reject|jump|goto|dnat|masquerade)\b`)
	// quotesCommand matches a sentence that has the tool's name before the rule.
	quotesCommand = regexp.MustCompile(`\b(?:ip6?tables\S*|nft|firewall-cmd)\s+(?:-|add|insert)`)
	mention       = regexp.MustCompile("[`\"']((?:sudo )?" + tools + "\\b[^`]*?)[`\"'](?:\\W|$)|" +
		`\b(ip6?tables[\w-]*(?: -t \w+| --?[A-Za-z-]+)*(?: ?\| ?\w+)?)`)
)

// bugtoolError is what cilium-bugtool writes after the output of a command that failed.
const bugtoolError = "Error while running '"

func (s *splitter) takeProse(line string) {
	lostRule := ruleLike.MatchString(line) && !quotesCommand.MatchString(line)
	if lostRule {
		s.lose("this looks like a rule, but is not part of a listing that can be read")
	}
	cutShort := lostRule || strings.HasPrefix(line, bugtoolError)
	if s.open != nil && cutShort {
		s.open.Fragment = true
	}
	s.prose++
	s.noteMessage(line)
	if s.block == nil {
		s.followMention(line)
	}
	// Only a listing of a host's state goes on after a remark.
	if s.open != nil {
		if s.prose > remarkLines || s.open.shape.kind != HostState {
			s.close()
		}
	}
	// Of a long paragraph, only the last sentence leads into what follows.
	if i := strings.LastIndex(line, ". "); i >= 0 && len(line) > captionLength {
		line = line[i+2:]
	}
	s.setCaption(line)
}

// followMention takes a command that prose mentions for the source of the next
// piece. Other prose may end the reach of the last command.
func (s *splitter) followMention(line string) {
	// The first line after a command is more likely its error than the writer's.
	mayBeError := s.command.line != "" && s.outputs == 0 && s.prose <= 1
	if c := mentioned(line); c.line != "" && !mayBeError {
		s.command = c
		s.outputs = 0
		s.prose = min(s.prose, remarkLines)
		return
	}
	leadsOn := s.outputs > 0 && strings.HasSuffix(line, ":")
	if leadsOn || s.prose > remarkLines {
		s.forgetCommand()
	}
}

// mentioned returns the listing command that a caption quotes, as in "the output of `ss -lnt`:".
func mentioned(prose string) command {
	if len(prose) > captionLength {
		return command{}
	}
	all := mention.FindAllStringSubmatch(prose, 2)
	if len(all) != 1 {
		return command{}
	}
	c := newCommand("", all[0][1]+all[0][2])
	if changesRules.MatchString(c.line) {
		return command{}
	}
	return c
}

func (s *splitter) setCaption(line string) {
	if strings.Trim(line, "=-_*#~ ") == "" {
		return // an underline
	}
	s.caption = ""
	if len(line) <= captionLength {
		s.caption = line
	}
	if hint := hostIn(s.caption); hint != "" {
		s.hint = hint
	}
}

var (
	hostAfterCue = regexp.MustCompile(`(?i)\b(?:on|from|of|at|for|node|host)[\s:]+(?:the |my |node |host )*` +
		`([a-z][\w.-]*\d[\w-]*|\d{1,3}(?:\.\d{1,3}){3}\b|\d{1,3}\b)`)
	hostAlone  = regexp.MustCompile(`(?i)^(?:(?:and )?(?:on|from|node|host):? ([a-z][\w.-]*)|([a-z][\w.-]*\d[\w-]*))(?: \(.*\))?$`)
	hostByRole = regexp.MustCompile(`(?i)(?:^|\b(?:on|from|of) )(?:the |my |a )?` +
		`(?:(master|control[ -]plane|worker|agent)\b|((?:an)?other|second|third) (?:node|host|machine|server|worker|one))`)
	notHost = regexp.MustCompile(`(?i)^(?:ipv?[46].*|ip6tables.*|v\d.*|k[038]s|rke2|microk8s|ec2|ports?|rules|` +
		`(?:eth|ens|enp|eno|cni|docker|tunl|flannel\.)\d.*|(?:centos|rhel|ubuntu|debian|edit|update|step)[\d.]+)$`)
	withoutEmphasis = strings.NewReplacer("`", "", "*", "")
)

// hostIn returns the word by which a caption seems to name a node.
func hostIn(caption string) string {
	leadsIn := len(caption) <= headingLength || strings.HasSuffix(strings.TrimRight(caption, "*_ "), ":")
	isRuleComment := strings.HasPrefix(caption, "/*")
	if !leadsIn || isRuleComment {
		return ""
	}
	caption = strings.Trim(withoutEmphasis.Replace(caption), " #=-_:[]<>")
	if m := hostAlone.FindStringSubmatch(caption); m != nil && !notHost.MatchString(m[1]+m[2]) {
		return m[1] + m[2]
	}
	for _, m := range hostAfterCue.FindAllStringSubmatch(caption, -1) {
		mayBePort := isNumber(m[1]) && !strings.Contains(strings.ToLower(caption), "node")
		if !mayBePort && !notHost.MatchString(m[1]) {
			return strings.TrimRight(m[1], ".-")
		}
	}
	if m := hostByRole.FindStringSubmatch(caption); m != nil {
		return strings.ToLower(strings.ReplaceAll(m[1]+m[2], " ", "-"))
	}
	return ""
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
