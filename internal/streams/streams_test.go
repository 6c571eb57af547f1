package streams_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/streams/accounts"
	"github.com/ethpush/ethpush/internal/streams/heads"
	"github.com/ethpush/ethpush/internal/streams/logs"
	"github.com/ethpush/ethpush/internal/streams/receipts"
)

// world draws from so few addresses and words that filters and items often meet.
type world struct{ *rand.Rand }

func (w world) address() common.Address { return common.Address{0xaa, 19: byte(w.IntN(4))} }

func (w world) word() common.Hash {
	if w.IntN(2) == 0 {
		return common.BytesToHash(w.address().Bytes())
	}
	return common.Hash{byte(1 + w.IntN(3))}
}

func (w world) input() hexutil.Bytes {
	switch w.IntN(4) {
	case 0:
		return w.address().Bytes()
	case 1:
		return w.word().Bytes()
	case 2:
		return append([]byte{1, 2, 3}, w.address().Bytes()...)
	}
	return append(w.word().Bytes(), w.word().Bytes()...)
}

// some returns nil, which is null in JSON, or a short list.
func some[T any](w world, one func() T) (list []T) {
	for range w.IntN(4) {
		list = append(list, one())
	}
	return list
}

var (
	filtered     = []*streams.Stream{receipts.Stream, accounts.Stream, logs.Stream}
	entryKeys    = []string{"from", "to", "topic"}
	selectorKeys = []string{"nonce", "balance", "code", "storage"}
)

func (w world) params(s *streams.Stream) []any {
	switch s {
	case receipts.Stream:
		entry := func() any {
			return map[string]any{entryKeys[w.IntN(3)]: w.address(), entryKeys[w.IntN(3)]: w.address()}
		}
		return []any{map[string]any{"addresses": some(w, entry), "transactionHashes": some(w, w.word)}}
	case logs.Stream:
		return []any{map[string]any{"address": some(w, w.address), "topics": some(w, func() any { return some(w, w.word) })}}
	}
	selector := map[string]any{selectorKeys[w.IntN(4)]: w.IntN(2) == 0, "storageSlots": some(w, w.word), "preKeccak256StorageKey": some(w, w.input)}
	return []any{selector, some(w, w.address)}
}

// oneBlock is a journal of a single block.
type oneBlock struct{ block *chain.Block }

func (j oneBlock) Block(chain.Ref) (*chain.Block, error)       { return j.block, nil }
func (j oneBlock) RawBlock(chain.Ref) (*chain.RawBlock, error) { return j.block.Raw(), nil }

// item returns a random item's keys, and whether a filter matches it.
func (w world) item(t *testing.T, s *streams.Stream) (keys func(func(streams.Key)), matches func(streams.AnyFilter) bool) {
	log := func() chain.Log { return chain.Log{Address: w.address(), Topics: some(w, w.word)} }
	r := chain.Receipt{TxHash: w.word(), From: w.address(), To: w.address(), HasFrom: true, HasTo: w.IntN(8) > 0, Logs: some(w, log)}
	if s == logs.Stream {
		r.Logs = []chain.Log{log()}
	}
	c := chain.Change{Address: w.address(), Field: chain.Field(1 + w.IntN(4))}
	if c.Destroyed = c.Field == chain.Code && w.IntN(2) == 0; c.Field == chain.Storage {
		c.Slot, c.Preimages = w.word(), some(w, func() []byte { return w.input() })
	}
	items, err := s.Items(streams.Block{
		Ref: chain.Ref{Number: 1}, Journal: oneBlock{&chain.Block{Receipts: []chain.Receipt{r}}}, Derived: &chain.Derived{Changes: []chain.Change{c}},
	})
	if err != nil || items.Len() != 1 {
		t.Fatalf("got %v, %v", items, err)
	}
	return func(yield func(streams.Key)) { items.Keys(0, yield) },
		func(f streams.AnyFilter) bool { return len(items.Select([]int32{0}, f)) == 1 }
}

func encode(t testing.TB, params ...any) (raw [][]byte) {
	for _, param := range params {
		text, err := json.Marshal(param)
		if err != nil {
			t.Fatal(err)
		}
		raw = append(raw, text)
	}
	return raw
}

