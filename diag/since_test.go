package diag

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func summaries(changes []report.Change) (all []string) {
	for _, c := range changes {
		all = append(all, c.Summary)
	}
	return all
}

// loadPair reads a cluster as it was recorded before and after an event.
func loadPair(t *testing.T, name string) (before, after *Snapshot) {
	path := "../testdata/since/" + name
	return load(t, Input{Path: path + ".before.tar.gz"}), load(t, Input{Path: path + ".after.tar.gz"})
}

func requireChanges(t *testing.T, got *report.Check, want ...string) {
	t.Helper()
	if !slices.Equal(summaries(got.Changes), want) {
		t.Errorf("the changes are %q, want %q", summaries(got.Changes), want)
	}
	for _, c := range got.Changes {
		if len(c.Evidence) == 0 {
			t.Errorf("%q has no evidence", c.Summary)
		}
	}
}

// Each fault is compared with the same cluster after its fix, in both directions.
func TestSinceNamesWhatBrokeARecording(t *testing.T) {
	for name, want := range map[string]string{
		"firewalld-nft-vxlan-closed":       "firewalld no longer opens 8472/udp in zone public on k8s-cp, k8s-w1 and k8s-w2",
		"ufw-defaults-vxlan":               "ufw no longer allows 8472/udp on node-a, node-b and node-c",
		"firewalld-restart-hostports-lost": "The rules for hostPort 443/tcp and 80/tcp are gone on app01",
		"hostport-stale":                   "The rules for hostPort 80/tcp now lead to an outdated address on elm",
		"nat-flushed-port-held-1.17":       "kube-proxy's rules are gone on k8s-w1",
		"stale-one-endpoint-nftables":      "kube-proxy's rules for staging/gitea now lead to an outdated address on k8s-w2",
		"nftables-secondary-address":       "kube-proxy serves node ports at other addresses on app01",
		"forward-drop-one-node":            "The policy of iptables-nft filter FORWARD went from accept to drop on kube2",
		"nft-own-table-forward-drop":       "Rules that accept were removed from nft inet hardening transit on worker2",
		"ip-forward-off":                   "net.ipv4.ip_forward went from 1 to 0 on pool-x7f2",
		"hairpin-off":                      "Hairpin mode is now off for pods on nuc-2",
		"route-missing-host-gw":            "The route to 10.42.2.0/24 was removed on srv10.lab.example",
		"wrong-target-port":                "Service prod/tiles: targetPort 8080 → 80",
		"no-endpoints-selector-typo":       "Service team-a/storefront: selector app=storefront → app=store-front",
		"pod-listens-on-loopback":          "The pods of apps/orders listened on 80, and now listen on 127.0.0.1:80 and 80",
		"calico-real-network-policy":       "NetworkPolicy default/only-checkout was created",
	} {
		t.Run(name, func(t *testing.T) {
			broken, sound := load(t, recorded(name)), load(t, recorded(name+".fixed"))
			got := check(t, broken, CheckOptions{Since: sound})
			requireChanges(t, got, want)
			if got.Status(report.Error) != report.Failed {
				t.Errorf("nothing new fails: %q", headlines(got.Findings))
			}
			back := check(t, sound, CheckOptions{Since: broken})
			if back.Status(report.Error) != report.Passed || !slices.Contains(ids(back.Resolved), got.Findings[0].ID) {
				t.Errorf("after the fix there is %q, and %q is resolved", headlines(back.Findings), headlines(back.Resolved))
			}
		})
	}
}

