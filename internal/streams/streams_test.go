package streams_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/streams/accounts"
	"github.com/ethpush/ethpush/internal/streams/heads"
	"github.com/ethpush/ethpush/internal/streams/logs"
	"github.com/ethpush/ethpush/internal/streams/receipts"
	"github.com/ethpush/ethpush/internal/streams/transfers"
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
	transfersStream = transfers.New(nil)
	filtered        = []*streams.Stream{receipts.Stream, accounts.Stream, logs.Stream, transfersStream}
	entryKeys       = []string{"from", "to", "topic"}
	selectorKeys    = []string{"nonce", "balance", "code", "storage"}
)

func (w world) params(s *streams.Stream) []any {
	switch s {
	case receipts.Stream:
		entry := func() any {
			if w.IntN(4) == 0 {
				return w.address()
			}
			return map[string]any{entryKeys[w.IntN(3)]: w.address(), entryKeys[w.IntN(3)]: w.address()}
		}
		return []any{map[string]any{"addresses": some(w, entry), "transactionHashes": some(w, w.word)}}
	case transfersStream:
		entry := func() any {
			return []any{w.address(), map[string]any{entryKeys[w.IntN(2)]: w.address(), entryKeys[w.IntN(2)]: w.address()}}[w.IntN(2)]
		}
		kind := func() string { return chain.TransferKindNames[w.IntN(len(chain.TransferKindNames))] }
		return []any{map[string]any{"addresses": some(w, entry), "kinds": some(w, kind), "tokens": some(w, w.address)}}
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
	var ether []chain.Transfer
	if s == transfersStream && w.IntN(2) == 0 {
		ether = []chain.Transfer{{Kind: chain.TransferKind(1 + w.IntN(7)), From: w.address(), To: w.address(), HasFrom: w.IntN(4) > 0, HasTo: w.IntN(4) > 0}}
	} else if s == transfersStream {
		topics := []common.Hash{params.EthTransferLogEvent, {}, common.BytesToHash(w.address().Bytes())}
		r.Logs = []chain.Log{{Address: w.address(), Topics: topics, JSON: fmt.Appendf(nil, `{"data":"%s"}`, w.word())}}
	}
	c := chain.Change{Address: w.address(), Field: chain.Field(1 + w.IntN(4))}
	if c.Destroyed = c.Field == chain.Code && w.IntN(2) == 0; c.Field == chain.Storage {
		c.Slot, c.Preimages = w.word(), some(w, func() []byte { return w.input() })
	}
	items, err := s.Items(streams.Block{
		Ref: chain.Ref{Number: 1}, Journal: oneBlock{&chain.Block{Receipts: []chain.Receipt{r}}}, Derived: &chain.Derived{Changes: []chain.Change{c}, Transfers: ether},
	})
	if err != nil || items.Len() != 1 {
		t.Fatalf("got %v, %v", items, err)
	}
	return func(yield func(streams.Key)) { items.Keys(0, yield) },
		func(f streams.AnyFilter) bool { return items.Match(0, f, false) }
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

func setOf(keys func(func(streams.Key))) map[streams.Key]bool {
	set := map[streams.Key]bool{}
	keys(func(key streams.Key) { set[key] = true })
	return set
}

func shareAKey(a, b func(func(streams.Key))) (shared bool) {
	set := setOf(a)
	b(func(key streams.Key) { shared = shared || set[key] })
	return shared
}

func TestAFilterSharesAKeyWithEveryItemThatItMatches(t *testing.T) {
	for _, s := range filtered {
		w, matched := world{rand.New(rand.NewPCG(1, uint64(s.ID)))}, 0
		for range 1000 {
			r, _, err := s.Parse(streams.Pushed, encode(t, w.params(s)...), 100)
			if err != nil || r.Filter == nil {
				continue
			}
			for range 20 {
				if keys, matches := w.item(t, s); matches(r.Filter) {
					if matched++; !shareAKey(r.Filter.Keys, keys) {
						t.Fatalf("%s: %+v would miss an item", s.Name, r.Filter)
					}
				}
			}
		}
		if matched < 1000 {
			t.Errorf("%s: only %d matches", s.Name, matched)
		}
	}
}

func TestAFilterSharesNoKeyWithTheCommonItemsThatItTurnsAway(t *testing.T) {
	token, unused, transfer := common.Address{1}, common.Address{2}, common.Hash{3}
	block := streams.Block{
		Journal: oneBlock{&chain.Block{Receipts: []chain.Receipt{{Logs: []chain.Log{{Address: token, Topics: []common.Hash{transfer, {}, {}}}}}}}},
		Derived: &chain.Derived{Changes: []chain.Change{{Address: token, Field: chain.Storage, Preimages: [][]byte{make([]byte, 64)}}}},
	}
	for s, params := range map[*streams.Stream][]any{
		logs.Stream:     {map[string]any{"topics": []any{transfer, nil, nil, nil}}},
		accounts.Stream: {map[string]any{"preKeccak256StorageKey": []common.Hash{{}, {1}}}, unused},
	} {
		r, _, err := s.Parse(streams.Pushed, encode(t, params...), 100)
		items, _ := s.Items(block)
		if err != nil || shareAKey(r.Filter.Keys, func(yield func(streams.Key)) { items.Keys(0, yield) }) {
			t.Errorf("%s: %v would be tried on every block: %v", s.Name, params, err)
		}
	}
}

func TestManyValuesMatchAsAFewDo(t *testing.T) {
	const key = "preKeccak256StorageKey"
	s, w, matched := accounts.Stream, world{rand.New(rand.NewPCG(2, 2))}, 0
	for range 1000 {
		params := w.params(s)
		few, _, err := s.Parse(streams.Pushed, encode(t, params...), 100)
		if err != nil || few.Filter == nil {
			continue
		}
		selector := params[0].(map[string]any)
		values := selector[key].([]hexutil.Bytes)
		for i := range 40 { // that no item has
			values = append(values, hexutil.Bytes{0xbb, byte(i)})
		}
		selector[key] = values
		many, _, err := s.Parse(streams.Pushed, encode(t, params...), 100)
		if _, matches := w.item(t, s); err != nil || matches(many.Filter) != matches(few.Filter) {
			t.Fatalf("%v differs from its short form: %v", params, err)
		} else if matches(few.Filter) {
			matched++
		}
	}
	if matched < 100 {
		t.Errorf("only %d matches", matched)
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
		r, _, err := streams.Catalog(append(filtered, heads.Stream)).ByID(streams.ID(1+(stream-1)%5)).Parse(streams.Pushed, [][]byte{first, second}, most)
		if bad, ok := errors.AsType[*api.Error](err); ok && bad.Code == api.CodeInvalidParams || errors.Is(err, streams.ErrTooManyEntries) {
			return
		}
		if err != nil || r.Entries > 4*most || r.Progress < 0 {
			t.Fatalf("got %+v, %v", r, err)
		}
		if r.Filter != nil && len(setOf(r.Filter.Keys)) == 0 {
			t.Errorf("%+v can match nothing", r.Filter)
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
				r.Filter.Keys(func(streams.Key) {})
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
