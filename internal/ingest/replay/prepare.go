package replay

import (
	"context"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// prepare fetches all that a block's run is expected to need, as a rule in
// two round trips: the block with its prestates, then the rest.
func (s *Source) prepare(ctx context.Context, request source.Request) (*replay, error) {
	r := &replay{
		Source: s, request: request,
		fetch:         func(calls ...*query.Call) error { return s.prefetched.Ask(ctx, s.node, calls...) },
		canonicalHash: func(number uint64) (common.Hash, error) { return canonicalHash(ctx, s.node, number) },
		ancestors:     map[uint64]common.Hash{request.Number - 1: request.Parent},
		parent:        query.NewState(request.Parent),
		post:          query.NewState(request.Hash),
		codes:         &blockCode{shared: s.code, held: map[common.Hash][]byte{}},
	}
	if err := r.fetchBlock(); err != nil {
		return nil, err
	}
	if err := r.decode(); err != nil {
		return nil, err
	}
	if candidates := s.candidates(r.header); len(candidates) > 0 {
		r.prefetchTransactions(candidates[0].config)
		r.prefetchOtherSteps(candidates[0].config)
	}
	r.beginAudit()
	if r.audit.Distrusted() {
		r.wantPrestates()
	}
	if err := r.fetch(slices.Concat(r.parent.Flush(), r.post.Flush(), r.codeCalls(), r.uncleCalls(), r.blobFeeCalls())...); err != nil {
		return nil, err
	}
	return r, r.prepareFees(ctx)
}

// fetchBlock gets the block and its prestates. A tracer that fails only makes the replay slower.
func (r *replay) fetchBlock() error {
	block := query.Block(&r.body, r.request.Block)
	if !r.usesTracer(r.request) || len(r.request.Receipts) == 0 {
		return query.BlockError(block, r.fetch(block))
	}
	withCode := r.needsCode.Load()
	if err := r.fetch(block, r.prestateCall(withCode)); err != nil {
		return query.BlockError(block, err)
	}
	// Some nodes leave the code out and give no hash for it, so that a contract looks like a plain account.
	if code, hashes := r.codeShown(); !withCode && r.prestates != nil && !code && !hashes {
		r.prestates = nil
		if err := r.fetch(r.prestateCall(true)); err != nil {
			return err
		}
	}
	if code, hashes := r.codeShown(); code || hashes {
		r.needsCode.Store(!hashes)
	}
	return nil
}

func (r *replay) prestateCall(withCode bool) *query.Call {
	how := query.Tracer(query.PrestateTracer, "includeEmpty")
	if !withCode {
		how.Config["disableCode"] = true
	}
	return query.Optional(query.Traces(&r.prestates, r.request.Block, how, query.ParsePrestate))
}

// codeShown reports whether the prestates have any code, and any hash of code.
func (r *replay) codeShown() (code, hashes bool) {
	for _, accounts := range r.prestates {
		for _, account := range accounts {
			code, hashes = code || len(account.Code) > 0, hashes || account.HasCodeHash()
		}
	}
	return code, hashes
}

func (r *replay) decode() error {
	r.header = r.body.header()
	if err := r.checkFork(); err != nil {
		return err
	}
	if !r.body.WithdrawalsMatch() {
		return mismatch("%v", query.ErrWithdrawals)
	}
	if len(r.body.Transactions) != len(r.request.Receipts) {
		return mismatch("it has receipts of transactions that it does not list")
	}
	for i := range r.body.Transactions {
		msg, err := r.body.Transactions[i].message(r.body.BaseFeePerGas)
		if err != nil {
			return err
		}
		receipt, err := query.ParseOutcome(&r.request.Receipts[i])
		if err != nil {
			return mismatch("receipt %d: %v", i, err)
		}
		r.messages, r.receipts = append(r.messages, msg), append(r.receipts, receipt)
	}
	if len(r.body.Uncles) == 0 && r.header.Difficulty.Sign() > 0 && r.header.UncleHash != types.EmptyUncleHash {
		return mismatch("the block has uncles, but the node lists none")
	}
	return nil
}

func (r *replay) uncleCalls() (calls []*query.Call) {
	r.uncles = make([]*types.Header, len(r.body.Uncles))
	for i, hash := range r.body.Uncles {
		calls = append(calls, query.Checked(
			query.Into(&r.uncles[i], "eth_getUncleByBlockHashAndIndex", r.request.Hash, hexutil.Uint(i)),
			func() error {
				if got := r.uncles[i].Hash(); got != hash {
					return fmt.Errorf("asked for uncle %s, got %s", hash, got)
				}
				return nil
			}))
	}
	return calls
}

// codeCalls asks for the code that the prestates name and the cache lacks.
func (r *replay) codeCalls() (calls []*query.Call) {
	seen, asked := map[common.Address]bool{}, map[common.Hash]bool{}
	for _, accounts := range r.prestates {
		for address, account := range accounts {
			// Only an account's first appearance can have the parent's code.
			first := !seen[address]
			seen[address] = true
			if first && account.HasCodeHash() && len(account.Code) == 0 && r.parent.Account(address) == nil &&
				!asked[*account.CodeHash] && r.codes.get(*account.CodeHash) == nil {
				asked[*account.CodeHash] = true
				calls = append(calls, r.codes.call(address, r.parent.At))
			}
		}
	}
	return calls
}

// blobFeeCalls finds the blob base fee where the rules are guessed, since
// chains with the same EVM differ in how they compute it.
func (r *replay) blobFeeCalls() []*query.Call {
	if !r.rules.guessed || r.header.ExcessBlobGas == nil {
		return nil
	}
	for i, receipt := range r.receipts {
		if receipt.BlobGasPrice != nil && len(r.messages[i].BlobHashes) > 0 {
			r.blobFee = receipt.BlobGasPrice.ToBig()
			return nil
		}
	}
	if *r.header.ExcessBlobGas == 0 || len(r.messages) == 0 {
		return nil
	}
	var history struct{ BaseFeePerBlobGas []upstream.Quantity }
	ask := query.Into(&history, "eth_feeHistory", hexutil.Uint64(1), hexutil.Uint64(r.request.Number), []float64{})
	return []*query.Call{query.Optional(query.Checked(ask, func() error {
		if fees := history.BaseFeePerBlobGas; len(fees) > 0 && !fees[0].IsZero() {
			r.blobFee = fees[0].ToBig()
		}
		return nil
	}))}
}

// prefetchTransactions wants the accounts that the transactions name and their prestates lack.
func (r *replay) prefetchTransactions(config *params.ChainConfig) {
	r.parent.ProveExistence = !config.IsEIP158(r.header.Number)
	for i, msg := range r.messages {
		to := msg.To
		if to == nil {
			to = new(crypto.CreateAddress(msg.From, msg.Nonce))
		}
		named := []common.Address{msg.From, r.header.Coinbase, *to}
		// geth's tracer misses a delegate that the same transaction sets.
		for _, authorization := range msg.SetCodeAuthorizations {
			named = append(named, authorization.Address)
		}
		for _, address := range named {
			if r.prestates == nil || r.prestates[i][address] == nil {
				r.parent.WantAccount(address)
			}
		}
	}
}

const (
	// ringLength is the number of entries in the beacon roots and block hashes contracts (EIP-4788, EIP-2935).
	ringLength = 8191
	// queueSlots are a request queue's excess, count, head and tail (EIP-7002).
	queueSlots = 4
)

// prefetchOtherSteps wants what the steps outside the transactions read, which no trace covers.
func (r *replay) prefetchOtherSteps(config *params.ChainConfig) {
	header := r.header
	wantSlots := func(contract common.Address, written bool, slots ...uint64) {
		r.parent.WantAccount(contract)
		for _, slot := range slots {
			key := source.SlotKey{Address: contract, Slot: common.BigToHash(new(big.Int).SetUint64(slot))}
			r.parent.WantSlot(key)
			if written && !r.rules.Public {
				r.post.WantSlot(key)
			}
		}
	}
	rules := config.Rules(header.Number, header.Difficulty.Sign() == 0, header.Time)
	if header.ParentBeaconRoot != nil {
		wantSlots(params.BeaconRootsAddress, true, header.Time%ringLength, header.Time%ringLength+ringLength)
	}
	if rules.IsPrague {
		wantSlots(params.HistoryStorageAddress, true, (r.request.Number-1)%ringLength)
	}
	for _, queue := range requestQueues(rules) {
		for slot := range uint64(queueSlots) {
			wantSlots(queue.address, false, slot)
		}
	}
	for _, withdrawal := range r.body.Withdrawals {
		r.parent.WantAccount(withdrawal.Address)
	}
	if header.Difficulty.Sign() > 0 {
		r.parent.WantAccount(header.Coinbase)
	}
}

// canonicalHash asks for the hash of the node's block with that number.
func canonicalHash(ctx context.Context, n query.Node, number uint64) (common.Hash, error) {
	var block struct {
		Hash   common.Hash
		Number upstream.Quantity
	}
	if err := n.Ask(ctx, query.Into(&block, "eth_getBlockByNumber", hexutil.Uint64(number), false)); err != nil {
		return common.Hash{}, err
	}
	if block.Number.Uint64() != number {
		return common.Hash{}, fmt.Errorf("asked for block %d, got %d", number, block.Number.Uint64())
	}
	return block.Hash, nil
}
