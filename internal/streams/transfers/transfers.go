// Package transfers is the stream that says who paid whom what. Ether's come from a block's
// derived data, and tokens' from its logs, so those need no source.
package transfers

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
)

// etherParts is what a block must have for its ether transfers.
const etherParts = chain.AccountChanges | chain.EtherTransfers

// New returns the stream. wrapped are the tokens that log Deposit and Withdrawal in place of Transfer.
func New(wrapped []common.Address) *streams.Stream {
	const refusal = `this server has no ether transfers, though "kinds": ["erc20", "erc721", "erc1155"] works`
	return streams.New[item](streams.Spec{
		ID: 5, Name: "transfers", Params: 1,
		Uses:     etherParts | chain.Preimages,
		Refusals: map[chain.Parts]string{chain.AccountChanges: refusal, chain.EtherTransfers: refusal},
	}, definition{wrapped})
}

type definition struct{ wrapped []common.Address }

// item is small, since one log can give a hundred thousand.
type item struct {
	*transfer
	entry uint32
}

// transfer is a chain.Transfer with the rest of what its items say.
type transfer struct {
	chain.Transfer
	txHash    common.Hash
	blockTime uint64

	// The rest is a token's.
	token    common.Address
	logIndex uint64
	backing  backing
	// ids has a word for each entry. So has amounts for an ERC-1155, in place of Amount.
	ids, amounts []byte
}

func (definition) ID(it *item, _ int) chain.ItemID { return it.ID(it.entry) }

func (definition) Together(_, _ *item) bool { return false }

func (definition) Cost(*item) int { return encodedSize }

func (def definition) Items(b streams.Block) ([]item, error) {
	block, err := b.Journal.Block(b.Ref)
	if err != nil {
		return nil, err
	}
	var (
		ether, changes = b.Derived.Transfers, b.Derived.Changes
		items          = make([]item, 0, len(ether))
		logsBefore     int
	)
	addEtherUpTo := func(step chain.Step, txHash common.Hash) {
		for ; len(ether) > 0 && ether[0].Compare(step) <= 0; ether = ether[1:] {
			items = append(items, item{transfer: &transfer{Transfer: ether[0], txHash: txHash, blockTime: block.Time}})
		}
	}
	for i := range block.Receipts {
		receipt, step := &block.Receipts[i], chain.Step{Phase: chain.Transaction, TxIndex: uint32(i)}
		addEtherUpTo(step, receipt.TxHash)
		tokens := def.tokenTransfers(receipt, logsBefore)
		if logsBefore += len(receipt.Logs); !b.Derived.Lacks.Overlaps(chain.Preimages) && len(tokens) > 0 {
			setBacking(tokens, changesIn(changes, step))
		}
		for _, t := range tokens {
			t.Step, t.txHash, t.blockTime = step, receipt.TxHash, block.Time
			items = t.appendItems(items)
		}
	}
	addEtherUpTo(chain.BlockEnd.Item.Step, common.Hash{})
	return items, nil
}

func changesIn(changes []chain.Change, step chain.Step) []chain.Change {
	compare := func(c chain.Change, step chain.Step) int { return c.Compare(step) }
	first, _ := slices.BinarySearchFunc(changes, step, compare)
	end, _ := slices.BinarySearchFunc(changes, chain.Step{Phase: step.Phase, TxIndex: step.TxIndex + 1}, compare)
	return changes[first:end]
}
