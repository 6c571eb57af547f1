package walk

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// A cursor of version 1 is the unpadded URL-safe base64 of:
//
//	version 1, stream 1, block number 8, block hash 32,
//	phase 1, transaction index 4, field 1, after 1,
//	the account 20 (only if it isn't zero), CRC-32 4
//
// The checksum keeps a cut or mistyped cursor from naming some other place.
// Every later version keeps the first byte and the checksum.
const (
	cursorVersion = 1
	cursorFixed   = 49
)

var cursorText = base64.RawURLEncoding.Strict()

// AppendCursor appends the cursor that names pos in stream.
func AppendCursor(dst []byte, stream streams.ID, pos chain.Position) []byte {
	item := pos.Place.Item
	b := append(make([]byte, 0, cursorFixed+common.AddressLength+crc32.Size), cursorVersion, byte(stream))
	b = append(binary.BigEndian.AppendUint64(b, pos.Block.Number), pos.Block.Hash[:]...)
	b = binary.BigEndian.AppendUint32(append(b, byte(item.Phase)), item.TxIndex)
	b = append(b, byte(item.Field), 0)
	if pos.Place.After {
		b[len(b)-1] = 1
	}
	if item.Address != (common.Address{}) {
		b = append(b, item.Address[:]...)
	}
	return cursorText.AppendEncode(dst, binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

var errNotCursor = errors.New("not a cursor that ethpush sent; it may have been cut short or changed")

// ParseCursor is the inverse of AppendCursor.
func ParseCursor(text string) (streams.ID, chain.Position, error) {
	b, err := cursorText.DecodeString(text)
	if err != nil || len(b) <= crc32.Size || len(text) != cursorText.EncodedLen(len(b)) { // the decoder skips newlines
		return 0, chain.Position{}, errNotCursor
	}
	b, sum := b[:len(b)-crc32.Size], binary.BigEndian.Uint32(b[len(b)-crc32.Size:])
	switch {
	case sum != crc32.ChecksumIEEE(b):
		return 0, chain.Position{}, errNotCursor
	case b[0] > cursorVersion:
		return 0, chain.Position{}, fmt.Errorf("has version %d, and this server reads up to %d; use a newer ethpush", b[0], cursorVersion)
	case b[0] == 0, len(b) != cursorFixed && len(b) != cursorFixed+common.AddressLength, b[48] > 1:
		return 0, chain.Position{}, errNotCursor
	}
	return streams.ID(b[1]), chain.Position{
		Block: chain.Ref{Number: binary.BigEndian.Uint64(b[2:]), Hash: common.Hash(b[10:42])},
		Place: chain.Place{After: b[48] == 1, Item: chain.ItemID{
			Step:    chain.Step{Phase: chain.Phase(b[42]), TxIndex: binary.BigEndian.Uint32(b[43:])},
			Field:   chain.Field(b[47]),
			Address: common.BytesToAddress(b[cursorFixed:]),
		}},
	}, nil
}
