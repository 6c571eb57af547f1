package client

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
)

// Transaction is what the sender of a transaction knows of it.
type Transaction struct {
	Hash  common.Hash
	From  common.Address
	Nonce uint64
	// Call may be nil. A replacement is then Repriced only if the node showed this transaction.
	Call *Call
}

// Call is what a transaction does, whatever it pays for gas.
type Call struct {
	// To is nil for a contract creation.
	To *common.Address
	// Value is in wei. Nil means zero.
	Value *big.Int
	Data  []byte
}

// NonceUse is the transaction that used an account's nonce.
type NonceUse struct {
	Receipt *api.Receipt
	// Authorization says that the nonce was not the transaction's own, but that of
	// an EIP-7702 authorization in it. The transaction may then be anyone's.
	Authorization bool
}

// Reason says how a replacement differs from the transaction that it replaced.
type Reason string

// The reasons, as viem and ethers name them.
const (
	// Repriced has the same recipient, value and data.
	Repriced Reason = "repriced"
	// Cancelled goes to its own sender, with no value and no data.
	Cancelled Reason = "cancelled"
	// Replaced is any other transaction, or an authorization.
	Replaced Reason = "replaced"
)

// ReplacedError says that another transaction took the nonce of the one that was waited for.
type ReplacedError struct {
	// Hash is of the transaction that was waited for.
	Hash   common.Hash
	Reason Reason
	// NonceUse has the other transaction's receipt.
	NonceUse
}

func (e *ReplacedError) Error() string {
	by := "transaction"
	if e.Authorization {
		by = "an authorization in transaction"
	}
	return fmt.Sprintf("transaction %s was %s by %s %s", e.Hash, e.Reason, by, e.Receipt.TxHash)
}

// NonceUsedError says that a nonce is used, and that neither the node nor the
// server can say by which transaction. It may be the one that was waited for.
type NonceUsedError struct {
	From  common.Address
	Nonce uint64
}

func (e *NonceUsedError) Error() string {
	return fmt.Sprintf("nonce %d of %s is used, but the transaction that used it can't be found", e.Nonce, e.From)
}

// WaitForReceipt returns a transaction's receipt once its block has the given
// finality, whether it was mined before the call or is mined later.
//
// If another transaction takes its nonce, the wait ends with a [*ReplacedError]
// once that one has the finality, or with a [*NonceUsedError]. For that the
// node must show the transaction at some time during the wait, and it forgets one
// as soon as it has a replacement: prefer [Client.WaitForTransaction] if you can.
//
// No node can know that a transaction will never be mined, so only ctx limits the wait.
func (c *Client) WaitForReceipt(ctx context.Context, tx common.Hash, finality Finality) (*api.Receipt, error) {
	return (&waiter{client: c, finality: finality, byHash: true, hash: &tx}).receipt(ctx)
}

// WaitForTransaction is [Client.WaitForReceipt] for a transaction whose sender
// and nonce are known. It finds a replacement even if the node never showed the original.
func (c *Client) WaitForTransaction(ctx context.Context, tx Transaction, finality Finality) (*api.Receipt, error) {
	if tx.Hash == (common.Hash{}) || tx.From == (common.Address{}) {
		return nil, errors.New("the transaction needs Hash and From: with only one of them, use WaitForReceipt or WaitForNonce")
	}
	return (&waiter{client: c, finality: finality, hash: &tx.Hash, nonce: &accountNonce{tx.From, tx.Nonce}, call: tx.Call}).receipt(ctx)
}

// WaitForNonce returns whichever transaction uses an account's nonce, once its
// block has the given finality. If that can't be found, the error is a [*NonceUsedError].
func (c *Client) WaitForNonce(ctx context.Context, from common.Address, nonce uint64, finality Finality) (*NonceUse, error) {
	end, err := (&waiter{client: c, finality: finality, nonce: &accountNonce{from, nonce}}).wait(ctx)
	if err != nil {
		return nil, err
	}
	return &end.NonceUse, nil
}

// receipt waits, and gives a receipt only if it is that of w.hash.
func (w *waiter) receipt(ctx context.Context) (*api.Receipt, error) {
	end, err := w.wait(ctx)
	if err != nil {
		return nil, err
	}
	if end.Receipt.TxHash != *w.hash {
		return nil, &ReplacedError{Hash: *w.hash, Reason: w.reason(end), NonceUse: end.NonceUse}
	}
	return end.Receipt, nil
}

func (w *waiter) reason(end *outcome) Reason {
	switch {
	case end.Authorization:
		return Replaced
	case w.call != nil && end.tx.does(*w.call):
		return Repriced
	case end.tx.does(Call{To: &end.tx.From}):
		return Cancelled
	}
	return Replaced
}
