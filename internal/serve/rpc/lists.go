package rpc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/store/lists"
	"github.com/ethpush/ethpush/internal/streams"
)

// listArgs returns a list's name, and the parameter after it, which is null if it was left out.
func (r *request) listArgs(most int) (name string, next *jx.Decoder, _ error) {
	args, err := r.args(most)
	if err != nil {
		return "", nil, err
	}
	if name, err = stringArg(args, 0, "name"); err != nil {
		return "", nil, err
	}
	return name, optional(args, 1), streams.CheckListName(streams.Named("name"), name)
}

func (h *handler) addToList(ctx context.Context, r *request) ([]byte, error) {
	return h.editMembers(ctx, r, lists.Add)
}

func (h *handler) removeFromList(ctx context.Context, r *request) ([]byte, error) {
	return h.editMembers(ctx, r, lists.Remove)
}

func (h *handler) editMembers(ctx context.Context, r *request, op lists.Op) ([]byte, error) {
	turn, err := h.server.Router.Cores.Acquire(ctx, h.Client.Turns())
	if err != nil {
		return nil, err
	}
	edit := lists.Edit{Op: op}
	name, d, err := r.listArgs(2)
	if edit.Name = name; err == nil {
		edit.Addresses, err = readAddresses(ctx, d, turn)
	}
	if turn.Release(); err != nil {
		return nil, err
	}
	result, err := h.editList(ctx, edit)
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

// readAddresses returns an edit's addresses, in order and each once.
func readAddresses(ctx context.Context, d *jx.Decoder, turn *fair.Turn) ([]common.Address, error) {
	at := streams.Named("addresses")
	if d.Next() == jx.Null {
		return nil, streams.Invalid(at, "missing; give a list, which may be empty")
	}
	addresses, err := streams.ListOf(streams.NewParser(api.MaxListEdit), d, at, func(d *jx.Decoder, at *streams.Path) (common.Address, error) {
		if err := turn.Yield(ctx); err != nil {
			return common.Address{}, err
		}
		return streams.Address(d, at)
	})
	if errors.Is(err, streams.ErrTooManyEntries) {
		return nil, streams.Invalid(at, "an edit takes at most %d; send the rest in another", api.MaxListEdit)
	}
	return streams.SortedSet(addresses, common.Address.Cmp), err
}

func (h *handler) editList(ctx context.Context, e lists.Edit) (result api.ListEdit, err error) {
	e.Owners, e.Admit = h.Client.ListOwners(), h.Client.AdmitToLists
	if result.Size, result.Changed, err = h.server.Lists.Edit(ctx, e); errors.Is(err, lists.ErrNotFound) {
		err = streams.ListNotFound(e.Name)
	}
	return result, err
}

func (h *handler) deleteList(ctx context.Context, r *request) ([]byte, error) {
	name, _, err := r.listArgs(1)
	if err != nil {
		return nil, err
	}
	return []byte("true"), h.server.Webhooks.UnlessNamed(ctx, h.webhookCaller(), name, func() error {
		_, err := h.editList(ctx, lists.Edit{Op: lists.Delete, Name: name})
		return err
	})
}

func (h *handler) getList(ctx context.Context, r *request) ([]byte, error) {
	name, d, err := r.listArgs(2)
	if err != nil {
		return nil, err
	}
	after, limit, err := readPage(d)
	if err != nil {
		return nil, err
	}
	if err := h.server.Router.AwaitEdits(ctx); err != nil {
		return nil, err
	}
	return h.replyInTurn(ctx, r, func() (any, error) {
		list := h.server.Lists.Find(h.Client.ListOwners(), name)
		if list == nil {
			return nil, streams.ListNotFound(name)
		}
		page := api.ListPage{Size: list.Size(), Addresses: list.After(after, limit)}
		if list.Deleted() { // or else the page would pass for its last
			return nil, streams.ListNotFound(name)
		}
		return page, nil
	})
}

func readPage(d *jx.Decoder) (after *common.Address, limit int, err error) {
	limit = api.MaxListPage
	_, err = streams.Object(d, streams.Named("options"), []string{"after", "limit"}, func(at *streams.Path) (err error) {
		if at.Key() == "limit" {
			limit, err = streams.Limit(d, at, api.MaxListPage)
		} else {
			after = new(common.Address)
			*after, err = streams.Address(d, at)
		}
		return err
	})
	return after, limit, err
}

func (h *handler) getLists(ctx context.Context, r *request) ([]byte, error) {
	if _, err := r.args(0); err != nil {
		return nil, err
	}
	if err := h.server.Router.AwaitEdits(ctx); err != nil {
		return nil, err
	}
	return h.replyInTurn(ctx, r, func() (any, error) {
		infos := []api.ListInfo{}
		for _, list := range h.server.Lists.Of(h.Client.ListOwners()) {
			infos = append(infos, api.ListInfo{Name: list.Name(), Size: list.Size()})
		}
		return infos, nil
	})
}

// replyInTurn makes a result that may be large in one of the client's turns, and again if it had to wait for room.
func (h *handler) replyInTurn(ctx context.Context, r *request, read func() (any, error)) ([]byte, error) {
	return r.room.Fill(ctx, func(grow func(int) error) ([]byte, error) {
		turn, err := h.server.Router.Cores.Acquire(ctx, h.Client.Turns())
		if err != nil {
			return nil, err
		}
		defer turn.Release()
		result, err := read()
		if err != nil {
			return nil, err
		}
		reply, err := json.Marshal(result)
		return reply, cmp.Or(err, grow(len(reply)))
	})
}
