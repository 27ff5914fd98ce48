# Builds the images from this machine's files.

# add FOLDER FILE... copies programs, with their libraries.
add() {
	root=$1
	shift
	mkdir -p "$root/bin"
	cp -L "$@" "$root/bin"
	ldd "$@" 2>/dev/null | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs -r cp -L --parents -t "$root"
}

# pack FOLDER makes FOLDER.tar, the image lab.test/FOLDER:1.
pack() {
	mkdir "$1.image"
	tar -C "$1" -cf "$1.image/layer.tar" .
	echo "{\"os\": \"linux\", \"architecture\": \"$(dpkg --print-architecture)\",
		\"config\": {\"Env\": [\"PATH=/bin\"], \"Cmd\": [\"sleep\", \"86400\"]},
		\"rootfs\": {\"type\": \"layers\",
			\"diff_ids\": [\"sha256:$(sha256sum <"$1.image/layer.tar" | cut -c-64)\"]}}" >"$1.image/config.json"
	echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"lab.test/$1:1\"], \"Layers\": [\"layer.tar\"]}]" >"$1.image/manifest.json"
	tar -C "$1.image" -cf "$1.tar" manifest.json config.json layer.tar
}

# For pause, the backends and the temporary pods.
add busybox /bin/busybox
for tool in sh sleep grep cat chroot httpd; do ln -s busybox busybox/bin/$tool; done
pack busybox

# For the cluster's DNS. The test that needs it imports it.
add dns /usr/sbin/dnsmasq
pack dns

# Like EKS's image of kube-proxy: no shell.
add shell-less /usr/sbin/xtables-nft-multi /usr/sbin/xtables-legacy-multi /usr/sbin/nft /usr/sbin/ipset /bin/sleep
cp -rL --parents /usr/lib/*/xtables /lib/*/libm.so.6 /etc/protocols shell-less
mkdir shell-less/run # for the lock of iptables-legacy
for backend in nft legacy; do
	mkdir shell-less/$backend
	for tool in iptables ip6tables; do
		for verb in '' -save -restore; do
			ln -s /bin/xtables-$backend-multi shell-less/bin/$tool-$backend$verb
			ln -s /bin/xtables-$backend-multi shell-less/$backend/$tool$verb
		done
	done
done
pack shell-less

# Like upstream's: a shell, but no ip, ss or sysctl.
cp -a shell-less proxy
add proxy /bin/sh /bin/cat /bin/grep
pack proxy
