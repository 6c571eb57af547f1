package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/metrics"
)

// Leader lets a cluster's servers ask the one that delivers. Package cluster documents the methods.
type Leader interface {
	Ask(ctx context.Context, question []byte) ([]byte, error)
	Answer(answer func(question []byte) []byte) (stop func())
}

// selected returns the webhooks that pick chooses, in the order of their IDs.
func (ws *Webhooks) selected(pick func(*state) bool) (ids []string, states map[string]versioned) {
	states = map[string]versioned{}
	ws.mu.Lock()
	for id, s := range ws.states {
		if pick(s.state) {
			states[id] = s
		}
	}
	ws.mu.Unlock()
	return slices.Sorted(maps.Keys(states)), states
}

// Each visits a client's webhooks, in the order of their IDs, until visit fails.
func (ws *Webhooks) Each(ctx context.Context, c Caller, visit func(*api.Webhook) error) error {
	if err := ws.Store.CatchUp(ctx); err != nil {
		return err
	}
	ids, states := ws.selected(c.owns)
	const perQuestion = 1000 // NATS bounds a message
	for some := range slices.Chunk(ids, perQuestion) {
		var asked []question
		for _, id := range some {
			asked = append(asked, question{id, states[id].version})
		}
		for i, cursor := range ws.liveCursors(ctx, asked) {
			s := states[some[i]].state
			described, err := ws.describe(some[i], s, cmp.Or(cursor, s.Taken.Cursor), false)
			if err == nil {
				err = visit(described)
			}
			if err != nil && !errors.Is(err, errNotFound) { // it may have been deleted just now
				return err
			}
		}
	}
	return nil
}

// question asks how far a webhook has got since it was stored with that version. Only the server that delivers knows.
type question struct {
	ID      string
	Version uint64
}

// liveCursors returns an answer to each question, which is empty where there is none.
func (ws *Webhooks) liveCursors(ctx context.Context, asked []question) []string {
	cursors, delivering := ws.ownCursors(asked)
	if delivering || ws.Leader == nil {
		return cursors
	}
	raw, _ := rlp.EncodeToBytes(asked) // RLP takes every value of these types
	var theirs []string
	if raw, err := ws.Leader.Ask(ctx, raw); err != nil || rlp.DecodeBytes(raw, &theirs) != nil || len(theirs) != len(asked) {
		return cursors
	}
	return theirs
}

func (ws *Webhooks) answer(raw []byte) []byte {
	var asked []question
	_ = rlp.DecodeBytes(raw, &asked) // whoever asked then gets too few answers
	cursors, _ := ws.ownCursors(asked)
	raw, _ = rlp.EncodeToBytes(cursors)
	return raw
}

func (ws *Webhooks) ownCursors(asked []question) (cursors []string, delivering bool) {
	cursors = make([]string, len(asked))
	for i, q := range asked {
		ws.mu.Lock()
		s, d := ws.states[q.ID], ws.dispatcher
		var k *worker
		if delivering = d != nil; delivering && s.version == q.Version {
			k = d.workers[q.ID]
		}
		if ws.mu.Unlock(); k != nil {
			cursors[i] = k.liveCursor(s.state)
		}
	}
	return cursors, delivering
}

func (ws *Webhooks) describe(id string, s *state, cursor string, withSecret bool) (*api.Webhook, error) {
	stream, params, err := ws.storedRequest(id)
	if err != nil {
		return nil, err
	}
	request := bytes.Join(append([][]byte{fmt.Appendf(nil, "%q", stream.Name)}, params...), []byte(","))
	w := &api.Webhook{ID: id, Request: fmt.Appendf(nil, "[%s]", request), State: s.name(), Cursor: cursor, BlockNumber: hexutil.Uint64(ws.blockOf(cursor))}
	if u, err := url.Parse(s.URL); err == nil {
		w.URL = u.Redacted()
	}
	if s.LastError != "" {
		w.LastError = new(s.LastError)
	}
	if s.NextAttempt != 0 && !s.idle() {
		w.NextAttempt = new(time.UnixMilli(int64(s.NextAttempt)).UTC())
	}
	if withSecret {
		w.Secret = s.Secrets[0].text()
	}
	return w, nil
}

// blockOf returns the last whole block before a cursor of our own.
func (ws *Webhooks) blockOf(cursor string) uint64 {
	_, pos, _ := walk.ParseCursor(cursor)
	return walk.Searched(pos, ws.Router.Blocks.View())
}

// report gives the metrics, which only the server that delivers has.
func (ws *Webhooks) report() map[string]metrics.Webhooks {
	ids, states := ws.selected(func(*state) bool { return ws.dispatcher != nil })
	head, capacity := ws.capacity()
	byLabel := map[string]metrics.Webhooks{}
	for _, id := range ids {
		s := states[id]
		label, _ := ws.Client(s.Owner)
		m := byLabel[label]
		if m.ByState == nil {
			m.ByState = map[string]int{string(api.WebhookActive): 0, string(api.WebhookRetrying): 0, string(api.WebhookPaused): 0, string(api.WebhookFailed): 0}
		}
		if m.ByState[string(s.name())]++; !s.Failed {
			live, _ := ws.ownCursors([]question{{id, s.version}})
			behind := head - min(head, ws.blockOf(cmp.Or(live[0], s.Taken.Cursor)))
			m.RetainUsed = max(m.RetainUsed, float64(behind)/float64(capacity))
		}
		byLabel[label] = m
	}
	return byLabel
}

// capacity returns the journal's head, and about how many blocks it retains, which is at least one.
func (ws *Webhooks) capacity() (head, blocks uint64) {
	v := ws.Router.Blocks.Hold()
	defer ws.Router.Blocks.Release()
	if !v.Empty {
		blocks, _ = ws.Router.Blocks.Capacity(v) // a damaged journal shows in its health
	}
	return v.Head.Number, max(blocks, 1)
}
