package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/ethpush/ethpush/api"
)

// A connection that a network dropped without a word looks like a quiet chain,
// and markers are too rare to tell them apart. So a silent socket is asked something.
const (
	// quietTimeout is about the time between a server's pings, which the question spares it.
	quietTimeout = 30 * time.Second
	// answerTimeout is how long the answer may take, or a handshake.
	answerTimeout = 15 * time.Second
)

// question has an ID of its own, because its answer can overtake a slow call's.
const (
	questionID = "0"
	question   = `{"jsonrpc":"2.0","id":` + questionID + `,"method":"ethpush_status","params":[]}`
)

var errSilent = errors.New("the server stopped answering")

// socket is a WebSocket with at most one subscription. It is read only on
// demand, so a slow caller fills the network's buffers and none of ours.
type socket struct{ conn *websocket.Conn }

func (s *server) dial(ctx context.Context) (*socket, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn, resp, err := websocket.Dial(ctx, s.url, &websocket.DialOptions{HTTPClient: s.HTTPClient, HTTPHeader: s.Header})
	if err != nil {
		if resp != nil && resp.StatusCode != http.StatusSwitchingProtocols {
			return nil, readHTTPError(resp)
		}
		return nil, withoutURL(err)
	}
	conn.SetReadLimit(-1) // a receipt is as large as its logs
	return &socket{conn}, nil
}

// call must precede any notification, as the server's reply to eth_subscribe does.
func (s *socket) call(ctx context.Context, result any, request []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// After a failed write, the close frame that says why may still be there to read.
	writeErr := s.conn.Write(ctx, websocket.MessageText, request)
	reply, err := s.read(ctx)
	for err == nil && string(reply.ID) == questionID {
		reply, err = s.read(ctx)
	}
	if err != nil {
		if writeErr != nil && websocket.CloseStatus(err) == -1 {
			return writeErr
		}
		return err
	}
	return reply.decodeResult(result)
}

func (s *socket) next(ctx context.Context, _ string) (message, error) {
	for {
		// Anything but a notification is the reply to read's ethpush_status.
		if m, err := s.read(ctx); err != nil || m.Params.Result != nil {
			return parseMessage(m.Params.Result), err
		}
	}
}

func (s *socket) read(ctx context.Context) (envelope, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ask := time.AfterFunc(quietTimeout, func() {
		// The write may outlast this read, and cancelling it would close the
		// socket. It ends with the socket, and a failure shows in a read.
		_ = s.conn.Write(context.WithoutCancel(ctx), websocket.MessageText, []byte(question))
	})
	giveUp := time.AfterFunc(quietTimeout+answerTimeout, func() { cancel(errSilent) })
	defer giveUp.Stop()

	var data []byte
	_, r, err := s.conn.Reader(ctx)
	ask.Stop()
	if err == nil {
		giveUp.Reset(callTimeout)
		data, err = io.ReadAll(r)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return envelope{}, err
	}
	var m envelope
	if err := json.Unmarshal(data, &m); err != nil {
		return envelope{}, fmt.Errorf("a message is not JSON-RPC: %w", err)
	}
	return m, nil
}

func (s *socket) close() { _ = s.conn.CloseNow() }

// closeError returns the error with which the server ended a subscription, if it did.
func closeError(err error) *api.Error {
	closed, ok := errors.AsType[websocket.CloseError](err)
	if !ok || closed.Code != api.CloseSubscriptionEnded {
		return nil
	}
	number, _, _ := strings.Cut(closed.Reason, " ")
	_, cause, _ := strings.Cut(closed.Reason, ": ")
	code, err := strconv.Atoi(number)
	if err != nil {
		return nil
	}
	return &api.Error{Code: code, Message: cause}
}