func TestSinceTellsChangesFromNoise(t *testing.T) {
	const (
		dump   = "nodes/kube2/iptables-nft-save.txt"
		accept = "-A FORWARD -d 10.42.0.0/16 -j ACCEPT"
		drop   = "-A FORWARD -p tcp -j DROP"
	)
	filter := func(lines ...string) func(*fixture) { return func(f *fixture) { f.rules("kube2", "filter", lines...) } }
	for _, c := range []struct {
		name, recording string
		// before and now each edit a copy of the recording.
		before, now func(*fixture)
		want        []string
	}{
		{name: "counters", now: func(f *fixture) { f.replace(dump, `^-A `, "[5:300] -A ") }},
		{name: "a pod's new address", now: func(f *fixture) { f.replaceEverywhere("10.42.1.2", "10.42.1.77") }},
		{name: "generated chain names", now: func(f *fixture) { f.replace(dump, `KUBE-SEP-NBDK`, "KUBE-SEP-AAAA") }},
		{
			name:   "an order that makes no difference",
			before: filter("-A INPUT -p tcp --dport 22 -j ACCEPT", "-A INPUT -p tcp --dport 23 -j DROP"),
			now:    filter("-A INPUT -p tcp --dport 23 -j DROP", "-A INPUT -p tcp --dport 22 -j ACCEPT"),
		},
		{
			name:   "an order that does",
			before: filter(accept, "-A FORWARD -s 10.42.0.0/16 -j ACCEPT", drop),
			now:    filter(drop, accept, "-A FORWARD -s 10.42.0.0/16 -j ACCEPT"),
			want:   []string{"The order of the rules in iptables-nft filter FORWARD changed on kube2"},
		},
		{
			name: "the cause comes first",
			now: func(f *fixture) {
				f.rules("*", "filter", "-A INPUT -p tcp --dport 23 -j DROP")
				f.replace("nodes/kube2/sysctl.txt", `(ip_forward|ipv4.*\.forwarding) = 1`, "$1 = 0")
			},
			want: []string{
				"net.ipv4.ip_forward went from 1 to 0 on kube2",
				"Rules that drop were added to iptables-nft filter INPUT on kube1, kube2 and kube3",
			},
		},
		{
			name: "a module",
			now:  func(f *fixture) { f.replace("nodes/kube2/sysctl.txt", `^net\.bridge.*\n`, "") },
			want: []string{"br_netfilter is no longer loaded on kube2"},
		},
		{
			name: "a link",
			now: func(f *fixture) {
				f.replace("nodes/kube2/ip-addr.json", `("ifname": ?"flannel.1"[^}]*?"mtu": ?)1450`, "${1}1400")
			},
			want: []string{"Link flannel.1: MTU 1450 → 1400 on kube2"},
		},
		{
			name: "a set", recording: "ipset-blocklist",
			now:  func(f *fixture) { f.replace("nodes/*/ipset*", `192\.0\.2\.9`, "192.0.2.10") },
			want: []string{"The members of set blocklist changed on srv10.lab.example and srv12.lab.example"},
		},
		{
			name: "a Service",
			now:  func(f *fixture) { f.patch("Service/billing", "null") },
			want: []string{"The cluster no longer has Service default/billing"},
		},
		{
			name: "a NetworkPolicy", recording: "calico-real-network-policy",
			now:  func(f *fixture) { f.patch("NetworkPolicy/only-checkout", "spec: {ingress: []}") },
			want: []string{"The ingress rules of NetworkPolicy default/only-checkout changed"},
		},
		{
			name: "a node",
			now:  func(f *fixture) { f.patch("Node/kube1", "status: {conditions: [{type: Ready, status: 'False'}]}") },
			want: []string{"kube1 stopped taking traffic"},
		},
		{
			name: "a firewall that is known only by its listing", recording: "firewalld-nft-healthy",
			now: func(f *fixture) {
				f.remove("nodes/*/nft-*")
				f.remove("nodes/*/ip*tables*")
			},
		},
		{
			name: "a routing rule", before: withSpareTable,
			now: func(f *fixture) {
				withSpareTable(f)
				f.replace("nodes/kube2/ip-rule.json", `\{"priority":32766`, `{"priority":100,"src":"10.156.0.41","table":"200"},$0`)
			},
			want: []string{"Routing rules (ip rule) now send some traffic to table 200 instead of table main on kube2"},
		},
		{
			name: "a routing rule for one pod", before: withSpareTable,
			now: func(f *fixture) {
				withSpareTable(f)
				f.replace("nodes/kube2/ip-rule.json", `\{"priority":32766`, `{"priority":512,"src":"all","dst":"10.42.1.2","table":"main"},$0`)
			},
		},
		{
			name: "the boot configuration", before: withBoot("enabled", "net.ipv4.ip_forward = 1"), now: withBoot("disabled", ""),
			want: []string{"docker no longer starts at boot on kube2", "/etc/sysctl.d/k8s.conf changed on kube2"},
		},
		{
			name:   "a comment in it",
			before: withBoot("disabled", "net.ipv4.ip_forward = 1"), now: withBoot("disabled", "# for pods\nnet.ipv4.ip_forward = 1"),
		},
		{name: "a boot configuration that was not read before", now: withBoot("enabled", "net.ipv4.ip_forward = 1")},
		{
			name:   "a Gateway's route and its grant",
			before: withGateway(httpRoute("default", toDNS), grantFrom("default")),
			now:    withGateway(httpRoute("default", "{name: billing, port: 80}"), grantFrom("shop")),
			want:   []string{"The rules of HTTPRoute default/shop changed", "The from list of ReferenceGrant kube-system/dns changed"},
		},
		{name: "what is not shown is not gone", now: (*fixture).apiOnly},
		{name: "nor is it new", before: (*fixture).apiOnly},
	} {
		t.Run(c.name, func(t *testing.T) {
			edited := func(edit func(*fixture)) *Snapshot {
				f := unpack(t, cmp.Or(c.recording, plain))
				if edit != nil {
					edit(f)
				}
				return f.load()
			}
			requireChanges(t, check(t, edited(c.now), CheckOptions{Since: edited(c.before)}), c.want...)
		})
	}
}

func withSpareTable(f *fixture) {
	f.replace("nodes/kube2/ip-route.json", `^\[`, `[{"dst":"default","gateway":"10.156.0.2","dev":"ens3","table":"200"},`)
}

