package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
)

const (
	// canaryLabel holds the Service's name, on it and on its pods.
	canaryLabel = ourName + "/canary"
	canaryPort  = 8080
	// CanaryContainer is the one container of its pods.
	CanaryContainer = "httpd"
)

// Canary is a temporary NodePort Service, and the pattern of its pods.
type Canary struct {
	Service  *corev1.Service
	image    string
	lifetime time.Duration
	// mayExist is set once a request to create the Service may have succeeded.
	mayExist bool
}

// NewCanary describes a canary. It creates nothing.
func NewCanary(namespace, image string, lifetime time.Duration) *Canary {
	name := "nodeport-canary-" + rand.String(5)
	return &Canary{image: image, lifetime: lifetime, Service: &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace, Labels: map[string]string{
			managedBy: ourName, canaryLabel: name, expiresLabel: expiry(lifetime)}},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeNodePort, IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
			Selector: map[string]string{canaryLabel: name},
			Ports:    []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(canaryPort)}},
		},
	}}
}

// Selector matches the Service and its pods.
func (c *Canary) Selector() string { return canaryLabel + "=" + c.Service.Name }

// Pod returns the backend for a node. It meets restricted Pod Security, and serves
// an empty folder. It has no readiness probe: a rule that stopped the probe would
// keep the canary from starting, when it should be found by the check.
func (c *Canary) Pod(node string) *corev1.Pod {
	const nobody = 65534
	amounts := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: quantity.MustParse(cpu), corev1.ResourceMemory: quantity.MustParse(memory)}
	}
	spec := temporarySpec(node, c.lifetime)
	spec.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)), RunAsGroup: new(int64(nobody)),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	spec.Volumes = []corev1.Volume{{Name: "empty", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	spec.Containers = []corev1.Container{{
		Name: CanaryContainer, Image: c.image, ImagePullPolicy: corev1.PullIfNotPresent,
		Command:      []string{"httpd", "-f", "-p", strconv.Itoa(canaryPort), "-h", "/empty"},
		Ports:        []corev1.ContainerPort{{ContainerPort: canaryPort}},
		VolumeMounts: []corev1.VolumeMount{{Name: "empty", MountPath: "/empty", ReadOnly: true}},
		Resources:    corev1.ResourceRequirements{Requests: amounts("1m", "4Mi"), Limits: amounts("500m", "64Mi")},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}}
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{GenerateName: c.Service.Name + "-", Namespace: c.Service.Namespace, Labels: c.Service.Labels},
		Spec:       spec,
	}
}

func (c *Canary) path(words ...string) string { return corePath(c.Service.Namespace, words...) }

// Nodes lists the nodes.
func (c *Client) Nodes(ctx context.Context) ([]corev1.Node, error) {
	var list corev1.NodeList
	err := c.get(ctx, c.rest.Get().AbsPath("/api/v1/nodes"), &list)
	return list.Items, err
}

func (c *Client) selected(ctx context.Context, path, selector string, list any) error {
	return c.get(ctx, c.rest.Get().AbsPath(path).Param("labelSelector", selector), list)
}

