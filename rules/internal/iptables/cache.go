package iptables

import (
	"hash/maphash"
	"maps"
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

// reserve makes room for so many entries.
func (c *cache[V]) reserve(entries int) {
	for i := range c.shards {
		shard := &c.shards[i]
		shard.Lock()
		if len(shard.entries) < entries/len(c.shards)/8 {
			grown := make(map[uint64]*cached[V], entries/len(c.shards))
			maps.Copy(grown, shard.entries)
			shard.entries = grown
		}
		shard.Unlock()
	}
}

// after is get for a text that follows the previous one, which may be nil.
func (c *cache[V]) after(previous *cached[V], text string, pinned bool, create func(string) V) *cached[V] {
	if previous == nil {
		return c.get(text, pinned, create)
	}
	expected := previous.next.Load()
	if expected != nil && expected.text == text {
		return expected
	}
	found := c.get(text, pinned, create)
	if expected == nil {
		previous.next.Store(found)
	}
	return found
}

// get returns the entry for a text, making it if need be. Unless the text is
// pinned, it is copied first, so that no value keeps a whole dump in memory.
func (c *cache[V]) get(text string, pinned bool, create func(string) V) *cached[V] {
	key := hash(text)
	shard := &c.shards[key%uint64(len(c.shards))]
	shard.Lock()
	defer shard.Unlock()
	entry := shard.entries[key]
	if entry == nil || entry.text != text {
		if shard.entries == nil {
			shard.entries = map[uint64]*cached[V]{}
		}
		if !pinned {
			text = strings.Clone(text)
		}
		entry = &cached[V]{text: text, value: create(text)}
		shard.entries[key] = entry
	}
	return entry
}
