package rulegen

import (
	"fmt"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/snapshot"
)

// firewalldServices are the stock services that tend to be open on a node.
var firewalldServices = map[string]string{
	"ssh": "22/tcp", "cockpit": "9090/tcp", "dhcpv6-client": "546/udp", "mdns": "5353/udp", "http": "80/tcp", "https": "443/tcp",
	"samba-client": "137-138/udp", "dns": "53", "ntp": "123/udp", "bgp": "179/tcp", "kube-apiserver": "6443/tcp", "kubelet": "10250/tcp",
	"etcd-client": "2379/tcp", "etcd-server": "2380/tcp", "kube-nodeport-services": "30000-32767/tcp", "wireguard": "51820/udp",
	"kube-api": "10250/tcp", "kubelet-readonly": "10255/tcp", "kube-worker": "10250,30000:32767/tcp", "http3": "443/udp", "nfs": "2049/tcp",
	"kube-control-plane": "2379,2380,6443,10251,10252/tcp", "kube-control-plane-secure": "2379,2380,6443,10257,10259/tcp",
	"prometheus": "9090/tcp", "prometheus-node-exporter": "9100/tcp", "docker-registry": "5000/tcp",
}

// Firewalld writes the input rules that firewalld's list of zones stands for.
func Firewalld(zones []snapshot.Zone) string {
	var bySource, byLink, chains strings.Builder
	fallback := unreadable
	for _, z := range zones {
		if !plainName.MatchString(z.Name) {
			continue
		}
		enter := "goto filter_IN_" + z.Name + "\n"
		for _, source := range z.Sources {
			bySource.WriteString(fromSource(source, enter))
		}
		for _, link := range z.Interfaces {
			if plainName.MatchString(link) {
				fmt.Fprintf(&byLink, "iifname %q %s", link, enter)
			}
		}
		if z.Default {
			fallback = enter
		}
		chains.WriteString(zoneChains(z))
	}
	return fmt.Sprintf(firewalldTable, bySource.String()+byLink.String()+fallback, chains.String())
}

const firewalldTable = `table inet firewalld {
chain filter_INPUT {
type filter hook input priority 10; policy accept;
ct state established,related accept
ct status dnat accept
iifname "lo" accept
jump filter_INPUT_ZONES
}
chain filter_INPUT_ZONES {
%s}
%s}
`

func zoneChains(z snapshot.Zone) string {
	end := "reject with icmpx admin-prohibited"
	if z.Target == "ACCEPT" || z.Target == "DROP" {
		end = strings.ToLower(z.Target)
	}
	if len(z.RichRules)+len(z.Protocols) > 0 {
		end = unreadable + end
	}
	var allowed, unknown string
	for _, port := range z.Ports {
		allowed += toPorts(port, "accept\n")
	}
	for _, service := range z.Services {
		if ports, known := firewalldServices[service]; known {
			allowed += toPorts(ports, "accept\n")
		} else {
			unknown += unreadable
		}
	}
	const chains = "chain filter_IN_%s {\njump filter_IN_%[1]s_allow\n%s\n}\nchain filter_IN_%[1]s_allow {\n%[3]s}\n"
	return fmt.Sprintf(chains, z.Name, end, allowed+unknown)
}
