package cli

import (
	"strings"
	"testing"
)

func TestNodeSelectorErrors(t *testing.T) {
	api := demoAPI(t, 0)
	enterDemo(t)
	for args, want := range map[string]string{
		"check -f snapshot --node-selector pool=gpu":                  "no node has such labels",
		"check --api-only --node-selector pool=gpu" + api:             "no node has such labels",
		"check --wait 1h --node-selector =gpu" + api:                  `--node-selector "=gpu": `,
		"collect -o out --api-only --node-selector pool=gpu" + api:    "no node has such labels",
		"collect -o out --node-selector =gpu" + api:                   `--node-selector "=gpu": `,
		"collect -o out -f snapshot --node-selector kubernetes.io/os": "it takes no -f",
	} {
		_, stderr, status := run(t.Context(), nil, strings.Fields(args)...)
		if status != exitUnusable || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d: %s", args, status, stderr)
		}
	}
}
