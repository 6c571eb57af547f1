package client

import (
	"cmp"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
)

// Options say where a stream starts and how far it goes. The zero value starts
// at the head, follows it, and reports removals.
//
// A stream has started at its first item or progress marker. From then on it
// survives any outage. It ends when the loop breaks, or with one last error:
// the context's, or one that no server in Client.URLs could get past, usually
// an *api.Error such as api.CodePruned or api.CodeGap. If no server can be
// reached in the first place, that is an error too, unless WaitForServer is set.
//
// The callbacks run on the loop's goroutine, in order with its items.
type Options struct {
	// Cursor starts the stream just after the item or marker that had it. It
	// overrides FromBlock and FromTime.
	Cursor string
	// FromBlock starts the stream with that block. Nil starts it after the block
	// that Finality names.
	FromBlock *uint64
	Finality  Finality
	// IgnoreRemoved turns removals off. A transaction that a re-org moves to
	// another block then comes twice, with no removal between.
	IgnoreRemoved bool

	// OnProgress is called for each progress marker: first for the block that
	// the stream starts after, then after each block that had a match, and once
	// the stream has caught up. It is the place to commit.
	OnProgress func(api.Progress)
	// ProgressInterval is the least time between markers while nothing matches.
	// Zero means one minute, and EveryBlock no time at all.
	ProgressInterval time.Duration

	// OnSubscribe is called each time a server accepts the subscription, with
	// the JSON-RPC request that it accepted.
	OnSubscribe func(request []byte)
	// OnRetry is called with the cause before each attempt to reconnect.
	OnRetry func(error)

	// FromTime, in place of FromBlock, starts the stream with the first block at or after that time.
	FromTime time.Time
	// IncludeTimestamp gives receipts, account updates and logs their block's time. Transfers always have it.
	IncludeTimestamp bool
	// WaitForServer retries a server that is down from the first attempt on, as suits a
	// service that starts from a stored Cursor. A refusal, as of a wrong key, still ends the stream.
	WaitForServer bool
}

// EveryBlock is the ProgressInterval that asks for a marker after every block.
const EveryBlock time.Duration = -1

// Finality is how far along the chain a stream goes. The zero value is Latest.
type Finality struct {
	tag   string
	depth uint64
}

// The finalities that a block tag names.
var (
	Latest    = Finality{}
	Safe      = Finality{tag: "safe"}
	Finalized = Finality{tag: "finalized"}
)

// Depth is the finality that stays the given number of blocks below the head.
func Depth(blocks uint64) Finality { return Finality{depth: blocks} }

// wireOptions are the fields that every stream's filter has.
type wireOptions struct {
	IncludeRemoved bool            `json:"includeRemoved"`
	IncludeCursor  bool            `json:"includeCursor"`
	Cursor         string          `json:"cursor,omitempty"`
	FromBlock      *hexutil.Uint64 `json:"fromBlock,omitempty"`
	Finality       any             `json:"finality,omitempty"`
	Progress       *float64        `json:"progress,omitempty"`
	// Early servers refuse these two, so they are sent only if set.
	FromTime         *int64 `json:"fromTime,omitempty"`
	IncludeTimestamp bool   `json:"includeTimestamp,omitempty"`
	// These are for reads.
	ToBlock *hexutil.Uint64 `json:"toBlock,omitempty"`
	Limit   int             `json:"limit,omitempty"`
	Wait    float64         `json:"wait,omitempty"`
}

// at returns w with a cursor in place of its start, unless the cursor is empty.
func (w wireOptions) at(cursor string) wireOptions {
	if cursor != "" {
		w.Cursor, w.FromBlock, w.FromTime = cursor, nil, nil
	}
	return w
}

// wire always asks for markers: the first gives a cursor before any item does,
// and the later ones keep an idle stream's cursor within what is retained.
func (o Options) wire(cursor string) wireOptions {
	wire := wireOptions{
		IncludeRemoved:   !o.IgnoreRemoved,
		IncludeCursor:    true,
		IncludeTimestamp: o.IncludeTimestamp,
		FromBlock:        (*hexutil.Uint64)(o.FromBlock),
		Progress:         new(max(cmp.Or(o.ProgressInterval, time.Minute), 0).Seconds()),
	}
	if !o.FromTime.IsZero() {
		wire.FromTime = new(o.FromTime.Add(time.Second - 1).Unix()) // rounded up, since blocks have whole seconds
	}
	if o.Finality.tag != "" {
		wire.Finality = o.Finality.tag
	} else if o.Finality.depth > 0 {
		wire.Finality = o.Finality.depth
	}
	return wire.at(cursor)
}
