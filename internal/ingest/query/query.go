// Package query asks a node for what the sources and the probe need: blocks,
// state and traces. It checks that an answer is the one asked for, and says what
// a failure means. It keeps nothing between blocks, and leaves working out changes to the sources.
package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Node asks the active upstream, and sorts its failures into package source's errors.
type Node struct{ Client *upstream.Client }

// Call is one request and what to do with its result.
type Call struct {
	Method string
	Params []any
	// Take is never given null. If it fails, it may be given another answer.
	Take func(json.RawMessage) error
	// Optional keeps the call's failure, in Err, from failing its batch.
	Optional bool
	Err      error
}

// retries are quick: a node behind a load balancer fails single answers, and
// asking for just those again is cheaper than starting the block over.
var retries = upstream.Retries{Tries: 3}

var errNull = errors.New("the node answered null")

// Ask sends the calls in one batch. It returns the failure of the first that
// isn't optional, or source.ErrUnreachable. State and traces are named by a
// block's hash, so where the active node has lost them, a standby may answer.
func (n Node) Ask(ctx context.Context, calls ...*Call) (first error) {
	requests, err := send(ctx, n.Client, calls)
	if err != nil {
		return fmt.Errorf("%w: %s: %w", source.ErrUnreachable, calls[0].Method, err)
	}
	if slices.ContainsFunc(requests, lostState) {
		requests = n.askStandbys(ctx, calls, requests)
	}
	for i, c := range calls {
		if c.Err = classify(requests[i]); first == nil && !c.Optional {
			first = c.Err
		}
	}
	return first
}

// asker is the client, or one of its nodes.
type asker interface {
	Ask(context.Context, upstream.Retries, []upstream.Request) error
}

func send(ctx context.Context, to asker, calls []*Call) ([]upstream.Request, error) {
	requests := make([]upstream.Request, len(calls))
	for i, c := range calls {
		requests[i] = upstream.Request{Method: c.Method, Params: c.Params, Check: c.check}
	}
	return requests, to.Ask(ctx, retries, requests)
}

// askStandbys returns the answers of the first standby that has the state, or else the active node's.
// One node's answers stand for the whole batch: a node without the state may make some up, as Besu does nonces.
func (n Node) askStandbys(ctx context.Context, calls []*Call, active []upstream.Request) []upstream.Request {
	for _, standby := range n.Client.Standbys() {
		if requests, err := send(ctx, standby, calls); err == nil && !slices.ContainsFunc(requests, lostState) {
			return requests
		}
		for i, r := range active { // in place of what the calls have just taken
			if r.Err == nil {
				active[i].Err = calls[i].check(r.Result)
			}
		}
	}
	return active
}

func (c *Call) check(result json.RawMessage) error {
	if string(result) == "null" {
		return errNull
	}
	return c.Take(result)
}

// Into returns a call that decodes its result into dst.
func Into[T any](dst *T, method string, params ...any) *Call {
	return &Call{Method: method, Params: params, Take: func(raw json.RawMessage) error {
		var value T
		if err := json.Unmarshal(raw, &value); err != nil {
			return err
		}
		*dst = value
		return nil
	}}
}

// Optional returns c, made optional.
func Optional(c *Call) *Call {
	c.Optional = true
	return c
}

// Checked returns c with a further step, run on each result that c has taken.
func Checked(c *Call, check func() error) *Call {
	take := c.Take
	c.Take = func(raw json.RawMessage) error {
		if err := take(raw); err != nil {
			return err
		}
		return check()
	}
	return c
}

// AtBlock names a state by its block's hash (EIP-1898), which no re-org changes.
type AtBlock struct {
	Hash common.Hash `json:"blockHash"`
}
