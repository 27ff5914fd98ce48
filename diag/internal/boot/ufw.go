package boot

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ufw's files.
const (
	UFWConf     = "etc/ufw/ufw.conf"
	UFWDefaults = "etc/default/ufw"
)

// UFW is ufw's configuration for one IP family.
type UFW struct {
	IPv6 bool
	// Unused says that ufw is told to leave IPv6 out. It then drops all of it.
	Unused bool
	// Policies has ACCEPT, DROP or REJECT for each of INPUT, FORWARD and OUTPUT.
	Policies map[string]string
	// Tables are those of before.rules, after.rules and user.rules, in that order.
	Tables []Table
}

// UFWIsEnabled reports whether ufw's service starts the firewall. The service itself is active either way.
func (f Files) UFWIsEnabled() bool { return strings.EqualFold(f.Variable(UFWConf, "ENABLED"), "yes") }

// UFWRules names one of ufw's files: "before", "after" or "user".
func UFWRules(part string, ipv6 bool) string {
	if ipv6 {
		part += "6"
	}
	return "etc/ufw/" + part + ".rules"
}

// UFW returns ufw's configuration. The error says what is missing, or cannot be expressed.
func (f Files) UFW(ipv6 bool) (*UFW, error) {
	config := &UFW{IPv6: ipv6, Policies: map[string]string{}}
	for _, chain := range []string{"INPUT", "FORWARD", "OUTPUT"} {
		policy := f.Variable(UFWDefaults, "DEFAULT_"+chain+"_POLICY")
		if !slices.Contains([]string{"ACCEPT", "DROP", "REJECT"}, policy) {
			return nil, fmt.Errorf("ufw's policy for %s was not read from /%s", chain, UFWDefaults)
		}
		config.Policies[chain] = policy
	}
	if f.Variable(UFWDefaults, "MANAGE_BUILTINS") == "yes" {
		return nil, errors.New("ufw's MANAGE_BUILTINS is not modelled")
	}
	config.Unused = ipv6 && !strings.EqualFold(f.Variable(UFWDefaults, "IPV6"), "yes")
	if config.Unused {
		return config, nil
	}
	for _, part := range []string{"before", "after", "user"} {
		name := UFWRules(part, ipv6)
		if f[name] == "" {
			return nil, fmt.Errorf("/%s was not read", name)
		}
		tables, err := ParseTables(f[name])
		if err != nil {
			return nil, fmt.Errorf("/%s cannot be read: %w", name, err)
		}
		config.Tables = append(config.Tables, tables...)
	}
	return config, nil
}
