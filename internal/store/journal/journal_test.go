package journal

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/testkit"
)

func says(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v; want it to say %q", err, part)
		}
	}
}

func open(t testing.TB, opts Options) *Journal {
	t.Helper()
	if opts.FS == nil {
		opts.FS = vfs.NewMem()
	}
	j, err := Open("data", opts)
	testkit.OK(t, err)
	return j
}

// branch makes n blocks a second apart, each with one transaction of its own.
func branch(t testing.TB, parent chain.Header, name string, n int) (blocks []*chain.Block) {
	for range n {
		hash := crypto.Keccak256Hash(parent.Hash[:], []byte(name))
		receipt, err := chain.ParseReceipt(fmt.Appendf(nil, `{"transactionHash":%q}`, crypto.Keccak256Hash(hash[:]).Hex()))
		testkit.OK(t, err)
		parent = chain.Header{Ref: chain.Ref{Number: parent.Number + 1, Hash: hash}, Parent: parent.Hash, Time: parent.Time + 1}
		blocks = append(blocks, &chain.Block{Header: parent, HeaderJSON: []byte("{}"), Receipts: []chain.Receipt{receipt}})
	}
	return blocks
}

// root is just below the end of an era of the transaction index.
var root = chain.Header{Ref: chain.Ref{Number: 1<<eraBits - 3, Hash: common.Hash{1}}}

func to(blocks []*chain.Block) chain.Update {
	return chain.Update{Blocks: blocks, Head: &blocks[len(blocks)-1].Ref}
}

func derive(changes *chain.Derived, blocks ...*chain.Block) (u chain.Update) {
	for _, b := range blocks {
		u.Derived = append(u.Derived, chain.BlockDerived{Block: b.Ref, Derived: changes})
	}
	return u
}

// holds checks that the canonical chain is exactly these blocks.
func holds(t testing.TB, j *Journal, blocks []*chain.Block) {
	t.Helper()
	first, last := blocks[0], blocks[len(blocks)-1]
	if v := j.View(); v.Oldest != first.Header || v.Head != last.Header {
		t.Fatalf("holds %v to %v; want %v to %v", v.Oldest, v.Head, first.Ref, last.Ref)
	}
	for _, b := range blocks {
		if h, err := j.Canonical(b.Number); err != nil || h != b.Header {
			t.Fatalf("block %d is %v, %v; want %v", b.Number, h, err, b.Ref)
		}
		if receipt, err := j.Receipt(b.Receipts[0].TxHash); err != nil || !bytes.Equal(receipt, b.Receipts[0].JSON) {
			t.Fatalf("the receipt in block %d is %s, %v", b.Number, receipt, err)
		}
	}
	for _, outside := range []uint64{first.Number - 1, last.Number + 1} {
		if h, err := j.Canonical(outside); !errors.Is(err, ErrNotFound) {
			t.Fatalf("block %d is %v, %v", outside, h, err)
		}
	}
}

func TestTheHeadMovesBetweenBranches(t *testing.T) {
	j := open(t, Options{})
	defer j.Close()
	a := branch(t, root, "a", 6)
	b, c := branch(t, a[1].Header, "b", 2), branch(t, root, "c", 1)
	for _, want := range [][]*chain.Block{a, slices.Concat(a[:2], b), a[:3], c, a} {
		testkit.OK(t, j.Apply(t.Context(), to(want)))
		holds(t, j, want)
	}
	if got, err := j.Block(b[1].Ref); err != nil || got.Header != b[1].Header {
		t.Errorf("the abandoned block is %+v, %v", got, err)
	}
	if receipt, err := j.Receipt(b[0].Receipts[0].TxHash); !errors.Is(err, ErrNotFound) {
		t.Errorf("an abandoned transaction has the receipt %s, %v", receipt, err)
	}
}

func TestABlockIsStoredExtensibleOrCanonical(t *testing.T) {
	j := open(t, Options{})
	defer j.Close()
	a, abandoned := branch(t, root, "a", 3), branch(t, root, "b", 1)
	testkit.OK(t, errors.Join(j.Apply(t.Context(), to(abandoned)), j.Apply(t.Context(), to(a[:2]))))
	for ref, want := range map[chain.Ref][3]bool{
		root.Ref:         {false, true, true},
		a[0].Ref:         {true, true, true},
		abandoned[0].Ref: {true, true, false},
		a[2].Ref:         {},
		{}:               {},
	} {
		for i, ask := range []func(chain.Ref) (bool, error){j.Has, j.CanExtend, j.IsCanonical} {
			if got, err := ask(ref); err != nil || got != want[i] {
				t.Errorf("question %d about block %s: got %t, %v", i, ref, got, err)
			}
		}
	}
}

