package testkit

import (
	"math/rand/v2"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/dev/contracts"
)

// Traffic makes random transactions, queries and head moves, the same ones for
// the same seed. It needs a chain whose genesis is from Genesis.
type Traffic struct {
	*rand.Rand
	// MaxTxs bounds a block's transactions and withdrawals together.
	MaxTxs int
	// Reorgs counts the moves that abandoned a block, and Deepest is the most blocks that one abandoned.
	Reorgs, Deepest int
	// Deposits, if there are any, has each block pay the last of them, and one of the few before.
	Deposits []common.Address
	// Made has the time just before each block was made.
	Made map[common.Hash]time.Time

	chain     *Chain
	abandoned []Block // former heads
}

// NewTraffic returns traffic for a chain.
func NewTraffic(chain *Chain, seed uint64) *Traffic {
	return &Traffic{Rand: rand.New(rand.NewPCG(seed, 0)), MaxTxs: 4, Made: map[common.Hash]time.Time{}, chain: chain}
}

// The traffic keeps to a few accounts, slots and values, so that filters match
// often, slots return to zero, and branches share transactions.
const activeAccounts = 4

func (r *Traffic) someone() common.Address { return Addr(r.IntN(activeAccounts)) }

func pick[T any](r *Traffic, choices ...T) T { return choices[r.IntN(len(choices))] }

// Tx returns a transaction, which may well fail, or a withdrawal.
func (r *Traffic) Tx() Tx {
	from, who, slot, value := r.IntN(activeAccounts), r.someone(), r.IntN(3), r.IntN(3)
	token, slots, salt := pick(r, Token, OtherToken), pick(r, Slots, OtherSlots), common.Hash{byte(r.IntN(256))}
	switch r.IntN(14) {
	case 0:
		return Pay(from, who, int64(value))
	case 1:
		return Invoke(from, token, contracts.Token.Call(pick(r, "mint", "approve"), who, 10*value))
	case 2:
		return Invoke(from, token, contracts.Token.Call("transfer", who, value))
	case 3:
		return Invoke(from, token, contracts.Token.Call("transferFrom", r.someone(), who, value))
	case 4:
		return Invoke(from, Forwarder, contracts.Forwarder.Call("pay", who)).Paying(7)
	case 5, 6:
		return Invoke(from, Layouts, contracts.Layouts.Call(pick(r, "setFlat", "setMember", "push", "setSlotFirst", "setPacked"), who, value))
	case 7:
		return Invoke(from, Layouts, contracts.Layouts.Call("setNested", r.someone(), who, value))
	case 8:
		return Invoke(from, slots, contracts.Slots.Call(pick(r, "set", "set", "setAndRevert", "setInRevertedCall", "setAndRestore"), slot, value))
	case 9:
		return Invoke(from, Slots, contracts.Slots.Call("setBoth", OtherSlots, slot, value))
	case 10:
		return Invoke(from, Factory, contracts.Factory.Call(pick(r, "createAndDestroy", "createAndSpare"), salt, who)).Paying(int64(value))
	case 11:
		if r.chain.Rules().PragueTime != nil && r.IntN(2) == 0 {
			tx := Invoke(from, Addr(from), contracts.Slots.Call("set", slot, value))
			tx.Delegate = pick(r, &Slots, &common.Address{}, &common.Address{})
			return tx
		}
		return Tx{From: from, Data: contracts.Mortal.Creation, Value: int64(value)}
	default:
		return Withdraw(who, uint64(value))
	}
}

// Branch makes n blocks without moving the head, and returns the last.
func (r *Traffic) Branch(parent Block, n int) Block {
	for range n {
		txs := make([]Tx, r.IntN(r.MaxTxs+1))
		for i := range txs {
			txs[i] = r.Tx()
		}
		if recent := r.Deposits[max(0, len(r.Deposits)-6):]; len(recent) > 0 {
			txs = append(txs, Pay(activeAccounts, recent[len(recent)-1], 1), Pay(activeAccounts, pick(r, recent...), 2))
		}
		began := time.Now()
		if parent = r.chain.On(parent, txs...); r.Made[parent.Hash()].IsZero() {
			r.Made[parent.Hash()] = began
		}
	}
	return parent
}

