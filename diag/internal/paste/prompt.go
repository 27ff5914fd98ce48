package paste

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/attempt"
)

const tools = `(?:ip6?tables[\w-]*|nft|ipset|ipvsadm|ip|bridge|sysctl|ss|netstat|route|conntrack|ethtool|firewall-cmd|ufw|kubectl|microk8s(?:\.kubectl)?|k3s|oc)`

var (
	// hostPrompts capture a host and a command.
	hostPrompts = []*regexp.Regexp{
		regexp.MustCompile(`^(?:\([\w.-]+\) )?\[ ?[\w.-]+@([\w.-]+)(?:[ :][^]]*)?] ?[$#%]\s*(.*)`),                   // Red Hat
		regexp.MustCompile(`^(?:\([\w.-]+\) )?[\w.-]+@([\w.-]+)(?:: ?[~/][^$#%>]*| [^\s$#%>]+ ?|:| )?[$#%>]\s*(.*)`), // Debian, zsh, fish
		regexp.MustCompile(`^[┌╭][─\s]*[(\[]?[\w.-]+[@㉿]([\w.-]+)()`),                                                // the upper line of two
		regexp.MustCompile(`^([A-Za-z][\w.-]*)(?::| )[~/][^\s$#]* ?[$#](?:\s+(.*)|$)`),                               // SUSE, Alpine, Gentoo
	}
	plainPrompt = regexp.MustCompile(`^(?:[$%❯λ]|[└╰]─+\S?|➜\s+\S+(?: git:\S+)?(?: ✗)?|PS [^>]*>|[A-Z]:\\[^>]*>|[~/]\S* ?[$#]|(?:ba|z)?sh-[\d.]+[$#])(?:\s+(.*)|$)`)
	// weakPrompt may as well be a comment, a heading or a trace of a script.
	weakPrompt = regexp.MustCompile(`^(?:([a-z][\w.-]*) ?)?(?:[#$]|\++ )\s*(.*)`)
	// knownCommand is a line that is a command even with no prompt before it.
	knownCommand = regexp.MustCompile(`^(?:sudo (?:-\w+ )*)?(?:/\S*/)?(?:` +
		`ip6?tables[\w-]*(?:$|\s+[-|(>]|:$)|(?:kubectl|oc|k|microk8s(?:\.kubectl)?|k3s) (?:-|get |describe |exec |run |kubectl )|cilium(?:-dbg)? (?:service|bpf|status)|nft (?:-|list )|ipset (?:-|list|save)|` +
		`ip (?:-\w+ )*(?:a|addr|address|r|ro|route|l|link|rule|n|neigh|netns)(?:$|:$|\s+(?:[|(]|s\b|sh|l\b|list|get|exec))|bridge (?:-|fdb|link)|` +
		`(?:ipvsadm|ipvsadm-save|ss|netstat|route|conntrack|ethtool|firewall-cmd)(?:$| -)|sysctl (?:-|net\.)|ufw status|` +
		`(?:cat|tee|vim?|nano|less|e?grep(?: \S+)+) (?:-\w+ |<<\S+ |[|>] ?|sudo |tee )*/\S+|ssh \S+(?:$| sudo | ` + tools + `))`)
	mention = regexp.MustCompile("[`\"']((?:sudo )?" + tools + "\\b[^`]*?)[`\"'](?:\\W|$)|\\b(ip6?tables[\\w-]*(?: -t \\w+| --?[A-Za-z-]+)*(?: ?\\| ?\\w+)?)")

	harmlessFilter  = regexp.MustCompile(`^\s*(?:sudo )?(?:less|more|cat|tee|column|pbcopy|xclip|wl-copy|clip|jq(?: '?\.'?)?\s*$|python3? -m json)`)
	filterCommand   = regexp.MustCompile(`^(?:[ezf]?grep|rg|head|tail|sed|awk|diff)\b`)
	configPath      = regexp.MustCompile(`/etc/(?:sysctl|iptables|sysconfig/|nftables|ufw/|firewalld/)|/lib/sysctl\.d/|\bsysctl\.(?:conf|d)\b|\brules\.v[46]\b`)
	afterCall       = regexp.MustCompile(`(?:[|(#]|\s[\d&]?>).*`)
	remoteCall      = regexp.MustCompile(`\b(?:ssh|exec|debug) `)
	ansibleArgument = regexp.MustCompile(` -a (?:'([^']*)'|"([^"]*)")`)
	separator       = regexp.MustCompile(`;|&&|\|\|`)
	sudo            = regexp.MustCompile(`^(?:(?:sudo|doas)(?: -\w+)* |chroot /host |watch(?: -\S+)* )+`)
)