func TestTheIndexFindsEveryFilterThatMatchesAndNoneThatHasLeft(t *testing.T) {
	for _, s := range filtered {
		w := world{rand.New(rand.NewPCG(1, uint64(s.ID)))}
		var (
			index   streams.Index[streams.Request]
			members = map[*streams.Request]bool{}
			matched int
		)
		for range 3000 {
			if r, _, err := s.Parse(streams.Pushed, encode(t, w.params(s)...), 100); err == nil && r.Filter != nil {
				index.Add(&r, r.Filter)
				members[&r] = true
			}
			found := map[*streams.Request]bool{}
			keys, matches := w.item(t, s)
			keys(func(key streams.Key) { index.Find(key, func(r *streams.Request) { found[r] = true }) })
			for r := range found {
				if !members[r] {
					t.Fatalf("%s: found %+v, which has left", s.Name, r.Filter)
				}
			}
			for r := range members {
				if matches(r.Filter) {
					if matched++; !found[r] {
						t.Fatalf("%s: missed %+v", s.Name, r.Filter)
					}
				}
			}
			if len(members) > 20 {
				for r := range members {
					index.Remove(r, r.Filter)
					delete(members, r)
					break
				}
			}
		}
		for r := range members {
			index.Remove(r, r.Filter)
		}
		if matched < 1000 || !index.Empty() || index.Shared() > 0 {
			t.Errorf("%s: %d matches, and keys left in the index", s.Name, matched)
		}
	}
}

func TestALongListMatchesAsAShortOneDoes(t *testing.T) {
	for s, key := range map[*streams.Stream]string{receipts.Stream: "addresses", accounts.Stream: "preKeccak256StorageKey"} {
		w, matched := world{rand.New(rand.NewPCG(2, uint64(s.ID)))}, 0
		for range 2000 {
			params := w.params(s)
			short, _, err := s.Parse(streams.Pushed, encode(t, params...), 100)
			if err != nil || short.Filter == nil {
				continue
			}
			var list []any
			if err := json.Unmarshal(encode(t, params[0].(map[string]any)[key])[0], &list); err != nil {
				t.Fatal(err)
			}
			for i := range streams.ShortList + 1 { // addresses that no item has
				list = append(list, common.Address{0xbb, byte(i)})
			}
			params[0].(map[string]any)[key] = list
			long, _, err := s.Parse(streams.Pushed, encode(t, params...), 100)
			if _, matches := w.item(t, s); err != nil || matches(long.Filter) != matches(short.Filter) {
				t.Fatalf("%s: %v differs from its short form: %v", s.Name, params, err)
			} else if matches(short.Filter) {
				matched++
			}
		}
		if matched < 100 {
			t.Errorf("%s: only %d matches", s.Name, matched)
		}
	}
}

func FuzzParse(f *testing.F) {
	w := world{rand.New(rand.NewPCG(1, 1))}
	for _, s := range append(filtered, receipts.Stream, accounts.Stream) {
		params := encode(f, append(w.params(s), nil)...)
		f.Add(uint8(s.ID), params[0], params[1])
	}
	f.Add(uint8(accounts.Stream.ID), []byte(`{"FromBlock":"0x1","finality":3,"progress":0.5,"cursor":"x","includeCursor":false}`), []byte("null"))
	f.Fuzz(func(t *testing.T, stream uint8, first, second []byte) {
		if !json.Valid(first) || !json.Valid(second) {
			return
		}
		const most = 8
		r, _, err := streams.Catalog(append(filtered, heads.Stream)).ByID(streams.ID(1+(stream-1)%4)).Parse(streams.Pushed, [][]byte{first, second}, most)
		if bad, ok := errors.AsType[*api.Error](err); ok && bad.Code == api.CodeInvalidParams || errors.Is(err, streams.ErrTooManyEntries) {
			return
		}
		if err != nil || r.Entries > most || r.Progress < 0 {
			t.Fatalf("got %+v, %v", r, err)
		}
		if r.Filter != nil {
			var index streams.Index[streams.Request]
			if index.Add(&r, r.Filter); index.Empty() {
				t.Errorf("%+v can match nothing", r.Filter)
			}
		}
	})
}

// Time and memory should grow in step with the entries.
func BenchmarkLargeFilter(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		addresses, random := make([]common.Address, size), rand.NewChaCha8([32]byte{})
		for i := range addresses {
			_, _ = random.Read(addresses[i][:])
		}
		params := encode(b, map[string]any{"addresses": addresses})
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				r, _, err := receipts.Stream.Parse(streams.Pushed, params, size)
				if err != nil {
					b.Fatal(err)
				}
				new(streams.Index[streams.Request]).Add(&r, r.Filter)
			}
		})
	}
}

func TestTwoStreamsMayNotShareAnIDOrAName(t *testing.T) {
	catalog := streams.Catalog(filtered)
	if err := catalog.Check(); err != nil {
		t.Error(err)
	}
	for _, spec := range []streams.Spec{{ID: logs.Stream.ID, Name: "new"}, {ID: 99, Name: logs.Stream.Name}} {
		if append(catalog, &streams.Stream{Spec: spec}).Check() == nil {
			t.Errorf("%+v was accepted", spec)
		}
	}
}
