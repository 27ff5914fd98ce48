package rules

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iptables"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ipvs"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/nft"
)

// format is one kind of listing.
type format struct {
	name  Format
	shows subject
	// is tells the format from the start of a text.
	is func(*sample) bool
	// command matches the commands and file names that make an empty text this format.
	command *regexp.Regexp
	read    readFunc
}

// The formats that merging treats in a way of their own.
const (
	iptablesList Format = "iptables-L"
	nftText      Format = "nft-text"
)

var (
	readSave = readIPTables((*iptables.Parser).ParseSave)
	readList = readIPTables((*iptables.Parser).ParseList)
)

// formats are tried in order.
var formats = []format{
	{"nft-json", nftRules, isNFTJSON, named(`nft\W.*json|nft +-j`), readNFT},
	{"ip-addr-json", linkAddresses, hasKeys("ifname", "addr_info"), ipCommand("a|addr|address"), readNetwork(iproute.ParseLinksJSON)},
	{"bridge-fdb-json", forwardingDatabase, hasKeys("mac", "flags"), named(`bridge\W.*fdb`), readNetwork(iproute.ParseFDBJSON)},
	{"bridge-link-json", linkDetails, hasKeys("ifname", "state", "cost"), named(`bridge\W.*link`), readNetwork(iproute.ParseLinksJSON)},
	{"ip-link-json", linkDetails, hasKeys("ifname", "flags"), ipCommand("l|link"), readNetwork(iproute.ParseLinksJSON)},
	{"ip-rule-json", policyRules, hasKeys("priority", "src"), ipCommand("ru|rules?"), readNetwork(iproute.ParseRulesJSON)},
	{"ip-neigh-json", neighbours, hasKeys("dst", "state"), ipCommand("n|neigh|neighbou?r"), readNetwork(iproute.ParseNeighboursJSON)},
	{"ip-route-json", routes, hasKeys("dst"), ipCommand("r|ro|routes?"), readNetwork(iproute.ParseRoutesJSON)},

	{"iptables-save", iptablesRules, hasLine(iptables.IsSaveLine), named(`ip6?tables[\w.-]*save`), readSave},
	{iptablesList, iptablesRules, hasLine(iptables.IsListLine), nil, readList},
	{"iptables-S", iptablesRules, hasLine(iptables.IsRuleLine), nil, readSave},
	{nftText, nftRules, isNFT, named(`nft(?:ables)?(?:\W+(?:list|ruleset)|\.txt)`), readNFT},
	{"ipset-save", ipsetMembers, hasLine(iptables.IsIPSetSaveLine), named(`ipset`), readIPSets},
	{"ipset-list", ipsetMembers, hasLine(iptables.IsIPSetListLine), nil, readIPSets},
	{"ipvsadm-save", ipvsServices, hasLine(ipvs.IsSaveLine), named(`ipvsadm`), readIPVS},
	{"ipvsadm-list", ipvsServices, hasLine(ipvs.IsListLine), nil, readIPVS},

	{"proc-routes", routes, hasLine(iproute.IsProcRouteLine), nil, readNetwork(iproute.ParseProcRoutes)},
	{"sysfs-links", linkDetails, hasLine(iproute.IsSysfsLinkLine), nil, readNetwork(iproute.ParseSysfsLinks)},
	{"proc-sockets", sockets, hasLine(kernel.IsProcSocketLine), nil, readProcSockets},

	{"ifconfig", linkAddresses, hasLine(iproute.IsIfconfigLine), nil, readIfconfig},
	{"route", routes, hasLine(iproute.IsRouteTableLine), nil, readNetwork(iproute.ParseRouteTable)},

	{"ip-addr", linkAddresses, isAddressList, nil, readNetwork(iproute.ParseLinks)},
	{"ip-link", linkDetails, hasLine(iproute.IsLinkLine), nil, readNetwork(iproute.ParseLinks)},
	{"ip-rule", policyRules, hasLine(iproute.IsRuleLine), nil, readNetwork(iproute.ParseRules)},
	{"bridge-fdb", forwardingDatabase, hasLine(iproute.IsFDBLine), nil, readNetwork(iproute.ParseFDB)},
	{"ip-neigh", neighbours, hasLine(iproute.IsNeighbourLine), nil, readNetwork(iproute.ParseNeighbours)},
	{"ip-route", routes, hasLine(iproute.IsRouteLine), nil, readNetwork(iproute.ParseRoutes)},

	{"sysctl", settings, hasLine(kernel.IsSysctlLine), named(`sysctl`), readSettings(kernel.ParseSysctls)},
	{"ethtool", settings, hasLine(kernel.IsFeaturesLine), named(`ethtool`), readSettings(kernel.ParseFeatures)},
	{"ss", sockets, hasLine(kernel.IsSSLine), named(`ss`), readSockets},
	{"netstat", sockets, hasLine(kernel.IsNetstatLine), nil, readSockets},
	{"conntrack", trackedFlows, hasLine(kernel.IsFlowLine), named(`conntrack`), readFlows},
}

func isNFT(s *sample) bool { return nft.Recognize(s.text) }

func isNFTJSON(s *sample) bool { return strings.HasPrefix(s.text, "{") && isNFT(s) }

func isAddressList(s *sample) bool {
	return slices.ContainsFunc(s.lines, iproute.IsLinkLine) && slices.ContainsFunc(s.lines, iproute.IsAddressLine)
}

// Recognize tells a text's format from its first lines. The command that
// printed it, or its file's name, decides only for an empty text or "[]".
func Recognize(text, command string) (Format, bool) {
	if f := formatOf(text, command); f != nil {
		return f.name, true
	}
	return "", false
}

func formatOf(text, command string) *format {
	s := newSample(text)
	for i := range formats {
		if formats[i].fits(s, command) {
			return &formats[i]
		}
	}
	return nil
}

func (f *format) fits(s *sample, command string) bool {
	if s.empty {
		return f.command != nil && f.command.MatchString(command)
	}
	return f.is(s)
}

// sample is the start of a text: enough to get past a title or a prompt.
type sample struct {
	text  string
	empty bool
	lines []string
	// array is the start of a JSON array of objects, if the text is one.
	array string
}

const (
	sampleBytes = 8 << 10
	sampleLines = 24
	sampleWidth = 200
)

func newSample(text string) *sample {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	s := &sample{text: text}
	head := text[:min(len(text), sampleBytes)]
	inner, isArray := strings.CutPrefix(head, "[")
	inner = strings.TrimSpace(inner)
	isEmptyArray := isArray && inner == "]"
	s.empty = text == "" || isEmptyArray
	if isArray && strings.HasPrefix(inner, "{") {
		s.array = head
		return s
	}
	for line := range strings.FieldsFuncSeq(head, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimSpace(line)
		if line != "" && len(s.lines) < sampleLines {
			s.lines = append(s.lines, line[:min(len(line), sampleWidth)])
		}
	}
	return s
}

func hasLine(is func(string) bool) func(*sample) bool {
	return func(s *sample) bool { return slices.ContainsFunc(s.lines, is) }
}

func hasKeys(keys ...string) func(*sample) bool {
	return func(s *sample) bool {
		return !slices.ContainsFunc(keys, func(key string) bool { return !strings.Contains(s.array, `"`+key+`":`) })
	}
}

// named matches a program in a command line, or the start of a file's name.
func named(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[^a-z])(?:` + pattern + `)(?:$|[^a-z/][^/]*$| )`)
}

func ipCommand(objects string) *regexp.Regexp {
	return named(`ip6?(?:[ _]+-\w+)*[ _-]+(?:` + objects + `)`)
}
