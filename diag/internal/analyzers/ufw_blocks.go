package analyzers

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/analysis"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/change"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

var ufwBlocks = analysis.Analyzer{
	ID:           "ufw-blocks",
	CheckPath:    checkUFWBlocks,
	HoldsFor:     analysis.SameClass,
	Describe:     describeUFWBlocks,
	SuggestFixes: suggestUFWFixes,
}

// checkUFWBlocks reports a packet that one of ufw's rules stopped.
func checkUFWBlocks(pass *analysis.Pass) *analysis.Diagnostic {
	if pass.StopOwner() != platform.UFW {
		return nil
	}
	d := pass.BlameStop()
	stop := pass.Path.Stop
	saved := stop.Node.Saved
	// A rule that was generated from ufw's status is in no file, so quote the status.
	if stop.Place.Assumed && saved != nil && saved.UFW != nil {
		d.Evidence = []report.Evidence{quoteSource(saved.UFW.Source, "Status: active")}
	}
	return d
}

func describeUFWBlocks(group *analysis.Group) (string, []string) {
	var why string
	if group.First().Pass.Path.Stop.Tunnel != "" {
		why = "Pods on other nodes cannot be reached, whichever node ports are allowed."
	}
	return fmt.Sprintf("ufw on %s blocks %s", group.NodeList(), stoppedWhat(group)), ruleDetails(group, why)
}

// suggestUFWFixes appends its rules, or else puts them ahead of the user's own deny rules.
func suggestUFWFixes(group *analysis.Group) []analysis.SuggestedFix {
	openings := withTrafficFromPods(openingsOf(group))
	for i, o := range openings {
		openings[i].traffic = trafficForUFW(o)
	}
	appended := analysis.SuggestedFix{Opens: listTraffic(openings), Persist: "ufw keeps this rule by itself."}
	prepended := appended
	for _, o := range openings {
		appended.Commands = append(appended.Commands, ufwAllow(o, false))
		prepended.Commands = append(prepended.Commands, ufwAllow(o, true))
	}
	return []analysis.SuggestedFix{appended, prepended}
}

// trafficForUFW describes an opening in terms that ufw has. It has no word for a connection's state, nor for IP-in-IP.
func trafficForUFW(o opening) change.Traffic {
	traffic := o.traffic
	if traffic.State != change.AnyState {
		p := o.stop().Packet
		traffic = change.Traffic{Protocol: p.Protocol, Dst: o.pass.NetworkOf(p.Dst.Addr()), Ports: fmt.Sprint(p.Dst.Port())}
	}
	if traffic.Ports == "" {
		traffic.Protocol = 0
	}
	return traffic
}

// ufwAllow returns the ufw command that allows an opening's traffic, and its undo.
func ufwAllow(o opening, prepend bool) analysis.Command {
	ufw := []string{"ufw"}
	rule := []string{"allow"}
	switch o.stop().Hook {
	case packet.Forward:
		ufw = append(ufw, "route")
	case packet.Output:
		rule = append(rule, "out")
	}
	traffic := o.traffic
	hasPorts := traffic.Ports != ""
	if hasPorts {
		rule = append(rule, "proto", traffic.Protocol.String())
	}
	rule = append(rule, "from", networkOrAny(traffic.Src))
	if hasPorts && prepend {
		rule = append(rule, "port", change.EveryPort)
	}
	rule = append(rule, "to", networkOrAny(traffic.Dst))
	if hasPorts {
		rule = append(rule, "port", traffic.Ports)
	}
	var position []string
	if prepend {
		position = []string{"prepend"}
	}
	return analysis.Command{
		Node: o.stop().Node,
		Run:  shellLine(slices.Concat(ufw, position, rule)...),
		Undo: shellLine(slices.Concat(ufw, []string{"delete"}, rule)...),
	}
}

// networkOrAny writes a network as ufw takes it. The zero value means any.
func networkOrAny(network netip.Prefix) string {
	if network.IsValid() {
		return network.String()
	}
	return "any"
}
