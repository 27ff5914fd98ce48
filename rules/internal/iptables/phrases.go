package iptables

import (
	"regexp"
	"strconv"
	"strings"
)

// phrase is how "iptables -L" words some arguments.
type phrase struct {
	pattern *regexp.Regexp
	// args has $N for the pattern's groups. A word with an empty group is left
	// out, and so is the option whose argument it is.
	args []string
}

// phrases reads pairs of a pattern and its arguments. A space in a pattern stands for any number.
func phrases(pairs ...string) (list []phrase) {
	for i := 0; i < len(pairs); i += 2 {
		pattern := `^(?:` + strings.ReplaceAll(pairs[i], " ", `(?:\s+)`) + `)(?:\s+|$)`
		list = append(list, phrase{regexp.MustCompile(pattern), strings.Fields(pairs[i+1])})
	}
	return list
}

const (
	negation   = `(?:(!) ?)?`
	portsWords = `(?: spts?:(!)?(\S+))?(?: dpts?:(!)?(\S+))?`
	portsArgs  = " $2 --sport $3 $4 --dport $5"
)

var matchPhrases = phrases(
	`/\* (.*?) ?\*/`, "-m comment --comment $1",
	`(tcp|udp|sctp)`+portsWords+`(?: flags: ?(!)? ?(\S+)/(\S+))?`, "-m $1"+portsArgs+" $6 --tcp-flags $7 $8",
	`multiport (sports|dports|ports) `+negation+`(\S+)`, "-m multiport $2 --$1 $3",
	`icmp ?(!)?type (\d+)(?: code (\d+))?`, "-m icmp $1 --icmp-type $2 /$3",
	`ipv6-icmp ?(!)?type (\d+)(?: code (\d+))?`, "-m icmp6 $1 --icmpv6-type $2 /$3",
	`icmp `+negation+`(\S+)`, "-m icmp $1 --icmp-type $2",
	`ipv6-icmp `+negation+`(\S+)`, "-m icmp6 $1 --icmpv6-type $2",
	negation+`state ([A-Z,]+)`, "-m state $1 --state $2",
	negation+`(ct(?:state|proto|status|dir|(?:orig|repl)(?:src|dst)(?:port)?)) (\S+)`, "-m conntrack $1 --$2 $3",
	`(mark|connmark) match `+negation+`(\S+)`, "-m $1 $2 --mark $3",
	`ADDRTYPE match(?: src-type (!)?(\S+))?(?: dst-type (!)?(\S+))?(?: limit-(in|out))?`,
	"-m addrtype $1 --src-type $2 $3 --dst-type $4 --limit-iface-$5",
	`source IP range `+negation+`(\S+)`, "-m iprange $1 --src-range $2",
	`destination IP range `+negation+`(\S+)`, "-m iprange $1 --dst-range $2",
	negation+`match-set (\S+) (\S+)(?: (return-nomatch))?(?: ! update-(?:sub)?counters)*`,
	"-m set $1 --match-set $2 $3 --$4",
	`statistic mode (random|nth) `+negation+`(probability|every) (\S+)(?: packet \d+)?`, "-m statistic --mode $1 $2 --$3 $4",
	negation+`recent: SET(?: name: (\S+))?(?: side: (source|dest))?(?: mask: (\S+))?`, "-m recent $1 --set --name $2 --r$3 --mask $4",
	negation+`recent: CHECK`+recentWords, "-m recent $1 --rcheck"+recentArgs,
	negation+`recent: UPDATE`+recentWords, "-m recent $1 --update"+recentArgs,
	`rpfilter(?: (loose))?(?: (validmark))?(?: (accept-local))?(?: (invert))?`, "-m rpfilter --$1 --$2 --$3 --$4",
	`PHYSDEV match`, "",
	negation+`(--physdev-is-\w+)`, "-m physdev $1 $2",
	negation+`(--physdev-(?:in|out)) (\S+)`, "-m physdev $1 $2 $3",
	`PKTTYPE (!)?= (\S+)`, "-m pkttype $1 --pkt-type $2",
	`nfacct-name (\S+)`, "-m nfacct --nfacct-name $1",
	`rt type:\S+`, "-m rt",
	`limit: avg \S+ burst \d+`, "-m limit",
	negation+`owner UID match (\S+)`, "-m owner $1 --uid-owner $2",
	negation+`owner GID match (\S+) incl\. suppl\. groups`, "-m owner $1 --gid-owner $2 --suppl-groups",
	negation+`owner GID match (\S+)`, "-m owner $1 --gid-owner $2",
	negation+`owner socket exists`, "-m owner $1 --socket-exists",
)

