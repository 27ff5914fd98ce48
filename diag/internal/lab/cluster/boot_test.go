//go:build lab && linux

package cluster

import (
	"slices"
	"strings"
	"testing"
)

// wantBootConfiguration collects node-3, where testdata/firewalld.sh has configured firewalld.
func wantBootConfiguration(t *testing.T, node string, args ...string) {
	t.Helper()
	const fingerprint = "find /run/etc /var/log -type f ! -name firewalld ! -path '*/pods/*' | sort | xargs cksum"
	before := must(t, "node-3", fingerprint)
	dir := t.TempDir() + "/bundle"
	nodeport(t, node, slices.Concat([]string{"collect", "--node=node-3", "-o", dir}, args)...).expect(t, 0)
	for file, want := range map[string]string{
		"firewalld-permanent.txt":        "7000-7010/tcp",
		"firewalld-version.txt":          ".",
		"etc/firewalld/firewalld.conf":   "DefaultZone=public",
		"etc/firewalld/zones/public.xml": `port="7000-7010"`,
		"errors.txt":                     "units.txt: ", // the nodes have no systemd
	} {
		if got := readFile(t, dir, "nodes/node-3", file); !strings.Contains(got, want) || strings.Contains(got, "\n#") {
			t.Errorf("%s lacks %q, or has comments:\n%s", file, want, got)
		}
	}
	if after := must(t, "node-3", fingerprint); after != before {
		t.Errorf("the collection has written to the node; before:\n%safter:\n%s", before, after)
	}
}

func TestAStoppedFirewalldsConfigurationIsRead(t *testing.T) {
	plant(t, "node-3", ". "+script("firewalld.sh"), "rm /etc/firewalld/firewalld.conf")
	wantBootConfiguration(t, "node-3", "--local")
}