// command is a command line, which the output after it belongs to.
type command struct {
	line string
	// host is where it ran, and pod is NAMESPACE/NAME, or /NAME, if it ran in one.
	host, pod string
	// otherNamespace says that it ran in some other network namespace.
	otherNamespace bool
	// onManyHosts says that it is a loop which runs something on each of several.
	onManyHosts bool
	// opensShell says that it opens a shell on the host or in the pod, for the commands that follow.
	opensShell bool
	// inContainer says that its prompt is that of busybox in a container.
	inContainer bool
}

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
		c.inContainer = c.host == "" && (strings.HasPrefix(line, "/ #") || strings.HasPrefix(line, "/ $"))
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
	return knownCommand.MatchString(line) || namesAddress.MatchString(line) && attempt.IsCommand(sudo.ReplaceAllString(line, ""))
}

var (
	// namesAddress tells "curl 10.0.0.5" from "curl fails".
	namesAddress = regexp.MustCompile(`\w[.:/]\w|://| \d+$| localhost`)
	shell        = regexp.MustCompile(`^(?:(?:/\S*/)?(?:ba|a|z)?sh|su|sudo(?: -i| su)?)?$`)
	shellCall    = regexp.MustCompile(`^(?:/\S*/)?(?:ba|a|z)?sh -c `)
)

// newCommand sees through the wrappers that run a command somewhere else.
func newCommand(host, line string) command {
	c := command{host: host, line: sudo.ReplaceAllString(strings.TrimSpace(line), "")}
	words := strings.Fields(c.line)
	verb := slices.IndexFunc(words, func(w string) bool { return w == "exec" || w == "debug" || w == "run" })
	var target string
	switch {
	case len(words) < 2:
	case words[0] == "for":
		c.onManyHosts = remoteCall.MatchString(c.line)
	case words[0] == "ansible":
		if m := ansibleArgument.FindStringSubmatch(c.line); m != nil {
			c.line = m[1] + m[2]
		}
	case words[0] == "ssh":
		target, words = operand(words[1:], "-i", "-p", "-o", "-l", "-J", "-F")
		c.host = target[strings.IndexByte(target, '@')+1:]
	case words[0] == "minikube" && words[1] == "ssh":
		c.host, words = "minikube", words[2:]
		if len(words) > 1 && (words[0] == "-n" || words[0] == "--node") {
			c.host, words = words[1], words[2:]
		}
	case (words[0] == "docker" || words[0] == "podman") && words[1] == "exec":
		c.host, words = operand(words[2:], "-u", "-e", "-w")
		target = c.host
	case words[0] == "ip" && words[1] == "netns", words[0] == "nsenter" && !strings.Contains(c.line, " 1 "):
		c.otherNamespace = true
	case verb > 0 && kubectl.MatchString(words[0]):
		var namespace string
		if i := slices.Index(words, "-n"); i >= 0 && i+1 < len(words) && !slices.Contains(words[:i], "--") {
			namespace = words[i+1]
		}
		target, words = operand(words[verb+1:], "-n", "--namespace", "-c", "--container", "--image", "--restart")
		c.host, c.pod = "", namespace+"/"+path.Base(target)
		if strings.HasPrefix(target, "node/") {
			c.host, c.pod = path.Base(target), ""
		}
	}
	if target != "" || c.host != host {
		words = words[slices.Index(words, "--")+1:]
		c.line = shellCall.ReplaceAllString(strings.Join(words, " "), "")
		if strings.IndexAny(c.line, `"'`) == 0 {
			c.line = strings.Replace(c.line[1:], c.line[:1], "", 1)
		}
		c.line = sudo.ReplaceAllString(c.line, "")
		c.opensShell = shell.MatchString(c.line)
	}
	if c.host == "localhost" {
		c.host = ""
	}
	return c
}

