package trace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// CallTracer is built into nearly every node.
const CallTracer = "callTracer"

// movingFrames are the types of frame whose value moves. DELEGATECALL and CALLCODE only show one.
var movingFrames = []string{"CALL", "CREATE", "CREATE2", "SELFDESTRUCT", "SUICIDE"}

// ParseCalls reads one transaction's result from CallTracer.
func ParseCalls(d *jx.Decoder) ([]source.Call, error) { return appendCalls(nil, d, true) }

// appendCalls adds what a frame and those within it moved, unless it failed.
func appendCalls(calls []source.Call, d *jx.Decoder, top bool) ([]source.Call, error) {
	var (
		own           = len(calls)
		call          = source.Call{Top: top}
		kind, failure string
	)
	calls = append(calls, call) // its fields may come after its inner frames
	err := query.EachField(d, func(d *jx.Decoder, key []byte) (err error) {
		var number upstream.Quantity
		switch string(key) {
		case "type":
			kind, err = d.Str()
		case "error":
			failure, err = d.Str()
		case "from":
			err = number.Decode(d)
			call.From = number.Bytes20()
		case "to":
			err = number.Decode(d)
			call.To = number.Bytes20()
		case "value":
			err = number.Decode(d)
			call.Amount = number.Int
		case "calls":
			err = d.Arr(func(d *jx.Decoder) (err error) {
				calls, err = appendCalls(calls, d, false)
				return err
			})
		default:
			err = d.Skip()
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case kind == "":
		return nil, errNoFrame
	case failure != "":
		return calls[:own], nil
	case !call.Amount.IsZero() && slices.Contains(movingFrames, strings.ToUpper(kind)):
		calls[own] = call
	case len(calls) == own+1:
		return calls[:own], nil
	}
	return calls, nil // a place that stays empty has no amount, and so gives no transfer
}

var errNoCalls = errors.New("no ether transfers")

// askForCalls asks beside the other tracers, and not in their batch: a block can make this
// answer too large, and must not lose its changes for that. wait returns the result.
func (t *trace) askForCalls(ctx context.Context) (wait func() error) {
	if !t.cfg.CallTracer || len(t.request.Receipts) == 0 {
		return func() error { return nil }
	}
	done := make(chan error, 1)
	go func() {
		done <- t.node.Ask(ctx, query.Traces(&t.calls, t.request.Block, query.Tracer(CallTracer), ParseCalls))
	}()
	return func() error {
		if err := <-done; err != nil {
			return fmt.Errorf("%w: %w", errNoCalls, err)
		}
		return nil
	}
}

// transfers returns the block's, which have yet to be balanced.
func (t *trace) transfers() (list source.TransferList) {
	for i := range t.request.Receipts {
		tx := &t.body.Transactions[i]
		paid := source.Payments{Calls: t.calls[i], Sender: tx.From, FeeRecipient: t.body.Miner}
		if outcome, err := query.ParseOutcome(&t.request.Receipts[i]); err == nil { // or else its fees are adjustments
			paid.Fee, paid.Tip = outcome.Fees(&tx.GasPrice.Int, t.body.BaseFeePerGas)
			if outcome.Status != nil && outcome.Status.IsZero() {
				paid.Calls = nil
			}
		}
		list.AddTransaction(i, &paid)
	}
	if t.withdrawsEther {
		list.AddWithdrawals(t.body.Withdrawals)
	}
	return list
}
