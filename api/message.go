package api

import "time"

// WebhookMessage is one POST of a webhook, whose items are of type T.
type WebhookMessage[T any] struct {
	// ID is the same each time that the message is sent. Store it in the transaction
	// that applies the items, and skip a message whose ID is stored.
	ID string
	// Type is the stream's name, or "error".
	Type string
	// Time is when the message was made, which may be long before this try.
	Time time.Time
	// Webhook is the webhook's ID.
	Webhook string
	// Items may be empty, if the message has only markers or an error.
	Items []*T
	// Markers come only if the webhook asks for progress.
	Markers []WebhookMarker
	// Cursor is the place after the message.
	Cursor string
	// Error says why the webhook has failed. No message follows until it is moved.
	Error *Error
}

// WebhookMarker is a progress marker and its place in a message.
type WebhookMarker struct {
	Progress Progress
	// After is how many of the message's items come before it.
	After int
}
