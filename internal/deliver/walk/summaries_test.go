package walk_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/summary"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/store/lists"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/streams/accounts"
	"github.com/ethpush/ethpush/internal/streams/logs"
	"github.com/ethpush/ethpush/internal/streams/receipts"
	"github.com/ethpush/ethpush/internal/streams/transfers"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/journaltest"
)

type object = map[string]any

const listName = "wallets"

var listOwners = lists.Owners{"owner"}

// world draws from so few values that a filter matches some blocks, and so many that it doesn't match most.
type world struct{ *rand.Rand }

func oneOf[T any](w world, values ...T) T { return values[w.IntN(len(values))] }

func several[T any](w world, most int, one func() T) (list []T) {
	for range w.IntN(most + 1) {
		list = append(list, one())
	}
	return list
}

func nthAddress(n int) common.Address {
	if n == 0 {
		return common.Address{}
	}
	return common.Address(crypto.Keccak256([]byte{byte(n)}))
}

func (w world) address() common.Address { return nthAddress(w.IntN(16)) }

// party is an address, or now and then the list.
func (w world) party() any {
	if w.IntN(12) == 0 {
		return api.ListPrefix + listName
	}
	return w.address()
}

func (w world) padded() common.Hash { return common.BytesToHash(w.address().Bytes()) }

func (w world) word() common.Hash {
	return oneOf(w, w.padded(), common.Hash{31: byte(w.IntN(4))}, crypto.Keccak256Hash([]byte{byte(w.IntN(4)), 0}))
}

func (w world) input() hexutil.Bytes {
	return oneOf(w, w.address().Bytes(), w.word().Bytes(), []byte{byte(w.IntN(4))},
		append(make([]byte, w.IntN(40)), w.address().Bytes()...), append(w.word().Bytes(), w.word().Bytes()...))
}

func (w world) log() object {
	event := func(signature string) common.Hash { return crypto.Keccak256Hash([]byte(signature)) }
	return object{"address": oneOf(w, w.address(), nthAddress(1)), "data": common.Hash{31: 1}, "topics": oneOf(w, several(w, 4, w.word),
		[]common.Hash{event("Transfer(address,address,uint256)"), w.padded(), w.padded()},
		[]common.Hash{event(oneOf(w, "Deposit(address,uint256)", "Withdrawal(address,uint256)")), w.padded()})}
}

func (w world) block(parent chain.Header) *chain.Block {
	b := &chain.Block{Header: journaltest.Child(parent, fmt.Sprint(w.Uint64())), HeaderJSON: []byte("{}")}
	if w.IntN(12) == 0 { // a skipped height
		b.Hash = b.Parent
		return b
	}
	b.Receipts = several(w, 2, func() chain.Receipt {
		receipt := object{"transactionHash": w.word(), "from": w.address(), oneOf(w, "to", "contractAddress"): w.address(), "logs": several(w, 2, w.log)}
		return testkit.Must(chain.ParseReceipt(testkit.Must(json.Marshal(receipt))))
	})
	return b
}

func (w world) derived() *chain.Derived {
	d, step := new(chain.Derived), chain.Step{Phase: chain.Withdrawals}
	if w.IntN(5) == 0 {
		d.Lacks = oneOf(w, chain.AllParts, chain.Preimages, chain.SystemParts, chain.EtherTransfers)
	}
	if d.Missing() {
		return d
	}
	for _, field := range []chain.Field{chain.Nonce, chain.Balance, chain.Code, chain.Storage} {
		c := chain.Change{Step: step, Address: w.address(), Field: field, Value: []byte{1}, Destroyed: field == chain.Code && w.IntN(2) == 0}
		if field == chain.Storage {
			c.Slot, c.Preimages = w.word(), several(w, 2, func() []byte { return w.input() })
		}
		if w.IntN(3) > 0 {
			d.Changes = append(d.Changes, c)
		}
	}
	chain.SortChanges(d.Changes)
	if !d.Lacks.Overlaps(chain.EtherTransfers) && w.IntN(2) == 0 {
		d.Transfers = []chain.Transfer{{Step: step, Kind: chain.Internal, From: w.address(), To: w.address(), HasFrom: true, HasTo: true}}
	}
	return d
}

