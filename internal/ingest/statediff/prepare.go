package statediff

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
)

// prepare fetches all that a block's run can be foreseen to need, as a rule in
// two round trips: the block with its prestates, then the rest.
func (d *Differ) prepare(ctx context.Context, job Job) (*replay, error) {
	r := &replay{
		Differ: d, job: job,
		fetch:         func(queries ...*query) error { return d.node.ask(ctx, queries...) },
		canonicalHash: func(number uint64) (common.Hash, error) { return d.node.canonicalHash(ctx, number) },
		ancestors:     map[uint64]common.Hash{job.Number - 1: job.Parent},
		parent:        newRemoteState(job.Parent),
		post:          newRemoteState(job.Hash),
		book:          &codeBook{shared: d.code, held: map[common.Hash][]byte{}},
	}
	if err := r.fetchBlock(); err != nil {
		return nil, err
	}
	if err := r.decode(); err != nil {
		return nil, err
	}
	if candidates := d.candidates(r.header); len(candidates) > 0 {
		r.foreseeTransactions(candidates[0].config)
		r.foreseeOtherSteps(candidates[0].config)
	}
	audit, auditQueries := r.newAudit()
	queries := slices.Concat(r.parent.flush(), r.post.flush(), r.codeQueries(), r.uncleQueries(), r.blobFeeQueries(), auditQueries)
	if err := r.fetch(queries...); err != nil {
		return nil, err
	}
	audit.finish()
	return r, r.fetch(r.parent.flush()...)
}

// fetchBlock gets the block and its prestates. A tracer that fails only makes the replay slower.
func (r *replay) fetchBlock() error {
	block := blockQuery(&r.body, r.job.Block)
	if !r.report.Tracer || r.job.Frugal || len(r.job.Receipts) == 0 {
		return blockError(block, r.fetch(block))
	}
	prestates := func(options ...string) *query {
		how := tracer(prestateTracer, append(options, "includeEmpty")...)
		return optional(traceQuery(&r.prestates, r.job.Block, how, parsePrestate))
	}
	if r.needsCode.Load() {
		if err := r.fetch(block, prestates()); err != nil {
			return blockError(block, err)
		}
	} else {
		if err := r.fetch(block, prestates("disableCode")); err != nil {
			return blockError(block, err)
		}
		// Some nodes leave the code out and give no hash for it, so that a contract looks like a plain account.
		if code, hashes := r.codeShown(); r.prestates != nil && !code && !hashes {
			r.prestates = nil
			if err := r.fetch(prestates()); err != nil {
				return err
			}
		}
	}
	if code, hashes := r.codeShown(); code || hashes {
		r.needsCode.Store(!hashes)
	}
	return nil
}

// codeShown reports whether the prestates have any code, and any hash of code.
func (r *replay) codeShown() (code, hashes bool) {
	for _, accounts := range r.prestates {
		for _, account := range accounts {
			code, hashes = code || len(account.code) > 0, hashes || account.hasCodeHash()
		}
	}
	return code, hashes
}

