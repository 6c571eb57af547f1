package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
)

// A transaction that the node hasn't shown is looked up at each marker, and
// after a pause without one. The longest is more than mainnet's block time.
const (
	firstLookupPause   = 250 * time.Millisecond
	longestLookupPause = 16 * time.Second
)

var errOtherTransaction = errors.New("the hash doesn't go with that sender and nonce")

// waiter is one wait, in two parts that run side by side. A stream brings the
// transaction's own receipt, and a marker for each block that has the finality.
// A check asks the node what had happened by the newest marker. No check relies
// on seeing every marker, and none that fails holds up the stream.
//
// sdk/js/src/waiter.ts mirrors it.
type waiter struct {
	client   *Client
	finality Finality
	byHash   bool // the caller gave only the hash
	// Each of these is nil while it is unknown.
	hash  *common.Hash
	nonce *accountNonce
	call  *Call

	newest atomic.Pointer[message] // marker; the only field that the stream writes

	shown     bool     // the node has shown the transaction
	asked     bool     // it was not mined by some marker, so the stream will bring its receipt
	deepBelow uint64   // the node lacks the state of markers below this block
	found     *outcome // it waits for the finality
}

// outcome is how a wait ends. It has no Receipt if the nonce's use can't be found.
type outcome struct {
	NonceUse
	tx       *rpcTransaction // nil for the transaction that was waited for
	delegate *common.Address // of the authorization, if there is one
	// block is that of Receipt, or else one by which the nonce was used.
	block blockID
}

// wait returns an outcome that has a receipt.
func (w *waiter) wait(ctx context.Context) (*outcome, error) {
	servers, err := w.client.servers()
	if err != nil {
		return nil, err
	}
	type result struct {
		end *outcome
		err error
	}
	results, moved := make(chan result), make(chan struct{}, 1)
	report := func(end *outcome, err error) { results <- result{end, err} }
	ctx, cancel := context.WithCancel(ctx)
	go func() { report(w.stream(ctx, moved)) }()
	go func() { report(w.checkMarkers(ctx, servers, moved)) }()
	first := <-results
	cancel()
	<-results
	if first.err == nil && first.end.Receipt == nil {
		return nil, &NonceUsedError{From: w.nonce.from, Nonce: w.nonce.value}
	}
	return first.end, first.err
}

func (w *waiter) stream(ctx context.Context, moved chan<- struct{}) (*outcome, error) {
	filter := ReceiptFilter{TxHashes: []common.Hash{{}}} // which matches nothing
	if w.hash != nil {
		filter.TxHashes[0] = *w.hash
	}
	opts := Options{Finality: w.finality, IgnoreRemoved: true, ProgressInterval: EveryBlock}
	var end outcome
	err := w.client.follow(ctx, filter, opts, func(m message) (more bool, err error) {
		if m.progress == nil {
			return false, json.Unmarshal(m.raw, &end.Receipt)
		}
		if last := w.newest.Swap(&m); last == nil || last.progress.BlockHash != m.progress.BlockHash {
			select {
			case moved <- struct{}{}:
			default:
			}
		}
		return true, nil
	})
	return &end, err
}

func (w *waiter) checkMarkers(ctx context.Context, servers []*server, moved <-chan struct{}) (*outcome, error) {
	for pause, pauses := firstLookupPause, 0; ; {
		var paused <-chan time.Time
		if w.nonce == nil && !w.shown {
			paused = time.After(pause)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-moved:
		case <-paused:
			pause, pauses = min(2*pause, longestLookupPause), pauses+1
		}
		if len(moved) > 0 {
			<-moved // this check covers that marker too
		}
		if w.newest.Load() == nil {
			_ = w.lookUp(ctx, servers[pauses%len(servers)]) // it is tried again, and the stream reports a server's refusal
		} else if end, err := w.checkUntilAnswered(ctx, servers); end != nil || err != nil {
			return end, err
		}
	}
}