func withBoot(docker, sysctls string) func(*fixture) {
	return func(f *fixture) {
		f.write("nodes/kube2/units.txt", "docker.service "+docker+" inactive\n")
		f.write("nodes/kube2/etc/sysctl.d/k8s.conf", sysctls+"\n")
	}
}

func TestAFindingStaysOldOnTheSameNodesAndServices(t *testing.T) {
	dropping := func(match string) *Snapshot {
		f := unpack(t, plain)
		f.rules("kube2", "filter", "-A FORWARD "+match+" -j DROP")
		return f.load()
	}
	got := check(t, dropping("-d 10.42.1.2/32"), CheckOptions{Since: dropping("-d 10.42.1.2/32 -i flannel.1")})
	if got.Findings[0].Change != report.Old || got.Status(report.Error) != report.Passed || len(got.Changes) == 0 {
		t.Errorf("got %q as %s, and the changes %q", headlines(got.Findings), got.Findings[0].Change, summaries(got.Changes))
	}
}

func (f *fixture) replaceEverywhere(old, with string) {
	for name := range f.files {
		f.write(name, strings.ReplaceAll(f.read(name), old, with))
	}
}

// The recording is of a real switch of kube-proxy's mode, after which loopback and a second address serve no node ports.
func TestSinceTriesTheAddressesThatWorkInEither(t *testing.T) {
	iptables, nftables := loadPair(t, "proxy-mode")
	got := check(t, nftables, CheckOptions{Since: iptables})
	requireChanges(t, got, "kube-proxy went from iptables to nftables mode on atlas, boreas and castor")
	if got.Status(report.Error) != report.Failed || got.Findings[0].ID != "address-not-served" {
		t.Errorf("the switch brings %q", headlines(got.Findings))
	}
	if back := check(t, iptables, CheckOptions{Since: nftables}); !slices.Contains(ids(back.Resolved), "address-not-served") {
		t.Errorf("going back resolves %q", headlines(back.Resolved))
	}
}

func TestSinceListsAMovedPodOnce(t *testing.T) {
	before, after := loadPair(t, "pod-moved")
	requireChanges(t, check(t, after, CheckOptions{Since: before}), "Endpoints of demo/api moved from boreas to castor")
}

func TestSinceResolvesNothingOnANodeThatWasNotRead(t *testing.T) {
	f := unpack(t, "forward-drop-one-node")
	before := f.load()
	f.remove("nodes/kube2")
	got := check(t, f.load(), CheckOptions{Since: before})
	if len(got.Resolved) > 0 || !strings.Contains(strings.Join(got.Notes, " "), "does not show whether this is resolved") {
		t.Errorf("resolved: %q; notes: %q", headlines(got.Resolved), got.Notes)
	}
}

func TestSinceSaysWhenNoChangeExplainsAFailure(t *testing.T) {
	const name = "proxy-wrong-node-name"
	got := check(t, load(t, recorded(name)), CheckOptions{Since: load(t, recorded(name+".fixed"))})
	if len(got.Changes) > 0 || !strings.HasPrefix(got.Notes[0], "No change was found") {
		t.Errorf("changes: %q; notes: %q", summaries(got.Changes), got.Notes)
	}
}

func TestSinceTakesAServiceThatTheOlderInputLacks(t *testing.T) {
	f := unpack(t, "forward-drop-one-node")
	now := f.load()
	f.replaceEverywhere("billing", "invoices")
	got := check(t, now, CheckOptions{Since: f.load(), Services: []string{"billing"}})
	requireChanges(t, got, "The cluster now has Service default/billing")
	if got.Status(report.Error) != report.Failed {
		t.Errorf("nothing new fails: %q", headlines(got.Findings))
	}
}

func TestSinceTakesTwoBareDumpsForOneNode(t *testing.T) {
	dump := unpack(t, plain).read("nodes/kube2/iptables-nft-save.txt")
	before := load(t, Input{Path: "old.txt", Reader: strings.NewReader(dump)})
	dump = strings.Replace(dump, "*filter\n:INPUT ACCEPT", "*filter\n:INPUT DROP", 1)
	now := load(t, Input{Path: "new.txt", Reader: strings.NewReader(dump)})
	got := check(t, now, CheckOptions{Since: before})
	if len(got.Changes) != 1 || !strings.Contains(got.Changes[0].Summary, "filter INPUT went from accept to drop on new") {
		t.Errorf("the changes are %q", summaries(got.Changes))
	}
}

func TestAWarningAheadIsNotNewInTheSameSnapshot(t *testing.T) {
	s := load(t, Input{Path: "../testdata/events/firewalld-reload-runtime-vxlan.tar.gz"})
	got := check(t, s, CheckOptions{Since: s}).Findings
	if len(got) != 1 || got[0].ID != "breaks-later" || got[0].Change != report.Old {
		t.Errorf("got %+v, want only an old breaks-later", got)
	}
}