var (
	transfersStream = transfers.New([]common.Address{nthAddress(1)})
	searchable      = streams.Catalog{receipts.Stream, accounts.Stream, logs.Stream, transfersStream}
)

func (w world) params(s *streams.Stream) (params [][]byte) {
	entries := func(keys ...string) []any {
		return several(w, 2, func() any {
			return oneOf[any](w, w.party(), object{oneOf(w, keys...): w.party(), oneOf(w, keys...): w.address()})
		})
	}
	var filter object
	switch s {
	case receipts.Stream:
		filter = object{"addresses": entries("from", "to", "topic"), "transactionHashes": several(w, 1, w.word)}
	case logs.Stream:
		filter = object{"address": several(w, 2, w.address), "topics": several(w, 2, func() any { return several(w, 2, w.word) })}
	case transfersStream:
		kinds := oneOf(w, nil, []string{"erc20"}, []string{"internal"})
		filter = object{"addresses": entries("from", "to"), "kinds": kinds, "tokens": several(w, 1, w.party)}
	default:
		field, key := oneOf(w, "nonce", "balance", "code", "storage"), func() any { return oneOf[any](w, w.input(), w.input(), w.party()) }
		filter = object{field: w.IntN(2) == 0, "storageSlots": several(w, 1, w.word), "preKeccak256StorageKey": several(w, 2, key)}
		params = append(params, testkit.Must(json.Marshal(several(w, 2, w.party))))
	}
	filter["includeCursor"], filter["includeRemoved"], filter["fromBlock"] = true, w.IntN(4) > 0, "earliest"
	filter["finality"], filter["progress"] = oneOf(w, 0, 0, 2), oneOf[any](w, nil, 0, 3600)
	return slices.Insert(params, 0, testkit.Must(json.Marshal(filter)))
}

// server is a journal with some subscribers. It counts the blocks that they pass over.
type server struct {
	*journal.Journal
	opts        journal.Options
	router      *walk.Router
	subscribers []*subscriber
	passed      int
}

func newServer(t *testing.T, noSummaries bool, addressLists *lists.Lists) *server {
	s := &server{opts: journal.Options{FS: vfs.NewMem(), NoSummaries: noSummaries}}
	s.router = walk.NewRouter(nil, searchable, func(context.Context) error { return nil }, fair.NewSemaphore(1))
	s.router.Lists = addressLists
	s.open()
	t.Cleanup(func() { testkit.OK(t, s.Close()) })
	return s
}

func (s *server) open() {
	s.Journal = testkit.Must(journal.Open("data", s.opts))
	s.router.Blocks = afterPassing{s.Journal, func(passed uint64) { s.passed += int(passed) }}
}

func (s *server) subscribe(t *testing.T, request streams.Request, start streams.Start) {
	budget := walk.Budget{Bytes: 1 << 20, Time: time.Hour, Client: fair.NewClient(nil)}
	walker := testkit.Must(s.router.Start(t.Context(), request, start, budget.Client))
	s.subscribers = append(s.subscribers, &subscriber{t: t, walker: walker, budget: budget})
}

// take returns a subscriber's next page, its error and its position. After a gap it goes on.
func (s *server) take(index, items int) string {
	sub := s.subscribers[index]
	sub.results, sub.budget.Items, s.passed = nil, items, 0
	arrived, err := s.router.Deliver(sub.t.Context(), sub, sub.budget)
	page := fmt.Sprintf("%s\n%v, arrived: %t, at %s", sub.results, err, arrived != nil, sub.walker.Cursor())
	if gap, ok := errors.AsType[*api.Error](err); ok && gap.Code == api.CodeGap {
		testkit.OK(sub.t, s.router.Seek(sub.walker, gap.Details().Cursor))
	}
	return page
}

