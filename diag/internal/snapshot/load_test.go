package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

const (
	filter = "*filter\n:FORWARD DROP [0:0]\n-A FORWARD -i cni0 -m comment --comment \"from pods\" -j ACCEPT\nCOMMIT\n"
	routes = "10.0.0.0/24 dev eth0 proto kernel scope link src 10.0.0.2\n"
	listen = "tcp LISTEN 0 4096 *:80 *:*\n"
	nodes  = `{"kind": "NodeList", "items": [
{"metadata": {"name": "w1.example.org"}, "spec": {"providerID": "aws:///zone/i-0abc"}},
{"metadata": {"name": "w2"}, "status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.2"}]}}]}`
	oneNode = `{"kind": "NodeList", "items": [
{"metadata": {"name": "w2"}, "status": {"addresses": [{"type": "InternalIP", "address": "10.0.0.2"}]}}]}`
)

type files map[string]string

func (f files) folder() Input {
	fsys := fstest.MapFS{}
	for name, text := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return Input{Path: "saved", FS: fsys}
}

func (f files) tar() string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		_ = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name]))})
		_, _ = w.Write([]byte(f[name]))
	}
	_ = w.Close()
	return out.String()
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func piped(name, text string) Input { return Input{Path: name, Reader: strings.NewReader(text)} }

