package snapshot

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
)

// place is what a file's path says of whose state it holds.
type place struct {
	// node is certain: the user or the folder layout names it.
	node string
	// pod is NAMESPACE/NAME for a file in a pod's folder.
	pod string
	// stem is the part of the file's name that may be a node's. It is empty
	// for a generic name, such as iptables-save.txt.
	stem string
	// folder holds the file, or is the root of the collector's output that does.
	folder string
	// snapshotFolder is the folder that holds nodes/NAME, for a file under that.
	snapshotFolder string
	// base is the file's name.
	base string
	// command is what that name says of the command that printed it.
	command string
	// bootPath is the file's path in its node's folder, if it says what is loaded at boot.
	bootPath string
	// found says that the file was in a folder or archive, not asked for by name.
	found bool
	// expected says that it should hold something usable, so that it is a
	// Problem if it does not.
	expected bool
	// collected says that it is a log, or one of the many files of a log collector.
	// It is read only if it is named after a tool or starts with a tool's output.
	collected bool
	// emptyMeansNone says that its collector saves errors too, so that an empty file means no rules.
	emptyMeansNone bool
	// irrelevant says that it is not even opened: a copy of the host's own
	// files, or the state of another network namespace.
	irrelevant bool
	// namesHost says that it holds a collector's host name or instance ID.
	namesHost bool
	// settingsFile says that it holds sysctls as configured, not as running.
	settingsFile bool
}

var (
	hiddenFile = regexp.MustCompile(`(^|/)(\.[^/]|__MACOSX/)`)
	// inNodeFolder captures the snapshot's folder, the node and the file's path in the node's folder.
	inNodeFolder = regexp.MustCompile(`^(?:(.*)/)?nodes/([^/]+)/([^/]+|etc/.+)$`)
	inPodFolder  = regexp.MustCompile(`(?:^|/)pods/([^/]+/[^/]+)/[^/]+$`)
	// layoutFile matches the names of the files that a collection saves of a node or pod.
	layoutFile = regexp.MustCompile(`^(ip6?tables.*|nft-ruleset|ipset-save|ipvsadm-save|ip6?-(addr|route|rule|neigh)|bridge-(fdb|link)|` +
		`sysctl|ss|cilium-(service-list|bpf-lb-list|status))\.(txt|json)$`)
	bootFile    = regexp.MustCompile(`^(etc/.+|units\.txt|firewalld-(permanent|version)\.txt)$`)
	compression = regexp.MustCompile(`\.(gz|xz|bz2|zst)$`)
)

func placeOf(f file) place {
	base := compression.ReplaceAllString(path.Base(f.path), "")
	p := place{node: f.node, folder: path.Dir(f.path), base: base, command: base, stem: stemOf(base), found: f.inside != ""}
	p.settingsFile = strings.HasSuffix(base, ".conf") && strings.Contains(f.path, "sysctl")
	p.irrelevant = hiddenFile.MatchString(f.inside)
	isLog := base == "logs.txt" || strings.HasSuffix(base, ".log")
	p.collected = p.found && isLog

	inNode := base
	if m := inPodFolder.FindStringSubmatch(f.path); m != nil && p.stem == "" {
		p.pod = m[1]
	} else if m := inNodeFolder.FindStringSubmatch(f.path); m != nil {
		p.snapshotFolder = m[1]
		p.node = cmp.Or(p.node, m[2])
		inNode = m[3]
	} else if p.found && p.takeCollector(f) {
		return p
	}
	if bootFile.MatchString(inNode) {
		p.bootPath = inNode
		p.irrelevant = p.irrelevant || p.node == ""
	}
	hasFolder := p.node != "" || p.pod != ""
	isOfLayout := hasFolder && layoutFile.MatchString(base)
	p.expected = !p.found || base == bundle.ObjectsFile || isOfLayout
	return p
}

var (
	extension = regexp.MustCompile(`(?i)(\.(txt|text|json|ya?ml|log|out|md|html?|nft|rules|save|dump|conf|v4|v6))+$`)
	word      = regexp.MustCompile(`[^-_. ]+`)
	// genericWord matches the words that tell a file's content, not its node.
	genericWord = regexp.MustCompile(`(?i)^(ip6?tables6?|xtables|ip6?|ipv[46]|v[46]|nft|nftables|legacy|save|list|show|ruleset|rules?|` +
		`tables?|nat|filter|mangle|raw|security|ipsets?|ipvs|ipvsadm|addr|address(es)?|routes?|links?|neigh|bridge|fdb|sysctls?|ss|` +
		`netstat|ifconfig|conntrack|ethtool|firewall|firewalld|cmd|zones?|ufw|status|verbose|all|dump|output|out|stdin|paste|question|` +
		`clipboard|errors|[cst]|[lnv]{1,3}|[lntup]{4,5})$`)
	// wholeCommand matches the names that are a command and nothing else, though
	// their words could be part of a node's name: ip-a, route-n, cilium-service-list.
	wholeCommand = regexp.MustCompile(`^(?:ip6?(?:[-_]+[46ds])*[-_]*(?:[arln]|addr|address|route|rule|link|neigh)|` +
		`(?:route|netstat|ifconfig|ss6?|ipvsadm|sysctl)[-_]+[aeilLnprStuw]{1,7}|` +
		`cilium(?:-dbg)?[-_](?:service[-_]list|bpf[-_]lb[-_]list|status))$`)
	ec2Name = regexp.MustCompile(`^ip(-\d+){4}`)
)

// stemOf returns a file's name without its extension, and without the generic
// words at either end: "worker-1" for "iptables-save_worker-1.txt".
func stemOf(base string) string {
	base = extension.ReplaceAllString(base, "")
	if wholeCommand.MatchString(base) {
		return ""
	}
	words := word.FindAllStringIndex(base, -1)
	generic := func(w []int) bool { return genericWord.MatchString(base[w[0]:w[1]]) }
	for len(words) > 0 && generic(words[len(words)-1]) {
		words = words[:len(words)-1]
	}
	for len(words) > 0 && generic(words[0]) && !ec2Name.MatchString(base[words[0][0]:]) {
		words = words[1:]
	}
	if len(words) == 0 {
		return ""
	}
	first, last := words[0], words[len(words)-1]
	return base[first[0]:last[1]]
}
