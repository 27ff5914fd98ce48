package cli

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
)

// demoAPI serves the demo's objects on loopback, after failing the first few
// pings. It returns the flags that lead there.
func demoAPI(t *testing.T, failures int32) string {
	var all struct{ Items []map[string]any }
	data, err := fs.ReadFile(diag.Demo().FS, "cluster.json")
	if err != nil || json.Unmarshal(data, &all) != nil {
		t.Fatal("the demo has no objects: ", err)
	}
	var pings atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/version" && pings.Add(1) <= failures {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if strings.Contains(r.URL.Path, "/configmaps/") {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"items": slices.DeleteFunc(slices.Clone(all.Items), func(o map[string]any) bool {
			return strings.ToLower(o["kind"].(string))+"s" != path.Base(r.URL.Path)
		})})
	}))
	t.Cleanup(server.Close)
	return " --kubeconfig " + os.DevNull + " --server " + server.URL + " "
}

func TestWait(t *testing.T) {
	const never = 1 << 30
	for _, c := range []struct {
		name, flags    string
		failures       int32
		status         int
		stdout, stderr string
	}{
		{"the API server comes up", "--wait 1h --ignore incomplete-input", 1, 0, "Nothing unexpected", "left: cannot reach the cluster"},
		{"it never does", "--wait 1ms", never, 2, "", "Gave up after"},
		{"without --wait", "", 1, 2, "", "error: cannot reach the cluster"},
		{"a node never joins", "--wait 1ms --expect-nodes 4", 0, 3, "3 of the 4 expected", "Gave up after"},
		{"a Service is waited for", "--wait 1ms nothing", 0, 2, "", "Gave up after"},
		{"a mistake is not", "--wait 1h --ignore nothing", 1000, 2, "", "there is no finding"},
		{"a dry run shows the canary", "--wait 1h --canary --dry-run", 0, 0, "runAsNonRoot: true", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			stdout, stderr, status := run(t.Context(), nil, strings.Fields("check --api-only"+demoAPI(t, c.failures)+c.flags)...)
			if status != c.status || !strings.Contains(stdout, c.stdout) || !strings.Contains(stderr, c.stderr) {
				t.Errorf("status %d\n%s%s", status, stderr, stdout)
			}
		})
	}
}

func TestWaitSavesTheLastBundle(t *testing.T) {
	t.Chdir(t.TempDir())
	live, stderr, _ := run(t.Context(), nil, strings.Fields("check --api-only --wait 1500ms --save last -o json"+demoAPI(t, 0))...)
	if saved, _, _ := run(t.Context(), nil, "check", "-f", "last", "-o", "json"); live == "" || saved != live {
		t.Errorf("%slive:\n%s\nsaved:\n%s", stderr, live, saved)
	}
}

func TestWaitGivesUpOnAKubeconfigThatCannotWork(t *testing.T) {
	t.Chdir(t.TempDir())
	config := func(cluster, user string) string {
		return `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
			"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
			"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"` + cluster + `}}],
			"users": [{"name": "u", "user": {` + user + `}}]}`
	}
	const plugin = `"exec": {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": "./absent"}`
	for name, tc := range map[string]struct{ text, flags string }{
		"no such file":    {"", "--kubeconfig absent"},
		"not YAML":        {"{{", ""},
		"no such context": {config("", `"token": "t"`), "--context other"},
		"no certificate":  {config(`, "certificate-authority-data": "eA=="`, `"token": "t"`), ""},
		"no plugin":       {config("", plugin), ""},
	} {
		if err := os.WriteFile("config", []byte(tc.text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, wait := range []string{"--wait 20s", "--wait 20s --canary"} {
			_, stderr, status := run(t.Context(), nil, strings.Fields("check --kubeconfig config "+wait+" "+tc.flags)...)
			if status != exitUnusable || !strings.HasPrefix(stderr, "error: the kubeconfig is unusable: ") {
				t.Errorf("%s, %s: status %d: %s", name, wait, status, stderr)
			}
		}
	}
}

func TestTheDocumentedGateCanBeRunTwice(t *testing.T) {
	var saves []string
	for _, page := range []string{"ci.md", "ci/github-actions.yaml", "ci/gitlab-ci.yaml"} {
		text, err := os.ReadFile("../../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		saves = append(saves, regexp.MustCompile(`--save \S+( --force)?`).FindString(string(text)))
	}
	t.Chdir(t.TempDir())
	check := "check --api-only" + demoAPI(t, 0)
	for _, save := range slices.Concat(saves, saves) {
		if _, stderr, status := run(t.Context(), nil, strings.Fields(check+save)...); status == exitUnusable {
			t.Errorf("%s: %s", save, stderr)
		}
	}
	_, stderr, status := run(t.Context(), nil, strings.Fields(check+"--save bundle.tar.gz")...)
	if status != exitUnusable || !strings.Contains(stderr, "exists; --force replaces it") {
		t.Errorf("without --force: status %d: %s", status, stderr)
	}
}

func TestGateFlagsAreRefusedWhereTheyMeanNothing(t *testing.T) {
	enterDemo(t)
	for flags, want := range map[string]string{
		"-f snapshot --wait 1m":              "--wait is for a live cluster",
		"-f snapshot --canary":               "--canary is for a live cluster",
		"-f snapshot --probe":                "--probe is for a live cluster",
		"-f snapshot --trust-probes":         "--trust-probes is for a live cluster",
		"--trust-probes --from node:a":       "cannot answer for the clients of --from",
		"--save -":                           "--save takes a path",
		"--wait -1s":                         "cannot be negative",
		"--canary-image busybox":             "need --canary",
		"--probe --what-if true":             "takes no --what-if",
		"--canary -n a --canary-namespace b": "unchecked",
		"--wait 1h --canary":                 "there is no kubeconfig",
	} {
		_, stderr, status := run(t.Context(), nil, strings.Fields("check --kubeconfig "+os.DevNull+" "+flags)...)
		if status != exitUnusable || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d: %s", flags, status, stderr)
		}
	}
}

func TestCompletion(t *testing.T) {
	api := demoAPI(t, 0)
	for typed, want := range map[string]string{
		"check API def":                  "default/billing default/kubernetes",
		"check API bil":                  "billing",
		"check API default/billing def":  "default/kubernetes",
		"check API --node kube":          "kube1 kube2 kube3",
		"check API --from node:kube2":    "node:kube2",
		"check API --from e":             "external",
		"trace API kube1":                "kube1:",
		"trace API --entry kube3":        "kube3",
		"collect API --node kube1":       "kube1",
		"check API -f x --node kube":     "",
		"check API --ignore outside-the": "outside-the-nodes",
	} {
		var out, errOut strings.Builder
		Run(t.Context(), Process{
			Args:   strings.Fields("/bin/kubectl_complete-nodeport " + strings.Replace(typed, "API", api, 1)),
			Getenv: func(string) string { return "" }, Out: &out, Err: &errOut,
		})
		var got []string
		for line := range strings.Lines(out.String()) {
			if !strings.HasPrefix(line, ":") {
				got = append(got, strings.Fields(line)[0])
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q\n%s", typed, got, want, &errOut)
		}
	}
}
