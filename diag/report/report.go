// Package report holds the results of a check or a trace as plain data. Its
// JSON is the tool's stable output. Strings may quote the input, which is
// untrusted: whoever shows them must escape them.
package report

// SchemaVersion changes only if a field is removed or changes its meaning.
const SchemaVersion = 1

// Check is the result of checking a cluster.
type Check struct {
	SchemaVersion int       `json:"schemaVersion"`
	Inputs        []Input   `json:"inputs"`
	Findings      []Finding `json:"findings"`
	// Resolved are the findings of an older input that are gone, and Changes is what differs
	// from it, the likeliest cause of a new finding first. Both are nil if there was no older input.
	Resolved []Finding `json:"resolved,omitzero"`
	Changes  []Change  `json:"changes,omitzero"`
	// Platform is what the cluster was recognised as.
	Platform Platform `json:"platform,omitzero"`
	// Unseen is what was not read, and could turn a pass into a failure.
	Unseen []Unseen `json:"unseen,omitempty"`
	// Attempts are the connections that the input shows someone making.
	Attempts []Attempt `json:"attempts,omitempty"`
	// Reachability has one entry for each group of ports that fare alike,
	// the worst first.
	Reachability []Reachability `json:"reachability"`
	// NodesApart are not entered at, because they are not ready for traffic.
	NodesApart []NodeApart `json:"nodesApart,omitempty"`
	// Probes are real connections, if any were asked for.
	Probes []Probe `json:"probes,omitempty"`
	// RestsOnProbes says that they have decided something that the rules could not.
	RestsOnProbes bool `json:"restsOnProbes,omitempty"`
	// WhatIf are the commands that were taken to have been run.
	WhatIf []string `json:"whatIf,omitempty"`
	// Connections counts what was simulated, each with all its branches.
	Connections int `json:"connections"`
	// Assumptions say what was filled in for missing input.
	Assumptions []string `json:"assumptions"`
	// Notes say what was skipped or replaced while reading.
	Notes []string `json:"notes,omitempty"`
}

// Trace is the result of following one connection.
type Trace struct {
	SchemaVersion int `json:"schemaVersion"`
	// From is the client, spelled as for --from. To is the address dialled.
	From     string `json:"from"`
	To       string `json:"to"`
	Protocol string `json:"protocol"`
	// Service is what is meant to answer there, if anything: NAMESPACE/NAME.
	Service  string   `json:"service,omitempty"`
	Outcomes Outcomes `json:"outcomes"`
	// Backends splits the ok share by pod, or by address if the pod is not known.
	Backends    map[string]float64 `json:"backends"`
	Paths       []Path             `json:"paths"`
	Findings    []Finding          `json:"findings"`
	Inputs      []Input            `json:"inputs"`
	Assumptions []string           `json:"assumptions"`
	Notes       []string           `json:"notes,omitempty"`
	// Platform and Unseen are as in Check.
	Platform Platform `json:"platform,omitzero"`
	Unseen   []Unseen `json:"unseen,omitempty"`
}

// Platform is what a cluster was recognised as. A field is empty where the input does not tell.
type Platform struct {
	// Distribution is such as "EKS" or "k3s".
	Distribution string `json:"distribution,omitempty"`
	// PodNetwork is the network plugin, such as "flannel".
	PodNetwork string `json:"podNetwork,omitempty"`
	// ProxyMode is kube-proxy's mode: "iptables", "nftables" or "IPVS".
	ProxyMode string `json:"proxyMode,omitempty"`
	// PolicyEngine is what enforces NetworkPolicy.
	PolicyEngine string `json:"policyEngine,omitempty"`
	// LoadBalancer is what gives LoadBalancer Services their addresses.
	LoadBalancer string `json:"loadBalancer,omitempty"`
}

// Unseen is something that was not read, and was given its usual value.
type Unseen struct {
	// What is a phrase that can follow "Not seen:", such as "pods' listening sockets".
	What  string   `json:"what"`
	Nodes []string `json:"nodes"`
	// Get is the command that reads it.
	Get string `json:"get"`
}

// Attempt sets a connection that someone made, with curl or the like, beside the simulated one.
type Attempt struct {
	// Command quotes the command, cut down to the words that say what it dialled.
	Command Evidence `json:"command"`
	// From is the client simulated, spelled as for --from. ClientAssumed says that the input does not show it.
	From          string `json:"from"`
	ClientAssumed bool   `json:"clientAssumed,omitempty"`
	// To is the address dialled, or "" if the input does not show it.
	To string `json:"to"`
	// Observed is unknown for a failure whose kind the output does not show.
	Observed Outcome `json:"observed"`
	// Predicted is all unknown if the input does not tell what the address is.
	Predicted Outcomes `json:"predicted"`
}

// Input is one dump that was read. A file may hold several.
type Input struct {
	File string `json:"file"`
	// Line is where the dump starts, if the file holds more than it.
	Line int    `json:"line,omitempty"`
	Kind string `json:"kind"`
	Node string `json:"node,omitempty"`
	// Rules counts the rules read; OpaqueRules, those with a part that cannot
	// be evaluated.
	Rules       int `json:"rules"`
	OpaqueRules int `json:"opaqueRules"`
	// RepeatedRules and RepeatedOpaqueRules count those of each that another dump
	// shows too, and that are evaluated from there. nft lists iptables-nft's tables.
	RepeatedRules       int `json:"repeatedRules,omitempty"`
	RepeatedOpaqueRules int `json:"repeatedOpaqueRules,omitempty"`
}

// NodeApart is a node that is joining, leaving, not ready or virtual.
type NodeApart struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// Outcome is how a connection ends.
type Outcome string

