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

// A message of unknown length is read into chunks, which are reused. So all that is allocated for
// a usual one is its own size, and a huge one takes twice that for a moment.
type chunk [256 << 10]byte

// maxSpareChunks is how many of a message's chunks are worth keeping for the next.
const maxSpareChunks = 16

var spareChunks = sync.Pool{New: func() any { return new(chunk) }}

// readMessage reads r to its end.
func readMessage(r io.Reader, limit int64) ([]byte, error) {
	var (
		parts [][]byte
		size  int64
	)
	for r = io.LimitReader(r, limit+1); ; {
		c := spareChunks.Get().(*chunk)
		if len(parts) < maxSpareChunks {
			defer spareChunks.Put(c)
		}
		n, err := fill(c[:], r)
		parts, size = append(parts, c[:n]), size+int64(n)
		switch {
		case size > limit:
			return nil, tooLong(limit)
		case err == io.EOF: //nolint:errorlint // a wrapped one is a connection that ended early
			return bytes.Join(parts, nil), nil
		case err != nil:
			return nil, err
		}
	}
}

// fill is io.ReadFull, but keeps a message's end apart from r's own io.ErrUnexpectedEOF.
func fill(buffer []byte, r io.Reader) (filled int, err error) {
	for n := 0; filled < len(buffer) && err == nil; filled += n {
		n, err = r.Read(buffer[filled:])
	}
	return filled, err
}

func tooLong(limit int64) *failure {
	return failf(oversized, "the reply is longer than %d bytes", limit)
}
