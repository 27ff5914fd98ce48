package rulegen

import (
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
)

var ufwVerdicts = map[string]string{"ALLOW": "accept\n", "LIMIT": "accept\n", "DENY": "drop\n", "REJECT": "reject\n"}

// UFW writes the IPv4 input rules that the rows of "ufw status" stand for.
func UFW(rows []snapshot.UFWRule) string {
	var entries strings.Builder
	for _, row := range rows {
		action, direction, _ := strings.Cut(row.Action, " ")
		if direction == "OUT" || direction == "FWD" || strings.Contains(row.To+row.From, "(v6)") {
			continue
		}
		rule := ufwVerdicts[action]
		to, link, onLink := strings.Cut(row.To, " on ")
		if to != "Anywhere" {
			rule = toPorts(strings.Replace(to, "OpenSSH", "22/tcp", 1), rule)
		}
		if onLink && plainName.MatchString(link) {
			rule = fmt.Sprintf("iifname %q %s", link, rule)
		}
		if row.From != "Anywhere" {
			rule = fromSource(row.From, rule)
		}
		entries.WriteString(rule)
	}
	return fmt.Sprintf(ufwTable, entries.String())
}

const ufwTable = `table ip ufw {
chain input {
type filter hook input priority 1; policy accept;
jump ufw-before-input
}
chain ufw-before-input {
iifname "lo" accept
ct state established,related accept
jump ufw-user-input
drop
}
chain ufw-user-input {
%s}
}
`
