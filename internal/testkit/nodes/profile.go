package nodes

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"
)

// Profile says how a node differs from geth. A zero field means no difference.
// To adjust one, copy it; its maps are shared, so replace them and don't edit them.
type Profile struct {
	// Version is the answer to web3_clientVersion.
	Version string

	// States, Blocks and Receipts are how much of each it keeps. Tracing a block takes its parent's state.
	States, Blocks, Receipts History
	// Proofs is how many of its states eth_getProof serves.
	Proofs History

	// Disabled holds prefixes of the methods that are switched off, which get NoMethod.
	Disabled []string
	NoMethod Reply

	// Tracers lists its tracers, each with the options that it heeds. It ignores other options,
	// and other tracers get NoTracer.
	Tracers  map[string][]string
	NoTracer Reply
	// NoTracerInTrace puts that error in the trace of each of a block's transactions instead.
	NoTracerInTrace bool
	// Prestate is how it writes the prestateTracer's results.
	Prestate PrestateFormat

	// Connections are how many may be open. Any more are closed at once.
	Connections int
	// Batch limits the calls in a batch, and SocketBatch does so instead over WebSocket.
	Batch, SocketBatch Limit
	// Traces limits the round trips with a debug_trace call that are under way. A Fault's delay is part of one.
	Traces Limit
	// Rate limits the calls in each RatePeriod.
	Rate       Limit
	RatePeriod time.Duration
	// BatchedDebug is the reply to a debug_ call in a batch.
	BatchedDebug Reply
}

// History is how much of something a node keeps, and how it says that the rest is gone.
type History struct {
	// Keeps counts the latest blocks, the head among them. Zero means all.
	Keeps uint64
	// Gone is the reply for older blocks, unless ByMethod has one.
	Gone     Reply
	ByMethod map[string]Reply
}

// Limit is the most that a node takes, and its reply to more. A zero Max means no limit.
type Limit struct {
	Max   int
	Reply Reply
}

func (l Limit) exceededBy(n int) bool { return l.Max > 0 && n > l.Max }

// Reply is a result in JSON, or else an error. In Message and Data, {method} and {tracer}
// stand for the call's, and {number} and {hash} for those of a block that is gone.
type Reply struct {
	Result string

	Code    int
	Message string
	Data    string
	// Status is the HTTP status of a limit's reply. With one, the whole round trip is refused.
	Status int
	// LoneStatus is such a status for a call that is not in a batch.
	LoneStatus int
}

// give answers c. fill holds further placeholders, each followed by its text.
func (r Reply) give(c *Call, fill ...string) {
	if r.Code == 0 {
		c.Answer(cmp.Or(r.Result, "null"))
		return
	}
	text := strings.NewReplacer(append(fill, "{method}", c.Method)...)
	failure := map[string]any{"code": r.Code, "message": text.Replace(r.Message)}
	if r.Data != "" {
		failure["data"] = text.Replace(r.Data)
	}
	c.Result, c.Error = nil, mustMarshal(failure)
}

// Hits counts how often a profile refused something.
type Hits struct {
	// Connections, Batch and Traces count connections or round trips; the others count calls.
	Connections, Batch, Traces, Rate, BatchedDebug int
	// Gone counts the calls for state, blocks or receipts that it no longer keeps.
	Gone int
}

// Imitate makes the node behind the proxy look like another. A Fault sees a
// round trip after the profile's limits, and gets the profile's answers from Forward.
func (p *Proxy) Imitate(profile Profile) { p.imitation.Store(&imitation{Profile: profile}) }

// TakeHits returns the hits since it, or Imitate, was last called.
func (p *Proxy) TakeHits() (hits Hits) {
	m := p.imitation.Load()
	m.mu.Lock()
	defer m.mu.Unlock()
	hits, m.hits = m.hits, Hits{}
	return hits
}

// params returns a call's parameters, if they are a list.
func (c *Call) params() (list []json.RawMessage) {
	_ = json.Unmarshal(c.Params, &list)
	return list
}
