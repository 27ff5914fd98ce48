package objects

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// ErrNotFound is wrapped by the error for an object that the input lacks.
var ErrNotFound = errors.New("is not in the input")

// Editor does to a copy of a Set what the API server does for kubectl. It edits
// Services, NetworkPolicies and Ingresses. It never changes an object, but replaces it.
type Editor struct {
	set Set
	// Changed has the kinds of which an object has changed.
	Changed map[string]bool
	// Assumptions are sentences on what was made up.
	Assumptions []string

	// skipped are the manifests of other kinds that Apply was given.
	skipped []*Manifest
}

// Edit returns an editor for a copy of the set.
func (s *Set) Edit() *Editor {
	e := &Editor{set: *s, Changed: map[string]bool{}}
	e.set.Services = slices.Clone(s.Services)
	e.set.EndpointSlices = slices.Clone(s.EndpointSlices)
	e.set.NetworkPolicies = slices.Clone(s.NetworkPolicies)
	e.set.Ingresses = slices.Clone(s.Ingresses)
	e.set.NotApplied = slices.Clone(s.NotApplied)
	e.set.Sources, e.set.Unapplied = map[any]packet.Source{}, map[any]bool{}
	maps.Copy(e.set.Sources, s.Sources)
	maps.Copy(e.set.Unapplied, s.Unapplied)
	return e
}

// Result returns the edited objects.
func (e *Editor) Result() *Set {
	e.awaitNewPods()
	return &e.set
}

// IsEditable reports whether an Editor handles the manifest's kind.
func (m *Manifest) IsEditable() bool {
	switch newObject(m.APIVersion, m.Kind).(type) {
	case *corev1.Service, *networkingv1.NetworkPolicy, *networkingv1.Ingress:
		return true
	}
	return false
}

// Apply creates an object, or replaces all of it but what the cluster has assigned. Of
// a kind that is not editable, it only notes which pods are to come.
func (e *Editor) Apply(m *Manifest) error {
	if !m.IsEditable() {
		e.skipped = append(e.skipped, m)
		return nil
	}
	object, err := decodeStrictly(m.APIVersion, m.Kind, m.data)
	if err == nil {
		object.SetNamespace(m.Namespace)
		err = e.store(m.Kind, object, m.Source)
	}
	if err != nil {
		return packet.Problem{Source: m.Source, Cause: m.String() + ": " + err.Error()}
	}
	return nil
}

