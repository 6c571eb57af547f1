// Package journaltest is a real journal, in memory, with made-up blocks. It needs
// no node and no clock, so delivery can be tested on it under testing/synctest.
package journaltest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/streams/accounts"
	"github.com/ethpush/ethpush/internal/streams/receipts"
)

// The compressor makes a channel on first use, and one made in a bubble can't leave it.
var _ = record.EncodeDerived(&chain.Derived{})

// Journal ends with the test. It starts with Root, which has no receipts and no changes.
type Journal struct {
	*journal.Journal
	Root chain.Header

	t          testing.TB
	beforeRead atomic.Pointer[func(method string) error]
}

// New returns a journal whose source provides every part.
func New(t testing.TB) *Journal {
	opened, err := journal.Open("data", journal.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = opened.Close() })
	j := &Journal{Journal: opened, t: t}
	j.Root = j.Add(chain.Header{Ref: chain.Ref{Number: 9, Hash: common.Hash{9}}}, "root", 0)
	j.Must(chain.Update{
		Source:  &chain.SourceInfo{Name: "made up", Preimages: true, SystemCalls: true},
		Derived: []chain.BlockDerived{{Block: j.Root.Ref, Derived: &chain.Derived{}}},
	})
	return j
}

// Must applies an update.
func (j *Journal) Must(u chain.Update) {
	j.t.Helper()
	if err := j.Apply(context.Background(), u); err != nil {
		j.t.Fatal(err)
	}
}

// Child returns the header that Add would give a block.
func Child(parent chain.Header, name string) chain.Header {
	return chain.Header{Ref: chain.Ref{Number: parent.Number + 1, Hash: crypto.Keccak256Hash([]byte(name))}, Parent: parent.Hash}
}

// TxHash returns the hash that Add gives a block's transaction.
func TxHash(block chain.Header, index int) common.Hash {
	return crypto.Keccak256Hash(block.Hash[:], fmt.Append(nil, index))
}

// Add makes a new block, with that many receipts, the head. The receipts of block "a" are called "a0", "a1" and so on.
func (j *Journal) Add(parent chain.Header, name string, size int) chain.Header {
	j.t.Helper()
	b := &chain.Block{Header: Child(parent, name), HeaderJSON: []byte("{}")}
	for i := range size {
		receipt, err := chain.ParseReceipt(fmt.Appendf(nil, `{"transactionHash":%q,"name":"%s%d"}`, TxHash(b.Header, i), name, i))
		if err != nil {
			j.t.Fatal(err)
		}
		b.Receipts = append(b.Receipts, receipt)
	}
	j.Must(chain.Update{Blocks: []*chain.Block{b}, Head: &b.Ref})
	return b.Header
}

// Derive gives a block its derived data: one change of a balance, unless that is lacking.
func (j *Journal) Derive(block chain.Header, lacks chain.Parts) {
	j.t.Helper()
	d := &chain.Derived{Lacks: lacks}
	if !d.Missing() {
		d.Changes = []chain.Change{{Step: chain.Step{Phase: chain.Withdrawals}, Field: chain.Balance, Value: []byte{1}}}
	}
	j.Must(chain.Update{Derived: []chain.BlockDerived{{Block: block.Ref, Derived: d}}})
}

// BeforeRead has Block and RawBlock call hook first, with their own name. It may wait, or fail the read.
func (j *Journal) BeforeRead(hook func(method string) error) { j.beforeRead.Store(&hook) }

func hooked[T any](j *Journal, method string, read func(chain.Ref) (*T, error), ref chain.Ref) (*T, error) {
	if hook := j.beforeRead.Load(); hook != nil {
		if err := (*hook)(method); err != nil {
			return nil, err
		}
	}
	return read(ref)
}

// Block is the journal's, after the hook.
func (j *Journal) Block(ref chain.Ref) (*chain.Block, error) {
	return hooked(j, "Block", j.Journal.Block, ref)
}

// RawBlock is the journal's, after the hook.
func (j *Journal) RawBlock(ref chain.Ref) (*chain.RawBlock, error) {
	return hooked(j, "RawBlock", j.Journal.RawBlock, ref)
}

// Router returns a router on the journal, for receipts and account updates, with one core.
func (j *Journal) Router() *walk.Router {
	return walk.NewRouter(j, streams.Catalog{receipts.Stream, accounts.Stream}, func(context.Context) error { return nil }, fair.NewSemaphore(1))
}

// Start parses a filter, and starts its walker.
func Start(r *walk.Router, s *streams.Stream, filter string) (*walk.Walker, error) {
	request, start, err := s.Parse(streams.Polled, [][]byte{[]byte(filter)}, 100_000)
	if err != nil {
		return nil, err
	}
	return r.Start(context.Background(), request, start, fair.NewClient(nil))
}

// Bytes returns each result in one piece.
func Bytes(results []walk.Result) (whole [][]byte) {
	for _, r := range results {
		whole = append(whole, r.Bytes())
	}
	return whole
}

// Names describes results in brief: a receipt by its name, a change of block 11 as
// "change11", a removal with "-" before that, and the marker of block 11 as "@11".
func Names(results [][]byte) string {
	var names []string
	for _, raw := range results {
		var result struct {
			Name        string
			BlockNumber uint64
			Removed     bool
			Progress    *struct{ BlockNumber hexutil.Uint64 }
		}
		switch err := json.Unmarshal(raw, &result); {
		case err != nil:
			result.Name = string(raw)
		case result.Progress != nil:
			result.Name = fmt.Sprint("@", uint64(result.Progress.BlockNumber))
		case result.Name == "":
			result.Name = fmt.Sprint("change", result.BlockNumber)
		}
		if result.Removed {
			result.Name = "-" + result.Name
		}
		names = append(names, result.Name)
	}
	return strings.Join(names, " ")
}