// operand returns the first word that is no flag or a flag's value, and those after it.
func operand(words []string, flagsWithValue ...string) (string, []string) {
	for i := 0; i < len(words); i++ {
		if slices.Contains(flagsWithValue, words[i]) {
			i++
		} else if !strings.HasPrefix(words[i], "-") {
			return words[i], words[i+1:]
		}
	}
	return "", nil
}

// mentioned returns the command that a sentence quotes, as in "the output of `ss -lnt`:".
func mentioned(prose string) command {
	if all := mention.FindAllStringSubmatch(prose, 2); len(all) == 1 {
		return newCommand("", all[0][1]+all[0][2])
	}
	return command{}
}

// filtered reports whether the output may have lost lines on its way.
func (c command) filtered() bool {
	stages := strings.Split(strings.ReplaceAll(c.line, "||", ";"), "|")
	return filterCommand.MatchString(c.line) ||
		slices.ContainsFunc(stages[1:], func(stage string) bool { return !harmlessFilter.MatchString(stage) })
}

// showsConfig reports whether it prints a file of settings, which the running host need not follow.
func (c command) showsConfig() bool {
	return configPath.MatchString(c.line) && !strings.HasPrefix(c.line, "sysctl ")
}

// calls returns the calls of a tool in the command line, without their pipes and remarks.
func (c command) calls(tool *regexp.Regexp) []string {
	var calls []string
	for _, call := range separator.Split(c.line, -1) {
		call = afterCall.ReplaceAllString(call, "")
		if call = sudo.ReplaceAllString(strings.TrimSpace(call), ""); tool.MatchString(call) {
			calls = append(calls, call)
		}
	}
	return calls
}

var (
	hostAfterCue = regexp.MustCompile(`(?i)\b(?:on|from|of|at|for|node|host)[\s:]+(?:the |my |node |host )*([a-z][\w.-]*\d[\w-]*|\d{1,3}(?:\.\d{1,3}){3}\b|\d{1,3}\b)`)
	hostAlone    = regexp.MustCompile(`(?i)^(?:(?:and )?(?:on|from|node|host):? ([a-z][\w.-]*)|([a-z][\w.-]*\d[\w-]*))(?: \(.*\))?$`)
	hostByRole   = regexp.MustCompile(`(?i)(?:^|\b(?:on|from|of) )(?:the |my |a )?(?:(master|control[ -]plane|worker|agent)\b|((?:an)?other|second|third) (?:node|host|machine|server|worker|one))`)
	notHost      = regexp.MustCompile(`(?i)^(?:ipv?[46].*|ip6tables.*|v\d.*|k[038]s|rke2|microk8s|ec2|(?:eth|ens|enp|eno|cni|docker|tunl|flannel\.)\d.*|(?:centos|rhel|ubuntu|debian|edit|update|step)[\d.]+|ports?|rules)$`)
)

// headingLength is the longest caption that needs no colon to lead into a piece.
const headingLength = 60

// hostIn returns the word by which a caption seems to name a node.
func hostIn(caption string) string {
	if len(caption) > headingLength && !strings.HasSuffix(strings.TrimRight(caption, "*_ "), ":") || strings.HasPrefix(caption, "/*") {
		return "" // no heading, and no lead-in
	}
	caption = strings.Trim(strings.NewReplacer("`", "", "*", "").Replace(caption), " #=-_:[]<>")
	if m := hostAlone.FindStringSubmatch(caption); m != nil && !notHost.MatchString(m[1]+m[2]) {
		return m[1] + m[2]
	}
	for _, m := range hostAfterCue.FindAllStringSubmatch(caption, -1) {
		// A bare number needs a word for a node beside it: it may be a port.
		number := strings.Trim(m[1], "0123456789") == ""
		if !notHost.MatchString(m[1]) && (!number || strings.Contains(strings.ToLower(caption), "node")) {
			return strings.TrimRight(m[1], ".-")
		}
	}
	if m := hostByRole.FindStringSubmatch(caption); m != nil {
		return strings.ToLower(strings.ReplaceAll(m[1]+m[2], " ", "-"))
	}
	return ""
}
