package client

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/api"
)

var errNoState = errors.New("the node lacks the block's state")

type accountNonce struct {
	from  common.Address
	value uint64
}

// nonceSearch finds the transaction that used a nonce. sdk/js/src/nonce.ts mirrors it.
type nonceSearch struct {
	server *server
	nonce  accountNonce
	likely *common.Hash // the transaction that was waited for, if any
}

// find is for a nonce that is used as of the block. It tries the cheapest ways first.
func (s nonceSearch) find(ctx context.Context, used blockID) (*outcome, error) {
	return onBranch(ctx, s.server, used, func() (*outcome, error) {
		if s.likely != nil {
			if own, err := s.server.mined(ctx, *s.likely); own != nil || err != nil {
				return own, err
			}
		}
		found, err := s.inState(ctx, uint64(used.Number))
		if err != nil || found.Receipt != nil {
			return found, err
		}
		if indexed, err := s.inIndex(ctx); indexed != nil || err != nil {
			return indexed, err
		}
		if journaled, err := s.inJournal(ctx, uint64(found.block.Number)); journaled != nil || err != nil {
			return journaled, err
		}
		return found, nil
	})
}

// nextAt returns the account's next nonce after a block.
func (s nonceSearch) nextAt(ctx context.Context, block any) (*uint64, error) {
	var next *hexutil.Uint64
	err := s.server.callOnce(ctx, &next, "eth_getTransactionCount", s.nonce.from, block)
	if err == nil && next == nil || saysNoState(err) {
		return nil, errNoState
	}
	return (*uint64)(next), err
}

// saysNoState takes any refusal for that, since nodes share no code for it, but for those known to mean something else.
func saysNoState(err error) bool {
	rpc, ok := errors.AsType[*api.Error](err)
	if !ok || rpc.Code == api.CodeMethodNotFound || rpc.Code == api.CodeLimit {
		return false
	}
	return rpc.Code != api.CodeInternal || strings.Contains(rpc.Message, "pruned")
}

func (s nonceSearch) usedAt(ctx context.Context, block any) (bool, error) {
	next, err := s.nextAt(ctx, block)
	return err == nil && *next > s.nonce.value, err
}

// inState looks in the first block whose state shows the nonce as used. That is
// most often the last, so it steps back ever further, and then bisects.
func (s nonceSearch) inState(ctx context.Context, used uint64) (*outcome, error) {
	var low uint64     // that block is in [low, used]
	var before *uint64 // the next nonce after block low-1, if the node has that state
	for step := uint64(1); low < used; {
		probe := used - min(step, (used-low+1)/2)
		next, err := s.nextAt(ctx, hexutil.Uint64(probe))
		switch {
		case err != nil && !errors.Is(err, errNoState):
			return nil, err
		case next != nil && *next > s.nonce.value:
			used, step = probe, min(2*step, used)
		default:
			low, before = probe+1, next
		}
	}
	var block *struct {
		blockID
		Transactions []*rpcTransaction `json:"transactions"`
	}
	if err := s.server.callOnce(ctx, &block, "eth_getBlockByNumber", hexutil.Uint64(used), true); err != nil {
		return nil, err
	}
	if block == nil {
		return nil, errOtherBranch
	}
	found, err := s.among(ctx, before, block.Transactions...)
	if err != nil {
		return nil, err
	}
	if found != nil {
		if skipped, err := s.skipped(ctx, found); !skipped {
			return found, err
		}
	}
	return &outcome{block: block.blockID}, nil
}

// skipped reports whether an authorization that looks valid left no trace. A delegated account
// also uses a nonce when its code creates a contract, and no block's body shows that.
func (s nonceSearch) skipped(ctx context.Context, found *outcome) (bool, error) {
	if found.delegate == nil {
		return false, nil
	}
	next, err := s.nextAt(ctx, found.block.param())
	if err != nil || *next > s.nonce.value+1 { // a later authorization may have set the code
		return false, err
	}
	var code hexutil.Bytes
	err = s.server.callOnce(ctx, &code, "eth_getCode", s.nonce.from, found.block.param())
	delegate, _ := types.ParseDelegation(code) // the zero address clears the code
	return err == nil && delegate != *found.delegate, err
}

