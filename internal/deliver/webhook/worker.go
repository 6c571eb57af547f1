package webhook

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/fair"
	"github.com/ethpush/ethpush/internal/retry"
)

// worker delivers one webhook. Each step starts from its stored state, and waits or makes one write.
type worker struct {
	*dispatcher
	id    string
	turns *fair.Client
	// stopped ends it at its next step.
	stopped atomic.Bool
	// checkpointDue asks it to store its position, though it has no message.
	checkpointDue atomic.Bool

	// stepMu guards the ends of the present step's two contexts, and what liveCursor reads of search.
	stepMu               sync.Mutex
	cancelWait, abortTry context.CancelFunc
	search

	// acknowledged is the last message that got a 2xx. If storing that fails, it need not be sent again.
	acknowledged string
}

// step has the contexts of one step.
type step struct {
	*state
	// wait ends when anyone else changes the webhook, and try only if that changes its URL.
	wait, try context.Context
}

var (
	// errStale says that the stored state is no longer the one that a step began with.
	errStale = errors.New("the webhook has changed")
	// errNoClient stops the webhooks of a client who could no longer do so.
	errNoClient = api.Errorf(api.CodeUnsupported, "its client is not in the server's --api-keys")
)

// run takes steps until the worker is quiet, or has ended. The dispatcher waits for the latter.
func (k *worker) run() {
	for backoff := retry.NewBackoff(50*time.Millisecond, 5*time.Second); ; k.interrupt(true) {
		s := k.beginStep()
		if s.state == nil || k.stopped.Load() || k.ctx.Err() != nil {
			break
		}
		switch err := k.take(s); {
		case errors.Is(err, errQuiet):
			return
		case err == nil, errors.Is(err, errStale), s.wait.Err() != nil:
			backoff.Reset()
		default: // the store or the journal is in trouble, which their health reports
			k.Log.Debug("a webhook must wait", "webhook", k.id, "err", err)
			_ = backoff.Wait(s.wait)
		}
	}
	k.interrupt(true)
	k.forgetRequest()
	k.running.Done()
}

// beginStep reads the state last, so that any later change interrupts the step.
func (k *worker) beginStep() (s step) {
	k.stepMu.Lock()
	s.try, k.abortTry = context.WithCancel(k.ctx)
	s.wait, k.cancelWait = context.WithCancel(s.try)
	k.stepMu.Unlock()
	s.state = k.state(k.id)
	return s
}

func (k *worker) stop() {
	k.stopped.Store(true)
	k.interrupt(true)
}

// interrupt has the worker read its state again, and with abort also give up a try that is under way.
func (k *worker) interrupt(abort bool) {
	k.stepMu.Lock()
	defer k.stepMu.Unlock()
	if abort && k.abortTry != nil {
		k.abortTry()
	} else if k.cancelWait != nil {
		k.cancelWait()
	}
}

func (k *worker) take(s step) error {
	_, known := k.Client(s.Owner)
	switch untilNext := time.Until(time.UnixMilli(int64(s.NextAttempt))); {
	case s.Paused && k.isAhead(s.state):
		return k.checkpoint(s)
	case s.idle():
		<-s.wait.Done()
		return nil
	case untilNext > 0 && untilNext <= longestRetryAfter: // any more is another server's clock
		return retry.Sleep(s.wait, untilNext)
	case !known:
		return k.stall(s, errNoClient)
	case s.Message.ID != "":
		return k.send(s)
	}
	return k.prepare(s)
}

// write stores a change, unless the webhook has been moved or has got further since the step began.
func (k *worker) write(s step, change func(*edit)) (*state, error) {
	return k.modify(s.try, k.id, k.writer, func(e *edit) error {
		if e.origin() != s.origin() || e.Message.ID != s.Message.ID {
			return errStale
		}
		change(e)
		return nil
	})
}

// send makes a try, and stores what became of it.
func (k *worker) send(s step) error {
	if k.acknowledged != s.Message.ID {
		failure, err := k.tryOnce(s)
		if err != nil {
			return err
		}
		if failure != nil {
			k.Metrics.WebhookTries.WithLabelValues("failure").Inc()
			return k.stall(s, failure)
		}
		k.Metrics.WebhookTries.WithLabelValues("success").Inc()
		k.acknowledged = s.Message.ID
	}
	_, err := k.write(s, func(e *edit) {
		e.Taken, e.Message = e.Message.To, message{}
		e.clearFailures()
	})
	return err
}

// tryOnce returns the receiver's failure, or an error of our own. The body is in memory only while it has its slots.
func (k *worker) tryOnce(s step) (failure, _ error) {
	release, err := k.slots.acquire(s.wait, 1+int(s.Message.Size/slotBytes), poolsForPost(s.state, k.HostConnections)...)
	if err != nil {
		return nil, err
	}
	defer release()
	r, err := k.Registry.Get(k.id)
	if err != nil {
		return nil, err
	}
	stored, body, err := decode[state](r.Value)
	if err != nil {
		return nil, err
	}
	if stored.Message.ID != s.Message.ID || stored.Paused {
		return nil, errStale
	}
	return k.post(s.try, stored, body), s.try.Err()
}

// stall stores a failure, and when to try again.
func (k *worker) stall(s step, failure error) error {
	refused, _ := errors.AsType[refusal](failure)
	now, err := k.write(s, func(e *edit) {
		if e.URL == s.URL {
			e.fail(failure.Error(), refused.retryAfter)
			e.Paused = e.Paused || refused.status == http.StatusGone
		}
	})
	if err == nil && now.name() != s.name() {
		k.warn(now)
	}
	return err
}

func (k *worker) warn(s *state) {
	label, _ := k.Client(s.Owner)
	k.Log.Warn("a webhook is not being delivered", "webhook", k.id, "client", label, "state", s.name(), "cause", s.LastError)
}
