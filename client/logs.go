package client

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
)

// Logs streams the logs that match filter. See Options for how a stream starts and ends.
func (c *Client) Logs(ctx context.Context, filter LogFilter, opts Options) iter.Seq2[*api.Log, error] {
	return items[api.Log](ctx, c, filter, opts)
}

// LogFilter selects logs as go-ethereum's FilterQuery does. It needs an address, a topic or All,
// so that a query that found no rows doesn't become a subscription to the whole chain.
type LogFilter struct {
	// Addresses are the contracts that logged. Any one will do.
	Addresses []common.Address
	// Topics has the choices for each position. One with none matches any topic.
	Topics [][]common.Hash
	// All selects every log, and goes with no other field.
	All bool
}

func (f LogFilter) request() (streamRequest, error) {
	switch listed := len(f.Addresses)+len(slices.Concat(f.Topics...)) > 0; {
	case listed && f.All:
		return streamRequest{}, errors.New("the log filter has both All and a list: use one of them")
	case !listed && !f.All:
		return streamRequest{}, errors.New("the log filter lists nothing: add an address or a topic, or set All")
	}
	return streamRequest{stream: "logs", params: func(opts wireOptions) []any {
		return []any{struct {
			Addresses []common.Address `json:"address,omitempty"`
			Topics    [][]common.Hash  `json:"topics,omitempty"`
			wireOptions
		}{f.Addresses, f.Topics, opts}}
	}}, nil
}
