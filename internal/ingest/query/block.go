package query

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/trie"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Outline is the part of a block that is the same on every chain. It leaves
// the transactions to T, since an L2's may hold anything.
type Outline[T interface{ id() common.Hash }] struct {
	Hash            common.Hash
	Miner           common.Address
	Difficulty      upstream.Quantity
	BaseFeePerGas   *upstream.Quantity
	Transactions    []T
	Withdrawals     []*types.Withdrawal
	WithdrawalsRoot *common.Hash
}

// check makes sure that this is the whole of the block that the journal holds. It takes out the
// transactions that have no receipt there, which are those that the node has listed before.
func (o *Outline[T]) check(block *chain.Block) error {
	if o.Hash != block.Hash {
		return fmt.Errorf("asked for block %s, got %s", block.Hash, o.Hash)
	}
	listed, matched := len(o.Transactions), 0
	o.Transactions = slices.DeleteFunc(o.Transactions, func(tx T) bool {
		if matched == len(block.Receipts) || tx.id() != block.Receipts[matched].TxHash {
			return true
		}
		matched++
		return false
	})
	if matched < paidFor(block.Receipts) {
		return fmt.Errorf("the block has %d transactions for %d receipts, and lacks %s", listed, len(block.Receipts), block.Receipts[matched].TxHash)
	}
	for _, w := range o.Withdrawals {
		if w == nil {
			return errors.New("a withdrawal is null")
		}
	}
	// OP chains have no withdrawals, and use their root for something else.
	if len(o.Withdrawals) > 0 && !o.WithdrawalsMatch() {
		return ErrWithdrawals
	}
	return nil
}

// ErrWithdrawals is for a block that fails WithdrawalsMatch.
var ErrWithdrawals = errors.New("the block's withdrawals do not match its withdrawalsRoot")

// WithdrawalsMatch reports whether the withdrawals have the root that the block states, if it states one.
func (o *Outline[T]) WithdrawalsMatch() bool {
	return o.WithdrawalsRoot == nil ||
		*o.WithdrawalsRoot == types.DeriveSha(types.Withdrawals(o.Withdrawals), trie.NewStackTrie(nil))
}

// Block asks for the block with its transactions.
func Block[B any, P interface {
	*B
	check(*chain.Block) error
}](dst P, block *chain.Block) *Call {
	return &Call{Method: "eth_getBlockByHash", Params: []any{block.Hash, true}, Take: func(raw json.RawMessage) error {
		var got B
		if err := json.Unmarshal(raw, &got); err != nil {
			return err
		}
		if err := P(&got).check(block); err != nil {
			return err
		}
		*dst = got
		return nil
	}}
}

// BlockError turns the failure of a batch that began with Block's call into
// source.ErrUnknownBlock where that is the cause.
func BlockError(block *Call, err error) error {
	if errors.Is(block.Err, errNull) {
		return source.ErrUnknownBlock
	}
	return err
}

// TxOutline is what every chain's transactions have, and the fields by which an L2's move ether outside the EVM.
type TxOutline struct {
	Hash                  common.Hash
	From                  common.Address
	To                    *common.Address
	Type, Value, GasPrice upstream.Quantity
	AuthorizationList     []authorization

	// Mint is of an OP deposit. The rest are of Arbitrum's deposits and retryable tickets.
	Mint                  upstream.Quantity
	RequestID, TicketID   *upstream.Quantity
	RefundTo, Beneficiary *common.Address
}

func (tx TxOutline) id() common.Hash { return tx.Hash }

type authorization struct {
	ChainID, Nonce, YParity, V, R, S upstream.Quantity
	Address                          common.Address
}

// Authorizations returns those of an EIP-7702 transaction.
func (tx TxOutline) Authorizations() []types.SetCodeAuthorization {
	var list []types.SetCodeAuthorization
	for _, a := range tx.AuthorizationList {
		list = append(list, types.SetCodeAuthorization{
			ChainID: a.ChainID.Int, Address: a.Address, Nonce: a.Nonce.Uint64(),
			V: uint8(a.YParity.Uint64() | a.V.Uint64()), R: a.R.Int, S: a.S.Int,
		})
	}
	return list
}
