package testkit

import (
	"context"
	"maps"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
)

type stepName struct {
	cause string
	index int // a transaction's; for system calls, 0 before the transactions and 1 after
}

// step is the net change of one step of a block.
type step struct {
	stepName
	fields []fieldChange
	slots  []slotChange
	fees   *fees
}

// fees is what geth gave those reasons for in a step.
type fees struct {
	sender, recipient common.Address
	paid, tip         big.Int
}

type fieldChange struct {
	account              common.Address
	key, previous, value string
	destroyed            bool
}

type slotChange struct {
	account               common.Address
	slot, previous, value common.Hash
	inputs                []hexutil.Bytes
	offset                uint64
}

// activity is what the hooks saw of one step, and the state on each side of it.
type activity struct {
	stepName
	touched       map[common.Address][]common.Hash
	hashes        knownHashes
	fees          fees
	before, after *state.StateDB
}

// runSteps works out a block's steps in another way than the server does: it
// copies the state between steps, and compares whatever the hooks name.
func runSteps(chain *core.BlockChain, block Block) ([]step, error) {
	parent := chain.GetHeaderByHash(block.ParentHash())
	db, err := chain.StateAt(parent.Root, parent.Number, parent.Time)
	if err != nil {
		return nil, err
	}
	w := &stepTracer{db: db}
	w.begin(db.Copy())
	if _, err := chain.Processor().Process(context.Background(), block, db, nil, nil, vm.Config{Tracer: w.hooks()}, nil, nil); err != nil {
		return nil, err
	}
	steps := make([]step, len(w.done))
	for i, a := range w.done {
		steps[i] = a.net()
	}
	return steps, db.Error()
}

type stepTracer struct {
	db   *state.StateDB
	now  *activity
	done []*activity
}

func (w *stepTracer) begin(before *state.StateDB) {
	w.now = &activity{touched: map[common.Address][]common.Hash{}, hashes: knownHashes{}, before: before}
}

func (w *stepTracer) touch(account common.Address, slots ...common.Hash) {
	w.now.touched[account] = append(w.now.touched[account], slots...)
}

// end assigns what has happened since the last call to a step, which may be the same one.
func (w *stepTracer) end(name stepName) {
	a := w.now
	a.stepName, a.after = name, w.db.Copy()
	if last := len(w.done) - 1; last >= 0 && w.done[last].stepName == name {
		for account, slots := range w.done[last].touched {
			w.touch(account, slots...)
		}
		maps.Copy(a.hashes, w.done[last].hashes)
		a.before, w.done = w.done[last].before, w.done[:last]
	}
	w.done = append(w.done, a)
	w.begin(a.after)
}

func (w *stepTracer) hooks() *tracing.Hooks {
	var called common.Address
	transactions := 0
	return &tracing.Hooks{
		OnEnter: func(depth int, _ byte, from, to common.Address, _ []byte, _ uint64, _ *big.Int) {
			w.touch(from)
			w.touch(to)
			if depth == 0 {
				called = to
			}
		},
		OnNonceChange:   func(account common.Address, _, _ uint64) { w.touch(account) },
		OnStorageChange: func(account common.Address, slot, _, _ common.Hash) { w.touch(account, slot) },
		OnBalanceChange: func(account common.Address, before, after *big.Int, reason tracing.BalanceChangeReason) {
			w.touch(account)
			switch fees := &w.now.fees; reason {
			case tracing.BalanceDecreaseGasBuy, tracing.BalanceIncreaseGasReturn:
				fees.sender = account
				fees.paid.Add(&fees.paid, before).Sub(&fees.paid, after)
			case tracing.BalanceIncreaseRewardTransactionFee:
				fees.recipient = account
				fees.tip.Sub(after, before)
			case tracing.BalanceIncreaseWithdrawal:
				w.end(stepName{cause: "withdrawal"})
			case tracing.BalanceIncreaseRewardMineBlock, tracing.BalanceIncreaseRewardMineUncle:
				w.end(stepName{cause: "reward"})
			}
		},
		OnOpcode: func(_ uint64, op byte, _, _ uint64, scope tracing.OpContext, _ []byte, _ int, err error) {
			if vm.OpCode(op) == vm.KECCAK256 && err == nil {
				w.now.hashes.note(scope)
			}
		},
		OnTxEnd: func(*types.Receipt, error) {
			w.end(stepName{"transaction", transactions})
			transactions++
		},
		OnSystemCallEnd: func() {
			if called == params.BeaconRootsAddress || called == params.HistoryStorageAddress {
				w.end(stepName{"system", 0})
			} else {
				w.end(stepName{"system", 1})
			}
		},
	}
}

func (a *activity) net() step {
	s := step{stepName: a.stepName, fees: new(a.fees)}
	for _, account := range slices.SortedFunc(maps.Keys(a.touched), common.Address.Cmp) {
		destroyed := a.before.GetCodeSize(account) > 0 && !a.after.Exist(account)
		field := func(key string, read func(*state.StateDB) string) {
			if previous, value := read(a.before), read(a.after); previous != value {
				s.fields = append(s.fields, fieldChange{account, key, previous, value, destroyed && key == "codeUpdate"})
			}
		}
		field("nonceUpdate", func(db *state.StateDB) string { return hexutil.EncodeUint64(db.GetNonce(account)) })
		field("balanceUpdate", func(db *state.StateDB) string { return db.GetBalance(account).Hex() })
		field("codeUpdate", func(db *state.StateDB) string { return hexutil.Encode(db.GetCode(account)) })
		for _, slot := range slices.Compact(slices.SortedFunc(slices.Values(a.touched[account]), common.Hash.Cmp)) {
			c := slotChange{account: account, slot: slot, previous: a.before.GetState(account, slot), value: a.after.GetState(account, slot)}
			if c.previous != c.value && !destroyed {
				c.inputs, c.offset = a.hashes.explain(slot)
				s.slots = append(s.slots, c)
			}
		}
	}
	return s
}

// knownHashes maps a step's KECCAK256 results to their inputs.
type knownHashes map[common.Hash][]byte

// note records the KECCAK256 that is about to run, whose memory has not yet been expanded.
func (k knownHashes) note(scope tracing.OpContext) {
	stack, memory := scope.StackData(), scope.MemoryData()
	start, size := stack[len(stack)-1], stack[len(stack)-2]
	if size.GtUint64(256) {
		return
	}
	input := make([]byte, size.Uint64())
	if start.LtUint64(uint64(len(memory))) {
		copy(input, memory[start.Uint64():])
	}
	k[crypto.Keccak256Hash(input)] = input
}

func (k knownHashes) resolve(word common.Hash) (best common.Hash, offset uint64, found bool) {
	for hash := range k {
		if gap := new(big.Int).Sub(word.Big(), hash.Big()); gap.IsUint64() && (!found || gap.Uint64() < offset) {
			best, offset, found = hash, gap.Uint64(), true
		}
	}
	return best, offset, found
}

func (k knownHashes) explain(slot common.Hash) (inputs []hexutil.Bytes, offset uint64) {
	first, offset, found := k.resolve(slot)
	if !found {
		return nil, 0
	}
	queue := []common.Hash{first}
	for i := 0; i < min(len(queue), 16); i++ {
		inputs = append(inputs, k[queue[i]])
		for _, word := range words(k[queue[i]]) {
			if hash, _, found := k.resolve(word); found && !slices.Contains(queue, hash) {
				queue = append(queue, hash)
			}
		}
	}
	slices.Reverse(inputs)
	return inputs, offset
}
