package match

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/api"
)

// parser holds the input rules that all filters share.
type parser struct {
	maxEntries int
	request    Request
	start      Start
}

// path leads to a value. It is spelled out only for an error.
type path struct {
	parent *path
	key    string
	index  int
}

func named(key string) *path { return &path{key: key} }

func (p *path) String() string {
	switch {
	case p.parent == nil:
		return p.key
	case p.key == "":
		return fmt.Sprintf("%s[%d]", p.parent, p.index)
	default:
		return p.parent.String() + "." + p.key
	}
}

func invalid(at *path, format string, args ...any) error {
	return api.Errorf(api.CodeInvalidParams, "%s: %s", at, fmt.Sprintf(format, args...))
}

var typeNames = map[jx.Type]string{
	jx.String: "a string", jx.Number: "a number", jx.Null: "null", jx.Bool: "a boolean", jx.Array: "a list", jx.Object: "an object",
}

func mistyped(d *jx.Decoder, at *path, want string) error {
	return invalid(at, "want %s, got %s", want, typeNames[d.Next()])
}

// Quote returns a client's text fit to repeat in a message: short and escaped.
func Quote(text string) string {
	const most = 48
	if len(text) > most {
		return strconv.Quote(text[:most]) + "…"
	}
	return strconv.Quote(text)
}

// unwrap strips the decoder's own wrapping from the errors of our callbacks.
func unwrap(err error) error {
	if bad, ok := errors.AsType[*api.Error](err); ok {
		return bad
	}
	if errors.Is(err, ErrTooManyEntries) {
		return ErrTooManyEntries
	}
	return err
}

// object calls field for each key that isn't null, under its spelling in
// known, and returns all the keys that it met, null or not. The keys of a
// parameter itself have short paths: "addresses", not "filter.addresses".
func object(d *jx.Decoder, at *path, known []string, field func(at *path) error) (met []string, err error) {
	if d.Next() == jx.Null {
		return nil, d.Null()
	}
	if d.Next() != jx.Object {
		return nil, mistyped(d, at, "an object")
	}
	err = d.Obj(func(d *jx.Decoder, key string) error {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, key) })
		if i < 0 {
			return invalid(at, "unknown key %s; the nearest known key is %q", Quote(key), nearest(key, known))
		}
		here := named(known[i])
		if at.parent != nil {
			here.parent = at
		}
		if slices.Contains(met, here.key) {
			return invalid(here, "given twice")
		}
		met = append(met, here.key)
		if d.Next() == jx.Null {
			return d.Null()
		}
		return field(here)
	})
	return met, unwrap(err)
}

func nearest(key string, known []string) string {
	key = strings.ToLower(key[:min(len(key), 64)])
	distance := func(k string) int {
		k = strings.ToLower(k)
		if len(key) >= 4 && strings.Contains(k, key) { // "slots" is nearer to "storageSlots" than to "code"
			return 1
		}
		return levenshtein.ComputeDistance(key, k)
	}
	return slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
}

// list calls entry for each entry of a list, or once for a lone value.
func (p *parser) list(d *jx.Decoder, at *path, entry func(at *path) error) error {
	counted := func(at *path) error {
		if p.request.Entries++; int(p.request.Entries) > p.maxEntries {
			return ErrTooManyEntries
		}
		return entry(at)
	}
	if d.Next() != jx.Array {
		return counted(at)
	}
	here := &path{parent: at, index: -1}
	return unwrap(d.Arr(func(*jx.Decoder) error {
		here.index++
		return counted(here)
	}))
}

// listOf reads a list whose entries are all read alike. The result is never nil.
func listOf[T any](p *parser, d *jx.Decoder, at *path, read func(*jx.Decoder, *path) (T, error)) ([]T, error) {
	values := []T{}
	err := p.list(d, at, func(at *path) error {
		value, err := read(d, at)
		values = append(values, value)
		return err
	})
	return values, err
}

func boolean(d *jx.Decoder, at *path) (bool, error) {
	if d.Next() != jx.Bool {
		return false, mistyped(d, at, "true or false")
	}
	return d.Bool()
}

// hexDigits reads a string of hex digits after "0x".
func hexDigits(d *jx.Decoder, at *path) (string, error) {
	if d.Next() != jx.String {
		return "", mistyped(d, at, "a hex string")
	}
	s, err := d.Str()
	if err != nil {
		return "", invalid(at, "%v", err)
	}
	return cutHex(s, at)
}

func cutHex(s string, at *path) (string, error) {
	if len(s) < 2 || s[0] != '0' || s[1]|0x20 != 'x' {
		return "", invalid(at, "want hex that starts with 0x, got %s", Quote(s))
	}
	for _, c := range s[2:] {
		if (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'f') {
			return "", invalid(at, "%q is not a hex digit", c)
		}
	}
	return s[2:], nil
}

func fixedBytes(d *jx.Decoder, at *path, dst []byte) error {
	digits, err := hexDigits(d, at)
	switch {
	case err != nil:
		return err
	case len(digits)%2 != 0:
		return invalid(at, "want %d bytes, got an odd number of hex digits (%d)", len(dst), len(digits))
	case len(digits) != 2*len(dst):
		return invalid(at, "want %d bytes, got %d", len(dst), len(digits)/2)
	}
	_, err = hex.Decode(dst, []byte(digits))
	return err
}

func address(d *jx.Decoder, at *path) (a common.Address, err error) {
	err = fixedBytes(d, at, a[:])
	return a, err
}

func hash(d *jx.Decoder, at *path) (h common.Hash, err error) {
	err = fixedBytes(d, at, h[:])
	return h, err
}

// maxDigits keeps padding out of the filters that are stored.
const maxDigits = 64

// number reads a JSON number that isn't negative.
func number(d *jx.Decoder, at *path, want string) (float64, error) {
	if d.Next() != jx.Number {
		return 0, mistyped(d, at, want)
	}
	raw, err := d.Raw()
	if err != nil {
		return 0, invalid(at, "%v", err)
	}
	text := strings.TrimSpace(string(raw))
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || n < 0 || len(text) > maxDigits {
		return 0, invalid(at, "want %s, got %s", want, Quote(text))
	}
	return n, nil
}

// maxBlock is the greatest block number that a JSON number can hold exactly.
const maxBlock = 1<<53 - 1

func wholeNumber(d *jx.Decoder, at *path, want string) (uint64, error) {
	n, err := number(d, at, want)
	if err == nil && (n != math.Trunc(n) || n > maxBlock) {
		return 0, invalid(at, "want a whole number below 2^53, got %v", n)
	}
	return uint64(n), err
}

// sortedSet sorts values for binary search, and keeps no spare capacity.
func sortedSet[T any](values []T, compare func(a, b T) int) []T {
	slices.SortFunc(values, compare)
	values = slices.CompactFunc(values, func(a, b T) bool { return compare(a, b) == 0 })
	if len(values) == cap(values) {
		return values
	}
	return append(make([]T, 0, len(values)), values...)
}

func hasAddress(set []common.Address, a common.Address) bool {
	_, ok := slices.BinarySearchFunc(set, a, common.Address.Cmp)
	return ok
}

func hasHash(set []common.Hash, h common.Hash) bool {
	_, ok := slices.BinarySearchFunc(set, h, common.Hash.Cmp)
	return ok
}
