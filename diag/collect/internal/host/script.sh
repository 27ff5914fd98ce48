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
trap 'exit 130' INT TERM
dir=$work/bundle/nodes/$node
mkdir -p "$dir"
started=$(date -u +%Y-%m-%dT%H:%M:%SZ)
symbols=$({{.Probe}})

# absent SYMBOL FILE: the kernel lacks this, and asking would load its module.
absent() {
	case $symbols in *"$1"*) return 1 ;; *{{.EveryKernel}}*) : >"$dir/$2" ;; *) return 1 ;; esac
}
# save FILE COMMAND...
save() {
	file=$dir/$1
	shift
	"$@" >"$file" 2>>"$work/why" </dev/null && : >"$work/why" && return
	rm -f "$file"
	return 1
}
failed() {
	echo "$1: $(head -n 1 "$work/why")" | tee -a "$dir/{{.ErrorsFile}}" >&2
	: >"$work/why"
}

{{.Steps}}
# API objects, if a kubectl answers. awk blanks the fields that may hold secrets.
for kubectl in kubectl "kubectl --kubeconfig /etc/kubernetes/admin.conf" "k3s kubectl" "k0s kubectl" "microk8s kubectl"; do
	$kubectl get --request-timeout=30s -A -o json \
		nodes,namespaces,services,endpointslices,pods,ingresses,networkpolicies >"$work/objects" 2>/dev/null || continue
	awk 'end { if (index($0, end) == 1) { end = ""; print (/,$/ ? "," : "") }; next }
		/^ *"(env|envFrom|args|command|annotations|volumes|httpGet|managedFields)": [[{]$/ {
			match($0, /^ */); end = substr($0, 1, RLENGTH) (/{$/ ? "}" : "]"); printf "%s null", $1; next }
		/^ *"message": "/ { print $1, "\"\"" (/,$/ ? "," : ""); next }
		1' "$work/objects" >"$work/bundle/{{.ObjectsFile}}"
	break
done

echo "{\"bundleFormatVersion\": {{.Version}}, \"tool\": \"collect.sh\", \"started\": \"$started\"}" >"$work/bundle/{{.ManifestFile}}"
tar -C "$work/bundle" -czf "$work/archive" . && mv "$work/archive" "$out" && echo "saved $out" >&2
