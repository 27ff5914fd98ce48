package snapshot

import (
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
	// expected says that the file should hold something usable, so that it is
	// a Problem if it does not.
	expected bool
}

// collectorFolders are the folders, below one host's root, in which sos report
// and the log collectors of EKS and Rancher keep what is of use.
var collectorFolders = []string{"sos_commands", "networking", "systeminfo", "system", "sysctls", "kernel", "proc", "etc", "var", "ipamd", "k8s"}

func placeOf(f file) place {
	p := place{node: f.node, folder: path.Dir(f.path), base: strings.TrimSuffix(path.Base(f.path), ".gz")}
	p.stem = stemOf(p.base)
	parts := strings.Split(f.path, "/")
	switch n := len(parts); {
	case n >= 4 && parts[n-4] == "pods" && p.stem == "":
		p.pod = parts[n-3] + "/" + parts[n-2]
	case n >= 3 && parts[n-3] == "nodes" && p.node == "":
		p.node = parts[n-2]
	case f.found:
		inside := strings.Split(f.name, "/")
		if i := slices.IndexFunc(inside[:len(inside)-1], func(s string) bool { return slices.Contains(collectorFolders, s) }); i >= 0 {
			p.folder, p.stem = strings.Join(parts[:max(n-len(inside)+i, 0)], "/"), ""
			return p
		}
	}
	p.expected = !f.found || p.base == "cluster.json" || (p.node != "" || p.pod != "") && layoutFile.MatchString(p.base)
	return p
}

var (
	layoutFile = regexp.MustCompile(`^(ip6?tables.*|nft-ruleset|ipset-save|ipvsadm-save|ip6?-(addr|route|rule|neigh)|bridge-(fdb|link)|sysctl|ss)\.(txt|json)$`)
	extension  = regexp.MustCompile(`(?i)(\.(txt|text|json|ya?ml|log|out|md|html?|nft|rules|save|dump|conf|v4|v6))+$`)
	word       = regexp.MustCompile(`[^-_. ]+`)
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
