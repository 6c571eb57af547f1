package statediff

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/upstream"
)

// node asks the upstream, and sorts its failures into this package's errors.
type node struct{ client *upstream.Client }

// query is one request and what to do with its result.
type query struct {
	method string
	params []any
	// take is never given null. It is called again if it fails.
	take func(json.RawMessage) error
	// optional keeps the query's failure, in err, from failing its batch.
	optional bool
	err      error
}

// askTries is how often a query is sent before its failure stands. A node
// behind a load balancer fails single answers, and asking for just those again
// is cheaper than starting the block over.
const askTries = 3

var errNull = errors.New("the node answered null")

// ask sends the queries in one batch. It returns the failure of the first that
// isn't optional, or ErrUnreachable.
func (n node) ask(ctx context.Context, queries ...*query) error {
	open := queries
	for try := 0; try < askTries && len(open) > 0; try++ {
		requests := make([]upstream.Request, len(open))
		for i, q := range open {
			requests[i] = upstream.Request{Method: q.method, Params: q.params}
		}
		if err := n.client.Batch(ctx, requests); err != nil {
			return classify(open[0].method, err)
		}
		var again []*query
		for i, q := range open {
			q.settle(requests[i])
			switch {
			case errors.Is(q.err, ErrUnreachable):
				return q.err
			case q.err != nil && !upstream.Unsupported(q.err):
				again = append(again, q)
			}
		}
		open = again
	}
	for _, q := range queries {
		if q.err != nil && !q.optional {
			return q.err
		}
	}
	return nil
}

func (q *query) settle(reply upstream.Request) {
	switch {
	case reply.Err != nil:
		q.err = classify(q.method, reply.Err)
		return
	case len(reply.Result) == 0 || string(reply.Result) == "null":
		q.err = errNull
	default:
		q.err = q.take(reply.Result)
	}
	if q.err != nil {
		q.err = fmt.Errorf("%s: %w", q.method, q.err)
	}
}

// prunedWording is how geth and its forks, Erigon, reth, Nethermind, Besu and
// anvil say that a state is gone. They have no error code for it.
var prunedWording = regexp.MustCompile(`(?i)missing trie node|pruned|pruning|no state (available|found)|` +
	`state.{0,90}(not available|unavailable)|old data not available|BlockOutOfRange`)

func classify(method string, err error) error {
	var refusal *api.Error
	switch {
	case !errors.As(err, &refusal):
		return fmt.Errorf("%w: %s: %w", ErrUnreachable, method, err)
	case prunedWording.MatchString(refusal.Message):
		return fmt.Errorf("%w: %s: %w", ErrPruned, method, err)
	}
	return fmt.Errorf("%s: %w", method, err)
}

// into returns a query that decodes its result into dst.
func into[T any](dst *T, method string, params ...any) *query {
	return &query{method: method, params: params, take: func(raw json.RawMessage) error {
		var value T
		if err := json.Unmarshal(raw, &value); err != nil {
			return err
		}
		*dst = value
		return nil
	}}
}

func optional(q *query) *query {
	q.optional = true
	return q
}

// checked returns q with a further step, run on each result that q has taken.
func checked(q *query, check func() error) *query {
	take := q.take
	q.take = func(raw json.RawMessage) error {
		if err := take(raw); err != nil {
			return err
		}
		return check()
	}
	return q
}

// atBlock names a state by its block's hash (EIP-1898), which no re-org changes.
type atBlock struct {
	Hash common.Hash `json:"blockHash"`
}

// Height returns the node's head number, if it also answers a state read there.
// A node that does is well enough for a block's failure to be laid to the block.
func (d *Differ) Height(ctx context.Context) (uint64, error) {
	var head, balance word
	err := d.node.ask(ctx, into(&head, "eth_blockNumber"), into(&balance, "eth_getBalance", common.Address{}, "latest"))
	return head.Uint64(), err
}

// Pruned reports, for each block, whether the node says that its state is gone:
// in words that we know, or in those of like, an error that has proved to last.
func (d *Differ) Pruned(ctx context.Context, blocks []common.Hash, like error) ([]bool, error) {
	queries := make([]*query, len(blocks))
	for i, hash := range blocks {
		queries[i] = optional(into(new(word), "eth_getBalance", common.Address{}, atBlock{hash}))
	}
	if err := d.node.ask(ctx, queries...); err != nil {
		return nil, err
	}
	pruned := make([]bool, len(blocks))
	for i, q := range queries {
		pruned[i] = errors.Is(q.err, ErrPruned) || wording(q.err) != "" && wording(q.err) == wording(like)
	}
	return pruned, nil
}

var numbers = regexp.MustCompile(`(0x)?[0-9a-fA-F]*[0-9][0-9a-fA-F]*`)

// wording returns a node's error message without its numbers and hashes, or "" for any other error.
func wording(err error) string {
	var refusal *api.Error
	if !errors.As(err, &refusal) {
		return ""
	}
	return numbers.ReplaceAllString(refusal.Message, "#")
}

// canonicalHash asks for the hash of the node's block with that number.
func (n node) canonicalHash(ctx context.Context, number uint64) (common.Hash, error) {
	var block struct {
		Hash   common.Hash
		Number word
	}
	if err := n.ask(ctx, into(&block, "eth_getBlockByNumber", hexutil.Uint64(number), false)); err != nil {
		return common.Hash{}, err
	}
	if block.Number.Uint64() != number {
		return common.Hash{}, fmt.Errorf("asked for block %d, got %d", number, block.Number.Uint64())
	}
	return block.Hash, nil
}
