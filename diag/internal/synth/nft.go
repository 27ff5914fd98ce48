package synth

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
)

// both is one piece of a ruleset in nft's syntax and in its JSON.
type both struct {
	text string
	json any
}

type nftChain struct {
	name, hook string
	priority   int
	rules      [][]both
}

type nftMap struct {
	name     string
	types    []string
	elements []both
}

type table struct {
	maps   []nftMap
	chains []nftChain
}

func header(protocol, field string) both {
	return both{protocol + " " + field, object{"payload": object{"protocol": protocol, "field": field}}}
}

var (
	protocol   = both{"meta l4proto", object{"meta": object{"key": "l4proto"}}}
	mark       = object{"meta": object{"key": "mark"}}
	masquerade = verdict("jump", "mark-for-masquerade")
)

func match(left both, op string, right both) both {
	text := strings.Replace(left.text+" "+op+" "+right.text, " ==", "", 1)
	return both{text, object{"match": object{"op": op, "left": left.json, "right": right.json}}}
}

func literal(v any) both { return both{fmt.Sprint(v), v} }

func verdict(verb, chain string) both {
	return both{verb + " " + chain, object{verb: object{"target": chain}}}
}

func join(separator string, parts ...both) (text string, values []any) {
	texts := make([]string, len(parts))
	for i, p := range parts {
		texts[i] = p.text
		values = append(values, p.json)
	}
	return strings.Join(texts, separator), values
}

func concat(parts ...both) both {
	text, values := join(" . ", parts...)
	return both{text, object{"concat": values}}
}

func element(key, value both) both {
	return both{key.text + " : " + value.text, []any{key.json, value.json}}
}

func vmap(key, data both) both {
	return both{key.text + " vmap " + data.text, object{"vmap": object{"key": key.json, "data": data.json}}}
}

// nftTable is kube-proxy's table in nftables mode, without Local policies.
func nftTable(node int, services []service) table {
	addresses := nftMap{name: "service-ips", types: []string{"ipv4_addr", "inet_proto", "inet_service"}}
	ports := nftMap{name: "service-nodeports", types: []string{"inet_proto", "inet_service"}}
	t := table{chains: []nftChain{
		{"nat-prerouting", "prerouting", -100, [][]both{{verdict("jump", "services")}}},
		{"nat-output", "output", -100, [][]both{{verdict("jump", "services")}}},
		{"nat-postrouting", "postrouting", 99, [][]both{
			{match(both{"meta mark & 0x00004000", object{"&": []any{mark, 0x4000}}}, "==", literal(0)), {"return", object{"return": nil}}},
			{{"meta mark set meta mark ^ 0x00004000", object{"mangle": object{"key": mark, "value": object{"^": []any{mark, 0x4000}}}}}},
			{{"masquerade", object{"masquerade": nil}}}}},
		{name: "mark-for-masquerade", rules: [][]both{
			{{"meta mark set meta mark | 0x00004000", object{"mangle": object{"key": mark, "value": object{"|": []any{mark, 0x4000}}}}}}}},
		{name: "services", rules: [][]both{
			{vmap(concat(header("ip", "daddr"), protocol, header("th", "dport")), literal("@service-ips"))},
			{match(header("ip", "daddr"), "==", literal(nodeAddr(node))),
				vmap(concat(protocol, header("th", "dport")), literal("@service-nodeports"))}}},
	}}
	for _, i := range rand.New(rand.NewPCG(uint64(node), 0)).Perm(len(services)) {
		s := services[i]
		suffix := fmt.Sprintf("-%08d-%s/%s/tcp/http", i, s.namespace, s.name)
		toService := verdict("goto", "service"+suffix)
		addresses.elements = append(addresses.elements, element(concat(literal(s.ip), literal("tcp"), literal(80)), toService))
		if s.nodePort != 0 {
			toExternal := verdict("goto", "external"+suffix)
			ports.elements = append(ports.elements, element(concat(literal("tcp"), literal(s.nodePort)), toExternal))
			t.chains = append(t.chains, nftChain{name: "external" + suffix, rules: [][]both{{masquerade}, {toService}}})
		}
		var choices []both
		for n, p := range s.pods {
			name := fmt.Sprintf("endpoint%s__%s/8080", suffix, p.ip)
			choices = append(choices, element(literal(n), verdict("goto", name)))
			t.chains = append(t.chains, endpointChain(name, p))
		}
		t.chains = append(t.chains, serviceChain("service"+suffix, s, choices))
	}
	t.maps = []nftMap{addresses, ports}
	return t
}

