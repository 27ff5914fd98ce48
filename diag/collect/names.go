package collect

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/collect/internal/kube"
)

// Names lists the objects of a kind that is collected, such as "Node" or "Service",
// as NAME or NAMESPACE/NAME. Options.Namespace narrows the latter.
func Names(ctx context.Context, o Options, kind string) (names []string, err error) {
	i := slices.IndexFunc(kube.Kinds, func(k kube.Kind) bool { return k.Name == kind })
	if i < 0 {
		return nil, fmt.Errorf("objects of kind %q are not collected", kind)
	}
	if kube.Kinds[i].ClusterScoped {
		o.Namespace = ""
	}
	client, err := connect(ctx, o)
	if err != nil {
		return nil, err
	}
	items, err := client.List(ctx, kube.Kinds[i], o.Namespace)
	for _, item := range items {
		var object metav1.PartialObjectMetadata
		if err := json.Unmarshal(item, &object); err != nil {
			return nil, err
		}
		names = append(names, path.Join(object.Namespace, object.Name))
	}
	return names, err
}
