package cli

import (
	"os"
	"strings"
	"testing"
)

func TestCurrentNamespace(t *testing.T) {
	t.Chdir(t.TempDir())
	const config = `
current-context: shop
clusters:
- {name: local, cluster: {server: "https://127.0.0.1:1"}}
contexts:
- {name: shop, context: {cluster: local, namespace: shop}}
- {name: acme, context: {cluster: local, namespace: acme}}
`
	if err := os.WriteFile("config", []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	for flags, want := range map[string]string{
		"--kubeconfig config":                "shop",
		"--kubeconfig config --context acme": "acme",
		"--kubeconfig missing":               "",
	} {
		cmd := new(app).traceCommand()
		if err := cmd.ParseFlags(strings.Fields(flags)); err != nil {
			t.Fatal(err)
		}
		if got := currentNamespace(cmd); got != want {
			t.Errorf("%s: got %q, want %q", flags, got, want)
		}
	}
}
