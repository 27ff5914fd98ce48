package iptables

import (
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
)

// cache holds one value for each text, for many goroutines at once. It is keyed
// by hash, so that growing it does not read every text again.
type cache[V any] struct {
	shards [256]struct {
		sync.Mutex
		entries map[uint64]*cached[V]
		_       [48]byte // a cache line each
	}
}

type cached[V any] struct {
	text  string
	value V
	// next is what first came after it. Nodes list most things in one order, and
	// following that order is far quicker than a lookup all over memory.
	next atomic.Pointer[cached[V]]
}

var seed = maphash.MakeSeed()

func hash(text string) uint64 { return maphash.String(seed, text) }

// after is get for a text that follows the previous one, which may be nil.
func (c *cache[V]) after(previous *cached[V], text string, create func(string) V) *cached[V] {
	if previous == nil {
		return c.get(text, create)
	}
	expected := previous.next.Load()
	if expected != nil && expected.text == text {
		return expected
	}
	found := c.get(text, create)
	if expected == nil {
		previous.next.Store(found)
	}
	return found
}

// get returns the entry for a text, making it if need be. The text is then copied,
// so that no value keeps a whole dump in memory.
func (c *cache[V]) get(text string, create func(string) V) *cached[V] {
	return c.getOrPut(text, func() *cached[V] {
		kept := strings.Clone(text)
		return &cached[V]{text: kept, value: create(kept)}
	})
}

// put is get for a text that is kept anyway, and whose value is at hand.
func (c *cache[V]) put(text string, value V) *cached[V] {
	return c.getOrPut(text, func() *cached[V] { return &cached[V]{text: text, value: value} })
}

func (c *cache[V]) getOrPut(text string, create func() *cached[V]) *cached[V] {
	key := hash(text)
	shard := &c.shards[key%uint64(len(c.shards))]
	shard.Lock()
	defer shard.Unlock()
	entry := shard.entries[key]
	if entry == nil || entry.text != text {
		if shard.entries == nil {
			shard.entries = map[uint64]*cached[V]{}
		}
		entry = create()
		shard.entries[key] = entry
	}
	return entry
}
