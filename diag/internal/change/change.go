// Package change applies a shell command, from a fix or from --what-if, to the
// model of a cluster. It also writes such commands, so that what is printed is
// exactly what was tried.
package change

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

// WhatIf applies a user's command, written "COMMAND" for every node or
// "NODE: COMMAND" for one.
func WhatIf(c *cluster.Cluster, spec string) (*cluster.Cluster, error) {
	nodes := c.Nodes
	line := spec
	name, rest, hasColon := strings.Cut(spec, ": ")
	if hasColon && !strings.ContainsAny(name, " \t") {
		if c.Node(name) == nil {
			return nil, fmt.Errorf("--what-if %q: there is no node %q", spec, name)
		}
		nodes = []*cluster.Node{c.Node(name)}
		line = rest
	}
	if isKubectl(line) {
		changed, err := Kubectl(c, line)
		if err != nil {
			return nil, fmt.Errorf("--what-if %q: %w", spec, err)
		}
		return changed, nil
	}
	for _, n := range nodes {
		changed, err := Apply(c, n, line)
		if err != nil {
			return nil, fmt.Errorf("--what-if %q on %s: %w", spec, n.Name, err)
		}
		c = changed
	}
	return c, nil
}

// Apply returns the cluster as it would be after a line is run on a node.
func Apply(c *cluster.Cluster, n *cluster.Node, line string) (*cluster.Cluster, error) {
	commands, err := split(line)
	if err != nil {
		return nil, err
	}
	if isKubeProxy(commands) {
		return kubeProxy(c, n, commands[0][1:])
	}
	host := c.State(n).Own
	for _, args := range commands {
		host, err = run(host, args)
		if err != nil {
			return nil, err
		}
	}
	return c.WithHost(n, host)
}

// run returns the host as it would be after one command.
func run(host *rules.Host, args []string) (*rules.Host, error) {
	if len(args) > 0 && args[0] == "sudo" {
		args = args[1:]
	}
	if len(args) == 0 {
		return nil, errNoCommand
	}
	args[0] = path.Base(args[0])
	switch args[0] {
	case "firewall-cmd":
		return firewallCmd(host, args[1:])
	case "ufw":
		return ufw(host, args[1:])
	case "kubectl":
		return nil, errors.New("kubectl acts on the whole cluster, so it needs a --what-if of its own")
	}
	return host.Apply(args)
}
