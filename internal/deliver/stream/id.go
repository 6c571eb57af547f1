package stream

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

// ID names a subscription or an HTTP filter.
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
	if len(text) != 2+2*len(id) || !strings.EqualFold(text[:2], "0x") {
		return ID{}, false
	}
	_, err := hex.Decode(id[:], []byte(text[2:]))
	return id, err == nil
}

// Append appends the ID as a hex quantity.
func (id ID) Append(dst []byte) []byte { return appendHex(dst, id[:]) }

func (id ID) String() string { return string(id.Append(nil)) }
