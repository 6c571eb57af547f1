package record

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/testkit"
)

func pack(plain []byte) []byte {
	return blockPacker.pack(nil, len(plain), func(w io.Writer) { _, _ = w.Write(plain) })
}

func sampleBlock(t testing.TB) *chain.Block {
	receipt, err := chain.ParseReceipt([]byte(`{"transactionHash":"` + common.Hash{7}.Hex() + `","l1Fee":"0x1","to":null,` +
		`"logs":[{"address":"` + common.Address{1}.Hex() + `","topics":["` + common.Hash{2}.Hex() + `"]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	return &chain.Block{
		Header:     chain.Header{Ref: chain.Ref{Number: 1 << 40, Hash: common.Hash{1}}, Parent: common.Hash{2}, Time: 3},
		HeaderJSON: []byte(`{"number":"0x10000000000"}`), Receipts: []chain.Receipt{receipt, receipt},
	}
}

var sampleChanges = &chain.Derived{Changes: []chain.Change{{
	Step: chain.Step{Phase: chain.Transaction, TxIndex: 9}, TxHash: common.Hash{1}, Address: common.Address{2}, Field: chain.Storage,
	Previous: []byte{3}, Value: []byte{4}, Destroyed: true, Slot: common.Hash{5}, Preimages: [][]byte{{6}, {}}, Offset: 7,
}}, Transfers: []chain.Transfer{
	{Step: chain.Step{Phase: chain.Transaction, TxIndex: 9}, Kind: chain.Internal, Index: 1, From: common.Address{2}, HasFrom: true, HasTo: true, Amount: uint256.Int{1, 2, 3, 4}},
	{Step: chain.Step{Phase: chain.Transaction, TxIndex: 9}, Kind: chain.Fee, From: common.Address{3}, HasFrom: true, Amount: uint256.Int{8}},
	{Step: chain.Step{Phase: chain.Withdrawals}, Kind: chain.Withdrawal, To: common.Address{2}, HasTo: true, Amount: uint256.Int{5}, WithdrawalIndex: 6, ValidatorIndex: 7},
}}

func TestRecordsKeepEveryField(t *testing.T) {
	want := sampleBlock(t)
	if got, err := DecodeBlock(EncodeBlock(want)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if got, err := DecodeDerived(EncodeDerived(sampleChanges)); err != nil || !reflect.DeepEqual(got, sampleChanges) {
		t.Errorf("got %+v, %v; want %+v", got, err, sampleChanges)
	}
}

// The sizes cross each length of a list's header, and zstd's blocks.
func TestDerivedDataIsTheRLPOfItsStoredForm(t *testing.T) {
	for _, count := range []int{0, 1, 2, 3, 1000} {
		for _, lacks := range []chain.Parts{0, chain.EtherTransfers, chain.Preimages, chain.AllParts} {
			d := &chain.Derived{Lacks: lacks, Changes: slices.Repeat(sampleChanges.Changes, count)}
			data := EncodeDerived(d)
			stored, err := unpackDerived(data) // RLP refuses all but the canonical form
			if err != nil || len(stored.Changes) != count || stored.Missing != d.Missing() || stored.Preimages == lacks.Overlaps(chain.Preimages) {
				t.Fatalf("%d changes that lack %b: got %+v, %v", count, lacks, stored, err)
			}
			if plain, _ := rlp.EncodeToBytes(&stored); count > 2 && lacks.Overlaps(chain.EtherTransfers) && Size(data) != len(plain) {
				t.Errorf("%d changes have the size %d, want %d", count, Size(data), len(plain))
			}
		}
	}
}

func TestEncodingMakesNoPlainCopy(t *testing.T) {
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	const size = 32 << 20
	block := sampleBlock(t)
	block.Receipts = slices.Repeat(block.Receipts[:1], size/len(block.Receipts[0].JSON))
	change := sampleChanges.Changes[0]
	change.Preimages = slices.Repeat([][]byte{make([]byte, 256)}, 16)
	derived := &chain.Derived{Changes: slices.Repeat([]chain.Change{change}, size/4096)}
	for name, encode := range map[string]func() []byte{
		"a block":      func() []byte { return EncodeBlock(block) },
		"derived data": func() []byte { return EncodeDerived(derived) },
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		data := encode()
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/4 || Size(data) < size {
			t.Errorf("%s of %d bytes allocated %d", name, Size(data), allocated)
		}
	}
}

func TestDerivedDataKeepsWhatItLacks(t *testing.T) {
	// The second of each pair is what is left of it for a reader of version 1, which passes over the label.
	for lacks, unlabelled := range map[chain.Parts]chain.Parts{
		0:                                   chain.EtherTransfers,
		chain.EtherTransfers:                chain.EtherTransfers,
		chain.SystemCalls:                   chain.EtherTransfers,
		chain.SystemCalls | chain.Preimages: chain.EtherTransfers | chain.Preimages,
		chain.AllParts:                      chain.AllParts,
	} {
		data := EncodeDerived(&chain.Derived{Lacks: lacks})
		if d, err := DecodeDerived(data); err != nil || d.Lacks != lacks {
			t.Errorf("got %+v, %v; want it to lack %b", d, err, lacks)
		}
		if d, err := DecodeDerived(data[labelSize:]); err != nil || d.Lacks != unlabelled {
			t.Errorf("without its label: got %+v, %v; want it to lack %b", d, err, unlabelled)
		}
	}
}

func TestALabelThatIsNewerOrDamagedIsRefused(t *testing.T) {
	data := EncodeDerived(sampleChanges)
	data[len(labelMagic)]++
	if _, err := DecodeDerived(data); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("got %v", err)
	}
	binary.BigEndian.PutUint32(data[labelSize-crc32.Size:], crc32.ChecksumIEEE(data[:labelSize-crc32.Size]))
	if _, err := DecodeDerived(data); err == nil || !strings.Contains(err.Error(), "has version 3") {
		t.Errorf("got %v", err)
	}
}

func TestADamagedRecordIsNeverReadAsAnother(t *testing.T) {
	want := sampleBlock(t)
	whole := EncodeBlock(want)
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{flipped, whole[:i]} {
			if got, err := DecodeBlock(damaged); err == nil && !reflect.DeepEqual(got, want) {
				t.Fatalf("damage at byte %d gave another block: %+v", i, got)
			}
		}
	}
}

func TestDamagedTransfersAreNeverReadAsOthers(t *testing.T) {
	whole := EncodeDerived(sampleChanges)
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{flipped, whole[:i]} {
			if got, err := DecodeDerived(damaged); err == nil && !got.Lacks.Overlaps(chain.EtherTransfers) && !reflect.DeepEqual(got, sampleChanges) {
				t.Fatalf("damage at byte %d gave %+v", i, got)
			}
		}
	}
}

// The input is packed first, or the checksum would keep the fuzzer from the parsers behind it.
func FuzzRecords(f *testing.F) {
	for _, packed := range [][]byte{EncodeBlock(sampleBlock(f)), EncodeDerived(sampleChanges)} {
		plain, err := unpacker.DecodeAll(packed, nil)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(plain)
	}
	f.Fuzz(func(t *testing.T, plain []byte) {
		if b, err := DecodeBlock(pack(plain)); err == nil {
			if again, err := DecodeBlock(EncodeBlock(b)); err != nil || !reflect.DeepEqual(again, b) {
				t.Errorf("%+v came back as %+v, %v", b, again, err)
			}
		}
		if c, err := DecodeDerived(pack(plain)); err == nil {
			if again, err := DecodeDerived(EncodeDerived(c)); err != nil || !reflect.DeepEqual(again, c) {
				t.Errorf("%+v came back as %+v, %v", c, again, err)
			}
		}
		if h, err := DecodeHeader(plain); err == nil && !bytes.Equal(EncodeHeader(h), plain) {
			t.Errorf("%x came back as %x", plain, EncodeHeader(h))
		}
	})
}
