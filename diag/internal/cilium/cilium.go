// Package cilium reads what Cilium's agent prints of one node, in releases 1.13
// to 1.18: service list, bpf lb list and status. It judges nothing.
package cilium

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Agent is what is known of one node's agent. A field is nil if it was not read.
type Agent struct {
	// Services is from service list: what the agent intends.
	Services *Listing
	// BPF is from bpf lb list: what the kernel has.
	BPF    *Listing
	Status *Status
}

// Line is a line of the input, to be quoted as evidence.
type Line struct {
	Source packet.Source
	Text   string
}

// Listing is a list of frontends.
type Listing struct {
	Frontends []Frontend
	// Whole says that no frontend or backend is left out, so that an absence proves something.
	Whole bool
	// EndsMidLine says that its text has no last newline, as when a paste is cut short.
	EndsMidLine bool
	// EndUnmarked says that nothing shows where its text ends, so that its last lines may be lost.
	EndUnmarked bool
	Source      packet.Source
}

// Frontend is an address and port that Cilium balances.
type Frontend struct {
	// Addr has the address 0.0.0.0 or :: in the row that stands for a node port as such.
	Addr netip.AddrPort
	// Protocol is 0 where TCP and UDP share the entry, as up to 1.16.
	Protocol packet.Protocol
	// Type is ClusterIP, NodePort, LoadBalancer, ExternalIPs, HostPort or
	// LocalRedirect. It is empty if the row that gives it is not shown.
	Type string
	// Service is NAMESPACE/NAME. Only the JSON form of service list shows it.
	Service string
	// Internal marks the twin that clients inside the cluster use, where the two traffic policies differ.
	Internal bool
	// Flags are spelled as by bpf lb list, such as "Local", "InternalLocal" and
	// "l7-load-balancer". The JSON form shows the first two; service list's text, none.
	Flags    []string
	Backends []Backend
	Line
}

// Backend is where a frontend sends connections.
type Backend struct {
	// Addr is invalid for a slot of the BPF map whose backend is "not found".
	Addr netip.AddrPort
	// State is active, terminating, quarantined or maintenance. bpf lb list does not show it.
	State string
	Line
}

// Status is the part of the agent's status that says how it replaces kube-proxy.
type Status struct {
	// KubeProxyReplacement is True or False, or up to 1.15 also Strict, Partial,
	// Probe or Disabled. Node ports may be served under False, so go by NodePort.
	KubeProxyReplacement string
	NodePort             Feature
	// Devices are the links on which node ports are served. They may be left out.
	Devices []Device
	// Mode is SNAT, DSR or Hybrid, if it is shown.
	Mode string
	// Line gives KubeProxyReplacement.
	Line
	NodePortLine, DevicesLine, ModeLine Line
}

// Feature says whether a feature is on.
type Feature uint8

// The states of a feature.
const (
	NotShown Feature = iota
	Enabled
	Disabled
)

// Device is a link with its addresses, not all of which need be served.
type Device struct {
	Name  string
	Addrs []netip.Addr
}

// Format names one of the agent's outputs. It is the "kind" of an input in reports.
type Format string

// The formats.
const (
	ServiceList     Format = "cilium-service-list"
	ServiceListJSON Format = "cilium-service-list-json"
	BPFList         Format = "cilium-bpf-lb-list"
	StatusText      Format = "cilium-status"
	StatusJSON      Format = "cilium-status-json"
)

// Output is what one command printed.
type Output struct {
	// Source is where the text starts.
	Source packet.Source
	Text   string
	// Fragment says that lines may be missing, as after grep.
	Fragment bool
	// EndUnmarked says that nothing follows the text, not even a prompt.
	EndUnmarked bool
}

var (
	listsServices = regexp.MustCompile(`cilium.*service[ _-]*(?:list|ls)`)
	listsOtherMap = regexp.MustCompile(`--(?:frontends|backends|revnat|source)`)
	statusObject  = regexp.MustCompile(`"kube-proxy-replacement":\s*\{`)
)

