package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ethpush/ethpush/api"
)

// MaxWebhookBytes is the most that ReceiveWebhook reads. A message is over 1 MiB only if its one item is,
// as a receipt that fills a block with logs can be. Use [http.MaxBytesHandler] for a lower bound.
const MaxWebhookBytes = 64 << 20

// ErrUnverified is wrapped by the error for a request that is not shown to come from the webhook.
var ErrUnverified = errors.New("the webhook message is not verified")

// WebhookItem is the type of a stream's items. A json.RawMessage takes those of any stream.
type WebhookItem interface {
	api.Receipt | api.AccountUpdate | api.Transfer | api.Log | json.RawMessage
}

// ReceiveWebhook reads a request's body, checks its signature and its age, and decodes it.
// A message of another stream than T's is an error.
//
// Answer with a 2xx only once the message is stored. After any other answer it is sent again.
func ReceiveWebhook[T WebhookItem](r *http.Request, secret string) (*api.WebhookMessage[T], error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, MaxWebhookBytes))
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, fmt.Errorf("the webhook message is over %d bytes: %w", large.Limit, err)
	} else if err != nil {
		return nil, fmt.Errorf("reading the webhook message: %w", err)
	}
	return VerifyWebhook[T](r.Header, body, secret)
}

// VerifyWebhook is ReceiveWebhook for a body that has been read. It needs the very bytes that were sent.
func VerifyWebhook[T WebhookItem](header http.Header, body []byte, secret string) (*api.WebhookMessage[T], error) {
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return nil, errors.New(`the webhook's secret is empty or malformed: want "whsec_" and then base64`)
	}
	if err := verifier.Verify(body, header); err != nil {
		return nil, fmt.Errorf("%w: %s", ErrUnverified, whyUnverified(err, header, body))
	}
	m, err := decodeWebhook[T](body)
	if err != nil {
		return nil, fmt.Errorf("decoding the webhook message: %w", err)
	}
	m.ID = header.Get(standardwebhooks.HeaderWebhookID)
	return m, nil
}

// whyUnverified quotes nothing of the request, which anyone may have sent.
func whyUnverified(err error, header http.Header, body []byte) string {
	sent, unknown := strconv.Atoi(header.Get("Content-Length"))
	switch {
	case errors.Is(err, standardwebhooks.ErrMessageTooOld):
		return "its timestamp is over 5 minutes old: it is a replay, or a clock is wrong"
	case errors.Is(err, standardwebhooks.ErrMessageTooNew):
		return "its timestamp is over 5 minutes ahead: a clock is wrong"
	case !errors.Is(err, standardwebhooks.ErrNoMatchingSignature):
		return "it needs the headers webhook-id, webhook-timestamp and webhook-signature, as they were sent"
	case len(body) == 0 || unknown == nil && sent != len(body):
		return "its body has been read or parsed already: pass the raw bytes"
	}
	return "its signature does not match: check the secret, and that the body is the raw bytes"
}

func decodeWebhook[T WebhookItem](body []byte) (*api.WebhookMessage[T], error) {
	var wire struct {
		Type string    `json:"type"`
		Time time.Time `json:"timestamp"`
		Data struct {
			Webhook string            `json:"webhook"`
			Items   []json.RawMessage `json:"items"`
			Cursor  string            `json:"cursor"`
			Error   *api.Error        `json:"error"`
		} `json:"data"`
	}
	if err := json.Unmarshal(body, &wire); err != nil {
		return nil, err
	}
	if wire.Data.Cursor == "" {
		return nil, errors.New("it has no cursor: check that an ethpush server sent it")
	}
	if want := cmp.Or(streamOf[T](), wire.Type); wire.Type != want && wire.Data.Error == nil {
		return nil, fmt.Errorf("it is of the stream %q, and this receiver takes %q", wire.Type, want)
	}
	m := &api.WebhookMessage[T]{Type: wire.Type, Time: wire.Time, Webhook: wire.Data.Webhook, Cursor: wire.Data.Cursor, Error: wire.Data.Error}
	for i, raw := range wire.Data.Items {
		if err := addItem(m, raw); err != nil {
			return nil, fmt.Errorf("item %d: %w", i, err)
		}
	}
	return m, nil
}

func addItem[T WebhookItem](m *api.WebhookMessage[T], raw json.RawMessage) error {
	var head struct {
		Progress *struct{} `json:"progress"`
	}
	if err := json.Unmarshal(raw, &head); err != nil {
		return err
	}
	if head.Progress != nil {
		m.Markers = append(m.Markers, api.WebhookMarker{After: len(m.Items)})
		return json.Unmarshal(raw, &m.Markers[len(m.Markers)-1].Progress)
	}
	item := new(T)
	m.Items = append(m.Items, item)
	return json.Unmarshal(raw, item)
}

// streamOf is empty for the type that takes any stream.
func streamOf[T WebhookItem]() string {
	switch any((*T)(nil)).(type) {
	case *api.Receipt:
		return "transactionReceipts"
	case *api.AccountUpdate:
		return "accountUpdate"
	case *api.Transfer:
		return "transfers"
	case *api.Log:
		return "logs"
	}
	return ""
}
