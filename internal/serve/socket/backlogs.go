package socket

import (
	"bytes"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/serve/quota"
)

// What the kernel doesn't take of a notification stays in memory. A small one is copied, so that it doesn't keep its
// whole block there. A large one's body is copied once for all sockets, and counts once against each of their clients.
const (
	largeBody = 64 << 10

	// While the small ones of all sockets come to more than maxCopied, no write is larger than smallWrite.
	maxCopied  = 32 << 20
	smallWrite = 32 << 10

	// A large one waits while it would take its client past --max-client-bytes, or all clients past maxShared.
	maxShared = 96 << 20
	// firstReserve is beyond that for a client's only one, and blockReserve beyond both if that is no larger than usualBlock.
	firstReserve = 64 << 20
	blockReserve = 32 << 20
	usualBlock   = 2 << 20
)

// Backlogs bounds the notifications that all of a server's sockets have yet to write. It is safe for concurrent use.
type Backlogs struct {
	// cores is for writing the large ones.
	cores  *fair.Semaphore
	copied atomic.Int64
	seed   maphash.Seed

	mu       sync.Mutex
	bodies   map[uint64]*sharedBody
	shared   int // their bytes
	byClient map[*quota.Client]int
	// freed is closed, and replaced, when a client lets go of a body.
	freed chan struct{}
}

type sharedBody struct {
	hash  uint64
	size  int
	bytes func() []byte
	// sockets counts who has it, by client.
	sockets map[*quota.Client]int
}

// NewBacklogs returns one that holds nothing.
func NewBacklogs(cores *fair.Semaphore) *Backlogs {
	return &Backlogs{cores: cores, seed: maphash.MakeSeed(), bodies: map[uint64]*sharedBody{}, byClient: map[*quota.Client]int{}, freed: make(chan struct{})}
}

// Bytes returns what is held.
func (b *Backlogs) Bytes() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.shared + int(b.copied.Load())
}

// room reports whether a client may have one more body of that size. If not, that can change only once freed is closed.
func (b *Backlogs) room(c *quota.Client, size int) (ok bool, freed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	most := maxShared
	if b.byClient[c] == 0 {
		if most += firstReserve; size <= usualBlock {
			most += blockReserve
		}
	}
	return b.clientHasRoom(c, size) && (b.shared == 0 || b.shared+size <= most), b.freed
}

func (b *Backlogs) clientHasRoom(c *quota.Client, size int) bool {
	return b.byClient[c] == 0 || b.byClient[c]+size <= c.Max(quota.ClientBytes)
}

// takes reports whether a client may have that large body, which needs no room if it is held already.
func (b *Backlogs) takes(c *quota.Client, body []byte) bool {
	if ok, _ := b.room(c, len(body)); ok {
		return true
	}
	hash := maphash.Bytes(b.seed, body)
	b.mu.Lock()
	defer b.mu.Unlock()
	held := b.bodies[hash]
	return held != nil && (held.sockets[c] > 0 || b.clientHasRoom(c, len(body)))
}

// hold returns the shared copy of a large body, which is held until release.
func (b *Backlogs) hold(c *quota.Client, body []byte) (shared []byte, release func()) {
	for hash := maphash.Bytes(b.seed, body); ; hash++ {
		held := b.add(c, hash, body)
		if shared = held.bytes(); bytes.Equal(shared, body) {
			return shared, func() { b.remove(c, held) }
		}
		b.remove(c, held) // it is another with that hash
	}
}

func (b *Backlogs) add(c *quota.Client, hash uint64, body []byte) *sharedBody {
	b.mu.Lock()
	defer b.mu.Unlock()
	held := b.bodies[hash]
	if held == nil {
		// The copy is made later, without the lock.
		held = &sharedBody{hash, len(body), sync.OnceValue(func() []byte { return bytes.Clone(body) }), map[*quota.Client]int{}}
		b.bodies[hash] = held
		b.shared += held.size
	}
	if held.sockets[c]++; held.sockets[c] == 1 {
		b.byClient[c] += held.size
	}
	return held
}

func (b *Backlogs) remove(c *quota.Client, held *sharedBody) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if held.sockets[c]--; held.sockets[c] > 0 {
		return
	}
	if b.byClient[c] -= held.size; b.byClient[c] == 0 {
		delete(b.byClient, c)
	}
	if delete(held.sockets, c); len(held.sockets) == 0 {
		delete(b.bodies, held.hash)
		b.shared -= held.size
	}
	close(b.freed)
	b.freed = make(chan struct{})
}
