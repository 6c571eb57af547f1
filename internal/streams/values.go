package streams

import (
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"
)

// Bool reads true or false.
func Bool(d *jx.Decoder, at *Path) (bool, error) {
	if d.Next() != jx.Bool {
		return false, Mistyped(d, at, "true or false")
	}
	return d.Bool()
}

// HexDigits reads a string of hex digits after "0x". Unlike hexutil it takes
// any number of them, and names the one that is wrong.
func HexDigits(d *jx.Decoder, at *Path) (string, error) {
	if d.Next() != jx.String {
		return "", Mistyped(d, at, "a hex string")
	}
	s, err := d.Str()
	if err != nil {
		return "", Invalid(at, "%v", err)
	}
	if len(s) < 2 || !strings.EqualFold(s[:2], "0x") {
		return "", Invalid(at, "want hex that starts with 0x, got %s", Quote(s))
	}
	if bad := strings.TrimLeft(s[2:], "0123456789abcdefABCDEF"); bad != "" {
		c, _ := utf8.DecodeRuneInString(bad)
		return "", Invalid(at, "%q is not a hex digit", c)
	}
	return s[2:], nil
}

func fixedBytes(d *jx.Decoder, at *Path, dst []byte) error {
	digits, err := HexDigits(d, at)
	switch {
	case err != nil:
		return err
	case len(digits)%2 != 0:
		return Invalid(at, "want %d bytes, got an odd number of hex digits (%d)", len(dst), len(digits))
	case len(digits) != 2*len(dst):
		return Invalid(at, "want %d bytes, got %d", len(dst), len(digits)/2)
	}
	_, err = hex.Decode(dst, []byte(digits))
	return err
}

// Address reads 20 bytes of hex.
func Address(d *jx.Decoder, at *Path) (a common.Address, err error) {
	err = fixedBytes(d, at, a[:])
	return a, err
}

// AddressEntry reads an entry of a filter's addresses: a bare one, or an object with one or more of keys,
// whose addresses it passes to keyed with their index in keys.
func AddressEntry(d *jx.Decoder, at *Path, keys []string, bare func(common.Address), keyed func(int, common.Address)) error {
	allButLast, last := keys[:len(keys)-1], keys[len(keys)-1]
	if d.Next() == jx.String {
		a, err := Address(d, at)
		bare(a)
		return err
	}
	if d.Next() != jx.Object {
		return Mistyped(d, at, "an address, or an object with "+strings.Join(allButLast, ", ")+" or "+last)
	}
	at, empty := at.AsEntry(), true
	_, err := Object(d, at, keys, func(at *Path) error {
		a, err := Address(d, at)
		keyed(slices.Index(keys, at.Key()), a)
		empty = false
		return err
	})
	if err == nil && empty {
		return Invalid(at, "want at least one of %s and %s", strings.Join(allButLast, ", "), last)
	}
	return err
}

// Hash reads 32 bytes of hex.
func Hash(d *jx.Decoder, at *Path) (h common.Hash, err error) {
	err = fixedBytes(d, at, h[:])
	return h, err
}

// maxDigits keeps padding out of the filters that are stored.
const maxDigits = 64

// number reads a JSON number that isn't negative.
func number(d *jx.Decoder, at *Path, want string) (float64, error) {
	if d.Next() != jx.Number {
		return 0, Mistyped(d, at, want)
	}
	raw, err := d.Raw()
	if err != nil {
		return 0, Invalid(at, "%v", err)
	}
	text := strings.TrimSpace(string(raw))
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n < 0 || len(text) > maxDigits {
		return 0, Invalid(at, "want %s, got %s", want, Quote(text))
	}
	return n, nil
}

// maxBlock is the greatest block number that a JSON number can hold exactly.
const maxBlock = 1<<53 - 1

func wholeNumber(d *jx.Decoder, at *Path, want string) (uint64, error) {
	n, err := number(d, at, want)
	if err == nil && (n != math.Trunc(n) || n > maxBlock) {
		return 0, Invalid(at, "want a whole number below 2^53, got %v", n)
	}
	return uint64(n), err
}

// BlockNumber reads a block number, or one of tags.
func BlockNumber(d *jx.Decoder, at *Path, tags ...Tag) (BlockName, error) {
	want := "a block number"
	for i, tag := range tags {
		if i == len(tags)-1 {
			want += " or "
		} else {
			want += ", "
		}
		want += strconv.Quote(tag.String())
	}
	if d.Next() != jx.String {
		n, err := wholeNumber(d, at, want)
		return BlockName{Number: n, Tag: Numbered}, err
	}
	name, _ := d.Str() // a string that can't be read is no tag or number either
	if tag, ok := tagNamed(name, tags...); ok {
		return BlockName{Tag: tag}, nil
	}
	if digits, ok := strings.CutPrefix(strings.ToLower(name), "0x"); ok && len(digits) <= maxDigits {
		if n, err := strconv.ParseUint(digits, 16, 53); err == nil {
			return BlockName{Number: n, Tag: Numbered}, nil
		}
	}
	return BlockName{}, Invalid(at, "want %s, got %s", want, Quote(name))
}

func tagNamed(name string, among ...Tag) (Tag, bool) {
	i := slices.IndexFunc(among, func(t Tag) bool { return strings.EqualFold(t.String(), name) })
	return among[max(i, 0)], i >= 0
}
