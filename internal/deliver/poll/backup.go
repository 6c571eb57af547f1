package poll

import (
	"bytes"
	"context"
	"errors"

	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/store/registry"
)

// Export visits all that the store holds, also what is kept there and is no filter.
func (f *Filters) Export(ctx context.Context, visit func(name string, request, state []byte) error) error {
	states := map[string][]byte{}
	if err := f.Store.Each(ctx, func(name string, state []byte, _ uint64) { states[name] = bytes.Clone(state) }); err != nil {
		return err
	}
	for name, state := range states {
		request, err := f.Store.Request(ctx, name)
		if errors.Is(err, registry.ErrNotFound) {
			continue // it has been removed meanwhile, or is still being made
		}
		if err == nil {
			err = visit(name, request, state)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Import stores what Export gave, whatever the limits, unless the store has something of that name. It reports whether it added a filter.
func (f *Filters) Import(ctx context.Context, name string, request, state []byte) (added bool, _ error) {
	if _, _, err := f.Store.State(ctx, name); !errors.Is(err, registry.ErrNotFound) {
		return false, err
	}
	f.restartIdleTime() // its client could not have polled it
	if err := f.Store.Create(ctx, name, request, state); err != nil {
		return false, err
	}
	id, isFilter := deliver.ParseID(name)
	if decoded, err := decode[storedState](state); isFilter && err == nil {
		f.remember(id, &decoded, nil)
	}
	return isFilter, nil
}
