// Package deliver holds what the ways of delivery share beside the walk. Each
// way is a package below it that implements walk.Consumer.
package deliver

import (
	"crypto/rand"
	"encoding/hex"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

// ID names a subscription, an HTTP filter or a webhook.
type ID [16]byte

// NewID returns a random ID. Its first hex digit is never zero, because some
// clients strip leading zeros and then fail to find their subscription.
func NewID() (id ID) {
	for id[0] < 0x10 {
		_, _ = rand.Read(id[:]) // never fails
	}
	return id
}

// ParseID reads an ID in any letter case.
func ParseID(text string) (id ID, ok bool) {
	ok = hexutil.UnmarshalFixedText("ID", []byte(text), id[:]) == nil && text != ""
	return id, ok
}

// Append appends the ID as a hex quantity.
func (id ID) Append(dst []byte) []byte { return hex.AppendEncode(append(dst, "0x"...), id[:]) }

func (id ID) String() string { return string(id.Append(nil)) }
