package iproute

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// eachObject decodes the elements of a JSON array, and knows the line of each.
func eachObject[T any](in Input, use func(T, packet.Source) error) (problems []packet.Problem) {
	at, counted := packet.Source{File: in.Start.File, Line: max(in.Start.Line, 1)}, 0
	note := func(err error) { problems = append(problems, packet.Problem{Source: at, Cause: err.Error()}) }
	d := json.NewDecoder(strings.NewReader(in.Text))
	d.UseNumber()
	for d.More() {
		if open, err := d.Token(); err != nil || open != json.Delim('[') {
			note(errors.New("this is not a JSON array"))
			return problems
		}
		for d.More() {
			start := len(in.Text) - len(strings.TrimLeft(in.Text[d.InputOffset():], ", \t\r\n"))
			at.Line, counted = at.Line+strings.Count(in.Text[counted:start], "\n"), start
			var object T
			err := d.Decode(&object)
			if _, misfit := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !misfit {
				note(fmt.Errorf("the JSON is cut off or broken: %w", err))
				return problems
			} else if err == nil {
				err = use(object, at)
			}
			if err != nil {
				note(err)
			}
		}
		if _, err := d.Token(); err != nil {
			note(errors.New("the JSON is cut off"))
			return problems
		}
	}
	return problems
}

// object is a route or a rule. It is spelled as text, and read as that.
type object map[string]any

// take removes a key, and spells its value after a word.
func (o object) take(key, word string) string {
	value, found := o[key]
	if !found {
		return ""
	}
	delete(o, key)
	switch value := value.(type) {
	case nil:
	case string:
		return word + value
	case []any:
		var text string
		for _, element := range value {
			if inner, ok := element.(map[string]any); ok {
				text += word + object(inner).route()
			} else {
				text += fmt.Sprint(" ", element)
			}
		}
		return text
	case map[string]any:
		return word + object(value).take("family", " ") + object(value).take("host", " ")
	default:
		return word + fmt.Sprint(value)
	}
	return strings.TrimRight(word, " ")
}

func (o object) spell(keys ...string) (text string) {
	for _, key := range keys {
		if _, found := o[key]; found {
			text += o.take(key, " "+key+" ")
		}
	}
	return text
}

func (o object) rest() string { return o.spell(slices.Sorted(maps.Keys(o))...) }

func (o object) route() string {
	text := o.take("type", " ") + o.take("dst", " ") + o.spell("from", "nhid", "encap", "tos") + o.take("gateway", " via ") +
		o.take("via", " via") + o.spell("dev", "weight", "table") + o.take("protocol", " proto ") + o.spell("scope") +
		o.take("prefsrc", " src ") + o.spell("metric") + o.take("flags", "") + o.take("metrics", "")
	hops := o.take("nexthops", " nexthop")
	return text + o.rest() + hops
}

func (o object) rule() string {
	text := o.take("priority", "") + ":" + o.take("not", " not") + o.take("src", " from ") + o.take("srclen", "/") +
		o.take("dst", " to ") + o.take("dstlen", "/") + o.spell("fwmark") + o.take("fwmask", "/") + o.spell("iif") +
		o.take("iif_detached", " [detached]") + o.spell("oif") + o.take("oif_detached", " [detached]") +
		o.take("uid_start", " uidrange ") + o.take("uid_end", "-") + o.spell("ipproto")
	for _, port := range []string{"sport", "dport"} {
		text += o.spell(port) + o.take(port+"_start", " "+port+" ") + o.take(port+"_end", "-")
	}
	return text + o.take("table", " lookup ") + o.take("suppress_prefixlen", " suppress_prefixlength ") + o.spell("goto") +
		o.take("unresolved", " [unresolved]") + o.take("action", " ") + o.take("protocol", " proto ") + o.rest()
}

// ParseRoutesJSON reads the output of "ip -j route".
func ParseRoutesJSON(in Input) (Network, []packet.Problem) {
	if routes, ok := in.soundRoutesJSON(); ok {
		return Network{Routes: routes}, nil
	}
	return in.decodeRoutesJSON()
}

func (in Input) decodeRoutesJSON() (Network, []packet.Problem) {
	var texts []routeText
	problems := eachObject(in, func(o object, at packet.Source) error {
		texts = append(texts, routeText{strings.TrimSpace(o.route()), at})
		return nil
	})
	n, more := in.routes(texts)
	return n, append(problems, more...)
}

// soundRoutesJSON is a shortcut, which decodes only the objects that no other
// host has. It reports false unless the text is one array of sound routes.
func (in Input) soundRoutesJSON() (routes []Listed, ok bool) {
	texts, ok := in.splitArray()
	if !ok {
		return nil, false
	}
	routes = make([]Listed, len(texts))
	known, unlock := in.lockRoutes(true)
	defer unlock()
	for i, t := range texts {
		r := known[t.text]
		if r == nil {
			alone := Input{Text: "[" + t.text + "]", IPv6: in.IPv6, Table: in.Table, Link: in.Link}
			n, problems := alone.decodeRoutesJSON()
			if len(problems) > 0 || len(n.Routes) != 1 {
				return nil, false
			}
			r = n.Routes[0].Route
			known[strings.Clone(t.text)] = r
		}
		routes[i] = Listed{r, t.source}
	}
	return routes, true
}

