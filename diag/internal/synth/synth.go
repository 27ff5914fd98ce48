// Package synth makes snapshots of imaginary clusters of any size, for
// benchmarks and property tests. Its rules have the shape of kube-proxy's.
package synth

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing/fstest"
)

// Mode is how a node's Service rules are kept and listed.
type Mode int

// The modes.
const (
	IPTables Mode = iota
	NFTText
	NFTJSON
	IPVS
)

// Cluster describes what to make. Every Service has a node port, up to the 2,768
// that there are, and endpoints on consecutive nodes.
type Cluster struct {
	Nodes, Services, Endpoints int
	Mode                       Mode
	// VXLAN connects nodes by a tunnel instead of plain routes.
	VXLAN bool
	// PodChains gives each pod a link and filter chains of its own, as Calico does.
	PodChains bool
	// Counters are in the iptables dumps, and differ from node to node.
	Counters bool
	// FullPods are as large as real ones, with env, volumes and managed fields.
	FullPods bool
	// LocalEvery, if it is n, gives every nth Service externalTrafficPolicy Local.
	LocalEvery int
	// Broken names a node whose FORWARD policy is DROP.
	Broken string
}

type service struct {
	namespace, name string
	ip              netip.Addr
	nodePort        int
	local           bool
	pods            []pod
}

type pod struct {
	name string
	node int
	ip   netip.Addr
}

const podNetwork = "10.128.0.0/9"

// nth returns the address that is n after base.
func nth(base string, n int) netip.Addr {
	b := netip.MustParseAddr(base).As4()
	v := int(b[1])<<16 + int(b[2])<<8 + int(b[3]) + n
	return netip.AddrFrom4([4]byte{b[0], byte(v >> 16), byte(v >> 8), byte(v)})
}

// NodeName returns the name of the node with this number.
func NodeName(node int) string { return fmt.Sprintf("node-%04d", node) }

func nodeAddr(node int) netip.Addr { return nth("172.20.0.10", node) }

// block returns a node's podCIDR: a /24, or larger if its pods need that.
func (c Cluster) block(node int) netip.Prefix {
	bits := 24
	for 1<<(32-bits) < c.Services*c.Endpoints/c.Nodes+4 {
		bits--
	}
	return netip.PrefixFrom(nth("10.128.0.0", node<<(32-bits)), bits)
}

func (p pod) link() string { return fmt.Sprintf("cali%x", p.ip.AsSlice()) }

func (c Cluster) services() []service {
	services := make([]service, c.Services)
	for i := range services {
		s := service{namespace: fmt.Sprint("ns", i%100), name: fmt.Sprint("svc-", i), ip: nth("10.96.0.10", i)}
		if i < 2768 {
			s.nodePort = 30000 + i
			s.local = c.LocalEvery > 0 && i%c.LocalEvery == 0
		}
		for n := i * c.Endpoints; n < (i+1)*c.Endpoints; n++ {
			s.pods = append(s.pods, pod{fmt.Sprint(s.name, "-", n), n % c.Nodes, nth(c.block(n%c.Nodes).Addr().String(), n/c.Nodes+2)})
		}
		services[i] = s
	}
	return services
}

// Snapshot returns the cluster's files.
func (c Cluster) Snapshot() fstest.MapFS {
	services := c.services()
	files := fstest.MapFS{"cluster.json": {Data: marshal(object{"apiVersion": "v1", "kind": "List", "items": c.objects(services)})}}
	for node := range c.Nodes {
		var own []pod
		for _, s := range services {
			own = append(own, s.podsOn(node)...)
		}
		addresses, routes := c.network(node, own)
		texts := map[string]string{"iptables-legacy-save.txt": "", "iptables-nft-save.txt": c.iptables(node, services, own),
			"ip-addr.txt": addresses, "ip-route.txt": routes, "sysctl.txt": "net.ipv4.ip_forward = 1\nnet.ipv4.conf.all.rp_filter = 2\n"}
		switch c.Mode {
		case NFTText:
			texts["nft-ruleset.txt"] = nftTable(node, services).text()
		case NFTJSON:
			texts["nft-ruleset.json"] = nftTable(node, services).json()
		case IPVS:
			table, sets, link := ipvsState(node, services)
			texts["ipvsadm-save.txt"] = table
			texts["ipset-save.txt"] = sets
			texts["ip-addr.txt"] += link
			texts["sysctl.txt"] += "net.ipv4.vs.conntrack = 1\n"
		}
		for name, text := range texts {
			files["nodes/"+NodeName(node)+"/"+name] = &fstest.MapFile{Data: []byte(text)}
		}
	}
	return files
}

