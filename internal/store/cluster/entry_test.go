package cluster

import (
	"bytes"
	"encoding/hex"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/testkit"
)

var (
	sampleHeader  = chain.Header{Ref: chain.Ref{Number: 7, Hash: common.Hash{7}}, Parent: common.Hash{6}, Time: 1700000000}
	sampleBlock   = &chain.Block{Header: sampleHeader, HeaderJSON: []byte(`{"number":"0x7"}`), Receipts: []chain.Receipt{}}
	sampleChanges = &chain.Derived{Lacks: chain.EtherTransfers, Changes: []chain.Change{{
		Step: chain.Step{Phase: chain.Withdrawals}, Address: common.Address{1}, Field: chain.Balance,
		Previous: []byte{1}, Value: []byte{2}, Preimages: [][]byte{},
	}}}
)

func sampleEntry() *entry {
	return &entry{
		Prev: entryID{Term: 3, Seq: 4, Top: 5}, Restoring: true,
		Blocks:  []entryBlock{{sampleHeader, record.EncodeBlock(sampleBlock)}},
		Derived: []entryDerived{{sampleHeader.Ref, false, record.EncodeDerived(sampleChanges)}},
		Head:    &sampleHeader.Ref, Finalized: new(sampleHeader.ParentRef()), Oldest: 2,
		Source: chain.SourceInfo{Name: "replay", Reason: "known rules", Preimages: true},
	}
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// The fixture is what the first release wrote. It is never made again: a
// change that fails this test needs a new format.
func TestFormat1(t *testing.T) {
	text, err := os.ReadFile("testdata/format1.txt")
	testkit.OK(t, err)
	messages := map[string][][]byte{}
	for line := range strings.Lines(string(text)) {
		kind, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
		message, err := hex.DecodeString(digits)
		testkit.OK(t, err)
		messages[kind] = append(messages[kind], message)
	}

	var parts assembler
	var f *storedEntry
	for i, message := range messages["part"] {
		f, err = parts.add(uint64(11+i), message)
		testkit.OK(t, err)
	}
	block, err := f.Blocks[0].decode()
	testkit.OK(t, err)
	changes, err := record.DecodeDerived(f.Derived[0].Encoded)
	testkit.OK(t, err)
	same(t, block, sampleBlock)
	same(t, changes, sampleChanges)
	want := sampleEntry() // but for how zstd compresses today
	want.Blocks[0].Encoded, want.Derived[0].Encoded = f.Blocks[0].Encoded, f.Derived[0].Encoded
	same(t, f, &storedEntry{entry: *want, at: entryID{Term: 9, Seq: 12, Top: 8}, first: 11})
	same(t, want.split(9, 200), messages["part"])

	same(t, f.at.encode(), messages["mark"][0])
	same(t, heartbeat{At: f.at, NotReady: "catching up", Resigned: true}.encode(), messages["beat"][0])
	same(t, wrap(stateHeader{Write: 1, Replaces: 2}, []byte("state")), messages["state"][0])
	same(t, wrap(pieceHeader{Count: 3}, []byte("piece")), messages["piece"][0])
}

func TestNewerFormatIsRefused(t *testing.T) {
	newer := append([]byte{format + 1}, make([]byte, 64)...)
	_, partErr := new(assembler).add(1, newer)
	_, beatErr := decodeHeartbeat(newer)
	_, _, stateErr := parse[stateHeader](newer)
	for _, err := range []error{partErr, beatErr, stateErr} {
		if !errors.Is(err, errNewer) {
			t.Errorf("got %v", err)
		}
	}
}

func TestEntryThatLacksAPartIsDropped(t *testing.T) {
	whole, rival := sampleEntry().split(1, 100), sampleEntry().split(2, 100)
	count := func(messages ...[]byte) (entries int) {
		var parts assembler
		for i, message := range messages {
			if f, _ := parts.add(uint64(i+1), message); f != nil {
				entries++
			}
		}
		return entries
	}
	for i := range whole {
		before, after := whole[:i], whole[i+1:]
		for name, messages := range map[string][][]byte{
			"lost":             slices.Concat(before, after),
			"another leader's": slices.Concat(before, rival[i:i+1], after),
			"cut short":        slices.Concat(before, [][]byte{whole[i][:len(whole[i])-1]}, after),
		} {
			if got := count(slices.Concat(messages, rival)...); got != 1 {
				t.Errorf("with part %d %s, %d entries were read; want only the next", i, name, got)
			}
		}
	}
}

// FuzzAssembler feeds the parsers raw messages, and also bytes that get past the checksum.
func FuzzAssembler(f *testing.F) {
	parts := sampleEntry().split(1, 300)
	f.Add(parts[0], parts[1])
	f.Add(sampleEntry().marshal(), heartbeat{NotReady: "behind"}.encode())
	f.Add((&entry{Reset: true}).marshal(), wrap(stateHeader{1, 2}, []byte("state")))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		_, _ = decodeHeartbeat(b)
		_, _, _ = parse[stateHeader](b)
		var parts assembler
		for i, message := range append([][]byte{a, b}, cut(a, partHeader{Term: 1}, 0, 200)...) {
			got, _ := parts.add(uint64(i+1), message)
			if got == nil {
				continue
			}
			if i >= 2 && !bytes.Equal(got.marshal(), a) {
				t.Fatalf("%x was read as %+v", a, got)
			}
			s := &streamIndex{blocks: map[chain.Ref]*indexedBlock{}}
			s.add(got)
			if canon := s.chain(); len(canon) > 0 && canon[len(canon)-1].Ref != *got.Head {
				t.Fatalf("the chain of %+v doesn't end at its head", got)
			}
			for _, b := range got.Blocks {
				_, _ = b.decode()
			}
			for _, c := range got.Derived {
				_, _ = record.DecodeDerived(c.Encoded)
			}
		}
	})
}
