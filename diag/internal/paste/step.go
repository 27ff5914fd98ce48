package paste

// This file has the commands that a report asks for. Their output is made to be
// posted: it has names and addresses, but no annotations, and no pod's environment or arguments.

// NodeStep is the shell line that prints a Block. Each "||" leads to a stand-in for a
// program that many hosts lack. Without the test for IPVS, ipvsadm would load its module.
const NodeStep = `sh -c 'r() { echo \# $*; $* 2>&1; }; echo \# node $(uname -n); ` +
	`r iptables-nft-save || r iptables-save; r iptables-legacy-save; ` +
	`r ip6tables-nft-save || r ip6tables-save; r ip6tables-legacy-save; ` +
	`r nft list ruleset; r ipset save; [ ! -e /proc/net/ip_vs ] || r ipvsadm -Sn || r cat /proc/net/ip_vs; ` +
	`r ip -d addr; r ip route show table all; r ip rule; r ip -6 rule; r ip neigh; r bridge fdb; r ss -lntup; ` +
	`r sysctl -ar "ip_forward$|[.](forwarding|rp_filter|route_localnet|accept_local|src_valid_mark)|call-ip|conntrack_(max|count)"; ` +
	`echo \# end'`

// ObjectsStep prints the API objects. Pods come only as a table, because every other form has their environment.
const ObjectsStep = "kubectl get nodes,services,endpoints,pods -A -o wide --show-labels; " +
	"kubectl describe services,ingresses,networkpolicies -A | " + dropAnnotations

// dropAnnotations filters descriptions, whose annotations may hold anything.
const dropAnnotations = `awk '/^[^ ]/{a=/^Annotations:/}!a'`
