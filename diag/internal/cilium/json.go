package cilium

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/netip"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file reads the forms that -o json prints.

type addressJSON struct {
	IP, Protocol, Scope, State string
	Port                       uint16
}

func (a addressJSON) addrPort() (netip.AddrPort, error) {
	addr, err := netip.ParseAddr(clusterID.ReplaceAllString(a.IP, ""))
	return netip.AddrPortFrom(addr, a.Port), err
}

type serviceJSON struct {
	Frontend addressJSON   `json:"frontend-address"`
	Backends []addressJSON `json:"backend-addresses"`
	Flags    struct{ Type, Namespace, Name, TrafficPolicy, ExtTrafficPolicy, IntTrafficPolicy string }
}

func readServiceListJSON(out Output) (*Listing, []packet.Problem) {
	t := table{hasHeader: true}
	quoter := newQuoter(out)
	decoder := json.NewDecoder(strings.NewReader(out.Text))
	opening, err := decoder.Token()
	for err == nil && decoder.More() {
		var entry struct {
			Spec   *serviceJSON
			Status struct{ Realized *serviceJSON }
		}
		start := int(decoder.InputOffset())
		if err = decoder.Decode(&entry); err != nil {
			break
		}
		quoter.limit(start, int(decoder.InputOffset()))
		if entry.Status.Realized != nil {
			quoter.find(`"realized"`)
		}
		f, unreadable := cmp.Or(entry.Status.Realized, entry.Spec).frontend(quoter)
		if unreadable != nil {
			t.reject(quoter.find("{"), "this entry of Cilium's service list cannot be read: "+unreadable.Error())
			continue
		}
		t.Frontends = append(t.Frontends, f)
	}
	if err == nil && opening != nil {
		_, err = decoder.Token() // the closing bracket
	}
	if err != nil {
		quoter.limit(int(decoder.InputOffset()), len(out.Text))
		t.reject(quoter.find(""), "Cilium's service list is cut off or is not valid JSON: "+err.Error())
		t.hasHeader = false
	}
	return t.finish(out)
}

func (s *serviceJSON) frontend(quoter *quoter) (Frontend, error) {
	if s == nil {
		return Frontend{}, errors.New("it has no frontend")
	}
	addr, err := s.Frontend.addrPort()
	if err != nil {
		return Frontend{}, err
	}
	f := Frontend{Addr: addr, Protocol: protocolOf(s.Frontend.Protocol), Type: s.Flags.Type, Internal: s.Frontend.Scope == "internal"}
	if s.Flags.Name != "" {
		f.Service = s.Flags.Namespace + "/" + s.Flags.Name
	}
	if cmp.Or(s.Flags.ExtTrafficPolicy, s.Flags.TrafficPolicy) == "Local" {
		f.Flags = append(f.Flags, "Local")
	}
	if s.Flags.IntTrafficPolicy == "Local" {
		f.Flags = append(f.Flags, "InternalLocal")
	}
	// The keys may be in any order, so each search starts from the entry's beginning.
	forFrontend := *quoter
	forFrontend.find(`"frontend-address"`)
	f.Line = forFrontend.find(`"port"`)
	quoter.find(`"backend-addresses"`)
	for _, backend := range s.Backends {
		if addr, err = backend.addrPort(); err != nil {
			return Frontend{}, err
		}
		f.Backends = append(f.Backends, Backend{Addr: addr, State: backend.State, Line: quoter.find(`"ip"`)})
	}
	return f, nil
}

func readStatusJSON(out Output) (*Status, []packet.Problem) {
	var status struct {
		Replacement struct {
			Mode       string
			Devices    []string
			DeviceList []struct {
				Name string
				IP   []string
			}
			Features struct {
				NodePort *struct {
					Enabled bool
					Mode    string
				}
			}
		} `json:"kube-proxy-replacement"`
	}
	if err := json.Unmarshal([]byte(out.Text), &status); err != nil {
		return nil, []packet.Problem{{Source: out.Source, Cause: "Cilium's status is cut off or is not valid JSON: " + err.Error()}}
	}
	replacement := status.Replacement
	if replacement.Mode == "" && replacement.Features.NodePort == nil {
		return nil, nil
	}
	quoter := newQuoter(out)
	s := &Status{KubeProxyReplacement: replacement.Mode, Line: quoter.find(`"kube-proxy-replacement"`)}
	for _, device := range replacement.DeviceList {
		s.Devices = append(s.Devices, newDevice(device.Name, device.IP))
	}
	if s.Devices == nil {
		for _, name := range replacement.Devices {
			s.Devices = append(s.Devices, Device{Name: name})
		}
	}
	if s.Devices != nil {
		forDevices := *quoter
		s.DevicesLine = forDevices.find(`"device`)
	}
	if nodePort := replacement.Features.NodePort; nodePort != nil {
		s.NodePort, s.NodePortLine = Disabled, quoter.find(`"nodePort"`)
		if nodePort.Enabled {
			s.NodePort = Enabled
		}
		if nodePort.Mode != "" {
			s.Mode, s.ModeLine = nodePort.Mode, quoter.find(`"mode"`)
		}
	}
	return s, nil
}

// quoter finds the lines of JSON that hold given keys. It only moves forwards.
type quoter struct {
	text string
	// text[at:end] is still to be searched, and source is the line that it starts in.
	at, end int
	source  packet.Source
}

func newQuoter(out Output) *quoter {
	return &quoter{text: out.Text, end: len(out.Text), source: out.Source}
}

// limit confines the searches to text[start:end].
func (q *quoter) limit(start, end int) {
	q.moveTo(start)
	q.end = max(end, q.at)
}

func (q *quoter) moveTo(offset int) {
	if offset > q.at {
		q.source.Line += strings.Count(q.text[q.at:offset], "\n")
		q.at = offset
	}
}

// quoteLength bounds a quotation from JSON that is all on one line.
const quoteLength = 80

// find moves past the next key, and quotes its line from there.
func (q *quoter) find(key string) Line {
	i := strings.Index(q.text[q.at:q.end], key)
	if i < 0 {
		return Line{Source: q.source}
	}
	q.moveTo(q.at + i)
	text, _, _ := strings.Cut(q.text[q.at:min(q.at+quoteLength, q.end)], "\n")
	q.moveTo(q.at + len(key))
	return Line{Source: q.source, Text: strings.Clone(text)}
}