// update extends the chain or replaces its end, and gives some of its blocks derived data, anew or again.
func (w world) update(blocks *[]chain.Header, head chain.Header) (u chain.Update) {
	parent := oneOf(w, head, head, head, oneOf(w, (*blocks)[max(len(*blocks)-6, 0):]...))
	for range 1 + w.IntN(8) {
		b := w.block(parent)
		u.Blocks, u.Head, parent, *blocks = append(u.Blocks, b), &b.Ref, b.Header, append(*blocks, b.Header)
	}
	for _, b := range (*blocks)[max(len(*blocks)-20, 1):] {
		if w.IntN(6) > 0 {
			u.Derived = append(u.Derived, chain.BlockDerived{Block: b.Ref, Derived: w.derived(), Replace: w.IntN(20) == 0})
		}
	}
	if w.IntN(4) == 0 {
		u.Source = &chain.SourceInfo{Name: oneOf(w, "replay", "replay", "replay", "", chain.SourceOff), Preimages: true, SystemCalls: w.IntN(4) > 0}
	}
	return u
}

// twins are two servers with the same chain, list and subscribers, one of which has summaries.
type twins struct {
	world
	t             *testing.T
	with, without *server
	lists         *lists.Lists
	blocks        []chain.Header
	filters       [][][]byte
}

