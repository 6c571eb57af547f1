package walk

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// nextNotification splits off the indexes of the items that travel together next.
func (d *Delivery) nextNotification(indexes []int32, form streams.Form) (next, rest []int32) {
	if form.Has(streams.Array) {
		return indexes, nil
	}
	if d.back {
		i := len(indexes) - 1
		for i > 0 && d.Items.Together(indexes[i-1], indexes[i]) {
			i--
		}
		return indexes[i:], indexes[:i]
	}
	i := 1
	for i < len(indexes) && d.Items.Together(indexes[i-1], indexes[i]) {
		i++
	}
	return indexes[:i], indexes[i:]
}

// past returns the position of one who has just been sent an item.
func (d *Delivery) past(index int32) chain.Position {
	return chain.Position{Block: d.block, Place: chain.Place{Item: d.Items.ID(index), After: !d.back}}
}

// addEverything adds the notifications of all the items, if out takes them at once, and reports whether it did.
func (d *Delivery) addEverything(out *Batch, form streams.Form) bool {
	if d.All.Cost > out.MaxBytes {
		return false
	}
	all := d.everything[form].Load()
	if all == nil {
		all = &Batch{MaxItems: math.MaxInt, MaxBytes: math.MaxInt}
		for rest := d.All.Indexes; len(rest) > 0; {
			var next []int32
			next, rest = d.nextNotification(rest, form)
			all.add(d.result(next, form))
		}
		d.everything[form].Store(all)
	}
	return out.addAll(all)
}

// result returns the result of the notification that carries those items.
func (d *Delivery) result(indexes []int32, form streams.Form) Result {
	if !d.isWhole(indexes, form) {
		return d.encode(indexes, form)
	}
	if d.results[form].Load() == nil {
		d.results[form].CompareAndSwap(nil, new(make([]atomic.Pointer[Result], len(d.All.Indexes))))
	}
	// Two who race here both encode, to the same bytes.
	shared := &(*d.results[form].Load())[indexes[0]]
	if result := shared.Load(); result != nil {
		return *result
	}
	result := d.encode(indexes, form)
	shared.Store(&result)
	return result
}

func (d *Delivery) isWhole(indexes []int32, form streams.Form) bool {
	if form.Has(streams.Array) {
		return len(indexes) == len(d.All.Indexes)
	}
	first, last := indexes[0], indexes[len(indexes)-1]
	return int(last-first) == len(indexes)-1 &&
		(first == 0 || !d.Items.Together(first-1, first)) &&
		(int(last) == len(d.All.Indexes)-1 || !d.Items.Together(last, last+1))
}

func (d *Delivery) encode(indexes []int32, form streams.Form) Result {
	object := d.body(indexes)
	removed, cursor := form.Has(streams.IncludeRemoved) && !d.stream.SaysRemoved, form.Has(streams.IncludeCursor)
	timestamp := form.Has(streams.IncludeTimestamp)
	if timestamp && bytes.Contains(object, []byte(`"blockTimestamp"`)) { // some nodes give one, not always in hex
		object, timestamp = streams.ReplaceField(object, "blockTimestamp", streams.AppendUint(nil, "", d.time)), false
	}
	if !timestamp && !removed && !cursor {
		return Result{Body: object}
	}
	tail := make([]byte, 0, 128)
	if timestamp {
		tail = streams.AppendUint(tail, `,"blockTimestamp":`, d.time)
	}
	if removed {
		tail = strconv.AppendBool(append(tail, `,"removed":`...), d.back)
	}
	if cursor {
		tail = append(AppendCursor(append(tail, `,"cursor":"`...), d.stream.ID, d.past(indexes[0])), '"')
	}
	return Result{Body: object[:len(object)-1], Tail: append(tail, '}')}
}

// body is what a stream made of some items.
type body struct {
	indexes []int32
	json    []byte
}

// body encodes items, once for all who take the same many or large ones, in whatever form.
func (d *Delivery) body(indexes []int32) []byte {
	n, cost := streams.Notification{Block: d.block, Removed: d.back}, 0
	var key streams.Key
	for _, index := range indexes {
		cost += d.Items.Cost(index)
		key += streams.KeyOf(index)
	}
	if cost < worthSharing {
		return d.Items.Encode(indexes, n)
	}
	known, _ := d.bodies.get(uint64(key))
	if !slices.Equal(known.indexes, indexes) {
		known = body{indexes, d.Items.Encode(indexes, n)}
		d.bodies.put(uint64(key), known, len(known.json), maxBodiesBytes)
	}
	return known.json
}
