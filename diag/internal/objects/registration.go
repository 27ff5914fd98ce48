package objects

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Registration is a webhook configuration or an APIService: an object that makes
// the API server call a Service. It has only the fields that say which.
type Registration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Webhooks          []struct {
		FailurePolicy string `json:"failurePolicy"`
		ClientConfig  struct {
			Service *ServiceReference `json:"service"`
		} `json:"clientConfig"`
	} `json:"webhooks"`
	Spec struct {
		Service *ServiceReference `json:"service"`
	} `json:"spec"`
}

// ServiceReference names a Service's port.
type ServiceReference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Port      uint16 `json:"port"`
}

// RegistrationKinds are the kinds that are read as a Registration.
var RegistrationKinds = []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "APIService"}

// Services returns the ports that must answer. It leaves out webhooks whose failure is ignored.
func (r *Registration) Services() (needed []ServiceReference) {
	add := func(service *ServiceReference) {
		if service != nil {
			needed = append(needed, ServiceReference{service.Namespace, service.Name, cmp.Or(service.Port, 443)})
		}
	}
	add(r.Spec.Service)
	for _, webhook := range r.Webhooks {
		if webhook.FailurePolicy != "Ignore" {
			add(webhook.ClientConfig.Service)
		}
	}
	return needed
}
