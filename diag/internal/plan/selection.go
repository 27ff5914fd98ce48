package plan

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/objects"
)

// selection tells which Services and pods a check is about.
type selection struct {
	Options
	// matched has the arguments that have named something so far.
	matched map[string]bool
	// behindIngress has the backends, as NAMESPACE/NAME, of the Ingresses, Gateways and routes that are asked about.
	behindIngress map[string]bool
}

func newSelection(c *cluster.Cluster, opts Options) *selection {
	s := &selection{opts, map[string]bool{}, map[string]bool{}}
	for _, router := range c.Objects.Routers() {
		byDefault := len(s.Services) == 0 && s.inNamespace(router.GetNamespace())
		if s.names(router.GetNamespace(), router.GetName(), router.Prefixes()...) || byDefault {
			for _, backend := range router.Backends {
				s.behindIngress[backend] = true
			}
		}
	}
	return s
}

func (s *selection) inNamespace(namespace string) bool {
	return s.Namespace == "" || s.Namespace == namespace
}

// includes reports whether the check is about a Service, or a pod with a hostPort.
func (s *selection) includes(namespace, name string) bool {
	if len(s.Services) == 0 {
		return s.inNamespace(namespace) || s.behindIngress[namespace+"/"+name]
	}
	return s.names(namespace, name, "", "svc/", "service/", "services/") || s.behindIngress[namespace+"/"+name]
}

// names reports whether an argument is NAME or NAMESPACE/NAME of an object, after one of the prefixes.
func (s *selection) names(namespace, name string, prefixes ...string) (found bool) {
	for _, spec := range s.Services {
		for _, prefix := range prefixes {
			byBareName := spec == prefix+name && s.inNamespace(namespace)
			if byBareName || spec == prefix+namespace+"/"+name {
				s.matched[spec], found = true, true
			}
		}
	}
	return found
}

// notFound words the error for an argument that names nothing, with the name that comes closest.
func notFound(c *cluster.Cluster, spec string) error {
	what, prefix := fmt.Sprintf("Service %q that kube-proxy serves", spec), ""
	var names [][2]string
	for _, s := range c.Services {
		names = append(names, [2]string{s.Namespace, s.Name})
	}
	word, name, _ := strings.Cut(spec, "/")
	if kind := objects.RouterKind(word + "/"); kind != "" && name != "" {
		what, prefix, names = fmt.Sprintf("%s %q", kind, name), word+"/", nil
		for _, router := range c.Objects.Routers() {
			if router.Kind == kind {
				names = append(names, [2]string{router.GetNamespace(), router.GetName()})
			}
		}
	}
	if closest := closestName(spec, names); closest != "" {
		return fmt.Errorf("%w %s; did you mean %s?", ErrNotInInput, what, prefix+closest)
	}
	return fmt.Errorf("%w %s", ErrNotInInput, what)
}

// closestName returns NAMESPACE/NAME of the object whose name is within a typo or two of the one typed, or "".
func closestName(spec string, names [][2]string) (closest string) {
	typed := spec[strings.LastIndex(spec, "/")+1:]
	best := min(3, len(typed)/2+1)
	for _, name := range names {
		if distance := levenshtein.ComputeDistance(typed, name[1]); distance < best {
			best, closest = distance, name[0]+"/"+name[1]
		}
	}
	return closest
}
