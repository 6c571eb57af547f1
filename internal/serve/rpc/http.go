package rpc

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/socket"
	"github.com/ethpush/ethpush/internal/streams"
)

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	if !s.begin() {
		refuse(w, r, http.StatusServiceUnavailable, api.Errorf(api.CodeInternal, "the server is shutting down"))
		return
	}
	defer s.running.Done()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	reading := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	// Probes come by any name and have no key.
	case r.URL.Path == "/healthz":
		writeHealth(w, nil)
	case r.URL.Path == "/readyz":
		writeHealth(w, s.Ready())
	case !s.Hosts.Permit(r.Host):
		refuse(w, r, http.StatusForbidden, denied("invalid host %s; the operator can add it with --vhost", streams.Quote(r.Host)))
	case !s.permitOrigin(w, r):
		refuse(w, r, http.StatusForbidden, deniedOrigin(r.Header.Get("Origin")))
	case r.Method == http.MethodOptions:
		writePreflight(w, r)
	case reading && s.Page != nil && strings.HasPrefix(r.URL.Path, "/assets/"):
		s.Page.ServeHTTP(w, r)
	default:
		s.serveRoot(w, r, reading)
	}
}

func writeHealth(w http.ResponseWriter, cause error) {
	w.Header().Set("Cache-Control", "no-store")
	if cause != nil {
		http.Error(w, cause.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "ok\n")
}

func (s *Server) serveRoot(w http.ResponseWriter, r *http.Request, reading bool) {
	who, status, refusal := s.identify(r)
	switch {
	case status == http.StatusUnauthorized && reading && s.Page != nil && strings.Contains(r.Header.Get("Accept"), "text/html"):
		s.askForKey(w, r)
	case refusal != nil:
		refuse(w, r, status, refusal)
	case socket.Wanted(r):
		s.serveSocket(w, r, who)
	case r.Method == http.MethodPost:
		s.servePost(w, r, who)
	case reading && s.Page != nil:
		r.URL.Path = "/" // it may have held a key
		s.Page.ServeHTTP(w, r)
	default:
		w.Header().Set("Allow", "POST, OPTIONS")
		refuse(w, r, http.StatusMethodNotAllowed, denied("send JSON-RPC by POST, or open a WebSocket"))
	}
}

// askForKey refuses a browser with the page, which holds no secret and has a form for the key.
func (s *Server) askForKey(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	s.Page.ServeHTTP(unauthorized{w}, &http.Request{Method: r.Method, URL: &url.URL{Path: "/"}})
}

// unauthorized sends any reply with the status 401.
type unauthorized struct{ http.ResponseWriter }

func (w unauthorized) WriteHeader(int) { w.ResponseWriter.WriteHeader(http.StatusUnauthorized) }

func (s *Server) servePost(w http.ResponseWriter, r *http.Request, who caller) {
	h := s.newHandler(who, nil)
	defer h.Release()
	body, status, refusal := h.readBody(r)
	if refusal != nil {
		refuse(w, r, status, refusal)
		return
	}
	// The read timeout is for the request's arrival. Left set, it would cancel a slow answer.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	if reply := h.answer(r.Context(), body); reply.size() > 0 {
		who.client.Sent(0, reply.size())
		writeJSON(w, http.StatusOK, reply)
	}
}

// readBody takes memory as the bytes arrive, not as the header claims.
func (h *handler) readBody(r *http.Request) (body []byte, status int, refusal *api.Error) {
	c := h.Client
	for r.ContentLength <= int64(c.Max(quota.RequestBytes)) && len(body) <= c.Max(quota.RequestBytes) {
		if len(body) == cap(body) {
			more := max(len(body), 512)
			body = slices.Grow(body, min(more, c.Max(quota.RequestBytes)+1-len(body)))
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		if refusal := h.Reserve(n); refusal != nil {
			return nil, http.StatusTooManyRequests, refusal
		}
		switch body = body[:len(body)+n]; {
		case err == nil, len(body) > c.Max(quota.RequestBytes):
		case errors.Is(err, io.EOF):
			return body, 0, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, http.StatusRequestTimeout, c.Expire(quota.ReadTimeout)
		default:
			return nil, http.StatusBadRequest, api.Errorf(api.CodeParse, "the request's body is cut short")
		}
	}
	return nil, http.StatusRequestEntityTooLarge, c.Refuse(quota.RequestBytes)
}

func denied(format string, args ...any) *api.Error {
	return &api.Error{Code: api.CodeInvalidRequest, Message: fmt.Sprintf(format, args...)}
}

// drainTime is how long a refused client may go on sending.
const drainTime = 2 * time.Second

// refuse answers a request that won't be read, and closes its connection.
func refuse(w http.ResponseWriter, r *http.Request, status int, err *api.Error) {
	w.Header().Set("Connection", "close")
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, status, reply{body: errorReply(nil, err)})
	// Closing on a client that is still sending resets the connection, and it would never see why.
	if control := http.NewResponseController(w); control.Flush() == nil && control.SetReadDeadline(time.Now().Add(drainTime)) == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

func writeJSON(w http.ResponseWriter, status int, r reply) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(r.size()))
	w.WriteHeader(status)
	_, _ = (&net.Buffers{r.head, r.body, r.tail}).WriteTo(w) // the client has gone
}
