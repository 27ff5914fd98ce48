package paste

import (
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/attempt"
)

const (
	tools = `(?:ip6?tables[\w-]*|nft|ipset|ipvsadm|ip|bridge|sysctl|ss|netstat|route|conntrack|ethtool|firewall-cmd|ufw|` +
		`kubectl|microk8s(?:\.kubectl)?|k3s|oc)`
	// virtualEnv is what Python and conda put before a prompt.
	virtualEnv = `(?:\([\w.-]+\) )?`
)

var (
	// hostPrompts capture a host and a command.
	hostPrompts = []*regexp.Regexp{
		// [root@host ~]#, as on Red Hat
		re(virtualEnv + `\[ ?[\w.-]+@([\w.-]+)(?:[ :][^]]*)?] ?[$#%]\s*(.*)`),
		// root@host:~#, as on Debian, and its kin in zsh and fish
		re(virtualEnv + `[\w.-]+@([\w.-]+)(?:: ?[~/][^$#%>]*| [^\s$#%>]+ ?|:| )?[$#%>]\s*(.*)`),
		// ┌──(me㉿host), the upper line of two
		re(`[┌╭][─\s]*[(\[]?[\w.-]+[@㉿]([\w.-]+)()`),
		// host:~ #, as on SUSE, Alpine and Gentoo
		re(`([A-Za-z][\w.-]*)(?::| )[~/][^\s$#]* ?[$#](?:\s+(.*)|$)`),
	}
	plainPrompt = re(`(?:(?:[$%❯λ]|[└╰]─+\S?|➜\s+\S+(?: git:\S+)?(?: ✗)?|[~/]\S* ?[$#]|(?:ba|z)?sh-[\d.]+[$#])(?:\s+|$)|` +
		`(?:PS [^>]*|[A-Z]:\\[^>]*)>\s*)(.*)`)
	// weakPrompt may as well be a comment, a heading or a trace of a script.
	weakPrompt   = re(`(?:([a-z][\w.-]*) ?)?(?:[#$]|\++ )\s*(.*)`)
	knownCommand = re(`(?:sudo (?:-\w+ )*)?(?:/\S*/)?(?:` + strings.Join([]string{
		`ip6?tables[\w-]*(?:$|\s+[-|(>]|:$)`,
		`(?:kubectl|oc|k|microk8s(?:\.kubectl)?|k3s) (?:-|get |describe |exec |run |kubectl )`,
		`cilium(?:-dbg)? (?:service|bpf|status)`,
		`nft (?:-|list )`,
		`ipset (?:-|list|save)`,
		`ip (?:-\w+ )*(?:a|addr|address|r|ro|route|l|link|rule|n|neigh|netns)(?:$|:$|\s+(?:[|(]|s\b|sh|l\b|list|get|exec))`,
		`bridge (?:-|fdb|link)`,
		`(?:ipvsadm|ipvsadm-save|ss|netstat|route|ifconfig|conntrack|ethtool|firewall-cmd)(?:$| -)`,
		`sysctl (?:-|net\.)`,
		`ufw status`,
		`(?:cat|tee|vim?|nano|less|e?grep(?: \S+)+) (?:-\w+ |<<\S+ |[|>] ?|sudo |tee )*/\S+`,
		`ssh \S+(?:$| sudo | ` + tools + `)`,
	}, "|") + `)`)
	// namesAddress tells "curl 10.0.0.5" from "curl fails".
	namesAddress = regexp.MustCompile(`\w[.:/]\w|://| \d+$| localhost| \\$`)
)

// parsePrompt reads a line with a shell prompt, or a bare command.
func parsePrompt(line string) (command, bool) {
	if strings.ContainsAny(line, "$#%>┌╭") {
		for _, prompt := range hostPrompts {
			if m := prompt.FindStringSubmatch(line); m != nil {
				return newCommand(m[1], m[2]), true
			}
		}
	}
	if m := plainPrompt.FindStringSubmatch(line); m != nil {
		c := newCommand("", m[1])
		busyboxPrompt := strings.HasPrefix(line, "/ #") || strings.HasPrefix(line, "/ $")
		c.inContainer = busyboxPrompt && c.host == ""
		return c, true
	}
	if m := weakPrompt.FindStringSubmatch(line); m != nil && isCommand(m[2]) {
		return newCommand(m[1], m[2]), true
	}
	if isCommand(line) {
		return newCommand("", strings.TrimSuffix(line, ":")), true
	}
	return command{}, false
}

// isCommand reports whether a line is a command even with no prompt before it.
func isCommand(line string) bool {
	if knownCommand.MatchString(line) {
		return true
	}
	return attempt.IsCommand(sudo.ReplaceAllString(line, "")) && namesAddress.MatchString(line)
}
