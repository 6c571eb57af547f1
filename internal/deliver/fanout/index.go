package fanout

import (
	"bytes"
	"cmp"
	"maps"

	"github.com/tidwall/btree"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/streams"
)

// index finds the subscriptions that may want an item. A key of a subscription costs about
// 30 bytes, whoever else has it, and those are given back. No change to it takes long.
type index struct {
	// first has one subscription for each key in use. Most keys have no other, and most that are looked for none.
	first [256]shard
	rest  *btree.BTreeG[entry]
	keys  int
}

// shard is a map that is small enough to be made anew, which is the only way to shrink one.
type shard struct {
	subs map[streams.Key]*Subscription
	peak int
}

// entry sorts by key and then by client, so that all of one client's can be passed over.
type entry struct {
	key streams.Key
	sub *Subscription
}

func (a entry) less(b entry) bool {
	if a.key != b.key || a.sub == nil || b.sub == nil { // nil is before them all
		return a.key < b.key || a.key == b.key && a.sub == nil && b.sub != nil
	}
	return cmp.Or(a.sub.session.client.Compare(b.sub.session.client), bytes.Compare(a.sub.ID[:], b.sub.ID[:])) < 0
}

func newIndex() *index {
	return &index{rest: btree.NewBTreeGOptions(entry.less, btree.Options{NoLocks: true})}
}

func (x *index) shard(key streams.Key) *shard { return &x.first[uint8(key)] }

func (x *index) add(key streams.Key, s *Subscription) {
	switch sh := x.shard(key); sh.subs[key] {
	case nil:
		if sh.subs == nil {
			sh.subs = map[streams.Key]*Subscription{}
		}
		sh.subs[key] = s
		sh.peak = max(sh.peak, len(sh.subs))
		x.keys++
	case s:
	default:
		x.rest.Set(entry{key, s})
	}
}

func (x *index) remove(key streams.Key, s *Subscription) {
	sh := x.shard(key)
	x.rest.Delete(entry{key, s})
	if sh.subs[key] != s {
		return
	}
	var next entry
	x.rest.Ascend(entry{key: key}, func(e entry) bool { next = e; return false })
	if next.key == key && next.sub != nil {
		x.rest.Delete(next)
		sh.subs[key] = next.sub
		return
	}
	delete(sh.subs, key)
	if x.keys--; len(sh.subs) < sh.peak/4 {
		*sh = shard{subs: maps.Collect(maps.All(sh.subs)), peak: len(sh.subs)}
	}
}

func (x *index) has(key streams.Key) bool { return x.shard(key).subs[key] != nil }

// hasOtherThan reports whether any key is in use but those.
func (x *index) hasOtherThan(keys ...streams.Key) bool {
	others := x.keys
	for _, key := range keys {
		if x.has(key) {
			others--
		}
	}
	return others > 0
}

var lastID = deliver.ID(bytes.Repeat([]byte{0xff}, len(deliver.ID{})))

// find visits the subscriptions that have key. When visit reports false, it passes over the rest of that client's.
func (x *index) find(key streams.Key, visit func(*Subscription) bool) {
	first := x.shard(key).subs[key]
	if first == nil {
		return
	}
	visit(first)
	for from, more := (entry{key: key}), true; more; {
		more = false
		x.rest.Ascend(from, func(e entry) bool {
			if e.key == key && !visit(e.sub) {
				from.sub, more = &Subscription{ID: lastID, session: e.sub.session}, true
			}
			return e.key == key && !more
		})
	}
}
