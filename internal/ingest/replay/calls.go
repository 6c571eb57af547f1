package replay

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/ingest/source"
)

// calls finds the value that a step's calls move, from the EVM's writes of balances, with no hook on any opcode.
type calls struct {
	list []source.Call
	// after has, for each of list, the last snapshot that was taken before it.
	after    []int
	snapshot int

	// next has had one of its two writes, or none. SELFDESTRUCT makes them in either order.
	next           source.Call
	hasFrom, hasTo bool
}

func (c *calls) debit(account common.Address, amount *uint256.Int, why tracing.BalanceChangeReason) {
	if why == tracing.BalanceChangeTransfer || why == tracing.BalanceDecreaseSelfdestruct {
		c.next.From, c.hasFrom = account, true
		c.pair(amount)
	}
}

func (c *calls) credit(account common.Address, amount *uint256.Int, why tracing.BalanceChangeReason) {
	if why == tracing.BalanceChangeTransfer || why == tracing.BalanceIncreaseSelfdestruct {
		c.next.To, c.hasTo = account, true
		c.pair(amount)
	}
}

func (c *calls) pair(amount *uint256.Int) {
	if c.hasFrom && c.hasTo {
		c.next.Amount, c.hasFrom, c.hasTo = *amount, false, false
		c.list, c.after = append(c.list, c.next), append(c.after, c.snapshot)
	}
}

// destroyed ends a SELFDESTRUCT. One that names its own contract has a debit alone.
func (c *calls) destroyed() { c.hasFrom = false }

func (c *calls) revert(snapshot int) {
	kept, _ := slices.BinarySearch(c.after, snapshot)
	c.list, c.after = c.list[:kept], c.after[:kept]
}

func (c *calls) reset() { *c = calls{list: c.list[:0], after: c.after[:0]} }

// of returns the calls of the transaction that has just run. If it has a value and succeeded, that moved first.
func (c *calls) of(msg *core.Message) []source.Call {
	if len(c.list) > 0 && c.list[0].From == msg.From && c.list[0].Amount == *msg.Value {
		c.list[0].Top = true
	}
	return c.list
}
