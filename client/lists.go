package client

import (
	"context"
	"fmt"
	"iter"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
)

// AddToList adds up to api.MaxListEdit addresses to a list, all or none, and makes
// the list if need be. Every block made after it returns is matched against them.
//
// An edit is safe to repeat, and is repeated at the next URL if a server fails.
// Changed is then too low if the first attempt took effect.
func (c *Client) AddToList(ctx context.Context, name string, addresses []common.Address) (api.ListEdit, error) {
	return c.editList(ctx, "ethpush_addToList", name, addresses)
}

// RemoveFromList removes addresses from a list, as AddToList adds them. The list must exist.
func (c *Client) RemoveFromList(ctx context.Context, name string, addresses []common.Address) (api.ListEdit, error) {
	return c.editList(ctx, "ethpush_removeFromList", name, addresses)
}

func (c *Client) editList(ctx context.Context, method, name string, addresses []common.Address) (api.ListEdit, error) {
	if len(addresses) > api.MaxListEdit {
		return api.ListEdit{}, fmt.Errorf("an edit takes at most %d addresses, and this has %d: split it", api.MaxListEdit, len(addresses))
	}
	if addresses == nil {
		addresses = []common.Address{} // not null on the wire
	}
	return callAny[api.ListEdit](ctx, c, method, name, addresses)
}

// GetList yields a list's addresses in ascending order, or ends with an error. It reads
// a page at a time, so an address that is added or removed meanwhile may or may not come.
func (c *Client) GetList(ctx context.Context, name string) iter.Seq2[common.Address, error] {
	return func(yield func(common.Address, error) bool) {
		var from struct {
			After *common.Address `json:"after,omitempty"`
		}
		for {
			page, err := callAny[api.ListPage](ctx, c, "ethpush_getList", name, from)
			if err != nil {
				yield(common.Address{}, err)
				return
			}
			for _, address := range page.Addresses {
				if !yield(address, nil) {
					return
				}
			}
			if n := len(page.Addresses); n == 0 || n == page.Size {
				return
			}
			from.After = &page.Addresses[len(page.Addresses)-1]
		}
	}
}

// GetLists returns the name and size of each of this client's lists.
func (c *Client) GetLists(ctx context.Context) ([]api.ListInfo, error) {
	return callAny[[]api.ListInfo](ctx, c, "ethpush_getLists")
}

// DeleteList deletes a list, and so ends the streams that name it; but one over HTTP goes on
// if the list is made again before its next read. If a server fails after it has
// deleted the list, the next one reports that the list is not found.
func (c *Client) DeleteList(ctx context.Context, name string) error {
	_, err := callAny[bool](ctx, c, "ethpush_deleteList", name)
	return err
}