// The outcomes.
const (
	OK          Outcome = "ok"          // a request and its reply get through
	Timeout     Outcome = "timeout"     // silence, before or after the handshake
	Refused     Outcome = "refused"     // a reset or ICMP port-unreachable
	Unreachable Outcome = "unreachable" // any other ICMP error, or no next hop
	Unknown     Outcome = "unknown"
)

// Fails reports whether the outcome is known to be a failure.
func (o Outcome) Fails() bool { return o != OK && o != Unknown }

// Outcomes are the shares of connections that end each way. They sum to 1.
type Outcomes struct {
	OK          float64 `json:"ok"`
	Timeout     float64 `json:"timeout"`
	Refused     float64 `json:"refused"`
	Unreachable float64 `json:"unreachable"`
	Unknown     float64 `json:"unknown"`
}

// Failing returns the share that is known to fail.
func (o Outcomes) Failing() float64 { return o.Timeout + o.Refused + o.Unreachable }

// Reachability says how some ports fare, for each entry node and client.
type Reachability struct {
	Ports []Port `json:"ports"`
	// Entries groups the entry nodes that fare alike.
	Entries []Entry `json:"entries"`
}

// Port is one port of a Service, or a pod's hostPort.
type Port struct {
	// Service is NAMESPACE/NAME. For a hostPort it names the pod.
	Service string `json:"service"`
	// Type is NodePort, LoadBalancer, ClusterIP, hostPort, or "pods" for connections from pod to pod.
	Type     string `json:"type"`
	Protocol string `json:"protocol"`
	Port     uint16 `json:"port,omitempty"`
	// NodePort is the port on the node: a node port or a hostPort.
	NodePort uint16 `json:"nodePort,omitempty"`
	// Policy is the externalTrafficPolicy, if it is known.
	Policy string `json:"externalTrafficPolicy,omitempty"`
}

// Entry is how connections fare that enter at any of some nodes.
type Entry struct {
	// Nodes is left out for the largest group of a big cluster: all the others.
	Nodes     []string `json:"nodes,omitempty"`
	NodeCount int      `json:"nodeCount"`
	// RunsBackend is set only where some connection to the port does not work.
	RunsBackend bool     `json:"runsBackend,omitempty"`
	Results     []Result `json:"results"`
	// Path is one way of the client that fares worst, in one line: to the first
	// of the ports, at the first of the nodes. Stop quotes where it fails,
	// or what leaves it unknown.
	Path string   `json:"path,omitempty"`
	Stop Evidence `json:"stop,omitzero"`
}

// Result is how one kind of client fares with one kind of address.
type Result struct {
	// Address is "node port", "cluster IP", "load balancer", "external IP",
	// "hostPort", "health check" or "pod IP". A node port may have " on loopback" or
	// " on another address" after it, and any of them " (IPv6)".
	Address string `json:"address"`
	// Client is "external", "node", "pod", "pods elsewhere" or "control plane", or a value of --from.
	Client string `json:"client"`
	// Outcomes are those of the client that fares worst, if there are several.
	Outcomes Outcomes `json:"outcomes"`
	// Findings are indexes into Check.Findings of what explains this result.
	Findings []int `json:"findings,omitempty"`
}

// Probe sets real connections to one address beside the simulated ones.
type Probe struct {
	Service string `json:"service"`
	// Node is the node whose address it is, if any.
	Node string `json:"node,omitempty"`
	// From is the client simulated, spelled as for --from. To is the address dialled.
	From      string   `json:"from"`
	To        string   `json:"to"`
	Predicted Outcomes `json:"predicted"`
	// Protocol is "udp" for a query of DNS, and empty for TCP.
	Protocol string `json:"protocol,omitempty"`
	// Observed is how the handshakes of Tries connections ended.
	Observed Outcomes `json:"observed"`
	Tries    int      `json:"tries"`
}

// Path is one way that a connection can go.
type Path struct {
	// Share is the part of all connections that takes this path.
	Share   float64 `json:"share"`
	Outcome Outcome `json:"outcome"`
	Backend string  `json:"backend,omitempty"`
	// SeenSource is the client's address as the backend sees it.
	SeenSource string `json:"seenSource,omitempty"`
	// Summary is the path in one line: "client → cp-0:31118 → DNAT … ✗ …".
	Summary string `json:"summary"`
	// Reason says in words why the path fails or is unknown.
	Reason string `json:"reason,omitempty"`
	Hops   []Hop  `json:"hops"`
}

// Hop is one packet's passage through one host.
type Hop struct {
	// Packet is "request", "reply", "data", "reset" or a kind of ICMP error.
	Packet string `json:"packet"`
	// Tunnel is "VXLAN" or "IP-in-IP" if this is the tunnel's outer packet.
	Tunnel string `json:"tunnel,omitempty"`
	Node   string `json:"node"`
	// In and Out are links. In is empty if the node sends the packet itself;
	// Out, if the packet ends here.
	In  string `json:"in,omitempty"`
	Out string `json:"out,omitempty"`
	// Flow is the packet's addresses as it arrives.
	Flow  string `json:"flow"`
	Steps []Step `json:"steps"`
}

// Step is a rule that matched, or something else that acted on the packet.
type Step struct {
	// Action is jump, return, mark, notrack, accept, drop, reject, dnat, snat,
	// unknown, or the way that the kernel stopped the packet, such as no-route.
	Action string `json:"action"`
	// Where is the backend, table and chain, such as "iptables-nft filter FORWARD".
	Where string `json:"where,omitempty"`
	// Detail is the result, such as the new address.
	Detail string `json:"detail,omitempty"`
	// Deciding marks the steps that a reader needs: NAT, and where a path ends.
	Deciding bool `json:"deciding,omitempty"`
	Evidence
}
