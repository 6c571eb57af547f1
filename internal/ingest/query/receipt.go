package query

import (
	"errors"

	"github.com/go-faster/jx"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Outcome is what the node's receipt says a transaction did. A nil field is
// one that it left out: before Byzantium there is no status.
type Outcome struct {
	Status, GasUsed, GasPrice, BlobGasUsed, BlobGasPrice *upstream.Quantity
	Logs                                                 []chain.Log

	// L1Fee and the rest are an L2's.
	L1Fee                                             *upstream.Quantity
	operatorScalar, operatorConstant, footprintScalar *upstream.Quantity
}

// OperatorFee returns what an OP chain's operator charged for the transaction.
func (o *Outcome) OperatorFee() *uint256.Int {
	fee := new(uint256.Int)
	if o.operatorScalar == nil || o.operatorConstant == nil {
		return fee
	}
	fee.Mul(&o.GasUsed.Int, &o.operatorScalar.Int)
	// The Jovian fork, which added the footprint, changed the scalar's unit.
	if o.footprintScalar != nil {
		fee.Mul(fee, uint256.NewInt(100))
	} else {
		fee.Div(fee, uint256.NewInt(1e6))
	}
	return fee.Add(fee, &o.operatorConstant.Int)
}

// Fees returns all that the receipt says its sender paid, and the part of that above the base fee, which
// may be nil. The transaction's own gas price stands in for the receipt's, which old nodes leave out.
func (o *Outcome) Fees(gasPrice *uint256.Int, baseFee *upstream.Quantity) (fee, tip uint256.Int) {
	if o.GasPrice != nil {
		gasPrice = &o.GasPrice.Int
	}
	fee.Mul(&o.GasUsed.Int, gasPrice)
	if tip = fee; baseFee != nil {
		if _, below := tip.SubOverflow(&fee, new(uint256.Int).Mul(&o.GasUsed.Int, &baseFee.Int)); below {
			tip.Clear()
		}
	}
	fee.Add(&fee, o.BlobFee()).Add(&fee, o.OperatorFee())
	if o.L1Fee != nil {
		fee.Add(&fee, &o.L1Fee.Int)
	}
	return fee, tip
}

// BlobFee returns what the transaction paid for its blobs.
func (o *Outcome) BlobFee() *uint256.Int {
	if o.BlobGasUsed == nil || o.BlobGasPrice == nil {
		return new(uint256.Int)
	}
	return new(uint256.Int).Mul(&o.BlobGasUsed.Int, &o.BlobGasPrice.Int)
}

// ParseOutcome reads the fields that chain.Receipt leaves in its JSON.
func ParseOutcome(receipt *chain.Receipt) (o Outcome, err error) {
	o.Logs = receipt.Logs
	fields := map[string]**upstream.Quantity{
		"status": &o.Status, "gasUsed": &o.GasUsed, "effectiveGasPrice": &o.GasPrice,
		"blobGasUsed": &o.BlobGasUsed, "blobGasPrice": &o.BlobGasPrice, "l1Fee": &o.L1Fee,
		"operatorFeeScalar": &o.operatorScalar, "operatorFeeConstant": &o.operatorConstant, "daFootprintGasScalar": &o.footprintScalar,
	}
	err = EachField(jx.DecodeBytes(receipt.JSON), func(d *jx.Decoder, key []byte) error {
		field := fields[string(key)]
		if field == nil {
			return d.Skip()
		}
		*field = new(upstream.Quantity)
		return (*field).Decode(d)
	})
	if err != nil {
		return o, err
	}
	if o.GasUsed == nil {
		return o, errors.New("it has no gasUsed")
	}
	return o, nil
}

// paidFor counts the receipts before any at the end that used no gas. Those are
// system calls that a chain presents as transactions, like Polygon's state
// sync, and its nodes leave them out of traces and sometimes out of the block.
func paidFor(receipts []chain.Receipt) int {
	count := len(receipts)
	for ; count > 0; count-- {
		if last, err := ParseOutcome(&receipts[count-1]); err != nil || !last.GasUsed.IsZero() {
			break
		}
	}
	return count
}