// checkUntilAnswered tries the first marker and the newest in turn: the first
// may have been abandoned, and a node that lags may never have the newest.
func (w *waiter) checkUntilAnswered(ctx context.Context, servers []*server) (*outcome, error) {
	first := w.newest.Load()
	var pause backoff
	for try := 0; ; try++ {
		marker := first
		if try%2 == 1 {
			marker = w.newest.Load()
		}
		server := marker.server
		if try >= 2 {
			server = servers[try/2%len(servers)]
		}
		end, err := w.check(ctx, server, blockID{hexutil.Uint64(marker.progress.BlockNumber), marker.progress.BlockHash})
		// Once the stream is sure to bring the receipt, a wait by hash alone can do without the node.
		optional := w.asked && w.byHash
		if err == nil || errors.Is(err, errOtherTransaction) || unsupported(err) && !optional {
			return end, err
		}
		if err := pause.wait(ctx); err != nil {
			return nil, err
		}
	}
}

func unsupported(err error) bool {
	rpc, ok := errors.AsType[*api.Error](err)
	return ok && (rpc.Code == api.CodeMethodNotFound || rpc.Code == api.CodeInvalidParams)
}

// check returns the outcome if it is in the marker's block or an ancestor.
func (w *waiter) check(ctx context.Context, s *server, marker blockID) (*outcome, error) {
	var lookupErr error
	if !w.shown && (w.nonce == nil || w.call == nil && w.hash != nil && !w.asked) {
		if lookupErr = w.lookUp(ctx, s); errors.Is(lookupErr, errOtherTransaction) {
			return nil, lookupErr
		}
	}
	if w.hash != nil && !w.asked {
		own, err := onBranch(ctx, s, marker, func() (*outcome, error) { return s.mined(ctx, *w.hash) })
		if err != nil || own != nil && own.block.Number <= marker.Number {
			return own, err
		}
		w.asked = true
	}
	if w.nonce == nil {
		return nil, lookupErr
	}
	if w.found == nil {
		var err error
		if w.found, err = w.checkNonce(ctx, s, marker); err != nil {
			return nil, err
		}
	}
	if w.found == nil || w.found.block.Number > marker.Number {
		return nil, nil
	}
	return onBranch(ctx, s, marker, func() (*outcome, error) {
		err := s.checkCanonical(ctx, w.found.block)
		if errors.Is(err, errOtherBranch) {
			w.found = nil // a re-org has undone it
		}
		return w.found, err
	})
}

// lookUp learns the transaction's sender, nonce and call, if the node has it.
func (w *waiter) lookUp(ctx context.Context, s *server) error {
	var tx *rpcTransaction
	if err := s.callOnce(ctx, &tx, "eth_getTransactionByHash", w.hash); err != nil || tx == nil {
		return err
	}
	nonce := accountNonce{tx.From, uint64(tx.Nonce)}
	if w.nonce != nil && *w.nonce != nonce {
		return fmt.Errorf("%w: transaction %s has nonce %d of %s", errOtherTransaction, w.hash, nonce.value, nonce.from)
	}
	w.shown = true
	if tx.hasAccountNonce() {
		w.nonce, w.call = &nonce, &Call{To: tx.To, Value: tx.Value.ToInt(), Data: tx.Input}
	}
	return nil
}

// checkNonce looks for the nonce's use, if there is one. If there is none, that takes one call.
// It asks about the marker's block, or about the head if the node has pruned that state.
func (w *waiter) checkNonce(ctx context.Context, s *server, marker blockID) (*outcome, error) {
	search := nonceSearch{s, *w.nonce, w.hash}
	if uint64(marker.Number) >= w.deepBelow {
		used, err := search.usedAt(ctx, marker.param())
		if used {
			return search.find(ctx, marker)
		}
		if !errors.Is(err, errNoState) {
			return nil, err
		}
	} else if used, err := search.usedAt(ctx, "latest"); !used {
		return nil, err
	}
	// A node that lags has no state for the marker either, but nor has it the block.
	head, err := onBranch(ctx, s, marker, func() (blockID, error) { return s.block(ctx, "latest") })
	if err != nil {
		return nil, err
	}
	w.deepBelow = uint64(head.Number)
	if used, err := search.usedAt(ctx, head.param()); !used {
		return nil, err
	}
	return search.find(ctx, head)
}
