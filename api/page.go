package api

import (
	"encoding/json"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Page is the reply to one read.
type Page[T any] struct {
	// Items may be empty although More is set, if the server ran out of time to search.
	Items []T
	// Cursor goes on after the page, in a read or in a stream.
	Cursor string
	// BlockNumber is the last block that has been searched to its end.
	BlockNumber uint64
	// More says that the read stopped at a limit, short of where it may go.
	More bool
}

type wirePage[T any] struct {
	Items       []T             `json:"items"`
	Cursor      string          `json:"cursor"`
	BlockNumber *hexutil.Uint64 `json:"blockNumber"`
	More        bool            `json:"more"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Page[T]) UnmarshalJSON(data []byte) error {
	*p = Page[T]{}
	wire := wirePage[T]{BlockNumber: (*hexutil.Uint64)(&p.BlockNumber)}
	err := json.Unmarshal(data, &wire)
	p.Items, p.Cursor, p.More = wire.Items, wire.Cursor, wire.More
	return err
}

// MarshalJSON implements json.Marshaler.
func (p Page[T]) MarshalJSON() ([]byte, error) {
	return json.Marshal(wirePage[T]{p.Items, p.Cursor, (*hexutil.Uint64)(&p.BlockNumber), p.More})
}
