package iptables

import (
	"fmt"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var hooks = map[string]packet.Hook{
	"PREROUTING": packet.Prerouting, "INPUT": packet.Input, "FORWARD": packet.Forward,
	"OUTPUT": packet.Output, "POSTROUTING": packet.Postrouting,
}

// builtinChains are in the order that iptables lists them.
var builtinChains = map[string][]string{
	"filter":   {"INPUT", "FORWARD", "OUTPUT"},
	"nat":      {"PREROUTING", "INPUT", "OUTPUT", "POSTROUTING"},
	"mangle":   {"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"},
	"raw":      {"PREROUTING", "OUTPUT"},
	"security": {"INPUT", "FORWARD", "OUTPUT"},
}

var policies = map[string]packet.Action{"ACCEPT": packet.Accepted, "DROP": packet.Dropped}

// baseOf attaches a built-in chain to its hook. It returns nil for any other chain.
func baseOf(t *ruleset.Table, chain string, policy packet.Action, text string) *ruleset.Base {
	if len(chain) > len("POSTROUTING") || !slices.Contains(builtinChains[t.Name], chain) {
		return nil
	}
	base := &ruleset.Base{Hook: hooks[chain], Policy: policy, Text: text}
	switch t.Name {
	case "raw":
		base.Priority = -300
	case "mangle":
		base.Priority = -150
		if base.Hook == packet.Output {
			base.Type = ruleset.RouteChain
		}
	case "nat":
		base.Type, base.Priority = ruleset.NATChain, -100
		if base.Hook == packet.Input || base.Hook == packet.Postrouting {
			base.Priority = 100
		}
	case "security":
		base.Priority = 50
		if t.Backend == packet.IPTablesNFT {
			base.Priority = 150
		}
	}
	return base
}

func policyText(chain, policy string) string { return ":" + chain + " " + policy + " [0:0]" }

// EmptyTable returns a table as the kernel first makes it: its built-in chains,
// which accept everything.
func EmptyTable(backend packet.Backend, family packet.Family, name string) (*ruleset.Table, error) {
	if builtinChains[name] == nil {
		return nil, fmt.Errorf("iptables has no table %.40q", name)
	}
	t := ruleset.NewTable(backend, family, name, packet.Source{})
	for _, chain := range builtinChains[name] {
		t.Chains.Put(&ruleset.Chain{Name: chain, Base: baseOf(t, chain, packet.Accepted, policyText(chain, "ACCEPT"))})
	}
	return t, nil
}
