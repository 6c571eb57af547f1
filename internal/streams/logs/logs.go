// Package logs is the stream of logs, in the shape of geth's subscription.
package logs

import (
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// Stream is logs.
var Stream = streams.New[item](streams.Spec{ID: 4, Name: "logs", Params: 1, SaysRemoved: true}, definition{})

type definition struct{ streams.ByIndex[item] }

type item struct {
	*chain.Log
	blockNumber uint64
}

func (definition) Items(b streams.Block) (items []item, _ error) {
	block, err := b.Journal.Block(b.Ref)
	if err != nil {
		return nil, err
	}
	for i := range block.Receipts {
		logs := block.Receipts[i].Logs
		for j := range logs {
			items = append(items, item{&logs[j], b.Number})
		}
	}
	return items, nil
}

func (definition) Cost(l *item) int { return len(l.JSON) }

func (definition) Encode(items []*item, n streams.Notification) []byte {
	if n.Removed {
		return streams.ReplaceField(items[0].JSON, "removed", []byte("true"))
	}
	return items[0].JSON
}