// inIndex uses a method that only some nodes have.
func (s nonceSearch) inIndex(ctx context.Context) (*outcome, error) {
	var tx *rpcTransaction
	err := s.server.callOnce(ctx, &tx, "eth_getTransactionBySenderAndNonce", s.nonce.from, hexutil.Uint64(s.nonce.value))
	if _, refused := errors.AsType[*api.Error](err); err != nil && !refused {
		return nil, err
	}
	if tx == nil || tx.BlockHash == nil {
		return nil, nil
	}
	return s.among(ctx, nil, tx)
}

// inJournal bisects the account's own transactions, which the server may have
// for longer than the node has state. Their receipts don't say their nonces.
func (s nonceSearch) inJournal(ctx context.Context, used uint64) (*outcome, error) {
	hashes, err := s.sentUpTo(ctx, used)
	if err != nil {
		return nil, err
	}
	var last *rpcTransaction // whose nonce is not above the one sought
	for len(hashes) > 0 {
		middle := len(hashes) / 2
		var tx *rpcTransaction
		if err := s.server.callOnce(ctx, &tx, "eth_getTransactionByHash", hashes[middle]); err != nil {
			return nil, err
		}
		if tx == nil || tx.BlockHash == nil { // too old for the node's index
			hashes = hashes[middle+1:]
		} else if uint64(tx.Nonce) <= s.nonce.value {
			last, hashes = tx, hashes[middle+1:]
		} else {
			hashes = hashes[:middle]
		}
	}
	if last == nil {
		return nil, nil
	}
	return s.among(ctx, nil, last)
}

// sentUpTo returns the hashes of the account's transactions, from the journal's oldest block to the given one.
func (s nonceSearch) sentUpTo(ctx context.Context, block uint64) (hashes []common.Hash, _ error) {
	var status api.Status
	if err := s.server.callOnce(ctx, &status, "ethpush_status"); err != nil || status.Oldest == nil || uint64(*status.Oldest) > block {
		return nil, err
	}
	one := *s.server.Client
	one.URLs = []string{s.server.url}
	filter := ReceiptFilter{Matches: []Match{{From: &s.nonce.from}}}
	opts := Options{FromBlock: (*uint64)(status.Oldest), IgnoreRemoved: true, ProgressInterval: time.Second}
	err := one.follow(ctx, filter, opts, func(m message) (more bool, _ error) {
		if m.progress != nil {
			return m.progress.BlockNumber < block, nil
		}
		var receipt struct{ TransactionHash common.Hash }
		err := json.Unmarshal(m.raw, &receipt)
		hashes = append(hashes, receipt.TransactionHash)
		return err == nil, err
	})
	return hashes, err
}

// among follows the account's nonce through mined transactions, as the EVM did, from next if that is known.
// A transaction's own nonce is used first, and then those of its valid authorizations, in order.
func (s nonceSearch) among(ctx context.Context, next *uint64, txs ...*rpcTransaction) (*outcome, error) {
	for _, tx := range txs {
		if tx.From == s.nonce.from && tx.hasAccountNonce() {
			if uint64(tx.Nonce) == s.nonce.value {
				return s.usedBy(ctx, tx, nil)
			}
			next = new(uint64(tx.Nonce) + 1)
		}
		for _, auth := range tx.Authorizations {
			if next == nil {
				break
			}
			if delegate, valid := tx.authorizes(auth, accountNonce{s.nonce.from, *next}); valid && *next == s.nonce.value {
				return s.usedBy(ctx, tx, &delegate)
			} else if valid {
				next = new(*next + 1)
			}
		}
	}
	return nil, nil
}

func (s nonceSearch) usedBy(ctx context.Context, tx *rpcTransaction, delegate *common.Address) (*outcome, error) {
	found, err := s.server.mined(ctx, tx.Hash)
	if err == nil && found == nil { // a node may have a block that its index of transactions leaves out
		var receipts []*api.Receipt
		err = s.server.callOnce(ctx, &receipts, "eth_getBlockReceipts", tx.BlockHash)
		for _, receipt := range receipts {
			if err == nil && receipt.TxHash == tx.Hash {
				found = outcomeOf(receipt)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	if found == nil || tx.BlockHash != nil && found.block.Hash != *tx.BlockHash {
		return nil, errOtherBranch
	}
	found.tx, found.delegate, found.Authorization = tx, delegate, delegate != nil
	return found, nil
}
