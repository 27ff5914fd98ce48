package cilium

import (
	"cmp"
	"net/netip"
	"strings"
)

// readStatus reads the text of status, verbose or not. It returns nil if that
// says nothing of replacing kube-proxy.
func readStatus(out Output) *Status {
	var s Status
	inDetails := false
	for _, line := range out.lines() {
		key, value, _ := strings.Cut(line.Text, ":")
		first, rest, _ := strings.Cut(strings.Join(strings.Fields(value), " "), " ")
		switch key {
		case "KubeProxyReplacement":
			s.KubeProxyReplacement, s.Line = first, line
			if list, closed := strings.CutSuffix(strings.TrimPrefix(rest, "["), "]"); closed {
				s.setDevices(list, line)
			}
		case "KubeProxyReplacement Details":
			inDetails = true
		case "BPF Maps", "Encryption", "Cluster health":
			inDetails = false
		}
		if !inDetails {
			continue
		}
		switch key {
		case "Status":
			s.KubeProxyReplacement, s.Line = first, line
		case "Devices":
			s.setDevices(value, line)
		case "Mode":
			s.Mode, s.ModeLine = first, line
		case "- NodePort":
			s.NodePort, s.NodePortLine = features[first], line
		}
	}
	if s.KubeProxyReplacement == "" && s.NodePort == NotShown {
		return nil
	}
	return &s
}

var features = map[string]Feature{"Enabled": Enabled, "Disabled": Disabled}

// setDevices reads a list such as "eth0 192.0.2.3 fe80::1 (Direct Routing), eth1 192.0.2.9".
func (s *Status) setDevices(list string, line Line) {
	if strings.Contains(list, "...") {
		return // the writer has shortened it
	}
	s.Devices, s.DevicesLine = nil, line
	for entry := range strings.SplitSeq(list, ",") {
		if words := strings.Fields(entry); len(words) > 0 {
			s.Devices = append(s.Devices, newDevice(words[0], words[1:]))
		}
	}
}

func newDevice(name string, words []string) Device {
	device := Device{Name: name}
	for _, word := range words {
		if addr, err := netip.ParseAddr(word); err == nil {
			device.Addrs = append(device.Addrs, addr)
		}
	}
	return device
}

// with returns the later status. If the two agree on replacing kube-proxy, what
// only the earlier shows is kept. Either may be nil.
func (s *Status) with(later *Status) *Status {
	if s == nil || later == nil || s.KubeProxyReplacement != later.KubeProxyReplacement {
		return cmp.Or(later, s)
	}
	merged := *later
	if later.NodePort == NotShown {
		merged.NodePort, merged.NodePortLine = s.NodePort, s.NodePortLine
	}
	if later.Devices == nil {
		merged.Devices, merged.DevicesLine = s.Devices, s.DevicesLine
	}
	if later.Mode == "" {
		merged.Mode, merged.ModeLine = s.Mode, s.ModeLine
	}
	return &merged
}