// endpointChain DNATs to a pod, and masquerades the pod's connections to itself.
func endpointChain(name string, p pod) nftChain {
	dnat := both{fmt.Sprintf("dnat to %s:8080", p.ip), object{"dnat": object{"addr": p.ip, "port": 8080}}}
	return nftChain{name: name, rules: [][]both{
		{match(header("ip", "saddr"), "==", literal(p.ip)), masquerade},
		{match(protocol, "==", literal("tcp")), dnat},
	}}
}

// serviceChain picks one of the choices at random, and masquerades clients that are not pods.
func serviceChain(name string, s service, choices []both) nftChain {
	network := netip.MustParsePrefix(podNetwork)
	pods := both{podNetwork, object{"prefix": object{"addr": network.Addr(), "len": network.Bits()}}}
	random := both{
		fmt.Sprint("numgen random mod ", len(choices)),
		object{"numgen": object{"mode": "random", "mod": len(choices), "offset": 0}},
	}
	text, values := join(", ", choices...)
	return nftChain{name: name, rules: [][]both{
		{match(header("ip", "daddr"), "==", literal(s.ip)), match(header("ip", "saddr"), "!=", pods), masquerade},
		{vmap(random, both{"{ " + text + " }", object{"set": values}})},
	}}
}

func (t table) text() string {
	var b strings.Builder
	b.WriteString("table ip kube-proxy {\n")
	for _, m := range t.maps {
		elements, _ := join(",\n\t\t\t     ", m.elements...)
		fmt.Fprintf(&b, "\tmap %s {\n\t\ttype %s : verdict\n\t\telements = { %s }\n\t}\n\n", m.name, strings.Join(m.types, " . "), elements)
	}
	for _, c := range t.chains {
		fmt.Fprintf(&b, "\tchain %s {\n", c.name)
		if c.hook != "" {
			fmt.Fprintf(&b, "\t\ttype nat hook %s priority %d; policy accept;\n", c.hook, c.priority)
		}
		for _, rule := range c.rules {
			text, _ := join(" ", rule...)
			b.WriteString("\t\t" + text + "\n")
		}
		b.WriteString("\t}\n\n")
	}
	return b.String() + "}\n"
}

func (t table) json() string {
	items := []object{{"metainfo": object{"json_schema_version": 1}}, {"table": object{"family": "ip", "name": "kube-proxy"}}}
	add := func(kind string, fields object) {
		fields["family"], fields["table"], fields["handle"] = "ip", "kube-proxy", len(items)
		items = append(items, object{kind: fields})
	}
	for _, c := range t.chains {
		if c.hook == "" {
			add("chain", object{"name": c.name})
		} else {
			add("chain", object{"name": c.name, "type": "nat", "hook": c.hook, "prio": c.priority, "policy": "accept"})
		}
	}
	for _, m := range t.maps {
		_, elements := join("", m.elements...)
		add("map", object{"name": m.name, "type": m.types, "map": "verdict", "elem": elements})
	}
	for _, c := range t.chains {
		for _, rule := range c.rules {
			_, statements := join("", rule...)
			add("rule", object{"chain": c.name, "expr": statements})
		}
	}
	return string(marshal(object{"nftables": items}))
}
