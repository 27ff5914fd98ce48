package iptables

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var (
	chainHeading  = regexp.MustCompile(`^Chain (\S+) \((?:policy (ACCEPT|DROP)|\d+ references)`)
	columnHeading = regexp.MustCompile(`^(num\s+)?(pkts\s+bytes\s+)?target\s+prot\s+opt\s`)
	listedRule    = regexp.MustCompile(`^(?:\d+[KMGT]?\s+){0,3}\S+\s+!?(?:all|tcp|udp|sctp|icmp|\d+)\s+--\s+\S+\s+\S`)
	chainAsked    = regexp.MustCompile(`\s(?:-[nvx]*L|--list)\s+([A-Za-z][\w-]*)`)
)

// IsListLine reports whether only "iptables -L" prints such a line.
func IsListLine(line string) bool {
	return chainHeading.MatchString(line) || columnHeading.MatchString(line) || listedRule.MatchString(line)
}

// ParseList reads the output of "iptables -L", with any of -n, -v and --line-numbers.
func (p *Parser) ParseList(in Input) Result {
	r := listReading{reading: newReading(in), chain: "(not shown)", proxyChains: map[string]bool{}}
	if m := chainAsked.FindStringSubmatch(in.Command); m != nil {
		r.chain = strings.Clone(m[1])
	}
	for line := range r.lines() {
		r.read(strings.Clone(line))
	}
	r.hideLinks()
	return r.finish(p)
}

type listReading struct {
	*reading
	chain   string
	columns *columns
	// terse are the rules that are listed without their interfaces.
	terse       []terseRule
	proxyChains map[string]bool
}

// columns are the optional ones that a listing has.
type columns struct{ number, verbose bool }

type terseRule struct {
	*rule
	chain string
}

func (r *listReading) read(line string) {
	if m := chainHeading.FindStringSubmatch(line); m != nil {
		r.heading(m[1], m[2], line)
		return
	}
	if m := columnHeading.FindStringSubmatch(line); m != nil {
		r.columns = &columns{m[1] != "", m[2] != ""}
		return
	}
	row, isRule := splitRow(line, r.columns)
	switch {
	case isEllipsis(line):
		r.stray(line)
	case line[0] == '#':
		r.comment(line)
	case isRule:
		r.rule(line, row)
	case strings.HasPrefix(line, "=="): // a banner between tables
		r.open = nil
	case r.open != nil:
		r.stray(line)
	}
}

func (r *listReading) heading(chain, policy, line string) {
	_, hooked := hooks[chain]
	if hooked != (policy != "") {
		r.stray(line)
		return
	}
	if r.open == nil || r.open.endsBefore(chain, hooked) {
		r.begin("")
	}
	r.chain = chain
	r.open.declare(chain, cmp.Or(policies[policy], packet.Undecided), line, r.line)
	next := int32(len(r.open.rules))
	r.open.runs = append(r.open.runs, run{chain: chain, from: next, to: next, line: r.line, heading: true})
}

func (r *listReading) rule(line string, row row) {
	if r.open == nil {
		r.begin("")
	}
	parsed := r.builder.fromArgs(line, row.args())
	r.add(r.chain, parsed)
	if row.ipv6 {
		r.open.family = packet.IPv6
	}
	if row.in == "" && parsed.problem == "" {
		r.terse = append(r.terse, terseRule{parsed, r.chain})
		r.proxyChains[jumpTarget(&parsed.Rule)] = r.proxyChains[jumpTarget(&parsed.Rule)] || isProxyRule(parsed, r.chain)
	}
}

var (
	proxyComment = regexp.MustCompile(`^[Kk]ubernetes ` +
		`(service|externally-visible|forwarding|health check|postrouting|load balancer|firewall) `)
	serviceComment = regexp.MustCompile(`^[a-z][a-z0-9-]*/[a-z][a-z0-9-]*(:[a-z0-9-]*)?` +
		`($| (->|has no|cluster IP|external IP|loadbalancer IP|health check))`)
)

func isProxyRule(r *rule, chain string) bool {
	if proxyComment.MatchString(r.Comment) {
		return true
	}
	_, builtin := hooks[chain]
	// Anyone may write a bare "namespace/name", so that counts only on a jump.
	distinctive := jumpTarget(&r.Rule) != "" || strings.Contains(r.Comment, " ")
	return !builtin && distinctive && serviceComment.MatchString(r.Comment)
}

var hiddenLinks = ruleset.UnknownMatch{Why: "iptables -L without -v does not show a rule's interfaces", Hidden: true}

