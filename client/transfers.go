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

	// These name lists on the server, whose members add to Addresses, From, To and Tokens.
	Lists, FromLists, ToLists, TokenLists []string
}

// Parties are a transfer's two sides.
type Parties struct {
	From common.Address `json:"from"`
	To   common.Address `json:"to"`

	// Each of these names a list, any of whose members will do. The address above is then left zero.
	FromList string `json:"fromList,omitempty"`
	ToList   string `json:"toList,omitempty"`
}

func (p Parties) match() Match {
	// Without a list the zero address is a party, as in a mint.
	side := func(address common.Address, list string) *common.Address {
		if list != "" && address == (common.Address{}) {
			return nil
		}
		return &address
	}
	return Match{From: side(p.From, p.FromList), FromList: p.FromList, To: side(p.To, p.ToList), ToList: p.ToList}
}

func (f TransferFilter) request() (streamRequest, error) {
	entries := withLists(f.Addresses, f.Lists)
	for _, from := range withLists(f.From, f.FromLists) {
		entries = append(entries, wireMatch{From: from})
	}
	for _, to := range withLists(f.To, f.ToLists) {
		entries = append(entries, wireMatch{To: to})
	}
	for _, parties := range f.Between {
		entry, err := parties.match().wire()
		if err != nil {
			return streamRequest{}, err
		}
		entries = append(entries, entry)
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
			// A slice that is empty but not nil is sent, and the server refuses it.
			Kinds  []api.TransferKind `json:"kinds,omitzero"`
			Tokens []any              `json:"tokens,omitzero"`
			wireOptions
		}{entries, f.Kinds, withLists(f.Tokens, f.TokenLists), opts}}
	}}, nil
}
