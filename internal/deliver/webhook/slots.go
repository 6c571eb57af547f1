package webhook

import (
	"context"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A try takes a slot for its connection, and one more for each slotBytes of its message.
const (
	slotBytes   = 256 << 10
	totalSlots  = 1024
	clientSlots = totalSlots / 2
	// preparing is how many of a client's webhooks may walk or write at once. They share the disk's syncs.
	preparing = 32
)

// MaxFiles is about the most connections that webhooks have open, idle ones included.
const MaxFiles = 2 * totalSlots

// pool is some slots. Its fields say who shares them.
type pool struct {
	size        int
	purpose     purpose
	owner, host string
}

type purpose uint8

const (
	forPosts purpose = iota
	forRetries
	forPreparing
	forCalls
)

// poolsForPost returns those that a try takes from, narrowest first. Retries get only a part of each, and so does
// one client, so that receivers that hang leave slots for the webhooks that work.
func poolsForPost(s *state, hostSlots int) []pool {
	var host string
	if u, err := url.Parse(s.URL); err == nil {
		host = u.Scheme + "://" + strings.ToLower(u.Host)
	}
	pools := []pool{
		{size: hostSlots - hostSlots/4, owner: s.Owner, host: host},
		{size: hostSlots, host: host},
		{size: clientSlots, owner: s.Owner},
		{size: totalSlots},
	}
	if s.Failures == 0 {
		return pools
	}
	var halves []pool
	for _, p := range pools {
		halves = append(halves, pool{max(p.size/2, 1), forRetries, p.owner, p.host})
	}
	return append(halves, pools...)
}

// slots has the pools that are in use. It is safe for concurrent use.
type slots struct {
	mu    sync.Mutex
	pools map[pool]*poolUse
}

type poolUse struct {
	*semaphore.Weighted
	users int
}

// acquire waits for n slots of each pool in turn, or for all of a smaller one.
func (s *slots) acquire(ctx context.Context, n int, pools ...pool) (release func(), _ error) {
	if len(pools) == 0 {
		return func() {}, ctx.Err()
	}
	p := pools[0]
	use, weight := s.use(p, 1), int64(min(n, p.size))
	if err := use.Acquire(ctx, weight); err != nil {
		s.use(p, -1)
		return nil, err
	}
	releaseFirst := func() {
		use.Release(weight)
		s.use(p, -1)
	}
	releaseRest, err := s.acquire(ctx, n, pools[1:]...)
	if err != nil {
		releaseFirst()
		return nil, err
	}
	return func() {
		releaseRest()
		releaseFirst()
	}, nil
}

// use counts users of a pool, which exists for as long as it has any.
func (s *slots) use(p pool, users int) *poolUse {
	s.mu.Lock()
	defer s.mu.Unlock()
	use := s.pools[p]
	if use == nil {
		use = &poolUse{Weighted: semaphore.NewWeighted(int64(p.size))}
		s.pools[p] = use
	}
	if use.users += users; use.users == 0 {
		delete(s.pools, p)
	}
	return use
}