func (r *replay) decode() error {
	r.header = r.body.header()
	if r.report.public && r.header.Hash() != r.job.Hash {
		return mismatch("its header does not have its hash, as happens after a fork that this version does not know")
	}
	if !r.body.withdrawalsMatch() {
		return mismatch("%v", errWithdrawals)
	}
	if len(r.body.Transactions) != len(r.job.Receipts) {
		return mismatch("it has receipts of transactions that it does not list")
	}
	for i := range r.body.Transactions {
		msg, err := r.body.Transactions[i].message(r.body.BaseFeePerGas)
		if err != nil {
			return err
		}
		receipt, err := parseOutcome(&r.job.Receipts[i])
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

func (r *replay) uncleQueries() (queries []*query) {
	r.uncles = make([]*types.Header, len(r.body.Uncles))
	for i, hash := range r.body.Uncles {
		queries = append(queries, checked(
			into(&r.uncles[i], "eth_getUncleByBlockHashAndIndex", r.job.Hash, hexutil.Uint(i)),
			func() error {
				if got := r.uncles[i].Hash(); got != hash {
					return fmt.Errorf("asked for uncle %s, got %s", hash, got)
				}
				return nil
			}))
	}
	return queries
}

// codeQueries asks for the code that the prestates name and the cache lacks.
func (r *replay) codeQueries() (queries []*query) {
	seen, asked := map[common.Address]bool{}, map[common.Hash]bool{}
	for _, accounts := range r.prestates {
		for address, account := range accounts {
			// Only an account's first appearance can have the parent's code.
			first := !seen[address]
			seen[address] = true
			if first && account.hasCodeHash() && len(account.code) == 0 &&
				!asked[*account.codeHash] && r.book.get(*account.codeHash) == nil {
				asked[*account.codeHash] = true
				queries = append(queries, r.book.query(address, r.parent.at))
			}
		}
	}
	return queries
}

// blobFeeQueries finds the blob base fee where the rules are guessed, since
// chains with the same EVM differ in how they compute it.
func (r *replay) blobFeeQueries() []*query {
	if !r.report.guessed || r.header.ExcessBlobGas == nil {
		return nil
	}
	for i, receipt := range r.receipts {
		if receipt.blobGasPrice != nil && len(r.messages[i].BlobHashes) > 0 {
			r.blobFee = receipt.blobGasPrice.ToBig()
			return nil
		}
	}
	if *r.header.ExcessBlobGas == 0 || len(r.messages) == 0 {
		return nil
	}
	var history struct{ BaseFeePerBlobGas []word }
	ask := into(&history, "eth_feeHistory", hexutil.Uint64(1), hexutil.Uint64(r.job.Number), []float64{})
	return []*query{optional(checked(ask, func() error {
		if fees := history.BaseFeePerBlobGas; len(fees) > 0 && !fees[0].IsZero() {
			r.blobFee = fees[0].ToBig()
		}
		return nil
	}))}
}

// foreseeTransactions wants the accounts that the transactions name and their prestates lack.
func (r *replay) foreseeTransactions(config *params.ChainConfig) {
	r.parent.proveExistence = !config.IsEIP158(r.header.Number)
	for i, msg := range r.messages {
		named := []common.Address{msg.From, r.header.Coinbase, crypto.CreateAddress(msg.From, msg.Nonce)}
		if msg.To != nil {
			named[2] = *msg.To
		}
		// geth's tracer misses a delegate that the same transaction sets.
		for _, authorization := range msg.SetCodeAuthorizations {
			named = append(named, authorization.Address)
		}
		for _, address := range named {
			if r.prestates == nil || r.prestates[i][address] == nil {
				r.parent.wantAccount(address)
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

// foreseeOtherSteps wants what the steps outside the transactions read, which no trace covers.
func (r *replay) foreseeOtherSteps(config *params.ChainConfig) {
	header := r.header
	wantSlots := func(contract common.Address, written bool, slots ...uint64) {
		r.parent.wantAccount(contract)
		for _, slot := range slots {
			key := slotKey{contract, common.BigToHash(new(big.Int).SetUint64(slot))}
			r.parent.wantSlot(key)
			if written && !r.report.public {
				r.post.wantSlot(key)
			}
		}
	}
	rules := config.Rules(header.Number, header.Difficulty.Sign() == 0, header.Time)
	if header.ParentBeaconRoot != nil {
		wantSlots(params.BeaconRootsAddress, true, header.Time%ringLength, header.Time%ringLength+ringLength)
	}
	if rules.IsPrague {
		wantSlots(params.HistoryStorageAddress, true, (r.job.Number-1)%ringLength)
	}
	for _, queue := range requestQueues(rules) {
		for slot := range uint64(queueSlots) {
			wantSlots(queue.address, false, slot)
		}
	}
	for _, withdrawal := range r.body.Withdrawals {
		r.parent.wantAccount(withdrawal.Address)
	}
	if header.Difficulty.Sign() > 0 {
		r.parent.wantAccount(header.Coinbase)
	}
}