const (
	recentWords = `(?: seconds: (\d+))?(?: reap)?(?: hit_count: (\d+))?(?: TTL-Match)?` +
		`(?: name: (\S+))?(?: side: (source|dest))?(?: mask: (\S+))?`
	recentArgs = " --seconds $2 --hitcount $3 --name $4 --r$5 --mask $6"
	natWords   = `(?: ?(random-fully|random)| ?persistent)*`
)

var markPhrases = phrases(
	`(?:CONN)?MARK (set|and|or|xor) (\S+)`, "--$1-mark $2",
	`(?:CONN)?MARK xset (\S+)`, "--set-xmark $1",
	`CONNMARK (save|restore)(?: mask (\S+))?`+`(?: nfmask (\S+) ctmask ~(\S+))?(?: ctmask (\S+) nfmask ~(\S+))?`,
	"--$1-mark --mask $2 --nfmask $3 --ctmask $4 --ctmask $5 --nfmask $6",
)

// targetPhrases come last in a row. A target that is not here has none that matters.
var targetPhrases = map[string][]phrase{
	"REJECT":     phrases(`reject-with (\S+)`, "--reject-with $1"),
	"DNAT":       phrases(`to:(\S+)`+natWords, "--to-destination $1"),
	"SNAT":       phrases(`to:(\S+)`+natWords, "--to-source $1 --$2"),
	"MASQUERADE": phrases(`(?:masq ports: (\S+))?`+natWords, "--to-ports $1 --$2"),
	"REDIRECT":   phrases(`(?:redir ports (\S+))?`+natWords, "--to-ports $1"),
	"MARK":       markPhrases,
	"CONNMARK":   markPhrases,
	"CT":         phrases(`NOTRACK|CT notrack`, "--notrack", `CT .*(zone)\S* \S+.*`, "--$1", `CT(?: .*)?`, ""),
	"NFQUEUE":    phrases(`NFQUEUE .*`, ""),
	"NFLOG":      phrases(`nflog-.*`, ""),
}

// translate turns what follows a row's addresses into arguments.
func translate(details, target string) (matchArgs, targetArgs []string) {
	silent, unknown := targets[target] != nil && targets[target].build == nil, false
	for details != "" {
		if silent && strings.HasPrefix(details, target+" ") {
			break
		}
		if args, rest, found := cutPhrase(targetPhrases[target], details); found {
			targetArgs, details = append(targetArgs, args...), rest
		} else if args, rest, found := cutPhrase(matchPhrases, details); found {
			matchArgs, details, unknown = append(matchArgs, args...), rest, false
		} else {
			word, rest := cutWord(details)
			if details[0] == '"' {
				_, rest, _ = cutQuoted(details[1:])
			}
			if !unknown && word != "!" { // the first word names the match
				matchArgs, unknown = append(matchArgs, "-m", strconv.Quote(word)), true
			}
			details = strings.TrimSpace(rest)
		}
	}
	return joinConntrack(matchArgs), targetArgs
}

func cutPhrase(list []phrase, text string) (args []string, rest string, found bool) {
	for _, p := range list {
		if m := p.pattern.FindStringSubmatch(text); m != nil && m[0] != "" {
			return p.expand(m), text[len(m[0]):], true
		}
	}
	return nil, text, false
}

func (p phrase) expand(groups []string) (args []string) {
	for i, word := range p.args {
		before, after, refers := strings.Cut(word, "$")
		switch {
		case !refers:
			args = append(args, word)
		case groups[after[0]-'0'] != "" && before == "/":
			args[len(args)-1] += before + groups[after[0]-'0']
		case groups[after[0]-'0'] != "":
			args = append(args, before+groups[after[0]-'0']+after[1:])
		case before == "" && i > 0 && p.takesArgument(i-1):
			args = args[:len(args)-1]
		}
	}
	return args
}

// takesArgument reports whether a word is an option whose argument is the next word.
func (p phrase) takesArgument(i int) bool {
	return strings.HasPrefix(p.args[i], "--") && !strings.Contains(p.args[i], "$")
}

// joinConntrack makes one match of conntrack options in a row, since they depend on each other.
func joinConntrack(args []string) []string {
	joined, last := args[:0:0], ""
	for i := 0; i < len(args); i++ {
		if args[i] == "-m" && i+1 < len(args) {
			repeated := args[i+1] == "conntrack" && last == "conntrack"
			if repeated && !strings.Contains(strings.Join(args[i:min(i+4, len(args))], " "), "--ctstate") {
				i++
				continue
			}
			last = args[i+1]
		}
		joined = append(joined, args[i])
	}
	return joined
}
