package attempt

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// command is what a command line says of the connection that it makes.
type command struct {
	// program is curl, wget, nc, telnet or nmap.
	program string
	// host and port are as typed, so either may be a variable.
	host, port string
	url        string
	protocol   packet.Protocol
	// options has the values of each option, and "" for one that takes none.
	options map[string][]string
	// followed says that a pipe or another command shares the line, and may print anything.
	followed bool
	// inLoop says that the output is that of several calls.
	inLoop bool
	// echoesStatus says that "echo $?" follows.
	echoesStatus bool
}

// optionsWithValue lists, for each program, the options that take a value.
var optionsWithValue = map[string][]string{
	"curl": strings.Fields(`-A -b -c -C -d -D -e -E -F -H -K -m -o -r -T -u -U -w -x -X -y -Y -z --cacert --capath --cert
		--connect-timeout --connect-to --cookie --data --data-binary --data-raw --data-urlencode --dump-header --form --header
		--interface --json --key --local-port --max-redirs --max-time --noproxy --output --proxy --referer --request --resolve
		--retry --retry-delay --retry-max-time --socks5 --unix-socket --upload-file --user --user-agent --write-out`),
	"wget": strings.Fields(`-a -e -o -O -P -t -T -U -w -Y --connect-timeout --header --output-document --password --post-data
		--read-timeout --timeout --tries --user --user-agent`),
	"nc":     strings.Fields(`-e -G -i -p -q -s -w -W -x -X --proxy --wait`),
	"telnet": strings.Fields(`-b -e -l -n`),
	"nmap":   strings.Fields(`-e -g -p -S --host-timeout --max-retries --min-rate --script --top-ports`),
}

var otherNames = map[string]string{"ncat": "nc", "netcat": "nc"}

var (
	// shellWord matches one word with its quotes, or an operator. The shell's
	// own grammar would take a placeholder such as <node-ip> for a redirection.
	shellWord = regexp.MustCompile(`\d?>&\d|&>\S*|(?:"[^"]*"|'[^']*'|\$\([^)]*\)|<\w[\w -]*>|[^\s|;&])+|[|;&]+`)
	redirect  = regexp.MustCompile(`^(?:[\d&]?>>?|<(?:/|$))`)
	unquote   = strings.NewReplacer(`"`, "", `'`, "")
	// preamble matches what may stand before the program without changing the connection.
	preamble = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`(?:time|busybox|env|sudo|timeout(?: -\S+)* [\d.]+[sm]?) +`,
		`\w+=(?:"[^"]*"|'[^']*'|[^\s;])*;? +`,
		`echo\b[^|;]*\| *`,
		`(?:date|clear|hostname|echo|sleep|cd|export|unset)\b[^|;&]*(?:;|&&) *`,
		`(?:for|while) [^;]*; *do +`,
	}, "|") + `)*`)
	loop       = regexp.MustCompile(`; *do `)
	statusEcho = regexp.MustCompile(`^; echo [^;|]*\$\?"?$`)
	program    = regexp.MustCompile(`^(?:\S*/)?(?:curl|wget|nc|ncat|netcat|telnet|nmap)(?:\.exe)? `)
	// secondCall matches a further command that dials, whose output cannot be told from the first's.
	secondCall = regexp.MustCompile(`[;&|] *(?:curl|wget|nc|telnet|nmap) `)
)

func withoutPreamble(line string) string { return line[len(preamble.FindString(line)):] }

func parseCommand(line string) (command, bool) {
	before := preamble.FindString(line)
	line = line[len(before):]
	if !program.MatchString(line) || secondCall.MatchString(line) {
		return command{}, false
	}
	words := shellWord.FindAllString(line, -1)
	name := strings.TrimSuffix(path.Base(words[0]), ".exe")
	c := command{program: cmp.Or(otherNames[name], name), protocol: packet.TCP, options: map[string][]string{}}
	c.followed = strings.ContainsAny(before, ";&")
	c.inLoop = loop.MatchString(before)
	operands := c.takeOptions(words[1:])
	if len(operands) == 0 {
		return command{}, false
	}
	var ok bool
	switch c.program {
	case "curl", "wget":
		indirect := c.has("-x", "--proxy", "--socks5", "--connect-to", "--unix-socket")
		ok = len(operands) == 1 && !indirect && c.takeURL(operands[0])
	case "nc", "telnet":
		ok = !c.has("-x", "--proxy") && c.takeHostAndPort(operands)
	case "nmap":
		ok = true // its output names the hosts and ports
	}
	return c, ok
}

