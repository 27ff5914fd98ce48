package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// saveOutage puts a cluster in the working folder, from before and after firewalld closed its VXLAN port.
func saveOutage(t *testing.T, recorded string) {
	for name, recording := range map[string]string{"monday": "firewalld-nft-vxlan-closed.fixed", "today": "firewalld-nft-vxlan-closed"} {
		bundle, err := os.ReadFile(filepath.Join(recorded, recording+".tar.gz"))
		if err == nil {
			err = os.WriteFile(name+".tar.gz", bundle, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestSinceComparesALiveClusterWithASavedOne(t *testing.T) {
	enterDemo(t)
	const path = "snapshot/cluster.json"
	objects, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, bytes.ReplaceAll(objects, []byte("31906"), []byte("31907")), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	stdout, stderr, status := run(t.Context(), nil, strings.Fields("check --api-only --since "+path+demoAPI(t, 0))...)
	if status != 3 || !strings.Contains(stdout, "Service default/billing: nodePort 31907 → 31906") {
		t.Errorf("status %d\n%s%s", status, stderr, stdout)
	}
}
