package proxy

import (
	"context"
	"errors"
	"strings"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/upstream"
)

// ErrNoFilter has the very words on which client libraries install a filter again.
var ErrNoFilter = api.Errorf(api.CodeNotFound, "filter not found")

// filterName is the same for every spelling of an ID that a node may accept.
func filterName(id string) string {
	return strings.TrimLeft(strings.TrimPrefix(strings.ToLower(id), "0x"), "0")
}

// NewFilter passes on a call that makes a filter at the node.
func (p *Proxy) NewFilter(ctx context.Context, c Call) ([]byte, error) {
	result, err := p.forward(ctx, c)
	if err == nil && c.Owner != "" {
		id, _ := jx.DecodeBytes(result).Str() // no call can name an ID that isn't a string
		p.filterOwners.Add(filterName(id), c.Owner)
	}
	return result, err
}

// UseFilter passes on a call that names the node's filter id, unless another key made that.
func (p *Proxy) UseFilter(ctx context.Context, c Call, id string) ([]byte, error) {
	if owner, known := p.filterOwners.Get(filterName(id)); known && owner != c.Owner {
		return nil, ErrNoFilter
	}
	result, err := p.forward(ctx, c)
	node, _ := errors.AsType[*api.Error](err)
	if err == nil && string(result) == "null" || upstream.Unsupported(err) || node != nil && strings.EqualFold(node.Message, ErrNoFilter.Message) {
		return nil, ErrNoFilter
	}
	return result, err
}
