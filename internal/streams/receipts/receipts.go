// Package receipts is the stream of transaction receipts, each as the node wrote it.
package receipts

import (
	"bytes"
	"slices"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// Stream is transactionReceipts.
var Stream = streams.New[item](streams.Spec{ID: 1, Name: "transactionReceipts", FilterMethod: "eth_newTransactionReceiptFilter", Params: 1}, definition{})

type definition struct{ streams.ByIndex[item] }

type item struct {
	json []byte
	// parsed is nil in a block that is read verbatim.
	parsed *chain.Receipt
}

func (definition) Items(b streams.Block) ([]item, error) {
	if b.Verbatim {
		return verbatimItems(b)
	}
	block, err := b.Journal.Block(b.Ref)
	if err != nil {
		return nil, err
	}
	items := make([]item, len(block.Receipts))
	for i := range items {
		items[i] = item{block.Receipts[i].JSON, &block.Receipts[i]}
	}
	return items, nil
}

// verbatimItems spares an unfiltered catch-up the parsing, which would be most of its cost.
func verbatimItems(b streams.Block) ([]item, error) {
	block, err := b.Journal.RawBlock(b.Ref)
	if err != nil {
		return nil, err
	}
	items := make([]item, len(block.Receipts))
	for i, raw := range block.Receipts {
		items[i].json = raw
	}
	return items, nil
}

func (definition) Cost(r *item) int { return len(r.json) }

func (definition) Encode(items []*item, n streams.Notification) []byte {
	switch {
	case n.Removed:
		return removed(items[0].parsed)
	case len(items) == 1:
		return items[0].json
	}
	elements := make([][]byte, len(items)) // of the nodes' form, which has no removals
	for i, r := range items {
		elements[i] = r.json
	}
	return bytes.Join(elements, []byte{','})
}

// removed marks each of a receipt's logs.
func removed(r *chain.Receipt) []byte {
	if len(r.Logs) == 0 {
		return r.JSON
	}
	logs := make([][]byte, len(r.Logs))
	for i := range r.Logs {
		logs[i] = streams.ReplaceField(r.Logs[i].JSON, "removed", []byte("true"))
	}
	return streams.ReplaceField(r.JSON, "logs", slices.Concat([]byte{'['}, bytes.Join(logs, []byte{','}), []byte{']'}))
}