// StartCanary creates the Service and the nodes' pods, unless they exist, and
// waits until those are its endpoints.
func (c *Client) StartCanary(ctx context.Context, canary *Canary, nodes []string, patience time.Duration) error {
	service, err := c.canaryService(ctx, canary)
	if err != nil {
		return err
	}
	var existing corev1.PodList
	if err := c.selected(ctx, canary.path("pods"), canary.Selector(), &existing); err != nil {
		return err
	}
	for _, node := range nodes {
		i := slices.IndexFunc(existing.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node })
		if i >= 0 && !hasEnded(&existing.Items[i]) {
			continue
		}
		if i >= 0 {
			if err := c.Remove(ctx, &existing.Items[i]); err != nil {
				return err
			}
		}
		pod := canary.Pod(node)
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID}}
		if err := c.create(ctx, canary.path("pods"), pod, nil); err != nil {
			return err
		}
	}
	for deadline := time.Now().Add(patience); ; {
		pending, err := c.canaryPending(ctx, canary, nodes)
		if err != nil || pending == "" {
			return err
		}
		if time.Now().After(deadline) {
			return errors.New(pending)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// canaryService finds or creates the Service, and removes the expired ones of killed runs.
func (c *Client) canaryService(ctx context.Context, canary *Canary) (*corev1.Service, error) {
	var all corev1.ServiceList
	if err := c.selected(ctx, canary.path("services"), canaryLabel+","+managedBy+"="+ourName, &all); err != nil {
		return nil, err
	}
	for _, service := range all.Items {
		if service.Name == canary.Service.Name {
			return &service, nil
		}
		if expired, _ := hasExpired(service.Labels); expired {
			if err := c.RemoveCanary(ctx, &Canary{Service: &service, mayExist: true}); err != nil {
				return nil, err
			}
		}
	}
	var created corev1.Service
	err := c.create(ctx, canary.path("services"), canary.Service, &created)
	canary.mayExist = canary.mayExist || !apierrors.IsForbidden(err)
	return &created, err
}

// canaryPending says what the canary still waits for, or "" if it is ready. It fails if waiting cannot help.
func (c *Client) canaryPending(ctx context.Context, canary *Canary, nodes []string) (string, error) {
	var pods corev1.PodList
	var endpoints discoveryv1.EndpointSliceList
	if err := errors.Join(
		c.selected(ctx, canary.path("pods"), canary.Selector(), &pods),
		c.selected(ctx, "/apis/discovery.k8s.io/v1/namespaces/"+canary.Service.Namespace+"/endpointslices",
			discoveryv1.LabelServiceName+"="+canary.Service.Name, &endpoints),
	); err != nil {
		return "", err
	}
	ready := map[string]bool{}
	for _, slice := range endpoints.Items {
		for _, e := range slice.Endpoints {
			if e.NodeName != nil && e.Conditions.Ready != nil && *e.Conditions.Ready {
				ready[*e.NodeName] = true
			}
		}
	}
	pending := ""
	for _, node := range nodes {
		i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node })
		if i < 0 {
			return "", fmt.Errorf("its pod on %s was deleted", node)
		}
		state, err := canaryState(&pods.Items[i])
		if err != nil {
			return "", fmt.Errorf("on %s, %w", node, err)
		}
		if pending == "" && !ready[node] {
			pending = fmt.Sprintf("its pod on %s is %s", node, state)
		}
	}
	return pending, nil
}

// canaryState describes a pod that is no endpoint yet.
func canaryState(pod *corev1.Pod) (string, error) {
	state := string(corev1.PodPending)
	for _, status := range pod.Status.ContainerStatuses {
		w := status.State.Waiting
		switch {
		case lacksImage(w):
			return "", fmt.Errorf("image %s cannot be pulled; --canary-image names another\n%s: %s", status.Image, w.Reason, w.Message)
		case w != nil:
			state = w.Reason
		case status.State.Running != nil:
			state = "running, but in no EndpointSlice"
		}
	}
	return state, startFailure(pod)
}

// RemoveCanary deletes the Service and its pods, even if the context is done.
func (c *Client) RemoveCanary(ctx context.Context, canary *Canary) error {
	if !canary.mayExist {
		return nil
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()
	if err := c.remove(ctx, c.rest.Delete().AbsPath(canary.path("services", canary.Service.Name))); err != nil {
		return err
	}
	// The garbage collector would do the rest, but later, and only if it runs.
	var pods corev1.PodList
	err := c.selected(ctx, canary.path("pods"), canary.Selector(), &pods)
	for i := 0; i < len(pods.Items) && err == nil; i++ {
		err = c.Remove(ctx, &pods.Items[i])
	}
	return err
}
