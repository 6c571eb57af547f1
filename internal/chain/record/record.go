// Package record turns blocks and their derived data into the bytes that are stored,
// and back. These layouts are part of the journal's format: changing one needs
// a new format version. It does no I/O.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/klauspost/compress/zstd"

	"github.com/ethpush/ethpush/internal/chain"
)

// maxSize bounds what a damaged record can make us allocate.
const maxSize = 1 << 30

// The options are constant and valid, so these cannot fail. The small window
// keeps the encoder's memory low; receipts repeat themselves at short range.
var (
	packer, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true))
	unpacker, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxSize))
)

// plainBuffers spares the collector a copy of every block, which would be a third of all garbage.
var plainBuffers = sync.Pool{New: func() any { return new([]byte) }}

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

// EncodeBlock returns a zstd frame of length-prefixed parts: the header, the
// header's JSON, and each receipt's JSON.
func EncodeBlock(b *chain.Block) []byte {
	buffer := plainBuffers.Get().(*[]byte)
	defer plainBuffers.Put(buffer)
	size := headerSize + len(b.HeaderJSON) + (len(b.Receipts)+2)*binary.MaxVarintLen32
	for i := range b.Receipts {
		size += len(b.Receipts[i].JSON)
	}
	plain := slices.Grow((*buffer)[:0], size)
	add := func(part []byte) { plain = append(binary.AppendUvarint(plain, uint64(len(part))), part...) }
	add(EncodeHeader(b.Header))
	add(b.HeaderJSON)
	for i := range b.Receipts {
		add(b.Receipts[i].JSON)
	}
	*buffer = plain
	return pack(plain)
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

func pack(plain []byte) []byte { return packer.EncodeAll(plain, make([]byte, 0, len(plain)/8)) }
