package objects

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// reading is a text, its reader and the command that printed it.
type reading struct {
	read          func(string, Origin) *Batch
	command, text string
}

func readJSON(text string, origin Origin) *Batch { return ReadJSON(strings.NewReader(text), origin) }

// outline has a line for each thing that the readings say.
func outline(readings ...reading) []string {
	var batches []*Batch
	var lines []string
	for _, r := range readings {
		b := r.read(r.text, Origin{Source: packet.Source{File: "f", Line: 1}, Command: r.command})
		batches = append(batches, b)
		for _, p := range b.Problems {
			lines = append(lines, p.Error())
		}
	}
	s := Merge(batches)
	add := func(object any, words ...any) {
		line := fmt.Sprintln(append([]any{s.Sources[object].Line}, words...)...)
		if s.Partial[object] {
			line += " partial"
		}
		if s.Unapplied[object] {
			line += " unapplied"
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	for _, o := range s.Nodes {
		add(o, "Node", o.Name, o.Status.Addresses)
	}
	for _, o := range s.Services {
		ports := ""
		for _, p := range o.Spec.Ports {
			ports += fmt.Sprintf(" %s=%d:%d>%s/%s", p.Name, p.Port, p.NodePort, &p.TargetPort, p.Protocol)
		}
		add(o, "Service", o.Namespace+"/"+o.Name, o.Spec.Type, o.Spec.ClusterIP, o.Spec.ExternalTrafficPolicy, ports, o.Spec.Selector)
	}
	for _, o := range s.EndpointSlices {
		words := []any{"Slice", o.Namespace + "/" + o.Name}
		for _, p := range o.Ports {
			words = append(words, fmt.Sprintf("%s=%d/%s", *p.Name, *p.Port, *p.Protocol))
		}
		for _, e := range o.Endpoints {
			if words = append(words, e.Addresses[0]); e.NodeName != nil {
				words = append(words, "on", *e.NodeName)
			}
			if ready := e.Conditions.Ready; ready != nil && !*ready {
				words = append(words, "unready")
			}
		}
		add(o, words...)
	}
	for _, o := range s.Pods {
		add(o, "Pod", o.Namespace+"/"+o.Name, o.Status.PodIP, o.Spec.NodeName, o.Spec.HostNetwork, o.Labels)
	}
	for _, o := range s.Ingresses {
		add(o, "Ingress", o.Namespace+"/"+o.Name, BackendsOf(o))
	}
	for _, o := range s.IngressClasses {
		add(o, "IngressClass", o.Namespace+"/"+o.Name, o.Spec.Controller)
	}
	for _, n := range s.NotApplied {
		lines = append(lines, fmt.Sprintf("%d not applied: %s %s/%s, new=%t", n.Source.Line, n.Kind, n.Namespace, n.Name, n.New))
	}
	if len(s.Listed)+len(s.ListedIn) > 0 {
		lines = append(lines, fmt.Sprint("listed ", slices.Sorted(maps.Keys(s.Listed)), " ", s.ListedIn))
	}
	return lines
}

const flatService = `apiVersion: v1
kind: Service
metadata:
labels:
app: web
name: label
name: web
spec:
selector:
app: web
type: frontend
type: NodePort
ports:
- port: 80
name: http
targetPort: 8080
externalTrafficPolicy: Local
`

const describedService = `Name: web
Namespace: shop
Selector: app=web
Type: NodePort
IP: 10.96.0.7
Port: http 80/TCP
TargetPort: web/TCP
NodePort: http 30080/TCP
Endpoints:%s
Events: <none>
`

var cases = []struct {
	name     string
	readings []reading
	want     []string
}{
	{"typed list that names its kind last",
		[]reading{{readJSON, "", "{\"items\": [\n{\"metadata\": {\"name\": \"a\"}}],\n\"kind\": \"NodeList\"}"}},
		[]string{"2 Node a []", "listed [Node] map[]"}},
	{"one page of a list",
		[]reading{{readJSON, "", `{"kind": "NodeList", "metadata": {"continue": "x"}, "items": [{"metadata": {"name": "a"}}]}`}},
		[]string{"1 Node a []"}},
	{"cut-off list", []reading{{readJSON, "", "{\"items\": [{\"kind\": \"Node\", \"metadata\": {\"name\": \"a\"}},\n{\"kind\": \"No"}},
		[]string{"f:2: bad JSON: the text ends in the middle of a value", "1 Node a []"}},
	{"bad item", []reading{{readJSON, "", "{\"kind\": \"List\", \"items\": [{\"kind\": \"Node\",\n\"metadata\": nul}]}"}},
		[]string{"f:2: bad Node: invalid character '}' in literal null (expecting 'l')"}},
	{"logs of cluster-info dump",
		[]reading{{readJSON, "", "{}\n==== START logs for c ====\n{oops\n==== END logs for c ====\n" +
			`{"kind": "Node", "metadata": {"name": "a"}}`}},
		[]string{"5 Node a []"}},
	{"closing line of cluster-info dump",
		[]reading{{readJSON, "", `{"kind": "Node", "metadata": {"name": "a"}}` + "\nCluster info dumped to standard output\n"}},
		[]string{"1 Node a []"}},
	{"IngressClass", []reading{{readJSON, "", `{"kind": "IngressClass", "metadata": {"name": "a"}, "spec": {"controller": "x/y"}}`}},
		[]string{"1 IngressClass /a x/y"}},
	{"redacted endpoints", []reading{{ReadManifests, "", `kind: EndpointSlice
metadata: {name: a}
endpoints: [{addresses: ["***HIDDEN***"]}]
---
kind: Endpoints
metadata: {name: b}
subsets: [{addresses: [{ip: x.x.x.x}]}]
`}}, []string{"1 Slice default/a ***HIDDEN*** partial", "5 Slice default/b x.x.x.x partial"}},
	{"row of an IngressClass", []reading{{ReadTable, "", "NAME CONTROLLER PARAMETERS AGE\nnginx k8s.io/ingress-nginx <none> 3d"}},
		[]string{"2 IngressClass /nginx k8s.io/ingress-nginx partial"}},
	{"namesake of another group",
		[]reading{{readJSON, "", `{"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "a"}}`}}, nil},
	{"pods of kube-system alone",
		[]reading{{readJSON, "", `{"kind": "PodList", "items": [{"metadata": {"name": "a", "namespace": "kube-system", "uid": "1"}}]}`}},
		[]string{"1 Pod kube-system/a false map[]"}},
	{"YAML list with beta versions", []reading{{ReadManifests, "", `apiVersion: v1
items:
- apiVersion: discovery.k8s.io/v1beta1
  kind: EndpointSlice
  metadata: {name: web-x, namespace: a}
  endpoints: [{addresses: [10.0.0.1], topology: {kubernetes.io/hostname: w1}}]
  ports: [{port: 80}]
- apiVersion: extensions/v1beta1
  kind: Ingress
  metadata: {name: in, namespace: a}
  spec: {rules: [{http: {paths: [{backend: {serviceName: web, servicePort: 80}}]}}]}
- kind: Endpoints
  metadata: {name: db, namespace: a}
  subsets: [{notReadyAddresses: [{ip: 10.0.0.2}], ports: [{port: 5432}]}]
kind: List
`}}, []string{"12 Slice a/db =5432/TCP 10.0.0.2 unready", "3 Slice a/web-x =80/TCP 10.0.0.1 on w1", "8 Ingress a/in [web]"}},
	{"lost indentation", []reading{{ReadManifests, "", flatService}},
		[]string{"1 Service default/web NodePort Local http=80:0>8080/TCP map[app:web type:frontend] unapplied"}},
	{"manifest and row", []reading{{ReadManifests, "", flatService}, {ReadTable, "", "shop web NodePort 10.96.0.7 <none> 80:30080/TCP 3d"}},
		[]string{"1 Service shop/web NodePort 10.96.0.7 Local http=80:30080>8080/TCP map[app:web type:frontend]"}},
	{"tables", []reading{
		{ReadTable, "kubectl get nodes -o wide",
			"NAME STATUS ROLES AGE VERSION INTERNAL-IP EXTERNAL-IP\nw1 Ready <none> 3d v1.30.1 192.0.2.1 x.x.x.x"},
		{ReadTable, "k get po -n shop -owide --show-labels",
			"web-0 1/1 Running 2 (3h ago) 3d 10.0.0.1 w1 <none> <none> app=web\nagent 1/1 Running 0 3d 192.0.2.1 w1 <none> <none> <none>"},
		{ReadTable, "kubectl -n shop get svc,ep web",
			"service/web NodePort 10.96.0.7 <none> 53:30053/UDP 3d\nNAME ENDPOINTS AGE\nendpoints/web 10.0.0.1:5353 + 3 more... 3d"},
	}, []string{
		"2 Node w1 [{InternalIP 192.0.2.1}] partial", "1 Service shop/web NodePort 10.96.0.7 =53:30053>0/UDP map[] partial",
		"3 Slice shop/web =5353/UDP 10.0.0.1 on w1 partial", "2 Pod shop/agent 192.0.2.1 w1 true map[] partial",
		"1 Pod shop/web-0 10.0.0.1 w1 false map[app:web] partial", "listed [Node] map[Pod:map[shop:true]]",
	}},
	{"ports that rows cannot pair", []reading{{ReadTable, "", "web ClusterIP 10.96.0.7 <none> 80/TCP,81/TCP 3d\nweb 10.0.0.1:8080 3d"}},
		[]string{"1 Service default/web ClusterIP 10.96.0.7 =80:0>0/TCP =81:0>0/TCP map[] partial",
			"2 Slice default/web 10.0.0.1 partial"}},
	{"no ready endpoint", []reading{{ReadTable, "", "NAME ENDPOINTS AGE\nweb    5m"}}, []string{"2 Slice default/web"}},
	{"a selector proves no absence", []reading{{ReadTable, "kubectl get pods -A -l app=x", "No resources found"}}, nil},
	{"described with no endpoints", []reading{{ReadDescription, "", fmt.Sprintf(describedService, "")}},
		[]string{"1 Service shop/web NodePort 10.96.0.7 Cluster http=80:30080>web/TCP map[app:web]", "9 Slice shop/web"}},
	{"described with hidden endpoints", []reading{{ReadDescription, "", fmt.Sprintf(describedService, " x.x.x.x:80,10.0.0.1:80")}},
		[]string{"1 Service shop/web NodePort 10.96.0.7 Cluster http=80:30080>web/TCP map[app:web]",
			"9 Slice shop/web http=80/TCP 10.0.0.1 partial"}},
	{"described Endpoints and Ingress", []reading{{ReadDescription, "", `Name: web
Namespace: a
Subsets:
  Addresses: 10.0.0.1
  NotReadyAddresses: 10.0.0.2
  Ports:
    Name Port Protocol
    ---- ---- --------
    <unset> 80 TCP
Events: <none>
Name: in
Namespace: a
Address:
Rules:
  Host Path Backends
  ---- ---- --------
  example.org
       / web:http (10.0.0.1:80)
Events: <none>
`}}, []string{"1 Slice a/web =80/TCP 10.0.0.1 10.0.0.2 unready", "11 Ingress a/in [web]"}},
}

func TestRead(t *testing.T) {
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, outline(test.readings...)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	for _, test := range cases {
		for _, r := range test.readings {
			f.Add(r.text, r.command)
		}
	}
	f.Add(describedPolicy, "")
	f.Add(crashingPod, "")
	f.Fuzz(func(t *testing.T, text, command string) {
		var batches []*Batch
		for _, read := range []func(string, Origin) *Batch{readJSON, ReadManifests, ReadTable, ReadDescription} {
			batches = append(batches, read(text, Origin{Source: packet.Source{File: "f", Line: 1}, Command: command}))
		}
		for object, source := range Merge(batches).Sources {
			if source.Line < 1 || source.Line > strings.Count(text, "\n")+1 {
				t.Fatalf("%v is said to be at line %d", object, source.Line)
			}
		}
	})
}
