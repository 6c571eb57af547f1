// Package record turns blocks and their derived data into the bytes that are stored,
// and back. These layouts are part of the journal's format: changing one needs
// a new format version. It does no I/O.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
)

const headerSize = 8 + 32 + 32 + 8

// EncodeHeader returns number, hash, parent and time, in fixed widths.
func EncodeHeader(h chain.Header) []byte {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, headerSize), h.Number)
	b = append(append(b, h.Hash[:]...), h.Parent[:]...)
	return binary.BigEndian.AppendUint64(b, h.Time)
}

// DecodeHeader is the inverse of EncodeHeader.
func DecodeHeader(b []byte) (chain.Header, error) {
	if len(b) != headerSize {
		return chain.Header{}, fmt.Errorf("header record has %d bytes, want %d", len(b), headerSize)
	}
	return chain.Header{
		Ref:    chain.Ref{Number: binary.BigEndian.Uint64(b), Hash: common.Hash(b[8:40])},
		Parent: common.Hash(b[40:72]),
		Time:   binary.BigEndian.Uint64(b[72:]),
	}, nil
}

// EncodeUpdate returns u with the record of each block, and of each one's derived data.
func EncodeUpdate(u chain.Update) chain.Update {
	if u.Encoded == nil {
		for _, b := range u.Blocks {
			u.Encoded = append(u.Encoded, EncodeBlock(b))
		}
	}
	u.Derived = slices.Clone(u.Derived)
	for i, d := range u.Derived {
		if d.Encoded == nil {
			u.Derived[i].Encoded = EncodeDerived(d.Derived)
		}
	}
	return u
}

// EncodeBlock returns a zstd frame of length-prefixed parts: the header, the
// header's JSON, and each receipt's JSON.
func EncodeBlock(b *chain.Block) []byte {
	write := func(w io.Writer) {
		length := make([]byte, binary.MaxVarintLen64)
		add := func(part []byte) {
			_, _ = w.Write(length[:binary.PutUvarint(length, uint64(len(part)))])
			_, _ = w.Write(part)
		}
		add(EncodeHeader(b.Header))
		add(b.HeaderJSON)
		for i := range b.Receipts {
			add(b.Receipts[i].JSON)
		}
	}
	var size counter
	write(&size)
	return blockPacker.pack(nil, int(size), write)
}

// DecodeBlock is the inverse of EncodeBlock. The result doesn't point into data.
func DecodeBlock(data []byte) (*chain.Block, error) {
	raw, err := DecodeRawBlock(data)
	if err != nil {
		return nil, err
	}
	b := &chain.Block{Header: raw.Header, HeaderJSON: raw.HeaderJSON, Receipts: make([]chain.Receipt, len(raw.Receipts))}
	for i, receipt := range raw.Receipts {
		if b.Receipts[i], err = chain.ParseReceipt(receipt); err != nil {
			return nil, fmt.Errorf("block record: %w", err)
		}
	}
	return b, nil
}

// DecodeRawBlock is DecodeBlock without parsing the receipts.
func DecodeRawBlock(data []byte) (*chain.RawBlock, error) {
	plain, err := unpacker.DecodeAll(data, nil)
	if err != nil {
		return nil, fmt.Errorf("block record: %w", err)
	}
	var parts [][]byte
	for len(plain) > 0 {
		size, n := binary.Uvarint(plain)
		if n <= 0 || size > uint64(len(plain)-n) {
			return nil, errors.New("block record is cut short")
		}
		end := n + int(size)
		parts, plain = append(parts, plain[n:end:end]), plain[end:]
	}
	if len(parts) < 2 {
		return nil, errors.New("block record has no header")
	}
	b := &chain.RawBlock{HeaderJSON: parts[1], Receipts: parts[2:]}
	if b.Header, err = DecodeHeader(parts[0]); err != nil {
		return nil, err
	}
	return b, nil
}
