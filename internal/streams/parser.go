package streams

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/api"
)

// Parser reads one request by the input rules that all streams share: null is
// absence, keys and hex take any letter case, one value stands for a list of
// one, and an error gives the path and the cause.
type Parser struct {
	Via Transport
	// Request is the one being read. A stream may set its Form, and add to its Needs and Optional.
	Request Request

	start      Start
	maxEntries int
}

// NewParser returns one for parameters that are no stream's.
func NewParser(maxEntries int) *Parser { return &Parser{maxEntries: maxEntries} }

// Path leads to a value. It is spelled out only for an error.
type Path struct {
	parent *Path
	key    string
	index  int
}

// Named returns the path of a parameter, or of one of its own keys.
func Named(key string) *Path { return &Path{key: key} }

// Key returns the key that the path ends in.
func (p *Path) Key() string { return p.key }

// Entry returns the path of an entry of the list at p.
func (p *Path) Entry(index int) *Path { return &Path{parent: p, index: index} }

// AsEntry returns p as an entry's path, even if a lone value stood for the list.
func (p *Path) AsEntry() *Path {
	if p.parent == nil {
		return p.Entry(0)
	}
	return p
}

func (p *Path) String() string {
	switch {
	case p.parent == nil:
		return p.key
	case p.key == "":
		return fmt.Sprintf("%s[%d]", p.parent, p.index)
	default:
		return p.parent.String() + "." + p.key
	}
}

// Invalid returns the error for a bad value.
func Invalid(at *Path, format string, args ...any) error {
	return api.Errorf(api.CodeInvalidParams, "%s: %s", at, fmt.Sprintf(format, args...))
}

var typeNames = map[jx.Type]string{
	jx.String: "a string", jx.Number: "a number", jx.Null: "null", jx.Bool: "a boolean", jx.Array: "a list", jx.Object: "an object",
}

// Mistyped returns the error for a next value of the wrong JSON type.
func Mistyped(d *jx.Decoder, at *Path, want string) error {
	return Invalid(at, "want %s, got %s", want, typeNames[d.Next()])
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

// Object calls field for each key that isn't null, under its spelling in
// known, and returns all the keys that it met, null or not. The keys of a
// parameter itself have short paths: "addresses", not "filter.addresses".
func Object(d *jx.Decoder, at *Path, known []string, field func(at *Path) error) (met []string, err error) {
	if d.Next() == jx.Null {
		return nil, d.Null()
	}
	if d.Next() != jx.Object {
		return nil, Mistyped(d, at, "an object")
	}
	err = d.Obj(func(d *jx.Decoder, key string) error {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, key) })
		if i < 0 {
			return Invalid(at, "unknown key %s; the nearest known key is %q", Quote(key), nearest(key, known))
		}
		here := Named(known[i])
		if at.parent != nil {
			here.parent = at
		}
		if slices.Contains(met, here.key) {
			return Invalid(here, "given twice")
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

// List calls entry for each entry of a list, or once for a lone value.
func (p *Parser) List(d *jx.Decoder, at *Path, entry func(at *Path) error) error {
	counted := func(at *Path) error {
		if p.Request.Entries++; int(p.Request.Entries) > p.maxEntries {
			return ErrTooManyEntries
		}
		return entry(at)
	}
	if d.Next() != jx.Array {
		return counted(at)
	}
	here := at.Entry(-1)
	return unwrap(d.Arr(func(*jx.Decoder) error {
		here.index++
		return counted(here)
	}))
}

// ListOf reads a list whose entries are all read alike. The result is never nil.
func ListOf[T any](p *Parser, d *jx.Decoder, at *Path, read func(*jx.Decoder, *Path) (T, error)) ([]T, error) {
	values := []T{}
	err := p.List(d, at, func(at *Path) error {
		value, err := read(d, at)
		values = append(values, value)
		return err
	})
	return values, err
}
