package webhooktest

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/testkit"
)

// Webhook is what a server says of one.
type Webhook struct {
	ID, URL, State, Cursor, LastError, Secret string
	Request                                   json.RawMessage
	BlockNumber                               hexutil.Uint64
	NextAttempt                               time.Time
}

// Fields is an object among a call's parameters.
type Fields = map[string]any

// Spec returns the parameter of ethpush_createWebhook.
func Spec(url string, q testkit.Query) Fields {
	return Fields{"url": url, "request": append([]any{q.Stream}, q.Params()...)}
}

// Server is a host:port, followed by "/KEY" if it wants one. Its calls must succeed.
type Server struct {
	T    testing.TB
	Addr string
}

// Create makes a webhook.
func (s Server) Create(url string, q testkit.Query) Webhook {
	s.T.Helper()
	return testkit.Result[Webhook](s.T, s.Addr, "ethpush_createWebhook", Spec(url, q))
}

// Update changes a webhook.
func (s Server) Update(w Webhook, change Fields) Webhook {
	s.T.Helper()
	return testkit.Result[Webhook](s.T, s.Addr, "ethpush_updateWebhook", w.ID, change)
}

// Delete removes a webhook.
func (s Server) Delete(w Webhook) {
	s.T.Helper()
	if !testkit.Result[bool](s.T, s.Addr, "ethpush_deleteWebhook", w.ID) {
		s.T.Fatal("ethpush_deleteWebhook returned false")
	}
}

// All returns the caller's webhooks.
func (s Server) All() []Webhook {
	s.T.Helper()
	return testkit.Result[[]Webhook](s.T, s.Addr, "ethpush_getWebhooks")
}

// Await waits until what the server says of a webhook passes a check, and returns that.
func (s Server) Await(w Webhook, what string, holds func(Webhook) bool) Webhook {
	s.T.Helper()
	testkit.Await(s.T, func() error {
		var all []Webhook
		if err := testkit.Call(testkit.Context(s.T), testkit.HTTP(s.Addr), &all, "ethpush_getWebhooks"); err != nil {
			return err
		}
		i := slices.IndexFunc(all, func(other Webhook) bool { return other.ID == w.ID })
		if i < 0 {
			return fmt.Errorf("there is no webhook %s", w.ID)
		}
		if w = all[i]; !holds(w) {
			return fmt.Errorf("the webhook is not %s, but %s at block %d, with the error %q", what, w.State, w.BlockNumber, w.LastError)
		}
		return nil
	})
	return w
}

// AwaitState waits until a webhook is in a state.
func (s Server) AwaitState(w Webhook, state string) Webhook {
	s.T.Helper()
	return s.Await(w, state, func(w Webhook) bool { return w.State == state })
}

// AwaitBlock waits until a webhook is active, and has nothing left to send up to the end of a block.
func (s Server) AwaitBlock(w Webhook, block testkit.Block) Webhook {
	s.T.Helper()
	return s.Await(w, fmt.Sprint("active at block ", block.NumberU64()), func(w Webhook) bool {
		return w.State == "active" && uint64(w.BlockNumber) == block.NumberU64()
	})
}
