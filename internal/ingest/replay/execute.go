package replay

import (
	"context"
	"math"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus/clique"
	"github.com/ethereum/go-ethereum/consensus/ethash"
	"github.com/ethereum/go-ethereum/consensus/misc"
	"github.com/ethereum/go-ethereum/consensus/misc/eip4844"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/types/bal"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// execution is one run of a block under one set of rules.
type execution struct {
	*replay
	plan   *plan
	reader *reader
	state  *recorder
	evm    *vm.EVM
	// transfers have yet to be balanced.
	transfers source.TransferList
	// accessList is where go-ethereum's system calls always write under Amsterdam.
	accessList *bal.ConstructionBlockAccessList
	// err is the first difference from the node's run.
	err error
	// finished says that every step was run.
	finished bool
}

// plan is how a block is to be run: the rules, less what the node was found not to do.
type plan struct {
	config       *params.ChainConfig
	skippedCalls map[common.Address]bool
	unrewarded   bool
}

// noTrie stands in for the database of a StateDB that is never hashed or committed.
type noTrie struct{ state.Database }

func (noTrie) Type() state.DatabaseType { return state.TypeMPT }

// run executes the block's steps. It stops at the first difference, unless the
// reader has guessed: going on then finds more of what is to be fetched.
func (x *execution) run(ctx context.Context) {
	// go-ethereum panics on some blocks that don't fit the rules, and on a state that contradicts itself.
	defer func() {
		if cause := recover(); cause != nil {
			x.fail(mismatch("the EVM panicked: %v", cause))
		}
	}()
	db, err := state.NewWithReader(common.Hash{}, noTrie{}, x.reader)
	if err != nil {
		x.fail(err)
		return
	}
	x.state, x.accessList = newRecorder(db, x.request.Reserve), bal.NewConstructionBlockAccessList()
	x.evm = vm.NewEVM(x.blockContext(), x.state, x.plan.config, vm.Config{EnablePreimageRecording: true})
	x.evm.SetJumpDestCache(x.jumps)
	defer x.evm.Release()
	defer context.AfterFunc(ctx, x.evm.Cancel)()

	x.step(chain.SystemBefore, x.systemCallsBefore)
	// The node has judged the block's gas limit, and development nodes can lift it.
	gas := core.NewGasPool(math.MaxInt64)
	for i := range x.messages {
		if ctx.Err() != nil || x.reader.err != nil || x.err != nil && x.reader.guesses() == 0 {
			return
		}
		x.transaction(i, gas)
	}
	x.reader.prestate = nil
	x.step(chain.Withdrawals, x.withdrawals)
	x.step(chain.SystemAfter, x.systemCallsAfter)
	x.step(chain.Rewards, x.rewards)
	x.finished = true
}

func (x *execution) fail(err error) {
	if x.err == nil {
		x.err = err
	}
}

func (x *execution) step(phase chain.Phase, do func()) {
	x.state.Begin(phase)
	do()
	x.state.Finalise(x.evm.GetRules())
	x.state.endStep()
}

func (x *execution) blockContext() vm.BlockContext {
	header := x.header
	block := vm.BlockContext{
		CanTransfer: core.CanTransfer, Transfer: core.Transfer, GetHash: x.ancestor,
		Coinbase: x.feeRecipient(), GasLimit: header.GasLimit, BlockNumber: header.Number, Time: header.Time,
		Difficulty: header.Difficulty, BaseFee: header.BaseFee, BlobBaseFee: x.blobFee,
		CostPerStateByte: params.CostPerStateByte,
	}
	if header.Difficulty.Sign() == 0 {
		block.Random = &header.MixDigest
	}
	if header.SlotNumber != nil {
		block.SlotNum = *header.SlotNumber
	}
	if x.blobFee == nil && header.ExcessBlobGas != nil && x.plan.config.IsCancun(header.Number, header.Time) {
		block.BlobBaseFee = eip4844.CalcBlobFee(x.plan.config, header)
	}
	return block
}

// isClique reports whether the block is Clique's, which pays its signer the fees and nobody a reward.
func (x *execution) isClique() bool {
	const vanity = 32
	header := x.header
	return header.Difficulty.Sign() > 0 && len(header.Extra) >= vanity+crypto.SignatureLength &&
		(x.plan.config.Clique != nil || x.rules.guessed && header.Difficulty.Cmp(big.NewInt(2)) <= 0)
}

func (x *execution) feeRecipient() common.Address {
	if !x.isClique() {
		return x.header.Coinbase
	}
	seal := x.header.Extra[len(x.header.Extra)-crypto.SignatureLength:]
	signer, err := crypto.SigToPub(clique.SealHash(x.header).Bytes(), seal)
	if err != nil {
		x.fail(mismatch("the block's Clique seal: %v", err))
		return x.header.Coinbase
	}
	return crypto.PubkeyToAddress(*signer)
}

func (x *execution) ancestor(number uint64) common.Hash {
	hash, known := x.ancestors[number]
	if !known && x.request.Ancestor != nil {
		hash, known = x.request.Ancestor(number)
	}
	if !known && x.reader.err == nil {
		hash, x.reader.err = x.canonicalHash(number)
	}
	x.ancestors[number] = hash
	return hash
}

// calls reports whether the system call to a contract is to be made. Development chains lack some of the contracts.
func (x *execution) calls(contract common.Address) bool {
	return !x.plan.skippedCalls[contract] && x.state.GetCodeSize(contract) > 0
}

func (x *execution) systemCallsBefore() {
	if isDAOFork(x.plan.config, x.header) {
		misc.ApplyDAOHardFork(x.state)
	}
	rules := x.evm.GetRules()
	if root := x.header.ParentBeaconRoot; root != nil && x.calls(params.BeaconRootsAddress) {
		core.ProcessBeaconBlockRoot(*root, x.evm, x.accessList)
	}
	if rules.IsPrague && x.calls(params.HistoryStorageAddress) {
		core.ProcessParentBlockHash(x.request.Parent, x.evm, x.accessList)
	}
}

func isDAOFork(config *params.ChainConfig, header *types.Header) bool {
	return config.DAOForkSupport && config.DAOForkBlock != nil && config.DAOForkBlock.Cmp(header.Number) == 0
}

func (x *execution) transaction(i int, gas *core.GasPool) {
	hash := x.request.Receipts[i].TxHash
	if x.prestates != nil {
		x.reader.prestate = x.prestates[i]
	}
	x.state.BeginTransaction(i, hash)
	x.state.SetTxContext(hash, i, uint32(i+1))
	x.chargeFees(i)
	result, err := core.ApplyMessage(x.evm, x.messages[i], gas)
	x.payFees(i)
	paid := source.Payments{Calls: x.state.calls.of(x.messages[i]), Sender: x.messages[i].From, FeeRecipient: x.evm.Context.Coinbase}
	paid.Fee, paid.Tip = x.receipts[i].Fees(x.messages[i].GasPrice, x.body.BaseFeePerGas)
	x.transfers.AddTransaction(i, &paid)
	x.state.Finalise(x.evm.GetRules())
	x.state.endStep()
	if err == nil {
		logs := x.state.GetLogs(hash, x.request.Number, x.request.Hash, x.header.Time)
		err = compareReceipt(&x.receipts[i], x.messages[i], result, logs, x.evm.Context.BlobBaseFee)
	}
	if err != nil {
		x.fail(mismatch("transaction %d (%s): %v", i, hash, err))
	}
}

func (x *execution) withdrawals() {
	if len(x.body.Withdrawals) > 0 {
		core.ProcessWithdrawals(x.body.Withdrawals, x.evm, x.lastIndex(), x.accessList)
		x.transfers.AddWithdrawals(x.body.Withdrawals)
	}
}

// lastIndex is the access list's index for all that follows the transactions.
func (x *execution) lastIndex() uint32 { return uint32(len(x.messages) + 1) }

// requestQueue is a system contract that is called after the transactions.
type requestQueue struct {
	address common.Address
	process func(*[][]byte, params.Rules, *vm.EVM, uint32, *bal.ConstructionBlockAccessList) error
}

func requestQueues(rules params.Rules) (queues []requestQueue) {
	if rules.IsPrague {
		queues = append(queues,
			requestQueue{params.WithdrawalQueueAddress, core.ProcessWithdrawalQueue},
			requestQueue{params.ConsolidationQueueAddress, core.ProcessConsolidationQueue})
	}
	if rules.IsAmsterdam {
		queues = append(queues,
			requestQueue{params.BuilderDepositAddress, core.ProcessBuilderDepositQueue},
			requestQueue{params.BuilderExitAddress, core.ProcessBuilderExitQueue})
	}
	return queues
}

func (x *execution) systemCallsAfter() {
	rules := x.evm.GetRules()
	var requests [][]byte
	for _, queue := range requestQueues(rules) {
		if !x.calls(queue.address) {
			continue
		}
		if err := queue.process(&requests, rules, x.evm, x.lastIndex(), x.accessList); err != nil {
			x.fail(mismatch("%v", err))
		}
	}
}

func (x *execution) rewards() {
	if x.header.Difficulty.Sign() == 0 || x.isClique() || x.plan.unrewarded {
		return
	}
	ethash.NewFaker().Finalize(rulesOnly{config: x.plan.config}, x.header, x.state, &types.Body{Uncles: x.uncles})
}

// rulesOnly is as much of a chain as paying the rewards needs.
type rulesOnly struct {
	core.ChainContext
	config *params.ChainConfig
}

func (r rulesOnly) Config() *params.ChainConfig { return r.config }
