package change

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/english"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// This file reads kubectl's commands, and does what the cluster does in answer.

var errKubectl = errors.New("of kubectl, only these can be simulated: apply -f, patch and delete of Services, " +
	"NetworkPolicies and Ingresses; a restart of kube-proxy; and deleting a pod that has a hostPort")

// kindNames has the kinds that commands can name, by kubectl's words for them.
var kindNames = map[string]string{
	"service": "Service", "services": "Service", "svc": "Service",
	"networkpolicy": "NetworkPolicy", "networkpolicies": "NetworkPolicy", "netpol": "NetworkPolicy",
	"ingress": "Ingress", "ingresses": "Ingress", "ing": "Ingress",
	"pod": "Pod", "pods": "Pod", "po": "Pod",
	"daemonset": "DaemonSet", "daemonsets": "DaemonSet", "ds": "DaemonSet",
}

// kubectlCommand is one command line.
type kubectlCommand struct {
	verb  string
	words []string
	// namespace is empty if the line names none.
	namespace, selector string
	files               []string
	recursive           bool
	patch, patchType    string
	ignoreNotFound      bool
}

// kubectlRun gathers what some commands do, so that the rules are written only once for them all.
type kubectlRun struct {
	cluster *cluster.Cluster
	editor  *objects.Editor
	// restarted has the names of the nodes whose kube-proxy starts again.
	restarted []string
	recreated []*cluster.Pod
	// notApplied names the manifests of other kinds.
	notApplied  []string
	assumptions []string
}

// isKubectl reports whether a line starts with a kubectl command.
func isKubectl(line string) bool {
	commands, err := split(line)
	return err == nil && len(commands[0]) > 0 && path.Base(commands[0][0]) == "kubectl"
}

// Kubectl returns the cluster as it would be after lines of kubectl commands, once the
// controllers have answered. If they edit an object, it has a new model.
func Kubectl(c *cluster.Cluster, lines ...string) (*cluster.Cluster, error) {
	commands, err := parseKubectlLines(lines)
	if err != nil {
		return nil, err
	}
	r := &kubectlRun{cluster: c, editor: c.Objects.Edit()}
	for _, command := range commands {
		if err := r.run(command); err != nil {
			return nil, err
		}
	}
	return r.finish()
}

// KubectlWork estimates how long Kubectl takes, as the number of ports and endpoints for which it writes rules.
func KubectlWork(c *cluster.Cluster, lines ...string) int {
	onEachNode := 0
	for _, service := range c.Services {
		for _, port := range service.Ports {
			onEachNode += 1 + len(port.Endpoints)
		}
	}
	commands, _ := parseKubectlLines(lines) // Kubectl reports what is wrong with them
	touchesAll := func(k *kubectlCommand) bool {
		return k.verb != "delete" || len(k.words) != 2 || kindNames[k.words[0]] != "Pod"
	}
	if slices.ContainsFunc(commands, touchesAll) {
		return onEachNode * len(c.Nodes)
	}
	return onEachNode * len(commands)
}

func parseKubectlLines(lines []string) (commands []*kubectlCommand, err error) {
	for _, line := range lines {
		all, err := split(line)
		if err != nil {
			return nil, err
		}
		for _, args := range all {
			if len(args) == 0 || path.Base(args[0]) != "kubectl" {
				return nil, errors.New("a command for the nodes needs a --what-if of its own, apart from kubectl's")
			}
			command, err := parseKubectl(args[1:])
			if err != nil {
				return nil, err
			}
			commands = append(commands, command)
		}
	}
	return commands, nil
}

func parseKubectl(args []string) (*kubectlCommand, error) {
	k := &kubectlCommand{}
	flags := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVarP(&k.namespace, "namespace", "n", "", "")
	flags.StringVarP(&k.selector, "selector", "l", "", "")
	flags.StringSliceVarP(&k.files, "filename", "f", nil, "")
	flags.BoolVarP(&k.recursive, "recursive", "R", false, "")
	flags.StringVarP(&k.patch, "patch", "p", "", "")
	flags.StringVar(&k.patchType, "type", "strategic", "")
	flags.BoolVar(&k.ignoreNotFound, "ignore-not-found", false, "")
	// These make no difference to how things end.
	for _, name := range []string{"context", "kubeconfig", "field-manager", "grace-period", "timeout"} {
		flags.String(name, "", "")
	}
	for _, name := range []string{"server-side", "force-conflicts", "force", "now", "wait"} {
		flags.Bool(name, false, "")
	}
	if err := flags.Parse(args); err != nil {
		return nil, fmt.Errorf("this cannot be simulated: %w", err)
	}
	if flags.NArg() == 0 {
		return nil, errKubectl
	}
	k.verb, k.words = flags.Arg(0), flags.Args()[1:]
	return k, nil
}

