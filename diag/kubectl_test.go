package diag

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/cluster"
	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

// withFiles writes manifests to a folder, whose path replaces DIR in the commands.
func withFiles(t *testing.T, files map[string]string, commands ...string) (whatIf []string) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, command := range commands {
		whatIf = append(whatIf, strings.ReplaceAll(command, "DIR", "'"+dir+"'"))
	}
	return whatIf
}

// serviceNamed returns a manifest with the fields of a spec.
func serviceNamed(name, spec string) string {
	return "{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {" + spec + "}}\n"
}

// requireAsMeasured compares the cluster after some commands with the probes of a recording.
func requireAsMeasured(t *testing.T, s *Snapshot, whatIf []string, measured string) {
	t.Helper()
	c, _, err := s.after(t.Context(), whatIf)
	if err != nil {
		t.Fatal(err)
	}
	predicted := *s
	predicted.cluster = func() (*cluster.Cluster, error) { return c, nil }
	all := recordings(t)
	r := all[slices.IndexFunc(all, func(r recording) bool { return r.name == measured })]
	for _, p := range r.Probes {
		got := trace(t, &predicted, TraceOptions{To: p.To, From: p.From, Protocol: p.Protocol, Entry: p.Via})
		beyond := slices.ContainsFunc(r.Beyond, func(pattern string) bool { matched, _ := path.Match(pattern, p.To); return matched })
		if wrong := r.disagreement(p, got, beyond); wrong != "" || (got.Outcomes.Unknown > 0 && !beyond) {
			t.Fatalf("%s → %s: wrong %s\nsaid %+v %v %v\nmeasured %v %v %v\n%s: %s", p.From, p.To, wrong, got.Outcomes, got.Backends,
				ids(got.Findings), p.Outcomes, p.Backends, p.SeenSources, got.Paths[0].Summary, got.Paths[0].Reason)
		}
	}
}

// A new Service has all of kube-proxy's rules written again, which must change nothing for the others, be they sound or broken.
func TestGeneratedRulesDoWhatKubeProxysDid(t *testing.T) {
	whatIf := withFiles(t, map[string]string{"new.yaml": serviceNamed("unrelated", "selector: {app: none}, ports: [{port: 7}]")},
		"kubectl apply -f DIR")
	names := []string{
		"dual-stack-healthy", "healthy-loadbalancer-appliance", "healthy-session-affinity-iptables", "hostnetwork-forward-drop-1.17",
		"local-1.17-cluster-cidr", "local-1.34-no-cluster-cidr", "local-nftables-no-masquerade", "nftables-secondary-address",
		"nodeport-addresses-excludes-lan", "source-ranges-iptables", "no-endpoints-selector-typo", "proxy-wrong-node-name",
		"kube-proxy-never-ran", "stale-endpoints", "stale-one-endpoint-nftables", "leftover-legacy-rules-after-switch",
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) { requireAsMeasured(t, load(t, recorded(name)), whatIf, name) })
	}
}

func TestKubectlFixesDoWhatTheKernelShowed(t *testing.T) {
	for _, name := range []string{
		"wrong-target-port", "no-endpoints-selector-typo", "local-1.17-cluster-cidr", "local-nftables-no-masquerade",
		"stale-endpoints", "stale-one-endpoint-nftables", "nat-flushed-port-held-1.17",
	} {
		t.Run(name, func(t *testing.T) {
			s := load(t, recorded(name))
			var whatIf []string
			for _, finding := range check(t, s, CheckOptions{}).Findings {
				if finding.Fix == nil {
					continue
				}
				if !finding.Fix.Simulated || !strings.Contains(finding.Fix.Assumes, "kube-proxy") {
					t.Errorf("the fix of %s is %+v", finding.ID, finding.Fix)
				}
				for _, command := range finding.Fix.Commands {
					whatIf = append(whatIf, command.Run)
				}
			}
			requireAsMeasured(t, s, whatIf, name+".fixed")
		})
	}
}

