package collect

import (
	"errors"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ErrNoCluster says that there is no kubeconfig, and that this is no pod.
var ErrNoCluster = errors.New("there is no kubeconfig")

// Kubeconfig finds a cluster as kubectl does: by flags, $KUBECONFIG,
// ~/.kube/config, or the pod that it runs in. The zero value is ready.
type Kubeconfig struct {
	path      string
	overrides clientcmd.ConfigOverrides
}

// Flags returns kubectl's flags for that, bound to k. --namespace is left to the caller.
func (k *Kubeconfig) Flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("kubeconfig", pflag.ContinueOnError)
	flags.StringVar(&k.path, clientcmd.RecommendedConfigPathFlag, "", "the kubeconfig `file` to use")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.CurrentContext.Description = "the kubeconfig `context` to use; kubectl's other connection flags work too"
	clientcmd.BindOverrideFlags(&k.overrides, flags, names)
	return flags
}

func (k *Kubeconfig) config() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = k.path, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &k.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoCluster
	}
	return config, err
}
