package collect

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func check(t *testing.T, input diag.Input) *report.Check {
	t.Helper()
	s, err := diag.Load(t.Context(), input)
	if err != nil {
		t.Fatal(err)
	}
	result, err := diag.Check(t.Context(), s, diag.CheckOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// outline is what masking must leave alone.
func outline(result *report.Check) (lines []string) {
	for _, f := range result.Findings {
		lines = append(lines, fmt.Sprint(f.Severity, " ", f.ID, " ", len(f.Nodes), len(f.Services)))
	}
	slices.Sort(lines)
	return lines
}

func TestBundlesOfEveryVersionOpenWhole(t *testing.T) {
	for _, name := range []string{"v1-exec.tar.gz", "v1-pod.tar.gz"} {
		result := check(t, diag.Input{Path: "../../testdata/bundles/" + name})
		// That cluster did not masquerade its pods, and its API server was on no node.
		want := []string{"error forward-drop 1 1", "warning masquerade-missing 2 1"}
		if got := outline(result); !slices.Equal(got, want) || len(result.Notes) > 0 {
			t.Errorf("%s: findings %q, notes %q", name, got, result.Notes)
		}
	}
}

// Masquerading to the tunnel's address is what sends the reply through the tunnel.
func TestTunnelsAddressIsKnownWithoutIP(t *testing.T) {
	const routes = "10.244.2.0/24 via 10.244.2.0 dev flannel.1 onlink\n192.168.77.0/24 dev eth0 src 192.168.77.11\n" +
		"10.244.1.0/24 dev cni0 src 10.244.1.1\nlocal 10.244.1.0 dev flannel.1 table local\nlocal 192.168.77.11 dev eth0 table local\n"
	saved := diag.Input{Path: "../../testdata/bundles/v1-exec.tar.gz"}
	for name, inputs := range map[string][]diag.Input{
		"/proc/net":   {saved},
		"local table": {saved, {Node: "node-1", Reader: strings.NewReader(routes)}},
	} {
		s, err := diag.Load(t.Context(), inputs...)
		if err != nil {
			t.Fatal(err)
		}
		result, err := diag.Trace(t.Context(), s, diag.TraceOptions{To: "node-1:30080", WhatIf: []string{
			"node-2: iptables-nft -P FORWARD ACCEPT", "node-1: iptables-nft -I INPUT -p udp --dport 8472 -j DROP",
		}})
		if want := (report.Outcomes{OK: 0.5, Timeout: 0.5}); err != nil || result.Outcomes != want {
			t.Errorf("%s: got %+v, %v; want %+v", name, result.Outcomes, err, want)
		}
	}
}

func TestNewerBundleIsRefused(t *testing.T) {
	_, err := diag.Load(t.Context(), diag.Input{FS: fstest.MapFS{
		"manifest.json":              {Data: []byte(`{"bundleFormatVersion": 2, "nodes": "different now"}`)},
		"nodes/w1/iptables-save.txt": {Data: []byte("*filter\n:FORWARD DROP [0:0]\nCOMMIT\n")},
	}})
	const want = "manifest.json: the bundle has format version 2, and this build knows up to 1: upgrade kubectl-nodeport to read it"
	if err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func masked(t *testing.T, inputs ...diag.Input) *Bundle {
	t.Helper()
	b, err := Saved(t.Context(), Options{}, inputs...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	if err := b.Mask(t.Context()); err != nil {
		t.Fatal(err)
	}
	return b
}

func TestMaskLeavesNothingPrivateInSavedInput(t *testing.T) {
	const objects = `apiVersion: v1
kind: Service
metadata: {name: nat, namespace: acme, annotations: {key: hunter2}}
spec: {selector: {app: payroll}, externalIPs: [93.184.216.34]}
---
apiVersion: v1
kind: Secret
metadata: {name: key}
stringData: {key: hunter2}
`
	const paste = `root@juniper:~# iptables-save
*nat
:PREROUTING ACCEPT [0:0]
-A PREROUTING -d 93.184.216.34/32 -m comment --comment "acme/bygone:http external IP" -j ACCEPT
COMMIT
`
	all := contents(t, masked(t, diag.Input{FS: fstest.MapFS{
		"objects.yaml": {Data: []byte(objects)}, "juniper.txt": {Data: []byte(paste)},
		"notes.txt": {Data: []byte("the password is hunter2")},
	}}))
	for _, private := range []string{"hunter2", "acme", "payroll", "bygone", "juniper", "93.184.216"} {
		if strings.Contains(all, private) {
			t.Errorf("%s is still in:\n%s", private, all)
		}
	}
	if !strings.Contains(all, "\n*nat\n") {
		t.Errorf("a keyword was taken for a name:\n%s", all)
	}
}

func TestASecretIsNotKeptWithoutOtherObjects(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nstringData: {key: hunter2}\n"
	const dump = "root@juniper:~# iptables-save\n*nat\n:PREROUTING ACCEPT [0:0]\nCOMMIT\n"
	alone := fstest.MapFS{"cluster.json": {Data: []byte(secret)}, "juniper.txt": {Data: []byte(dump)}}
	if all := contents(t, masked(t, diag.Input{FS: alone})); strings.Contains(all, "hunter2") {
		t.Errorf("the Secret is still in:\n%s", all)
	}
	amidText := fstest.MapFS{"paste.txt": {Data: []byte(secret + dump)}}
	if all := contents(t, masked(t, diag.Input{FS: amidText})); strings.Contains(all, "stringData") {
		t.Errorf("the Secret is still in:\n%s", all)
	}
}

func TestSeveralInputsKeepTheirGaps(t *testing.T) {
	dump := fstest.MapFS{"juniper.txt": {Data: []byte("*nat\n:PREROUTING ACCEPT [0:0]\nCOMMIT\n")}}
	partial, err := Saved(t.Context(), Options{}, diag.Input{FS: dump})
	if err != nil {
		t.Fatal(err)
	}
	defer partial.Close()
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if err := partial.finish(interrupted); err != nil {
		t.Fatal(err)
	}
	both, err := Saved(t.Context(), Options{}, partial.Input(), diag.Input{FS: dump})
	if err != nil {
		t.Fatal(err)
	}
	defer both.Close()
	if gaps := both.Gaps(); len(gaps) != 1 || !strings.Contains(gaps[0], "interrupted") {
		t.Errorf("got gaps %q, want the first input's", gaps)
	}
}
