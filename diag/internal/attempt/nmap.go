package attempt

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	scannedHost = regexp.MustCompile(`^(?:Nmap scan report for|Interesting ports on) ([\w.:-]*\w)(?: \(([\da-f.:]+)\))?`)
	scannedPort = regexp.MustCompile(`^(\d+)/(tcp|udp|sctp)\s+(open|closed|filtered)(?:\s|$)`)
)

var portStates = map[string]report.Outcome{"open": report.OK, "closed": report.Refused, "filtered": report.Timeout}

// readScan returns a result for each port of nmap's report that bears on the question.
func readScan(c command, output string) []Result {
	var results []Result
	var name, address string
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		if m := scannedHost.FindStringSubmatch(line); m != nil {
			name, address = m[1], m[2]
		}
		m := scannedPort.FindStringSubmatch(line)
		if m == nil || name == "" || !c.asksAbout(m[1]) {
			continue
		}
		protocol, _ := packet.ParseProtocol(m[2]) // the pattern admits no other
		// Beside an address, the name may be from a reverse lookup.
		host := cmp.Or(address, name)
		results = append(results, Result{
			To: net.JoinHostPort(host, m[1]), Addr: addressOf(host, ""), Protocol: protocol, Outcome: portStates[m[3]],
		})
	}
	return results
}

// asksAbout reports whether -p names a port, or it is in the usual range of node
// ports. The other ports of a wide scan were not expected to answer.
func (c *command) asksAbout(port string) bool {
	if number, _ := strconv.Atoi(port); 30000 <= number && number <= 32767 {
		return true
	}
	named := strings.FieldsFunc(strings.Join(c.options["-p"], ","), func(r rune) bool { return r == ',' || r == ':' })
	return isPort(port) && slices.Contains(named, port)
}
