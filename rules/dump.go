package rules

import (
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/iproute"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ipvs"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/kernel"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/internal/ruleset"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Format names a tool's output, such as "iptables-save". It is the "kind" of
// an input in reports.
type Format string

// Listing is the output of one command, with what its text cannot say itself.
type Listing struct {
	// Source is where the text starts; lines are counted from there.
	Source packet.Source
	// Text is UTF-8, with "\n" between lines.
	Text string
	// Command is the command line that printed it, or the name of its file,
	// such as "ip6tables-legacy-save.txt". It tells the backend, the IP family
	// and the table where the text does not, and the format of an empty text.
	Command string
	// Fragment says that lines may be missing anywhere, as after grep.
	Fragment bool
}

// Dump is a listing that has been read.
type Dump struct {
	Format Format
	Source packet.Source
	// Rules counts the rules read; OpaqueRules, those with a part that cannot
	// be evaluated.
	Rules, OpaqueRules int
	// Problems are the lines that could not be read. What they may have held
	// is unknown, not absent.
	Problems []packet.Problem

	// shows is what the listing is a view of, even if it is empty.
	shows subject
	// backend and ipv6 say which iptables, or which family's routes or policy
	// rules, it shows.
	backend packet.Backend
	ipv6    bool
	// whole says that it shows all of its subject: every table, not one.
	whole bool
	// wholeForTCP says that of a list of sockets only UDP's may be missing.
	wholeForTCP bool
	// legacyHint is where iptables-nft warns that legacy tables exist.
	legacyHint packet.Source

	tables   []*ruleset.Table
	ipsets   []*ruleset.IPSet
	balancer []ipvs.Service
	network  iproute.Network
	settings []kernel.Setting
	sockets  []kernel.Socket
	flows    []kernel.TrackedFlow
}

type subject uint8

const (
	iptablesRules subject = iota + 1
	nftRules
	ipsetMembers
	ipvsServices
	linkAddresses // ip addr
	linkDetails   // ip link and bridge link: no addresses
	routes
	policyRules
	neighbours
	forwardingDatabase
	settings
	sockets
	trackedFlows
)

// Sockets returns the sockets that the dump lists. It reports false unless the
// dump is a whole list of sockets, from which an absence can be told.
func (d *Dump) Sockets() ([]Socket, bool) { return d.sockets, d.shows == sockets && d.whole }

// ListsAllTCP reports whether the dump has every TCP listener, as ss -lnt prints.
func (d *Dump) ListsAllTCP() bool { return d.wholeForTCP }

// The parts of a host's state that callers look at.
type (
	// Link is a network interface.
	Link = iproute.Link
	// Address is one address of a link.
	Address = iproute.Address
	// Tunnel is the setup of a VXLAN or IP-in-IP link.
	Tunnel = iproute.Tunnel
	// Setting is one sysctl or offload feature.
	Setting = kernel.Setting
	// Socket is a listening socket.
	Socket = kernel.Socket
	// TrackedFlow is one entry of the host's real conntrack table.
	TrackedFlow = kernel.TrackedFlow
)
