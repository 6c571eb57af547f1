package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/internal/chain"
)

// The record of derived data is a label and then a zstd frame of RLP. The label is:
//
//	labelMagic 8, version 1, the parts that the record has 4, CRC-32 4
//
// It lists what is there, so that a part which a later release adds counts as
// lacking in every earlier record. Version 1 had no label. To zstd the label is
// a skippable frame, so servers of both versions can share a cluster. Ether
// transfers are in another, right after it: see transfers.go.
const (
	derivedVersion = 2
	labelMagic     = "\x50\x2a\x4d\x18\x09\x00\x00\x00" // a skippable frame of 9 bytes
	labelSize      = len(labelMagic) + 9
)

type storedDerived struct {
	// Missing and Preimages say in version 1's terms what the label does.
	Missing, Preimages bool
	Changes            []storedChange
}

type storedChange struct {
	Phase           chain.Phase
	TxIndex         uint32
	TxHash          common.Hash
	Address         common.Address
	Field           chain.Field
	Previous, Value []byte
	Destroyed       bool
	Slot            common.Hash
	Preimages       [][]byte
	Offset          uint64
}

// EncodeDerived returns the record of a block's derived data.
func EncodeDerived(d *chain.Derived) []byte {
	// RLP would hold all of a storedDerived, twice, so it is given one change at a time.
	writeChanges := func(w io.Writer) {
		var stored storedChange
		for _, c := range d.Changes {
			stored = storedChange{c.Phase, c.TxIndex, c.TxHash, c.Address, c.Field,
				c.Previous, c.Value, c.Destroyed, c.Slot, c.Preimages, c.Offset}
			_ = rlp.Encode(w, &stored) // RLP takes every value of these types
		}
	}
	var size counter
	writeChanges(&size)
	start := appendListHeader(nil, 2+rlp.ListSize(uint64(size)))
	for _, flag := range []bool{d.Missing(), !d.Lacks.Overlaps(chain.Preimages)} {
		encoded, _ := rlp.EncodeToBytes(flag)
		start = append(start, encoded...)
	}
	start = appendListHeader(start, uint64(size))

	label := binary.BigEndian.AppendUint32(append([]byte(labelMagic), derivedVersion), uint32(chain.AllParts&^d.Lacks))
	label = binary.BigEndian.AppendUint32(label, crc32.ChecksumIEEE(label))
	return derivedPacker.pack(appendTransfers(label, d), len(start)+int(size), func(w io.Writer) {
		_, _ = w.Write(start)
		writeChanges(w)
	})
}

// appendListHeader starts an RLP list whose content has that many bytes.
func appendListHeader(b []byte, size uint64) []byte {
	if size < 56 {
		return append(b, 0xc0+byte(size))
	}
	digits := bytes.TrimLeft(binary.BigEndian.AppendUint64(nil, size), "\x00")
	return append(append(b, 0xf7+byte(len(digits))), digits...)
}

// DecodeDerived is the inverse of EncodeDerived.
func DecodeDerived(data []byte) (*chain.Derived, error) {
	has, labelled, err := readLabel(data)
	if err != nil {
		return nil, err
	}
	stored, err := unpackDerived(data)
	if err != nil {
		return nil, err
	}
	if !labelled {
		has = stored.version1Parts()
	}
	d := &chain.Derived{Lacks: chain.AllParts &^ has, Changes: make([]chain.Change, len(stored.Changes))}
	for i, c := range stored.Changes {
		if c.Phase < chain.SystemBefore || c.Phase > chain.Rewards || c.Field < chain.Nonce || c.Field > chain.Storage {
			return nil, fmt.Errorf("derived record has phase %d and field %d", c.Phase, c.Field)
		}
		d.Changes[i] = chain.Change{
			Step: chain.Step{Phase: c.Phase, TxIndex: c.TxIndex}, TxHash: c.TxHash, Address: c.Address, Field: c.Field,
			Previous: c.Previous, Value: c.Value, Destroyed: c.Destroyed, Slot: c.Slot, Preimages: c.Preimages, Offset: c.Offset,
		}
	}
	if has.Overlaps(chain.EtherTransfers) {
		if d.Transfers, err = decodeTransfers(data[labelSize:], d.Changes); err != nil {
			return nil, fmt.Errorf("derived record: its transfers: %w", err)
		}
	}
	return d, nil
}

func unpackDerived(data []byte) (stored storedDerived, err error) {
	if err := unpackRLP(data, &stored); err != nil {
		return stored, fmt.Errorf("derived record: %w", err)
	}
	return stored, nil
}

func unpackRLP(data []byte, into any) error {
	plain, err := unpacker.DecodeAll(data, nil)
	if err != nil {
		return err
	}
	return rlp.DecodeBytes(plain, into)
}

// DerivedLacks returns what a record lacks. Where there is a label, it unpacks nothing.
func DerivedLacks(data []byte) (chain.Parts, error) {
	if has, labelled, err := readLabel(data); labelled {
		return chain.AllParts &^ has, err
	}
	stored, err := unpackDerived(data)
	return chain.AllParts &^ stored.version1Parts(), err
}

func readLabel(data []byte) (has chain.Parts, labelled bool, _ error) {
	if len(data) < labelSize || !bytes.HasPrefix(data, []byte(labelMagic)) {
		return 0, false, nil
	}
	label, sum := data[:labelSize-crc32.Size], data[labelSize-crc32.Size:]
	if crc32.ChecksumIEEE(label) != binary.BigEndian.Uint32(sum) {
		return 0, true, errors.New("derived record: its label's checksum is wrong")
	}
	if version := label[len(labelMagic)]; version > derivedVersion {
		return 0, true, fmt.Errorf("derived record has version %d, and this ethpush reads up to %d; upgrade ethpush", version, derivedVersion)
	}
	has = chain.Parts(binary.BigEndian.Uint32(label[len(labelMagic)+1:]))
	if has.Overlaps(chain.SystemCalls) { // the first labels had one part for both
		has |= chain.MiningRewards
	}
	return has, true, nil
}

// version1Parts takes the system calls to be there, as version 1's readers did: it didn't record them.
func (s storedDerived) version1Parts() chain.Parts {
	switch {
	case s.Missing:
		return 0
	case s.Preimages:
		return chain.AccountChanges | chain.SystemParts | chain.Preimages
	default:
		return chain.AccountChanges | chain.SystemParts
	}
}
