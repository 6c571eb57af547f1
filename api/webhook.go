package api

import (
	"encoding/json"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
)

// WebhookNotFound starts the message of a CodeNotFound error that is about a webhook.
const WebhookNotFound = "webhook not found"

// WebhookState says whether a webhook's messages are getting through.
type WebhookState string

// The states.
const (
	WebhookActive   WebhookState = "active"
	WebhookRetrying WebhookState = "retrying" // its last try failed
	WebhookPaused   WebhookState = "paused"   // by its client, or by a 410 from its receiver
	WebhookFailed   WebhookState = "failed"   // its walk can't go on until it is moved
)

// Webhook is a stream that the server posts to a URL.
type Webhook struct {
	ID string `json:"id"`
	// URL has any password replaced by "xxxxx".
	URL string `json:"url"`
	// Request is the params of eth_subscribe.
	Request json.RawMessage `json:"request"`
	State   WebhookState    `json:"state"`
	// Cursor is the place up to which the receiver has taken everything, and BlockNumber the last whole block before it.
	Cursor      string         `json:"cursor"`
	BlockNumber hexutil.Uint64 `json:"blockNumber"`
	// LastError is nil once a message has got through.
	LastError *string `json:"lastError"`
	// NextAttempt is nil unless another try is planned.
	NextAttempt *time.Time `json:"nextAttempt"`
	// Secret is given only when the webhook is made, and when its secret is rotated.
	Secret string `json:"secret,omitempty"`
}
