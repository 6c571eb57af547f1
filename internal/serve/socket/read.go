package socket

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/serve/quota"
)

// Failure is the reason for a socket to close with Code.
type Failure struct {
	Code ws.StatusCode
	// Cause is an *api.Error if a limit was passed.
	Cause error
}

func (f *Failure) Error() string { return f.Cause.Error() }

func (f *Failure) Unwrap() error { return f.Cause }

// Read waits for the peer, and returns its next message, text or binary. After a
// lone control frame, which it answers, the message is nil. Before it takes n
// more bytes of memory it calls reserve, which may refuse. If the peer is at
// fault, the error is a *Failure, and the owner should Close with its code.
func (c *Conn) Read(reserve func(n int) *api.Error) ([]byte, error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(c.reader, first); err != nil {
		return nil, err
	}
	c.heard.Store(true)
	_ = c.conn.SetReadDeadline(time.Now().Add(c.guard.Duration(quota.ReadTimeout))) // if it is closed, the read says so
	message, err := c.readMessage(io.MultiReader(bytes.NewReader(first), c.reader), reserve)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, &Failure{PolicyViolation, c.guard.Expire(quota.ReadTimeout)}
	}
	_ = c.conn.SetReadDeadline(time.Time{})
	return message, err
}

// Ping pings the peer if it has said nothing since the last call. That keeps
// proxies from closing the socket, and makes TCP notice a dead peer. No pong is
// demanded: a slow reader's would come too late.
func (c *Conn) Ping() {
	if !c.heard.Swap(false) && c.Ready() {
		c.send(controlFrame(ws.OpPing, nil))
	}
}

// readMessage reads a message, or else a lone control frame.
func (c *Conn) readMessage(r io.Reader, reserve func(int) *api.Error) ([]byte, error) {
	message, state, text := []byte{}, ws.StateServerSide, false
	for frames := 1; ; frames++ {
		h, err := readHeader(r, state)
		switch {
		case err != nil:
			return nil, err
		case frames > c.guard.Max(quota.Fragments):
			return nil, &Failure{PolicyViolation, c.guard.Refuse(quota.Fragments)}
		case h.OpCode.IsControl():
			if err := c.control(r, h); err != nil || !state.Fragmented() {
				return nil, err
			}
			continue
		case h.Length > int64(c.guard.Max(quota.RequestBytes)-len(message)):
			return nil, &Failure{MessageTooBig, c.guard.Refuse(quota.RequestBytes)}
		}
		if message, err = readPayload(r, h, message, reserve); err != nil {
			return nil, err
		}
		text = text || h.OpCode == ws.OpText
		if state = state.Set(ws.StateFragmented); !h.Fin {
			continue
		}
		if text && !utf8.Valid(message) {
			return nil, &Failure{ws.StatusInvalidFramePayloadData, errors.New("text is not UTF-8")}
		}
		return message, nil
	}
}

func readHeader(r io.Reader, state ws.State) (ws.Header, error) {
	h, err := ws.ReadHeader(r)
	if err == nil {
		err = ws.CheckHeader(h, state)
	} else if !errors.Is(err, ws.ErrHeaderLengthMSB) {
		return h, err
	}
	if err != nil {
		return h, &Failure{ws.StatusProtocolError, err}
	}
	return h, nil
}

// readPayload appends a frame's payload to message. Memory grows with the
// bytes that arrive, not with the length that the header claims.
func readPayload(r io.Reader, h ws.Header, message []byte, reserve func(int) *api.Error) ([]byte, error) {
	start := len(message)
	for left := int(h.Length); left > 0; {
		n := min(left, max(len(message), 4096))
		if refusal := reserve(n); refusal != nil {
			return nil, &Failure{PolicyViolation, refusal}
		}
		message = slices.Grow(message, n)[:len(message)+n]
		if _, err := io.ReadFull(r, message[len(message)-n:]); err != nil {
			return nil, err
		}
		left -= n
	}
	ws.Cipher(message[start:], h.Mask, 0)
	return message, nil
}

// control answers a control frame. After a close frame it returns io.EOF.
func (c *Conn) control(r io.Reader, h ws.Header) error {
	payload, err := readPayload(r, h, nil, func(int) *api.Error { return nil })
	if err != nil {
		return err
	}
	switch h.OpCode {
	case ws.OpPing:
		if c.Wait(c.ctx) == nil { // a peer that pings but doesn't read gets no backlog of pongs
			c.send(controlFrame(ws.OpPong, payload))
		}
	case ws.OpClose:
		if err := checkClose(payload); err != nil {
			return err
		}
		c.closeWith(payload[:min(len(payload), 2)])
		return io.EOF
	}
	return nil
}

func checkClose(payload []byte) error {
	if len(payload) == 0 {
		return nil
	}
	code, reason := ws.ParseCloseFrameData(payload)
	// 1012 to 1014 were registered after the RFC, and after the library's own check.
	switch {
	case code < 1000, code >= 1004 && code <= 1006, code >= 1015 && code < 3000, code >= 5000:
		return &Failure{ws.StatusProtocolError, errors.New("invalid close code")}
	case !utf8.ValidString(reason):
		return &Failure{ws.StatusInvalidFramePayloadData, errors.New("close reason is not UTF-8")}
	}
	return nil
}
