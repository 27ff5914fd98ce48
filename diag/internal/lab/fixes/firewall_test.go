//go:build lab && linux

package fixes

import (
	"fmt"
	"slices"
	"strings"
)

// privateConfig gives a node its own /etc and /var/log, and takes all rules off it.
const privateConfig = `
mkdir /run/upper /run/work /run/dbus /run/lock
mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work /etc
mount -t tmpfs tmpfs /var/log
for tool in iptables ip6tables; do for verb in '' -save -restore; do
	ln -sf "$(command -v $tool-nft$verb)" /etc/alternatives/$tool$verb
done; done
nft flush ruleset
`

// firewalldRuns is firewall-cmd --state, without the cost of starting Python.
const firewalldRuns = `name=org.fedoraproject.FirewallD1
dbus-send --system --print-reply --dest=$name /org/fedoraproject/FirewallD1 org.freedesktop.DBus.Properties.Get string:$name string:state | grep RUNNING`

// startFirewalld starts the real daemon, on a bus of its own, with the network
// card in a zone that has these XML elements.
func (n *node) startFirewalld(backend, zone, elements string) {
	card := listed[link](n, "ip-addr.json")[1].Ifname
	n.feed(privateConfig+fmt.Sprintf(`
		sed -i 's/^FirewallBackend=.*/FirewallBackend=%s/' /etc/firewalld/firewalld.conf
		cat > /etc/firewalld/zones/%s.xml
		sed '/<user>/d; s|>system.d<|>/usr/share/dbus-1/system.d<|' /usr/share/dbus-1/system.conf > /run/dbus/system.conf
		dbus-daemon --config-file=/run/dbus/system.conf --fork --nopidfile
		firewalld --nofork --nopid --log-target=console > /var/log/console 2>&1 &`, backend, zone),
		fmt.Sprintf(`<zone><interface name="%s"/><service name="ssh"/>%s<forward/></zone>`, card, elements))
	if !eventually(func() bool { _, err := n.try(firewalldRuns, ""); return err == nil }) {
		n.t.Fatalf("firewalld did not start: %s", n.sh("cat /var/log/console"))
	}
	n.restoreRules()
}

// reloadFirewalld leaves only the permanent configuration. With the iptables
// backend that flushes all other rules, which kube-proxy would write again.
func (n *node) reloadFirewalld() {
	if !strings.Contains(n.sh("firewall-cmd --reload; iptables-nft-save"), "KUBE-SERVICES") {
		n.restoreRules()
	}
}

// startUFW enables the real ufw after some of its commands. It is told to load no module and to set no sysctl.
func (n *node) startUFW(commands ...string) {
	script := privateConfig + `sed -i 's/^\(IPT_MODULES\|IPT_SYSCTL\)=.*/\1=""/' /etc/default/ufw`
	for _, command := range slices.Concat([]string{"allow 22/tcp"}, commands, []string{"--force enable"}) {
		script += "\nufw " + command
	}
	n.sh(script)
	n.restoreRules()
}
