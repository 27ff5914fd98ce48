package sim

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
	"github.com/kubectl-nodeport/kubectl-nodeport/rules/packet"
)

// This file joins the ways of a guess.

// ending is what must agree for two ways of a guess to end alike.
type ending struct {
	outcome report.Outcome
	backend netip.AddrPort
}

func endingOf(p *Path) ending {
	if p.Outcome == report.OK {
		return ending{p.Outcome, p.Target}
	}
	return ending{outcome: p.Outcome}
}

// negligible is the rounding error of kube-proxy's probabilities.
const negligible = 1e-7

// reconcile joins the ways of a guess. The share that ends alike on all of them
// stands, with the first way's paths. The rest is unknown; its paths are kept
// from every way, to show what may happen.
func (b *brancher) reconcile(f *fork) {
	bounds := append(f.starts, len(b.paths)) //nolint:gocritic // the fork is finished
	shares := make([]map[ending]float64, f.ways)
	for way := range shares {
		shares[way] = map[ending]float64{}
		for i := bounds[way]; i < bounds[way+1]; i++ {
			shares[way][endingOf(&b.paths[i])] += b.paths[i].Share
		}
	}
	var joined []Path
	for way := range shares {
		for _, p := range b.paths[bounds[way]:bounds[way+1]] {
			end, share := endingOf(&p), p.Share
			agreed := 1.0
			for _, other := range shares {
				agreed = min(agreed, other[end]/shares[way][end])
			}
			if agreed > 1-negligible {
				agreed = 1
			}
			if f.doubt.MayStop && !p.Outcome.Fails() {
				agreed = 0
			}
			if way == 0 && agreed > 0 {
				if p.Outcome == report.OK && sourceDiffers(&p, b.paths[bounds[1]:]) {
					p.SourceUnsure = true
				}
				p.Share = share * agreed
				joined = append(joined, p)
			}
			if agreed < 1 && f.doubt.MayStop {
				// What happens after rules that are not shown is mere speculation, so one undecided path stands for all ways.
				if way == 0 {
					joined = append(joined, undecidedAt(p, f.doubt, share*(1-agreed)))
				}
			} else if agreed < 1 {
				p.Share = share * (1 - agreed) / float64(f.ways)
				p.Outcome = report.Unknown
				p.Doubt = cmp.Or(p.Doubt, f.doubt)
				joined = append(joined, p)
			}
		}
	}
	b.paths = append(b.paths[:bounds[0]], joined...)
}

// undecidedAt returns a share of a path, cut short at a doubt.
func undecidedAt(p Path, doubt *Doubt, share float64) Path {
	p.Share = share
	p.Outcome, p.TentativeOutcome = report.Unknown, report.Unknown
	p.Stop, p.Doubt, p.Backend = nil, doubt, nil
	for i, hop := range p.Hops {
		if hop.Node == doubt.Node && hop.Packet.Protocol == doubt.Step.Packet.Protocol {
			step := doubt.Step
			hop.Steps = append(stepsBefore(hop.Steps, step), step)
			hop.Out = ""
			p.Hops = append(slices.Clone(p.Hops[:i]), hop)
			break
		}
	}
	return p
}

// stepsBefore returns a copy of a hop's steps up to the jump that a doubt is about.
func stepsBefore(steps []packet.Step, jump packet.Step) []packet.Step {
	end := slices.IndexFunc(steps, func(s packet.Step) bool { return s.Place == jump.Place })
	if end < 0 {
		end = len(steps)
	}
	return slices.Clone(steps[:end])
}

// sourceDiffers reports whether another path ends like p, but may show the backend another source.
func sourceDiffers(p *Path, others []Path) bool {
	return slices.ContainsFunc(others, func(other Path) bool {
		return endingOf(&other) == endingOf(p) && (other.Source != p.Source || other.SourceUnsure)
	})
}