func newTwins(t *testing.T, seed uint64) *twins {
	store := testkit.Must(lists.Open("lists", time.Hour, kv.Options{FS: vfs.NewMem(), Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { testkit.OK(t, store.Close()) })
	root := chain.Header{Ref: chain.Ref{Number: 9, Hash: common.Hash{9}}, Parent: common.Hash{8}}
	tw := &twins{world: world{rand.New(rand.NewPCG(seed, 0))}, t: t, lists: lists.New(store, lists.Alone(store)), blocks: []chain.Header{root}}
	tw.with, tw.without = newServer(t, false, tw.lists), newServer(t, true, tw.lists)
	tw.editList(lists.Add)
	tw.apply(chain.Update{
		Blocks: []*chain.Block{{Header: root}}, Head: &root.Ref, Derived: []chain.BlockDerived{{Block: root.Ref, Derived: &chain.Derived{}}},
		Source: &chain.SourceInfo{Name: "replay", Preimages: true, SystemCalls: true},
	})
	for len(tw.filters) < 80 {
		stream := searchable[len(tw.filters)%len(searchable)]
		params := tw.params(stream)
		request, start, err := stream.Parse(streams.Polled, params, 100)
		if err != nil || request.Filter == nil {
			continue
		}
		for _, ref := range request.Lists {
			ref.List = tw.lists.Find(listOwners, ref.Name)
		}
		tw.filters = append(tw.filters, params)
		tw.with.subscribe(t, request, start)
		tw.without.subscribe(t, request, start)
	}
	return tw
}

func (tw *twins) apply(u chain.Update) {
	testkit.OK(tw.t, errors.Join(tw.with.Apply(tw.t.Context(), u), tw.without.Apply(tw.t.Context(), u)))
}

func (tw *twins) editList(op lists.Op) {
	_, _, err := tw.lists.Edit(tw.t.Context(), lists.Edit{
		Op: op, Owners: listOwners, Name: listName, Addresses: []common.Address{tw.address()}, Admit: func(_, _, _ lists.Usage) error { return nil },
	})
	testkit.OK(tw.t, err)
}

// step changes the chain and the list. Now and then an earlier release takes over, or gives way, or a subscriber takes another's cursor.
func (tw *twins) step() {
	tw.editList(oneOf(tw.world, lists.Add, lists.Remove))
	tw.apply(tw.update(&tw.blocks, tw.with.View().Head))
	if s := tw.with; tw.IntN(8) == 0 {
		testkit.OK(tw.t, s.Close())
		s.opts.NoSummaries = !s.opts.NoSummaries
		s.open()
	} else {
		s.Summarize(tw.t.Context())
	}
	for range 8 {
		i := tw.IntN(len(tw.filters) - len(searchable))
		for _, s := range []*server{tw.with, tw.without} {
			testkit.OK(tw.t, s.router.Seek(s.subscribers[i].walker, s.subscribers[i+len(searchable)].walker.Cursor()))
		}
	}
}

func TestAWalkGetsTheSameWithSummariesAsWithout(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	for seed := range uint64(6) {
		tw := newTwins(t, seed)
		for range 16 {
			tw.step()
			for i, filter := range tw.filters {
				for range tw.IntN(4) {
					stream, items := searchable[i%len(searchable)].Name, oneOf(tw.world, 1, 3, 100, 100)
					got, want := tw.with.take(i, items), tw.without.take(i, items)
					if got != want {
						t.Fatalf("seed %d, %s %s:\ngot  %s\nwant %s", seed, stream, filter, got, want)
					}
					seen["blocks passed over for "+stream] += tw.with.passed
					for _, part := range []string{`"removed":true`, `"removed":false`, `"progress"`, "lack"} {
						seen[part] += strings.Count(want, part)
					}
				}
			}
		}
	}
	for what, count := range seen {
		if count < 100 {
			t.Errorf("only %d of %s, in %v", count, what, seen)
		}
	}
}

func TestASearchReadsOnlyTheBlockThatMatches(t *testing.T) {
	j := journaltest.New(t)
	blocks, reads := []chain.Header{j.Root}, 0
	for i := range 50 {
		blocks = append(blocks, j.Add(blocks[i], fmt.Sprint("b", i, "."), 3))
	}
	j.BeforeRead(func(string) error { reads++; return nil })
	s := subscribe(t, j.Router(), receipts.Stream, fmt.Sprintf(`{"fromBlock":"earliest","transactionHashes":[%q]}`, journaltest.TxHash(blocks[21], 2)))
	s.budget.Time = time.Hour
	if s.gets("b20.2", true); reads != 1 {
		t.Errorf("it read %d blocks", reads)
	}
}

// afterPassing is a journal that calls back each time that a walk has read summaries, with how many blocks it may pass over.
type afterPassing struct {
	walk.Blocks
	then func(passed uint64)
}

func (b afterPassing) PassOver(first, end uint64, wanted func(*summary.Block) bool) (uint64, error) {
	stop, err := b.Blocks.PassOver(first, end, wanted)
	b.then(stop - first)
	return stop, err
}

func TestSummariesDoNotSpeakForABranchThatCameAfterThem(t *testing.T) {
	j := journaltest.New(t)
	r, reorg := j.Router(), sync.OnceFunc(func() { j.Add(j.Root, "b", 1) })
	r.Blocks = afterPassing{j, func(uint64) { reorg() }}
	s := subscribe(t, r, receipts.Stream, fmt.Sprintf(`{"transactionHashes":[%q]}`, journaltest.TxHash(journaltest.Child(j.Root, "b"), 0)))
	s.budget.Time = time.Hour
	j.Add(j.Root, "a", 1)
	s.gets("b0", true)
}

func TestOneMoveReadsOnlySoManySummaries(t *testing.T) {
	const blocks = 2500
	j, u, moves := journaltest.New(t), chain.Update{}, []uint64{}
	r := j.Router()
	r.Blocks = afterPassing{j, func(passed uint64) { moves = append(moves, passed) }}
	s := subscribe(t, r, receipts.Stream, fmt.Sprintf(`{"addresses":[%q]}`, nthAddress(1)))
	for parent := j.Root; len(u.Blocks) < blocks; {
		parent = journaltest.Child(parent, fmt.Sprint(parent.Number))
		u.Blocks, u.Head = append(u.Blocks, &chain.Block{Header: parent}), new(parent.Ref)
	}
	j.Must(u)
	s.budget.Time = time.Hour
	if s.gets("", true); len(moves) != 2 || moves[0]+moves[1] != blocks {
		t.Errorf("the moves passed over %v blocks", moves)
	}
}
