package upstream

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"
)

// endpoint is how to reach one node.
type endpoint struct {
	name      string   // safe to show: no path, query or user
	url       *url.URL // nil for IPC
	user      *url.Userinfo
	ipcPath   string
	headers   http.Header
	jwtSecret []byte
}

func parseEndpoints(cfg Config) ([]*endpoint, error) {
	var endpoints []*endpoint
	named := map[string]bool{}
	for i, raw := range cfg.URLs {
		e, err := parseEndpoint(strings.TrimSpace(raw))
		if err != nil {
			return nil, fmt.Errorf("upstream %d %w", i+1, err)
		}
		if named[e.name] {
			e.name = fmt.Sprintf("%s#%d", e.name, i+1)
		}
		named[e.name] = true
		e.headers, e.jwtSecret = cfg.Headers, cfg.JWTSecret
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

// parseEndpoint never quotes what it refuses: a mistyped URL still holds its key.
func parseEndpoint(raw string) (*endpoint, error) {
	if !strings.Contains(raw, "://") {
		_, err := os.Stat(raw)
		if err == nil || strings.HasPrefix(raw, "/") || strings.HasSuffix(raw, ".ipc") {
			return &endpoint{name: raw, ipcPath: raw}, nil
		}
	} else if u, err := url.Parse(raw); err == nil && u.Hostname() != "" {
		switch u.Scheme {
		case "ws", "wss", "http", "https":
			e := &endpoint{name: u.Scheme + "://" + u.Host, url: u, user: u.User}
			u.User = nil
			return e, nil
		}
	}
	return nil, errors.New("is not a node's address: give a ws://, wss://, http:// or https:// URL, or the path of an IPC socket")
}

func (e *endpoint) isHTTP() bool { return e.url != nil && strings.HasPrefix(e.url.Scheme, "http") }

func (e *endpoint) isLoopback() bool {
	addr, err := netip.ParseAddr(e.url.Hostname())
	return e.url.Hostname() == "localhost" || err == nil && addr.IsLoopback()
}

// header returns the headers for one request or handshake.
func (e *endpoint) header() http.Header {
	h := http.Header{}
	for name, values := range e.headers {
		h[http.CanonicalHeaderKey(name)] = values
	}
	h.Set("User-Agent", cmp.Or(h.Get("User-Agent"), "ethpush"))
	switch {
	case e.user != nil:
		h.Set("Authorization", "Basic "+e.basicToken())
	case len(e.jwtSecret) > 0:
		h.Set("Authorization", "Bearer "+signJWT(e.jwtSecret, time.Now()))
	}
	return h
}

func (e *endpoint) basicToken() string {
	password, _ := e.user.Password()
	return base64.StdEncoding.EncodeToString([]byte(e.user.Username() + ":" + password))
}

var jwtHeader = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"HS256","typ":"JWT"}`))

// signJWT makes the token of the Engine API, whose only claim is its time.
func signJWT(secret []byte, now time.Time) string {
	text := jwtHeader + "." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"iat":%d}`, now.Unix()))
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(text))
	return text + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
