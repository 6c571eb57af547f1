package statediff

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/trie"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
)

// outline is the part of a block that is the same on every chain. It leaves
// the transactions to T, since an L2's may hold anything.
type outline[T interface{ id() common.Hash }] struct {
	Hash            common.Hash
	Transactions    []T
	Withdrawals     []*types.Withdrawal
	WithdrawalsRoot *common.Hash
}

// check makes sure that this is the whole of the block that the journal holds.
func (o *outline[T]) check(block *chain.Block) error {
	if o.Hash != block.Hash {
		return fmt.Errorf("asked for block %s, got %s", block.Hash, o.Hash)
	}
	if count := len(o.Transactions); count < paidFor(block.Receipts) || count > len(block.Receipts) {
		return fmt.Errorf("the block has %d transactions for %d receipts", len(o.Transactions), len(block.Receipts))
	}
	for i, tx := range o.Transactions {
		if tx.id() != block.Receipts[i].TxHash {
			return fmt.Errorf("transaction %d is %s, but its receipt is for %s", i, tx.id(), block.Receipts[i].TxHash)
		}
	}
	for _, w := range o.Withdrawals {
		if w == nil {
			return errors.New("a withdrawal is null")
		}
	}
	// OP chains have no withdrawals, and use their root for something else.
	if len(o.Withdrawals) > 0 && !o.withdrawalsMatch() {
		return errWithdrawals
	}
	return nil
}

var errWithdrawals = errors.New("the block's withdrawals do not match its withdrawalsRoot")

func (o *outline[T]) withdrawalsMatch() bool {
	return o.WithdrawalsRoot == nil ||
		*o.WithdrawalsRoot == types.DeriveSha(types.Withdrawals(o.Withdrawals), trie.NewStackTrie(nil))
}

// blockQuery asks for the block with its transactions.
func blockQuery[B any, P interface {
	*B
	check(*chain.Block) error
}](dst P, block *chain.Block) *query {
	return &query{method: "eth_getBlockByHash", params: []any{block.Hash, true}, take: func(raw json.RawMessage) error {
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

// blockError turns the failure of a batch that began with a blockQuery into
// ErrUnknownBlock where that is the cause.
func blockError(block *query, err error) error {
	if errors.Is(block.err, errNull) {
		return ErrUnknownBlock
	}
	return err
}

// txOutline is what every chain's transactions have.
type txOutline struct {
	Hash              common.Hash
	From              common.Address
	To                *common.Address
	AuthorizationList []authorization
}

func (tx txOutline) id() common.Hash { return tx.Hash }

type authorization struct {
	ChainID, Nonce, YParity, V, R, S word
	Address                          common.Address
}

func (tx txOutline) authorizations() []types.SetCodeAuthorization {
	var list []types.SetCodeAuthorization
	for _, a := range tx.AuthorizationList {
		list = append(list, types.SetCodeAuthorization{
			ChainID: a.ChainID.Int, Address: a.Address, Nonce: a.Nonce.Uint64(),
			V: uint8(a.YParity.Uint64() | a.V.Uint64()), R: a.R.Int, S: a.S.Int,
		})
	}
	return list
}

// transaction has no signature: development nodes forge those of impersonated
// accounts, so the node's word is taken for the sender and the hash.
type transaction struct {
	txOutline
	Type, Nonce, Gas, Value                                        word
	GasPrice, MaxFeePerGas, MaxPriorityFeePerGas, MaxFeePerBlobGas word
	Input                                                          hexutil.Bytes
	AccessList                                                     types.AccessList
	BlobVersionedHashes                                            []common.Hash
}

func (tx *transaction) message(baseFee *word) (*core.Message, error) {
	msg := &core.Message{
		From: tx.From, To: tx.To, Nonce: tx.Nonce.Uint64(), Value: &tx.Value.Int, Data: tx.Input,
		GasLimit: tx.Gas.Uint64(), GasPrice: &tx.GasPrice.Int, GasFeeCap: &tx.GasPrice.Int, GasTipCap: &tx.GasPrice.Int,
	}
	if tx.Type.GtUint64(types.SetCodeTxType) {
		return nil, mismatch("transaction %s has the unknown type %s", tx.Hash, tx.Type.Hex())
	}
	kind := tx.Type.Uint64()
	if kind >= types.AccessListTxType {
		msg.AccessList = tx.AccessList
	}
	if kind >= types.DynamicFeeTxType && baseFee != nil {
		msg.GasFeeCap, msg.GasTipCap = &tx.MaxFeePerGas.Int, &tx.MaxPriorityFeePerGas.Int
		msg.GasPrice = new(uint256.Int).Add(&baseFee.Int, msg.GasTipCap)
		if msg.GasPrice.Gt(msg.GasFeeCap) {
			msg.GasPrice = msg.GasFeeCap
		}
	}
	switch kind {
	case types.BlobTxType:
		msg.BlobHashes, msg.BlobGasFeeCap = tx.BlobVersionedHashes, &tx.MaxFeePerBlobGas.Int
	case types.SetCodeTxType:
		msg.SetCodeAuthorizations = tx.authorizations()
	}
	// The node has accepted the transaction. Development nodes let contracts send, and lift the gas cap.
	return msg.SkipEOACheck().SkipGasLimitCapCheck(), nil
}

// body is all of a block that replay needs.
type body struct {
	outline[transaction]
	Uncles []common.Hash

	ParentHash, Sha3Uncles, StateRoot, TransactionsRoot, ReceiptsRoot, MixHash, Nonce word
	Number, Timestamp, Difficulty, GasLimit, GasUsed                                  word
	BaseFeePerGas, BlobGasUsed, ExcessBlobGas, SlotNumber                             *word
	ParentBeaconBlockRoot, RequestsHash, BlockAccessListHash                          *common.Hash
	Miner                                                                             common.Address
	LogsBloom, ExtraData                                                              hexutil.Bytes
}

func (b *body) header() *types.Header {
	small := func(w *word) *uint64 {
		if w == nil {
			return nil
		}
		return new(w.Uint64())
	}
	var baseFee *big.Int
	if b.BaseFeePerGas != nil {
		baseFee = b.BaseFeePerGas.ToBig()
	}
	header := &types.Header{
		ParentHash: b.ParentHash.hash(), UncleHash: b.Sha3Uncles.hash(), Coinbase: b.Miner, Root: b.StateRoot.hash(),
		TxHash: b.TransactionsRoot.hash(), ReceiptHash: b.ReceiptsRoot.hash(), Difficulty: b.Difficulty.ToBig(),
		Number: b.Number.ToBig(), GasLimit: b.GasLimit.Uint64(), GasUsed: b.GasUsed.Uint64(), Time: b.Timestamp.Uint64(),
		Extra: b.ExtraData, MixDigest: b.MixHash.hash(), Nonce: types.EncodeNonce(b.Nonce.Uint64()), BaseFee: baseFee,
		WithdrawalsHash: b.WithdrawalsRoot, BlobGasUsed: small(b.BlobGasUsed), ExcessBlobGas: small(b.ExcessBlobGas),
		ParentBeaconRoot: b.ParentBeaconBlockRoot, RequestsHash: b.RequestsHash,
		BlockAccessListHash: b.BlockAccessListHash, SlotNumber: small(b.SlotNumber),
	}
	copy(header.Bloom[:], b.LogsBloom)
	return header
}
