package snapshot

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/attempt"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/paste"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// Attempt is a connection that the input shows someone making, with curl or the like.
type Attempt struct {
	// Result has what was dialled, and how it ended.
	attempt.Result
	// Host is the host of the prompt or of ssh, as typed. It is empty if none is shown.
	Host string
	// Node is set if Host is a node, or if the pod is on its node's network.
	Node string
	// InPod says that it ran in a pod with a network of its own. Pod is then
	// that pod's NAMESPACE/NAME, if the input has the pod.
	InPod bool
	Pod   string
	// Source is the line that holds the command. Text is the command, cut down so that it holds no credentials.
	Source packet.Source
	Text   string
}

// attemptKind is the kind of an input that holds attempts.
const attemptKind = "attempt"

func (c *content) readAttempt(piece paste.Piece, p *part) {
	if c.place.collected {
		return // a log that quotes curl does not say where that ran
	}
	run := piece.Run()
	run.Command = strings.Clone(run.Command)
	results := attempt.Read(run)
	if len(results) == 0 {
		return
	}
	text := strings.Clone(attempt.Quote(run, results))
	for _, result := range results {
		p.attempts = append(p.attempts, Attempt{Result: result, Host: p.host, Source: c.at(piece.Line), Text: cmp.Or(text, result.To)})
	}
	c.add(p, attemptKind)
}

// replicaName matches the name of a Deployment's pod. Kubernetes leaves vowels out of the suffixes.
var replicaName = regexp.MustCompile(`-[b-df-hj-np-tv-z2-9]{8,10}-[b-df-hj-np-tv-z2-9]{5}$`)

// addAttempts says where each attempt ran. An attempt never adds a node.
func (s *Snapshot) addAttempts(parts []*part, names *namer, pods podIndex) {
	// A host whose dumps are in the input is a node, whatever it is called.
	nodeOfHost := map[string]string{}
	for _, p := range parts {
		if p.host != "" && p.node.name != "" && !p.isUnreadable() {
			nodeOfHost[p.host] = p.node.name
		}
	}
	for _, p := range parts {
		for _, a := range p.attempts {
			if p.pod == "" && a.Host != "" {
				a.Node = cmp.Or(nodeOfHost[a.Host], names.byName(a.Host))
			}
			if a.Node == "" {
				a.placeInPod(p.pod, pods)
			}
			s.Attempts = append(s.Attempts, a)
		}
	}
}

// placeInPod finds the pod that kubectl named, or whose prompt it is.
func (a *Attempt) placeInPod(named string, pods podIndex) {
	pod := pods.find(named)
	if named == "" {
		pod = pods["/"+a.Host]
	}
	switch {
	case pod == nil:
		a.InPod = named != "" || replicaName.MatchString(a.Host)
	case onHostNetwork(pod):
		a.Node = pod.Spec.NodeName
	default:
		a.InPod = true
		a.Pod = pod.Namespace + "/" + pod.Name
	}
}
