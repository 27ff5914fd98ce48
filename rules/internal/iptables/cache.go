package iptables

import (
	"hash/maphash"
	"strings"
	"sync"
)

// cache holds one value for each text, for many goroutines at once. It is keyed
// by hash, so that growing it does not read every text again.
type cache[V interface{ text() string }] struct {
	shards [64]struct {
		sync.Mutex
		values map[uint64]V
		_      [48]byte // a cache line each
	}
}

var seed = maphash.MakeSeed()

func hash(text string) uint64 { return maphash.String(seed, text) }

// get returns the value for a text, making it if need be. Unless the text is
// pinned, it is copied first, so that no value keeps a whole dump in memory.
func (c *cache[V]) get(text string, pinned bool, create func(string) V) V {
	key := hash(text)
	shard := &c.shards[key%uint64(len(c.shards))]
	shard.Lock()
	defer shard.Unlock()
	v, found := shard.values[key]
	if !found || v.text() != text {
		if shard.values == nil {
			shard.values = map[uint64]V{}
		}
		if !pinned {
			text = strings.Clone(text)
		}
		v = create(text)
		shard.values[key] = v
	}
	return v
}

type chainName string

func (n chainName) text() string { return string(n) }
func (r *rule) text() string     { return r.Text }
