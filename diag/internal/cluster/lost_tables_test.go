package cluster

import (
	"testing"

	"github.com/kubectl-nodeport/kubectl-nodeport/rules"
)

const filterInNFT = `table ip filter {
	chain KUBE-FORWARD {
	}
	chain FORWARD {
		type filter hook forward priority filter; policy accept;
		jump KUBE-FORWARD
	}
}
`

func TestOneOfKubeProxysTablesProvesTheOther(t *testing.T) {
	const (
		nat    = "*nat\n:PREROUTING ACCEPT [0:0]\n:KUBE-SERVICES - [0:0]\n-A PREROUTING -j KUBE-SERVICES\nCOMMIT\n"
		filter = "*filter\n:FORWARD ACCEPT [0:0]\n:KUBE-FORWARD - [0:0]\n-A FORWARD -j KUBE-FORWARD\nCOMMIT\n"
		ufw    = "*filter\n:FORWARD ACCEPT [0:0]\nCOMMIT\n"
	)
	legacy := func(text string) rules.Listing { return rules.Listing{Command: "iptables-legacy-save", Text: text} }
	nft := func(text string) rules.Listing { return rules.Listing{Command: "iptables-nft-save", Text: text} }
	for name, c := range map[string]struct {
		listings    []rules.Listing
		filter, nat bool
	}{
		"both tables":                {[]rules.Listing{legacy(nat + filter)}, true, true},
		"one file for each":          {[]rules.Listing{legacy(nat), legacy(filter)}, true, true},
		"kube-proxy's nat alone":     {[]rules.Listing{legacy(nat)}, false, true},
		"kube-proxy's filter alone":  {[]rules.Listing{legacy(filter)}, true, false},
		"the other backend's filter": {[]rules.Listing{legacy(nat), nft(ufw)}, false, true},
		"leftover nat":               {[]rules.Listing{legacy(nat), nft(nat + filter)}, true, true},
		"filter only in nft":         {[]rules.Listing{nft(nat), {Text: filterInNFT}}, false, true},
	} {
		var dumps []*rules.Dump
		for _, l := range c.listings {
			d, err := new(rules.Reader).Read(l)
			if err != nil || len(d.Problems) > 0 {
				t.Fatalf("%s: %v, %+v", name, err, d)
			}
			dumps = append(dumps, d)
		}
		h, _ := newHost(dumps, true)
		got := h.Shows(false)
		if got.Filter != c.filter || got.NAT != c.nat || got.AllBackends != (c.filter && c.nat) || !got.IPVS {
			t.Errorf("%s: got %+v, want filter %t and nat %t", name, got, c.filter, c.nat)
		}
	}
}
