package streams

import (
	"errors"
	"hash/maphash"
	"time"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
)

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

// Form is a set of choices about the shape of a subscriber's notifications.
type Form uint8

// The choices.
const (
	// IncludeRemoved sends a walk back, and gives each notification "removed".
	IncludeRemoved Form = 1 << iota
	// IncludeCursor gives each notification "cursor".
	IncludeCursor
	// IncludeTimestamp gives each notification "blockTimestamp".
	IncludeTimestamp
	// Array sends all of a block's matches as one array. Encode returns its elements.
	Array

	// Forms is how many forms there are.
	Forms = 1 << iota
)

// Has reports whether the form includes choice, or one of several.
func (f Form) Has(choice Form) bool { return f&choice != 0 }

// Set turns choice on or off.
func (f *Form) Set(choice Form, on bool) {
	if *f &^= choice; on {
		*f |= choice
	}
}

// Request is what a subscriber wants, for as long as it lasts.
type Request struct {
	Stream *Stream
	// Filter is nil if everything matches.
	Filter AnyFilter
	// Lists has each place where the filter names a list.
	Lists Lists
	// FilterHash is the same for requests with the same parameters.
	FilterHash uint64
	Finality   Finality
	// ToBlock, unless nil, is the block beyond which a read doesn't go.
	ToBlock *BlockName
	// Progress is the time between markers; it counts only with WantsProgress.
	Progress time.Duration
	// Entries is the number of entries in the filter's arrays. A long one may count as several.
	Entries int32
	// Needs is the derived data without which a block might seem to have no match when it has.
	Needs chain.Parts
	// Optional is those of Needs that the filter covers without naming them. It is served by
	// a source that never provides them, as the status says. They can only be chain.SystemParts.
	Optional      chain.Parts
	Form          Form
	WantsProgress bool
}

// MatchKey is the same for requests that match the same items, and so can share their matches.
// With lists it holds only for matches that are found after it was asked for.
func (r *Request) MatchKey() uint64 {
	key := r.FilterHash
	for _, l := range r.Lists {
		key = uint64(KeyOf([2]uint64{key, l.Revision()}))
	}
	return key
}

// MatchCost returns what it takes to match items of that Cost, each of which is looked up in every list.
func (r *Request) MatchCost(cost int) int { return cost * max(1, len(r.Lists)) }

// NeedsAny reports whether the request, with its lists as they are now, needs any of those parts.
func (r *Request) NeedsAny(parts chain.Parts) bool {
	if varying, ok := r.Filter.(VaryingNeeds); ok {
		parts &^= varying.Unneeded()
	}
	return parts.Overlaps(r.Needs)
}

// Start is what a request says only of its first call. Every field is optional.
type Start struct {
	Cursor    *string
	FromBlock *BlockName
	// FromTime is in Unix seconds.
	FromTime *uint64

	// Limit and Wait are a read's.
	Limit int
	Wait  time.Duration
}

// Transport is how notifications reach the client.
type Transport uint8

// The transports.
const (
	// Pushed is a subscription, which alone can have the Array form.
	Pushed Transport = iota
	// Polled is a request that the server stores: an HTTP filter's or a webhook's.
	Polled
	// Read alone takes toBlock, limit and wait.
	Read
)

// ErrTooManyEntries says that a filter's lists are longer than the parser was told to allow.
var ErrTooManyEntries = errors.New("too many entries")

// Parse reads the stream's parameters, each of which is well-formed JSON. An
// error is ErrTooManyEntries, or an *api.Error that gives the path and the cause.
func (s *Stream) Parse(via Transport, params [][]byte, maxEntries int) (_ Request, _ Start, err error) {
	for _, extra := range params[min(s.Params, len(params)):] {
		if jx.DecodeBytes(extra).Next() != jx.Null {
			return Request{}, Start{}, Invalid(Named("params"), "too many: %s takes at most %d", s.Name, s.Params)
		}
	}
	var hash maphash.Hash
	hash.SetSeed(seed)
	decoders := make([]*jx.Decoder, s.Params)
	for i := range decoders {
		raw := []byte("null")
		if i < len(params) {
			raw = params[i]
		}
		decoders[i] = jx.DecodeBytes(raw)
		_, _ = hash.Write(raw) // it never fails
	}
	p := &Parser{Via: via, Request: Request{Stream: s, Needs: s.Needs, FilterHash: hash.Sum64()}, maxEntries: maxEntries}
	p.Request.Filter, err = s.parseFilter(p, decoders)
	return p.Request, p.start, err
}
