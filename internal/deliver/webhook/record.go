package webhook

import (
	"errors"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/streams"
)

// A webhook has two records: its request, which never changes, and under its ID its state. Each is
// a version byte and RLP. After a state comes the body of its message, so that one write stores both.
const (
	format        = 1
	requestSuffix = "-request"
)

type storedRequest struct {
	Stream streams.ID
	Params [][]byte
}

// state is all of a webhook but its request and its message's body.
type state struct {
	Owner   string
	Entries uint32
	// Lists has each place where the request names a list.
	Lists []listName
	URL   string
	// Secrets has the present one first, and then those that still sign beside it.
	Secrets []secret
	Paused  bool
	// Failed says that the walk can't go on from Taken.
	Failed bool
	// Taken is how far the receiver has acknowledged. Blocks that had nothing for it move this only now and then.
	Taken place
	// Moves counts the times that its client has moved it.
	Moves   uint64
	Message message

	// Failures counts the tries that have failed in a row. NextAttempt is in Unix milliseconds.
	Failures, NextAttempt uint64
	LastError             string
	// Writer is the dispatcher that wrote this, or zero after a client's call.
	Writer uint64
}

type listName struct{ Owner, Name string }

// message is the one that waits for a 2xx, if it has an ID.
type message struct {
	ID   string
	Size uint64
	// To is where the receiver stands once it has taken it.
	To place
}

// place is a walker's position and markers.
type place struct {
	Cursor                              string
	Marked                              uint64
	Opening, CatchingUp, Matched, Moved bool
}

func placeOf(w *walk.Walker) place {
	m := w.Markers
	return place{w.Cursor(), uint64(m.Last), m.Opening, m.CatchingUp, m.Matched, m.Moved}
}

func (p place) restore(w *walk.Walker) (err error) {
	w.Markers = walk.Markers{Last: int64(p.Marked), Opening: p.Opening, CatchingUp: p.CatchingUp, Matched: p.Matched, Moved: p.Moved}
	_, w.Position, err = walk.ParseCursor(p.Cursor)
	return err
}

func (s *state) name() api.WebhookState {
	switch {
	case s.Failed:
		return api.WebhookFailed
	case s.Paused:
		return api.WebhookPaused
	case s.Failures > 0:
		return api.WebhookRetrying
	}
	return api.WebhookActive
}

// idle reports whether there is nothing to do until its client changes it.
func (s *state) idle() bool { return s.Paused || s.Failed && s.Message.ID == "" }

// fail records a try that failed. The reason why a walk can't go on matters more, and stays.
func (s *state) fail(cause string, retryAfter time.Duration) {
	if s.Failures++; !s.Failed {
		s.LastError = cause
	}
	s.NextAttempt = uint64(time.Now().Add(pause(s.Failures, retryAfter)).UnixMilli())
}

func (s *state) clearFailures() {
	if s.Failures, s.NextAttempt = 0, 0; !s.Failed {
		s.LastError = ""
	}
}

func encode[T storedRequest | state](record *T, body []byte) []byte {
	raw, _ := rlp.EncodeToBytes(record) // RLP takes every value of these types
	return append(append(append(make([]byte, 0, 1+len(raw)+len(body)), format), raw...), body...)
}

var errNotFound = api.Errorf(api.CodeNotFound, api.WebhookNotFound)

func decode[T storedRequest | state](raw []byte) (record *T, body []byte, err error) {
	if len(raw) == 0 {
		return nil, nil, errNotFound
	}
	if raw[0] > format {
		return nil, nil, fmt.Errorf("a webhook's record has version %d, and this server reads up to %d; upgrade ethpush", raw[0], format)
	}
	record = new(T)
	if _, _, body, err = rlp.Split(raw[1:]); err != nil || rlp.DecodeBytes(raw[1:len(raw)-len(body)], record) != nil {
		return nil, nil, errors.New("a webhook's record is damaged") // the cause might quote a secret
	}
	return record, body, nil
}
