// Package change applies a shell command, from a fix or from --what-if, to the
// model of a cluster. It also writes such commands, so that what is printed is
// exactly what was tried.
//
// An event, such as a reload or a reboot, is a command too. It takes away the rules
// that would not come back by themselves, and loads the node's boot configuration.
package change

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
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
	m := newMachine(c, n)
	for _, args := range commands {
		if err := m.run(args); err != nil {
			return nil, err
		}
	}
	return m.result()
}

// run carries out one command. One whose effect cannot be predicted is no error: it leaves the rules unknown.
func (m *machine) run(args []string) error {
	if len(args) > 0 && args[0] == "sudo" {
		args = args[1:]
	}
	if len(args) == 0 {
		return errNoCommand
	}
	args[0] = path.Base(args[0])
	switch program := args[0]; {
	case program == "firewall-cmd":
		return m.firewallCmd(args[1:])
	case program == "ufw":
		return m.ufw(args[1:])
	case program == "systemctl":
		return m.systemctl(args[1:])
	case program == "service" && len(args) == 3:
		return m.systemctl([]string{args[2], args[1]})
	case isReboot(args):
		m.reboot()
		return nil
	case restoreProgram.MatchString(program):
		return m.iptablesRestore(program, args[1:])
	case program == "nft":
		return m.nft(args[1:])
	case program == "echo", program == "sed":
		return m.editFile(args)
	case program == "kubectl":
		return errors.New("kubectl acts on the whole cluster, so it needs a --what-if of its own")
	}
	return m.apply(args...)
}