// Extend adds n blocks, and announces the last.
func (r *Traffic) Extend(n int) Block { return r.chain.Move(r.Branch(r.chain.Head(), n)) }

// Reorg replaces the last depth blocks, or as many as aren't final, with a new branch of a length.
func (r *Traffic) Reorg(depth, length int) Block {
	fork := r.chain.Head()
	for ; depth > 0 && fork.NumberU64() > r.final(); depth-- {
		fork = r.chain.Block(fork.ParentHash())
	}
	return r.moveTo(r.Branch(fork, length))
}

// Move extends the chain, re-orgs it to a longer, equal or shorter branch, or
// returns to a head that was abandoned. It abandons at most maxDepth blocks,
// and none that is final. The new head is never an ancestor of the old one.
func (r *Traffic) Move(maxDepth int) Block {
	switch n := r.IntN(10); {
	case n < 2 && len(r.abandoned) > 0:
		back := pick(r, r.abandoned[max(0, len(r.abandoned)-3):]...)
		fork := r.fork(back)
		if depth := r.chain.Head().NumberU64() - fork.NumberU64(); fork.Hash() != back.Hash() && fork.NumberU64() >= r.final() && depth <= uint64(maxDepth) {
			return r.moveTo(back)
		}
		fallthrough
	case n < 6:
		depth := 1 + r.IntN(maxDepth)
		return r.Reorg(depth, max(1, depth-1+r.IntN(4)))
	}
	return r.Extend(1 + r.IntN(3))
}

func (r *Traffic) final() uint64 {
	if final := r.chain.Chain().CurrentFinalBlock(); final != nil {
		return final.Number.Uint64()
	}
	return 0
}

// fork returns the highest canonical block that is block or its ancestor.
func (r *Traffic) fork(block Block) Block {
	for r.chain.Chain().GetCanonicalHash(block.NumberU64()) != block.Hash() {
		block = r.chain.Block(block.ParentHash())
	}
	return block
}

func (r *Traffic) moveTo(head Block) Block {
	old := r.chain.Head()
	if depth := int(old.NumberU64() - r.fork(head).NumberU64()); depth > 0 {
		r.abandoned = append(r.abandoned, old)
		r.Reorgs, r.Deepest = r.Reorgs+1, max(r.Deepest, depth)
	}
	return r.chain.Move(head)
}

// Query returns a query of receipts or updates that the traffic often matches.
func (r *Traffic) Query() Query {
	who := r.someone()
	key := []hexutil.Bytes{who[:]}
	q := pick(r,
		Query{Stream: Receipts},
		Query{Stream: Receipts, Addresses: []Entry{{From: who}, {To: r.someone()}}},
		Query{Stream: Receipts, Addresses: []Entry{{Topic: who}, {From: r.someone(), To: Layouts}}},
		Query{Stream: Updates},
		Query{Stream: Updates, Accounts: []common.Address{who, Slots}},
		Query{Stream: Updates, Nonce: true, Balance: true, Code: true, Keys: key, Accounts: []common.Address{who}},
		Query{Stream: Updates, Keys: key, Accounts: []common.Address{Token, Layouts}},
		Query{Stream: Updates, Code: true, Slots: []common.Hash{{}, {31: 2}}},
		Query{Stream: Updates, Balance: true, Storage: true},
	)
	q.NoRemoved = r.IntN(5) == 0
	return q
}

// TransferQuery returns a query of transfers that the traffic often matches.
func (r *Traffic) TransferQuery() Query {
	return pick(r,
		Query{Stream: Transfers, Addresses: []Entry{{To: r.someone()}, {From: r.someone(), To: Forwarder}}},
		Query{Stream: Transfers, Addresses: []Entry{{From: r.someone()}}, Tokens: []common.Address{Token}},
		Query{Stream: Transfers, Kinds: []string{"erc20"}},
		Query{Stream: Transfers, Kinds: []string{"internal", "withdrawal", "erc20"}, Tokens: []common.Address{OtherToken}, NoRemoved: true},
	)
}
