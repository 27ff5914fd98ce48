package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
)

var (
	// ErrNoCluster says that there is no kubeconfig, and that the program does not run in a pod.
	ErrNoCluster = errors.New("there is no kubeconfig")
	// ErrKubeconfig is wrapped by the error for a kubeconfig that cannot work, whatever the cluster does.
	ErrKubeconfig = errors.New("the kubeconfig is unusable")
	// ErrUnreachable is wrapped by the error for an API server that does not answer.
	ErrUnreachable = errors.New("cannot reach the cluster")
)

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

func (k *Kubeconfig) load() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = k.path
	rules.MigrationRules = nil // they would write to the user's home
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &k.overrides)
}

// namespace returns the namespace that kubectl would use, or "".
func (k *Kubeconfig) namespace() string {
	namespace, _, _ := k.load().Namespace() // config has reported what is wrong
	return namespace
}

func (k *Kubeconfig) config() (*rest.Config, error) {
	config, err := k.load().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrKubeconfig, err)
	}
	return config, nil
}

// connect logs in, and makes sure that the API server answers.
func connect(ctx context.Context, o Options) (client *kube.Client, err error) {
	config := o.Config
	if config == nil {
		config, err = cmp.Or(o.Kubeconfig, &Kubeconfig{}).config()
		if err != nil {
			return nil, err
		}
	}
	client, err = kube.New(config)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrKubeconfig, err)
	}
	err = client.Ping(ctx)
	switch {
	case err == nil:
		return client, nil
	case errors.Is(err, kube.ErrNoPlugin):
		return nil, fmt.Errorf("%w: %w", ErrKubeconfig, err)
	case errors.Is(err, kube.ErrLogin):
		return nil, err
	}
	return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
}
