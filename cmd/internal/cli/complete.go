package cli

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect"
)

// completionTimeout keeps a cluster that is down from hanging the shell.
const completionTimeout = 3 * time.Second

// commandLine returns the arguments for cobra. kubectl asks a program named
// kubectl_complete-nodeport for completions, so a link of that name is enough.
func commandLine(args []string) []string {
	if strings.TrimSuffix(filepath.Base(args[0]), ".exe") == "kubectl_complete-nodeport" {
		return append([]string{cobra.ShellCompRequestCmd}, args[1:]...)
	}
	return args[1:]
}

// names lists a kind of object. With -f there are none, since that promises to open no connection.
func (s *source) names(cmd *cobra.Command, kind string) []string {
	if len(s.files) > 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	options := s.options
	options.Namespace, _ = cmd.Flags().GetString("namespace") // empty for a command without -n
	names, err := collect.Names(ctx, options, kind)
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	return names
}

// offer puts each name between before and after, and returns those that start with what was typed.
func offer(typed, before string, names []string, after string) (offers []string) {
	for _, name := range names {
		word := before + name + after
		if strings.HasPrefix(word, typed) {
			offers = append(offers, word)
		}
	}
	return offers
}

func (s *source) completeNames(kind string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return offer(typed, "", s.names(cmd, kind), ""), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeServices offers NAMESPACE/NAME, or the bare names if only those fit or -n is given.
func (s *source) completeServices(cmd *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	names := slices.DeleteFunc(s.names(cmd, "Service"), func(name string) bool { return slices.Contains(given, name) })
	offers := offer(typed, "", names, "")
	inOneNamespace := cmd.Flags().Changed("namespace") && !strings.Contains(typed, "/")
	if len(offers) == 0 || inOneNamespace {
		for i, name := range names {
			_, names[i], _ = strings.Cut(name, "/")
		}
		offers = offer(typed, "", names, "")
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}

// completeTarget offers the NODE: of NODE:PORT.
func (s *source) completeTarget(cmd *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(given) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return offer(typed, "", s.names(cmd, "Node"), ":"), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

func (s *source) completeClients(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	for before, kind := range map[string]string{"node:": "Node", "pod:": "Pod"} {
		if strings.HasPrefix(typed, before) {
			return offer(typed, before, s.names(cmd, kind), ""), cobra.ShellCompDirectiveNoFileComp
		}
	}
	kinds := []string{"external", "me", "node:", "pod:"}
	return offer(typed, "", kinds, ""), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
