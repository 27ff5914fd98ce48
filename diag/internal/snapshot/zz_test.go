package snapshot

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestZZ(t *testing.T) {
	for _, g := range strings.Fields(os.Getenv("ZZ")) {
		ps, _ := filepath.Glob(g)
		for _, p := range ps {
			t0 := time.Now()
			s, err := Load(t.Context(), Input{Path: p})
			v := os.Getenv("V")
			if err != nil {
				fmt.Println("==", p, "ERR", strings.Split(err.Error(), "Collect")[0])
				continue
			}
			if v == "r" {
				n := 0
				for _, i := range s.Inputs {
					n += i.Rules
				}
				fmt.Printf("%s\t%d\t%d\t%d\t%v\n", p, n, len(s.Inputs), len(s.Problems), s.Notes)
				continue
			}
			if v == "t" {
				fmt.Println(p, time.Since(t0), len(s.Inputs), len(s.Problems))
				continue
			}
			if v != "" || len(s.Problems)+len(s.Notes) > 0 {
				fmt.Println("==", p)
			}
			for _, x := range s.Problems[:min(5, len(s.Problems))] {
				fmt.Println(" PROBLEM", x.Line, x.Cause, filepath.Base(x.File))
			}
			for _, x := range s.Notes {
				fmt.Println(" NOTE", x[max(0, len(x)-130):])
			}
			if v == "" {
				continue
			}
			for _, i := range s.Inputs {
				fmt.Printf(" %d:%s@%s/%d", i.Line, i.Kind, i.Node, i.Rules)
			}
			fmt.Println()
			for _, n := range s.Nodes {
				fmt.Println(" node", n.Name, n.Unnamed, n.Whole, n.Failed)
			}
			o := s.Objects
			fmt.Println(" listed", o.Listed, o.ListedIn, len(s.PodSockets))
			if v == "1" {
				continue
			}
			pr := func(x any) {
				b, _ := json.Marshal(x)
				fmt.Println("  ", o.Sources[x].Line, o.Partial[x], o.Unapplied[x], strings.NewReplacer(`"`, "", `"lastProbeTime":null,"lastTransitionTime":null`, "").Replace(string(b)))
			}
			for _, x := range o.Nodes {
				fmt.Println("   Node", x.Name, x.Status.Addresses)
			}
			for _, x := range o.Services {
				pr(x)
			}
			for _, x := range o.EndpointSlices {
				pr(x)
			}
			for _, x := range o.Pods {
				fmt.Println("   Pod", o.Partial[x], x.Namespace, x.Name, x.Labels, x.Spec.NodeName, x.Status.PodIP, x.Spec.HostNetwork, len(x.Spec.Containers), x.Status.Conditions[0].Status)
			}
			for _, x := range o.Ingresses {
				pr(x)
			}
			for _, x := range o.Workloads {
				pr(x)
			}
		}
	}
}
