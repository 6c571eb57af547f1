package journal

import (
	"sync"
	"time"
	"unsafe"

	"github.com/ethereum/go-ethereum/common/lru"
	"golang.org/x/sync/singleflight"

	"github.com/ethpush/ethpush/internal/chain"
)

const (
	cacheBytes = 32 << 20
	// cacheIdle lets go of what nobody is reading, so that a server whose
	// subscribers are all live holds only the last block or two.
	cacheIdle = 500 * time.Millisecond
)

// rawKind is a kind of cache entry, beside those of the records: a chain.RawBlock.
const rawKind = 0

type cacheKey struct {
	kind byte
	ref  chain.Ref
}

type cacheEntry struct {
	value any
	size  int
	used  time.Time
}

// cache holds decoded records, so that subscribers who are at about the same
// place read and decode each block once between them.
type cache struct {
	loads singleflight.Group

	mu      sync.Mutex
	entries lru.BasicLRU[cacheKey, *cacheEntry]
	size    int
	large   largeRecords
}

// cacheEntries bounds the cache when the blocks are empty.
const cacheEntries = 1024

func newCache() *cache {
	return &cache{entries: lru.NewBasicLRU[cacheKey, *cacheEntry](cacheEntries)}
}

// cached returns the value for key, calling load at most once for all who ask
// at the same time. A value of size zero is not kept.
func cached[T any](c *cache, key cacheKey, load func() (*T, int, error)) (*T, error) {
	if value, ok := c.get(key); ok {
		return value.(*T), nil
	}
	value, err, _ := c.loads.Do(string(blockKey(key.kind, key.ref)), func() (any, error) {
		if value, ok := c.get(key); ok { // a load has just ended
			return value, nil
		}
		value, size, err := load()
		if size > 0 {
			put(c, key, value, size)
		}
		return value, err
	})
	return value.(*T), err
}

func (c *cache) get(key cacheKey) (any, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.entries.Get(key)
	if !ok {
		return c.large.get(key)
	}
	entry.used = time.Now()
	return entry.value, true
}

func put[T any](c *cache, key cacheKey, value *T, size int) {
	if size > cacheBytes/2 {
		putLarge(&c.large, key, value)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries.Contains(key) {
		return
	}
	now := time.Now()
	for {
		_, oldest, ok := c.entries.GetOldest()
		if !ok || c.size+size <= cacheBytes && c.entries.Len() < cacheEntries && now.Sub(oldest.used) < cacheIdle {
			break
		}
		c.entries.RemoveOldest()
		c.size -= oldest.size
	}
	c.entries.Add(key, &cacheEntry{value, size, now})
	c.size += size
}

func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
	c.size = 0
	c.large.clear()
}

func blockSize(b *chain.Block) int {
	const perLog = int(unsafe.Sizeof(chain.Log{})) + 4*32
	size := int(unsafe.Sizeof(*b)) + len(b.HeaderJSON)
	for i := range b.Receipts {
		r := &b.Receipts[i]
		size += int(unsafe.Sizeof(*r)) + len(r.JSON) + len(r.Logs)*perLog
	}
	return size
}

func rawBlockSize(b *chain.RawBlock) int {
	size := int(unsafe.Sizeof(*b)) + len(b.HeaderJSON)
	for _, receipt := range b.Receipts {
		size += int(unsafe.Sizeof(receipt)) + len(receipt)
	}
	return size
}

func derivedSize(c *chain.Derived) int {
	size := int(unsafe.Sizeof(*c)) + len(c.Transfers)*int(unsafe.Sizeof(chain.Transfer{}))
	for i := range c.Changes {
		x := &c.Changes[i]
		size += int(unsafe.Sizeof(*x)) + len(x.Previous) + len(x.Value)
		for _, input := range x.Preimages {
			size += int(unsafe.Sizeof(input)) + len(input)
		}
	}
	return size
}
