package diag

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestFlowStyleYAMLIsRead(t *testing.T) {
	service := func(name string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: " + name + "},\n  spec: {type: NodePort, ports: [{port: 80, nodePort: 30080}]}}"
	}
	const block = "apiVersion: v1\nkind: Service\nmetadata:\n  name: b\nspec:\n  ports:\n  - {port: 80}\n"
	for name, text := range map[string]string{
		"two documents":      service("a") + "\n---\n" + service("b") + "\n",
		"before block style": service("a") + "\n---\n" + block,
		"after block style":  block + "---\n" + service("a") + "\n",
		"a list in lines":    "---\n{\n  apiVersion: \"v1\",\n  items: [" + service("a") + ", " + service("b") + "],\n  kind: \"List\",\n}\n",
	} {
		t.Run(name, func(t *testing.T) {
			saved := load(t, Input{Path: "m.yaml", Reader: strings.NewReader(text)}).saved
			var got []string
			for _, s := range saved.Objects.Services {
				got = append(got, s.Name)
			}
			if !slices.Equal(got, []string{"a", "b"}) || len(saved.Problems) > 0 {
				t.Errorf("got the Services %q, and the problems %v", got, saved.Problems)
			}
		})
	}
}

func TestWhatIsMadeUpOfALoneNodeIsNotBlamedOrNamed(t *testing.T) {
	f := unpack(t, platformsDir+"kind-healthy")
	dumps := fstest.MapFS{}
	for _, name := range []string{"iptables-nft-save.txt", "ip-addr.json", "ip-route.json"} {
		dumps[name] = f.files["nodes/kind-worker/"+name]
	}
	got := check(t, load(t, Input{Path: "downloads", FS: dumps}), CheckOptions{})
	if slices.Contains(ids(got.Findings), "route-missing") {
		t.Errorf("the node has all its routes, and gets %s", wording(got.Findings))
	}
	if len(got.Unseen) == 0 {
		t.Fatal("nothing is unseen")
	}
	for _, unseen := range got.Unseen {
		if !slices.Contains(unseen.Nodes, "the node") || slices.Contains(unseen.Nodes, "downloads") {
			t.Errorf("%s are unseen on %q", unseen.What, unseen.Nodes)
		}
	}
}
