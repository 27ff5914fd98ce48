package iptables

import (
	"hash/maphash"
	"strings"
	"sync"
)

// cache holds one value for each text, for many goroutines at once.
type cache[V any] struct {
	shards [64]struct {
		sync.Mutex
		values map[string]V
		_      [48]byte // a cache line each
	}
}

var seed = maphash.MakeSeed()

// get returns the value for a text, making it from a copy of the text if need
// be, so that no value keeps a whole dump in memory.
func (c *cache[V]) get(text string, create func(string) V) V {
	shard := &c.shards[maphash.String(seed, text)%uint64(len(c.shards))]
	shard.Lock()
	defer shard.Unlock()
	v, found := shard.values[text]
	if !found {
		if shard.values == nil {
			shard.values = map[string]V{}
		}
		text = strings.Clone(text)
		v = create(text)
		shard.values[text] = v
	}
	return v
}