func (s service) podsOn(node int) (pods []pod) {
	for _, p := range s.pods {
		if p.node == node {
			pods = append(pods, p)
		}
	}
	return pods
}

type object = map[string]any

func marshal(v any) []byte {
	data, _ := json.Marshal(v) // maps, slices and plain values cannot fail
	return data
}

func (c Cluster) objects(services []service) (items []object) {
	ready := []object{{"type": "Ready", "status": "True"}}
	for node := range c.Nodes {
		items = append(items, object{"apiVersion": "v1", "kind": "Node", "metadata": object{"name": NodeName(node)},
			"spec":   object{"podCIDR": c.block(node)},
			"status": object{"conditions": ready, "addresses": []object{{"type": "InternalIP", "address": nodeAddr(node)}}}})
	}
	for _, s := range services {
		app := object{"app": s.name}
		port := object{"name": "http", "port": 80, "targetPort": 8080}
		spec := object{"clusterIP": s.ip, "selector": app, "ports": []object{port}}
		if s.nodePort != 0 {
			spec["type"] = "NodePort"
			port["nodePort"] = s.nodePort
		}
		if s.local {
			spec["externalTrafficPolicy"] = "Local"
		}
		var endpoints []object
		for _, p := range s.pods {
			target := object{"kind": "Pod", "name": p.name}
			endpoints = append(endpoints, object{"addresses": []any{p.ip}, "nodeName": NodeName(p.node), "targetRef": target})
			meta := object{"name": p.name, "namespace": s.namespace, "labels": app}
			container := object{"name": "app", "image": "app:1"}
			if c.FullPods {
				addBulk(meta, container)
			}
			items = append(items, object{"apiVersion": "v1", "kind": "Pod", "metadata": meta,
				"spec":   object{"nodeName": NodeName(p.node), "containers": []object{container}},
				"status": object{"phase": "Running", "conditions": ready, "podIP": p.ip}})
		}
		items = append(items,
			object{"apiVersion": "v1", "kind": "Service", "metadata": object{"name": s.name, "namespace": s.namespace}, "spec": spec},
			object{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "endpoints": endpoints,
				"metadata": object{"name": s.name, "namespace": s.namespace, "labels": object{"kubernetes.io/service-name": s.name}},
				"ports":    []object{{"name": "http", "port": 8080}}})
	}
	return items
}

// addBulk brings a pod to about 8 kB.
func addBulk(meta, container object) {
	var env, mounts []object
	fields := object{}
	for i := range 40 {
		env = append(env, object{"name": fmt.Sprint("SETTING_", i), "value": strings.Repeat("v", 30)})
		mounts = append(mounts, object{"name": fmt.Sprint("volume-", i), "mountPath": fmt.Sprint("/etc/app/", i)})
		fields[fmt.Sprint("f:setting-", i)] = object{".": object{}, "f:name": object{}, "f:value": object{}, "f:valueFrom": object{}}
	}
	container["env"], container["volumeMounts"] = env, mounts
	meta["managedFields"] = []object{{"manager": "kube-controller-manager", "fieldsType": "FieldsV1", "fieldsV1": fields}}
}

func (c Cluster) network(node int, own []pod) (addresses, routes string) {
	var links, table strings.Builder
	count := 0
	link := func(name, address string) {
		count++
		fmt.Fprintf(&links, "%d: %s: <BROADCAST,UP,LOWER_UP> mtu 1450 state UP\n", count, name)
		if address != "" {
			fmt.Fprintf(&links, "    inet %s scope global %s\n", address, name)
		}
	}
	block := c.block(node)
	link("eth0", nodeAddr(node).String()+"/16")
	fmt.Fprintf(&table, "default via 172.20.0.1 dev eth0\n172.20.0.0/16 dev eth0 proto kernel scope link src %s\n", nodeAddr(node))
	if c.PodChains {
		for _, p := range own {
			link(p.link(), "")
			fmt.Fprintf(&table, "%s dev %s scope link\n", p.ip, p.link())
		}
	} else {
		link("cni0", fmt.Sprint(block.Addr().Next(), "/", block.Bits()))
		fmt.Fprintf(&table, "%s dev cni0 proto kernel scope link src %s\n", block, block.Addr().Next())
	}
	if c.VXLAN {
		link("flannel.1", block.Addr().String()+"/32")
	}
	for peer := range c.Nodes {
		if theirs := c.block(peer); peer != node && c.VXLAN {
			fmt.Fprintf(&table, "%s via %s dev flannel.1 onlink\n", theirs, theirs.Addr())
		} else if peer != node {
			fmt.Fprintf(&table, "%s via %s dev eth0\n", theirs, nodeAddr(peer))
		}
	}
	return strings.Replace(links.String(), "mtu 1450", "mtu 1500", 1), table.String()
}
