package webhook

import (
	"context"
	"errors"
)

// Export visits the two records of each webhook.
func (ws *Webhooks) Export(ctx context.Context, visit func(id string, request, state []byte) error) error {
	if err := ws.Store.CatchUp(ctx); err != nil {
		return err
	}
	ids, _ := ws.selected(func(*state) bool { return true })
	for _, id := range ids {
		request, requestErr := ws.Registry.Get(id + requestSuffix)
		state, stateErr := ws.Registry.Get(id)
		err := errors.Join(requestErr, stateErr)
		if err == nil && len(state.Value) > 0 { // or else it has been deleted meanwhile
			err = visit(id, request.Value, state.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restoredNote is why a restored webhook is paused: what it sent after the backup would come again, under new IDs.
const restoredNote = "restored from a backup; move it to the last cursor that its receiver has, and resume it"

// Import stores what Export gave, paused and whatever the limits, unless there is a webhook with that ID. It reports whether it did.
func (ws *Webhooks) Import(ctx context.Context, id string, request, raw []byte) (added bool, _ error) {
	if err := ws.Store.CatchUp(ctx); err != nil || ws.state(id) != nil {
		return false, err
	}
	s, body, err := decode[state](raw)
	if err == nil {
		_, _, err = decode[storedRequest](request)
	}
	if err != nil {
		return false, err
	}
	if s.Paused, s.Writer = true, 0; !s.Failed {
		s.LastError = restoredNote
	}
	err = ws.store(ctx, id, request, encode(s, body))
	return err == nil, err
}
