package snapshot

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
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
	// base is the file's name.
	base string
	// found says that the file was in a folder or archive, not asked for by name.
	found bool
	// expected says that it should hold something usable, so that it is a
	// Problem if it does not.
	expected bool
	// collected says that it is one of the many files of a log collector, and
	// is read only if it starts with a tool's output.
	collected bool
	// irrelevant says that it is not even opened: a copy of the host's own
	// files, or the state of another network namespace.
	irrelevant bool
	// namesHost says that it holds a collector's host name or instance ID.
	namesHost bool
	// settingsFile says that it holds sysctls as configured, not as running.
	settingsFile bool
}

var (
	// collectorFolder matches the folders, below one host's root, of sos report
	// and of the log collectors of EKS and Rancher.
	collectorFolder = regexp.MustCompile(`^(sos_\w+|networking|systeminfo|system|systemlogs|sysctls|kernel|ipamd|journald|var_log|k8s|k3s|rke2|` +
		`proc|sys|etc|var|usr|lib|run|boot)$`)
	hostFiles  = regexp.MustCompile(`^(proc|sys|etc|usr|lib|run|boot|var|var_log|systemlogs|journald|sos_(logs|reports|strings))/|/namespaces/[^/]*/(ip|ss|netstat|nft|ethtool)|netns`)
	hiddenFile = regexp.MustCompile(`(^|/)(\.[^/]|__MACOSX/)`)
)

func placeOf(f file) place {
	p := place{node: f.node, folder: path.Dir(f.path), base: compression.ReplaceAllString(path.Base(f.path), ""), found: f.inside != ""}
	p.stem = stemOf(p.base)
	p.settingsFile = strings.HasSuffix(p.base, ".conf") && strings.Contains(f.path, "sysctl")
	p.irrelevant = hiddenFile.MatchString(f.inside)
	p.collected = p.found && (p.base == "logs.txt" || strings.HasSuffix(p.base, ".log"))
	parts, inside := strings.Split(f.path, "/"), strings.Split(f.inside, "/")
	switch n := len(parts); {
	case n >= 4 && parts[n-4] == "pods" && p.stem == "":
		p.pod = parts[n-3] + "/" + parts[n-2]
	case n >= 3 && parts[n-3] == "nodes":
		p.node = cmp.Or(p.node, parts[n-2])
	default:
		if i := slices.IndexFunc(inside[:len(inside)-1], collectorFolder.MatchString); i >= 0 {
			p.folder, p.stem, p.collected = strings.Join(parts[:max(n-len(inside)+i, 0)], "/"), "", true
			p.irrelevant = p.irrelevant || hostFiles.MatchString(strings.Join(inside[i:], "/"))
			p.namesHost = p.base == "hostname" || p.base == "instance-id.txt"
			return p
		}
	}
	p.expected = !p.found || p.base == "cluster.json" || (p.node != "" || p.pod != "") && layoutFile.MatchString(p.base)
	return p
}

var (
	layoutFile  = regexp.MustCompile(`^(ip6?tables.*|nft-ruleset|ipset-save|ipvsadm-save|ip6?-(addr|route|rule|neigh)|bridge-(fdb|link)|sysctl|ss|cilium-.*)\.(txt|json)$`)
	compression = regexp.MustCompile(`\.(gz|xz|bz2)$`)
	extension   = regexp.MustCompile(`(?i)(\.(txt|text|json|ya?ml|log|out|md|html?|nft|rules|save|dump|conf|v4|v6))+$`)
	word        = regexp.MustCompile(`[^-_. ]+`)
	// genericWord matches the words that tell a file's content, not its node.
	genericWord = regexp.MustCompile(`(?i)^(ip6?tables|xtables|ip6?|ipv[46]|v[46]|nft|nftables|legacy|save|list|show|ruleset|rules?|tables?|` +
		`nat|filter|mangle|raw|security|ipsets?|ipvs|ipvsadm|addr|address(es)?|routes?|links?|neigh|bridge|fdb|sysctls?|ss|netstat|` +
		`conntrack|ethtool|firewall|firewalld|cmd|zones?|ufw|status|verbose|all|dump|output|out|stdin|paste|question|clipboard|` +
		`errors|[cst]|[lnv]{1,3}|[lntup]{4,5})$`)
)

// stemOf returns a file's name without its extension, and without the generic
// words at either end: "worker-1" for "iptables-save_worker-1.txt".
func stemOf(base string) string {
	base = extension.ReplaceAllString(base, "")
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
	return base[words[0][0]:words[len(words)-1][1]]
}

var ec2Name = regexp.MustCompile(`^ip(-\d+){4}`)
