package rulegen

import (
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/boot"
)

// WholeUFW returns the tables that ufw adds to a node's when it starts. Rules that only log are left out.
func WholeUFW(config *boot.UFW) []boot.Table {
	if config.Unused {
		return []boot.Table{{
			Name:   "filter",
			Chains: []string{":INPUT DROP [0:0]", ":FORWARD DROP [0:0]", ":OUTPUT DROP [0:0]"},
			Rules:  []string{"-A INPUT -i lo -j ACCEPT", "-A OUTPUT -o lo -j ACCEPT"},
		}}
	}
	prefix := "ufw-"
	if config.IPv6 {
		prefix = "ufw6-"
	}
	filter := boot.Table{Name: "filter"}
	own := []string{prefix + "logging-deny", prefix + "logging-allow"}
	var toUser []string
	for _, builtIn := range []string{"INPUT", "FORWARD", "OUTPUT"} {
		chain := func(stage string) string { return prefix + stage + "-" + strings.ToLower(builtIn) }
		policy := config.Policies[builtIn]
		filter.Chains = append(filter.Chains, ":"+builtIn+" "+strings.Replace(policy, "REJECT", "DROP", 1)+" [0:0]")
		for _, stage := range []string{"before-logging", "before", "after", "after-logging", "reject", "track"} {
			own = append(own, chain(stage))
			filter.Rules = append(filter.Rules, "-A "+builtIn+" -j "+chain(stage))
		}
		own = append(own, chain("skip-to-policy"), chain("user"))
		filter.Rules = append(filter.Rules, "-A "+chain("skip-to-policy")+" -j "+policy)
		switch policy {
		case "REJECT":
			filter.Rules = append(filter.Rules, "-A "+chain("reject")+" -j REJECT")
		case "ACCEPT":
			for _, protocol := range []string{"tcp", "udp"} {
				filter.Rules = append(filter.Rules, "-A "+chain("track")+" -p "+protocol+" -m conntrack --ctstate NEW -j ACCEPT")
			}
		}
		toUser = append(toUser, "-A "+chain("before")+" -j "+chain("user"))
	}
	var others []boot.Table
	for _, t := range config.Tables {
		if t.Name != "filter" {
			others = append(others, t)
			continue
		}
		for _, line := range t.Chains {
			name, _, _ := strings.Cut(line[1:], " ")
			own = append(own, name)
		}
		filter.Rules = append(filter.Rules, slices.DeleteFunc(slices.Clone(t.Rules), onlyLogs)...)
	}
	slices.Sort(own)
	for _, name := range slices.Compact(own) {
		if config.Policies[name] == "" {
			filter.Chains = append(filter.Chains, ":"+name+" - [0:0]")
		}
	}
	filter.Rules = append(filter.Rules, toUser...)
	return append(others, filter)
}

// onlyLogs reports whether a rule is in one of ufw's chains for logging, or leads to one.
func onlyLogs(rule string) bool { return strings.Contains(rule, "-logging-") }
