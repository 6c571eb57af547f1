package replay

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/upstream"
)

// transaction has no signature: development nodes forge those of impersonated
// accounts, so the node's word is taken for the sender and the hash.
type transaction struct {
	query.TxOutline
	Nonce, Gas                                           upstream.Quantity
	MaxFeePerGas, MaxPriorityFeePerGas, MaxFeePerBlobGas upstream.Quantity
	Input                                                hexutil.Bytes
	AccessList                                           types.AccessList
	BlobVersionedHashes                                  []common.Hash
}

func (tx *transaction) message(baseFee *upstream.Quantity) (*core.Message, error) {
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
		msg.SetCodeAuthorizations = tx.Authorizations()
	}
	// The node has accepted the transaction. Development nodes let contracts send, and lift the gas cap.
	return msg.SkipEOACheck().SkipGasLimitCapCheck(), nil
}

// body is all of a block that replay needs.
type body struct {
	query.Outline[transaction]
	Uncles []common.Hash

	ParentHash, Sha3Uncles, StateRoot, TransactionsRoot, ReceiptsRoot, MixHash, Nonce upstream.Quantity
	Number, Timestamp, GasLimit, GasUsed                                              upstream.Quantity
	BlobGasUsed, ExcessBlobGas, SlotNumber                                            *upstream.Quantity
	ParentBeaconBlockRoot, RequestsHash, BlockAccessListHash                          *common.Hash
	LogsBloom, ExtraData                                                              hexutil.Bytes
}

func (b *body) header() *types.Header {
	small := func(w *upstream.Quantity) *uint64 {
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
		ParentHash: b.ParentHash.Hash(), UncleHash: b.Sha3Uncles.Hash(), Coinbase: b.Miner, Root: b.StateRoot.Hash(),
		TxHash: b.TransactionsRoot.Hash(), ReceiptHash: b.ReceiptsRoot.Hash(), Difficulty: b.Difficulty.ToBig(),
		Number: b.Number.ToBig(), GasLimit: b.GasLimit.Uint64(), GasUsed: b.GasUsed.Uint64(), Time: b.Timestamp.Uint64(),
		Extra: b.ExtraData, MixDigest: b.MixHash.Hash(), Nonce: types.EncodeNonce(b.Nonce.Uint64()), BaseFee: baseFee,
		WithdrawalsHash: b.WithdrawalsRoot, BlobGasUsed: small(b.BlobGasUsed), ExcessBlobGas: small(b.ExcessBlobGas),
		ParentBeaconRoot: b.ParentBeaconBlockRoot, RequestsHash: b.RequestsHash,
		BlockAccessListHash: b.BlockAccessListHash, SlotNumber: small(b.SlotNumber),
	}
	copy(header.Bloom[:], b.LogsBloom)
	return header
}
