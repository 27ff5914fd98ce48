package snapshot

import (
	"path"
	"regexp"
	"strings"
)

// collector is the layout in which another tool saves one host.
type collector struct {
	// layout matches the path of any of its files. It captures the host's root
	// folder, and the path below that.
	layout *regexp.Regexp
	// insideOnly says that its folders have such common names that only those inside the input count.
	insideOnly bool
	// irrelevant matches the paths below the root that are not opened.
	irrelevant *regexp.Regexp
	// command returns the command that a file's name stands for.
	command func(name string) string
	// savesErrors says that it saves a command's errors in the file with its output.
	savesErrors bool
}

// collectors are tried in order.
var collectors = []collector{
	{ // cilium-bugtool, alone or in a sysdump
		layout:      regexp.MustCompile(`^(.*bugtool[^/]*)/((?:cmd|conf)/.+)$`),
		irrelevant:  regexp.MustCompile(`^conf/|^cmd/.*/|^cmd/(?:cat|bpftool|gops|dmesg)-|debuginfo`),
		command:     bugtoolCommand,
		savesErrors: true,
	},
	{ // cilium-bugtool, in a folder that was renamed
		layout:      regexp.MustCompile(`^(?:(.*)/)?(cmd/[^/]+\.md)$`),
		irrelevant:  regexp.MustCompile(`debuginfo`),
		command:     bugtoolCommand,
		savesErrors: true,
	},
	{ // microk8s inspect, and k8s inspect of Canonical Kubernetes
		layout:      regexp.MustCompile(`^((?:.*/)?inspection-report(?:[-_.][^/]*)?)/(.+)$`),
		irrelevant:  regexp.MustCompile(`^(?:args|sys|apparmor|dqlite|core_dumps)/|(?:journal|systemctl)\.log$`),
		command:     inspectCommand,
		savesErrors: true,
	},
	{ // sos report
		layout:      regexp.MustCompile(`^(?:(.*?)/)?(sos_(?:commands|logs|reports|strings)/.+)$`),
		irrelevant:  regexp.MustCompile(`^sos_(?:logs|reports|strings)/|/namespaces/[^/]*/(?:ip|ss|netstat|nft|ethtool)|netns`),
		command:     strings.NewReplacer("_", " ").Replace,
		savesErrors: true,
	},
	{ // the log collectors of EKS and Rancher, and the copies of a host's files in any collector
		layout: regexp.MustCompile(`^(?:(.*?)/)??((?:networking|systeminfo|system|systemlogs|sysctls|kernel|ipamd|journald|var_log|` +
			`k8s|k3s|rke2|proc|sys|etc|var|usr|lib|run|boot)/.+)$`),
		insideOnly: true,
		irrelevant: regexp.MustCompile(`^(?:proc|sys|etc|usr|lib|run|boot|var|var_log|systemlogs|journald)/|netns`),
		command:    func(name string) string { return name },
	},
}

var (
	hostnameFile = regexp.MustCompile(`^(?:hostname(?:\.md)?|instance-id\.txt)$`)
	// listsOneBackend matches the commands whose empty output says that a backend has no rules.
	listsOneBackend = regexp.MustCompile(`^(?:ip6?tables-(?:nft|legacy)-save|nft (?:-a )?list ruleset)`)
	// toolCommand matches the commands and file names of the tools whose output is read.
	toolCommand = regexp.MustCompile(`^(?:ip6?tables|nft|ipset|ipvs|conntrack|ss\b|cilium(?:-dbg)? (?:service|bpf lb|status))`)
)

// takeCollector reports whether a file is in a collector's layout, and takes what that says of it if so.
func (p *place) takeCollector(f file) bool {
	for _, c := range collectors {
		above, searched := "", f.path
		if c.insideOnly {
			above, searched = strings.TrimSuffix(f.path, f.inside), f.inside
		}
		m := c.layout.FindStringSubmatch(searched)
		if m == nil {
			continue
		}
		p.folder = path.Clean(above + m[1])
		p.stem = ""
		p.command = c.command(p.base)
		p.collected = true
		p.emptyMeansNone = c.savesErrors && listsOneBackend.MatchString(p.command)
		p.irrelevant = p.irrelevant || c.irrelevant.MatchString(m[2])
		p.namesHost = hostnameFile.MatchString(p.base)
		return true
	}
	return false
}

var (
	// programName matches a name that starts with a program whose own name may have dashes.
	programName = regexp.MustCompile(`^(?:ip6?tables(?:-nft|-legacy)?(?:-save)?|cilium(?:-dbg|-health)?)?`)
	// dashesAsSpaces undoes how cilium-bugtool names a file: every space becomes a dash.
	dashesAsSpaces = strings.NewReplacer("---", " --", "--", " -", "-", " ")
)

// bugtoolCommand returns "ip -4 r" for ip--4-r.md.
func bugtoolCommand(name string) string {
	name = strings.TrimSuffix(name, ".md")
	program := programName.FindString(name)
	return program + dashesAsSpaces.Replace(name[len(program):])
}

// inspectCommands gives the commands behind the names in an inspection report.
var inspectCommands = map[string]string{
	// MicroK8s
	"iptables":   "iptables -t nat -L -n -v",
	"iptables-S": "iptables -S",
	"iptables-L": "iptables -L",
	"netstat":    "netstat -pln",
	// Canonical Kubernetes
	"iptables.log":         "iptables-save",
	"iptables6.log":        "ip6tables-save",
	"iptables-legacy.log":  "iptables-legacy-save",
	"iptables6-legacy.log": "ip6tables-legacy-save",
	"nft-ruleset.log":      "nft list ruleset",
	"ss-plnt.log":          "ss -plnt",
	"ss-plntu.log":         "ss -plntu",
	"ss6-plnt.log":         "ss -6 -plnt",
}

func inspectCommand(name string) string {
	if command, ok := inspectCommands[name]; ok {
		return command
	}
	return name
}
