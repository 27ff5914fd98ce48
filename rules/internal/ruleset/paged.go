package ruleset

import "slices"

const pageSize = 64

// paged is a list that is kept in pages, so that lists which differ in a few
// places can share the rest. What was never set is zero.
type paged[T comparable] struct {
	pages []*[pageSize]T
	// shared says that other lists may have its pages, so set must copy one first.
	shared bool
}

func (p *paged[T]) at(place int32) (value T) {
	if i := uint(place) / pageSize; i < uint(len(p.pages)) {
		return p.pages[i][uint(place)%pageSize]
	}
	return value
}

func (p *paged[T]) set(place int32, value T) {
	if p.at(place) == value {
		return
	}
	i := int(place / pageSize)
	for len(p.pages) <= i {
		p.pages = append(p.pages, new([pageSize]T))
	}
	if p.shared {
		p.pages[i] = new(*p.pages[i])
	}
	p.pages[i][place%pageSize] = value
}

func (p *paged[T]) clone() paged[T] {
	pages := slices.Clone(p.pages)
	for i := 0; i < len(pages) && !p.shared; i++ {
		pages[i] = new(*pages[i])
	}
	return paged[T]{pages, p.shared}
}

// share gives up each page that equals the other list's, or the page before it. The other list must be shared.
func (p *paged[T]) share(other *paged[T]) {
	p.shared = true
	for i, page := range p.pages {
		switch {
		case i < len(other.pages) && *page == *other.pages[i]:
			p.pages[i] = other.pages[i]
		case i > 0 && *page == *p.pages[i-1]:
			p.pages[i] = p.pages[i-1]
		}
	}
}
