package streams

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
)

// Stream is a Definition with the type of its items hidden, so that delivery can treat all streams alike.
type Stream struct {
	Spec
	parseFilter func(*Parser, []*jx.Decoder) (AnyFilter, error)
	items       func(Block) (Items, error)
}

// AnyFilter is some stream's Filter. Only that stream's Items can apply it.
type AnyFilter interface{ Keys(yield func(Key)) }

// Items is one block's items in one stream, by their index. It is safe for concurrent use.
type Items interface {
	Len() int
	ID(index int32) chain.ItemID
	Together(a, b int32) bool
	Keys(index int32, yield func(Key))
	Cost(index int32) int
	Match(index int32, filter AnyFilter, back bool) bool
	Encode(indexes []int32, n Notification) []byte
}

// New returns the stream that spec names and def defines.
func New[T any](spec Spec, def Definition[T]) *Stream {
	return &Stream{
		Spec:        spec,
		parseFilter: func(p *Parser, params []*jx.Decoder) (AnyFilter, error) { return def.ParseFilter(p, params) },
		items: func(b Block) (Items, error) {
			list, err := def.Items(b)
			return &itemsOf[T]{def, list}, err
		},
	}
}

// Items returns a block's items.
func (s *Stream) Items(b Block) (Items, error) { return s.items(b) }

// CheckSource returns the error for a subscriber who needs what source never provides, or nil.
func (s *Stream) CheckSource(source chain.SourceInfo, needs chain.Parts) error {
	part := (source.Lacks() & needs).First()
	if part == 0 {
		return nil
	}
	return api.Errorf(api.CodeUnsupported, "%s: %s", cmp.Or(s.Refusals[part], "this server has no "+part.Name()), source.Reason)
}

type itemsOf[T any] struct {
	def  Definition[T]
	list []T
}

func (s *itemsOf[T]) Len() int                          { return len(s.list) }
func (s *itemsOf[T]) ID(index int32) chain.ItemID       { return s.def.ID(&s.list[index], int(index)) }
func (s *itemsOf[T]) Together(a, b int32) bool          { return s.def.Together(&s.list[a], &s.list[b]) }
func (s *itemsOf[T]) Keys(index int32, yield func(Key)) { s.def.Keys(&s.list[index], yield) }
func (s *itemsOf[T]) Cost(index int32) int              { return s.def.Cost(&s.list[index]) }

func (s *itemsOf[T]) Match(index int32, filter AnyFilter, back bool) bool {
	return filter.(Filter[T]).Match(&s.list[index], back) // the same Definition made it
}

func (s *itemsOf[T]) Encode(indexes []int32, n Notification) []byte {
	items := make([]*T, len(indexes))
	for i, index := range indexes {
		items[i] = &s.list[index]
	}
	return s.def.Encode(items, n)
}

// Catalog is the streams that a server has.
type Catalog []*Stream

// Check reports two streams that share an ID or a name.
func (c Catalog) Check() error {
	for _, s := range c {
		if c.ByID(s.ID) != s || c.ByName(s.Name) != s {
			return fmt.Errorf("the stream %s has the name or the ID, %d, of another", s.Name, s.ID)
		}
	}
	return nil
}

// ByID returns a stream, or nil.
func (c Catalog) ByID(id ID) *Stream { return c.find(func(s *Stream) bool { return s.ID == id }) }

// ByName returns a stream, or nil.
func (c Catalog) ByName(name string) *Stream {
	return c.find(func(s *Stream) bool { return s.Name == name })
}

func (c Catalog) find(wanted func(*Stream) bool) *Stream {
	if i := slices.IndexFunc(c, wanted); i >= 0 {
		return c[i]
	}
	return nil
}

// MaxParams returns the most parameters that any of the streams takes.
func (c Catalog) MaxParams() (most int) {
	for _, s := range c {
		most = max(most, s.Params)
	}
	return most
}