// Patch applies a patch of one of kubectl's types: strategic, merge or json.
func (e *Editor) Patch(kind, namespace, name, patchType string, patch []byte) error {
	title := kind + " " + namespace + "/" + name
	old := e.find(kind, namespace, name)
	if old == nil {
		return fmt.Errorf("%s %w", title, ErrNotFound)
	}
	if e.set.Partial[old] {
		return fmt.Errorf("the input shows only a part of %s; add its YAML", title)
	}
	data, err := patched(old, patchType, patch)
	if err != nil {
		return fmt.Errorf("the patch does not apply to %s: %w", title, err)
	}
	object, err := decodeStrictly("v1", kind, data)
	switch {
	case err != nil:
	case object.GetName() != name || object.GetNamespace() != namespace:
		err = errors.New("a patch cannot change the name or the namespace")
	default:
		err = e.store(kind, object, packet.Source{})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	return nil
}

// Delete removes an object.
func (e *Editor) Delete(kind, namespace, name string) error {
	old := e.find(kind, namespace, name)
	switch o := old.(type) {
	case *corev1.Service:
		e.set.Services = without(e.set.Services, o)
		e.dropSlices(o)
	case *networkingv1.NetworkPolicy:
		e.set.NetworkPolicies = without(e.set.NetworkPolicies, o)
	case *networkingv1.Ingress:
		e.set.Ingresses = without(e.set.Ingresses, o)
	default:
		return fmt.Errorf("%s %s/%s %w", kind, namespace, name, ErrNotFound)
	}
	e.Changed[kind] = true
	return nil
}

func patched(object metav1.Object, patchType string, patch []byte) ([]byte, error) {
	original, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	patch, err = yaml.YAMLToJSON(patch)
	if err != nil {
		return nil, err
	}
	switch patchType {
	case "strategic":
		return strategicpatch.StrategicMergePatch(original, patch, object)
	case "merge":
		return jsonpatch.MergePatch(original, patch)
	case "json":
		operations, err := jsonpatch.DecodePatch(patch)
		if err != nil {
			return nil, err
		}
		return operations.Apply(original)
	}
	return nil, fmt.Errorf("its type is strategic, merge or json, not %q", patchType)
}

// decodeStrictly refuses a field that the kind does not have, as kubectl apply does.
func decodeStrictly(apiVersion, kind string, data []byte) (metav1.Object, error) {
	unknownFields, err := strictjson.UnmarshalStrict(data, newObject(apiVersion, kind))
	// Beta versions have fields that today's lack.
	if err == nil && len(unknownFields) > 0 && !strings.Contains(apiVersion, "beta") {
		err = unknownFields[0]
	}
	if err != nil {
		return nil, err
	}
	it, err := decode(apiVersion, kind, data)
	return it.object, err
}

// find returns nil if there is no such object.
func (e *Editor) find(kind, namespace, name string) metav1.Object {
	switch kind {
	case "Service":
		return findIn(e.set.Services, namespace, name)
	case "NetworkPolicy":
		return findIn(e.set.NetworkPolicies, namespace, name)
	case "Ingress":
		return findIn(e.set.Ingresses, namespace, name)
	}
	return nil
}

// store puts an object in place of any of the same name, unless that would change nothing.
func (e *Editor) store(kind string, object metav1.Object, source packet.Source) error {
	namespace, name := object.GetNamespace(), object.GetName()
	if problems := slices.Concat(validation.IsDNS1123Label(namespace), validation.IsDNS1123Subdomain(name)); len(problems) > 0 {
		return errors.New("the name or the namespace is not valid: " + problems[0])
	}
	e.set.NotApplied = slices.DeleteFunc(e.set.NotApplied, func(n NotApplied) bool {
		return n.Kind == kind && n.Namespace == namespace && n.Name == name
	})
	old := e.find(kind, namespace, name)
	changed, err := true, error(nil)
	switch o := object.(type) {
	case *corev1.Service:
		before, _ := old.(*corev1.Service)
		changed, err = e.storeService(o, before)
	case *networkingv1.NetworkPolicy:
		before, _ := old.(*networkingv1.NetworkPolicy)
		changed, err = e.storePolicy(o, before)
	case *networkingv1.Ingress:
		if before, exists := old.(*networkingv1.Ingress); exists {
			o.Status = before.Status
		}
		e.set.Ingresses = with(e.set.Ingresses, o)
	}
	e.Changed[kind] = e.Changed[kind] || changed
	e.set.Sources[object] = source
	return err
}

// storePolicy keeps a policy that stays the same, so that the engine's real rules still count for its pods.
func (e *Editor) storePolicy(policy, old *networkingv1.NetworkPolicy) (changed bool, err error) {
	if err := validatePolicy(&policy.Spec); err != nil {
		return false, err
	}
	policy.Spec = *policyWithDefaults(&policy.Spec)
	if old != nil && !e.set.Partial[old] && equality.Semantic.DeepEqual(&policy.Spec, policyWithDefaults(&old.Spec)) {
		return false, nil
	}
	e.set.NetworkPolicies = with(e.set.NetworkPolicies, policy)
	return true, nil
}

func (e *Editor) assume(format string, args ...any) {
	e.Assumptions = append(e.Assumptions, fmt.Sprintf(format, args...))
}

func findIn[T metav1.Object](list []T, namespace, name string) metav1.Object {
	for _, object := range list {
		if object.GetNamespace() == namespace && object.GetName() == name {
			return object
		}
	}
	return nil
}

// with adds an object to a sorted list, in place of any of the same name.
func with[T metav1.Object](list []T, object T) []T {
	list = without(list, object)
	i, _ := slices.BinarySearchFunc(list, object, func(a, b T) int { return compareIdentity(item{object: a}, item{object: b}) })
	return slices.Insert(list, i, object)
}

func without[T metav1.Object](list []T, object T) []T {
	return slices.DeleteFunc(list, func(o T) bool { return o.GetNamespace() == object.GetNamespace() && o.GetName() == object.GetName() })
}
