package upstream

import (
	"bytes"
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/jsonrpc"
)

// response is one message from a node.
type response struct {
	replies    []jsonrpc.Reply
	retryAfter time.Duration // from the HTTP header
}

func parseReplies(message []byte) ([]jsonrpc.Reply, error) {
	replies, err := jsonrpc.ParseReplies(message)
	if err == nil {
		return replies, nil
	}
	// Some gateways refuse with an error object that has no envelope.
	if bare := new(api.Error); json.Unmarshal(message, bare) == nil && refusalIn(bare) != ordinary {
		return []jsonrpc.Reply{{Error: bare}}, nil
	}
	return nil, failf(badReply, "%v", err)
}

// only returns the answer to a lone request.
func (r response) only(id uint64) (jsonrpc.Reply, *failure) {
	if len(r.replies) == 1 {
		if one := r.replies[0]; one.ID == id && one.Notification == nil || one.ID == 0 && one.Error != nil {
			return one, nil
		}
	}
	return jsonrpc.Reply{}, failf(badReply, "the reply answers another request")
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