func TestAnUpdateIsWholeOrNothing(t *testing.T) {
	j := open(t, Options{})
	defer j.Close()
	a := branch(t, root, "a", 5)
	testkit.OK(t, j.Apply(t.Context(), to(a[:2])))
	says(t, j.Apply(t.Context(), to([]*chain.Block{a[2], a[4]})), "the parent of block")
	holds(t, j, a[:2])
	if _, err := j.Block(a[2].Ref); !errors.Is(err, ErrNotFound) {
		t.Errorf("half the update is there: %v", err)
	}
}

func TestFinalityStaysOnTheCanonicalChain(t *testing.T) {
	j := open(t, Options{})
	defer j.Close()
	a := branch(t, root, "a", 5)
	b := branch(t, a[1].Header, "b", 4)
	testkit.OK(t, j.Apply(t.Context(), to(a)))
	testkit.OK(t, j.Apply(t.Context(), chain.Update{Blocks: b, Safe: &a[3].Ref, Finalized: &b[0].Ref}))
	if v := j.View(); *v.Safe != a[3].Ref || v.Finalized != nil {
		t.Errorf("safe is %v and finalized %v", v.Safe, v.Finalized)
	}
	testkit.OK(t, j.Apply(t.Context(), to(b)))
	if v := j.View(); *v.Safe != a[1].Ref {
		t.Errorf("safe is %v; want the fork", v.Safe)
	}
}

func TestChangesAreReadyInOrderAndNeverReplaced(t *testing.T) {
	j := open(t, Options{})
	defer j.Close()
	a := branch(t, root, "a", 4)
	b := branch(t, a[0].Header, "b", 1)
	whole, missing := &chain.Derived{}, &chain.Derived{Lacks: chain.AllParts}
	for i, step := range []struct {
		update  chain.Update
		ready   chain.Ref
		pending int
	}{
		{to(a), root.Ref, 4},
		{derive(whole, a[1], a[3]), root.Ref, 2},
		{derive(whole, a[0]), a[1].Ref, 1},
		{derive(missing, a[1], a[2]), a[3].Ref, 0},
		{to(b), a[0].Ref, 1},
		{to(a), a[1].Ref, 2}, // the missing block gets another chance
		{derive(missing, a[2]), a[3].Ref, 1},
	} {
		testkit.OK(t, j.Apply(t.Context(), step.update))
		pending, err := j.Pending(10)
		if ready := j.View().Ready; err != nil || ready != step.ready.Number || len(pending) != step.pending {
			t.Fatalf("step %d: ready to %d with %v pending, %v; want %d with %d", i, ready, pending, err, step.ready.Number, step.pending)
		}
	}
	if got, err := j.Derived(a[1].Ref); err != nil || got.Missing() {
		t.Errorf("stored changes were replaced: %+v, %v", got, err)
	}
}

func TestStoredDataTakesOnlyTheTransfersThatItLacks(t *testing.T) {
	j := open(t, Options{})
	defer j.Close()
	a := branch(t, root, "a", 1)
	testkit.OK(t, j.Apply(t.Context(), to(a)))
	const old, completed = chain.Preimages | chain.EtherTransfers, chain.Preimages
	for _, step := range [][2]chain.Parts{{old, old}, {0, old}, {chain.EtherTransfers, old}, {completed, completed}, {old, completed}, {0, completed}} {
		testkit.OK(t, j.Apply(t.Context(), derive(&chain.Derived{Lacks: step[0]}, a[0])))
		if got, err := j.Derived(a[0].Ref); err != nil || got.Lacks != step[1] {
			t.Errorf("after data that lacks %b: got %+v, %v; want it to lack %b", step[0], got, err, step[1])
		}
	}
}

