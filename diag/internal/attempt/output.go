package attempt

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// anyLine matches a text in which some line starts with one of the patterns.
func anyLine(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[ \t]*(?:` + strings.Join(patterns, "|") + `)`)
}

// These match the programs' own messages. Each is tied to the start of a line,
// so that a sentence which quotes one does not count.
var (
	// message matches a line that may give an error's cause. curl's can follow its progress meter.
	message = anyLine(
		`(?:[\d :-]*)curl: \(\d+\).*`, `(?:wget|nc|Ncat|telnet): .*`, `(?:\* +)?(?:[cC]onnect to|Immediate connect fail) .*`,
		`\* .*`, `Connecting to .*`, `HTTP request sent.*`, `failed: .*`, `\S+ [\[(][\da-f.:]+[\])].*`,
		`(?:Connection (?:refused|timed out)|No route to host)\.?$`)
	// failure matches the line with which a program gives up on a connection.
	failure = anyLine(
		`[\d :-]*curl: \((?:7|28|52|55|56)\) `, `Connecting to .* failed: `, `Connecting To .*Connect failed`,
		`(?:wget|nc|Ncat|telnet): .*(?:refused|timed out|TIMEOUT|No route to host|unreachable|reset by peer)`)
	// noStatusCode matches what curl's -w prints for a request that got no answer.
	noStatusCode = anyLine(`(?:[\w ]+[:=] ?)?(?:000)+(?:\s|$|\S*[$#] )`)
	trying       = anyLine(`(?:\* +)?Trying \S+\.\.\.`, `Connecting [tT]o .*\.\.\. *$`)
	namedTarget  = regexp.MustCompile(`(?:Failed (?:to )?connect to|Trying|Connecting to|[cC]onnect to) ` +
		`(?:(\[[\da-f:]+]|[\w.-]+):|([\w.:-]+) port )(\d+)(?:[ ;]|: |\.\.\.)`)
	shownAddress = regexp.MustCompile(`(?:Trying \[?|Connecting to \S+ \(\S+\)\||Connecting to \S+ \(|remote host \()` +
		`(\d+(?:\.\d+){3}|[\da-f]*:[\da-f:]+)`)

	httpAnswer = anyLine(
		`(?:< )?HTTP/[\d.]+ \d{3}\b`, `HTTP request sent, awaiting response\.\.\. \d{3}`, `wget: server returned error`,
		`(?:saving to '|writing to stdout|remote file exists|written to stdout)`, `\S+ +100% \|`,
		`[\d :-]*curl: \((?:1|22|47|51|60)\)`, `curl: \(35\).*(?:wrong version number|alert|unknown protocol|packet length too long)`)
	accepted = anyLine(
		`(?:\* +|Ncat: )?Connected to \S`, `\* Established connection to `, `Connection to .* succeeded!`, `Escape character is`,
		`\S+ [\[(][\da-f.:]+[\])].* open$`, `Connecting to .* connected\.`)
	// notDialled matches a failure to find the address, or a connection that went to a proxy.
	notDialled = anyLine(
		`[\d :-]*curl: \([356]\)`, `.*Resolving timed out`, `\* Could not resolve`, `wget: (?:bad|unable to resolve host) address`,
		`Resolving .* failed`, `(?:nc|Ncat|telnet): .*(?:getaddrinfo|bad address|resolve|not known)`,
		`\* Uses proxy env variable (?i:https?|all)_`, `\* About to connect\(\) to proxy`, `Proxy request sent`)
	interrupted = regexp.MustCompile(`(?m)\^C[ \t]*$|^command terminated with exit code (?:124|130)$`)
	exitCode    = regexp.MustCompile(`(?m)^command terminated with exit code (\d+)$`)
	echoedCode  = regexp.MustCompile(`(?m)^(?:[\w ]+[:=] ?)?(\d{1,3})$`)

	refused     = regexp.MustCompile(`(?i)connection refused|actively refused`)
	unreachable = regexp.MustCompile(`(?i)no route to host|(?:host|network) (?:is )?unreachable|host is down`)
	timedOut    = regexp.MustCompile(`(?i)timed out|curl: \(28\)|Ncat: TIMEOUT`)
	// couldNotConnect captures how long curl took to fail for a cause that it does not give.
	couldNotConnect = regexp.MustCompile(`curl: \(7\) (?:.* after (\d+) ms: Could(?:n't| not) connect|couldn't connect to host)`)
)

// outcomeOf returns Unknown if the output does not tell. Vague is as Result.OrUnreachable.
func outcomeOf(c command, run Run) (outcome report.Outcome, vague bool) {
	output := run.Output
	wantsAnswer := c.url != "" || c.program == "wget"
	switch {
	case notDialled.MatchString(output) && !httpAnswer.MatchString(output), strings.Contains(output, "Proxy request sent"):
		return report.Unknown, false
	case httpAnswer.MatchString(output):
		return report.OK, false
	case c.protocol == packet.UDP:
		// nc reports success for any UDP port that stays silent.
		if lastCause(output) == report.Refused {
			return report.Refused, false
		}
		return report.Unknown, false
	case accepted.MatchString(output) && !wantsAnswer:
		return report.OK, false
	}
	// A name with two addresses may fail at the first and connect at the second.
	if at := accepted.FindStringIndex(output); at != nil {
		output = output[at[0]:]
	}
	if cause := lastCause(output); cause != report.Unknown {
		return cause, false
	}
	if m := couldNotConnect.FindStringSubmatch(output); m != nil {
		return outcomeByDelay(m[1])
	}
	status := exitStatus(c, output)
	switch {
	case status == "0":
		return report.OK, false
	case status == "7" && c.program == "curl":
		return report.Refused, true
	case status == "28" && c.program == "curl", status == "124":
		return report.Timeout, false
	case stopsAtTrying(c, output) && (run.Ended || interrupted.MatchString(output)):
		return report.Timeout, false
	case showsFailure(c, run):
		return report.Unknown, false
	}
	if showsBody(c, run) {
		return report.OK, false
	}
	// Without -v or -z, nc is as silent once it has connected as before.
	silentAnyway := c.program == "nc" && !c.has("-v", "-z")
	if interrupted.MatchString(output) && !silentAnyway {
		return report.Timeout, false
	}
	return report.Unknown, false
}

// failureStatuses are the exit statuses that say that a connection failed, but not how.
var failureStatuses = map[string][]string{"curl": {"52", "55", "56"}, "wget": {"4"}, "nc": {"1"}, "telnet": {"1"}}

// showsFailure reports whether the output shows that a connection failed, in whatever way.
func showsFailure(c command, run Run) bool {
	if notDialled.MatchString(run.Output) || c.protocol == packet.UDP {
		return false
	}
	gotNoStatusCode := c.has("-w", "--write-out") && noStatusCode.MatchString(run.Output)
	exitedWithFailure := slices.Contains(failureStatuses[c.program], exitStatus(c, run.Output))
	return gotNoStatusCode || exitedWithFailure || failure.MatchString(run.Output) || stopsAtTrying(c, run.Output)
}

// exitStatus returns the status that kubectl or "echo $?" printed, or "".
func exitStatus(c command, output string) string {
	if m := exitCode.FindStringSubmatch(output); m != nil {
		return m[1]
	}
	if !c.echoesStatus {
		return ""
	}
	echoed := echoedCode.FindAllStringSubmatch(output, -1)
	if echoed == nil {
		return ""
	}
	return echoed[len(echoed)-1][1]
}

// stopsAtTrying reports whether the program began to connect, and said no more.
func stopsAtTrying(c command, output string) bool {
	saysMore := accepted.MatchString(output) || failure.MatchString(output) || strings.Contains(output, "</")
	return !c.followed && !saysMore && trying.MatchString(output)
}

// lastCause returns the last cause of failure that the program gives.
func lastCause(output string) report.Outcome {
	cause := report.Unknown
	for _, line := range message.FindAllString(output, -1) {
		// A host with no IPv6 route fails there at once, and goes on with IPv4.
		if strings.Contains(line, "Immediate connect fail") && cause != report.Unknown {
			continue
		}
		switch {
		case refused.MatchString(line):
			cause = report.Refused
		case unreachable.MatchString(line):
			cause = report.Unreachable
		case timedOut.MatchString(line):
			cause = report.Timeout
		}
	}
	return cause
}

// outcomeByDelay tells the cause from the time taken. A refusal comes at once,
// or after Windows' two seconds of retries. Linux gives up on ARP after three.
func outcomeByDelay(milliseconds string) (outcome report.Outcome, vague bool) {
	delay, _ := strconv.Atoi(milliseconds) // old versions give none
	switch {
	case delay >= 20_000:
		return report.Timeout, false
	case delay >= 2900:
		return report.Unreachable, false
	}
	return report.Refused, true
}

var (
	// chatter matches what the program, time or kubectl prints whether or not anything answers.
	chatter = anyLine(
		`\*`, `Trying `, `Connecting to `, `Resolving `, `--\d{4}-`, `\^C`, `(?:real|user|sys)\s+\d`,
		`% Total`, `Dload `, `\d+ +\d[\d.kMG]* +\d+ +\d`, `\[sudo]`, `Password:`, `Defaulted container`,
		`(?:GET|HEAD|POST|PUT) /`, `(?:Host|User-Agent|Accept): `, `HTTP request sent`, `(?:Warning|Note|warning): `,
		`If you don't see a command prompt`, `All commands and output`, `pod[ /]\S+ (?:deleted|created|terminated)`,
		`command terminated`, `kubectl exec \[POD]`, `Unable to use a TTY`, `Session ended`)
	markup     = regexp.MustCompile(`(?i)^(?:<!doctype|<html|<head|<title|<\?xml|\[?\{\s*(?:"|$))`)
	statusCode = regexp.MustCompile(`^[1-5]\d\d$`)
	// remark matches what people write in place of output, and the errors of a shell or kubectl.
	remark = regexp.MustCompile(`(?i)^(?:[(\[<#*/=.~-]|0+$)|^(?:curl|wget|nc|telnet|\w*sh):|` +
		`\b(?:time[ds]? ?out|hang|stuck|block|wait|refus|fail|error|terminated|killed|nothing|empty|blank|unreachable|same|` +
		`work|respon|result|output|return|give|no\b|not\b|never|cannot|unable|and$|or$)|n't\b|:$`)
)

// showsBody reports whether the output starts with what a server sent. Any
// text may be that, so it counts only where it cannot be the writer's own.
func showsBody(c command, run Run) bool {
	if c.program != "curl" && c.program != "wget" {
		return false
	}
	for line := range strings.Lines(run.Output) {
		line = strings.TrimSpace(line)
		switch {
		case chatter.MatchString(line):
			continue
		case markup.MatchString(line):
			return true
		case line == "":
			// A page's outer tags may have been taken for the paste's own, and removed.
			if !run.Ended {
				return false
			}
			continue
		case c.has("-w", "--write-out"):
			return statusCode.MatchString(line)
		case c.followed || c.has("-o", "--output"), remark.MatchString(line):
			return false
		}
		return run.Ended || !strings.Contains(line, " ")
	}
	return false
}

// addressOf returns the address that a host stands for, if the output shows just one.
func addressOf(host, output string) netip.Addr {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr
	}
	var only netip.Addr
	for _, m := range shownAddress.FindAllStringSubmatch(output, -1) {
		addr, err := netip.ParseAddr(m[1])
		if err != nil || only.IsValid() && addr != only {
			return netip.Addr{}
		}
		only = addr
	}
	return only
}