// takeOptions records the options among a call's words, and returns its operands.
func (c *command) takeOptions(words []string) (operands []string) {
	for i := 0; i < len(words); i++ {
		word := words[i]
		switch {
		case strings.ContainsAny(word[:1], "#("):
			return operands // a remark
		case redirect.MatchString(word):
			if redirect.FindString(word) == word {
				i++ // the file is the next word
			}
		case strings.ContainsAny(word[:1], "|;&"):
			c.followed = true
			c.echoesStatus = statusEcho.MatchString(strings.Join(words[i:], " "))
			return operands
		case word[0] == '-':
			name, value := c.takeFlags(unquote.Replace(word))
			if value == "" && c.takesValue(name) && i+1 < len(words) {
				i++
				value = unquote.Replace(words[i])
			}
			c.options[name] = append(c.options[name], value)
		default:
			operands = append(operands, unquote.Replace(word))
		}
	}
	return operands
}

// takeFlags returns the last option in a word such as -sm5, with the value
// that is joined to it. It records the options before that one.
func (c *command) takeFlags(word string) (name, value string) {
	joinsNoFlags := c.program == "nmap" && !strings.HasPrefix(word, "-p")
	if strings.HasPrefix(word, "--") || joinsNoFlags {
		name, value, _ = strings.Cut(word, "=")
		return name, value
	}
	for i := 1; i < len(word); i++ {
		name = "-" + word[i:i+1]
		if c.takesValue(name) || i == len(word)-1 {
			return name, word[i+1:]
		}
		c.options[name] = []string{""}
	}
	return word, ""
}

func (c *command) takesValue(option string) bool {
	return slices.Contains(optionsWithValue[c.program], option)
}

func (c *command) has(options ...string) bool {
	return slices.ContainsFunc(options, func(option string) bool { return c.options[option] != nil })
}

const (
	variable    = `\$\w+|\$\{\w+}|\$\([^)]*\)|<[\w .-]+>|\{\w+}`
	hostPattern = `\[[\da-fA-F:.]+]|(?:[\w.*-]|` + variable + `)+`
)

var (
	// urlParts captures the scheme, host, port and path. net/url refuses placeholders.
	urlParts = regexp.MustCompile(`^(?:(https?|telnet)://)?(?:[^/@\s]+@)?(` + hostPattern + `)` +
		`(?::(\d+|` + variable + `))?(/[^?#]*)?(?:[?#].*)?$`)
	hostAndPort = regexp.MustCompile(`^(` + hostPattern + `|[\da-fA-F:]+)[ :](\d+|` + variable + `)$`)
	hostHeader  = regexp.MustCompile(`(?i)^host: *([\w.-]+)`)
)

var defaultPorts = map[string]string{"http": "80", "https": "443", "telnet": "23"}

// takeURL leaves the user's name, password and query out of the URL.
func (c *command) takeURL(operand string) bool {
	m := urlParts.FindStringSubmatch(operand)
	if m == nil {
		return false
	}
	scheme, site := cmp.Or(m[1], "http"), m[2]
	c.host = strings.Trim(site, "[]")
	c.port = cmp.Or(m[3], defaultPorts[scheme])
	for _, entry := range c.options["--resolve"] {
		if address, ok := strings.CutPrefix(entry, site+":"+c.port+":"); ok {
			c.host = strings.Trim(address, "[]")
		}
	}
	for _, header := range slices.Concat(c.options["-H"], c.options["--header"]) {
		if named := hostHeader.FindStringSubmatch(header); named != nil {
			site = named[1]
		}
	}
	if m[3] != "" {
		site += ":" + m[3]
	}
	if scheme != "telnet" {
		c.url = scheme + "://" + site + m[4]
	}
	return true
}

func (c *command) takeHostAndPort(operands []string) bool {
	if c.program == "nc" && c.has("-l", "--listen") {
		return false
	}
	if c.has("-u", "--udp") {
		c.protocol = packet.UDP
	}
	m := hostAndPort.FindStringSubmatch(strings.Join(operands, " "))
	if m == nil {
		return false
	}
	c.host, c.port = strings.Trim(m[1], "[]"), m[2]
	return true
}

// takeTargetFrom replaces variables by the host and port that the output names.
// It reports false if the port stays unknown, or if another one was dialled, as
// when the environment names a proxy.
func (c *command) takeTargetFrom(output string) bool {
	m := namedTarget.FindStringSubmatch(output)
	if m == nil {
		return isPort(c.port)
	}
	host, port := strings.Trim(m[1]+m[2], "[]"), m[3]
	if isPort(c.port) && port != c.port && !httpAnswer.MatchString(output) {
		return false
	}
	if c.host == "" || strings.Contains(c.host, "$") {
		c.host = host
	}
	if !isPort(c.port) {
		c.port = port
	}
	if strings.Contains(c.url, "$") {
		c.url = ""
	}
	return isPort(c.port) && c.host != ""
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}
