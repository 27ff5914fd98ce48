package paste

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// command is a command line, which the output after it belongs to.
type command struct {
	// line is without the wrappers that run it as root or somewhere else.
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

var (
	sudo            = regexp.MustCompile(`^(?:(?:sudo|doas)(?: -\w+)* |chroot /host |watch(?: -\S+)* )+`)
	remoteCall      = regexp.MustCompile(`\b(?:ssh|exec|debug) `)
	ansibleArgument = regexp.MustCompile(` -a (?:'([^']*)'|"([^"]*)")`)
	shell           = regexp.MustCompile(`^(?:(?:/\S*/)?(?:ba|a|z)?sh|su|sudo(?: -i| su)?)?$`)
	shellCall       = regexp.MustCompile(`^(?:/\S*/)?(?:ba|a|z)?sh -c `)
)

// newCommand sees through the wrappers that run a command somewhere else.
func newCommand(host, line string) command {
	c := command{host: host, line: sudo.ReplaceAllString(strings.TrimSpace(line), "")}
	if words := strings.Fields(c.line); len(words) >= 2 {
		c.unwrap(words)
	}
	if c.host == "localhost" {
		c.host = ""
	}
	return c
}

func (c *command) unwrap(words []string) {
	program, verb := words[0], words[1]
	isContainerTool := program == "docker" || program == "podman"
	switch {
	case program == "for":
		c.onManyHosts = remoteCall.MatchString(c.line)
	case program == "ansible":
		if m := ansibleArgument.FindStringSubmatch(c.line); m != nil {
			c.line = m[1] + m[2]
		}
	case program == "ssh":
		target, rest := operand(words[1:], "-i", "-p", "-o", "-l", "-J", "-F")
		c.host = target[strings.IndexByte(target, '@')+1:]
		c.setRemoteLine(rest)
	case program == "minikube" && verb == "ssh":
		c.unwrapMinikube(words[2:])
	case isContainerTool && verb == "exec":
		container, rest := operand(words[2:], "-u", "-e", "-w")
		c.host = container
		c.setRemoteLine(rest)
	case program == "ip" && verb == "netns":
		c.otherNamespace = true
	case program == "nsenter":
		c.otherNamespace = !strings.Contains(c.line, " 1 ") // process 1 is in the node's
	case kubectl.MatchString(program):
		c.unwrapKubectl(words)
	}
}

func (c *command) unwrapMinikube(words []string) {
	c.host = "minikube"
	if len(words) > 1 && slices.Contains([]string{"-n", "--node"}, words[0]) {
		c.host = words[1]
		words = words[2:]
	}
	c.setRemoteLine(words)
}

func (c *command) unwrapKubectl(words []string) {
	verb := slices.IndexFunc(words, func(w string) bool { return w == "exec" || w == "debug" || w == "run" })
	if verb < 0 || slices.Contains(words[:verb], "get") {
		return
	}
	target, rest := operand(words[verb+1:], "-n", "--namespace", "-c", "--container", "--image", "--restart")
	if node, ok := strings.CutPrefix(target, "node/"); ok {
		c.host = node
	} else {
		c.host = ""
		c.pod = namespaceIn(words) + "/" + path.Base(target)
	}
	c.setRemoteLine(rest)
}

// namespaceIn returns the namespace that the options of kubectl name, or "".
func namespaceIn(words []string) string {
	for i, word := range words {
		if word == "--" {
			break
		}
		if namespace, ok := strings.CutPrefix(word, "--namespace="); ok {
			return namespace
		}
		isOption := word == "-n" || word == "--namespace"
		if isOption && i+1 < len(words) {
			return words[i+1]
		}
	}
	return ""
}

// setRemoteLine takes the words after a wrapper's target for the command.
func (c *command) setRemoteLine(words []string) {
	words = words[slices.Index(words, "--")+1:]
	line := shellCall.ReplaceAllString(strings.Join(words, " "), "")
	if strings.IndexAny(line, `"'`) == 0 {
		line = strings.Replace(line[1:], line[:1], "", 1)
	}
	c.line = sudo.ReplaceAllString(line, "")
	c.opensShell = shell.MatchString(c.line)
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

var (
	filterCommand  = re(`(?:[ezf]?grep|rg|head|tail|sed|awk|diff)\b`)
	harmlessFilter = re(`\s*(?:sudo )?(?:less|more|cat|tee|column|pbcopy|xclip|wl-copy|clip|jq(?: '?\.'?)?\s*$|python3? -m json)`,
		`\s*`+regexp.QuoteMeta(dropAnnotations))
)

// filtered reports whether the output may have lost lines on its way.
func (c command) filtered() bool {
	stages := strings.Split(strings.ReplaceAll(c.line, "||", ";"), "|")
	return filterCommand.MatchString(c.line) ||
		slices.ContainsFunc(stages[1:], func(stage string) bool { return !harmlessFilter.MatchString(stage) })
}

var configPath = regexp.MustCompile(`/etc/(?:sysctl|iptables|sysconfig/|nftables|ufw/|firewalld/)|/lib/sysctl\.d/|` +
	`\bsysctl\.(?:conf|d)\b|\brules\.v[46]\b`)

// showsConfig reports whether it prints a file of settings, which the running host need not follow.
func (c command) showsConfig() bool {
	return configPath.MatchString(c.line) && !strings.HasPrefix(c.line, "sysctl ")
}

var (
	separator = regexp.MustCompile(`;|&&|\|\|`)
	afterCall = regexp.MustCompile(`(?:[|(#]|\s[\d&]?>).*`)
)

// calls returns the calls of a tool in the command line, without their pipes and remarks.
func (c command) calls(tool *regexp.Regexp) []string {
	var calls []string
	for _, call := range separator.Split(c.line, -1) {
		call = strings.TrimSpace(afterCall.ReplaceAllString(call, ""))
		call = sudo.ReplaceAllString(call, "")
		if tool.MatchString(call) {
			calls = append(calls, call)
		}
	}
	return calls
}

var (
	grepNumbers = regexp.MustCompile(`grep (?:-\w+ )*-\w*n`)
	lineNumber  = regexp.MustCompile(`^\d+[:-]`)
)

// withoutLineNumber strips a line of the number that grep -n puts before it.
func (c command) withoutLineNumber(line string) string {
	if lineNumber.MatchString(line) && grepNumbers.MatchString(c.line) {
		return lineNumber.ReplaceAllString(line, "")
	}
	return line
}

var (
	printsOneSetting = regexp.MustCompile(`^(?:cat /proc/sys/|sysctl -n )(net[\w./-]+)$`)
	// pathAsSysctl spells a path under /proc/sys as sysctl does, which swaps dots and slashes.
	pathAsSysctl = strings.NewReplacer("/", ".", ".", "/")
)

// asSetting returns the line that sysctl would print, if the command prints just
// the value of one setting and the given line is that. Otherwise it returns "".
func (c command) asSetting(line string) string {
	if !isNumber(line) {
		return ""
	}
	m := printsOneSetting.FindStringSubmatch(c.line)
	if m == nil {
		return ""
	}
	name := m[1]
	if strings.HasPrefix(name, "net/") {
		name = pathAsSysctl.Replace(name)
	}
	return name + " = " + line
}