// targets reads "KIND NAME…" or "KIND/NAME".
func targets(words []string) (kind string, names []string, err error) {
	if len(words) == 0 {
		return "", nil, errors.New("the command names no object")
	}
	word, name, joined := strings.Cut(words[0], "/")
	names = words[1:]
	if joined {
		names = append([]string{name}, names...)
	}
	resource, group, _ := strings.Cut(strings.ToLower(word), ".")
	kind = kindNames[resource]
	if kind == "" || !slices.Contains([]string{"", "apps", "networking.k8s.io"}, group) {
		return "", nil, fmt.Errorf("the kind %q is not applied: %w", word, errKubectl)
	}
	return kind, names, nil
}

func (r *kubectlRun) run(k *kubectlCommand) error {
	byFile := len(k.files) > 0 && len(k.words) == 0 && k.selector == ""
	switch {
	case byFile && k.verb == "apply":
		r.assume("A manifest replaces all of its object but what the cluster has assigned, such as addresses and node ports.")
		return r.eachManifest(k, r.editor.Apply)
	case byFile && k.verb == "delete":
		return r.eachManifest(k, func(m *objects.Manifest) error {
			if !m.IsEditable() {
				return nil
			}
			return r.deleteObject(k, m.Kind, m.Namespace, m.Name)
		})
	case len(k.files) > 0:
		return errKubectl
	case k.verb == "patch":
		return r.patch(k)
	case k.verb == "delete":
		return r.delete(k)
	case k.verb == "rollout" && len(k.words) > 0 && k.words[0] == "restart":
		return r.restartDaemonSet(k)
	}
	return errKubectl
}

func (k *kubectlCommand) namespaceOrDefault() string {
	return cmp.Or(k.namespace, metav1.NamespaceDefault)
}

func (r *kubectlRun) patch(k *kubectlCommand) error {
	kind, names, err := targets(k.words)
	switch {
	case err != nil:
		return err
	case kind == "Pod" || kind == "DaemonSet":
		return errKubectl
	case len(names) != 1 || k.patch == "":
		return errors.New("expected patch KIND NAME -p PATCH")
	}
	return r.editor.Patch(kind, k.namespaceOrDefault(), names[0], k.patchType, []byte(k.patch))
}

func (r *kubectlRun) delete(k *kubectlCommand) error {
	kind, names, err := targets(k.words)
	switch {
	case err != nil:
		return err
	case kind == "Pod":
		return r.deletePods(k, names)
	case kind == "DaemonSet":
		return errKubectl
	case len(names) == 0 || k.selector != "":
		return errors.New("expected delete KIND NAME")
	}
	for _, name := range names {
		if err := r.deleteObject(k, kind, k.namespaceOrDefault(), name); err != nil {
			return err
		}
	}
	return nil
}

func (r *kubectlRun) deleteObject(k *kubectlCommand, kind, namespace, name string) error {
	err := r.editor.Delete(kind, namespace, name)
	if k.ignoreNotFound && errors.Is(err, objects.ErrNotFound) {
		return nil
	}
	return err
}

func (r *kubectlRun) assume(assumption string) { r.assumptions = append(r.assumptions, assumption) }

// finish has the controllers, kube-proxy and the portmap plugin do their part.
func (r *kubectlRun) finish() (c *cluster.Cluster, err error) {
	c = r.cluster
	changed := r.editor.Changed
	if changed["Service"] || changed["NetworkPolicy"] || changed["Ingress"] {
		edited := r.editor.Result()
		markPending(c, edited)
		c, err = c.WithObjects(edited)
		if err != nil {
			return nil, err
		}
	}
	if changed["NetworkPolicy"] {
		r.assume(policyAssumption(c))
	}
	if len(r.notApplied) > 0 {
		names := english.List(r.notApplied, len(r.notApplied))
		r.assume("Only Services, NetworkPolicies and Ingresses are simulated. Not applied: " + names + ".")
	}
	for _, assumption := range slices.Concat(r.assumptions, r.editor.Assumptions) {
		c = c.WithAssumption(assumption)
	}
	var runs []proxyRun
	for _, n := range c.Nodes {
		if starts := slices.Contains(r.restarted, n.Name); starts || changed["Service"] {
			runs = append(runs, proxyRun{node: n, starts: starts})
		}
	}
	c, err = runProxies(r.cluster, c, runs)
	for _, pod := range r.recreated {
		if err == nil {
			c, err = runPortmap(c, c.Pod(pod.String()))
		}
	}
	return c, err
}

func policyAssumption(c *cluster.Cluster) string {
	if engine := c.PolicyEngine(); engine != nil {
		return "For pods whose NetworkPolicies change, " + engine.Name + " does what the objects say."
	}
	return "NetworkPolicies that change are enforced, though the input shows no engine that does so. flannel alone, for one, ignores them."
}
