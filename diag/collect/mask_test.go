package collect

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// verdict is what masking must leave alone: the findings, the exit status, and how much of each file is understood.
func verdict(result *report.Check) []string {
	rules, opaque := 0, 0
	for _, input := range result.Inputs {
		rules += input.Rules
		opaque += input.OpaqueRules
	}
	return append(outline(result), fmt.Sprintf("status %d, %d rules, %d opaque", result.Status(report.Error), rules, opaque))
}

func assertMaskKeepsTheFindings(t *testing.T, input diag.Input) {
	t.Helper()
	b := masked(t, input)
	if diff := cmp.Diff(verdict(check(t, input)), verdict(check(t, b.Input()))); diff != "" {
		t.Error(diff)
	}
}

var everyRecording = flag.Bool("all", false, "mask every recording, not one in five")

func TestMaskKeepsTheFindings(t *testing.T) {
	recordings, _ := filepath.Glob("../../testdata/recorded/*.tar.gz")
	recordings = slices.DeleteFunc(recordings, func(path string) bool { return strings.Contains(path, ".fixed.") })
	if len(recordings) == 0 {
		t.Fatal("there are no recordings")
	}
	bundles, _ := filepath.Glob("../../testdata/bundles/*.tar.gz")
	platforms, _ := filepath.Glob("../../testdata/platforms/*.tar.gz")
	paths := slices.Concat(bundles, platforms)
	for i, path := range recordings {
		if i%5 == 0 || *everyRecording {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			assertMaskKeepsTheFindings(t, diag.Input{Path: path})
		})
	}
}

