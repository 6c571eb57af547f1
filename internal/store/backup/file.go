// Package backup copies all that a registry holds to a file, and back, while its server runs.
package backup

import (
	"errors"
	"fmt"
	"io"

	"github.com/ethereum/go-ethereum/rlp"
	"github.com/klauspost/compress/gzip"
)

// A backup is gzip, whose checksum and length show damage. In it are a header and then items, each in RLP.
const (
	magic  = "ethpush backup"
	format = 2 // 1 had no webhooks
	// maxValue is far above any record, and keeps a damaged length from taking all memory.
	maxValue = 1 << 30
)

type header struct {
	Magic  string
	Format uint64
	// Rest is the chain's ID. A later format may have anything there.
	Rest []rlp.RawValue `rlp:"tail"`
}

// item is one record, as its own package stores it.
type item struct {
	Kind kind
	// Name and State are a filter's or a webhook's.
	Name, State string
	Record      []byte
}

type kind uint8

const (
	listRecord kind = iota
	filterRecord
	webhookRecord
)

// write writes a backup of the items that fill gives to add.
func write(w io.Writer, chainID uint64, fill func(add func(item) error) error) error {
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	if err := rlp.Encode(packed, []any{magic, uint64(format), chainID}); err != nil {
		return err
	}
	if err := fill(func(it item) error { return rlp.Encode(packed, &it) }); err != nil {
		return err // without its end, no reader takes it for whole
	}
	return packed.Close()
}

// reader reads a backup's items.
type reader struct {
	chainID uint64
	source  io.Reader
	items   *rlp.Stream
}

func newReader(r io.Reader) (*reader, error) {
	errForeign := errors.New("it is not a backup of ethpush's")
	unpacked, err := gzip.NewReader(r)
	if err != nil {
		return nil, errForeign
	}
	b, h := &reader{source: unpacked, items: rlp.NewStream(unpacked, 0)}, header{}
	switch err := b.decode(&h); {
	case err != nil || h.Magic != magic:
		return nil, errForeign
	case h.Format > format:
		return nil, fmt.Errorf("it has format %d, and this ethpush reads up to %d; upgrade ethpush", h.Format, format)
	case len(h.Rest) != 1 || rlp.DecodeBytes(h.Rest[0], &b.chainID) != nil:
		return nil, errForeign
	}
	return b, nil
}

func (b *reader) decode(value any) error {
	if _, size, err := b.items.Kind(); err != nil {
		return err
	} else if size > maxValue {
		return rlp.ErrValueTooLarge
	}
	return b.items.Decode(value)
}

// each visits the items, and then gives an error unless the backup is whole.
func (b *reader) each(visit func(item) error) error {
	for {
		var it item
		err := b.decode(&it)
		if errors.Is(err, io.EOF) { // which RLP gives for any end between two items
			if _, err = b.source.Read(make([]byte, 1)); errors.Is(err, io.EOF) {
				return nil
			}
		}
		if err != nil {
			return fmt.Errorf("it is damaged or cut short (%w)", err)
		}
		if err := visit(it); err != nil {
			return err
		}
	}
}

// verify returns nil if r is a whole backup that this release can read.
func verify(r io.Reader) error {
	b, err := newReader(r)
	if err != nil {
		return err
	}
	return b.each(func(item) error { return nil })
}
