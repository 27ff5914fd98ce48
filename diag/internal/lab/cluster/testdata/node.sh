# The first process of node $1, in namespaces of its own, cgroup included.
n=$1
hostname "node-$n"
hierarchies=$(awk '$3 == "cgroup" { print $2, $4 }' /proc/mounts)
mount --make-rprivate /
mount -t proc proc /proc
umount -R /sys
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
echo "$hierarchies" | while read -r dir options; do
	mkdir "$dir"
	mount -t cgroup -o "$options" cgroup "$dir"
done
for dir in /run /var/lib /var/log /opt/containerd /usr/libexec/kubernetes; do
	[ ! -d $dir ] || mount -t tmpfs -o mode=755 tmpfs $dir
done
mkdir /run/etc /run/work /run/sshd /run/dbus /run/masks
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work overlay /etc
# The kubelet would write these, and they belong to the whole machine.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	mask=$(mktemp -p /run/masks)
	echo "${setting#*=}" >"$mask"
	mount --bind "$mask" "/proc/sys/${setting%=*}"
done
mount --make-rshared /
rm -f /etc/resolv.conf /etc/hosts
: >/etc/resolv.conf
echo "127.0.0.1 localhost node-$n" >/etc/hosts

# Unless a test starts firewalld, it looks uninstalled: asking it about its configuration takes seconds.
mv /etc/firewalld/firewalld.conf /run/firewalld.conf

until ip link set eth0 up 2>/dev/null; do sleep 0.1; done
ip link set lo up
ip addr add "192.168.77.1$n/24" dev eth0
ip route add default via 192.168.77.1
sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1 net.ipv4.icmp_ratelimit=0
mkdir -p /etc/cni/net.d /run/cni-plugins
ln -s /usr/lib/cni/* /run/cni-plugins
. "$LAB_NETWORK"
set_up_node "$n"

echo 'ops:*:4242:4242::/:/bin/sh' >>/etc/passwd
echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops
install -m 644 ssh-user.pub /etc/ssh/lab_keys
/usr/sbin/sshd -f /dev/null -h "$PWD/ssh-host" -o AuthorizedKeysFile=/etc/ssh/lab_keys -o PasswordAuthentication=no

cat >/run/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "lab.test/busybox:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "/run/cni-plugins"
END
containerd --config /run/containerd.toml &
for image in busybox proxy shell-less; do
	until ctr -n k8s.io images import $image.tar; do sleep 0.5; done
done
cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
volumePluginDir: /run/volume-plugins
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
END
until kubectl get --raw /readyz; do sleep 0.5; done
kubelet --config /run/kubelet.yaml --kubeconfig admin.kubeconfig --node-ip "192.168.77.1$n" \
	--provider-id "${provider:+$provider/node-$n}" &
echo $! >/run/kubelet.pid
while :; do sleep 3600; done
