package client

import (
	"context"
	"errors"
	"iter"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
)

// Transfers streams the movements of ether and tokens that match filter. See
// Options for how a stream starts and ends.
func (c *Client) Transfers(ctx context.Context, filter TransferFilter, opts Options) iter.Seq2[*api.Transfer, error] {
	return items[api.Transfer](ctx, c, filter, opts)
}

// TransferFilter selects transfers. It needs either some parties or AllAddresses, so
// that a query that found no rows doesn't become a subscription to the whole chain.
type TransferFilter struct {
	// Addresses match either side of a transfer, From its payer, and To its payee. Any one will do.
	Addresses, From, To []common.Address
	// Between match a payer and a payee together.
	Between      []Parties
	AllAddresses bool

	// Kinds is nil for all. Only those of ether need the server to have an account source.
	Kinds []api.TransferKind
	// Tokens limits token transfers to these contracts, and leaves ether alone. It is nil for all.
	Tokens []common.Address
}

// Parties are a transfer's two sides.
type Parties struct {
	From common.Address `json:"from"`
	To   common.Address `json:"to"`
}

func (f TransferFilter) request() (streamRequest, error) {
	var entries []any
	for _, address := range f.Addresses {
		entries = append(entries, address)
	}
	for _, address := range f.From {
		entries = append(entries, Match{From: &address})
	}
	for _, address := range f.To {
		entries = append(entries, Match{To: &address})
	}
	for _, parties := range f.Between {
		entries = append(entries, parties)
	}
	switch listed := len(entries) > 0; {
	case listed && f.AllAddresses:
		return streamRequest{}, errors.New("the transfer filter has both AllAddresses and a list of them: use one of them")
	case !listed && !f.AllAddresses:
		return streamRequest{}, errors.New("the transfer filter lists no address: add one, or set AllAddresses")
	}
	return streamRequest{stream: "transfers", params: func(opts wireOptions) []any {
		return []any{struct {
			Addresses []any `json:"addresses,omitempty"`
			// A list that is empty but not nil is sent, and the server refuses it.
			Kinds  []api.TransferKind `json:"kinds,omitzero"`
			Tokens []common.Address   `json:"tokens,omitzero"`
			wireOptions
		}{entries, f.Kinds, f.Tokens, opts}}
	}}, nil
}
