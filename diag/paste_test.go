package diag

import (
	"slices"
	"strings"
	"testing"
)

// The pastes are made up, in the manner of mails, tickets and chats.
func TestPastes(t *testing.T) {
	for _, test := range []struct {
		file string
		want []string
		says string
	}{
		{"mail-with-ufw.txt", []string{"warning ufw-blocks edge-b fixed", "warning incomplete-input edge-a,edge-b"}, "port 8472"},
		{"ticket-crash-loop.txt", []string{"error no-endpoints", "warning incomplete-input"}, "not ready: CrashLoopBackOff"},
		{"chat-nft-table.txt", []string{"warning forward-drop nas fixed", "warning incomplete-input nas"},
			"nft add rule inet filter forward"},
		{"ansible-run.txt", []string{"error forwarding-off w2 fixed", "warning incomplete-input w1,w2"}, "w1$ sh -c"},
		{"terminal-loopback.txt", []string{"error target-port-closed kw1", "warning incomplete-input kw1"}, "listen on 0.0.0.0"},
		{"report-with-loop.txt", []string{"warning load-balancer-pending", "info local-policy pi-1", "info local-policy pi-1",
			"warning incomplete-input pi-1,pi-3"}, "pi-1 runs no pod"},
	} {
		findings := check(t, load(t, Input{Path: "testdata/pastes/" + test.file}), CheckOptions{}).Findings
		var got []string
		for _, f := range findings {
			got = append(got, headline(f))
		}
		if text := wording(findings); !slices.Equal(got, test.want) || !strings.Contains(text, test.says) {
			t.Errorf("%s: want %q, saying %q; got\n%s", test.file, test.want, test.says, text)
		}
	}
}
