#!/bin/sh
# Saves this node's network state for kubectl nodeport. It only reads.
#
#   sudo sh collect.sh [FILE.tar.gz [NODE-NAME]]
#   kubectl nodeport check -f FILE.tar.gz
set -u
umask 077
export LC_ALL=C PATH="$PATH:{{.Path}}"
node=${2:-$(uname -n | tr A-Z a-z)}
out=${1:-nodeport-$node.tar.gz}
[ "$(id -u)" = 0 ] || { echo "run this as root" >&2; exit 2; }
[ ! -e "$out" ] || { echo "$out exists" >&2; exit 2; }
work=$(mktemp -d "$out.XXXXXX") || exit 2
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
dir=$work/bundle/nodes/$node
mkdir -p "$dir"
started=$(date -u +%Y-%m-%dT%H:%M:%SZ)
symbols=$({{.Probe}})

# absent SYMBOL FILE succeeds, and leaves the file empty, if the kernel lacks the symbol.
# The tool must then not be run, as it would load the kernel's module.
absent() {
	case $symbols in
	*"$1"*) return 1 ;;
	*{{.EveryKernel}}*) : >"$dir/$2" ;;
	*) return 1 ;; # no symbol shows, so nothing can be told
	esac
}
# save FILE COMMAND... keeps the output of the command if it succeeds.
save() {
	file=$dir/$1
	shift
	"$@" >"$file" 2>>"$work/why" </dev/null && : >"$work/why" && return
	rm -f "$file"
	return 1
}
# failed FILE notes why the file could not be had.
failed() {
	echo "$1: $(head -n 1 "$work/why")" | tee -a "$dir/{{.ErrorsFile}}" >&2
	: >"$work/why"
}

# stripEtc NAME prints a file of /etc without its comments, and without the settings that do not bear on the network.
stripEtc() {
	case $1 in
	*sysctl*) sed 's/^[[:space:]]*//' | grep -E '{{.NetworkSysctl}}' ;;
	*.xml) awk '
		function cut(from, to,  start, size) {
			while ((start = index(text, from)) && (size = index(substr(text, start), to)))
				text = substr(text, 1, start - 1) substr(text, start + size - 1 + length(to))
		}
		{ text = text $0 "\n" }
		END { cut("<!--", "-->"); cut("<description>", "</description>"); printf "%s", text }' ;;
	*nft*) sed -E 's/^(([^"#]|"[^"]*")*)#.*/\1/; s/[[:space:]]+$//' ;;
	ufw/*.rules) sed -E '/^### tuple/s/ comment=[0-9a-f]+$//; /^### /!s/^[[:space:]]*[#;].*//' ;;
	*) sed 's/^[[:space:]]*[#;].*//' ;;
	esac | grep '[^[:space:]]'
}

{{.Steps}}
# What the node would load at its next boot.
for name in $(cd /etc && echo {{.EtcPatterns}}); do
	[ -f "/etc/$name" ] || continue
	mkdir -p "$(dirname "$dir/etc/$name")"
	stripEtc "$name" <"/etc/$name" >"$dir/etc/$name" || rm -f "$dir/etc/$name"
done

# The fields of API objects that are kept, as KIND/PATH. Each is kept with all below it.
allowed='{{.AllowedFields}}'

# trim reads JSON as kubectl prints it, with one field or bracket on each line, and prints only the allowed fields.
trim() {
	ALLOWED=$allowed awk '
	function isIn(set, path) { return (kind path) in set || ("*" path) in set }
	function emit(text) { printf "%s%s\n", (comma ? "," : ""), text }
	BEGIN {
		for (i = split(ENVIRON["ALLOWED"], paths); i > 0; i--) {
			whole[paths[i]] = 1
			while (sub("/[^/]*$", "", paths[i])) partly[paths[i]] = 1
		}
		depth = 0
		keptAt[depth] = "partly"
	}
	{ sub(/^ */, ""); sub(/,$/, "") }
	/^[]}]$/ {
		if (keptAt[depth--]) { comma = 0; emit($0); comma = 1 }
		next
	}
	{
		path = pathAt[depth]
		if (match($0, /^"[^"]*":/)) path = path "/" substr($0, 2, RLENGTH - 3)
		if (path == "/items") path = ""
		if (path == "") kind = ""
		if (path == "/kind") kind = substr($2, 2, length($2) - 2)
		opens = /[[{]$/
		kept = keptAt[depth]
		if (kept == "partly" && isIn(whole, path)) kept = "whole"
		if (kept == "partly" && !(isIn(partly, path) && (opens || /\[]$/))) kept = ""
		if (kept) { emit($0); comma = !opens }
		if (opens) { pathAt[++depth] = path; keptAt[depth] = kept }
	}'
}

# API objects, if a kubectl answers.
for kubectl in kubectl "kubectl --kubeconfig /etc/kubernetes/admin.conf" "k3s kubectl" "k0s kubectl" "microk8s kubectl"; do
	$kubectl get --request-timeout=30s -A -o json \
		nodes,namespaces,services,endpointslices,pods,ingresses,networkpolicies >"$work/objects" 2>/dev/null || continue
	trim <"$work/objects" >"$work/bundle/{{.ObjectsFile}}"
	break
done

printf '{"bundleFormatVersion": {{.Version}}, "tool": "collect.sh", "started": "%s"}\n' "$started" >"$work/bundle/{{.ManifestFile}}"
tar -C "$work/bundle" -czf "$work/archive" . && mv "$work/archive" "$out" && echo "saved $out" >&2
