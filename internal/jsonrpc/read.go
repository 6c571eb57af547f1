package jsonrpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/api"
)

// Reply is one object from a server: an answer or a notification.
type Reply struct {
	// ID is 0 unless it is a whole number, so requests should count from 1.
	ID     uint64
	Result json.RawMessage
	Error  *api.Error
	// Notification is the result inside a notification's params.
	Notification json.RawMessage
}

// ParseReplies checks a message, which is one reply or a batch, and splits it
// in one pass. The results point into message.
func ParseReplies(message []byte) (replies []Reply, err error) {
	d := jx.DecodeBytes(message)
	one := func(d *jx.Decoder) error {
		var r Reply
		if err := d.ObjBytes(r.readField); err != nil {
			return err
		}
		if r.Result == nil && r.Error == nil && r.Notification == nil {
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
		return nil, errors.New("the reply is not JSON-RPC: " + strings.ReplaceAll(err.Error(), "callback: ", ""))
	}
	return replies, nil
}

func (r *Reply) readField(d *jx.Decoder, key []byte) error {
	if string(key) == "params" && d.Next() == jx.Object {
		return d.ObjBytes(func(d *jx.Decoder, key []byte) error {
			raw, err := readRaw(d)
			if string(key) == "result" {
				r.Notification = raw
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
		// Some gateways quote it.
		if id, err := strconv.ParseUint(string(bytes.Trim(raw, `"`)), 10, 64); err == nil {
			r.ID = id
		}
	case "result":
		r.Result = raw
	case "error":
		r.Error = parseError(raw)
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