func TestMissingDataGivesWayToDataThatIsFoundLater(t *testing.T) {
	j := open(t, Options{})
	defer j.Close()
	a := branch(t, root, "a", 1)
	testkit.OK(t, j.Apply(t.Context(), to(a)))
	for _, lacks := range []chain.Parts{chain.AllParts, chain.SystemCalls} {
		encoded := record.EncodeDerived(&chain.Derived{Lacks: lacks})
		testkit.OK(t, j.Apply(t.Context(), chain.Update{Derived: []chain.BlockDerived{{Block: a[0].Ref, Encoded: encoded}}}))
		if got, err := j.Derived(a[0].Ref); err != nil || got.Lacks != lacks {
			t.Errorf("got %+v, %v; want it to lack %b", got, err, lacks)
		}
	}
	says(t, j.Apply(t.Context(), chain.Update{Derived: []chain.BlockDerived{{Block: a[0].Ref, Encoded: []byte("junk")}}}), "derived record")
	testkit.OK(t, j.Health())
}

func TestPruningTakesEveryBranchAndRecord(t *testing.T) {
	for retain, want := range map[time.Duration]int{time.Second: minBlocks, 300 * time.Second: 301} {
		j := open(t, Options{Retain: retain})
		a := branch(t, root, "a", 500)
		abandoned := branch(t, a[0].Header, "b", 1)
		for _, u := range []chain.Update{to(a[:1]), to(abandoned), derive(&chain.Derived{Lacks: chain.Preimages}, abandoned...), to(a)} {
			testkit.OK(t, j.Apply(t.Context(), u))
		}
		holds(t, j, a[len(a)-want:])
		testkit.OK(t, j.db.Scan(nil, nil, func(key, _ []byte) bool {
			for _, gone := range []*chain.Block{a[0], abandoned[0]} {
				if bytes.Contains(key, gone.Hash[:]) || bytes.Contains(key, gone.Receipts[0].TxHash[:8]) {
					t.Errorf("%q of block %v is still there", key, gone.Ref)
				}
			}
			return true
		}))
		testkit.OK(t, j.Close())
	}
}

func TestAResetForgetsBlocks(t *testing.T) {
	j := open(t, Options{})
	defer j.Close()
	a, other := branch(t, root, "a", 5), branch(t, chain.Header{Ref: chain.Ref{Number: root.Number}}, "other", 2)
	testkit.OK(t, j.Apply(t.Context(), to(a)))
	fresh := to(other)
	fresh.Reset = true
	testkit.OK(t, j.Apply(t.Context(), fresh))
	holds(t, j, other)
	if b, err := j.Block(a[0].Ref); !errors.Is(err, ErrNotFound) {
		t.Errorf("the old chain has %+v, %v", b, err)
	}
}

func TestANewerFormatAndAStrangersDatabaseAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*pebble.DB) error{
		"has format 3, and this ethpush reads up to 2": func(db *pebble.DB) error { return db.Set(kv.FormatKey, []byte{0, 0, 0, 3}, nil) },
		"not an ethpush journal":                       func(db *pebble.DB) error { return db.Delete(kv.FormatKey, nil) },
		"is damaged (it has lost its pointers)":        func(db *pebble.DB) error { return db.Delete(viewKey, nil) },
	} {
		fs := vfs.NewMem()
		j := open(t, Options{FS: fs})
		testkit.OK(t, errors.Join(spoil(j.db.DB), j.Close()))
		_, err := Open("data", Options{FS: fs})
		says(t, err, want)
	}
}

func TestReadersAtOnceShareOneDecodedBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			c       = newCache()
			loads   atomic.Int32
			readers sync.WaitGroup
			disk    = make(chan struct{})
		)
		read := func(number uint64) {
			_, _ = cached(c, cacheKey{receiptsKind, chain.Ref{Number: number}}, func() (*chain.Block, int, error) {
				<-disk
				loads.Add(1)
				return &chain.Block{}, cacheBytes / 2, nil
			})
		}
		for range 10 {
			readers.Go(func() { read(1) })
		}
		synctest.Wait()
		close(disk)
		readers.Wait()
		for _, step := range []struct {
			number uint64
			loads  int32
		}{{1, 1}, {2, 2}, {1, 2}, {3, 3}, {1, 3}, {2, 4}} { // there is room for two
			if read(step.number); loads.Load() != step.loads {
				t.Fatalf("after reading %d there were %d loads; want %d", step.number, loads.Load(), step.loads)
			}
		}
	})
}
