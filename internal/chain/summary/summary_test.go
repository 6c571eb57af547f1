package summary

import (
	"math/rand/v2"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
)

type random struct{ *rand.ChaCha8 }

func newRandom() random { return random{rand.NewChaCha8([32]byte{})} }

func (r random) bytes(n int) []byte {
	b := make([]byte, n)
	_, _ = r.Read(b) // it never fails
	return b
}

func (r random) address() common.Address { return common.Address(r.bytes(common.AddressLength)) }

func (r random) logs(n int) *chain.Block {
	logs := make([]chain.Log, n)
	for i := range logs {
		logs[i].Address = r.address()
	}
	return &chain.Block{Receipts: []chain.Receipt{{Logs: logs}}}
}

func (r random) slots(n, depth, size int) *chain.Derived {
	changes := make([]chain.Change, n)
	for i := range changes {
		for range depth {
			changes[i].Field, changes[i].Preimages = chain.Storage, append(changes[i].Preimages, r.bytes(size))
		}
	}
	return &chain.Derived{Changes: changes}
}

func TestAnyPartOfAPreimageThatAFilterCanNameIsFound(t *testing.T) {
	r := newRandom()
	for size := range 257 {
		d := r.slots(1, 1, size)
		input, record := d.Changes[0].Preimages[0], OfDerived(common.Hash{}, d)
		for at := range size + 1 {
			b := Read(common.Hash{}, nil, record)
			if at+common.AddressLength <= size && !b.HasInPreimage(common.Address(input[at:])) ||
				at%common.HashLength == 0 && !b.HasAlignedInPreimage(input[at:]) {
				t.Fatalf("what is at %d of %d bytes is hidden", at, size)
			}
		}
	}
}

func TestAStrangerIsSeldomMistakenAndNotInEveryBlock(t *testing.T) {
	const strangers = 50_000
	r, mistaken := newRandom(), map[common.Address]int{}
	block := r.logs(1000)
	for _, block.Hash = range []common.Hash{{31: 1}, {31: 2}} {
		record, r := OfReceipts(block), random{rand.NewChaCha8([32]byte{1})}
		for range strangers {
			if a, b := r.address(), Read(block.Hash, record, nil); b.HasAddress(a) {
				if mistaken[a]++; mistaken[a] > 1 {
					t.Errorf("%s is mistaken in both blocks", a)
				}
			}
		}
	}
	if len(mistaken) == 0 || len(mistaken) > 2*strangers/1000 {
		t.Errorf("%d are mistaken", len(mistaken))
	}
}

func TestASummaryThatCannotTellSaysPerhaps(t *testing.T) {
	r := newRandom()
	newer := func(record []byte) []byte { return append([]byte{Version + 1}, record[1:]...) }
	for name, c := range map[string]struct {
		receipts, derived []byte
		lacks             chain.Parts
	}{
		"the largest blocks": {OfReceipts(r.logs(146_000)), OfDerived(common.Hash{}, r.slots(2600, 16, 256)), 0},
		"another version":    {newer(OfReceipts(r.logs(0))), newer(OfDerived(common.Hash{}, r.slots(0, 0, 0))), chain.AllParts},
		"no records":         {nil, nil, chain.AllParts},
	} {
		b, size := Read(common.Hash{}, c.receipts, c.derived), len(c.receipts)+len(c.derived)
		if !b.HasAddress(r.address()) || !b.HasInPreimage(r.address()) || b.Lacks != c.lacks || size > 32 {
			t.Errorf("%s: got %+v, from %d bytes", name, b, size)
		}
	}
}

func TestALongFilterSoonStopsAsking(t *testing.T) {
	b, asked := Read(common.Hash{}, OfReceipts(&chain.Block{}), nil), 0
	for r := newRandom(); asked <= 2*minProbes && !b.HasAddress(r.address()); {
		asked++
	}
	if asked < minProbes || asked > 2*minProbes {
		t.Errorf("it asked %d times", asked)
	}
}

// Stored summaries would hide matches if this changed and Version didn't.
func TestTheRecordsOfThisVersionDoNotChange(t *testing.T) {
	r, hash := newRandom(), common.Hash{31: 1}
	block, derived := r.logs(2), r.slots(1, 1, 40)
	block.Hash, block.Receipts[0].Logs[0].Topics = hash, []common.Hash{{1}, {31: 2}}
	derived.Changes = append(derived.Changes, chain.Change{Address: r.address(), Field: chain.Code, Destroyed: true})
	derived.Transfers = []chain.Transfer{{From: r.address()}}
	const want = "01f21086904411c44810008225024e0aa00040 01001f4054012502420522094056218064049798aa544b428610044092"
	if got := common.Bytes2Hex(OfReceipts(block)) + " " + common.Bytes2Hex(OfDerived(hash, derived)); got != want {
		t.Errorf("got %s", got)
	}
}
