// Package quota lists the bounds on what clients can make a server do, with each
// one's flag, default and refusal, and counts what is in use. The packages that do the work enforce them.
package quota

import (
	"strings"
	"time"
)

// Limit names a bound that is a number.
type Limit uint8

// The limits. LimitFlags says what each one counts.
const (
	RequestBytes Limit = iota
	BatchLength
	JSONDepth
	BatchReplyBytes
	ForwardBytes
	TotalRequestBytes
	TotalReplyBytes
	FilterEntries
	TotalEntries
	Subscriptions
	Filters
	Lists
	ListAddresses
	Webhooks
	WebhookEntries
	WebhookConnections
	PollItems
	PollBytes
	Connections
	InFlight
	Fragments
	AddressHandshakes
	ClientConnections
	ClientSubscriptions
	ClientRate
	ClientCatchUps
	ClientBytes
	ClientLists
	ClientListAddresses
	ClientWebhooks
)

// OfClient reports whether each client has a value of its own for the limit, which its flag's name says.
func (l Limit) OfClient() bool { return strings.HasPrefix(LimitFlags[l].Name, "max-client-") }

// Timeout names a bound that is a duration.
type Timeout uint8

// The timeouts.
const (
	FilterTimeout Timeout = iota
	ReadTimeout
	WriteTimeout
)

// Flag is how an operator sets a bound.
type Flag[T int | time.Duration] struct {
	Name    string
	Default T
	What    string
}

// LimitFlags has the flag of each Limit.
var LimitFlags = [...]Flag[int]{
	RequestBytes:        {"max-request-bytes", 8 << 20, "bytes in one request"},
	BatchLength:         {"max-batch-length", 1000, "requests in one batch"},
	JSONDepth:           {"max-json-depth", 64, "levels of JSON nesting"},
	BatchReplyBytes:     {"max-batch-reply-bytes", 32 << 20, "bytes of replies to one batch"},
	ForwardBytes:        {"max-forward-bytes", 32 << 20, "bytes in the upstream's reply to a client's call"},
	TotalRequestBytes:   {"max-total-request-bytes", 128 << 20, "bytes of all large requests together"},
	TotalReplyBytes:     {"max-total-reply-bytes", 192 << 20, "bytes of all large replies together"},
	FilterEntries:       {"max-filter-entries", 100_000, "entries in one filter"},
	TotalEntries:        {"max-total-entries", 10_000_000, "entries in all filters together"},
	Subscriptions:       {"max-subscriptions", 1000, "subscriptions on one connection"},
	Filters:             {"max-filters", 100_000, "HTTP filters"},
	Lists:               {"max-lists", 100_000, "address lists"},
	ListAddresses:       {"max-list-addresses", 50_000_000, "addresses in all lists together"},
	Webhooks:            {"max-webhooks", 20_000, "webhooks"},
	WebhookEntries:      {"max-webhook-entries", 1_000_000, "entries in all webhooks' filters together"},
	WebhookConnections:  {"max-webhook-connections", 128, "connections to one host that receives webhooks"},
	PollItems:           {"max-poll-items", 10_000, "items in the reply to a poll or a read"},
	PollBytes:           {"max-poll-bytes", 16 << 20, "bytes in the reply to a poll or a read"},
	Connections:         {"max-connections", 100_000, "connections"},
	InFlight:            {"max-in-flight", 32, "requests in flight on one socket"},
	Fragments:           {"max-fragments", 65_536, "fragments in one WebSocket message"},
	AddressHandshakes:   {"max-handshake-rate", 200, "TLS handshakes a second from one address"},
	ClientConnections:   {"max-client-connections", 1000, "connections of one client"},
	ClientSubscriptions: {"max-client-subscriptions", 1_000_000, "subscriptions and waiting reads of one client"},
	ClientRate:          {"max-client-rate", 1000, "requests a second from one client"},
	ClientCatchUps:      {"max-client-catchups", 4, "catch-ups, polls and reads of one client at once"},
	ClientBytes:         {"max-client-bytes", 64 << 20, "bytes of one client's requests and unread replies"},
	ClientLists:         {"max-client-lists", 1000, "address lists of one client"},
	ClientListAddresses: {"max-client-list-addresses", 20_000_000, "addresses in one client's lists"},
	ClientWebhooks:      {"max-client-webhooks", 1000, "webhooks of one client"},
}

// TimeoutFlags has the flag of each Timeout.
var TimeoutFlags = [...]Flag[time.Duration]{
	FilterTimeout: {"filter-timeout", 15 * time.Minute, "for an HTTP filter to go unpolled"},
	ReadTimeout:   {"read-timeout", 30 * time.Second, "for a request to arrive, once begun"},
	WriteTimeout:  {"write-timeout", time.Minute, "for a socket to take no bytes"},
}

// Limits and Timeouts have a value for each bound. Zero stands for the default.
type (
	Limits   [len(LimitFlags)]int
	Timeouts [len(TimeoutFlags)]time.Duration
)
