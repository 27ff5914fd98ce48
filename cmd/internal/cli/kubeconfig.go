package cli

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
)

// kubeconfig returns the configuration that --kubeconfig and --context choose. Reading it opens no connection.
func kubeconfig(cmd *cobra.Command) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = cmd.Flag("kubeconfig").Value.String()
	rules.MigrationRules = nil // they would write to the user's home
	overrides := &clientcmd.ConfigOverrides{CurrentContext: cmd.Flag("context").Value.String()}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

// currentNamespace returns the namespace that kubectl would use. It is empty if the
// kubeconfig cannot be read, which collecting then reports.
func currentNamespace(cmd *cobra.Command) string {
	namespace, _, _ := kubeconfig(cmd).Namespace()
	return namespace
}

func completeContexts(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, err := kubeconfig(cmd).RawConfig()
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	return offer(typed, "", slices.Sorted(maps.Keys(config.Contexts)), ""), cobra.ShellCompDirectiveNoFileComp
}
