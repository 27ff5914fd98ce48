package diag

import (
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

func TestDataplaneFaults(t *testing.T) { runScenarios(t, dataplaneFaults) }

// In ciliumPaste, Cilium replaces kube-proxy on larch-1 and larch-2, and each runs a pod of shop/till.
// In ciliumAlone it does so on srv10 to srv12, of which all dumps are there, and none of its own listings.
const (
	ciliumPaste  = platformsDir + "cilium-healthy"
	ciliumAlone  = platformsDir + "cilium-replaces-kube-proxy"
	ciliumBeside = platformsDir + "cilium-kube-proxy-missing"

	// lastNodePortRow matches the node port's row in larch-2's listing, and the backend under it.
	lastNodePortRow = `^3 +0\.0\.0\.0:31744/TCP .*\n.*\n?\z`

	onAllServers = "warning other-dataplane srv10.lab.example,srv11.lab.example,srv12.lab.example"
)

// larch2Lists replaces that row, and ends the listing with a prompt.
func larch2Lists(rows string) func(*fixture) {
	return func(f *fixture) { f.replace("paste.txt", lastNodePortRow, rows+"$$ \n") }
}

// addBPFList adds larch-2's map, in which the node port is on one address and has the backend on larch-1 and another.
func addBPFList(addr, backend string) func(*fixture) {
	return func(f *fixture) {
		f.append("paste.txt", "$ kubectl -n kube-system exec cilium-k9s3d -- cilium-dbg bpf lb list\n"+
			"SERVICE ADDRESS   BACKEND ADDRESS (REVNAT_ID) (SLOT)\n"+
			"10.72.0.40:80/TCP (0)   0.0.0.0:0 (2) (0) [ClusterIP, non-routable]\n"+
			"10.72.0.40:80/TCP (1)   10.71.0.37:8080/TCP (2) (1)\n"+
			"10.72.0.40:80/TCP (2)   10.71.1.82:8080/TCP (2) (2)\n"+
			addr+":31744/TCP (0)   0.0.0.0:0 (6) (0) [NodePort]\n"+
			addr+":31744/TCP (1)   10.71.0.37:8080/TCP (6) (1)\n"+
			addr+":31744/TCP (2)   "+backend+":8080/TCP (6) (2)\n$ ")
	}
}

func addCiliumTunnel(f *fixture) {
	f.replace("nodes/*/ip-addr.json", `\A\[`, `[{"ifindex":99,"ifname":"cilium_vxlan","flags":["UP","LOWER_UP"],"mtu":1500,`+
		`"linkinfo":{"info_kind":"vxlan","info_data":{"external":true,"id":0,"port":8472}},"addr_info":[]},`)
}

func withPolicy(spec string) func(*fixture) {
	return func(f *fixture) {
		f.add(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: guard, namespace: demo}, spec: ` + spec + `}`)
	}
}

var dataplaneFaults = listed([]scenario{
	{
		name: "Cilium has no frontend for the node port", from: ciliumPaste, edit: larch2Lists(""),
		want:   []string{"error proxy-rules-missing larch-2", "warning other-dataplane larch-1", "warning other-dataplane larch-2"},
		status: report.Failed, says: []string{"has no frontend for shop/till", "delete pod cilium-k9s3d"},
	},
	{
		name: "that listing may be cut off", from: ciliumPaste,
		edit:   func(f *fixture) { f.replace("paste.txt", `\n`+lastNodePortRow, "") },
		want:   []string{"warning other-dataplane larch-1", "warning proxy-rules-missing larch-2", "warning other-dataplane larch-2"},
		status: report.Undecided, says: []string{"may have been cut off"},
	},
	{
		name: "it may be cut off at a line's end", from: ciliumPaste,
		edit:   func(f *fixture) { f.replace("paste.txt", lastNodePortRow, "") },
		want:   []string{"warning other-dataplane larch-1", "warning proxy-rules-missing larch-2", "warning other-dataplane larch-2"},
		status: report.Undecided, says: []string{"may have been cut off"},
	},
	{
		name: "the kernel's map may be cut off before a frontend's backends", from: ciliumPaste,
		edit: func(f *fixture) {
			addBPFList("172.19.40.12", "10.71.1.82")(f)
			f.replace("paste.txt", `(\[NodePort]\n)(?s:.*)`, "$1")
		},
		want:   []string{"warning other-dataplane larch-1", "warning stale-endpoints larch-2", "warning other-dataplane larch-2"},
		status: report.Undecided, says: []string{"may have been cut off"},
	},
	{
		name: "a last line shows that its frontend is empty", from: ciliumPaste,
		edit:   func(f *fixture) { f.replace("paste.txt", lastNodePortRow, "3    0.0.0.0:31744/TCP   NodePort\n") },
		want:   []string{"error stale-endpoints larch-2", "warning other-dataplane larch-1", "warning other-dataplane larch-2"},
		status: report.Failed,
	},
	{
		name: "a trace names the missing frontend, and exits by its shares", from: ciliumPaste, edit: larch2Lists(""), trace: TraceOptions{To: "larch-2:31744"},
		want: only("error proxy-rules-missing larch-2"), status: report.Undecided,
	},
	{
		name: "that trace is undecided at the other node", from: ciliumPaste, edit: larch2Lists(""), trace: TraceOptions{To: "larch-1:31744"},
		want: only("warning other-dataplane larch-1"), status: report.Undecided,
	},
	{
		name: "Cilium lacks a ready endpoint", from: ciliumPaste,
		edit: func(f *fixture) { f.replace("paste.txt", `^ +2 => .*\n`, "") },
		want: []string{"warning other-dataplane larch-1,larch-2"}, status: report.Undecided,
		says: []string{"uses only some of the ready endpoints", "10.71.1.82:8080 as ready, and it is not among"},
	},
	{
		name: "Cilium has a ready endpoint in maintenance", from: ciliumPaste,
		edit: func(f *fixture) { f.replace("paste.txt", `(NodePort +1 => \S+) \(active\)`, "$1 (maintenance)") },
		want: []string{"warning other-dataplane larch-1,larch-2"}, status: report.Undecided, says: []string{"in the state maintenance"},
	},
	{
		name: "an annotation keeps the Service from that node", from: ciliumPaste,
		edit: func(f *fixture) {
			larch2Lists("")(f)
			f.replace("paste.txt", `^Selector:`, "Annotations:              service.cilium.io/node: edge\nSelector:")
		},
		want: []string{"warning other-dataplane larch-1,larch-2"}, status: report.Undecided,
	},
	{
		name: "Cilium's frontend is empty", from: ciliumPaste, edit: larch2Lists("3    0.0.0.0:31744/TCP   NodePort\n"),
		want:   []string{"error stale-endpoints larch-2", "warning other-dataplane larch-1", "warning other-dataplane larch-2"},
		status: report.Failed, says: []string{"It has no backend for shop/till"},
	},
	{
		name: "a terminating backend that the API has dropped", from: ciliumPaste,
		edit: larch2Lists("3    0.0.0.0:31744/TCP   NodePort       1 => 10.71.0.37:8080/TCP (active)\n" +
			"                                        2 => 10.71.1.82:8080/TCP (active)\n" +
			"                                        3 => 10.71.1.9:8080/TCP (terminating)\n"),
		want: []string{"warning other-dataplane larch-1,larch-2"}, status: report.Undecided, says: []string{"programmed correctly"},
	},
	{
		name: "Cilium serves another of the node's addresses", from: ciliumPaste,
		edit:   larch2Lists("3    10.9.9.12:31744/TCP   NodePort       1 => 10.71.0.37:8080/TCP (active)\n"),
		want:   []string{"error address-not-served larch-2", "warning other-dataplane larch-1", "warning other-dataplane larch-2"},
		status: report.Failed, says: []string{"it serves 10.9.9.12, and not 172.19.40.12"},
	},
	{
		name: "a Local policy empties Cilium's frontend", from: ciliumPaste,
		edit: func(f *fixture) {
			larch2Lists("3    0.0.0.0:31744/TCP   NodePort\n")(f)
			f.replace("paste.txt", `Policy:  Cluster`, "Policy:  Local")
			f.replace("paste.txt", `(10\.71\.1\.82 +)larch-2`, "${1}larch-1")
		},
		want: []string{"warning other-dataplane larch-1,larch-2", "info local-policy larch-2"}, status: report.Undecided,
	},
	{
		name: "the kernel's map agrees too", from: ciliumPaste, edit: addBPFList("172.19.40.12", "10.71.1.82"),
		want: []string{"warning other-dataplane larch-1,larch-2"}, status: report.Undecided, says: []string{"programmed correctly"},
	},
	{
		name: "only the kernel's map is stale", from: ciliumPaste, edit: addBPFList("172.19.40.12", "10.71.1.19"),
		want:   []string{"error stale-endpoints larch-2", "warning other-dataplane larch-1", "warning other-dataplane larch-2"},
		status: report.Failed, says: []string{"10.71.1.19:8080"},
	},
	{
		name: "only the kernel's map shows the address served", from: ciliumPaste, edit: addBPFList("10.9.9.12", "10.71.1.82"),
		want:   []string{"error address-not-served larch-2", "warning other-dataplane larch-1", "warning other-dataplane larch-2"},
		status: report.Failed,
	},
	{
		name: "Cilium's agent is not ready", from: ciliumPaste,
		edit:   func(f *fixture) { f.replace("paste.txt", `(cilium-k9s3d +)1/1`, "${1}0/1") },
		want:   []string{"warning other-dataplane larch-1,larch-2", "warning agent-down larch-2"},
		status: report.Undecided, says: []string{"logs cilium-k9s3d"},
	},
	{
		name: "a rule stops Cilium's tunnel", from: ciliumAlone,
		edit: func(f *fixture) {
			addCiliumTunnel(f)
			f.rules("srv11*", "filter", "-A INPUT -p udp -m udp --dport 8472 -j DROP")
		},
		want:   []string{"error overlay-blocked srv11.lab.example fixed", onAllServers},
		status: report.Failed, says: []string{"the VXLAN tunnel between nodes (UDP 8472)"},
	},
	{
		name: "that rule is harmless without a tunnel", from: ciliumAlone,
		edit: func(f *fixture) { f.rules("srv11*", "filter", "-A INPUT -p udp -m udp --dport 8472 -j DROP") },
		want: []string{onAllServers}, status: report.Undecided,
	},
	{name: "an open tunnel", from: ciliumAlone, edit: addCiliumTunnel, want: []string{onAllServers}, status: report.Undecided},
	{
		name: "under Cilium a policy admits nobody", from: ciliumAlone, edit: withPolicy(`{podSelector: {}}`),
		want: []string{onAllServers, "warning network-policy-blocks"}, status: report.Undecided, says: []string{"port 3000"},
	},
	{
		name: "under Cilium a policy admits some", from: ciliumAlone,
		edit: withPolicy(`{podSelector: {}, ingress: [{from: [{ipBlock: {cidr: 192.0.2.0/24}}]}]}`),
		want: []string{onAllServers}, status: report.Undecided,
	},
	{
		name: "nothing says who serves node ports, and one node lacks kube-proxy's rules", from: ciliumBeside,
		edit:   func(f *fixture) { f.patch("ConfigMap/*", "null") },
		want:   []string{onAllServers, "warning proxy-rules-missing srv11.lab.example"},
		status: report.Undecided, says: []string{"though other nodes do", "kube-proxy-replacement"},
	},
})
