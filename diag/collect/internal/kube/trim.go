package kube

import (
	"strings"
	"sync"
)

const (
	everyObject = `apiVersion kind metadata/{name,namespace,uid,labels,deletionTimestamp}`
	workload    = `spec/replicas spec/template/metadata/labels`
	container   = `{name,ports,restartPolicy}`
)

// allowed lists by kind the fields that are kept, each with all below it. A
// path goes through lists, and ends in at most one {a,b} or one [key].
var allowed = map[string]string{
	"Node": `spec/{podCIDR,podCIDRs,providerID,unschedulable} spec/taints/{key,effect} status/addresses status/conditions/{type,status}
		status/nodeInfo/{kernelVersion,kubeletVersion,operatingSystem,osImage}
		metadata/annotations/[flannel.alpha.coreos.com/backend-type] metadata/annotations/[flannel.alpha.coreos.com/public-ip]
		metadata/annotations/[projectcalico.org/IPv4Address] metadata/annotations/[projectcalico.org/IPv4VXLANTunnelAddr]
		metadata/annotations/[projectcalico.org/IPv4IPIPTunnelAddr]`,
	"Namespace": ``,
	"Service":   `spec status/loadBalancer metadata/annotations/[service.beta.kubernetes.io/load-balancer-source-ranges]`,
	"EndpointSlice": `addressType endpoints ports
		metadata/annotations/[` + LastChange + `]`,
	"Endpoints": `subsets metadata/annotations/[` + LastChange + `]`,
	"Pod": `spec/{nodeName,hostNetwork,runtimeClassName} spec/containers/` + container + ` spec/initContainers/` + container + `
		status/{phase,podIP,podIPs,hostIP,hostIPs,startTime} status/conditions/{type,status} status/containerStatuses/{name,ready}
		status/containerStatuses/state/waiting/reason`,
	"Ingress": `spec/{ingressClassName,defaultBackend,backend,rules} spec/tls/hosts status/loadBalancer
		metadata/annotations/[kubernetes.io/ingress.class]`,
	"NetworkPolicy": `spec`,
	"Deployment":    workload,
	"StatefulSet":   workload,
}

// LastChange is the annotation that says when endpoints last changed.
const LastChange = "endpoints.kubernetes.io/last-change-trigger-time"

// fields is a tree of field names. An empty one keeps everything.
type fields map[string]fields

var trees = sync.OnceValue(func() map[string]fields {
	trees := map[string]fields{}
	for kind, paths := range allowed {
		trees[kind] = fields{}
		for path := range strings.FieldsSeq(everyObject + " " + paths) {
			trees[kind].add(path)
		}
	}
	return trees
})

func (f fields) add(path string) {
	switch name, rest, _ := strings.Cut(path, "/"); {
	case path == "":
	case path[0] == '[' || path[0] == '{':
		for name := range strings.SplitSeq(path[1:len(path)-1], ",") {
			f[name] = fields{}
		}
	default:
		if f[name] == nil {
			f[name] = fields{}
		}
		f[name].add(rest)
	}
}

// Trim returns an object with only its allowed fields, or nil for a kind that
// has none, such as Secret.
func Trim(object map[string]any) any {
	kind, _ := object["kind"].(string)
	if tree := trees()[kind]; tree != nil {
		return tree.keep(object)
	}
	return nil
}

func (f fields) keep(value any) any {
	if len(f) == 0 {
		return value
	}
	switch value := value.(type) {
	case []any:
		kept := make([]any, len(value))
		for i, element := range value {
			kept[i] = f.keep(element)
		}
		return kept
	case map[string]any:
		kept := map[string]any{}
		for name, below := range f {
			if field := below.keep(value[name]); field != nil {
				kept[name] = field
			}
		}
		return kept
	}
	return nil
}