// hideLinks marks the rules that may have an interface which is not shown.
// kube-proxy's rules, known by their comments, are spared, and so are the
// chains that they jump to, which it rewrites whole. It names an interface only
// to tell pod traffic, and only where it cannot tell it by the source address.
func (r *listReading) hideLinks() {
	for _, t := range r.terse {
		byLink := strings.HasPrefix(t.Comment, "pod traffic for ") && len(t.Statements) == 1
		ofKubeProxy := r.proxyChains[t.chain] || isProxyRule(t.rule, t.chain)
		if byLink || !ofKubeProxy {
			t.Statements = slices.Insert(t.Statements, 0, ruleset.Statement(hiddenLinks))
			if t.Opaque() && !t.opaque {
				r.Opaque++
			}
		}
	}
}

// row is a listed rule, in its columns.
type row struct {
	target, protocol, fragments string
	// in and out are empty without -v.
	in, out, src, dst string
	details           string
	ipv6              bool
}

var counter = regexp.MustCompile(`^\d+[KMGT]?$`)

// splitRow goes by content, since long names shift the columns and some may be blank.
func splitRow(line string, c *columns) (r row, ok bool) {
	peek := func(n int) (word string) {
		for rest := line; n >= 0; n-- {
			word, rest = cutWord(rest)
		}
		return word
	}
	next := func() (word string) {
		word, line = cutWord(line)
		return word
	}
	if c == nil {
		n := 0
		for n < 3 && counter.MatchString(peek(n)) && peek(n+1) != "--" {
			n++
		}
		c = &columns{n%2 == 1, n >= 2}
	}
	for _, present := range []bool{c.number, c.verbose, c.verbose} { // num, pkts, bytes
		if present && !counter.MatchString(next()) {
			return r, false
		}
	}
	if isProtocolColumn(peek(1)) || isFragmentsColumn(peek(2)) {
		r.target = next()
	}
	r.protocol = next()
	switch {
	case strings.HasSuffix(r.protocol, "--"): // a long name runs into the next column
		r.protocol = strings.TrimSuffix(r.protocol, "--")
	case isFragmentsColumn(peek(0)):
		r.fragments = next()
	case isProtocolColumn(r.protocol):
		r.ipv6 = true // ip6tables leaves the fragments' column blank
	default:
		return r, false
	}
	if c.verbose {
		r.in, r.out = next(), next()
	}
	r.src, r.dst = next(), next()
	r.details = line
	hasAddresses := r.src == "anywhere" || r.dst == "anywhere" || strings.ContainsAny(r.src+r.dst, ":-/")
	if r.ipv6 && !hasAddresses {
		return r, false // without the fragments' column, nothing else tells a row from prose
	}
	return r, r.dst != ""
}

func isProtocolColumn(word string) bool {
	_, known := packet.ParseProtocol(strings.TrimSuffix(strings.TrimPrefix(word, "!"), "--"))
	return known
}

func isFragmentsColumn(word string) bool { return word == "--" || word == "-f" || word == "!f" }

// hostNames are what the resolver of any host calls these addresses.
var hostNames = map[string]string{
	"localhost": "127.0.0.1", "localhost.localdomain": "127.0.0.1", "loopback": "127.0.0.0", "ip6-localhost": "::1",
	"link-local": "169.254.0.0", "base-address.mcast.net": "224.0.0.0", "mdns.mcast.net": "224.0.0.251", "default": "0.0.0.0",
}

// args spells the row as iptables' arguments.
func (r row) args() (args []string) {
	add := func(option, column string, unset ...string) {
		value, not := strings.CutPrefix(column, "!")
		if column == "" || slices.Contains(unset, column) {
			return
		}
		if not {
			args = append(args, "!")
		}
		host, bits, _ := strings.Cut(value, "/")
		isAddress := option == "-s" || option == "-d"
		if isAddress && hostNames[host] != "" {
			if r.ipv6 && host == "localhost" {
				host = "ip6-localhost"
			}
			value = strings.TrimSuffix(hostNames[host]+"/"+bits, "/")
		}
		args = append(args, option, value)
	}
	add("-s", r.src, "anywhere")
	add("-d", r.dst, "anywhere")
	add("-i", r.in, "*", "any")
	add("-o", r.out, "*", "any")
	add("-p", r.protocol)
	args = append(args, map[string][]string{"-f": {"-f"}, "!f": {"!", "-f"}}[r.fragments]...)
	details, isGoto := strings.CutPrefix(r.details, "[goto]")
	matchArgs, targetArgs := translate(strings.TrimSpace(details), r.target)
	args = append(args, matchArgs...)
	if isGoto {
		return append(args, "-g", r.target)
	}
	if r.target != "" {
		args = append(append(args, "-j", r.target), targetArgs...)
	}
	return args
}
