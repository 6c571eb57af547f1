package lists

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

// Lists is the lists as clients use them. It is safe for concurrent use.
type Lists struct {
	Order
	store *Store
	// queues let each client have one edit at a time in the Order, so that clients take turns. Two seldom share one.
	queues [256]sync.Mutex
	seed   maphash.Seed
}

// New returns the lists in a store, whose changes go through order.
func New(store *Store, order Order) *Lists {
	return &Lists{Order: order, store: store, seed: maphash.MakeSeed()}
}

// Owners are those whose lists one client has. New lists are the first's, and an earlier one's hides a later one's of the same name.
type Owners []string

// ErrNotFound says that a client has no list of that name.
var ErrNotFound = errors.New("list not found")

// Find returns a client's list, or nil.
func (l *Lists) Find(owners Owners, name string) *List { return l.store.state.find(name, owners...) }

// Of returns a client's lists, in the order of their names.
func (l *Lists) Of(owners Owners) []*List {
	s, byName := l.store.state, map[string]*List{}
	s.mu.RLock()
	for _, owner := range slices.Backward(owners) {
		if o := s.owners[owner]; o != nil {
			maps.Copy(byName, o.byName)
		}
	}
	s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(byName), func(a, b *List) int { return cmp.Compare(a.name, b.name) })
}

// Usages returns what each owner holds.
func (l *Lists) Usages() map[string]Usage {
	s, usages := l.store.state, map[string]Usage{}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for owner, o := range s.owners {
		usages[owner] = o.usage
	}
	return usages
}

// Deletion returns a channel that is closed once another list has been deleted.
func (l *Lists) Deletion() <-chan struct{} {
	s := l.store.state
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.deletion
}

// Edit is a change that a client asks for.
type Edit struct {
	Op     Op
	Owners Owners
	Name   string
	// Addresses ascend, each once.
	Addresses []common.Address
	// Admit is asked before an Add, with what it adds, what the client holds and what all do. Its error refuses it.
	Admit func(more, own, total Usage) error
}

// Edit makes an edit, whole or not at all, and returns the list's size and how many addresses that added or removed.
func (l *Lists) Edit(ctx context.Context, e Edit) (size, changed int, err error) {
	queue := &l.queues[maphash.String(l.seed, e.Owners[0])%uint64(len(l.queues))]
	queue.Lock()
	defer queue.Unlock()
	if err := ctx.Err(); err != nil {
		return 0, 0, err
	}
	err = l.Commit(ctx, func() (*Record, error) {
		list := l.Find(e.Owners, e.Name)
		exists := list != nil
		if !exists {
			if e.Op != Add {
				return nil, ErrNotFound
			}
			list = &List{owner: e.Owners[0], name: e.Name, id: rand.Uint64()}
		}
		r := &Record{Op: e.Op, Owner: list.owner, Name: list.name, ID: list.id, Time: uint64(time.Now().Unix())}
		r.Addresses = slices.DeleteFunc(slices.Clone(e.Addresses), func(a common.Address) bool { return list.Has(a, false) == (e.Op == Add) })
		size, changed = list.Size()-len(r.Addresses), len(r.Addresses)
		if e.Op == Add {
			own, total := l.store.state.usage(e.Owners...)
			if err := e.Admit(Usage{Lists: 1 - list.usage().Lists, Addresses: changed}, own, total); err != nil {
				return nil, err
			}
			size = list.Size() + changed
		}
		if exists && changed == 0 && e.Op != Delete {
			return nil, nil
		}
		r.Version = l.store.Version().next(l.store.disk.Writer)
		return r, nil
	})
	return size, changed, err
}
