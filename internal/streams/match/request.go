// Package match reads what a client asks for, says which items that selects,
// and indexes many such filters so that an item finds its subscribers. It
// knows nothing of positions, sockets or the disk.
package match

import (
	"errors"
	"time"

	"github.com/go-faster/jx"
)

// Stream is a kind of subscription. The values are stored in cursors and in HTTP filters.
type Stream uint8

// The streams.
const (
	Receipts Stream = iota + 1
	Accounts
	Heads
	Logs
)

var streamNames = [...]string{Receipts: "transactionReceipts", Accounts: "accountUpdate", Heads: "newHeads", Logs: "logs"}

// String is the stream's name in eth_subscribe.
func (s Stream) String() string {
	if s < Receipts || s > Logs {
		return "unknown"
	}
	return streamNames[s]
}

// StreamNamed returns the stream that eth_subscribe calls name.
func StreamNamed(name string) (Stream, bool) {
	for s := Receipts; s <= Logs; s++ {
		if streamNames[s] == name {
			return s, true
		}
	}
	return 0, false
}

// Tag names a block by its role.
type Tag uint8

// The tags. Latest is the zero value.
const (
	Latest Tag = iota
	Safe
	Finalized
	Earliest
	Numbered // no tag: the block is named by its number
)

var tagNames = [...]string{Latest: "latest", Safe: "safe", Finalized: "finalized", Earliest: "earliest", Numbered: "a number"}

func (t Tag) String() string { return tagNames[t] }

// Finality says how far a subscriber walks: to Depth blocks below the block that Tag names.
type Finality struct {
	Depth uint64
	Tag   Tag
}

// BlockName is a tag or a number.
type BlockName struct {
	Number uint64
	Tag    Tag
}

// Form is the shape of a subscriber's notifications.
type Form struct {
	// Arrays is the nodes' form of receipts: one array for each block.
	Arrays         bool
	IncludeRemoved bool
	IncludeCursor  bool
}

// Request is what a subscriber wants, for as long as it lasts.
type Request struct {
	// Filter is nil if everything matches.
	Filter   Filter
	Finality Finality
	// Progress is the time between markers; it counts only with WantsProgress.
	Progress time.Duration
	// Entries is the number of list entries in the filter.
	Entries int32
	Stream  Stream
	Form
	WantsProgress bool
}

// Start is where a subscriber asked to begin. Both fields may be nil.
type Start struct {
	Cursor    *string
	FromBlock *BlockName
}

// Transport is how notifications reach the client.
type Transport bool

// The transports. Only a subscription can have the nodes' form.
const (
	Pushed Transport = false
	Polled Transport = true
)

// ErrTooManyEntries says that a filter's lists are longer than the parser was told to allow.
var ErrTooManyEntries = errors.New("too many list entries")

// Parse reads a stream's parameters, each of which is well-formed JSON. An
// error is ErrTooManyEntries, or an *api.Error that gives the path and the cause.
func Parse(stream Stream, via Transport, params [][]byte, maxEntries int) (Request, Start, error) {
	p := &parser{maxEntries: maxEntries, request: Request{Stream: stream}}
	takes := 1
	switch stream {
	case Heads:
		takes = 0
	case Accounts:
		takes = 2
	}
	args := make([]*jx.Decoder, takes)
	for i := range max(takes, len(params)) {
		raw := []byte("null")
		if i < len(params) {
			raw = params[i]
		}
		if d := jx.DecodeBytes(raw); i < takes {
			args[i] = d
		} else if d.Next() != jx.Null {
			return Request{}, Start{}, invalid(named("params"), "too many: %s takes at most %d", stream, takes)
		}
	}
	var err error
	switch stream {
	case Receipts:
		err = p.receipts(args[0], via)
	case Accounts:
		err = p.accounts(args[0], args[1])
	case Logs:
		err = p.logs(args[0])
	}
	return p.request, p.start, err
}
