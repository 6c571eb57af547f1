// Package heads is the stream of block headers, in the shape of geth's subscription.
package heads

import (
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/streams"
)

// Stream is newHeads.
var Stream = streams.New[header](streams.Spec{ID: 3, Name: "newHeads", PushedOnly: true}, definition{})

type definition struct{ streams.ByIndex[header] }

// header is a block's one item, as JSON.
type header []byte

func (definition) ParseFilter(*streams.Parser, []*jx.Decoder) (streams.Filter[header], error) {
	return nil, nil
}

func (definition) Items(b streams.Block) ([]header, error) {
	block, err := b.Journal.RawBlock(b.Ref)
	if err != nil {
		return nil, err
	}
	return []header{block.HeaderJSON}, nil
}

func (definition) Keys(*header, func(streams.Key)) {}

func (definition) Cost(h *header) int { return len(*h) }

func (definition) Encode(items []*header, _ streams.Notification) []byte { return *items[0] }
