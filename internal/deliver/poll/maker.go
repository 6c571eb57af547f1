package poll

import (
	"encoding/binary"

	"github.com/ethpush/ethpush/internal/deliver"
)

// Tag stands for a client that has no API key. Zero is none.
type Tag uint32

// Maker is whom a filter counts against.
type Maker struct {
	// Owner is the ID of the API key that alone may use the filter.
	Owner string
	// Tag counts for a filter without an owner, which anyone may use who knows its ID.
	Tag Tag
}

// A filter's ID may end in tagMark and a tag, after 10 random bytes. So every server can tell who
// made it, and its records stay as earlier releases read them. Their IDs are random throughout.
const (
	tagMark = "\x7a\x91"
	tagAt   = len(deliver.ID{}) - 4
	markAt  = tagAt - len(tagMark)
)

func newID(tag Tag) deliver.ID {
	id := deliver.NewID()
	if tag != 0 {
		copy(id[markAt:], tagMark)
		binary.BigEndian.PutUint32(id[tagAt:], uint32(tag))
	}
	return id
}

func makerOf(id deliver.ID, owner string) Maker {
	if owner != "" || string(id[markAt:tagAt]) != tagMark {
		return Maker{Owner: owner}
	}
	return Maker{Tag: Tag(binary.BigEndian.Uint32(id[tagAt:]))}
}
