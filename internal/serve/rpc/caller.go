package rpc

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/serve/access"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/socket"
)

// caller is who sent a request.
type caller struct {
	client *quota.Client
	// owner is the API key's ID; it is empty on a server without keys.
	owner string
	// mayManage says that the caller may manage what its client keeps at the server.
	mayManage bool
}

// peerOf says whom a connection counts against until a request tells more.
func (s *Server) peerOf(c *connection) quota.Peer {
	if c.local() && s.Keys == nil {
		return quota.Loopback
	}
	// A proxy's connections, and loopback's, may turn out to be those of many clients.
	return quota.Peer{Addr: c.remote, Exempt: c.remote.IsLoopback() || s.Proxies.Trust(c.remote)}
}

// identify checks the API key, and counts the connection as its client's.
func (s *Server) identify(r *http.Request) (who caller, status int, refusal *api.Error) {
	secret := strings.Trim(r.URL.Path, "/")
	c := connectionOf(r.Context())
	var peer quota.Peer
	switch {
	case s.Keys != nil:
		if secret == "" {
			secret = headerKey(r)
		}
		who.owner = access.KeyID(secret)
		key, ok := s.Keys.Find(who.owner)
		if !ok {
			return who, http.StatusUnauthorized, denied("missing or unknown API key; send it as Authorization: Bearer KEY, or as the path /KEY")
		}
		peer, who.mayManage = quota.Peer{Key: who.owner, Exempt: c.local()}, key.Manage
	case secret != "":
		return who, http.StatusNotFound, denied("no such path; JSON-RPC is served at /")
	case c.local():
		peer, who.mayManage = quota.Loopback, !proxied(r)
	default:
		peer.Addr = s.Proxies.Client(c.remote, r.Header.Values("X-Forwarded-For"))
	}
	var passed *quota.Limit
	if who.client, passed = c.count.Assign(peer); passed != nil {
		return who, http.StatusTooManyRequests, who.client.Refuse(*passed)
	}
	return who, 0, nil
}

func headerKey(r *http.Request) string {
	if scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(key)
	}
	return r.Header.Get("X-API-Key")
}

// proxied reports whether a request shows signs of a proxy, even of one that the operator hasn't named.
func proxied(r *http.Request) bool {
	signs := []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP"}
	return slices.ContainsFunc(signs, func(name string) bool { return len(r.Header.Values(name)) > 0 })
}

// ReloadKeys reads the API keys again, and applies them to the open sockets.
func (s *Server) ReloadKeys() error {
	if s.Keys == nil {
		return nil
	}
	if err := s.Keys.Reload(); err != nil {
		return err
	}
	s.Guard.SetKeys(s.Keys.Clients())
	s.eachWebSocket(s.applyKey)
	return nil
}

// applyKey brings a socket in line with what the file now says of its key.
func (s *Server) applyKey(ws *webSocket) {
	if s.Keys == nil {
		return
	}
	owner := ws.caller.Load().owner
	key, ok := s.Keys.Find(owner)
	if !ok {
		ws.Close(socket.PolicyViolation, "the API key has been revoked")
		return
	}
	ws.caller.Store(&caller{client: ws.count.Reassign(), owner: owner, mayManage: key.Manage})
	ws.closeUnlessItHas(ws.session.Lists())
}