func TestANewPolicyDoesWhatItsEngineDid(t *testing.T) {
	const policy = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: only-checkout},
  spec: {podSelector: {matchLabels: {app: APP}}, ingress: [{from: [{podSelector: {matchLabels: {app: checkout}}}]}]}}`
	for name, app := range map[string]string{"calico-real-network-policy": "grafana", "kube-router-real-network-policy": "billing"} {
		t.Run(name, func(t *testing.T) {
			whatIf := withFiles(t, map[string]string{"m.yaml": strings.Replace(policy, "APP", app, 1)}, "kubectl apply -f DIR")
			requireAsMeasured(t, load(t, recorded(name+".fixed")), whatIf, name)
		})
	}
}

const (
	billing       = "selector: {app: billing}, ports: [{port: 80, targetPort: main}]"
	patchBilling  = "kubectl patch service billing "
	deployment    = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {template: {metadata: {labels: {app: shop}}}}}\n"
	denyingPolicy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}}}\n"
	toNFTables    = "kube-proxy --proxy-mode=nftables"
)

func TestKubectlAndProxyChanges(t *testing.T) {
	one := func(manifest string) map[string]string { return map[string]string{"m.yaml": manifest} }
	apply := []string{"kubectl apply -f DIR/m.yaml"}
	tests := []struct {
		name, from string
		files      map[string]string
		whatIf     []string
		// With a target, that is traced. Otherwise the cluster is checked.
		to, client string
		want       []string
		status     report.Status
		assumes    string
	}{
		{name: "apply keeps the node port", files: one(serviceNamed("billing", "type: NodePort, sessionAffinity: ClientIP, "+billing)),
			whatIf: apply, to: "10.156.0.40:31906"},
		{name: "a new Service gets a node port", files: one(serviceNamed("other", "type: NodePort, "+billing)),
			whatIf: apply, to: "10.156.0.40:30086", assumes: "default/other gets the node port 30086"},
		{name: "a new Service gets a cluster IP in each family", from: "dual-stack-healthy",
			files: one(serviceNamed("other",
				"ipFamilyPolicy: RequireDualStack, selector: {app: gitea}, ports: [{port: 80, targetPort: 8443}]")),
			whatIf: []string{"kubectl -n staging apply -f DIR"}, to: "[fde1:95ae:96::e812]:80", client: "node:cp-0"},
		{name: "a new health check is answered",
			whatIf: []string{patchBilling + `-p '{"spec": {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}}'`},
			to:     "10.156.0.41:30086", assumes: "health-check port 30086"},
		{name: "a strategic patch merges ports",
			whatIf: []string{patchBilling + `-p '{"spec": {"ports": [{"port": 80, "targetPort": 81}]}}'`},
			want:   []string{"error target-port-closed kube2,kube3 fixed"}, status: report.Failed},
		{name: "the type ClusterIP frees the node port", whatIf: []string{patchBilling + "--type merge -p 'spec: {type: ClusterIP}'"},
			to: "10.156.0.40:31906", want: []string{"error wrong-address"}, status: report.Failed},
		{name: "an Ingress loses its Service", from: "healthy-ingress-hostport",
			whatIf: []string{"kubectl -n jhub delete svc/proxy-public"},
			want:   []string{"error no-endpoints", "warning address-not-served"}, status: report.Failed},
		{name: "an Ingress goes with its Service", from: "healthy-ingress-hostport",
			whatIf: []string{"kubectl -n jhub delete svc proxy-public && kubectl -n jhub delete ingress jupyterhub"},
			want:   []string{"warning address-not-served"}},
		{name: "pods that are still to come are unknown",
			files: map[string]string{
				"a.yml":       serviceNamed("shop", "type: NodePort, selector: {app: shop}, ports: [{port: 80}]"),
				"deep/b.yaml": deployment, "notes.md": "x",
			},
			whatIf: []string{"kubectl apply -R -f DIR"}, want: []string{"warning incomplete-input"}, status: report.Undecided,
			assumes: "Not applied: Deployment shop."},
		{name: "a policy denies", from: "calico-real-network-policy.fixed", files: one(denyingPolicy), whatIf: apply,
			to: "172.31.16.35:31225", want: []string{"error network-policy-blocks app01,app02"}, status: report.Failed, assumes: "Calico does what the objects say"},
		{name: "a policy is deleted by its file", from: "calico-real-network-policy",
			files: one(strings.Replace(denyingPolicy, "deny", "only-checkout", 1)), whatIf: []string{"kubectl delete -f DIR"}},
		{name: "IPVS is unknown, and not stale", from: "ipvs-healthy",
			whatIf: []string{`kubectl -n apps patch svc shop -p '{"spec": {"selector": {"app": "edge"}}}'`}, to: "10.7.33.114:31832",
			want: []string{"warning incomplete-input k8s-cp,k8s-w1,k8s-w2"}, status: report.Undecided},
		{name: "a restart writes the rules", from: "firewalld-restart-wiped-all",
			whatIf: []string{"kubectl -n kube-system rollout restart ds/kube-proxy"},
			want:   []string{"error hostport-rules-missing k8s-node4,k8s-node5 fixed"}, status: report.Failed},
		{name: "nftables mode serves the primary address", whatIf: []string{toNFTables}, to: "10.156.0.40:31906"},
		{name: "nftables mode loses loopback", whatIf: []string{toNFTables}, to: "127.0.0.1:31906", client: "node:kube1",
			want: []string{"info address-not-served kube1"}, status: report.Failed},
		{name: "iptables mode gains loopback", from: "nftables-secondary-address", whatIf: []string{"kube-proxy --proxy-mode iptables"},
			to: "127.0.0.1:30679", client: "node:app01"},
		{name: "nodePortAddresses leaves the nodes out", whatIf: []string{"kube-proxy --nodeport-addresses 192.0.2.0/24"},
			to: "10.156.0.40:31906", want: []string{"error address-not-served kube1"}, status: report.Failed},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := load(t, recorded(cmp.Or(test.from, plain)))
			whatIf := withFiles(t, test.files, test.whatIf...)
			var findings []report.Finding
			var status report.Status
			var assumptions, got []string
			if test.to != "" {
				result := trace(t, s, TraceOptions{To: test.to, From: test.client, WhatIf: whatIf})
				findings, status, assumptions = result.Findings, result.Status(), result.Assumptions
			} else {
				result := check(t, s, CheckOptions{WhatIf: whatIf})
				findings, status, assumptions = result.Findings, result.Status(report.Error), result.Assumptions
			}
			for _, finding := range findings {
				got = append(got, headline(finding))
			}
			if !slices.Equal(got, test.want) || status != test.status {
				t.Errorf("got %q and status %d, want %q and %d\n%s", got, status, test.want, test.status, wording(findings))
			}
			if !strings.Contains(strings.Join(assumptions, "\n"), test.assumes) {
				t.Errorf("it does not assume %q, but %q", test.assumes, assumptions)
			}
		})
	}
}

func TestANewChainOfKubeProxyGetsItsJumps(t *testing.T) {
	f := unpack(t, plain)
	f.replace("nodes/kube1/iptables-*", `^.*KUBE-EXTERNAL-SERVICES.*\n`, "")
	toLocal := patchBilling + "-p 'spec: {externalTrafficPolicy: Local}'"
	if got := trace(t, f.load(), TraceOptions{To: "10.156.0.40:31906", WhatIf: []string{toLocal}}); got.Outcomes.Timeout != 1 {
		t.Errorf("got %+v, want a timeout", got.Outcomes)
	}
}

func TestKubectlAndProxyRefusals(t *testing.T) {
	s := load(t, recorded(plain))
	const apply = "kubectl apply -f DIR/m.yaml"
	for _, test := range []struct{ manifest, whatIf, want string }{
		{deployment + "---\nkind: Service\n\tspec: x", apply, "m.yaml:4: bad YAML"},
		{deployment + "---\n" + serviceNamed("x", "selecter: {}"), apply, `m.yaml:3: Service default/x: unknown field "spec.selecter"`},
		{"metadata: {name: x}", apply, "needs apiVersion and kind"},
		{"# nothing", apply, "holds no objects"},
		{serviceNamed("x", "type: NodePort, ports: [{port: 80, nodePort: 31906}]"), apply, "node port 31906 belongs to default/billing"},
		{serviceNamed("x", "clusterIP: 10.254.160.127, "+billing), apply, "is the cluster IP of default/billing"},
		{serviceNamed("billing", "clusterIP: 10.254.0.9, "+billing), apply, "cannot be changed"},
		{serviceNamed("x", "ports: [{port: 80}, {port: 81}]"), apply, "needs a name"},
		{serviceNamed("x", "ports: [{port: 70000}]"), apply, "from 1 to 65535"},
		{serviceNamed("x", "ipFamilyPolicy: RequireDualStack, "+billing), apply, "requires dual stack"},
		{serviceNamed(`'x" -j DROP'`, billing), apply, "name or the namespace is not valid"},
		{serviceNamed("x, namespace: a", billing), apply + " -n b", `not in the namespace "b"`},
		{strings.Replace(denyingPolicy, "{}", "{}, ingress: [{from: [{ipBlock: {cidr: 10.0.0.1}}]}]", 1), apply, "is no network"},
		{"", "kubectl apply -f DIR/absent.yaml", "absent.yaml"},
		{"", patchBilling + "-p 'spec: {externalTrafficPolicy: local}'", "none of Cluster, Local"},
		{"", patchBilling + `--type json -p '[{"op": "remove", "path": "/spec/ports/3"}]'`, "the patch does not apply"},
		{"", "kubectl delete svc absent", "Service default/absent is not in the input"},
		{"", "kubectl delete deployment billing", `the kind "deployment" is not applied`},
		{"", "kubectl delete pod -l app=billing", "has no hostPort"},
		{"", "kubectl delete svc billing --dry-run=client", "unknown flag: --dry-run"},
		{"", "kubectl delete svc billing; iptables -F", "of its own"},
		{"", "kube-proxy --proxy-mode=userspace", `not "userspace"`},
	} {
		whatIf := withFiles(t, map[string]string{"m.yaml": test.manifest}, test.whatIf)
		if _, err := Check(t.Context(), s, CheckOptions{WhatIf: whatIf}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s with %q: got %v, want %q", test.whatIf, test.manifest, err, test.want)
		}
	}
}
