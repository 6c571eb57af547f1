package upstream

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/api"
)

// reply is one JSON-RPC object from a node: an answer or a notification.
type reply struct {
	id     uint64 // 0 if it has none: ours start at 1
	result json.RawMessage
	err    *api.Error
	event  json.RawMessage // a notification's result

	retryAfter time.Duration // from the HTTP header; set on the first reply of a message
}

// appendRequest appends one request. Empty params are sent as [].
func appendRequest(dst []byte, id uint64, method string, params json.RawMessage) []byte {
	w := jx.Writer{Buf: dst}
	w.RawStr(`{"jsonrpc":"2.0","id":`)
	w.UInt64(id)
	w.RawStr(`,"method":`)
	w.Str(method)
	w.RawStr(`,"params":`)
	if len(params) == 0 || string(params) == "null" {
		params = json.RawMessage("[]")
	}
	w.Raw(params)
	return append(w.Buf, '}')
}

// parseReplies checks a message and splits it, in one pass. Results point into it.
func parseReplies(message []byte) (replies []reply, err error) {
	d := jx.DecodeBytes(message)
	one := func(d *jx.Decoder) error {
		var r reply
		if err := d.ObjBytes(r.readField); err != nil {
			return err
		}
		if r.result == nil && r.err == nil && r.event == nil {
			return errors.New("neither a result nor an error")
		}
		replies = append(replies, r)
		return nil
	}
	if d.Next() == jx.Array {
		err = d.Arr(one)
	} else {
		err = one(d)
	}
	if err == nil && !errors.Is(d.Skip(), io.EOF) {
		err = errors.New("other text follows it")
	}
	if err != nil {
		return nil, failf(garbled, "the reply is not JSON-RPC: %s", strings.ReplaceAll(err.Error(), "callback: ", ""))
	}
	return replies, nil
}

func (r *reply) readField(d *jx.Decoder, key []byte) error {
	if string(key) == "params" && d.Next() == jx.Object {
		return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
			raw, err := readRaw(d)
			if string(key) == "result" {
				r.event = raw
			}
			return err
		})
	}
	raw, err := readRaw(d)
	if err != nil {
		return err
	}
	switch string(key) {
	case "id":
		// Some gateways quote it. Anything else is no ID of ours.
		if id, err := strconv.ParseUint(string(bytes.Trim(raw, `"`)), 10, 64); err == nil {
			r.id = id
		}
	case "result":
		r.result = raw
	case "error":
		r.err = parseError(raw)
	}
	return nil
}

// readRaw returns the next value, capped so that appending to it spoils no neighbour.
func readRaw(d *jx.Decoder) (json.RawMessage, error) {
	raw, err := d.Raw()
	raw = bytes.TrimSpace(raw)
	return json.RawMessage(raw[:len(raw):len(raw)]), err
}

// parseError also takes what gateways send in place of an error object.
func parseError(raw []byte) *api.Error {
	var e *api.Error
	if json.Unmarshal(raw, &e) == nil {
		return e
	}
	e = &api.Error{Code: api.CodeInternal}
	if json.Unmarshal(raw, &e.Message) != nil {
		e.Message = string(raw)
	}
	return e
}

// maxScratch is the largest buffer worth keeping for the next message.
const maxScratch = 4 << 20

var scratch = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// readMessage reads r to its end. A message of unknown length grows in a reused
// buffer, so that what is allocated for it is just its own size.
func readMessage(r io.Reader, limit int64) ([]byte, error) {
	buf := scratch.Get().(*bytes.Buffer)
	buf.Reset()
	n, err := buf.ReadFrom(io.LimitReader(r, limit+1))
	message := buf.Bytes()
	if buf.Cap() <= maxScratch {
		message = bytes.Clone(message)
		scratch.Put(buf)
	}
	if n > limit {
		return nil, tooLong(limit)
	}
	return message, err
}

func tooLong(limit int64) *failure {
	return failf(oversized, "the reply is longer than %d bytes", limit)
}
