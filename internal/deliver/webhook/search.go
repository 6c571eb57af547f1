package webhook

import (
	"context"
	"errors"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/store/journal"
)

// searchTime is how long a webhook that is far behind walks before its client's others have a go.
const searchTime = 250 * time.Millisecond

// search is a worker's part that looks for the next message. Its walker moves over the blocks that have nothing, in memory alone.
type search struct {
	// walker is nil until the request has been parsed. There is nothing to send between from and where it stands.
	walker *walk.Walker
	watch  *fanout.Watch
	from   origin
	// reached is a copy of the walker's position, for other goroutines.
	reached chain.Position
}

// origin is a stored position. One that its client has moved to the same place again is another.
type origin struct {
	cursor string
	moves  uint64
}

func (s *state) origin() origin { return origin{s.Taken.Cursor, s.Moves} }

// errQuiet says that the worker now waits in its watch, which starts it again. Until then it has no
// goroutine: the garbage collector would spend more on the stacks of thousands than a block costs.
var errQuiet = errors.New("the webhook has nothing to send")

// prepare walks on. It stores a message if it finds any item, and else begins to wait for one.
func (k *worker) prepare(s step) error {
	arrived, err := k.walkOn(s)
	cause, _ := errors.AsType[*api.Error](err)
	switch {
	case err == nil && arrived != nil:
		return k.beginWait(s, arrived)
	case cause == nil, cause.Code == api.CodeInternal, cause.Details().Reason == api.ReasonBehind, errors.Is(err, errNotFound):
		return err
	case cause.Code == api.CodeUnsupported: // the upstream may get it back
		return k.stall(s, cause)
	}
	return k.end(s, cause)
}

// beginWait ends the step, and has an interruption end the wait instead.
func (k *worker) beginWait(s step, arrived *journal.View) error {
	k.stepMu.Lock()
	defer k.stepMu.Unlock()
	if s.wait.Err() != nil || !k.watch.Begin(arrived) {
		return nil
	}
	k.abortTry()
	k.abortTry, k.cancelWait = nil, k.watch.Wake
	return errQuiet
}

// resume goes on after a wait.
func (k *worker) resume() {
	k.publish(k.from)
	k.run()
}

// walkOn returns the view in which the walker has arrived, if it has, and has stored nothing.
func (k *worker) walkOn(s step) (*journal.View, error) {
	if err := k.load(s); err != nil {
		return nil, err
	}
	release, err := k.slots.acquire(s.wait, 1, pool{size: preparing, purpose: forPreparing, owner: s.Owner})
	if err != nil {
		return nil, err
	}
	defer release()
	c := &consumer{worker: k, step: s}
	arrived, err := k.Router.Deliver(s.try, c, walk.Budget{Items: maxItems, Bytes: maxBytes - envelopeBytes, Time: searchTime, Client: k.turns})
	if c.stored {
		return nil, err
	}
	return arrived, err
}

// load puts the walker at the stored position, unless it has come from there.
func (k *worker) load(s step) error {
	if k.walker == nil {
		request, err := k.request(s.wait, k.id, s.state, k.turns)
		if err != nil {
			return err
		}
		k.walker = &walk.Walker{Request: request}
		watch := k.Hub.NewWatch(k.walker, k.turns, func() { go k.resume() })
		k.stepMu.Lock()
		k.watch = &watch
		k.stepMu.Unlock()
		k.checkpointDue.Store(true) // or a server that restarts often would never make one
	}
	if k.from == s.origin() {
		return nil
	}
	if err := s.Taken.restore(k.walker); err != nil {
		return err
	}
	// Another server, or this one before its journal was thrown away, may have got further than the journal has.
	if err := k.Router.Reach(s.wait, k.walker.Position); err != nil {
		k.publish(origin{})
		return err
	}
	k.publish(s.origin())
	return nil
}

func (k *worker) publish(from origin) {
	k.stepMu.Lock()
	defer k.stepMu.Unlock()
	k.from, k.reached = from, k.walker.Position
}

func (k *worker) forgetRequest() {
	k.stepMu.Lock()
	watch := k.watch
	k.search = search{}
	if k.stepMu.Unlock(); watch != nil {
		watch.Close()
	}
}

// consumer is one walk. It moves a copy of the walker, since no item may be passed unless it is stored.
type consumer struct {
	*worker
	step   step
	stored bool
}

func (c *consumer) Load(context.Context) (*walk.Walker, error) { return new(*c.walker), nil }

func (c *consumer) Commit(_ context.Context, w *walk.Walker, results []walk.Result) error {
	if c.stored = len(results) > 0; c.stored {
		c.publish(origin{}) // the next walk starts from what is stored
		body := itemsBody(c.id, w, results)
		_, err := c.write(c.step, func(e *edit) {
			e.Taken, e.Message, e.body = placeOf(c.walker), newMessage(body, placeOf(w)), body
			e.clearFailures()
		})
		return err
	}
	*c.walker = *w
	c.publish(c.from)
	if c.stored = c.step.Failures > 0 || c.checkpointDue.Swap(false) && c.isAhead(c.step.state); c.stored {
		return c.checkpoint(c.step)
	}
	return nil
}

// isAhead reports whether the walker has passed blocks that the stored position hasn't.
func (k *worker) isAhead(s *state) bool {
	return k.from == s.origin() && s.Message.ID == "" && k.walker.Cursor() != s.Taken.Cursor
}

// checkpoint stores where the walker stands.
func (k *worker) checkpoint(s step) error {
	now, err := k.write(s, func(e *edit) {
		if e.Taken = placeOf(k.walker); !e.Paused {
			e.clearFailures()
		}
	})
	if err == nil {
		k.publish(now.origin())
	}
	return err
}

// end stores the last message of a webhook whose walk can't go on.
func (k *worker) end(s step, cause *api.Error) error {
	at := s.Taken
	if k.isAhead(s.state) {
		at = placeOf(k.walker)
	}
	k.forgetRequest() // a list that it names may be made again before it is moved
	body := errorBody(k.id, at.Cursor, cause)
	now, err := k.write(s, func(e *edit) {
		e.Taken, e.Message, e.body = at, newMessage(body, at), body
		e.Failed, e.LastError = true, cause.Error()
		e.clearFailures()
	})
	if err == nil {
		k.warn(now)
	}
	return err
}

// liveCursor returns how far the webhook has got from a stored state, or "" if that isn't known. Any goroutine may call it.
func (k *worker) liveCursor(s *state) string {
	k.stepMu.Lock()
	defer k.stepMu.Unlock()
	if k.from != s.origin() || s.Message.ID != "" {
		return ""
	}
	pos, waiting := k.watch.Position()
	if !waiting {
		pos = k.reached
	}
	stream, _, _ := walk.ParseCursor(s.Taken.Cursor) // load has parsed it
	return string(walk.AppendCursor(nil, stream, pos))
}
