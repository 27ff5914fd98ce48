package host

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/bundle"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

//go:embed script.sh
var script string

// Script returns a POSIX shell script that saves the host it runs on.
func Script() string {
	var steps strings.Builder
	for _, s := range slices.Concat(subjects, bootSubjects) {
		file := s.sources[0].file
		if s.symbol != "" {
			fmt.Fprintf(&steps, "absent %s %s ||\n\t", s.symbol, file)
		}
		for _, source := range s.sources {
			if source.argv != nil {
				fmt.Fprintf(&steps, "save %s %s ||\n\t", source.file, quote(source.argv))
			}
		}
		fmt.Fprintf(&steps, "failed %s\n", file)
		if s.inside {
			fmt.Fprintf(&steps, "[ -s \"$dir/%s\" ] || rm -f \"$dir/%[1]s\"\n", file)
		}
	}
	return strings.NewReplacer(
		"{{.Path}}", morePath,
		"{{.Probe}}", quote(probe()),
		"{{.EveryKernel}}", everyKernel,
		"{{.Steps}}", steps.String(),
		"{{.EtcPatterns}}", etcPatterns(),
		"{{.NetworkSysctl}}", networkSysctl.String(),
		"{{.AllowedFields}}", strings.Join(allowedFields(), "\n"),
		"{{.Version}}", strconv.Itoa(bundle.Version),
		"{{.ManifestFile}}", bundle.ManifestFile,
		"{{.ObjectsFile}}", bundle.ObjectsFile,
		"{{.ErrorsFile}}", bundle.ErrorsFile,
	).Replace(script)
}

// scriptFields are the fields of kube.Trim's allow-list that awk can pick by their path alone. Each line has a
// path, which starts with a kind, and then the fields kept below it. The kind * is for every object, and for the
// fields that kubectl prints before the kind.
const scriptFields = `
*                                        apiVersion kind addressType endpoints
*/metadata                               name namespace uid labels deletionTimestamp
Node/spec                                podCIDR podCIDRs providerID unschedulable taints/key taints/effect
Node/status                              addresses conditions/type conditions/status
Node/status/nodeInfo                     kernelVersion kubeletVersion operatingSystem osImage
Service                                  spec status/loadBalancer
Service/metadata                         creationTimestamp
Service/metadata/annotations             service.beta.kubernetes.io/load-balancer-source-ranges
EndpointSlice                            ports metadata/annotations/endpoints.kubernetes.io/last-change-trigger-time
Pod/metadata                             creationTimestamp ownerReferences/kind
Pod/spec                                 nodeName hostNetwork runtimeClassName
Pod/spec/containers                      name ports restartPolicy
Pod/spec/containers/readinessProbe       httpGet/port httpGet/host tcpSocket/port tcpSocket/host grpc/port
Pod/spec/initContainers                  name ports restartPolicy
Pod/status                               phase podIP podIPs hostIP hostIPs startTime conditions/type conditions/status
Pod/status/containerStatuses             name ready state/waiting/reason
Ingress/spec                             ingressClassName defaultBackend rules tls/hosts
Ingress                                  status/loadBalancer metadata/annotations/kubernetes.io/ingress.class
NetworkPolicy                            spec`

func allowedFields() (paths []string) {
	for line := range strings.Lines(strings.TrimSpace(scriptFields)) {
		words := strings.Fields(line)
		for _, field := range words[1:] {
			paths = append(paths, words[0]+"/"+field)
		}
	}
	for _, key := range platform.NodeAnnotations() {
		paths = append(paths, "Node/metadata/annotations/"+key)
	}
	for _, key := range platform.ServiceAnnotations() {
		paths = append(paths, "Service/metadata/annotations/"+key)
	}
	for _, key := range platform.PodAnnotations() {
		paths = append(paths, "Pod/metadata/annotations/"+key)
	}
	return paths
}