func load(t testing.TB, inputs ...Input) *Snapshot {
	t.Helper()
	s, err := Load(t.Context(), inputs...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// outline has a line for each node, pod and problem.
func outline(s *Snapshot) []string {
	var lines []string
	for _, n := range s.Nodes {
		line := n.Name + map[bool]string{true: " unnamed"}[n.Unnamed] + map[bool]string{true: " whole"}[n.Whole] + ":"
		for _, d := range n.Dumps {
			line += " " + string(d.Format)
		}
		for _, name := range slices.Sorted(maps.Keys(n.Failed)) {
			line += fmt.Sprintf(" (%s %s)", name, n.Failed[name])
		}
		lines = append(lines, line)
	}
	for _, pod := range slices.Sorted(maps.Keys(s.PodSockets)) {
		lines = append(lines, fmt.Sprintf("pod %s: %d", pod, len(s.PodSockets[pod])))
	}
	for _, p := range s.Problems {
		lines = append(lines, p.Error())
	}
	return lines
}

func TestLoad(t *testing.T) {
	const bugtool = "cilium-bugtool-cilium-x-1/cmd/"
	const unreadable = `holds no output that can be read; it starts with "09:12:01Z net.ipv4.ip_forward = 1"`
	tests := []struct {
		name  string
		files files
		want  []string
	}{
		{"layout", files{
			"cluster.json": nodes, "nodes/w1/iptables-nft-save.txt": filter, "nodes/w1/iptables-legacy-save.txt": "",
			"nodes/w1/errors.txt": "ipset-save.txt: not installed\n", "nodes/w2/ss.txt": "\x00\x01", "pods/a/b/ss.txt": listen,
		}, []string{
			"w1.example.org whole: iptables-save iptables-save (ipset-save.txt not installed)",
			"w2: (ss.txt is binary, not text)", "pod a/b: 1", "nodes/w2/ss.txt: is binary, not text",
		}},
		{"named files", files{"iptables-save_node7.txt": filter, "node7-routes.txt.gz": gzipped(routes), "ip-10-0-0-9.txt": filter,
			"photo.png": "\x00"},
			[]string{"ip-10-0-0-9: iptables-save", "node7: iptables-save ip-route"}},
		{"generic files", files{"iptables-save.txt": filter, "ip-route.txt": routes}, []string{"saved unnamed: ip-route iptables-save"}},
		{"matched by address and by folder", files{"n.json": nodes, "x/nat.txt": filter, "x/ip-route.txt": routes, "w1/rules.txt": filter},
			[]string{"w1.example.org: iptables-save", "w2: ip-route iptables-save"}},
		{"prompts and captions", files{"n.json": nodes,
			"paste.txt": "root@w1:~# iptables-save\n" + filter + "\nAnd w2 has this:\n" + filter},
			[]string{"w1.example.org: iptables-save", "w2: iptables-save"}},
		{"commands in pods", files{"paste.txt": podTable +
			"$ kubectl exec kube-proxy-x -- iptables-save\n" + filter + "root@web-0:/# ss -lntu\n" + listen +
			"root@web-0:/# ip route\n" + routes},
			[]string{"w2: iptables-save", "pod shop/web-0: 1"}},
		{"sos report", files{
			"sos-1/sos_commands/host/hostname": "w9\n", "sos-1/sos_commands/firewall_tables/iptables-save": filter,
			"sos-1/sos_commands/networking/ip_route_show_cache":                           "",
			"sos-1/sos_commands/networking/namespaces/cni-1/ip_netns_exec_cni-1_ip_route": routes,
			"sos-1/etc/sysconfig/iptables":                                                filter,
			"sos-1/sos_commands/logs/journalctl":                                          "a\nb\nc\nd\n" + filter,
		}, []string{"w9: iptables-save"}},
		{"EKS collector", files{
			"n.json": nodes, "system/instance-id.txt": "i-0abc\n", "networking/iptables-save.txt": filter,
			"networking/ip6tables-save.txt": "",
			"networking/conntrack.txt": "*** Output of conntrack -S ***\n" + strings.Repeat("cpu=0 found=0 invalid=3\n", 200) +
				"*** Output of conntrack -L ***\nudp 17 9 src=10.0.0.9 dst=10.0.0.1 sport=1 dport=2 " +
				"src=10.1.0.2 dst=10.0.0.9 sport=3 dport=1\n",
		}, []string{"w1.example.org: conntrack iptables-save"}},
		{"Cilium's sysdump", files{
			"n.json": nodes, bugtool + "hostname.md": "w1\n", bugtool + "iptables-save--c.md": filter,
			bugtool + "ip--4-r.md":                 "10.1.0.0/24 dev a\n",
			bugtool + "cilium-dbg-service-list.md": "ID   Frontend   Service Type   Backend\n", bugtool + "state/1/rules.txt": filter,
			bugtool + "ip6tables--S.md": "ip6tables: Permission denied\n> Error while running 'ip6tables -S':  exit status 3\n",
		}, []string{"w1.example.org: ip-route iptables-save"}},
		{"microk8s inspect", files{
			"n.json": nodes, "inspection-report/network/iptables-S": "-P INPUT DROP\n", "inspection-report/args/cni/rules": filter,
			"inspection-report/network/ifconfig": "eth0: flags=4163<UP>  mtu 1500\n        inet 10.0.0.2  netmask 255.0.0.0\n",
		}, []string{"w2: ifconfig iptables-S"}},
		{"k8s inspect", files{
			"n.json": nodes, "inspection-report/ip-r.log": routes, "inspection-report/iptables.log": filter,
			"inspection-report/iptables-legacy.log": "",
		}, []string{"w2: ip-route iptables-save iptables-save"}},
		{"files named after commands", files{"ip-r.txt": routes, "ss-plntu.txt": listen, "iptables-save.txt": filter},
			[]string{"saved unnamed: ip-route iptables-save ss"}},
		{"the only node", files{"n.json": oneNode, "before.txt": filter, "post.txt": "root@w2:~# ip route\n" + routes,
			"laptop.txt": "10.9.0.0/24 dev en0 proto kernel scope link src 10.9.0.2\n"}, []string{"w2: iptables-save ip-route"}},
		{"failed commands", files{
			"nodes/w1/sysctl.txt": "", "nodes/w1/iptables-nft-save.txt": filter, "nodes/w1/iptables-legacy-save.txt": "",
			"nodes/w1/errors.txt": "iptables-legacy-save.txt: not root\n",
		}, []string{"w1: iptables-save (iptables-legacy-save.txt not root) (sysctl.txt the command printed nothing)"}},
		{"screen debris", files{"nodes/w1/ip-route.txt": routes, "nodes/w1/sysctl.txt": "09:12:01Z net.ipv4.ip_forward = 1\n"}, []string{
			"w1: ip-route (sysctl.txt " + unreadable + ")", "nodes/w1/sysctl.txt: " + unreadable}},
		{"Rancher collector", files{"w5-2025/systeminfo/hostname": "w5\n", "w5-2025/networking/iptablessave": filter,
			"w5-2025/networking/iproute": routes},
			[]string{"w5: ip-route iptables-save"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			for form, input := range map[string]Input{"folder": test.files.folder(),
				"archive": piped("saved.tar.gz", gzipped(test.files.tar()))} {
				if diff := cmp.Diff(test.want, outline(load(t, input))); diff != "" {
					t.Errorf("%s (-want +got):\n%s", form, diff)
				}
			}
		})
	}
}

func TestLoadFromDisk(t *testing.T) {
	path := filepath.Join(t.TempDir(), "anything")
	if err := os.WriteFile(path, []byte("root@other:~# iptables-save\n"+filter), 0o600); err != nil {
		t.Fatal(err)
	}
	s := load(t, Input{Path: path, Node: "w3"})
	if got, want := s.Nodes[0].Dumps[0].Source, (packet.Source{File: path, Line: 2}); s.Nodes[0].Name != "w3" || got != want {
		t.Errorf("read %v of node %s, want %v of w3", got, s.Nodes[0].Name, want)
	}
}

func TestLoadFails(t *testing.T) {
	for want, input := range map[string]Input{
		"cannot read no-such-file":      {Path: "no-such-file"},
		"kubectl nodeport collect":      piped("-", "Why does it not work?"),
		"stdin: is binary":              piped("-", "\x7fELF\x00"),
		"a.gz: is cut off":              piped("a.gz", gzipped(filter)[:40]),
		"a.tar: the archive is cut off": piped("a.tar", files{"a": filter}.tar()[:520]),
		"ifconfig is shortened":         piped("-", "eth0: flags=4163<UP>  mtu 1500\ninet 10.0.0.7 ...\n"),
		"sysctl.conf:1: skipped":        piped("sysctl.conf", "net.ipv4.ip_forward = 1\n"),
	} {
		if _, err := Load(t.Context(), input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Load(ctx, piped("-", files{"a": filter}.tar())); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v once cancelled", err)
	}
}

func TestLargeListIsStreamed(t *testing.T) {
	var text strings.Builder
	text.WriteString("apiVersion: v1\r\nitems:\r\n")
	count := 0
	for ; text.Len() < streamAbove*2; count++ {
		fmt.Fprintf(&text, "- kind: Node\r\n  metadata: {name: n%05d, annotations: {a: %s}}\r\n", count, strings.Repeat("x", 4000))
	}
	o := load(t, piped("-", text.String()+"kind: List\r\n")).Objects
	if len(o.Nodes) != count || !o.Listed["Node"] || o.Sources[o.Nodes[count-1]].Line != 2*count+1 {
		t.Errorf("read %d of %d nodes; listed: %v", len(o.Nodes), count, o.Listed)
	}
}

const (
	zone = "public (default, active)\n  target: DROP\n  interfaces: eth0\n  ports: 22/tcp 80/tcp\n  forward: yes\n" +
		"  rich rules:\n\trule port port=\"1\" accept\n"
	ufw = "Status: active\nDefault: deny (incoming), allow (outgoing), reject (routed)\n\n" +
		"To   Action   From\n--   ------   ----\n[ 1] Apache Full (v6)  ALLOW IN  Anywhere (v6)  # web\n"
)

func TestFirewalls(t *testing.T) {
	n := load(t, piped("f", zone+ufw)).Nodes[0]
	wantZones := &Firewalld{Zones: []Zone{{
		Name: "public", Active: true, Default: true, Target: "DROP", Interfaces: []string{"eth0"}, Ports: []string{"22/tcp", "80/tcp"},
		RichRules: []string{`rule port port="1" accept`}, Source: packet.Source{File: "f", Line: 1}, Text: "public (default, active)",
	}}}
	wantUFW := &UFW{Active: true, Incoming: "deny", Source: packet.Source{File: "f", Line: 8}, Rules: []UFWRule{{
		To: "Apache Full (v6)", Action: "ALLOW IN", From: "Anywhere (v6)", Source: packet.Source{File: "f", Line: 13},
		Text: "[ 1] Apache Full (v6)  ALLOW IN  Anywhere (v6)  # web",
	}}}
	if diff := cmp.Diff(wantZones, n.Firewalld) + cmp.Diff(wantUFW, n.UFW); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestVariedFilesReadAlike(t *testing.T) {
	text := filter + routes + zone + ufw + nodes + "\napiVersion: v1\nkind: Service\nmetadata:\n  name: \"web\"\n" +
		"NAME   ENDPOINTS   AGE\nweb   10.1.0.2:80   3d\n"
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(replace("\n", "\r\n"))
		return encoded
	}
	// Some maps are keyed by pointers, which differ between loads.
	comparable := func(text string) (*Snapshot, []string) {
		s := load(t, piped("-", text))
		var sources []string
		for _, source := range s.Objects.Sources {
			sources = append(sources, source.String())
		}
		s.Objects.Sources, s.Objects.Partial, s.Objects.Unapplied = nil, nil, nil
		return s, slices.Sorted(slices.Values(sources))
	}
	want, wantSources := comparable(text)
	if len(want.Inputs) != 7 || len(want.Problems) > 0 {
		t.Fatalf("the clean file gave %v and %v", want.Inputs, want.Problems)
	}
	for name, varied := range map[string]string{
		"CRLF": replace("\n", "\r\n"), "CR": replace("\n", "\r"), "BOM": "\ufeff" + text, "gzip": gzipped(text),
		"UTF-16": utf16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE with no BOM": utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"no-break spaces": replace(" ", "\u00a0"), "curly quotes": replace(` "`, " “", `"`, "”"),
		"long dashes": replace("--comment", "–comment"),
		"colours":     replace("ACCEPT", "\x1b[01;31mACCEPT\x1b[m\x1b[K"), "entities": replace(`"`, "&quot;"),
		"quoted": "> " + replace("\n", "\n> "), "indented": "    " + replace("\n", "\n    "),
	} {
		if got, sources := comparable(varied); !reflect.DeepEqual(got, want) || !slices.Equal(sources, wantSources) {
			t.Errorf("%s: the snapshot differs: %v %v", name, got.Inputs, got.Problems)
		}
	}
	// These move the lines, or change the text that is quoted.
	for name, varied := range map[string]string{
		"title": "Export of 3 May\n=====\n\n" + text, "blank lines": replace("\n", "\n\n"), "tabs": replace("   ", "\t"),
		"trailing spaces": replace("\n", "  \n"),
	} {
		got, _ := comparable(varied)
		if !slices.Equal(outline(got), outline(want)) || !reflect.DeepEqual(got.Objects, want.Objects) || got.Inputs[0].Rules != 1 {
			t.Errorf("%s: the snapshot differs: %v %v", name, got.Inputs, got.Problems)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(filter + routes + zone + ufw + nodes)
	f.Add(block + "$ curl a\n^C\n$ cilium service list\n1 0.0.0.0:1 NodePort\n$ ipvsadm\nTCP w2:http rr\n" + oneNode)
	f.Add(files{"nodes/a/ss.txt": listen, "cluster.json": nodes}.tar())
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Load(t.Context(), piped("-", text)); err == nil && len(s.Inputs) == 0 {
			t.Fatal("neither an error nor an input")
		}
	})
}
