//go:build lab && linux

package cluster

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// TestTheNextStepIsEnough starts from a post with only a Service, and appends the output of what the report
// asks for. The three nodes run kube-proxy on iptables-nft, iptables-legacy and nftables.
func TestTheNextStepIsEnough(t *testing.T) {
	plant(t, "node-2", "iptables-legacy -I INPUT -p udp --dport 8472 -j DROP", "iptables-legacy -D INPUT -p udp --dport 8472 -j DROP")
	file := filepath.Join(t.TempDir(), "post.txt")
	post := must(t, "", "kubectl -n acme get service storefront")
	checkPost := func() result {
		if err := os.WriteFile(file, []byte(post), 0o600); err != nil {
			t.Fatal(err)
		}
		return check(t, "-f", file)
	}

	var first report.Check
	if err := json.Unmarshal([]byte(checkPost().expect(t, 3).stdout), &first); err != nil {
		t.Fatal(err)
	}
	for _, finding := range first.Findings {
		for _, step := range finding.Next {
			hosts := []string{""}
			if step.Node != "" {
				hosts = []string{"node-1", "node-2", "node-3"}
			}
			for _, host := range hosts {
				post += "$ " + step.Run + "\n" + must(t, host, step.Run)
			}
		}
	}

	checkPost().expect(t, 1).expectFindings(t, "error overlay-blocked [node-2]", noMasquerading)
	if strings.Contains(post, "planted-secret") {
		t.Errorf("the post has a secret:\n%s", post)
	}
}
