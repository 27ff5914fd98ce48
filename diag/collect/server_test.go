package collect

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
)

// api answers each request for a resource with the next of its answers, the last of them for ever: a status,
// or the rest of a list after `"items": [`. The key is the resource, or NAMESPACE/RESOURCE, and the continue token.
type api map[string][]any

// programs are those of an image without a shell: the output of each command line, or of a program whatever its arguments.
type programs map[string]string

// server is an API server on loopback.
type server struct {
	lists api
	// objects are those that can be had by name, by NAMESPACE/RESOURCE/NAME: a status, or JSON.
	objects map[string]any
	// pods has the programs of each pod by its name, and those of the temporary pods under "temporary".
	pods map[string]programs
	// onExec, if set, is called before each exec.
	onExec func()

	mu sync.Mutex
	// execs has "POD PROGRAM" for each exec, and temporary the node of each temporary pod that exists, by its name.
	execs     []string
	temporary map[string]string
	// created has the node of each temporary pod that was ever created.
	created []string
}

// start returns options that lead to the server.
func (s *server) start(t *testing.T, o Options) Options {
	s.temporary = map[string]string{}
	routes := http.NewServeMux()
	routes.HandleFunc("/", s.list)
	routes.HandleFunc("POST /apis/authorization.k8s.io/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"status": {"allowed": true}}`)
	})
	routes.HandleFunc("POST /api/v1/namespaces/{namespace}/pods", s.create)
	routes.HandleFunc("/api/v1/namespaces/{namespace}/{resource}/{name}", s.object)
	routes.HandleFunc("/api/v1/namespaces/{namespace}/pods/{name}/exec", s.exec)
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		listener.Close()
		if len(s.temporary) > 0 {
			t.Errorf("temporary pods are left: %q", slices.Collect(maps.Keys(s.temporary)))
		}
	})
	o.Config = &rest.Config{Host: listener.URL}
	return o
}

func refuse(w http.ResponseWriter, status int, what string) {
	w.WriteHeader(status)
	reason := map[int]string{403: "Forbidden", 404: "NotFound", 410: "Expired"}[status]
	fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "reason": %q, "message": "no %s"}`,
		status, reason, what)
}

func (s *server) list(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := path.Base(r.URL.Path) + r.URL.Query().Get("continue")
	if _, inNamespace, _ := strings.Cut(r.URL.Path, "/namespaces/"); s.lists[inNamespace] != nil {
		key = inNamespace
	}
	answer := any("]")
	if answers := s.lists[key]; len(answers) > 0 {
		answer = answers[0]
		s.lists[key] = answers[min(1, len(answers)-1):]
	}
	if status, failed := answer.(int); failed {
		refuse(w, status, key)
		return
	}
	fmt.Fprintf(w, `{"items": [%s}`, answer)
}

func (s *server) create(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var pod corev1.Pod
	if err := json.NewDecoder(r.Body).Decode(&pod); err != nil {
		refuse(w, http.StatusBadRequest, "pod")
	} else if !r.URL.Query().Has("dryRun") {
		s.temporary[pod.Name] = pod.Spec.NodeName
		s.created = append(s.created, pod.Spec.NodeName)
	}
}

func (s *server) object(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := r.PathValue("name")
	if r.Method == http.MethodDelete {
		delete(s.temporary, name)
		return
	}
	if s.temporary[name] != "" {
		fmt.Fprint(w, `{"status": {"phase": "Running"}}`)
		return
	}
	switch answer := s.objects[path.Join(r.PathValue("namespace"), r.PathValue("resource"), name)].(type) {
	case string:
		fmt.Fprint(w, answer)
	case int:
		refuse(w, answer, name)
	default:
		refuse(w, http.StatusNotFound, name)
	}
}

func (s *server) exec(w http.ResponseWriter, r *http.Request) {
	if s.onExec != nil {
		s.onExec()
	}
	pod, argv := r.PathValue("name"), r.URL.Query()["command"]
	s.mu.Lock()
	if s.temporary[pod] != "" {
		pod = "temporary"
	}
	s.execs = append(s.execs, pod+" "+argv[0])
	s.mu.Unlock()

	const stdout, status = 1, 3
	channels := []wsstream.ChannelType{
		wsstream.IgnoreChannel, wsstream.WriteChannel, wsstream.WriteChannel, wsstream.WriteChannel, wsstream.IgnoreChannel,
	}
	conn := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{"v5.channel.k8s.io": {Binary: true, Channels: channels}})
	_, streams, err := conn.Open(w, r)
	if err != nil {
		return // the client has left
	}
	defer conn.Close()
	for _, command := range []string{strings.Join(argv, " "), argv[0]} {
		if output, installed := s.pods[pod][command]; installed {
			_, _ = io.WriteString(streams[stdout], output) // the client notices what is missing
			fmt.Fprint(streams[status], `{"status": "Success"}`)
			return
		}
	}
	fmt.Fprint(streams[status], `{"status": "Failure", "message": "executable file not found in $PATH"}`)
}

// collect returns the server's bundle, and what it holds.
func (s *server) collect(t *testing.T, o Options) (*Bundle, *snapshot.Snapshot) {
	t.Helper()
	b, err := Cluster(t.Context(), s.start(t, o))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return b, load(t, b)
}

func (a api) collect(t *testing.T, o Options) (*Bundle, *snapshot.Snapshot) {
	t.Helper()
	return (&server{lists: a}).collect(t, o)
}

func load(t *testing.T, b *Bundle) *snapshot.Snapshot {
	t.Helper()
	s, err := snapshot.Load(t.Context(), b.Input())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// rulesTools are the programs of an image of kube-proxy without a shell, on a node that has one empty table.
var rulesTools = programs{
	"nft": "table ip filter {\n}\n", "iptables-nft-save": "*filter\n:INPUT ACCEPT [0:0]\nCOMMIT\n",
	"ip6tables-nft-save": "", "iptables-legacy-save": "", "ip6tables-legacy-save": "", "ipset": "",
}

func agentPod(name, node, container, image string) string {
	return fmt.Sprintf(`{"metadata": {"name": %q, "namespace": "kube-system"}, "status": {"phase": "Running"},
		"spec": {"nodeName": %q, "hostNetwork": true, "containers": [{"name": %q, "image": %q}]}}`, name, node, container, image)
}

// cluster returns a server with the nodes w0, w1 and so on, each with a pod of kube-proxy that has rulesTools.
func cluster(size int) *server {
	s := &server{pods: map[string]programs{}}
	var nodes, pods []string
	for i := range size {
		node := fmt.Sprint("w", i)
		nodes = append(nodes, fmt.Sprintf(`{"metadata": {"name": %q}}`, node))
		pods = append(pods, agentPod("kube-proxy-"+node, node, "kube-proxy", "proxy:1"))
		s.pods["kube-proxy-"+node] = rulesTools
	}
	s.lists = api{"nodes": {strings.Join(nodes, ",") + "]"}, "pods": {strings.Join(pods, ",") + "]"}}
	return s
}