func files(namesAndTexts ...string) diag.Input {
	folder := fstest.MapFS{}
	for pair := range slices.Chunk(namesAndTexts, 2) {
		folder[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	return diag.Input{Path: "saved", FS: folder}
}

// In these inputs, "zz" starts what masking must hide, and "zzsecret" what no bundle may hold, masked or not.
const (
	forumPost = `My password is zzsecret1, and the office is at 93.184.11.11.

zzsecretlogin@zzalpha:~/zzsecretfolder$ kubectl --token zzsecret2 --server=https://zzsecret3 -nzzshop get svc,pods -o wide
NAME            TYPE       CLUSTER-IP   EXTERNAL-IP   PORT(S)        AGE   SELECTOR
service/zzweb   NodePort   10.96.0.9    93.184.2.2    80:30080/TCP   12d   zzteam=123456789012
$ export KEY=zzsecret4
$ env
TOKEN=zzsecret5
$ kubectl get secrets
NAME        TYPE     DATA   AGE
zzsecret6   Opaque   1      2d
$ kubectl describe secret db
Name:         zzsecret7
Namespace:    zzshop
Labels:       <none>
Type:  Opaque
$ kubectl describe pod zzweb-0
Name:         zzweb-0
Namespace:    zzshop
Node:         zzalpha/10.0.0.5
Annotations:  vault: zzsecret8
              Status: zzsecret9
Status:       Running
IP:           10.244.0.7
Containers:
  zzapp:
    Image:  zzsecret10
    Args:
      --password=zzsecret11
    Environment:
      Port:  zzsecret12
      key:   zzsecret13
Events:
  Type     Reason  Message
  Warning  Failed  zzsecret14
$ cat app.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
name: zzflat
spec:
template:
spec:
containers:
- name: zzflat
image: zzsecret15
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: knative}
spec: {template: {spec: {containers: [{env: [{value: zzsecret16}]}]}}}
$ cat key.json
{"private_key": "zzsecret17"}
$ curl -u me:zzsecret18 -H "Authorization: Bearer zzsecret19" "http://me:zzsecret20@10.0.0.5:30080/zzpath?key=zzsecret21"
zzsecret22
$ echo

Here are the rules of zzalpha, says zzsecret23:

*filter
:FORWARD DROP [0:0]
:zzchain - [0:0]
-A FORWARD -i zzlink+ -m comment --comment "ask zzbob, 555 867 5309" -j zzchain
COMMIT
`
	objectsList = `{"apiVersion": "v1", "kind": "List", "items": [
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "zzalpha", "labels": {"zzkey.example/a": "7654321", "b": "zzcaf\u00e9"}},
 "status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.5"}, {"type": "ExternalDNS", "address": "ec2-93-184-1-1.zzdns"}]}},
{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "zzsecret24"}}
]}`
)

var planted = files(
	"question.md", forumPost,
	"cluster.json", objectsList,
	"manifest.json", `{"bundleFormatVersion": 1, "nodes": [{"name": "zzalpha", "error": "ssh zzuser@zzhost: 555 867 5309"}]}`,
	"notes.txt", "zzsecret25",
	"nodes/zzalpha/errors.txt", "ss.txt: ssh zzuser@zzbastion port 2222: Permission denied\n",
	"nodes/zzalpha/units.txt", "firewalld.service enabled active\n",
	"nodes/zzalpha/etc/shadow", "zzsecret26",
	"nodes/zzalpha/etc/sysctl.d/zzmine.conf", "# zzbob wants this, 555 867 5309\nnet.ipv4.ip_forward = 1\n",
	"nodes/zzalpha/etc/firewalld/zones/zzzone.xml", `<zone><short>Lab 555 867 5309</short><source address="93.184.3.0/24"/></zone>`,
)

func TestSavedInputIsCutDownToWhatACollectionHolds(t *testing.T) {
	b, err := Saved(t.Context(), Options{}, planted)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	all := contents(t, b)
	if left := regexp.MustCompile(`zzsecret\w*`).FindAllString(all, -1); left != nil {
		t.Errorf("%q are still in:\n%s", left, all)
	}
	for _, needed := range []string{"kubectl -n zzshop get svc,pods", "10.244.0.7", "zzflat", "10.0.0.5:30080/zzpath", "See zzalpha:"} {
		if !strings.Contains(all, needed) {
			t.Errorf("%q is missing from:\n%s", needed, all)
		}
	}
}

func TestMaskLeavesOnlyHarmlessWords(t *testing.T) {
	all := contents(t, masked(t, planted))
	private := regexp.MustCompile(`zz[a-z]{3,}|93[.-]184[.-]\d|123456789012|7654321|867 5309|2222|u00e9`)
	if left := private.FindAllString(all, -1); left != nil {
		t.Errorf("%q are still in:\n%s", left, all)
	}
	for _, needed := range []string{"ss.txt: permission denied", "firewalld.service enabled active", "net.ipv4.ip_forward = 1"} {
		if !strings.Contains(all, needed) {
			t.Errorf("%q is missing from:\n%s", needed, all)
		}
	}
	assertMaskKeepsTheFindings(t, planted)
}

func TestMaskHidesBothListingsAndNodesWithoutObjects(t *testing.T) {
	b, _ := api{
		"nodes":          {403},
		"endpointslices": {slice("bygone", "10.0.0.1") + "]", slice("newcomer", "10.0.0.2") + "]"},
	}.collect(t, Options{Via: Exec, Nodes: []string{"juniper"}})
	before := contents(t, b)
	if err := b.Mask(t.Context()); err != nil {
		t.Fatal(err)
	}
	after := contents(t, b)
	for _, private := range []string{"juniper", "bygone", "newcomer", "shop"} {
		if !strings.Contains(before, private) || strings.Contains(after, private) {
			t.Errorf("%s should be in the first alone:\n%s\n%s", private, before, after)
		}
	}
}

func TestAnInterruptedMaskLeavesNothingToSave(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	b, err := Saved(t.Context(), Options{}, planted)
	if err != nil {
		t.Fatal(err)
	}
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if err := b.Mask(interrupted); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if err := b.Save(filepath.Join(temporary, "out.tar.gz"), false); err == nil {
		t.Error("the unmasked bundle could be saved")
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
}
