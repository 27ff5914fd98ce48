// Package snapshot is what the input says of a cluster, and no more: API
// objects, and each node's dumps. It loads folders, archives, loose files and
// pastes. Filling in what is missing is left to package cluster.
package snapshot

import (
	"io"
	"io/fs"
	"time"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cilium"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Input is one thing to read.
type Input struct {
	// Path is a file, folder or archive on disk. If FS or Reader is set, it is
	// only the name to show.
	Path   string
	FS     fs.FS
	Reader io.Reader
	// Node, if set, names the node that the dumps in it are from.
	Node string
}

// Snapshot is the merge of all inputs.
type Snapshot struct {
	// Nodes are those with any dump, sorted by name.
	Nodes   []*Node
	Objects Objects
	// PodSockets has the pods, as NAMESPACE/NAME, whose sockets are listed whole.
	PodSockets map[string][]rules.Socket
	// EmptySocketFiles has, by pod, the files that should list its sockets and are empty. A failed command leaves such a file too.
	EmptySocketFiles map[string]string
	// Attempts are in input order.
	Attempts []Attempt
	Inputs   []report.Input
	// FromBundle says that the input has the manifest of a collection, saved or live.
	FromBundle bool
	// Collected is when that collection began to read. It is zero if no manifest tells.
	Collected time.Time
	// Problems are the files and lines that look usable but could not be read.
	Problems []packet.Problem
	// Notes say what was skipped, and which dump replaced which.
	Notes []string
}

// Node is the saved state of one node.
type Node struct {
	// Name is that of the Node object, where one matches unambiguously.
	Name string
	// Unnamed says that the input does not tell which node this is, and that
	// Name is made up from a file name.
	Unnamed bool
	// Dumps are in input order; a later one wins.
	Dumps []*rules.Dump
	// Whole says that the node's folder, or the output of a report's next step, shows
	// both iptables backends. An absent ruleset, ipset or IPVS table then means "there is nothing".
	Whole bool
	// Failed gives, by file name, why a file could not be had or read.
	Failed map[string]string
	// NotInstalled has the files, such as nft-ruleset.txt, whose program the output of
	// a report's next step shows to be missing. Asking for those again is of no use.
	NotInstalled []string
	// RanNextStep says that the input has the whole output of a report's next step on this node.
	RanNextStep bool
	// NoAnswer is the collector's error, if the node did not answer it.
	NoAnswer string
	// Boot has the text of the files that say what the node would load at boot or
	// reload, by their paths in its folder: etc/…, units.txt, firewalld-permanent.txt
	// and firewalld-version.txt. None of them is read as what is in force.
	Boot map[string]string
	// Firewalld and UFW are nil unless that firewall's own listing was read.
	Firewalld *Firewalld
	UFW       *UFW
	// Cilium is nil unless some output of Cilium's agent was read.
	Cilium *cilium.Agent
}

// Firewalld is the output of firewall-cmd --list-all or --list-all-zones.
type Firewalld struct{ Zones []Zone }

// Zone is one firewalld zone.
type Zone struct {
	Name            string
	Active, Default bool
	// Target is "default", "ACCEPT", "DROP" or "%%REJECT%%".
	Target                                          string
	Interfaces, Sources, Services, Ports, Protocols []string
	RichRules                                       []string
	Source                                          packet.Source
	// Text is the zone's first line.
	Text string
}

// UFW is the output of ufw status.
type UFW struct {
	Active bool
	// Incoming is the default policy: allow, deny or reject. It is empty unless the listing is verbose.
	Incoming string
	Rules    []UFWRule
	Source   packet.Source
}

// UFWRule is one row of ufw status, split into its columns.
type UFWRule struct {
	To, Action, From string
	Source           packet.Source
	Text             string
}

// Objects are the cluster's API objects.
type Objects = objects.Set