// Recognize tells which of the agent's outputs a text is, if any. The command
// line, or the file's name, decides only where the text cannot.
func Recognize(text, command string) (Format, bool) {
	text = strings.TrimSpace(text)
	first, _, _ := strings.Cut(text, "\n")
	switch {
	case text == "[]" || text == "null":
		return ServiceListJSON, listsServices.MatchString(command)
	case serviceHeader.MatchString(first) || serviceRow.MatchString(first):
		return ServiceList, true
	case bpfHeader.MatchString(first) || bpfRow.MatchString(first):
		return BPFList, !listsOtherMap.MatchString(command)
	case strings.HasPrefix(text, "["):
		return ServiceListJSON, strings.Contains(text, `"frontend-address"`)
	case strings.HasPrefix(text, "{"):
		return StatusJSON, statusObject.MatchString(text)
	}
	return StatusText, strings.Contains(text, "KubeProxyReplacement")
}

// Read reads an output. The agent is nil if nothing in it could be read. A
// listing with a problem is not whole.
func Read(format Format, out Output) (*Agent, []packet.Problem) {
	var agent Agent
	var problems []packet.Problem
	switch format {
	case ServiceList:
		agent.Services, problems = readServiceList(out)
	case ServiceListJSON:
		agent.Services, problems = readServiceListJSON(out)
	case BPFList:
		agent.BPF, problems = readBPFList(out)
	case StatusText:
		agent.Status = readStatus(out)
	case StatusJSON:
		agent.Status, problems = readStatusJSON(out)
	}
	if agent == (Agent{}) {
		return nil, problems
	}
	return &agent, problems
}

// With returns what is known once a later output is added. a may be nil.
func (a *Agent) With(later *Agent) *Agent {
	if a == nil {
		return later
	}
	return &Agent{
		Services: better(a.Services, later.Services),
		BPF:      better(a.BPF, later.BPF),
		Status:   a.Status.with(later.Status),
	}
}

// better prefers a whole listing, then one that names the Services, then the later.
func better(earlier, later *Listing) *Listing {
	switch {
	case earlier == nil || later == nil:
		return cmp.Or(later, earlier)
	case earlier.Whole && !later.Whole:
		return earlier
	case !earlier.Whole && !later.Whole:
		return earlier.joinedWith(later)
	case earlier.Whole && earlier.namesServices() && !later.namesServices():
		return earlier
	}
	return later
}

func (l *Listing) namesServices() bool {
	for _, f := range l.Frontends {
		if f.Service != "" {
			return true
		}
	}
	return false
}

// frontendKey identifies a frontend within a listing.
type frontendKey struct {
	addr     netip.AddrPort
	protocol packet.Protocol
	internal bool
}

func (f *Frontend) key() frontendKey { return frontendKey{f.Addr, f.Protocol, f.Internal} }

// joinedWith returns the frontends of two fragments. Of one that both show, the later counts.
func (l *Listing) joinedWith(later *Listing) *Listing {
	joined := &Listing{Source: l.Source}
	replaced := map[frontendKey]bool{}
	for _, f := range later.Frontends {
		replaced[f.key()] = true
	}
	for _, f := range l.Frontends {
		if !replaced[f.key()] {
			joined.Frontends = append(joined.Frontends, f)
		}
	}
	joined.Frontends = append(joined.Frontends, later.Frontends...)
	return joined
}

// OwnAddresses returns the node's addresses, as far as the outputs show them.
func (a *Agent) OwnAddresses() []netip.Addr {
	var addrs []netip.Addr
	if a.Status != nil {
		for _, device := range a.Status.Devices {
			addrs = append(addrs, device.Addrs...)
		}
	}
	for _, listing := range []*Listing{a.Services, a.BPF} {
		if listing == nil {
			continue
		}
		for _, f := range listing.Frontends {
			if f.Type == "NodePort" && !f.Addr.Addr().IsUnspecified() {
				addrs = append(addrs, f.Addr.Addr())
			}
		}
	}
	return addrs
}

// lines returns an output's lines that are not blank, trimmed.
func (out Output) lines() []Line {
	var lines []Line
	at := out.Source
	for text := range strings.Lines(out.Text) {
		if text = strings.TrimSpace(text); text != "" {
			lines = append(lines, Line{Source: at, Text: strings.Clone(text)})
		}
		at.Line++
	}
	return lines
}
