package stream

import (
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams/match"
)

// page is one block as one stream sees it: a list of atoms, the smallest things
// that a filter selects, in the order of sending. An atom is an item of its
// own, except that a step's slots make up one item together.
type page interface {
	len() int
	item(atom int32) chain.Item
	// together reports whether two atoms, a before b, belong to one item.
	together(a, b int32) bool
	keys(atom int32, yield func(match.Key))
	matches(atom int32, filter match.Filter) bool
	// encode returns a notification's result. extra is more fields for it, each after a comma.
	encode(atoms []int32, form match.Form, removed bool, extra []byte) []byte
}

func blockPage(stream match.Stream, block *chain.Block) page {
	switch stream {
	case match.Heads:
		return headPage{block: block}
	case match.Logs:
		p := logPage{number: block.Number}
		for i := range block.Receipts {
			p.logs = append(p.logs, block.Receipts[i].Logs...)
		}
		return p
	default:
		return receiptPage{receipts: block.Receipts}
	}
}

// numbered is the part of a page whose atoms are items, named by their index.
type numbered struct{}

func (numbered) item(atom int32) chain.Item {
	return chain.Item{Step: chain.Step{Phase: chain.Transaction, TxIndex: uint32(atom)}}
}

func (numbered) together(_, _ int32) bool { return false }

type receiptPage struct {
	numbered
	receipts []chain.Receipt
}

func (p receiptPage) len() int { return len(p.receipts) }

func (p receiptPage) keys(atom int32, yield func(match.Key)) {
	match.ReceiptKeys(&p.receipts[atom], yield)
}

func (p receiptPage) matches(atom int32, filter match.Filter) bool {
	return filter.(match.ReceiptFilter).Match(&p.receipts[atom])
}

func (p receiptPage) encode(atoms []int32, form match.Form, removed bool, extra []byte) []byte {
	if form.Arrays {
		return joinReceipts(p.receipts, atoms)
	}
	receipt := &p.receipts[atoms[0]]
	if removed {
		return withFields(removedReceipt(receipt), extra)
	}
	return withFields(receipt.JSON, extra)
}

type changePage struct {
	block   chain.Ref
	changes []chain.Change
}

func (p changePage) len() int { return len(p.changes) }

func (p changePage) item(atom int32) chain.Item { return p.changes[atom].Item() }

func (p changePage) together(a, b int32) bool {
	return p.changes[a].Field == chain.Storage && p.changes[a].Step == p.changes[b].Step
}

func (p changePage) keys(atom int32, yield func(match.Key)) {
	match.ChangeKeys(&p.changes[atom], yield)
}

func (p changePage) matches(atom int32, filter match.Filter) bool {
	return filter.(*match.AccountFilter).Match(&p.changes[atom])
}

func (p changePage) encode(atoms []int32, _ match.Form, removed bool, extra []byte) []byte {
	return accountUpdate(p.block, p.changes, atoms, removed, extra)
}

type logPage struct {
	numbered
	number uint64
	logs   []chain.Log
}

func (p logPage) len() int { return len(p.logs) }

func (p logPage) keys(atom int32, yield func(match.Key)) { match.LogKeys(&p.logs[atom], yield) }

func (p logPage) matches(atom int32, filter match.Filter) bool {
	return filter.(*match.LogFilter).Match(&p.logs[atom], p.number)
}

// encode adds no fields: a log has its own "removed".
func (p logPage) encode(atoms []int32, _ match.Form, removed bool, _ []byte) []byte {
	if removed {
		return removedLog(&p.logs[atoms[0]])
	}
	return p.logs[atoms[0]].JSON
}

// headPage has one atom, and takes no filter.
type headPage struct {
	numbered
	block *chain.Block
}

func (headPage) len() int { return 1 }

func (headPage) keys(int32, func(match.Key)) {}

func (headPage) matches(int32, match.Filter) bool { return true }

func (p headPage) encode([]int32, match.Form, bool, []byte) []byte { return p.block.HeaderJSON }