// splitArray reports false unless the text is one array, with something in it. It does not check the elements.
func (in Input) splitArray() (elements []routeText, ok bool) {
	elements = make([]routeText, 0, min(strings.Count(in.Text, "{"), 1<<14))
	at := packet.Source{File: in.Start.File, Line: max(in.Start.Line, 1)}
	start, end, separator := 0, 0, "["
	for _, element := range gjson.Parse(in.Text).ForEach {
		if element.Index < end || trimJSONSpace(in.Text[end:element.Index]) != separator {
			return nil, false
		}
		at.Line += strings.Count(in.Text[start:element.Index], "\n")
		elements = append(elements, routeText{element.Raw, at})
		start, end, separator = element.Index, element.Index+len(element.Raw), ","
	}
	return elements, end > 0 && trimJSONSpace(in.Text[end:]) == "]"
}

func trimJSONSpace(text string) string { return strings.Trim(text, " \t\r\n") }

// ParseRulesJSON reads the output of "ip -j rule".
func ParseRulesJSON(in Input) (Network, []packet.Problem) {
	var listed []Rule
	problems := eachObject(in, func(o object, at packet.Source) error {
		listed = append(listed, Rule{Source: at, Text: o.rule()})
		return nil
	})
	n, more := in.rules(listed)
	return n, append(problems, more...)
}

type linkJSON struct {
	Ifname, Address, Master, Operstate string
	Flags                              []string
	MTU, Promiscuity                   int
	Hairpin                            *bool
	Linkinfo                           struct {
		Kind string                  `json:"info_kind"`
		Data json.RawMessage         `json:"info_data"`
		Port struct{ Hairpin *bool } `json:"info_slave_data"`
	}
	Addresses []struct {
		Local, Scope string
		Prefixlen    int
		Secondary    bool
	} `json:"addr_info"`
}

// ParseLinksJSON reads the output of "ip -j addr", "ip -j link" or "bridge -j link".
func ParseLinksJSON(in Input) (Network, []packet.Problem) {
	n := Network{Links: []Link{}}
	problems := eachObject(in, func(j linkJSON, at packet.Source) error {
		if j.Ifname == "" { // ip prints an empty object for a link that a filter leaves out
			return nil
		}
		l := Link{Name: j.Ifname, Kind: j.Linkinfo.Kind, MTU: j.MTU, Master: j.Master, MAC: macOrNone(j.Address), Source: at}
		l.setFlags(j.Flags, j.Operstate)
		l.Promiscuous = l.Promiscuous || j.Promiscuity > 0
		hairpin := cmp.Or(j.Hairpin, j.Linkinfo.Port.Hairpin)
		l.HairpinOff = hairpin != nil && !*hairpin
		err := l.setDetailsJSON(j.Linkinfo.Data)
		for _, a := range j.Addresses {
			addr, _ := netip.ParseAddr(a.Local)
			if p := netip.PrefixFrom(addr, a.Prefixlen); p.IsValid() {
				l.Addresses = append(l.Addresses, Address{p, isGlobalScope(a.Scope, addr), a.Secondary})
			} else if a.Local != "" {
				err = fmt.Errorf("%.60q is not an address", a.Local)
			}
		}
		n.Links = append(n.Links, l)
		return err
	})
	return n, problems
}

func (l *Link) setDetailsJSON(data json.RawMessage) error {
	hasModelledDetails := l.Kind == "bridge" || isTunnelKind(l.Kind)
	if len(data) == 0 || !hasModelledDetails {
		return nil
	}
	var d struct {
		ID                                   uint32
		Port                                 uint16
		Local, Local6, Remote, Remote6, Link string
		External                             bool
		CollectMetadata                      bool `json:"collect_metadata"`
		Checksummed                          bool `json:"udp_csum"`
		CallsIPTables                        any  `json:"nf_call_iptables"`
	}
	err := json.Unmarshal(data, &d)
	if l.Kind == "bridge" {
		l.FiltersFrames = d.CallsIPTables == true || d.CallsIPTables == 1.0
		return err
	}
	l.Tunnel = Tunnel{VNI: d.ID, Port: d.Port, Link: d.Link, External: d.External || d.CollectMetadata, Checksummed: d.Checksummed}
	l.Tunnel.Local, _ = netip.ParseAddr(cmp.Or(d.Local, d.Local6)) // or "any"
	l.Tunnel.Remote, _ = netip.ParseAddr(cmp.Or(d.Remote, d.Remote6))
	return err
}

// ParseNeighboursJSON reads the output of "ip -j neigh".
func ParseNeighboursJSON(in Input) (Network, []packet.Problem) {
	n := Network{Neighbours: []Neighbour{}}
	problems := eachObject(in, func(j struct{ Dst, Dev, Lladdr string }, _ packet.Source) error {
		w := words{rest: []string{j.Dst}}
		if addr := w.addr(); w.err == nil {
			n.Neighbours = append(n.Neighbours, Neighbour{addr, j.Dev, j.Lladdr})
		}
		return w.err
	})
	return n, problems
}

// ParseFDBJSON reads the output of "bridge -j fdb".
func ParseFDBJSON(in Input) (Network, []packet.Problem) {
	n := Network{FDB: []FDBEntry{}}
	problems := eachObject(in, func(j struct{ MAC, Ifname, Master, Dst string }, at packet.Source) error {
		e, w := FDBEntry{MAC: j.MAC, Link: j.Ifname, Master: j.Master, Source: at}, words{rest: []string{j.Dst}}
		if j.Dst != "" {
			e.Remote = w.addr()
		}
		if w.err == nil {
			n.FDB = append(n.FDB, e)
		}
		return w.err
	})
	return n, problems
}
