package upstream

import (
	"context"
	"net/http"

	"github.com/coder/websocket"
)

type webSocket struct {
	conn    *websocket.Conn
	arrived func(n int) error
}

func dialWebSocket(ctx context.Context, e *endpoint, arrived func(n int) error) (messageConn, error) {
	client, header := newHTTPClient(e, 1), e.header()
	defer client.CloseIdleConnections()
	conn, resp, err := websocket.Dial(ctx, e.url.String(),
		&websocket.DialOptions{HTTPClient: client, HTTPHeader: header, Host: header.Get("Host")})
	if err != nil {
		if resp != nil && resp.StatusCode != http.StatusSwitchingProtocols {
			f := statusFailure(resp)
			f.text += " to the WebSocket handshake"
			if f.kind == broken {
				f.kind = unreachable
			}
			return nil, f
		}
		return nil, err
	}
	conn.SetReadLimit(-1) // read has its own
	return webSocket{conn, arrived}, nil
}

func (w webSocket) read(limit int64) ([]byte, error) {
	_, r, err := w.conn.Reader(context.Background()) // close ends it
	if websocket.CloseStatus(err) == websocket.StatusMessageTooBig {
		return nil, &failure{kind: oversized, text: "the node closed the socket: message too big", status: http.StatusRequestEntityTooLarge}
	}
	if err != nil {
		return nil, err
	}
	return readMessage(meteredReader{r, w.arrived}, limit)
}

func (w webSocket) write(ctx context.Context, message []byte) error {
	return w.conn.Write(ctx, websocket.MessageText, message)
}

func (w webSocket) ping(ctx context.Context) error { return w.conn.Ping(ctx) }

func (w webSocket) close() { _ = w.conn.CloseNow() }
