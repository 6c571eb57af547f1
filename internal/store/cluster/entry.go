package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// format is the first byte of every message, in the streams and outside them.
// It also covers the layouts of package record, which entries carry.
const format = 1

// errNewer stops a server at a message of a later release: it may not skip it.
var errNewer = errors.New("upgrade ethpush on this server")

// unwrap checks a message's format, and returns the rest.
func unwrap(message []byte) ([]byte, error) {
	switch {
	case len(message) == 0 || message[0] == 0:
		return nil, errors.New("a message in NATS has no format")
	case message[0] > format:
		return nil, fmt.Errorf("the cluster writes format %d, and this ethpush reads up to %d; %w", message[0], format, errNewer)
	}
	return message[1:], nil
}

// header is what follows the format in a stored message, in big-endian.
type header interface {
	partHeader | stateHeader | pieceHeader | recordHeader
}

func wrap[H header](h H, rest []byte) []byte {
	message, _ := binary.Append([]byte{format}, binary.BigEndian, h) // each has a fixed size
	return append(message, rest...)
}

func parse[H header](message []byte) (h H, rest []byte, err error) {
	if rest, err = unwrap(message); err != nil {
		return h, nil, err
	}
	n, err := binary.Decode(rest, binary.BigEndian, &h)
	if err != nil {
		return h, nil, errors.New("a message in NATS is cut short")
	}
	return h, rest[n:], nil
}

// entryID names an entry, and with it all that came before. A sequence alone would
// not: NATS gives those out again after it has lost some.
type entryID struct {
	// Term is random, and new with each claim.
	Term uint64
	// Seq is that of the entry's last part. It is zero before the first entry.
	Seq uint64
	// Top is above the number of every block so far, since the last reset.
	Top uint64
}

func (m entryID) encode() []byte {
	raw, _ := rlp.EncodeToBytes(&m) // RLP takes every value of these types
	return raw
}

// decodeEntryID returns the zero entryID for what it can't read, which is always safe.
func decodeEntryID(raw []byte) (m entryID) {
	if rlp.DecodeBytes(raw, &m) != nil {
		return entryID{}
	}
	return m
}

// offset is how far a server has read: its last entry, and the last message,
// which is later if a leader left an entry unfinished.
type offset struct {
	entryID
	through uint64
}

// entry is one update of the journal, as the stream holds it. A claim is an
// entry that changes nothing. Others repeat the pointers and the source, so
// that the stream can be read from anywhere.
type entry struct {
	// Prev is the entry that the writer's journal had applied last.
	Prev  entryID
	Reset bool
	// Restoring says that more is to come of a journal that is being put back.
	Restoring       bool
	Blocks          []entryBlock
	Derived         []entryDerived
	Head            *chain.Ref `rlp:"nil"`
	Safe, Finalized *chain.Ref `rlp:"nil"`
	Source          chain.SourceInfo
	// Oldest is the writer's oldest block. It derives nothing below that.
	Oldest uint64
}

// entryBlock and entryDerived hold the journal's own records, so that only the
// leader compresses them, and say enough beside them to be compared unopened.
type entryBlock struct {
	Header  chain.Header
	Encoded []byte
}

type entryDerived struct {
	Block   chain.Ref
	Missing bool
	Encoded []byte
}

func (b entryBlock) decode() (*chain.Block, error) {
	block, err := record.DecodeBlock(b.Encoded)
	if err == nil && block.Header != b.Header {
		err = fmt.Errorf("the record of block %s holds block %s", b.Header.Ref, block.Ref)
	}
	return block, err
}

// forJournal leaves the record unopened: what is in it is no concern of the cluster's.
func (c entryDerived) forJournal() chain.BlockDerived {
	return chain.BlockDerived{Block: c.Block, Encoded: c.Encoded}
}

func (c entryDerived) state() journal.DerivedState {
	if c.Missing {
		return journal.Missing
	}
	return journal.Stored
}

// tops returns Top before and after the entry.
func (e *entry) tops() (before, after uint64) {
	if !e.Reset {
		before = e.Prev.Top
	}
	after = before
	for _, b := range e.Blocks {
		after = max(after, b.Header.Number+1)
	}
	return before, after
}

// An entry is RLP and then its CRC-32, cut into parts that are one message
// each. A part is the format, these fields, and its piece.
type partHeader struct {
	Term uint64
	// Top covers the entries that began in earlier messages. All of those can go
	// once no block below it is wanted.
	Top          uint64
	Index, Count uint32
}

func parsePart(message []byte) (h partHeader, piece []byte, err error) {
	if h, piece, err = parse[partHeader](message); err == nil && h.Index >= h.Count {
		err = errors.New("it is no part of an entry")
	}
	return h, piece, err
}

func (e *entry) marshal() []byte {
	raw, _ := rlp.EncodeToBytes(e) // RLP takes every value of these types
	return raw
}

// split returns the messages that carry e, with at most size bytes of it in each.
func (e *entry) split(term uint64, size int) [][]byte {
	before, after := e.tops()
	return cut(e.marshal(), partHeader{Term: term, Top: before}, after, size)
}

// cut gives the parts after the first the later top.
func cut(raw []byte, h partHeader, laterTop uint64, size int) (parts [][]byte) {
	raw = binary.BigEndian.AppendUint32(slices.Clip(raw), crc32.ChecksumIEEE(raw))
	h.Count = uint32((len(raw) + size - 1) / size)
	for piece := range slices.Chunk(raw, size) {
		parts = append(parts, wrap(h, piece))
		h.Index, h.Top = h.Index+1, laterTop
	}
	return parts
}

// storedEntry is an entry that has been read whole.
type storedEntry struct {
	entry
	at entryID
	// first is the sequence of its first part.
	first uint64
}

// assembler puts entries together from a stream's messages. It drops those that lack a part.
type assembler struct {
	want  partHeader // the zero value between entries
	first uint64
	raw   []byte
}

// add returns the entry that a message completes, if it does.
func (a *assembler) add(seq uint64, message []byte) (*storedEntry, error) {
	h, piece, err := parsePart(message)
	switch {
	case err != nil:
		*a = assembler{}
		return nil, err
	case h.Index == 0:
		*a = assembler{want: h, first: seq}
	case h.Term != a.want.Term || h.Index != a.want.Index || h.Count != a.want.Count || seq != a.first+uint64(h.Index):
		*a = assembler{}
		return nil, nil
	}
	a.raw = append(a.raw, piece...)
	if a.want.Index++; a.want.Index < h.Count {
		return nil, nil
	}
	f, raw := &storedEntry{first: a.first}, a.raw
	*a = assembler{}
	end := len(raw) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(raw[:end]) != binary.BigEndian.Uint32(raw[end:]) {
		return nil, errors.New("its checksum is wrong")
	}
	if err := rlp.DecodeBytes(raw[:end], &f.entry); err != nil {
		return nil, err
	}
	_, top := f.tops()
	f.at = entryID{Term: h.Term, Seq: seq, Top: top}
	return f, nil
}
